//! Text from outside that is shown to people.

use std::borrow::Cow;

/// `text` with its control characters replaced, so that it cannot steer a terminal or forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) { text.replace(char::is_control, "\u{fffd}").into() } else { text.into() }
}
