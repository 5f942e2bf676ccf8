//! What replays of a history come to: their figures, the answers drawn from them, and a page to look at.

mod answers;
mod chart;
mod costs;
mod format;
pub mod record;
pub mod report;
mod runner;
mod steps;
mod study;
mod summary;
pub mod text;
mod timeline;
mod wording;

pub use answers::caps::Target;
pub use chart::{Chart, TimeAxis, Values};
pub use steps::Steps;
pub use study::{Brief, Study};
pub use summary::Peaks;
