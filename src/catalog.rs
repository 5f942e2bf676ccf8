//! Catalog files: sizes and their prices.
