//! A script standing in for any cloud or scheduler.
