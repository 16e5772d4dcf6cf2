//! What snapshots and backups are kept in: JSON lines under zstd, of which the first names the format.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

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
        let Self { name, version: newest, most_line_bytes, most_bytes } = *self;
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut input = BufReader::new(zstd::Decoder::new(file)?).take(most_bytes);
        let mut next_line = move || -> Result<Vec<u8>> {
            let mut line = Vec::new();
            input.by_ref().take(most_line_bytes).read_until(b'\n', &mut line)?;
            ensure!((line.len() as u64) < most_line_bytes, "a record is over {} MiB", most_line_bytes >> 20);
            ensure!(input.limit() > 0, "it unpacks to over {} GiB", most_bytes >> 30);
            // Looking ahead makes the decoder verify its checksum before the last record is trusted.
            input.fill_buf()?;
            Ok(line)
        };

        let opening = next_line().and_then(|line| Ok(serde_json::from_slice::<Opening<serde_json::Value>>(&line)?));
        let Opening { version, header, .. } = opening
            .and_then(|own| if own.format == self.tag() { Ok(own) } else { Err(anyhow!("it is a {:?}", own.format)) })
            .with_context(|| format!("{} is not a whole file from `plimsoll {name}`", path.display()))?;
        ensure!(
            version <= newest,
            "the {name} has format version {version}, and this release reads up to {newest}: upgrade Plimsoll"
        );
        let header = serde_json::from_value(header).with_context(|| format!("the {name}'s header is damaged"))?;
        let records = (2..).map_while(move |number| {
            let record = match next_line() {
                Ok(line) if line.is_empty() => return None,
                line => line.and_then(|line| Ok(serde_json::from_slice(&line)?)),
            };
            Some(record.with_context(|| format!("the {name} is damaged at record {number}")))
        });
        Ok((header, records))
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
