//! The exec tests' scheduler, with the fake EC2 in place of their cloud.

use std::cell::Cell;
use std::fs;
use std::ops::Deref;

use crate::fake::{Fake, IMAGE, Machine, State};
use crate::lab::Lab;
use crate::support::wait_until;
use crate::world::{Node, World};

pub const SIZES: &str = r#"size = [
    { name = "m7i.large", cpus = 2, memory = "8GiB", price = 0.1 },
    { name = "m7i.2xlarge", cpus = 8, memory = "32GiB", price = 0.5 },
    { name = "cheap", instance_type = "m7i.large", cpus = 2, memory = "8GiB", price = 0.04, spot = true },
]
"#;

pub struct Site {
    lab: Lab,
    pub ec2: Fake,
    booted: Cell<usize>,
}

/// Replaces the lab's cloud by one with these keys.
pub fn use_ec2(lab: &Lab, keys: &str) {
    let config = fs::read_to_string(lab.path("nodetide.toml")).unwrap();
    let (rest, _) = config.split_once("[[cloud]]").unwrap();
    lab.write("nodetide.toml", &format!("{rest}[[cloud]]\nname = \"aws\"\ndriver = \"ec2\"\n{keys}"));
}

impl Site {
    pub fn new() -> Self {
        let (lab, ec2) = (Lab::new(), Fake::start());
        lab.write("credentials", &ec2.credentials());
        let keys = format!(
            "region = \"eu-west-1\"\nendpoint = \"{0}\"\npricing_endpoint = \"{0}\"\ncredentials_file = \"credentials\"\n\
             image = \"{IMAGE}\"\nsubnets = [\"subnet-a\", \"subnet-b\"]\nlisting_lag = \"1s\"\n{SIZES}",
            ec2.url
        );
        use_ec2(&lab, &keys);
        Self { lab, ec2, booted: Cell::new(0) }
    }

    /// Meanwhile new instances join the cluster.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&State, &mut World) -> bool) {
        wait_until(what, || {
            let (ec2, mut world) = (self.ec2.state(), self.lab.world());
            for machine in
                ec2.machines[self.booted.replace(ec2.machines.len())..].iter().filter(|it| it.reason.is_none())
            {
                let cpus = if machine.order.get("InstanceType") == "m7i.large" { 2 } else { 8 };
                world.nodes.insert(name(machine), Node { cpus, is_open: false, jobs: Default::default() });
            }
            holds(&ec2, &mut world)
        });
    }

    /// Of each living instance's launch.
    pub fn living(&self, parameter: &str) -> Vec<String> {
        self.ec2.state().living().map(|machine| machine.order.get(parameter).to_owned()).collect()
    }

    #[track_caller]
    pub fn run_dry(&self) {
        self.until("nothing to be left", |ec2, world| {
            world.finish_running();
            world.waiting.is_empty() && world.nodes.is_empty() && ec2.living().count() + ec2.attachments.len() == 0
        });
    }
}

pub fn name(machine: &Machine) -> String {
    let index = machine.tags["nodetide-indexes"].parse::<usize>().unwrap() + machine.launch_index;
    format!("lab-{}-{index}", machine.tags["nodetide-batch"])
}

impl Deref for Site {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}
