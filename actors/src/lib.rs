//! The actors that carry out what the pool decides: the pollers, the daemon, its operations and the watchdog.

mod clock;
mod daemon;
mod handle;
mod log;
mod operation;
mod poller;
mod watchdog;

pub use clock::Clock;
pub use handle::{Handle, Parts, start};
pub use operation::within;
