//! Its `[Size NAME]` sections.

use anyhow::Result;
use nodetide_planner::{Money, usable_memory_mib};

use super::ini::Ini;
use super::{Draft, values};

pub struct Size {
    name: String,
    instance_type: Option<String>,
    cores: u32,
    /// It took these two from the provider's catalogue, unless its config overrode them.
    ram: Option<u32>,
    price: Option<Money>,
    scratch: Option<u32>,
    preemptible: bool,
}

pub fn read(ini: &Ini<'_>) -> Result<Vec<Size>> {
    let mut sizes: Vec<Size> = Vec::new();
    for section in ini.sections() {
        let Some((_, name)) = section.split_once(' ').filter(|(word, _)| word.eq_ignore_ascii_case("Size")) else {
            continue;
        };
        if sizes.iter().all(|size| size.name != name) {
            sizes.push(Size {
                name: name.to_owned(),
                instance_type: ini.take(section, "instance_type", values::text)?,
                cores: ini.require(section, "cores", values::positive)?,
                ram: ini.take(section, "ram", values::positive)?,
                price: ini.take(section, "price", values::money)?,
                scratch: ini.take(section, "scratch", values::count)?,
                preemptible: ini.take(section, "preemptible", values::flag)?.unwrap_or(false),
            });
        }
    }
    Ok(sizes)
}

pub fn dearest(sizes: &[Size]) -> Money {
    sizes.iter().filter_map(|size| size.price).max().unwrap_or_default()
}

impl Size {
    pub(super) fn write(&self, draft: &mut Draft, node_mem_scaling: f64) {
        let name = &self.name;
        draft.table("[[cloud.size]]");
        draft.set("name", name.as_str());
        draft.set_some("instance_type", self.instance_type.as_deref());
        draft.set("cpus", self.cores);
        if let Some(ram) = self.ram {
            draft.comment(&format!("After node_mem_scaling jobs get {ram} MiB, as before: `ram` was not scaled."));
        }
        draft.set("memory", format!("{}MiB", self.ram.map_or(1024, |ram| nominal(ram, node_mem_scaling))));
        // EC2 takes no spot maximum of zero, so even a placeholder is above that.
        draft.set("price", self.price.map_or(1.0, Money::as_f64));
        draft.set_some("scratch", self.scratch.map(|scratch| format!("{scratch}MiB")));
        if self.preemptible {
            draft.remind(format!("{name} is a spot size, which serves only jobs that opt in"));
            draft.set("spot", true);
        }
        let unknown = match (self.ram, self.price) {
            (Some(_), Some(_)) => return,
            (None, Some(_)) => "memory",
            (Some(_), None) => "price",
            (None, None) => "memory and price",
        };
        draft.remind(format!(
            "fill in the {unknown} of {name}, which the file does not give, then delete its max_nodes = 0"
        ));
        draft.set("max_nodes", 0);
    }
}

/// The memory that leaves `usable_mib` after scaling.
fn nominal(usable_mib: u32, node_mem_scaling: f64) -> u32 {
    let near = (f64::from(usable_mib) / node_mem_scaling) as u32;
    near.saturating_add((usable_memory_mib(near, node_mem_scaling) < usable_mib).into())
}
