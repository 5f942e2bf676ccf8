//! A job history replayed through the real actors.
