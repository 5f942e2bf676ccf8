use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Seeded, so that a failure repeats.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn read(text: &str) -> Result<Vec<(String, f64)>> {
    let table = Table::find(text, &["name", "memory_mib"])?;
    let (name, memory) = (table.column("name")?, table.column("memory_mib")?);
    table.collect(|row| Ok((row.text(name).to_owned(), row.need(memory, Table::number)?)))
}

fn error(text: &str) -> String {
    format!("{:#}", read(text).unwrap_err())
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for text in [
        "name,memory_mib\na,1024\nb,0.5",
        "Name;Memory (MiB);note\r\na;1.024;x\r\n;;\r\nb;0,5;\"two\nlines\"\r\n",
        "sep=\t\nOur sizes\n\nMEMORY MIB\tNAME\n1,024\ta\n\n.5\tb\n",
        "\"name\",\"memory_mib\"\n\"a\",\"1,024\"\n# a comment, with a comma\nb, $0.50 ,,\n",
        "name,memory_mib\na,1.024E+03\nname,memory_mib\nb,0.5\n",
        "| name | memory_mib |\n|---|---:|\n| a | 1 024 |\n| b | 0.5 |\n",
        "name,memory_mib\na,1024\nb,0.5\nTotal,1024.5\n,\n",
        "name  memory_mib\na  1024\nb     0.5\n",
        " name note memory_mib\n----- ---- ----------\n    a            1024\n    b x y         0.5\n",
    ] {
        assert_eq!(read(text).unwrap(), [("a".to_owned(), 1024.0), ("b".to_owned(), 0.5)], "{text}");
    }
}

#[test]
fn what_cannot_be_read_safely_is_refused_with_its_line_and_cause() {
    for (text, message) in [
        ("", "the file is empty"),
        ("name,memory\na,1", "the header lacks memory_mib"),
        ("PK\0\u{3}", "it is not text"),
        ("name,memory_mib,Name\n", "two columns named name"),
        ("name;memory_mib\na;1,024\n", "line 2: memory_mib `1,024` may hold thousands or decimals"),
        ("title\r\nname,memory_mib\r\n\r\na,1\r\nb,0,5\r\n", "line 5: the row has more cells"),
        ("name,memory_mib,note\na,1,\"x\nb,2,y\n", "line 2: a quote is never closed"),
        ("name memory_mib\n7\n", "line 2: the row has fewer cells"),
        ("name,memory_mib\na,n/a\n", "line 2: memory_mib is empty"),
        ("name,memory_mib\na,-4\n", "is negative"),
        ("name,memory_mib\na,inf\n", "is not a number"),
        ("name,memory_mib\na,1 2\n", "is not a number"),
        ("name,memory_mib\na,\u{1b}[2J\n", "`\u{fffd}[2J`"),
    ] {
        assert!(error(text).contains(message), "{text:?}: {}", error(text));
    }
}

#[test]
fn gzip_byte_order_marks_and_old_line_ends_give_the_same_text() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"a\nb\n").unwrap();
    let utf16 = "\u{feff}a\nb\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [gzip.finish().unwrap(), utf16, "\u{feff}a\nb\n".into(), "a\rb\r".into()] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(read_text(file.path()).unwrap(), "a\nb\n");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((MAX_TEXT_MIB << 20) + 1).unwrap();
    assert!(read_text(file.path()).unwrap_err().to_string().contains("1024 MiB"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn rows_survive_being_written_with_any_separator(
        rows in prop::collection::vec(("[a-zé][a-z,;|\" ]{0,8}[a-z]", 0..u32::MAX), 0..8),
        separator in prop::sample::select(b",;\t".to_vec()),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["name", "memory_mib"]).unwrap();
        rows.iter().for_each(|row| writer.serialize(row).unwrap());
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        prop_assert_eq!(read(&text).unwrap(), rows.into_iter().map(|(name, amount)| (name, amount.into())).collect::<Vec<_>>());
    }

    #[test]
    fn any_text_gives_sound_numbers_or_a_line(header in "name[,;| ]memory_mib\n(---- ---\n)?", body in "[-0-9aé.,;|\" \r\n]{0,40}") {
        match read(&(header + &body)) {
            Ok(rows) => prop_assert!(rows.iter().all(|(_, number)| number.is_finite() && *number >= 0.0)),
            Err(error) => prop_assert!(error.to_string().starts_with("line "), "{error:#}"),
        }
    }
}
