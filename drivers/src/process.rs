//! Running another program to its end, under a timeout.
