//! What to log in with: an entry of `clouds.yaml` and `secure.yaml`, or the `OS_` variables of an openrc file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::clouds::api::{Fault, read_text, variable};

/// It has no `Debug`: it holds the password.
pub struct Login(BTreeMap<String, String>);

#[derive(Deserialize)]
struct File {
    clouds: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    auth: Auth,
    #[serde(alias = "endpoint_type")]
    interface: Option<String>,
    cacert: Option<String>,
    auth_type: Option<String>,
    #[serde(alias = "cloud")]
    profile: Option<String>,
    cert: Option<String>,
}

/// Only these are read as text: another cloud's way to log in may have keys of any type.
#[derive(Default, Deserialize, Serialize)]
struct Auth {
    auth_url: Option<String>,
    username: Option<String>,
    user_id: Option<String>,
    password: Option<String>,
    user_domain_id: Option<String>,
    user_domain_name: Option<String>,
    domain_id: Option<String>,
    domain_name: Option<String>,
    project_id: Option<String>,
    project_name: Option<String>,
    tenant_id: Option<String>,
    tenant_name: Option<String>,
    project_domain_id: Option<String>,
    project_domain_name: Option<String>,
    application_credential_id: Option<String>,
    application_credential_name: Option<String>,
    application_credential_secret: Option<String>,
}

/// The first that exists of where OpenStack's own client looks. It also looks in the working folder, where we take
/// the config's.
fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let home = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".config")));
    let folders = [Some(folder.to_owned()), home.map(|home| home.join("openstack")), Some("/etc/openstack".into())];
    folders
        .into_iter()
        .flatten()
        .flat_map(|folder| ["yaml", "yml"].map(|end| folder.join(name).with_extension(end)))
        .find(|path| path.exists())
}

/// The parser's own message would quote the line, which may be the password's.
fn read_entry(path: &Path, cloud: &str) -> Result<Option<Entry>, Fault> {
    let mut file: File = serde_saphyr::from_str(&read_text(path)?).map_err(|error| {
        let line = error.location().map(|place| format!(", line {}", place.line())).unwrap_or_default();
        Fault::unknown(format_args!("{}{line}: expected YAML with `clouds`, each with its `auth`", path.display()))
    })?;
    Ok(file.clouds.remove(cloud))
}

impl Login {
    pub fn load(cloud: Option<&str>, file: Option<&Path>, folder: &Path) -> Result<Self, Fault> {
        let Some(cloud) = cloud.map(str::to_owned).or_else(|| variable("OS_CLOUD")) else {
            let ours = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
                Some((name.to_str()?.strip_prefix("OS_")?.to_lowercase(), value.into_string().ok()?))
            };
            return Ok(Self(std::env::vars_os().filter_map(ours).collect()));
        };
        let path = file.map(|file| folder.join(file)).or_else(|| variable("OS_CLIENT_CONFIG_FILE").map(PathBuf::from));
        let path = path
            .or_else(|| find(folder, "clouds"))
            .ok_or_else(|| Fault::unknown("found no clouds.yaml: set `clouds_file`"))?;
        let entry = read_entry(&path, &cloud)?
            .ok_or_else(|| Fault::unknown(format_args!("{} has no cloud `{cloud}`", path.display())))?;
        let beside = Some(path.with_file_name("secure.yaml")).filter(|path| path.exists());
        let secure =
            beside.or_else(|| variable("OS_CLIENT_SECURE_FILE").map(PathBuf::from)).or_else(|| find(folder, "secure"));
        let secure = secure.map(|path| read_entry(&path, &cloud)).transpose()?.flatten();
        let keys = [entry].into_iter().chain(secure).flat_map(
            |Entry { auth, interface, cacert, auth_type, profile, cert }| {
                let auth: BTreeMap<String, Option<String>> = serde_json::from_value(json!(auth)).unwrap_or_default();
                let others = [
                    ("interface", interface),
                    ("cacert", cacert),
                    ("auth_type", auth_type),
                    ("profile", profile),
                    ("cert", cert),
                ];
                auth.into_iter().chain(others.map(|(key, value)| (key.to_owned(), value)))
            },
        );
        Ok(Self(keys.filter_map(|(key, value)| Some((key, value?))).collect()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn require(&self, key: &str) -> Result<&str, Fault> {
        let variable = key.to_uppercase();
        if let (None, Some(unsupported)) = (self.get(key), self.unsupported()) {
            return Err(Fault::unknown(format_args!("no `{key}`, and {unsupported}")));
        }
        self.get(key).ok_or_else(|| {
            Fault::unknown(format_args!(
                "no `{key}`: set `cloud` to an entry of clouds.yaml that has it, or OS_{variable}"
            ))
        })
    }

    /// What the login asks for that OpenStack's own client could do, and we cannot.
    pub fn unsupported(&self) -> Option<String> {
        let is_known = |kind: &&str| {
            kind.ends_with("password") && !kind.contains("oidc") || kind.contains("applicationcredential")
        };
        match self.get("auth_type").filter(|kind| !is_known(kind)) {
            Some(kind) => Some(format!("the `auth_type` {kind} is not supported: use an application credential")),
            None => ["profile", "cert"]
                .into_iter()
                .find(|key| self.get(key).is_some())
                .map(|key| format!("`{key}` is not supported")),
        }
    }

    fn domain(&self, of: &str) -> Value {
        let given = |part| self.get(&format!("{of}_domain_{part}")).or(self.get(&format!("domain_{part}")));
        match (given("id"), given("name")) {
            (None, Some(name)) => json!({ "name": name }),
            (id, _) => json!({ "id": id.unwrap_or("default") }),
        }
    }

    fn user(&self) -> Result<Value, Fault> {
        Ok(match self.get("user_id") {
            Some(id) => json!({ "id": id }),
            None => json!({ "name": self.require("username")?, "domain": self.domain("user") }),
        })
    }

    /// The body of a request for a token. `project` is the scope if the login names none.
    pub fn request(&self, project: &str) -> Result<Value, Fault> {
        // An application credential has its project, and Keystone refuses one that comes with a scope.
        if let Some(secret) = self.get("application_credential_secret") {
            let credential = match self.get("application_credential_id") {
                Some(id) => json!({ "id": id, "secret": secret }),
                None => {
                    json!({ "name": self.require("application_credential_name")?, "user": self.user()?, "secret": secret })
                }
            };
            return Ok(
                json!({ "auth": { "identity": { "methods": ["application_credential"], "application_credential": credential } } }),
            );
        }
        let mut user = self.user()?;
        user["password"] = json!(self.require("password")?);
        let scope = match (
            self.get("project_id").or(self.get("tenant_id")),
            self.get("project_name").or(self.get("tenant_name")),
        ) {
            (Some(id), _) => json!({ "id": id }),
            (None, None) if super::settings::is_uuid(project) => json!({ "id": project }),
            (None, name) => json!({ "name": name.unwrap_or(project), "domain": self.domain("project") }),
        };
        Ok(
            json!({ "auth": { "identity": { "methods": ["password"], "password": { "user": user } }, "scope": { "project": scope } } }),
        )
    }
}
