//! One user data for all instances of a launch, from which each learns its own name.

use nodetide_planner::Size;
use nodetide_pool::RefusalKind;

use super::Ec2Settings;
use super::indexes::{WIDEST_SPAN, is_unbroken};
use crate::clouds::api::{Fault, Launch};

const LARGEST_USER_DATA: usize = 16 * 1024;
const INDEX_MARK: &str = "@nodetide-index@";
const END_MARK: &str = "NODETIDE_USER_DATA";
const METADATA: &str = "http://169.254.169.254";

/// Only a script can be wrapped in one that fills in the name. Other user data with a name in it takes a launch each.
pub fn can_share(launch: &Launch) -> bool {
    let source = launch.user_data.source();
    !source.contains("{{name}}") || (source.starts_with("#!") && !source.contains(END_MARK))
}

/// `stem` is `OWNER-BATCH`, and `indexes` ascend.
pub fn user_data(
    own: &Ec2Settings,
    launch: &Launch,
    stem: &str,
    indexes: &[usize],
    size: &Size,
    zone: Option<&str>,
) -> Result<String, Fault> {
    let text = match indexes {
        [only] => launch.user_data(&format!("{stem}-{only}"), size, zone)?,
        _ => match launch.user_data(&format!("{stem}-{INDEX_MARK}"), size, zone)? {
            script if script.contains(INDEX_MARK) => wrapped(own, &script, indexes),
            nameless => nameless,
        },
    };
    let too_large = format_args!("it comes to {} bytes, and EC2 takes {LARGEST_USER_DATA}", text.len());
    if text.len() > LARGEST_USER_DATA { Err(Fault::refused(RefusalKind::Invalid, too_large)) } else { Ok(text) }
}

/// Fails if a launch of this size could be too large.
pub fn largest(own: &Ec2Settings, launch: &Launch, owner: &str, size: &Size) -> Result<(), Fault> {
    let indexes = if can_share(launch) { &[WIDEST_SPAN - 2, WIDEST_SPAN - 1][..] } else { &[WIDEST_SPAN - 1] };
    user_data(own, launch, &format!("{owner}-batchid0"), indexes, size, None).map(drop)
}

fn wrapped(own: &Ec2Settings, script: &str, indexes: &[usize]) -> String {
    let metadata =
        own.node_metadata_endpoint.as_ref().map_or(METADATA.into(), |url| url.origin().ascii_serialization());
    let metadata = metadata.replace('\'', "%27");
    let choose = if is_unbroken(indexes) {
        format!("index=$(({} + place))", indexes[0])
    } else {
        let all: Vec<_> = indexes.iter().map(usize::to_string).collect();
        format!("set -- {}; shift \"$place\"; index=$1", all.join(" "))
    };
    let script = script.strip_suffix('\n').unwrap_or(script);
    format!(
        r#"#!/bin/sh
set -eu
ask() {{ curl -fgsS --noproxy '*' --max-time 5 --retry 9 --retry-connrefused "$@"; }}
token=$(ask -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' '{metadata}/latest/api/token')
place=$(ask -H "X-aws-ec2-metadata-token: $token" '{metadata}/latest/meta-data/ami-launch-index')
{choose}
sed "s/{INDEX_MARK}/$index/g" >"$0.named" <<'{END_MARK}'
{script}
{END_MARK}
chmod 700 "$0.named"
exec "$0.named"
"#
    )
}
