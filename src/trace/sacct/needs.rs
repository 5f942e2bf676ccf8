//! A job's needs per node, from the totals and the several spellings that `sacct` has for them.

use anyhow::{Context, Result};
use nodetide_planner::{Resources, Shape};

use crate::table::{Column, Table};
use crate::trace::cells::{MIB, ONES, amount};
use crate::trace::row::{Assumptions, checked_nodes};

pub struct NeedColumns {
    nodes: Column,
    cpus: Column,
    memory: Column,
    tres: Column,
    /// Before Slurm 20.11. `AllocGRES` is for the whole job and `ReqGRES` for each node.
    gres: Column,
}

enum Memory {
    PerCpu(f64),
    PerNode(f64),
    Total(f64),
}

impl NeedColumns {
    pub fn of(table: &Table) -> Result<Self> {
        Ok(Self {
            nodes: table.any_column(["NNodes", "AllocNodes", "ReqNodes"])?,
            cpus: table.any_column(["NCPUS", "AllocCPUS", "ReqCPUS"])?,
            memory: table.column("ReqMem")?,
            tres: table.any_column(["AllocTRES", "ReqTRES"])?,
            gres: table.any_column(["AllocGRES", "ReqGRES"])?,
        })
    }

    /// Whether a row's last cell, which is in the column `key`, lacks the ending that Slurm gives it.
    pub fn is_cut_off(&self, row: &Table, key: &str) -> bool {
        match key {
            "reqmem" => !row.text(self.memory).ends_with(|letter: char| letter.is_alphabetic() || letter == '?'),
            "alloctres" | "reqtres" => {
                !row.text(self.tres).is_empty() && self.tres(row).all(|(name, _)| name != "node")
            }
            _ => false,
        }
    }

    pub fn has_cpus(&self) -> bool {
        self.cpus.exists() || self.tres.exists()
    }

    pub fn read(&self, row: &Table, assumptions: Assumptions, assumed: &mut Vec<&'static str>) -> Result<Shape> {
        if row.text(self.tres).ends_with('+') {
            assumed.push("has its TRES cut short, so any GPUs are missed: export with --parsable2");
        } else if row.value(self.tres).is_none() && !self.gres.exists() {
            assumed.push("has no AllocTRES, so any GPUs are missed");
        }
        let cores = self.count(row, self.cpus, "cpu")?.context("it has no count of CPUs")?;
        let memory = self.memory(row)?.unwrap_or_else(|| {
            assumed.push(Assumptions::NO_MEMORY);
            Memory::PerCpu(assumptions.memory_mib_per_cpu.into())
        });
        let nodes = checked_nodes(self.count(row, self.nodes, "node")?.unwrap_or_else(|| {
            assumed.push(Assumptions::NO_NODES);
            assumptions.nodes_for(cores, memory.per_node(1, cores))
        }))?;
        let cpus = cores.div_ceil(nodes);
        let need = Resources::new(cpus, memory.per_node(cpus, nodes).ceil() as u32, self.gpus_per_node(row, nodes)?);
        Ok(Shape::new(need, nodes))
    }

    /// The entries of a list such as `cpu=4,mem=16G,gres/gpu=1`, without one that was cut short.
    fn tres<'a>(&self, row: &'a Table) -> impl Iterator<Item = (&'a str, &'a str)> {
        row.text(self.tres).split(',').filter(|entry| !entry.ends_with('+')).filter_map(|entry| entry.split_once('='))
    }

    fn tres_amount(&self, row: &Table, name: &str, unit: i32) -> Result<Option<f64>> {
        let entry = self.tres(row).find(|(own, _)| own.eq_ignore_ascii_case(name));
        entry.map(|(_, text)| amount(text, unit).ok_or_else(|| row.fault(self.tres, NOT_AN_AMOUNT))).transpose()
    }

    fn count(&self, row: &Table, column: Column, tres_name: &str) -> Result<Option<u32>> {
        let count = match row.value(column) {
            Some(text) if text.ends_with('K') => {
                Some(amount(text, ONES).ok_or_else(|| row.fault(column, NOT_AN_AMOUNT))?)
            }
            Some(_) => row.number(column)?,
            None => self.tres_amount(row, tres_name, ONES)?,
        };
        Ok(count.filter(|count| *count > 0.0).map(|count| count.ceil() as u32))
    }

    /// `ReqMem` ends in `c` or `n` before Slurm 21.08, and is the job's total since. Zero says nothing of the need.
    fn memory(&self, row: &Table) -> Result<Option<Memory>> {
        let text = row.value(self.memory).unwrap_or("0").trim_end_matches('?').to_ascii_lowercase();
        let mib =
            amount(text.trim_end_matches(['c', 'n']), MIB).ok_or_else(|| row.fault(self.memory, NOT_AN_AMOUNT))?;
        let in_tres = self.tres_amount(row, "mem", MIB)?.filter(|mib| *mib > 0.0);
        Ok(match text.chars().last() {
            _ if mib == 0.0 => in_tres.map(Memory::Total),
            Some('c') => Some(Memory::PerCpu(mib)),
            Some('n') => Some(Memory::PerNode(mib)),
            _ => Some(Memory::Total(in_tres.unwrap_or(mib))),
        })
    }

    fn gpus_per_node(&self, row: &Table, nodes: u32) -> Result<u32> {
        // `gres/gpu:a100=2` may stand beside `gres/gpu=2`, or alone.
        let typed =
            self.tres(row).filter(|(name, _)| name.starts_with("gres/gpu:")).filter_map(|(_, text)| amount(text, ONES));
        let in_tres = self.tres_amount(row, "gres/gpu", ONES)?.unwrap_or_else(|| typed.sum());
        let gres = row.list(self.gres).filter(|entry| entry.split(':').next() == Some("gpu"));
        let in_gres: f64 =
            gres.map(|entry| entry.rsplit(':').next().and_then(|text| amount(text, ONES)).unwrap_or(1.0)).sum();
        let gres_nodes = if self.gres.name == "ReqGRES" { 1 } else { nodes };
        Ok((in_tres as u32).div_ceil(nodes).max((in_gres as u32).div_ceil(gres_nodes)))
    }
}

impl Memory {
    fn per_node(&self, cpus: u32, nodes: u32) -> f64 {
        match *self {
            Self::PerCpu(mib) => mib * f64::from(cpus),
            Self::PerNode(mib) => mib,
            Self::Total(mib) => mib / f64::from(nodes),
        }
    }
}

const NOT_AN_AMOUNT: &str = "is not an amount as Slurm writes them";
