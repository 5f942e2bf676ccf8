//! `simulate` and `plan`, through the binary and through the library, and the reference of the config that they read.

mod answers;
mod plan;
mod policy;
mod reference;
mod simulate;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const SAMPLE_TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/trace.csv");
const SAMPLE_CATALOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/catalog.csv");
const CATALOG: &str = "name,cpus,memory_mib,gpus,price\nsmall,2,4096,0,3.6\nbig,8,16384,0,18\n";
const CONFIG: &str = r#"
name = "lab"
limits = { max_nodes = 2, max_total_price = 30.0, min_nodes = 1 }
cluster = { driver = "exec", id = "lab", command = ["sh", "driver.sh"] }
cloud = [{ name = "lab", driver = "exec", command = ["sh", "driver.sh"], catalog = "sizes.csv" }]
"#;

/// Holds `sizes.csv`, `lab.toml`, and `jobs.csv` with the given rows.
struct Folder(TempDir);

impl Folder {
    fn with_jobs(rows: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("sizes.csv", CATALOG);
        folder.write("lab.toml", CONFIG);
        folder.write("jobs.csv", &format!("id,submit,run,nodes,cpus,memory_mib,gpus,limit,group\n{rows}"));
        folder
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = support::nodetide(self.0.path());
        command.args(arguments.split(' '));
        command
    }

    #[track_caller]
    fn text(&self, arguments: &str) -> String {
        support::succeeds(&mut self.command(arguments))
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    fn error(&self, arguments: &str) -> String {
        support::fails(&mut self.command(arguments))
    }
}
