//! Making a script's own words fit for logs and status.

use std::cmp::Reverse;
use std::ffi::OsString;

use super::ExecSettings;

const SECRET_VARIABLE_WORDS: [&str; 6] = ["AUTH", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"];
/// Hiding anything shorter would garble ordinary words.
const SHORTEST_SECRET: usize = 6;
const LONGEST_MESSAGE: usize = 400;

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
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    /// One short line with no secret and no terminal controls.
    pub fn fit_to_show(&self, text: &str) -> String {
        let hidden = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
        let mut characters = hidden.chars().map(|c| if c.is_control() { ' ' } else { c });
        let mut shown: String = characters.by_ref().take(LONGEST_MESSAGE).collect();
        if characters.next().is_some() {
            shown.push_str("...");
        }
        shown
    }
}
