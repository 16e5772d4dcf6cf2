use std::path::Path;
use std::{fs, io};

/// The files of `style/`, joined in the order of their names.
pub fn joined(root: &Path) -> io::Result<String> {
    let mut parts = fs::read_dir(root.join("style"))?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    parts.sort();
    parts.iter().map(fs::read_to_string).collect()
}
