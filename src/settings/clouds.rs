//! The keys that every `[[cloud]]` has, and its sizes.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::time::Duration;

use nodetide_drivers::clouds::api::RealSettings;
use nodetide_drivers::clusters::kubernetes::marks_as_features;
use nodetide_planner::{CloudTerms, Resources, Size, usable_memory_mib};
use nodetide_pool::CloudSettings;

use super::document::{Problem, require};
use super::tables::{CloudKind, CloudTable, SizeTable};
use super::{CloudDriver, ClusterDriver, Origin};
use crate::catalog::{self, MAX_SIZES};

const MOST_CPUS: u32 = u32::MAX / 1000;

pub fn terms(clouds: &[CloudTable]) -> Result<Vec<CloudTerms>, Problem> {
    let mut names = HashSet::new();
    let terms = clouds.iter().enumerate().map(|(index, cloud)| {
        let (name, key) = (&cloud.name, format!("cloud[{index}].name"));
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        require(is_plain, &key, format_args!("expected letters, digits, `-`, `_` and `.`, found {name:?}"))?;
        require(names.insert(name), &key, format_args!("another cloud is named `{name}` already"))?;
        let default = match cloud.driver {
            CloudKind::Local => CloudTerms { billing_minimum: Duration::ZERO, ..CloudTerms::new(name.clone()) },
            _ => CloudTerms::new(name.clone()),
        };
        Ok(CloudTerms {
            max_nodes: cloud.max_nodes,
            billing_minimum: cloud.billing_minimum.map_or(default.billing_minimum, |given| given.0),
            billing_period: cloud.billing_period.map_or(default.billing_period, |given| given.0),
            ..default
        })
    });
    terms.collect()
}

/// `sizes` are this cloud's.
pub fn settings(cloud: &CloudTable, driver: &CloudDriver, sizes: &[Size]) -> CloudSettings {
    let default = CloudSettings::default();
    let default = match driver {
        CloudDriver::Local(_) => CloudSettings { place: "local".into(), listing_lag: Duration::ZERO, ..default },
        CloudDriver::Exec { user_data, .. } => {
            let version = cloud.user_data.as_ref().map(|_| user_data.version(""));
            CloudSettings { place: "exec".into(), version, ..default }
        }
        CloudDriver::Real(real) => real.defaults(sizes),
    };
    let count = |given: Option<NonZeroU32>, default| given.map_or(default, |count| count.get() as usize);
    CloudSettings {
        max_concurrent_creates: count(cloud.max_concurrent_creates, default.max_concurrent_creates),
        max_concurrent_destroys: count(cloud.max_concurrent_destroys, default.max_concurrent_destroys),
        max_create_attempts: cloud.max_create_attempts.map_or(default.max_create_attempts, NonZeroU32::get),
        listing_lag: cloud.listing_lag.map_or(default.listing_lag, |given| given.0),
        ..default
    }
}

pub(super) fn sizes(
    clouds: &[CloudTable],
    drivers: &[CloudDriver],
    cluster: &ClusterDriver,
    origin: &Origin,
    owner: &str,
    node_mem_scaling: f64,
) -> Result<Vec<Size>, Problem> {
    let mut all = Vec::new();
    for (index, (cloud, driver)) in clouds.iter().zip(drivers).enumerate() {
        let key = format!("cloud[{index}]");
        let mut sizes = sizes_of(cloud, &key, origin, node_mem_scaling)?;
        if let Some(machine) = origin.machine.filter(|_| sizes.is_empty()) {
            sizes = machine.sizes(index, node_mem_scaling);
        }
        require(!sizes.is_empty(), &key, "has no size: give it a `catalog` or a [[cloud.size]]")?;
        if let CloudDriver::Real(real) = driver {
            let reserved = real.launch.reserved_sizes(&sizes);
            sizes.extend(reserved.map_err(|why| Problem::new(format!("{key}.reservation"), why))?);
            sizes.iter_mut().for_each(|size| size.boot_timeout = real.launch.spec(size).boot_timeout);
        }
        if let ClusterDriver::Kubernetes(kubernetes) = cluster {
            for size in &mut sizes {
                let refusal = |why, name| Problem::new(&key, format_args!("size `{name}`: {why}"));
                kubernetes
                    .add_labels_and_taints(size, &cloud.name, owner)
                    .map_err(|why| refusal(why, size.name.clone()))?;
            }
        }
        if let CloudDriver::Exec { user_data, .. } = driver {
            (sizes.iter().try_for_each(|size| user_data.render("", size, None).map(drop)))
                .map_err(|error| Problem::new(format!("{key}.user_data"), error))?;
        }
        if let CloudDriver::Real(real) = driver {
            validate(real, &key, owner, &sizes)?;
        }
        all.extend(sizes.into_iter().map(|size| Size { cloud: index, ..size }));
        require(all.len() <= MAX_SIZES, key, format_args!("all clouds together may have at most {MAX_SIZES} sizes"))?;
    }
    if let ClusterDriver::Kubernetes(kubernetes) = cluster {
        let names: Vec<_> = all.iter().map(|size| (&*clouds[size.cloud].name, size)).collect();
        let zones: Vec<_> = drivers.iter().flat_map(CloudDriver::zones).collect();
        kubernetes.validate_names(&names, &zones).map_err(|(key, why)| Problem::new(format!("cluster.{key}"), why))?;
    }
    Ok(all)
}

pub fn validate(real: &RealSettings, key: &str, owner: &str, sizes: &[Size]) -> Result<(), Problem> {
    real.validate(owner, sizes).map_err(|bad| Problem::new(format!("{key}.{}", bad.key), bad.message))
}

fn sizes_of(cloud: &CloudTable, key: &str, origin: &Origin, node_mem_scaling: f64) -> Result<Vec<Size>, Problem> {
    let catalog = cloud.catalog.as_ref().map(|path| catalog::read(&origin.folder.join(path), node_mem_scaling));
    let mut sizes =
        (catalog.transpose()).map_err(|error| Problem::new(format!("{key}.catalog"), error))?.unwrap_or_default();
    let mut names: HashSet<_> = sizes.iter().map(|size| size.name.clone()).collect();
    for (index, table) in cloud.size.iter().enumerate() {
        let key = format!("{key}.size[{index}]");
        let twice = format_args!("this cloud has a size named `{}` already", table.name);
        require(names.insert(table.name.clone()), format!("{key}.name"), twice)?;
        sizes.push(size(table, &key, node_mem_scaling)?);
    }
    Ok(sizes)
}

fn size(table: &SizeTable, key: &str, node_mem_scaling: f64) -> Result<Size, Problem> {
    let words = [("name", std::slice::from_ref(&table.name)), ("features", &table.features)];
    let optional = [("gpu_type", table.gpu_type.as_slice()), ("instance_type", table.instance_type.as_slice())];
    for (field, words) in words.into_iter().chain(optional) {
        let is_word = |word: &str| !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || c.is_control());
        if let Some(odd) = words.iter().find(|word| !is_word(word)) {
            return Err(Problem::new(format!("{key}.{field}"), format_args!("expected one word, found {odd:?}")));
        }
    }
    let memory_mib = usable_memory_mib(table.memory.0, node_mem_scaling);
    require(memory_mib > 0, format!("{key}.memory"), "leaves less than 1 MiB for jobs")?;
    require(table.cpus.get() <= MOST_CPUS, format!("{key}.cpus"), format_args!("must be at most {MOST_CPUS}"))?;
    require(table.gpu_type.is_none() || table.gpus > 0, format!("{key}.gpu_type"), "the size has no `gpus`")?;
    let marks = marks_as_features(&table.labels, &table.taints)
        .map_err(|(field, why)| Problem::new(format!("{key}.{field}"), why))?;
    let scratch_mib = table.scratch.map_or(0, |scratch| scratch.0);
    Ok(Size {
        name: table.name.clone(),
        instance_type: table.instance_type.clone(),
        cloud: 0,
        capacity: Resources { scratch_mib, ..Resources::new(table.cpus.get(), memory_mib, table.gpus) },
        price: table.price,
        features: [table.features.clone(), marks].concat(),
        gpu_type: table.gpu_type.clone(),
        spot: table.spot,
        max_nodes: table.max_nodes,
        ..Size::default()
    })
}
