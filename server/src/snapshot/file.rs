//! The container: JSON lines, compressed with zstd.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use plimsoll_engine::time::{Slot, slot_at};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Header, Record};
use crate::cli::LONG_TERM_DAYS;

const FORMAT: &str = "plimsoll-snapshot";
const VERSION: u32 = 1;
const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: u64 = 16 << 30;

/// The first line. The header stays unread until the version is known.
#[derive(Serialize, Deserialize)]
struct Opening<H> {
    format: String,
    version: u32,
    #[serde(flatten)]
    header: H,
}

pub struct Writer {
    lines: BufWriter<zstd::Encoder<'static, NamedTempFile>>,
    path: PathBuf,
}

impl Writer {
    pub fn create(path: &Path, header: Header) -> Result<Self> {
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let file = NamedTempFile::new_in(folder).with_context(|| format!("cannot write {}", path.display()))?;
        let mut encoder = zstd::Encoder::new(file, 3)?;
        encoder.include_checksum(true)?;
        let mut writer = Self { lines: BufWriter::new(encoder), path: path.to_owned() };
        writer.add(&Opening { format: FORMAT.into(), version: VERSION, header })?;
        Ok(writer)
    }

    pub fn add(&mut self, line: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.lines, line)?;
        Ok(self.lines.write_all(b"\n")?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.add(&Record::End)?;
        let file = self.lines.into_inner().map_err(|error| error.into_error())?.finish()?;
        file.as_file().sync_all()?;
        file.persist(&self.path).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(())
    }
}

pub fn read(path: &Path) -> Result<(Header, impl Iterator<Item = Result<Record>> + use<>)> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut input = BufReader::new(zstd::Decoder::new(file)?).take(MAX_TOTAL_BYTES);
    let mut next_line = move || -> Result<Vec<u8>> {
        let mut line = Vec::new();
        input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        ensure!((line.len() as u64) < MAX_LINE_BYTES, "a record is over {} MiB", MAX_LINE_BYTES >> 20);
        ensure!(input.limit() > 0, "it unpacks to over {} GiB", MAX_TOTAL_BYTES >> 30);
        // Looking ahead makes the decoder verify its checksum before the last record is trusted.
        input.fill_buf()?;
        Ok(line)
    };

    let opening = next_line().and_then(|line| Ok(serde_json::from_slice::<Opening<serde_json::Value>>(&line)?));
    let opening = opening
        .and_then(|opening| if opening.format == FORMAT { Ok(opening) } else { Err(anyhow!("its format differs")) });
    let Opening { version, header, .. } =
        opening.with_context(|| format!("{} is not a whole file from `plimsoll snapshot`", path.display()))?;
    ensure!(
        version <= VERSION,
        "the snapshot has format version {version}, and this release reads up to {VERSION}: upgrade Plimsoll"
    );
    let header: Header = serde_json::from_value(header).context("the snapshot's header is damaged")?;
    let is_sound = LONG_TERM_DAYS.contains(&header.long_term_days.into())
        && header.taken_at > 0
        && is_plausible(slot_at(header.taken_at));
    ensure!(is_sound, "the snapshot's header is damaged: its time or term is out of range");

    let records = (2..).map_while(move |number| {
        let record = match next_line() {
            Ok(line) if line.is_empty() => return None,
            line => line.and_then(|line| Ok(serde_json::from_slice(&line)?)),
        };
        Some(record.with_context(|| format!("the snapshot is damaged at record {number}")))
    });
    Ok((header, records))
}

/// Before the year 3000, which keeps arithmetic on times from overflowing.
pub fn is_plausible(slot: Slot) -> bool {
    (0..108_000_000).contains(&slot)
}

pub mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
