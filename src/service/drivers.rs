//! The drivers that a config names.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use nodetide_drivers::clouds::api::{Provider, RealCloud};
use nodetide_drivers::clusters::kubernetes::{KubernetesCluster, Tenure};
use nodetide_drivers::clusters::slurm::SlurmCluster;
use nodetide_drivers::exec::{ExecCloud, ExecCluster};
use nodetide_local::{Access, LocalCloud, LocalQueue};
use nodetide_planner::Name;
use nodetide_pool::{Cloud, Cluster};

use super::adapters::{ConfiguredCluster, ReadOnlyCloud};
use crate::lease::FencedCloud;
use crate::settings::{CloudDriver, ClusterDriver, Config};

pub struct Drivers {
    pub cluster: Rc<dyn Cluster>,
    pub clouds: Vec<Rc<dyn Cloud>>,
    pub(super) embedded: Embedded,
    /// Both by their place in the list of clouds.
    pub real_clouds: BTreeMap<usize, Rc<RealCloud>>,
    exec_clouds: BTreeMap<usize, Rc<ExecCloud>>,
}

/// The real clouds' drivers, by their place in the list of clouds.
pub(super) type Providers = BTreeMap<usize, Rc<dyn Provider>>;

pub(super) fn providers(config: &Config) -> Result<Providers> {
    let clouds = config.clouds.iter().zip(&config.settings.rules.clouds).enumerate();
    let providers = clouds.filter_map(|(index, (driver, terms))| {
        let CloudDriver::Real(settings) = driver else { return None };
        Some(settings.connect().map(|provider| (index, provider)).with_context(|| format!("cloud `{}`", terms.name)))
    });
    providers.collect()
}

/// The drivers whose nodes and jobs live on this machine, and so have to be ended.
#[derive(Clone, Default)]
pub(super) struct Embedded {
    pub queue: Option<LocalQueue>,
    clouds: Vec<(Name, LocalCloud)>,
}

impl Drivers {
    pub fn new(config: &Config, access: Access) -> Result<Self> {
        Self::fenced(config, access, None)
    }

    /// With a `tenure`, they change nothing without the Lease.
    pub(super) fn fenced(config: &Config, access: Access, tenure: Option<&Tenure>) -> Result<Self> {
        let (rules, mut embedded) = (&config.settings.rules, Embedded::default());
        let real_clouds: BTreeMap<_, _> = providers(config)?
            .into_iter()
            .map(|(index, provider)| (index, Rc::new(RealCloud::new(provider))))
            .collect();
        let mut exec_clouds = BTreeMap::new();
        let mut clouds: Vec<Rc<dyn Cloud>> = Vec::new();
        for (index, (driver, terms)) in config.clouds.iter().zip(&config.settings.rules.clouds).enumerate() {
            let cloud: Rc<dyn Cloud> = match driver.clone() {
                CloudDriver::Local(mut settings) => {
                    let sizes = config.settings.rules.sizes.iter().filter(|size| size.cloud == index);
                    settings.most_memory_mib = sizes.map(|size| size.capacity.memory_mib).max().unwrap_or(0);
                    let cloud = LocalCloud::new(&terms.name, settings, &config.state_dir, access)
                        .with_context(|| format!("cloud `{}`", terms.name))?;
                    embedded.clouds.push((terms.name.clone(), cloud.clone()));
                    Rc::new(cloud)
                }
                CloudDriver::Exec { script, user_data, .. } => {
                    exec_clouds.entry(index).or_insert(Rc::new(ExecCloud::new(script, user_data))).clone()
                }
                CloudDriver::Real(_) => real_clouds[&index].clone(),
            };
            clouds.push(match (access, tenure) {
                (Access::ReadOnly, _) => Rc::new(ReadOnlyCloud(cloud)),
                (Access::Owner, Some(tenure)) => Rc::new(FencedCloud(cloud, tenure.clone())),
                (Access::Owner, None) => cloud,
            });
        }

        let driver: Rc<dyn Cluster> = match config.cluster.clone() {
            ClusterDriver::Local(settings) => {
                let clouds = embedded.clouds.iter().map(|(_, cloud)| cloud.clone()).collect();
                let queue =
                    LocalQueue::new(settings, &config.state_dir, clouds, access).inspect_err(|_| embedded.close())?;
                Rc::new(embedded.queue.insert(queue).clone())
            }
            ClusterDriver::Slurm(settings) => Rc::new(SlurmCluster::new(settings, &rules.sizes)),
            ClusterDriver::Kubernetes(settings) => {
                let cluster = KubernetesCluster::new(*settings, &config.settings.owner, &rules.sizes, &rules.zones());
                tenure.inspect(|&tenure| cluster.fence(tenure.clone()));
                Rc::new(cluster)
            }
            ClusterDriver::Exec(script) => Rc::new(ExecCluster::new(script)),
        };
        let spot = config.all_jobs_take_spot.then(Default::default);
        let cluster = Rc::new(ConfiguredCluster { driver, id: config.cluster_id.clone(), access, spot });
        Ok(Self { cluster, clouds, embedded, real_clouds, exec_clouds })
    }

    /// `config` names the same drivers as before. Returns the providers that were replaced.
    pub(super) fn reload(&self, config: &Config, providers: Providers) -> Providers {
        self.cluster.set_rules(&config.settings.rules);
        for (&index, cloud) in &self.exec_clouds {
            if let CloudDriver::Exec { user_data, .. } = &config.clouds[index] {
                cloud.set_user_data(user_data.clone());
            }
        }
        providers.into_iter().map(|(index, new)| (index, self.real_clouds[&index].replace(new))).collect()
    }
}

impl Embedded {
    pub fn isolation(&self) -> BTreeMap<Name, String> {
        self.clouds.iter().map(|(name, cloud)| (name.clone(), cloud.isolation())).collect()
    }

    pub async fn finish_jobs(&self) {
        if let Some(queue) = &self.queue {
            queue.finish_running().await;
        }
    }

    /// Running jobs are killed, and run again at the next start.
    pub async fn abandon(&self) {
        if let Some(queue) = &self.queue {
            queue.end_running().await;
        }
        self.close();
    }

    pub fn close(&self) {
        self.clouds.iter().for_each(|(_, cloud)| cloud.close());
    }
}
