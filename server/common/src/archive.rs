//! What snapshots and backups are kept in: JSON lines under zstd, of which the first names the format.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Take, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::json_limit::JsonLimit;

/// A longer line is measured on disk before any of it is parsed.
const MOST_HELD_BYTES: u64 = 16 << 20;
/// The decoder holds a window of 2 to this power. Plimsoll's own files need 2 MiB.
const MOST_WINDOW_LOG: u32 = 25;

#[derive(Clone, Copy)]
pub struct Format {
    /// Also the command that writes it.
    pub name: &'static str,
    pub version: u32,
    pub most_line_bytes: u64,
    pub most_bytes: u64,
}

/// The first line. The header stays unread until the version is known.
#[derive(Serialize, Deserialize)]
struct Opening<H> {
    format: String,
    version: u32,
    #[serde(flatten)]
    header: H,
}

/// The file appears whole or not at all, and only its owner may read it.
pub struct Writer {
    lines: BufWriter<zstd::Encoder<'static, NamedTempFile>>,
    path: PathBuf,
}

impl Writer {
    pub fn add(&mut self, line: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.lines, line)?;
        Ok(self.lines.write_all(b"\n")?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.add(&"end")?;
        let file = self.lines.into_inner().map_err(|error| error.into_error())?.finish()?;
        file.as_file().sync_all()?;
        file.persist(&self.path).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(())
    }
}

impl Format {
    fn tag(&self) -> String {
        format!("plimsoll-{}", self.name)
    }

    pub fn create(&self, path: &Path, header: impl Serialize) -> Result<Writer> {
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let file = NamedTempFile::new_in(folder).with_context(|| format!("cannot write {}", path.display()))?;
        let mut encoder = zstd::Encoder::new(file, 3)?;
        encoder.include_checksum(true)?;
        let mut writer = Writer { lines: BufWriter::new(encoder), path: path.to_owned() };
        writer.add(&Opening { format: self.tag(), version: self.version, header })?;
        Ok(writer)
    }

    /// The records end with the file. A whole file's last one is `"end"`.
    pub fn read<H: DeserializeOwned, R: DeserializeOwned>(
        &self,
        path: &Path,
    ) -> Result<(H, impl Iterator<Item = Result<R>> + use<H, R>)> {
        let Self { name, version: newest, most_bytes, .. } = *self;
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut decoder = zstd::Decoder::new(file)?;
        decoder.window_log_max(MOST_WINDOW_LOG)?;
        let mut lines = Lines { format: *self, input: BufReader::new(decoder).take(most_bytes) };

        let opening = lines.parse_next::<Opening<serde_json::Value>>().and_then(|line| line.context("it is empty"));
        let Opening { version, header, .. } = opening
            .and_then(|opening| {
                if opening.format == self.tag() { Ok(opening) } else { Err(anyhow!("it is a {:?}", opening.format)) }
            })
            .with_context(|| format!("{} is not a whole file from `plimsoll {name}`", path.display()))?;
        ensure!(
            version <= newest,
            "the {name} has format version {version}, and this release reads up to {newest}: upgrade Plimsoll"
        );
        let header = serde_json::from_value(header).with_context(|| format!("the {name}'s header is damaged"))?;
        let records = (2..).map_while(move |number| {
            let record = lines.parse_next().transpose()?;
            Some(record.with_context(|| format!("the {name} is damaged at record {number}")))
        });
        Ok((header, records))
    }
}

struct Lines<R> {
    format: Format,
    input: Take<R>,
}

impl<R: BufRead> Lines<R> {
    /// The line, or as much of it as is held at once.
    fn next_piece(&mut self) -> Result<Vec<u8>> {
        let mut piece = Vec::new();
        self.input.by_ref().take(MOST_HELD_BYTES).read_until(b'\n', &mut piece)?;
        ensure!(self.input.limit() > 0, "it unpacks to over {} GiB", self.format.most_bytes >> 30);
        // Looking ahead makes the decoder verify its checksum before the last record is trusted.
        self.input.fill_buf()?;
        Ok(piece)
    }

    fn parse_next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let is_last = |piece: &[u8]| (piece.len() as u64) < MOST_HELD_BYTES || piece.ends_with(b"\n");
        let mut piece = self.next_piece()?;
        if piece.is_empty() {
            return Ok(None);
        }
        if is_last(&piece) {
            JsonLimit::UNTYPED.check(&piece)?;
            return Ok(Some(serde_json::from_slice(&piece)?));
        }
        let most = self.format.most_line_bytes;
        let mut counter = JsonLimit::UNTYPED.counter();
        let mut line = tempfile::tempfile()?;
        loop {
            line.write_all(&piece)?;
            ensure!(line.stream_position()? < most, "a record is over {} MiB", most >> 20);
            counter.add(&piece)?;
            if is_last(&piece) {
                line.rewind()?;
                return Ok(Some(serde_json::from_reader(BufReader::new(line))?));
            }
            piece = self.next_piece()?;
        }
    }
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
