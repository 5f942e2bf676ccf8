//! One boot script for all instances of a request, in which each fills in its own name.

use nodetide_pool::user_data::Template;

const END_MARK: &str = "NODETIDE_USER_DATA";

pub struct SharedScript;

impl SharedScript {
    /// Stands for the part of the name that differs.
    pub const MARK: &str = "@nodetide-index@";

    /// Only a script can be wrapped. Other user data with a name in it takes a request for each node.
    pub fn is_possible(template: &Template) -> bool {
        let source = template.source();
        !source.contains("{{name}}") || (source.starts_with("#!") && !source.contains(END_MARK))
    }

    /// `find_index` is shell code that sets `index`. It may call `ask` with the arguments of `curl`.
    pub fn wrap(script: String, find_index: &str) -> String {
        if !script.contains(Self::MARK) {
            return script;
        }
        let (script, mark) = (script.strip_suffix('\n').unwrap_or(&script), Self::MARK);
        format!(
            r#"#!/bin/sh
set -eu
ask() {{ curl -fgsS --noproxy '*' --max-time 5 --retry 9 --retry-connrefused "$@"; }}
{find_index}
sed "s/{mark}/$index/g" >"$0.named" <<'{END_MARK}'
{script}
{END_MARK}
chmod 700 "$0.named"
exec "$0.named"
"#
        )
    }
}
