//! Reading a file whole, once it is known to be within the limits.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use super::{MOST_ROW_BYTES, Sheet};

const MOST_BYTES: usize = 512 << 20;
/// More waits on disk while it is measured. A pipe cannot be read twice.
const MOST_HELD_BYTES: usize = 32 << 20;

/// A CSV file, plain or `.gz`, whose header has one of the `known` columns.
pub fn read_text(path: &Path, known: &[&str]) -> Result<String> {
    let file = File::open(path)?;
    let is_packed = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let source: Box<dyn Read> =
        if is_packed { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut source = BufReader::with_capacity(64 << 10, source);
    let mut spool = BufWriter::new(tempfile::spooled_tempfile(MOST_HELD_BYTES));
    let mut size = 0;
    let mut line_bytes = 0;
    while let piece @ [_, ..] = source.fill_buf()? {
        let length = piece.len();
        size += length;
        ensure!(size <= MOST_BYTES, "it holds more than 512 MiB; split it");
        let last_break = piece.iter().rposition(|byte| matches!(byte, b'\n' | b'\r'));
        line_bytes = last_break.map_or(line_bytes + length, |at| length - at);
        ensure!(line_bytes <= MOST_ROW_BYTES, "a line is over 1 MiB");
        spool.write_all(piece)?;
        source.consume(length);
    }
    let mut spool = spool.into_inner().map_err(|error| error.into_error())?;
    let mut bytes = Vec::new();
    spool.rewind()?;
    Read::by_ref(&mut spool).take(MOST_ROW_BYTES as u64).read_to_end(&mut bytes)?;
    Sheet::open(&encoding_rs::UTF_8.decode(&bytes).0, known)?;
    bytes.reserve_exact(size - bytes.len());
    spool.read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
