//! Runs Kustomize and Helm with no environment, and within limits of time and output.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

const LONGEST_RUN: Duration = Duration::from_secs(30);
const MOST_OUTPUT_BYTES: u64 = 64 << 20;

fn find(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    // A relative entry could lead into the repository.
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

pub fn kustomize(copy: &Path, folder: &Path) -> Result<String> {
    let found = find("kustomize").zip(Some("build")).or_else(|| find("kubectl").zip(Some("kustomize")));
    let (program, verb) = found.context("neither kustomize nor kubectl is on the PATH")?;
    run(&program, &[verb.into(), copy.join(folder).into()], copy)
}

pub fn helm(copy: &Path, arguments: &[OsString]) -> Result<String> {
    run(&find("helm").context("helm is not on the PATH")?, arguments, copy)
}

/// With an empty home and no `PATH` it finds no plugin, no credential and no `git`.
fn run(program: &Path, arguments: &[OsString], copy: &Path) -> Result<String> {
    let home = tempfile::tempdir()?;
    let [output, errors] = ["output", "errors"].map(|name| home.path().join(name));
    let mut child = Command::new(program)
        .args(arguments)
        .current_dir(home.path())
        .env_clear()
        .env("HOME", home.path())
        .stdin(Stdio::null())
        .stdout(File::create(&output)?)
        .stderr(File::create(&errors)?)
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let started = Instant::now();
    let is_too_long = |file: &Path| fs::metadata(file).is_ok_and(|file| file.len() > MOST_OUTPUT_BYTES);
    let status = loop {
        let status = child.try_wait()?;
        if started.elapsed() > LONGEST_RUN || is_too_long(&output) || is_too_long(&errors) {
            child.kill()?;
            child.wait()?;
            bail!("rendering takes over {} seconds or {} MiB", LONGEST_RUN.as_secs(), MOST_OUTPUT_BYTES >> 20);
        }
        match status {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    };
    let said = fs::read_to_string(errors)?.replace(&format!("{}/", copy.display()), "");
    let cause = said.lines().find(|line| line.to_lowercase().starts_with("error")).unwrap_or(said.trim());
    ensure!(status.success(), "{cause:.400}");
    Ok(fs::read_to_string(output)?)
}
