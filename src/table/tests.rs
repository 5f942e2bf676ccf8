use proptest::prelude::*;

use super::*;
use crate::fuzz::seeded;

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
fn a_column_that_is_ignored_does_not_decide_the_decimal_mark() {
    assert_eq!(read("name,zones,memory_mib\na,\"1,2\",1.006\n").unwrap()[0].1, 1.006);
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
    fn a_number_reads_the_same_in_every_spelling(
        whole in 0..4_000_000_000u64,
        fraction in "[0-9]{1,6}",
        (thousands, mark) in prop::sample::select(vec![("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
        currency in "[$€]?",
    ) {
        let digits = whole.to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        let (grouped, expected) = (groups.join(thousands), format!("{whole}.{fraction}").parse::<f64>().unwrap());
        let rows = read(&format!("name;memory_mib\na;{currency}{grouped}{mark}{fraction}\nb;{grouped}\nc;0{mark}5\n")).unwrap();
        prop_assert_eq!((rows[0].1, rows[1].1), (expected, whole as f64));
    }

    #[test]
    fn any_text_gives_sound_numbers_or_a_line(header in "name[,;| ]memory_mib\n(---- ---\n)?", body in "[-0-9aé.,;|\" \r\n]{0,40}") {
        match read(&(header + &body)) {
            Ok(rows) => prop_assert!(rows.iter().all(|(_, number)| number.is_finite() && *number >= 0.0)),
            Err(error) => prop_assert!(error.to_string().starts_with("line "), "{error:#}"),
        }
    }
}
