//! Why a key has no place in our config.

use super::ini::Entry;

/// It names the key and never its value.
pub fn describe(entry: &Entry) -> String {
    let (section, key) = (entry.section.to_lowercase(), entry.key.to_lowercase());
    let why = match (section.split(' ').next().unwrap_or_default(), key.as_str()) {
        ("daemon", "node_stale_after") => "there are no node records; see [scaling] down_timeout",
        ("arvados", _) | ("daemon", "certs_file") => "nodetide reads Slurm, and never calls the Arvados API",
        ("manage", "managementtoken") => "a secret: put it in a file, and name that as [http] token_file",
        ("default", _) => "filled in wherever a key that was carried over refers to it",
        ("logging", _) => "a Python logger",
        ("cloud", "driver_class") => "drivers are built in, or are a script",
        ("cloud", "ping_host") => "nodes join Slurm themselves, and ping nobody",
        ("cloud", _) if section == "cloud credentials" => {
            "credentials come the way that the cloud's own tools find them"
        }
        ("cloud", _) if section == "cloud list" => {
            "nodetide finds its instances by tags of its own; see `tags` for more"
        }
        ("cloud", _) if section != "cloud" => "see the keys on the driver's page",
        ("size", "disk" | "bandwidth" | "name") => "sizing does not use it",
        _ => "unknown, or set again later",
    };
    format!("[{}] {}: {why}", entry.section, entry.key)
}
