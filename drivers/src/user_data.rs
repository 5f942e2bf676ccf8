//! The text that a new instance boots with, filled in from a template.
//!
//! `{{word}}` is a placeholder. Other text between double braces, as in Jinja or Go templates, passes through.

use nodetide_planner::Size;

type Fill = fn(name: &str, size: &Size) -> String;

const PLACEHOLDERS: [(&str, Fill); 9] = [
    ("name", |name, _| name.to_owned()),
    ("size", |_, size| size.name.to_string()),
    ("cpus", |_, size| size.capacity.cpus().to_string()),
    ("memory_mib", |_, size| size.capacity.memory_mib.to_string()),
    ("gpus", |_, size| size.capacity.gpus.to_string()),
    ("gpu_type", |_, size| size.gpu_type.as_deref().unwrap_or_default().to_owned()),
    ("features", |_, size| size.features.join(",")),
    ("scratch_mib", |_, size| size.capacity.scratch_mib.to_string()),
    ("spot", |_, size| size.spot.to_string()),
];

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
        let mut pieces = Vec::new();
        let mut taken = 0;
        for (close, _) in text.match_indices("}}") {
            let Some((before, inside)) = text[taken..close].rsplit_once("{{") else { continue };
            let word = inside.trim();
            if word.is_empty() || !word.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
                continue;
            }
            let Some(&(word, fill)) = PLACEHOLDERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)) else {
                return Err(TemplateError::Unknown { line: text[..close].split('\n').count(), word: word.to_owned() });
            };
            pieces.extend([Piece::Text(before.to_owned()), Piece::Value(word, fill)]);
            taken = close + 2;
        }
        pieces.push(Piece::Text(text[taken..].to_owned()));
        Ok(Self(pieces))
    }

    pub fn render(&self, name: &str, size: &Size) -> Result<String, TemplateError> {
        let mut rendered = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => rendered.push_str(text),
                Piece::Value(word, fill) => rendered.push_str(&plain(word, fill(name, size))?),
            }
        }
        Ok(rendered)
    }
}

fn plain(word: &'static str, value: String) -> Result<String, TemplateError> {
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || PLAIN_PUNCTUATION.contains(c));
    if is_plain { Ok(value) } else { Err(TemplateError::NotPlain { word, value }) }
}
