//! What a commit holds, and what it only points at.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::{Git, Stage};

pub struct Entry {
    pub mode: String,
    pub object: String,
    pub path: String,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// A section of `.gitmodules`.
#[derive(Default)]
pub struct Submodule {
    pub name: String,
    pub path: String,
    pub url: String,
    /// It says `update = none`.
    pub unwanted: bool,
}

impl Git {
    pub async fn entries(&self, commit: &str) -> Result<Vec<Entry>> {
        let entry = |line: &str| {
            let (about, path) = line.split_once('\t')?;
            let (mode, object) = (about.split(' ').next()?, about.rsplit(' ').next()?);
            Some(Entry { mode: mode.to_owned(), object: object.to_owned(), path: path.to_owned() })
        };
        Ok(self.run(&["ls-tree", "-r", "-z", commit]).await?.split('\0').filter_map(entry).collect())
    }

    pub async fn submodules(&self, commit: &str) -> Vec<Submodule> {
        let file = format!("--blob={commit}:.gitmodules");
        let listing = self.run(&["config", "-z", "--list", "--no-includes", &file]).await.unwrap_or_default();
        let mut sections = BTreeMap::<&str, Submodule>::new();
        for (key, value) in listing.split('\0').filter_map(|line| line.split_once('\n')) {
            let Some((name, key)) = key.strip_prefix("submodule.").and_then(|key| key.rsplit_once('.'))
            else {
                continue;
            };
            let section = sections
                .entry(name)
                .or_insert_with(|| Submodule { name: name.to_owned(), ..Submodule::default() });
            match key {
                "path" => section.path = value.to_owned(),
                "url" => section.url = value.to_owned(),
                "update" => section.unwanted = value == "none",
                _ => {}
            }
        }
        sections.into_values().collect()
    }

    /// The path and the SHA-256 of each file that is kept in LFS.
    pub async fn lfs_files(&self, commit: &str) -> Result<Vec<(String, String)>> {
        if self.run(&["grep", "-qF", "filter=lfs", commit, "--", "*.gitattributes"]).await.is_err() {
            return Ok(Vec::new());
        }
        // Finding nothing is a failure to grep.
        let found =
            self.run(&["grep", "-zIE", "^oid sha256:[0-9a-f]{64}$", commit]).await.unwrap_or_default();
        let pointers: BTreeMap<&str, &str> = found
            .lines()
            .filter_map(|line| line.strip_prefix(commit)?.strip_prefix(':')?.split_once("\0oid sha256:"))
            .collect();
        let paths: Vec<&str> = pointers.keys().copied().collect();
        let paths = Stage::new(self, commit).await?.in_lfs(&paths).await?;
        Ok(paths
            .into_iter()
            .filter_map(|path| pointers.get(&*path).map(|&hash| (path, hash.to_owned())))
            .collect())
    }
}
