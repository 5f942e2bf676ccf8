//! What a replay comes to: its figures, its record, and a page to look at.

mod chart;
mod format;
pub mod record;
pub mod report;
mod steps;
mod summary;
pub mod text;
mod timeline;

pub use chart::{Chart, Values};
pub use steps::Steps;
pub use summary::Summary;
pub use timeline::Timeline;
