//! Catalog files: sizes and their prices.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nodetide_planner::{Money, Name, Resources, Size, usable_memory_mib};
use rustc_hash::FxHashSet;

use crate::table::{self, Column, FileLimits, Table};

const REQUIRED: [&str; 5] = ["name", "cpus", "memory_mib", "gpus", "price"];
/// Also of a config, over all its clouds.
pub const MAX_SIZES: usize = 100_000;
const FILE_LIMITS: FileLimits = FileLimits { mib: 64, lines: 10 * MAX_SIZES };

pub const BUILT_IN_NAME: &str = "the built-in list of EC2 sizes (on demand in us-east-1, US dollars, July 2026)";

/// For `plan` and `simulate` when they are given no sizes.
pub fn built_in(node_mem_scaling: f64) -> Result<Vec<Size>> {
    parse(include_str!("replay/ec2-sizes.csv"), node_mem_scaling)
}

/// The sizes of a catalog, in its order and all of cloud 0. Errors name the file and the line.
pub fn read(path: &Path, node_mem_scaling: f64) -> Result<Vec<Size>> {
    table::read_text(path, FILE_LIMITS)
        .and_then(|text| parse(&text, node_mem_scaling))
        .with_context(|| path.display().to_string())
}

pub(crate) fn parse(text: &str, node_mem_scaling: f64) -> Result<Vec<Size>> {
    let table = Table::find(text, &REQUIRED)?;
    let needs = ResourceColumns::of(&table)?;
    let [name, price, features] = [table.column("name")?, table.column("price")?, table.column("features")?];
    let [gpu_type, spot, max_nodes] = [table.column("gpu_type")?, table.column("spot")?, table.column("max_nodes")?];
    let instance_type = table.column("instance_type")?;
    let mut names = FxHashSet::default();
    let sizes = table.collect(|row| {
        let nominal = needs.read(row)?;
        let size = Size {
            name: row.text(name).into(),
            instance_type: row.value(instance_type).map(Name::from),
            cloud: 0,
            capacity: Resources { memory_mib: usable_memory_mib(nominal.memory_mib, node_mem_scaling), ..nominal },
            price: Money::try_from(row.need(price, Table::number)?)?,
            features: row.list(features).map(Name::from).collect(),
            gpu_type: row.value(gpu_type).map(Name::from),
            spot: row.flag(spot)?,
            max_nodes: row.whole(max_nodes)?,
            ..Size::default()
        };
        ensure!(!size.name.is_empty(), "name is empty");
        ensure!(!size.name.contains(char::is_control), row.fault(name, "holds a control character"));
        ensure!(nominal.memory_mib > 0, "memory_mib must be above 0");
        ensure!(names.insert(size.name.clone()), row.fault(name, "is listed twice"));
        ensure!(names.len() <= MAX_SIZES, "a catalog may hold at most {MAX_SIZES} sizes");
        Ok(size)
    })?;
    ensure!(!sizes.is_empty(), "it lists no size");
    Ok(sizes)
}

/// The columns that catalogs and job tables share.
pub struct ResourceColumns([Column; 4]);

impl ResourceColumns {
    pub fn of(table: &Table) -> Result<Self> {
        let column = |name| table.column(name);
        Ok(Self([column("cpus")?, column("memory_mib")?, table.any_column(["gpus", "gpu"])?, column("scratch_mib")?]))
    }

    pub fn memory(&self) -> Column {
        self.0[1]
    }

    pub fn read(&self, row: &Table) -> Result<Resources> {
        self.read_with(row, row.need(self.memory(), Table::whole)?)
    }

    /// All but the memory.
    pub fn read_with(&self, row: &Table, memory_mib: u32) -> Result<Resources> {
        let [cpus, _, gpus, scratch_mib] = self.0;
        let millicpus = (row.need(cpus, Table::number)? * 1000.0).round();
        ensure!(millicpus > 0.0, row.fault(cpus, "must be above 0"));
        ensure!(millicpus <= u32::MAX.into(), row.fault(cpus, "is too large"));
        Ok(Resources {
            millicpus: millicpus as u32,
            memory_mib,
            gpus: row.whole(gpus)?.unwrap_or(0),
            scratch_mib: row.whole(scratch_mib)?.unwrap_or(0),
            ..Resources::NONE
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "name,cpus,memory_mib,gpus,price";

    #[test]
    fn optional_columns_are_read_and_unknown_ones_ignored() {
        let text = format!(
            "{HEADER},region,scratch_mib,features,gpu_type,spot,max_nodes,instance_type\ng5,4,1000,1,1.006,eu,50,ib ssd,a10,TRUE,3,g5.xlarge"
        );
        let expected = Size {
            name: "g5".into(),
            instance_type: Some("g5.xlarge".into()),
            cloud: 0,
            capacity: Resources { scratch_mib: 50, ..Resources::new(4, 950, 1) },
            price: "1.006".parse().unwrap(),
            features: vec!["ib".into(), "ssd".into()],
            gpu_type: Some("a10".into()),
            spot: true,
            max_nodes: Some(3),
            ..Size::default()
        };
        assert_eq!(parse(&text, 0.95).unwrap(), [expected]);
    }

    #[test]
    fn more_sizes_than_the_limit_are_refused() {
        let rows: String = (0..=MAX_SIZES).map(|name| format!("\n{name},1,1,0,1")).collect();
        let error = parse(&format!("{HEADER}{rows}"), 0.95).unwrap_err();
        assert_eq!(format!("{error:#}"), "line 100002: a catalog may hold at most 100000 sizes");
    }

    #[test]
    fn a_wrong_size_is_an_error_and_never_dropped() {
        for (rows, message) in [
            ("", "it lists no size"),
            ("a,2,4096,0,", "line 2: price is empty"),
            ("a,0,4096,0,1", "line 2: cpus `0` must be above 0"),
            ("a,2,7.5,0,1", "line 2: memory_mib `7.5` is not a whole number"),
            ("a,2,4096,0,1\na,4,4096,0,2", "line 3: name `a` is listed twice"),
        ] {
            assert_eq!(format!("{:#}", parse(&format!("{HEADER}\n{rows}"), 0.95).unwrap_err()), message);
        }
    }
}
