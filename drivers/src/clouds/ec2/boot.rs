//! One user data for all instances of a launch, from which each learns its own name.

use super::indexes::{WIDEST_SPAN, is_unbroken};
use super::settings::Ec2Settings;
use crate::clouds::api::{Fault, LaunchSpec, SharedScript};

const LARGEST_USER_DATA: usize = 16 * 1024;
const METADATA: &str = "http://169.254.169.254";

/// `stem` is `OWNER-BATCH`, and `indexes` ascend.
pub fn user_data(
    own: &Ec2Settings,
    spec: &LaunchSpec<'_>,
    zone: Option<&str>,
    stem: &str,
    indexes: &[usize],
) -> Result<String, Fault> {
    let text = match indexes {
        [only] => spec.user_data(&format!("{stem}-{only}"), zone)?,
        _ => SharedScript::wrap(
            spec.user_data(&format!("{stem}-{}", SharedScript::MARK), zone)?,
            &find_index(own, indexes),
        ),
    };
    let too_large = format_args!("it comes to {} bytes, and EC2 takes {LARGEST_USER_DATA}", text.len());
    if text.len() > LARGEST_USER_DATA { Err(Fault::invalid(too_large)) } else { Ok(text) }
}

/// Fails if a launch of this size could be too large.
pub fn largest(own: &Ec2Settings, spec: &LaunchSpec<'_>, owner: &str) -> Result<(), Fault> {
    let is_shared = SharedScript::is_possible(spec.template);
    let indexes = if is_shared { &[WIDEST_SPAN - 2, WIDEST_SPAN - 1][..] } else { &[WIDEST_SPAN - 1] };
    user_data(own, spec, None, &format!("{owner}-batchid0"), indexes).map(drop)
}

fn find_index(own: &Ec2Settings, indexes: &[usize]) -> String {
    let metadata =
        own.node_metadata_endpoint.as_ref().map_or(METADATA.into(), |url| url.origin().ascii_serialization());
    let metadata = metadata.replace('\'', "%27");
    let choose = if is_unbroken(indexes) {
        format!("index=$(({} + place))", indexes[0])
    } else {
        let all: Vec<_> = indexes.iter().map(usize::to_string).collect();
        format!("set -- {}; shift \"$place\"; index=$1", all.join(" "))
    };
    format!(
        r#"token=$(ask -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' '{metadata}/latest/api/token')
place=$(ask -H "X-aws-ec2-metadata-token: $token" '{metadata}/latest/meta-data/ami-launch-index')
{choose}"#
    )
}
