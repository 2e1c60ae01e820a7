//! A task's own checkout.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use protocol::text::clip;
use protocol::workspace::{Acted, Action, Base, Close, Diffed, Exit, Open};
use protocol::{Blob, Failure, Lease, TaskId};
use tokio::sync::Mutex;

use crate::folder::{self, Folder};
use crate::jobs::Jobs;
use crate::sandbox::Purpose;
use crate::setups::installed_key;
use crate::{Runner, files, supplements};

/// Names the base and what was installed, beside the folders that the sandbox sees.
const COMMIT: &str = "commit";
const PATCH: &str = "/tmp/.tomte.patch";
const NAMES: &str = "/tmp/.tomte.names";
const INDEX: &str = "/tmp/.tomte.index";
const MOST_NAMES: usize = 200;
const LARGEST_PATCH: usize = 4 << 20;

pub struct Workspace {
    folder: Folder,
    commit: String,
    epoch: i64,
    jobs: Mutex<Jobs>,
}

impl Runner {
    pub(crate) fn opened(&self, lease: &Lease, base: &Base) -> Option<Arc<Workspace>> {
        let is_it = |workspace: &Arc<Workspace>| {
            workspace.epoch == lease.epoch
                && workspace.commit == base.commit
                && workspace.folder.path.join(COMMIT).exists()
        };
        self.in_use().get(&lease.task).cloned().filter(is_it)
    }

    /// Finds the task's folder, or makes it and says so. The commit must be in the mirror.
    pub(crate) async fn open(
        &self,
        Open { lease, base, patch, installed, anew, moves }: &Open,
    ) -> Result<bool, Failure> {
        let mirror = self.mirror(&base.repo).await.map_err(Failure::unavailable)?;
        let path = self.workspace_path(&lease.task);
        let stay = if *moves > 0 { format!(" {moves}") } else { String::new() };
        let made_of = format!("{}{}{stay}", base.commit, installed_key(installed));
        let missing = *anew || std::fs::read_to_string(path.join(COMMIT)).ok().as_ref() != Some(&made_of);
        let replaced = || Failure::unavailable("another worker has this workspace");
        self.close(&Close { lease: lease.clone(), keep: !missing })
            .await
            .then_some(())
            .ok_or_else(replaced)?;
        if missing {
            let scratch = self.scratch().map_err(Failure::unavailable)?;
            let folder = scratch.folder(Some(mirror.dir())).map_err(Failure::unavailable)?;
            self.check_out(&folder, base, installed).await?;
            self.restore(&folder, patch).await.map_err(Failure::refused)?;
            std::fs::write(folder.path.join(COMMIT), made_of).map_err(Failure::unavailable)?;
            scratch.move_to(&path).map_err(Failure::unavailable)?;
        }
        let folder = Folder::new(&path, Some(mirror.dir())).map_err(Failure::unavailable)?;
        let workspace =
            Workspace { folder, commit: base.commit.clone(), epoch: lease.epoch, jobs: Mutex::default() };
        let mut in_use = self.in_use();
        if in_use.get(&lease.task).is_some_and(|later| later.epoch > lease.epoch) {
            return Err(replaced());
        }
        in_use.insert(lease.task.clone(), Arc::new(workspace));
        Ok(missing)
    }

    async fn restore(&self, folder: &Folder, patch: &Blob) -> Result<()> {
        if patch.0.is_empty() {
            return Ok(());
        }
        files::write(folder, PATCH, &patch.0)?;
        // Through an index of its own, since a setup may have made some of these changes already.
        let script = format!(
            "set -e; export GIT_INDEX_FILE={INDEX}; git read-tree HEAD; git add --all; before=$(git write-tree); git read-tree --reset -i HEAD
             git apply --cached --whitespace=nowarn {PATCH}; after=$(git write-tree)
             git read-tree --reset -i $before; git update-index -q --refresh; git read-tree --reset -u $after"
        );
        self.git_in(folder, &script).await.context("cannot restore the checkpoint")
    }

    async fn git_in(&self, folder: &Folder, script: &str) -> Result<()> {
        let (exit, output) = self.sandbox.run(folder, Purpose::Own, script).await?;
        anyhow::ensure!(
            exit == Exit::Code(0),
            "git cannot take the changes ({exit}): {}",
            clip(&output, 2000)
        );
        Ok(())
    }

    pub(crate) async fn act(&self, workspace: &Workspace, action: Action) -> Result<Acted> {
        let folder = &workspace.folder;
        let done = |path: &str, result: Result<String>| {
            Ok(Acted { text: result.context(path.to_owned())?, running: false })
        };
        match action {
            Action::Read { path, from_line, lines } => {
                done(&path, files::read(folder, &path, from_line, lines))
            }
            Action::Write { path, content } => done(&path, files::write(folder, &path, &content.0)),
            Action::Edit { path, old, new } => done(&path, files::edit(folder, &path, &old, &new)),
            Action::Start { job, command } => {
                let mut jobs = workspace.jobs.lock().await;
                jobs.start(&self.sandbox, folder, job, &command)?;
                jobs.wait(folder, job).await
            }
            Action::Wait { job } => workspace.jobs.lock().await.wait(folder, job).await,
            Action::Kill { job } => workspace.jobs.lock().await.kill(folder, job),
        }
    }

    /// Uses an index of its own, so that nothing the model did with git hides a change. It is kept, so
    /// that only changed files are read again.
    pub(crate) async fn diff(&self, workspace: &Workspace, base: &Base) -> Result<Diffed> {
        let script = format!(
            "set -e; {1}; export GIT_INDEX_FILE={INDEX}; rm -f {INDEX}.lock {PATCH} {NAMES}
             git read-tree --reset -i {0} || {{ rm {INDEX}; git read-tree {0}; }}; git add --all
             git diff-index --cached --patch --binary --no-renames {0} > {PATCH}
             git diff-index --cached --name-only -z --no-renames {0} > {NAMES}",
            base.commit,
            supplements::refuse_changes()
        );
        self.git_in(&workspace.folder, &script).await?;
        let (patch, names) =
            (files::bytes(&workspace.folder, PATCH)?, files::bytes(&workspace.folder, NAMES)?);
        anyhow::ensure!(
            patch.len() <= LARGEST_PATCH,
            "the change is over 4 MiB; see `git status` for stray files"
        );
        let files = String::from_utf8_lossy(&names)
            .split_terminator('\0')
            .take(MOST_NAMES)
            .map(str::to_owned)
            .collect();
        Ok(Diffed { patch: Blob(patch), files })
    }

    /// Does nothing, and says so, if a later worker has the workspace.
    pub(crate) async fn close(&self, Close { lease, keep }: &Close) -> bool {
        let workspace = match self.in_use().entry(lease.task.clone()) {
            Entry::Occupied(later) if later.get().epoch > lease.epoch => return false,
            Entry::Occupied(entry) => Some(entry.remove()),
            Entry::Vacant(_) => None,
        };
        if let Some(workspace) = workspace {
            *workspace.jobs.lock().await = Jobs::default();
        }
        if !keep {
            let path = self.workspace_path(&lease.task);
            // First, so that what a crash leaves half deleted is never taken for a workspace.
            std::fs::remove_file(path.join(COMMIT)).ok();
            folder::remove(&path).await;
        }
        true
    }

    pub(crate) fn open_workspaces(&self) -> usize {
        self.in_use().len()
    }

    /// The tasks that have a folder here.
    pub(crate) fn kept_workspaces(&self) -> Vec<TaskId> {
        let folders = std::fs::read_dir(self.dir.join("workspaces")).into_iter().flatten().flatten();
        folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()).collect()
    }

    fn in_use(&self) -> MutexGuard<'_, HashMap<TaskId, Arc<Workspace>>> {
        self.workspaces.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn workspace_path(&self, task: &TaskId) -> PathBuf {
        self.dir.join("workspaces").join(task.as_str())
    }
}
