//! The files of a Git work tree, and the copy of some of them on which edits are tried and rendered. Paths are from
//! the work tree's root.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use similar::TextDiff;
use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

pub const MOST_FILES: usize = 200_000;
const MOST_FILE_BYTES: u64 = 8 << 20;
pub const MOST_BYTES: u64 = 512 << 20;

/// The new text of each file.
pub type Edits = BTreeMap<PathBuf, String>;

pub struct WorkTree {
    root: PathBuf,
    /// Only files under this are edited.
    pub directory: PathBuf,
    /// Links are left out, so nothing that is read lies outside the root.
    sizes: BTreeMap<PathBuf, u64>,
    copy: TempDir,
    /// As they were when they were first read.
    originals: BTreeMap<PathBuf, Vec<u8>>,
    bytes_read: u64,
    edits: Edits,
}

/// `reference` as seen from `folder`. `None` if it leads out of the work tree.
pub fn joined(folder: &Path, reference: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for component in Path::new(reference).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

impl WorkTree {
    /// Outside Git, `directory` is the root.
    pub fn open(directory: &Path) -> Result<Self> {
        let directory = directory.canonicalize().with_context(|| format!("cannot read {}", directory.display()))?;
        ensure!(directory.is_dir(), "{} is not a folder", directory.display());
        let root = directory.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&directory);
        let walk = WalkDir::new(root).into_iter();
        let mut sizes = BTreeMap::new();
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules") {
            let entry = entry.context("cannot list the work tree")?;
            if entry.file_type().is_file() {
                sizes.insert(entry.path().strip_prefix(root)?.to_owned(), entry.metadata()?.len());
            }
            ensure!(sizes.len() <= MOST_FILES, "{} has over {MOST_FILES} files", root.display());
        }
        Ok(Self {
            directory: directory.strip_prefix(root)?.to_owned(),
            root: root.to_owned(),
            sizes,
            copy: TempDir::new()?,
            originals: BTreeMap::new(),
            bytes_read: 0,
            edits: Edits::new(),
        })
    }

    /// Of a file that the user has named.
    pub fn relative(&self, path: &Path) -> Result<PathBuf> {
        let whole = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        let inside = whole.strip_prefix(&self.root).map(Path::to_owned);
        inside.ok().with_context(|| format!("{} is outside the work tree", path.display()))
    }

    pub fn files_under(&self, folder: &Path) -> Vec<PathBuf> {
        let following = self.sizes.range(folder.to_owned()..).map(|(file, _)| file);
        following.take_while(|file| file.starts_with(folder)).cloned().collect()
    }

    pub fn has(&self, file: &Path) -> bool {
        self.sizes.contains_key(file) || self.edits.contains_key(file)
    }

    /// Whether a new file would overwrite nothing, not even a link.
    pub fn is_free(&self, file: &Path) -> bool {
        !self.has(file) && self.root.join(file).symlink_metadata().is_err()
    }

    fn original(&mut self, file: &Path) -> Result<&[u8]> {
        if !self.originals.contains_key(file) {
            let name = file.display();
            let size = *self.sizes.get(file).with_context(|| format!("{name} is not a file of the work tree"))?;
            ensure!(size <= MOST_FILE_BYTES, "{name} is over {} MiB", MOST_FILE_BYTES >> 20);
            self.bytes_read += size;
            ensure!(!self.is_too_large(), "the manifests and charts are over {} MiB", MOST_BYTES >> 20);
            let bytes = fs::read(self.root.join(file)).with_context(|| format!("cannot read {name}"))?;
            self.originals.insert(file.to_owned(), bytes);
        }
        Ok(&self.originals[file])
    }

    pub fn as_read(&self, file: &Path) -> Option<&[u8]> {
        self.originals.get(file).map(Vec::as_slice)
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes_read > MOST_BYTES
    }

    pub fn read(&mut self, file: &Path) -> Result<String> {
        if let Some(text) = self.edits.get(file) {
            return Ok(text.clone());
        }
        String::from_utf8(self.original(file)?.to_vec()).with_context(|| format!("{} is not UTF-8", file.display()))
    }

    /// Brings the copy of each file up to date, and returns the copy's root.
    pub fn stage(&mut self, files: &[PathBuf]) -> Result<&Path> {
        for file in files {
            let staged = self.copy.path().join(file);
            match self.edits.get(file) {
                Some(text) => write_new(&staged, text.as_bytes())?,
                None if staged.exists() => {}
                None => write_new(&staged, self.original(file)?)?,
            }
        }
        Ok(self.copy.path())
    }

    pub fn edits(&self) -> &Edits {
        &self.edits
    }

    /// Takes `edits` in place of the present ones.
    pub fn set_edits(&mut self, edits: Edits) -> Result<()> {
        for file in self.edits.keys().filter(|file| !edits.contains_key(*file)) {
            let staged = self.copy.path().join(file);
            if staged.exists() {
                fs::remove_file(staged)?;
            }
        }
        self.edits = edits;
        Ok(())
    }

    /// As `git apply` takes it.
    pub fn diff(&self) -> String {
        let of_file = |(file, text): (&PathBuf, &String)| {
            let original = self.originals.get(file).map(|bytes| String::from_utf8_lossy(bytes));
            let old_name = original.as_ref().map_or("/dev/null".into(), |_| format!("a/{}", file.display()));
            let diff = TextDiff::from_lines(original.as_deref().unwrap_or_default(), text.as_str());
            diff.unified_diff().header(&old_name, &format!("b/{}", file.display())).to_string()
        };
        self.edits.iter().map(of_file).collect()
    }

    /// Writes nothing if a file has changed since it was read, or cannot be prepared.
    pub fn save(&self) -> Result<()> {
        let mut prepared = Vec::new();
        for (file, text) in &self.edits {
            let path = self.root.join(file);
            let is_as_read = fs::read(&path).ok().as_ref() == self.originals.get(file);
            ensure!(is_as_read, "{} has just changed, so nothing was written", file.display());
            let cannot = || format!("cannot write {}, so nothing was written", file.display());
            let mut new = NamedTempFile::new_in(folder_of(&path)).with_context(cannot)?;
            new.write_all(text.as_bytes()).with_context(cannot)?;
            let usual = std::os::unix::fs::PermissionsExt::from_mode(0o644);
            new.as_file().set_permissions(fs::metadata(&path).map_or(usual, |old| old.permissions()))?;
            prepared.push((new, path));
        }
        for (new, path) in prepared {
            new.persist(path)?;
        }
        Ok(())
    }
}

fn write_new(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    fs::write(path, bytes)
}
