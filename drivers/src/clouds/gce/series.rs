//! What a machine type's name says about it, where the API says nothing.

/// A machine type, such as `n2-standard-8`.
#[derive(Clone, Copy)]
pub struct Series<'a>(pub &'a str);

impl<'a> Series<'a> {
    pub fn name(self) -> &'a str {
        self.0.split('-').next().unwrap_or_default()
    }

    fn generation(self) -> u32 {
        self.name().chars().find_map(|c| c.to_digit(10)).unwrap_or(1)
    }

    fn is_metal(self) -> bool {
        self.0.ends_with("-metal")
    }

    /// Google moves other machines during maintenance.
    pub fn is_whole_host(self) -> bool {
        self.0.starts_with('h') || self.is_metal()
    }

    /// `wanted` if this series can boot from it, and else the balanced type that it can.
    pub fn disk_type(self, wanted: Option<&str>) -> &str {
        let only_hyperdisk = self.generation() >= 4 || self.is_metal() || self.0.starts_with("a3-ultragpu");
        match wanted {
            Some(kind) if kind.starts_with("hyperdisk") && (self.generation() >= 3 || self.name().starts_with('m')) => {
                kind
            }
            _ if only_hyperdisk => "hyperdisk-balanced",
            Some("pd-standard") if self.generation() >= 3 || self.name() == "g2" => "pd-balanced",
            Some(kind) if !kind.starts_with("hyperdisk") => kind,
            _ => "pd-balanced",
        }
    }

    /// The feature that an image needs for this machine's network interface.
    pub fn network_driver(self) -> Option<&'static str> {
        if self.is_metal() { Some("IDPF") } else { (self.generation() >= 3 || self.name() == "t2a").then_some("GVNIC") }
    }

    pub fn takes_placement_policy(self) -> bool {
        !["e2", "n1", "t2d", "t2a", "m1", "m2", "m3", "f1", "g1"].contains(&self.name())
    }

    /// Whether it has two threads for each core, and can turn one off.
    pub fn has_smt(self) -> bool {
        let has_one_thread = ["t2d", "t2a", "c4a", "n4a", "a4x", "f1", "g1"].contains(&self.name());
        !has_one_thread && !self.is_whole_host() && self.shared_cores().is_none() && !self.0.ends_with("-1")
    }

    /// The part of a core that a shared-core E2 is charged for.
    pub fn shared_cores(self) -> Option<f64> {
        [("e2-micro", 0.25), ("e2-small", 0.5), ("e2-medium", 1.0)].into_iter().find(|it| it.0 == self.0).map(|it| it.1)
    }

    /// The accelerator type to attach to an N1. Other series come with their GPUs.
    pub fn attached_gpu(self, gpu_type: Option<&str>) -> Option<String> {
        let kind = gpu_type.filter(|_| self.name() == "n1")?;
        Some(format!("nvidia-tesla-{}", kind.trim_start_matches("nvidia-tesla-")))
    }
}
