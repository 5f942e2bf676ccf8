//! The embedded cloud and queue, on this machine.
