//! Writes errors, JSON and log lines so that a user's text in them cannot control the terminal.

use std::fmt;
use std::io::{self, Write};

use nodetide_pool::{is_unprintable, printable};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};

/// Prints an error with its causes to standard error.
pub fn report(error: &anyhow::Error) {
    format!("nodetide: {error:#}").lines().for_each(|line| eprintln!("{}", printable(line)));
}

/// Writes JSON with its unprintable characters as `\uXXXX`, which leaves the value unchanged. JSON itself escapes only
/// those below U+0020. Each write must be whole characters.
pub struct EscapedJson<W>(pub W);

impl<W: Write> Write for EscapedJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let needs_escape = |character| character >= ' ' && is_unprintable(character);
        let text = str::from_utf8(bytes).map_err(io::Error::other)?;
        if text.contains(needs_escape) {
            let escape = |c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
            self.0.write_all(text.chars().map(escape).collect::<String>().as_bytes())?;
        } else {
            self.0.write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Formats the message and the fields of a log line as printable text, whichever crate logged them.
pub struct PrintableFields;

impl<'writer> FormatFields<'writer> for PrintableFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'writer>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        writer.write_str(&printable(&text))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_log_line_is_printable_whatever_its_fields_hold() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = tracing_subscriber::fmt().with_ansi(false).fmt_fields(PrintableFields);
        let log = log.with_writer(Arc::new(file.reopen().unwrap())).finish();
        tracing::subscriber::with_default(log, || tracing::warn!(job = %"a\n\u{202e}", "b{}", '\u{2028}'));
        let line = std::fs::read_to_string(&file).unwrap();
        assert!(line.ends_with("b\u{fffd} job=a\u{fffd}\u{fffd}\n"), "{line}");
    }
}
