//! The most that a cloud or a cluster may say. Each is far above real use; docs/drivers.md lists them.

/// One HTTP reply from a cloud.
pub const CLOUD_REPLY_MIB: usize = 64;
/// One program's output, and one reply or watch event from Kubernetes.
pub const OUTPUT_MIB: u64 = 256;
/// In one listing.
pub const PAGES: usize = 10_000;
/// Instances, nodes, pods or jobs in one listing.
pub const ITEMS: usize = 2_000_000;
/// Like jobs in one row. Slurm's largest array has 4,000,001.
pub const COPIES: u32 = 10_000_000;
/// For one job, and in one of Slurm's lists of nodes: twice what Slurm can know of.
pub const NODES: u32 = 1 << 17;
