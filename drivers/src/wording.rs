//! Others' words, made fit for logs and status.

use std::error::Error;

use nodetide_pool::printable;

const LONGEST_MESSAGE: usize = 400;

pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// Makes `text` one short, printable line without `secrets`. Of two that overlap, the longer must come first.
pub fn fit_to_show(text: &str, secrets: &[String]) -> String {
    let hidden = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
    let line = hidden.replace(['\n', '\r', '\t'], " ");
    let mut characters = line.chars();
    let mut shown: String = characters.by_ref().take(LONGEST_MESSAGE).collect();
    if characters.next().is_some() {
        shown.push_str("...");
    }
    printable(&shown).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_part_of_a_secret_shows_wherever_the_line_is_cut(before in "[a-z\x1b\né]{380,410}", secret in "[A-Z]{6,20}") {
            let shown = fit_to_show(&format!("{before}{secret}"), &[secret]);
            prop_assert!(!shown.contains(|c: char| c.is_ascii_uppercase() || c.is_control()), "{shown}");
            prop_assert!(shown.chars().count() <= LONGEST_MESSAGE + 3);
        }
    }
}
