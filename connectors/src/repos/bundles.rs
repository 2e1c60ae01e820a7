//! Bundles on their way to runners. No two that git makes are alike, so all parts of one come from
//! the process that made it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use git::Git;
use protocol::sources::{Bundle, BundlePart, Bundled, MoreOfBundle};
use protocol::{Blob, Failure};

use super::Repos;

const PART: u64 = 1 << 20;
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
const OUTGOING: &str = "outgoing.bundle";

pub struct Bundles {
    /// Names this process.
    pub node: String,
    open: Mutex<HashMap<String, Open>>,
}

/// Its file has no name, so that a crash leaves nothing behind.
struct Open {
    file: File,
    /// The remote runner that it is for, and the repository.
    owner: (Option<String>, String),
    used: Instant,
}

impl Repos {
    /// `runner` is the remote one that asks.
    pub(super) async fn bundle(&self, runner: Option<String>, request: &Bundle) -> Result<Bundled, Failure> {
        let Bundle { repo, commit, have, supplement } = request;
        self.check_given(runner.as_deref(), repo)?;
        let lacks = self.mirror(repo).await?.git.commit_of(commit).await.is_none();
        match supplement {
            Some(supplement) if lacks && supplement.repo == *repo => drop(self.supplement(supplement).await?),
            _ => self.obtain(repo, commit).await?,
        }
        let mirror = self.mirror(repo).await?;
        let file = create(&mirror.git, commit, have.as_deref()).await.map_err(Failure::unavailable)?;
        let shallow = std::fs::read_to_string(mirror.git.dir().join("shallow")).unwrap_or_default();
        let id = self.bundles.keep(file, (runner, mirror.origin.name.clone()));
        Ok(Bundled { node: self.bundles.node.clone(), id, shallow })
    }
}

impl Bundles {
    pub fn new() -> Self {
        Self { node: protocol::random_hex(8), open: Mutex::default() }
    }

    /// A remote runner has one of each repository at most.
    fn keep(&self, file: File, owner: (Option<String>, String)) -> String {
        let (mut all, id) = (self.all(), protocol::random_hex(16));
        all.retain(|_, open| {
            open.used.elapsed() < ABANDONED_AFTER && (owner.0.is_none() || open.owner != owner)
        });
        all.insert(id.clone(), Open { file, owner, used: Instant::now() });
        id
    }

    pub fn part(
        &self,
        runner: Option<&str>,
        MoreOfBundle { id, offset }: &MoreOfBundle,
    ) -> Result<BundlePart> {
        let mut all = self.all();
        let open =
            all.get_mut(id).filter(|open| open.owner.0.as_deref() == runner).context("the bundle is gone")?;
        let left = open.file.metadata()?.len().saturating_sub(*offset);
        let mut bytes = vec![0; left.min(PART) as usize];
        open.file.read_exact_at(&mut bytes, *offset)?;
        open.used = Instant::now();
        if left <= PART {
            all.remove(id);
        }
        Ok(BundlePart { bytes: Blob(bytes), last: left <= PART })
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, Open>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn create(git: &Git, commit: &str, have: Option<&str>) -> Result<File> {
    anyhow::ensure!(git::is_commit_id(commit), "{commit:?} is not a commit");
    let commit = git.commit_of(commit).await.context("the repository lacks that commit")?;
    git.run(&["update-ref", "refs/tomte/bundled", &commit]).await?;
    let have = have.filter(|have| git::is_commit_id(have)).unwrap_or_default();
    let known = git.commit_of(have).await.map(|have| format!("^{have}"));
    // A git that was killed leaves it.
    std::fs::remove_file(git.dir().join(format!("{OUTGOING}.lock"))).ok();
    let args = ["bundle", "create", "--quiet", OUTGOING, "refs/tomte/bundled"];
    git.run(&args.into_iter().chain(known.as_deref()).collect::<Vec<_>>()).await?;
    let file = File::open(git.dir().join(OUTGOING))?;
    std::fs::remove_file(git.dir().join(OUTGOING))?;
    Ok(file)
}
