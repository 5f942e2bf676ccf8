//! The running process: drivers, actors, servers and signals put together.
