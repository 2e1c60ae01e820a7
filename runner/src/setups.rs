//! `setup` runs once per set of lock files: on a base, or on a base with manifests that an approver saw.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use git::Git;
use protocol::text::clip;
use protocol::workspace::{Base, Change, Exit, Install, is_manifest};
use protocol::{Blob, Failure, digest, secrets};

use crate::credentials::Credentials;
use crate::folder::{self, Folder, Scratch};
use crate::sandbox::Purpose;
use crate::{Runner, files, mentions, supplements};

const SETUPS_KEPT: usize = 4;
/// What a setup leaves behind is no part of any patch.
const IGNORE_LEFTOVERS: &str = "git -c core.quotePath=false ls-files --others --exclude-standard --directory --no-empty-directory \
    | sed 's|^|/|' > /tmp/left && cat /tmp/left >> .git/info/exclude";

impl Runner {
    /// Where the result of the setup is, after running it if need be.
    pub(crate) async fn setup(
        &self,
        mirror: &Git,
        base: &Base,
        installed: &[Change],
    ) -> Result<Option<PathBuf>, Failure> {
        let Some(command) = &base.setup else { return Ok(None) };
        let result = self.result_path(mirror, base, installed).await.map_err(Failure::unavailable)?;
        // What is there need not wait for a setup of something else.
        if !mark_used(&result) {
            let _only_one = self.lock(&format!("setup {}", base.repo)).await;
            if !result.exists() {
                let (scratch, _) =
                    self.run_setup(mirror, base, command, installed).await.map_err(Failure::refused)?;
                keep(scratch, &result).await.map_err(Failure::unavailable)?;
            }
        }
        Ok(Some(result))
    }

    /// The commit must be in the mirror.
    pub(crate) async fn install(
        &self,
        Install { base, manifests }: &Install,
    ) -> Result<Vec<Change>, Failure> {
        let Some(setup) = &base.setup else { return Ok(manifests.clone()) };
        let mirror = self.mirror(&base.repo).await.map_err(Failure::unavailable)?;
        let command = match &self.sandbox.environment(mirror.dir()).relock {
            Some(relock) => format!("(\n{relock}\n) || exit\n{setup}"),
            None => setup.clone(),
        };
        let _only_one = self.lock(&format!("setup {}", base.repo)).await;
        let (scratch, installed) =
            self.run_setup(&mirror, base, &command, manifests).await.map_err(Failure::refused)?;
        let result = self.result_path(&mirror, base, &installed).await.map_err(Failure::unavailable)?;
        if !mark_used(&result) {
            keep(scratch, &result).await.map_err(Failure::unavailable)?;
        }
        Ok(installed)
    }

    async fn result_path(&self, mirror: &Git, base: &Base, installed: &[Change]) -> Result<PathBuf> {
        let listing = mirror.run(&["ls-tree", "-r", "-z", &base.commit]).await?;
        let key = [
            setup_key(base.setup.as_deref().unwrap_or_default(), &listing),
            self.sandbox.environment(mirror.dir()).fingerprint(),
            supplements::modules(mirror, &base.commit).await.unwrap_or_default(),
            installed_key(installed),
        ];
        Ok(self.dir.join("setups").join(digest(&base.repo)).join(digest(key.join(" "))))
    }

    /// With the result come the manifests, and the lock files as it left them.
    async fn run_setup(
        &self,
        mirror: &Git,
        base: &Base,
        command: &str,
        manifests: &[Change],
    ) -> Result<(Scratch, Vec<Change>)> {
        tracing::info!(repo = base.repo, "running setup: {command}");
        let (scratch, environment) = (self.scratch()?, self.sandbox.environment(mirror.dir()));
        let (folder, credentials) = (scratch.folder(Some(mirror.dir()))?, Credentials::of(environment)?);
        self.switch(&folder, base).await?;
        for manifest in manifests {
            ensure!(is_manifest(&manifest.path), "no setup runs on a change to {}", manifest.path);
            files::lay(&folder, manifest)?;
        }
        let (exit, output) = self.sandbox.run(&folder, Purpose::Setup, command).await?;
        ensure!(
            exit == Exit::Code(0),
            "the setup `{command}` failed ({exit}):\n{}",
            clip(&secrets::mask(&output), 3000)
        );
        let installed = with_lock_files(mirror, base, &folder, manifests).await?;
        for Change { path, after, .. } in &installed {
            ensure!(
                !after.as_ref().is_some_and(|content| credentials.are_in(&content.0)),
                "the setup wrote a credential into {path}, which would be published"
            );
        }
        // Neither a new manifest nor the empty file that a shown one leaves is a leftover.
        let added =
            manifests.iter().filter(|manifest| manifest.before.is_none()).map(|manifest| &manifest.path);
        for path in added.chain(environment.setup_files.keys()) {
            files::remove(&folder, path).ok();
        }
        self.sandbox.run(&folder, Purpose::Own, IGNORE_LEFTOVERS).await?;
        folder::remove(&folder.path.join("tmp")).await;
        let has_real_paths = self.sandbox.has_real_paths();
        let finish = move || {
            credentials.scrub(&folder.path).context("cannot clear the setup's result of credentials")?;
            if has_real_paths { mentions::note(&folder.path) } else { Ok(()) }
        };
        tokio::task::spawn_blocking(finish).await??;
        Ok((scratch, installed))
    }
}

/// Only lock files are taken from a setup: what it did to any other file, no approver has seen.
async fn with_lock_files(
    mirror: &Git,
    base: &Base,
    folder: &Folder,
    manifests: &[Change],
) -> Result<Vec<Change>> {
    let mut all = manifests.to_vec();
    if all.is_empty() {
        return Ok(all);
    }
    for entry in mirror.entries(&base.commit).await? {
        if entry.is_file() && is_lock_file(&entry.path) && all.iter().all(|known| known.path != entry.path) {
            let before = Some(Blob(mirror.pipe(&["cat-file", "blob", &entry.object], &[]).await?));
            all.push(Change {
                executable: entry.mode == "100755",
                path: entry.path,
                after: before.clone(),
                before,
            });
        }
    }
    for lock in all.iter_mut().filter(|change| is_lock_file(&change.path) && change.after.is_some()) {
        lock.after = Some(Blob(files::bytes(folder, &lock.path).with_context(|| lock.path.clone())?));
    }
    all.retain(|change| change.before != change.after);
    all.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(all)
}

fn is_lock_file(path: &str) -> bool {
    is_manifest(path)
        && [".lock", "-lock.json", "-lock.yaml", "go.sum", "go.mod", ".txt"]
            .iter()
            .any(|end| path.ends_with(end))
}

/// Changes with the command, with any lock file, and with any file that the command names.
fn setup_key(command: &str, listing: &str) -> String {
    let named: Vec<&str> = command.split_whitespace().map(|word| word.trim_start_matches("./")).collect();
    let matters = |entry: &&str| {
        let path = entry.split_once('\t').map_or("", |(_, path)| path);
        is_manifest(path) || named.contains(&path)
    };
    digest(std::iter::once(command).chain(listing.split('\0').filter(matters)).collect::<Vec<_>>().join("\0"))
}

/// Empty if nothing is installed but the base's own.
pub fn installed_key(installed: &[Change]) -> String {
    let one = |change: &Change| {
        digest(format!("{:?}", (&change.path, change.after.as_ref().map(|blob| digest(&blob.0)))))
    };
    installed.iter().map(one).collect()
}

/// Says whether the result is there. Those used last are kept longest.
fn mark_used(result: &Path) -> bool {
    std::fs::File::open(result).and_then(|folder| folder.set_modified(SystemTime::now())).is_ok()
}

async fn keep(scratch: Scratch, result: &Path) -> Result<()> {
    let setups = result.parent().context("a setup has no parent folder")?;
    std::fs::create_dir_all(setups)?;
    scratch.move_to(result)?;
    mark_used(result);
    let entries = setups.read_dir()?.flatten();
    let mut by_age: Vec<_> =
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
    by_age.sort();
    for (_, old) in by_age.iter().rev().skip(SETUPS_KEPT) {
        // First out of the way, so that one half deleted is never taken for a result.
        let doomed = old.with_extension("old");
        std::fs::rename(old, &doomed)?;
        folder::remove(&doomed).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setup_runs_again_only_when_what_it_reads_changes() {
        let key = |changed: &str| {
            let entry = |path| format!("100644 blob {}\t{path}", u8::from(path == changed));
            setup_key(
                "./deps.sh",
                &["a/Cargo.lock", "requirements/dev.txt", "deps.sh", "src/a.py"].map(entry).join("\0"),
            )
        };
        assert_eq!(key("src/a.py"), key(""));
        for changed in ["a/Cargo.lock", "requirements/dev.txt", "deps.sh"] {
            assert_ne!(key(changed), key(""), "{changed}");
        }
    }
}
