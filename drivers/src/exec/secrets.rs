//! Hides secrets in a script's messages before they reach logs and status.

use std::cmp::Reverse;
use std::ffi::OsString;

use super::settings::ExecSettings;
use crate::wording::fit_to_show;

const SECRET_VARIABLE_WORDS: [&str; 6] = ["AUTH", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"];
/// Hiding anything shorter would garble ordinary words.
const MIN_SECRET_BYTES: usize = 6;

/// What a script was given that it might repeat: its arguments, and variables named like secrets.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn known_to(settings: &ExecSettings, environment: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let arguments = (settings.arguments.iter())
            .filter(|argument| !settings.folder.join(argument).exists())
            .flat_map(|argument| [argument.as_str(), argument.split_once('=').unwrap_or_default().1])
            .map(str::to_owned);
        let variables = environment.filter_map(|(name, value)| {
            let name = name.to_string_lossy().to_uppercase();
            SECRET_VARIABLE_WORDS.iter().any(|word| name.contains(word)).then(|| value.to_string_lossy().into_owned())
        });
        let mut secrets: Vec<String> = (arguments.chain(variables))
            .flat_map(|secret| secret.lines().map(str::to_owned).collect::<Vec<_>>())
            .filter(|secret| secret.len() >= MIN_SECRET_BYTES)
            .collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    pub fn fit_to_show(&self, text: &str) -> String {
        fit_to_show(text, &self.0)
    }
}
