//! A table's file as text, within limits that are checked while it is read.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_LINE_MIB: usize = 1;
/// Several zero bytes among the first so many mark a file as binary.
const SNIFFED_BYTES: usize = 8192;
pub const NOT_TEXT: &str = "it is not text: save it as CSV";

/// Of a file once it is unpacked.
#[derive(Clone, Copy)]
pub struct FileLimits {
    pub mib: usize,
    pub lines: usize,
}

/// The text of a file, gzipped or not, with lines that end in `\n`.
pub fn read_text(path: &Path, limits: FileLimits) -> Result<String> {
    read_all(open(path)?, path.metadata()?.len(), limits)
}

/// A file's text as UTF-8, unpacked if it is gzipped.
pub fn open(path: &Path) -> Result<impl BufRead> {
    let mut file = BufReader::new(File::open(path)?);
    let unpacked: Box<dyn Read> =
        if file.fill_buf()?.starts_with(&GZIP_MAGIC) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(unpacked)))
}

/// What [`read_text`] makes of an [`open`] file that is `length` bytes long.
pub fn read_all(source: impl Read, length: u64, limits: FileLimits) -> Result<String> {
    let length = usize::try_from(length)?;
    limits.check(length, 0)?;
    let mut bytes = Vec::with_capacity(length + 1);
    limits.read(source, &mut bytes)?;
    let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

impl FileLimits {
    /// Each step goes just past the longest that the unfinished line may be.
    fn read(self, mut source: impl Read, bytes: &mut Vec<u8>) -> Result<()> {
        let (mut line_start, mut feeds, mut returns) = (0, 0, 0);
        loop {
            let (start, end) = (bytes.len(), line_start + (MAX_LINE_MIB << 20) + 1);
            (&mut source).take((end - start) as u64).read_to_end(bytes)?;
            ensure!(start > 0 || bytes.iter().take(SNIFFED_BYTES).filter(|&&byte| byte == 0).count() < 4, NOT_TEXT);
            let count = |mark| bytes[start..].iter().map(|&byte| u32::from(byte == mark)).sum::<u32>() as usize;
            feeds += count(b'\n');
            returns += if feeds == 0 { count(b'\r') } else { 0 };
            let lines = feeds.max(returns);
            self.check(bytes.len(), lines)?;
            if bytes.len() < end {
                return Ok(());
            }
            let too_long = || anyhow!("line {} is longer than {MAX_LINE_MIB} MiB, which is the limit", lines + 1);
            line_start =
                start + 1 + bytes[start..].iter().rposition(|byte| b"\r\n".contains(byte)).ok_or_else(too_long)?;
        }
    }

    fn check(self, bytes: usize, lines: usize) -> Result<()> {
        ensure!(bytes <= self.mib << 20, "it holds more than {} MiB of text, which is the limit", self.mib);
        ensure!(lines <= self.lines, "it has more than {} lines, which is the limit", self.lines);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Write, repeat};

    use super::*;

    const LIMITS: FileLimits = FileLimits { mib: 3, lines: 100_000 };

    fn read(bytes: &[u8]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text(file.path(), LIMITS).map_err(|error| error.to_string())
    }

    fn gzip(text: &str) -> Vec<u8> {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        gzip.finish().unwrap()
    }

    #[test]
    fn gzip_byte_order_marks_and_old_line_ends_give_the_same_text() {
        let utf16 = "\u{feff}a\nb\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [gzip("a\nb\n"), utf16, "\u{feff}a\nb\n".into(), "a\rb\r".into()] {
            assert_eq!(read(&bytes).unwrap(), "a\nb\n");
        }
    }

    #[test]
    fn a_gzip_that_was_cut_off_is_not_a_shorter_table() {
        let whole = gzip("a\nb\n");
        assert!(read(&whole[..whole.len() - 4]).is_err());
    }

    #[test]
    fn a_file_is_read_up_to_each_limit_and_refused_past_it() {
        let longest = "x".repeat(1 << 20);
        for end in ["\n", "\r\n", "\r"] {
            assert!(read(["a", &longest, &longest].join(end).as_bytes()).is_ok());
            let long = read(["a", &longest, "x"].join(end).replace(&format!("x{end}"), "x").as_bytes());
            assert_eq!(long.unwrap_err(), "line 2 is longer than 1 MiB, which is the limit");
            assert!(read(end.repeat(100_000).as_bytes()).is_ok());
            assert!(read(end.repeat(100_001).as_bytes()).unwrap_err().contains("more than 100000 lines"));
        }
        assert!(read(&longest.repeat(4).into_bytes()).unwrap_err().contains("more than 3 MiB"));
    }

    #[test]
    fn unpacking_stops_at_the_limit() {
        let mebibyte = gzip(&format!("{:1023}\n", "").repeat(1024));
        assert_eq!(read(&mebibyte.repeat(3)).unwrap().len(), 3 << 20);
        assert!(read(&mebibyte.repeat(4)).unwrap_err().contains("more than 3 MiB"));
        assert!(LIMITS.read(repeat(b'x'), &mut Vec::new()).is_err(), "a source without end");
        assert_eq!(read_text(Path::new("/dev/urandom"), LIMITS).unwrap_err().to_string(), NOT_TEXT);
    }
}
