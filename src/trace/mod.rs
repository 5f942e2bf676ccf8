//! Job histories.
