//! A simulated cloud and scheduler, on virtual time.
