//! The files in `policies_dir`, and which policies they put in force.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::Policy;
use crate::file::{LARGEST, check_size};

/// A policy's file at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub name: String,
    pub path: PathBuf,
    /// Or why it cannot be read.
    pub text: Result<String, String>,
}

/// What stands under one name.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub name: String,
    /// The file's version, or else the last good one.
    pub policy: Option<Policy>,
    /// What is wrong with the file, with its path and line.
    pub fault: Option<String>,
}

/// Every `.md` file in `dir` but a README, by name.
pub fn read(dir: &Path) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for entry in dir.read_dir().with_context(|| format!("cannot read policies_dir {}", dir.display()))? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let markdown = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
        if markdown && !name.starts_with('.') && !name.eq_ignore_ascii_case("readme") {
            files.push(File::read(&path));
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

/// The policies as they are on disk. Any broken file is an error.
pub fn load(dir: &Path) -> Result<Vec<Policy>> {
    read(dir)?.iter().map(File::parse).collect()
}

/// Replaces a policy's file in one step, or makes it.
pub fn write(dir: &Path, name: &str, text: &str) -> Result<()> {
    let known = read(dir)?
        .into_iter()
        .find(|file| file.name == name)
        .map(|file| file.path.canonicalize())
        .transpose()?;
    let is_plain = (1..=64).contains(&name.chars().count())
        && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(
        known.is_some() || (is_plain && !name.eq_ignore_ascii_case("readme")),
        "a policy's name has up to 64 letters, digits, - and _"
    );
    let path = known.unwrap_or_else(|| dir.join(format!("{name}.md")));
    let mode = path.metadata().map_or_else(|_| PermissionsExt::from_mode(0o644), |file| file.permissions());
    let mut draft = tempfile::Builder::new().permissions(mode).tempfile_in(path.parent().unwrap_or(dir))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

impl File {
    pub fn read(path: &Path) -> Self {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, path: path.to_owned(), text: text_of(path).map_err(|error| format!("{error:#}")) }
    }

    pub fn parse(&self) -> Result<Policy> {
        let text = self.text.as_ref().map_err(|why| anyhow!("{why}"));
        text.and_then(|text| Policy::parse(&self.name, text)).with_context(|| self.path.display().to_string())
    }

    /// `last_good` has each policy's text, by name.
    pub fn standing(&self, last_good: &HashMap<String, String>) -> Standing {
        let parsed = self.parse();
        let fault = parsed.as_ref().err().map(|error| format!("{error:#}"));
        let policy = parsed.ok().or_else(|| Policy::parse(&self.name, last_good.get(&self.name)?).ok());
        Standing { name: self.name.clone(), policy, fault }
    }
}

impl From<Policy> for Standing {
    fn from(policy: Policy) -> Self {
        Self { name: policy.name.clone(), policy: Some(policy), fault: None }
    }
}

impl Standing {
    pub fn row(&self) -> Value {
        let policy = self.policy.as_ref();
        json!({
            "name": self.name,
            "mode": policy.map(|policy| policy.mode).unwrap_or(crate::Mode::Off).to_string(),
            "version": policy.map(|policy| &policy.version),
            "fault": self.fault,
        })
    }
}

fn text_of(path: &Path) -> Result<String> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len())?;
    String::from_utf8(bytes).map_err(|error| {
        let readable = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        anyhow!("line {}: it is not UTF-8", readable.split(|&byte| byte == b'\n').count())
    })
}
