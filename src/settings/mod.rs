//! The config file and its overrides.
