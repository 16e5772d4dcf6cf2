//! One commit of a repository, unpacked from its forge's archive, and the edits that are made to it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use tempfile::TempDir;

use crate::editor::{EditOptions, Edited, edit};
use crate::wish::Wish;
use crate::work_tree::{MOST_BYTES, MOST_FILES, folder_of, joined};

pub struct Checkout {
    folder: TempDir,
    /// Each edited file as the commit has it. `None` for a new one.
    originals: BTreeMap<String, Option<String>>,
}

/// A file as it is now.
pub struct File {
    pub text: String,
    pub is_executable: bool,
}

/// Without the one folder that a forge puts around everything. `None` for a path that could lead anywhere else.
fn inner_path(path: &Path) -> Option<PathBuf> {
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(name) if name != ".git"));
    Some(path.components().skip(1).collect::<PathBuf>()).filter(|inner| is_plain && !inner.as_os_str().is_empty())
}

impl Checkout {
    /// Only plain files are unpacked, so no link leads out of the folder.
    pub fn unpack(archive: impl Read) -> Result<Self> {
        let folder = TempDir::new()?;
        fs::create_dir(folder.path().join(".git"))?;
        let too_large = || format!("the repository is over {} MiB", MOST_BYTES >> 20);
        let mut archive = tar::Archive::new(GzDecoder::new(archive).take(MOST_BYTES));
        for (count, entry) in archive.entries()?.enumerate() {
            ensure!(count < MOST_FILES, "the repository has over {MOST_FILES} files");
            let mut entry = entry.context("the repository's archive is damaged")?;
            ensure!(entry.raw_file_position().saturating_add(entry.size()) < MOST_BYTES, too_large());
            let path = inner_path(&entry.path()?).filter(|_| entry.header().entry_type().is_file());
            let Some(path) = path.map(|path| folder.path().join(path)) else { continue };
            fs::create_dir_all(folder_of(&path))?;
            let mut file = fs::File::create(&path)?;
            std::io::copy(&mut entry, &mut file).context("the repository's archive is damaged")?;
            file.set_permissions(fs::Permissions::from_mode(0o600 | (entry.header().mode()? & 0o100)))?;
        }
        // An archive that was cut short would hide the files that share a base. Its checksum comes last.
        let mut rest = archive.into_inner();
        std::io::copy(&mut rest, &mut std::io::sink()).context("the repository's archive is damaged")?;
        ensure!(rest.limit() > 0, too_large());
        Ok(Self { folder, originals: BTreeMap::new() })
    }

    fn inside(&self, path: &str) -> Result<PathBuf> {
        let inner = joined(Path::new(""), path).with_context(|| format!("{path} is outside the repository"))?;
        Ok(self.folder.path().join(inner))
    }

    /// `folder` and `values` are paths in the repository, and `charts` are on this machine.
    pub fn edit(&mut self, folder: &str, values: &[String], charts: &[PathBuf], wishes: &[Wish]) -> Result<Edited> {
        let existing = |path: &str| {
            Some(self.inside(path)?).filter(|path| path.exists()).with_context(|| format!("the branch has no {path}"))
        };
        let values = values.iter().map(|file| existing(file)).collect::<Result<_>>()?;
        let edited = edit(&existing(folder)?, &EditOptions { charts: charts.to_vec(), values }, wishes)?;
        edited.save()?;
        for (path, original, _) in edited.files() {
            let path = path.to_str().context("a file's name is not UTF-8")?;
            let original = original.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            self.originals.entry(path.to_owned()).or_insert(original);
        }
        Ok(edited)
    }

    pub fn originals(&self) -> &BTreeMap<String, Option<String>> {
        &self.originals
    }

    pub fn file(&self, path: &str) -> Result<Option<File>> {
        let path = self.inside(path)?;
        let Ok(metadata) = fs::metadata(&path) else { return Ok(None) };
        Ok(Some(File { text: fs::read_to_string(&path)?, is_executable: metadata.permissions().mode() & 0o100 != 0 }))
    }
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;
    use tar::{EntryType, Header};

    use super::*;

    fn archive(entries: &[(&str, EntryType, u64)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
        for &(name, kind, size) in entries {
            let mut header = Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_link_name("elsewhere").unwrap();
            header.set_mode(0o755);
            header.set_size(size);
            header.set_cksum();
            builder.append(&header, &b"text"[..size.min(4) as usize]).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn only_plain_files_inside_the_repository_are_unpacked() {
        let bytes = archive(&[
            ("top/a/kept.yaml", EntryType::Regular, 4),
            ("top/link", EntryType::Symlink, 0),
            ("top/a/../b.yaml", EntryType::Regular, 4),
            ("top/a/.git/HEAD", EntryType::Regular, 4),
        ]);
        let checkout = Checkout::unpack(&bytes[..]).unwrap();
        let files = walkdir::WalkDir::new(checkout.folder.path()).into_iter().flatten();
        assert_eq!(files.filter(|entry| !entry.file_type().is_dir()).count(), 1);
        let kept = checkout.file("a/kept.yaml").unwrap().unwrap();
        assert_eq!((kept.text.as_str(), kept.is_executable), ("text", true));
        assert!(checkout.file("../a/kept.yaml").is_err());
    }

    #[test]
    fn an_archive_that_is_too_large_or_cut_short_is_refused() {
        let failure = |bytes: &[u8]| Checkout::unpack(bytes).err().unwrap().to_string();
        assert_eq!(failure(&archive(&[("top/a", EntryType::Regular, 1 << 30)])), "the repository is over 512 MiB");
        let whole = archive(&[("top/a", EntryType::Regular, 4)]);
        assert_eq!(failure(&whole[..whole.len() - 6]), "the repository's archive is damaged");
    }
}
