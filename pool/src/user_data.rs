//! The text that a new instance boots with, filled in from a template.
//!
//! `{{word}}` is a placeholder. Other text between double braces, as in Jinja or Go templates, passes through.

use nodetide_planner::{Name, Size};
use sha2::{Digest, Sha256};

/// In `{{labels}}`: the zone that a node was bought in, as its cloud's config names it.
pub const ZONE_LABEL: &str = "nodetide/zone";

struct Node<'a> {
    name: &'a str,
    size: &'a Size,
    zone: Option<&'a str>,
}

type Fill = fn(&Node<'_>) -> String;

const PLACEHOLDERS: [(&str, Fill); 12] = [
    ("name", |node| node.name.to_owned()),
    ("size", |node| node.size.name.to_string()),
    ("cpus", |node| node.size.capacity.cpus().to_string()),
    ("memory_mib", |node| node.size.capacity.memory_mib.to_string()),
    ("gpus", |node| node.size.capacity.gpus.to_string()),
    ("gpu_type", |node| node.size.gpu_type.as_deref().unwrap_or_default().to_owned()),
    ("features", |node| node.size.features.join(",")),
    ("scratch_mib", |node| node.size.capacity.scratch_mib.to_string()),
    ("spot", |node| node.size.spot.to_string()),
    ("zone", |node| node.zone.unwrap_or_default().to_owned()),
    ("labels", labels),
    ("taints", taints),
];

/// As the kubelet's `--node-labels` takes them.
fn labels(node: &Node<'_>) -> String {
    let labels = node.size.features.iter().filter(|feature| !is_taint(feature));
    let labels = labels.map(|label| if label.contains('=') { label.to_string() } else { format!("{label}=true") });
    let zone = node.zone.map(|zone| format!("{ZONE_LABEL}={}", as_label_value(zone)));
    labels.chain(zone).collect::<Vec<_>>().join(",")
}

/// As the kubelet's `--register-with-taints` takes them.
fn taints(node: &Node<'_>) -> String {
    node.size.features.iter().map(Name::as_str).filter(|feature| is_taint(feature)).collect::<Vec<_>>().join(",")
}

fn is_taint(feature: &str) -> bool {
    feature.contains(':')
}

/// The nearest text that Kubernetes takes as a label's value.
pub fn as_label_value(text: &str) -> Name {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "_.".contains(c) { c } else { '-' };
    let value: String = text.chars().map(allowed).take(63).collect();
    value.trim_matches(['-', '_', '.']).into()
}

/// What a value may hold beside letters and digits. None of it ends a word or a string in a shell, YAML or JSON, so a
/// value stays text however the template quotes it.
const PLAIN_PUNCTUATION: &str = "._-+=:,/@";

/// It has no `Debug`: what it holds must stay out of logs.
#[derive(Clone, Default)]
pub struct Template(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Text(String),
    Value(&'static str, Fill),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("line {line}: unknown placeholder `{word}`, expected one of {}", PLACEHOLDERS.map(|(word, _)| word).join(", "))]
    Unknown { line: usize, word: String },
    #[error("{value:?} cannot fill `{word}` in user data: use only letters, digits and {PLAIN_PUNCTUATION}")]
    NotPlain { word: &'static str, value: String },
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, TemplateError> {
        // A script saved on Windows would name an interpreter that does not exist.
        let text = &text.replace("\r\n", "\n");
        let mut pieces = Vec::new();
        let (mut taken, mut searched) = (0, 0);
        for (close, _) in text.match_indices("}}") {
            let from = std::mem::replace(&mut searched, close + 2);
            let Some((before, inside)) = text[from..close].rsplit_once("{{") else { continue };
            let word = inside.trim();
            if word.is_empty() || !word.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
                continue;
            }
            let Some(&(word, fill)) = PLACEHOLDERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)) else {
                return Err(TemplateError::Unknown { line: text[..close].split('\n').count(), word: word.to_owned() });
            };
            pieces.extend([Piece::Text(text[taken..from + before.len()].to_owned()), Piece::Value(word, fill)]);
            taken = close + 2;
        }
        pieces.push(Piece::Text(text[taken..].to_owned()));
        Ok(Self(pieces))
    }

    /// The template's text, with its placeholders in one spelling.
    pub fn source(&self) -> String {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Value(word, _) => format!("{{{{{word}}}}}"),
        };
        self.0.iter().map(text).collect()
    }

    /// Of nodes that boot `image` with this. It must be the same in every release, or an upgrade replaces the pool.
    pub fn version(&self, image: &str) -> Name {
        let hash = Sha256::digest(format!("{image}\n{}", self.source()));
        hash[..6].iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
    }

    pub fn render(&self, name: &str, size: &Size, zone: Option<&str>) -> Result<String, TemplateError> {
        let (node, mut rendered) = (Node { name, size, zone }, String::new());
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => rendered.push_str(text),
                Piece::Value(word, fill) => rendered.push_str(&plain(word, fill(&node))?),
            }
        }
        Ok(rendered)
    }
}

fn plain(word: &'static str, value: String) -> Result<String, TemplateError> {
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || PLAIN_PUNCTUATION.contains(c));
    if is_plain { Ok(value) } else { Err(TemplateError::NotPlain { word, value }) }
}

#[cfg(test)]
mod tests {
    use nodetide_planner::Resources;
    use proptest::prelude::*;

    use super::*;

    fn render(template: &str, size: &Size) -> Result<String, TemplateError> {
        Template::parse(template)?.render("lab-x-0", size, Some("west-1b"))
    }

    #[test]
    fn every_placeholder_is_filled_and_other_braces_pass() {
        let size = Size {
            name: "g5.xl".into(),
            capacity: Resources { scratch_mib: 9, ..Resources::new(4, 100, 1) },
            features: vec!["a".into(), "b=c".into()],
            gpu_type: Some("a10".into()),
            ..Size::default()
        };
        let all =
            "{{name}} {{ size }} {{CPUS}} {{memory_mib}} {{gpus}} {{gpu_type}} {{features}} {{scratch_mib}} {{spot}}";
        assert_eq!(render(all, &size).unwrap(), "lab-x-0 g5.xl 4 100 1 a10 a,b=c 9 false");
        assert_eq!(render("{{ v1.region }} ${x:-{{cpus}}}} {{", &size).unwrap(), "{{ v1.region }} ${x:-4}} {{");
    }

    #[test]
    fn labels_and_taints_are_written_as_the_kubelet_takes_them() {
        let features = ["ssd", "a/b=c", "gpu:NoSchedule", "team=x:NoExecute"].map(Name::from).into();
        assert_eq!(
            render("{{labels}} {{taints}} {{zone}}", &Size { features, ..Size::default() }).unwrap(),
            "ssd=true,a/b=c,nodetide/zone=west-1b gpu:NoSchedule,team=x:NoExecute west-1b"
        );
    }

    #[test]
    fn the_version_is_fixed_by_image_and_text_but_not_by_line_ends() {
        let version = |image, text| Template::parse(text).unwrap().version(image);
        assert_eq!(version("a", "#!/bin/sh\r\n{{ NAME }}"), "f1d69b879d1e");
        assert_ne!(version("b", "#!/bin/sh\n{{name}}"), "f1d69b879d1e");
        assert_ne!(version("a", "#!/bin/sh\n{{size}}"), "f1d69b879d1e");
    }

    #[test]
    fn a_misspelt_placeholder_is_refused_with_its_line() {
        let error = render("#!/bin/sh\n{{memory}}", &Size::default()).unwrap_err();
        assert_eq!(error, TemplateError::Unknown { line: 2, word: "memory".to_owned() });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_is_refused_or_holds_nothing_that_a_shell_reads(name in "[ -~\né]{1,3}", around in "[{}é \n]{0,6}") {
            if let Ok(rendered) = render(&format!("{around}{{{{size}}}}{around}"), &Size { name: name.as_str().into(), ..Size::default() }) {
                prop_assert_eq!(rendered, format!("{around}{name}{around}"));
                prop_assert!(!name.contains(|c| " \n\"'`$\\;&|<>(){}[]*?#~!".contains(c)), "{:?}", name);
            }
        }
    }
}
