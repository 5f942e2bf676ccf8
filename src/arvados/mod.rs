//! Arvados Node Manager's config, carried over.
