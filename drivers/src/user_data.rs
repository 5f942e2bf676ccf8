//! The user data that a new instance boots with.
