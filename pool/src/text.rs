//! Text from outside that is shown to people.

use std::borrow::Cow;

/// Replaces each [unprintable](is_unprintable) character of `text` with U+FFFD.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(is_unprintable) { text.replace(is_unprintable, "\u{fffd}").into() } else { text.into() }
}

/// Whether `character` could send a command to a terminal, start a forged line, or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    let ends_a_line = matches!(character, '\u{2028}' | '\u{2029}');
    // Unicode's property Bidi_Control.
    let sets_direction =
        matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || ends_a_line || sets_direction
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_direction_marks_are_replaced_and_every_script_is_kept() {
        assert_eq!(printable("\u{1b}\n\u{9b}\u{2028}\u{202e}\u{2067}\u{200f}"), "\u{fffd}".repeat(7));
        let ordinary = "解析 שלום می\u{200c}خواهم e\u{301} 👩\u{200d}🔬";
        assert_eq!(printable(ordinary), ordinary);
    }
}
