//! The keys of an `ec2`, `gce`, `azure` or `openstack` cloud, some of which a size may override.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use nodetide_drivers::clouds::api::{
    CommonSettings, Launch, NodeSettings, Override, ProviderSettings, RealSettings, Reservation, Sizes,
};
use nodetide_pool::user_data::Template;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::document::{Document, Problem, require};
use super::keys::Keys;
use super::origin::read_text;

#[derive(Deserialize)]
struct Lists {
    #[serde(default, rename = "override")]
    overrides: Vec<Table>,
    #[serde(default)]
    reservation: Vec<Reservation>,
}

#[derive(Deserialize)]
struct Selection {
    sizes: Vec<String>,
}

#[derive(Deserialize)]
struct UserData {
    user_data: Option<PathBuf>,
}

/// The node keys that stood in one `[[cloud.size]]`.
pub struct SizeKeys {
    place: String,
    name: String,
    keys: Table,
}

/// Takes the node keys out of the sizes of the `[[cloud]]` at `key`.
pub fn take_size_keys(cloud: &mut Table, key: &str) -> Vec<SizeKeys> {
    let sizes = cloud.get_mut("size").and_then(Value::as_array_mut).into_iter().flatten().enumerate();
    let taken = sizes.filter_map(|(index, size)| {
        let size = size.as_table_mut()?;
        let keys: Table =
            NodeSettings::KEYS.iter().chain(&["user_data"]).filter_map(|&key| size.remove_entry(key)).collect();
        let name = size.get("name")?.as_str()?.to_owned();
        (!keys.is_empty()).then(|| SizeKeys { place: format!("{key}.size[{index}]"), name, keys })
    });
    taken.collect()
}

/// For the clouds that have no node keys.
pub fn refuse_size_keys(of_sizes: &[SizeKeys]) -> Result<(), Problem> {
    let first = of_sizes.iter().flat_map(|size| size.keys.keys().map(|key| format!("{}.{key}", size.place))).next();
    first.map_or(Ok(()), |key| {
        Err(Problem::new(key, "only the sizes of an ec2, gce, azure or openstack cloud take this key"))
    })
}

pub fn template(path: Option<&PathBuf>, key: &str, folder: &Path) -> Result<Option<Template>, Problem> {
    let read = |path: PathBuf| Template::parse(&read_text(&path)?).with_context(|| path.display().to_string());
    path.map(|path| read(folder.join(path)))
        .transpose()
        .map_err(|error| Problem::new(format!("{key}.user_data"), error))
}

pub fn read<S>(
    document: &Document<'_>,
    mut keys: Keys<'_>,
    key: &str,
    user_data: Template,
    of_sizes: Vec<SizeKeys>,
    folder: &Path,
) -> Result<RealSettings, Problem>
where
    S: ProviderSettings + DeserializeOwned + 'static,
{
    let (common, defaults, lists) = (keys.take::<CommonSettings>(), keys.take::<NodeSettings>(), keys.take::<Lists>());
    let (own, common, defaults, lists) = (Arc::new(keys.finish::<S>()?), common?, defaults?, lists?);
    let common = CommonSettings { ca_file: common.ca_file.map(|file| folder.join(file)), ..common };
    let mut real = RealSettings::new(own, Launch::new(common, defaults, user_data, folder.to_owned()));
    real.launch.reservations = lists.reservation;
    for (index, table) in lists.overrides.into_iter().enumerate() {
        let place = format!("{key}.override[{index}]");
        let mut keys = Keys::new(document, &place, table);
        let Selection { sizes } = keys.take()?;
        require(!sizes.is_empty(), format!("{place}.sizes"), r#"expected one or more patterns, such as ["g5.*"]"#)?;
        add_override(&mut real, Sizes::Matching(sizes), keys, &place)?;
    }
    // A size's own keys come last, and so win.
    for SizeKeys { place, name, keys } in of_sizes {
        add_override(&mut real, Sizes::Named(name.into()), Keys::new(document, &place, keys), &place)?;
    }
    Ok(real)
}

fn add_override(real: &mut RealSettings, sizes: Sizes, mut keys: Keys<'_>, place: &str) -> Result<(), Problem> {
    let user_data = template(keys.take::<UserData>()?.user_data.as_ref(), place, &real.launch.folder)?;
    let keys: NodeSettings = keys.finish()?;
    real.validate_layer(&keys).map_err(|bad| Problem::new(format!("{place}.{}", bad.key), bad.message))?;
    real.launch.overrides.push(Override { sizes, keys, user_data });
    Ok(())
}
