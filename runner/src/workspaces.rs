//! A task's own checkout.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result};
use protocol::text::clip;
use protocol::workspace::{Acted, Action, Base, Close, Exit};
use protocol::{Blob, Failure, TaskId};
use tokio::sync::Mutex;

use crate::folder::{self, Folder};
use crate::jobs::Jobs;
use crate::sandbox::Purpose;
use crate::{Runner, files};

/// Names the base, beside the folders that the sandbox sees.
const COMMIT: &str = "commit";
const PATCH: &str = "/tmp/.tomte.patch";
const LARGEST_PATCH: usize = 4 << 20;

pub struct Workspace {
    folder: Folder,
    commit: String,
    jobs: Mutex<Jobs>,
}

impl Runner {
    pub(crate) fn opened(&self, task: &TaskId, base: &Base) -> Option<Arc<Workspace>> {
        self.workspaces
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(task)
            .filter(|workspace| workspace.commit == base.commit)
            .cloned()
    }

    /// Finds the task's folder, or makes it. The commit must be in the mirror.
    pub(crate) async fn open(&self, task: &TaskId, base: &Base) -> Result<Arc<Workspace>, Failure> {
        let mirror = self.mirror(&base.repo).await.map_err(Failure::unavailable)?;
        let path = self.workspace_path(task);
        if std::fs::read_to_string(path.join(COMMIT)).ok().as_ref() != Some(&base.commit) {
            self.close(&Close { task: task.clone(), keep: false }).await;
            let scratch = self.scratch().map_err(Failure::unavailable)?;
            let folder = scratch.folder(Some(mirror.dir())).map_err(Failure::unavailable)?;
            self.check_out(&folder, base).await?;
            std::fs::write(folder.path.join(COMMIT), &base.commit).map_err(Failure::unavailable)?;
            scratch.move_to(&path).map_err(Failure::unavailable)?;
        }
        let folder = Folder::new(&path, Some(mirror.dir())).map_err(Failure::unavailable)?;
        let mut workspaces = self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(workspaces
            .entry(task.clone())
            .or_insert_with(|| {
                Arc::new(Workspace { folder, commit: base.commit.clone(), jobs: Mutex::default() })
            })
            .clone())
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

    /// Uses an index of its own, so that nothing the model did with git hides a change.
    pub(crate) async fn diff(&self, workspace: &Workspace, base: &Base) -> Result<Blob> {
        let script = format!(
            "set -e; export GIT_INDEX_FILE=/tmp/.tomte.index; rm -f $GIT_INDEX_FILE {PATCH}; git read-tree {0}; git add --all
             git diff-index --cached --patch --binary --no-renames {0} > {PATCH}",
            base.commit
        );
        let (exit, output) = self.sandbox.run(&workspace.folder, Purpose::Work, &script).await?;
        anyhow::ensure!(
            exit == Exit::Code(0),
            "git cannot read the checkout ({exit}): {}",
            clip(&output, 2000)
        );
        let patch = files::bytes(&workspace.folder, PATCH)?;
        anyhow::ensure!(
            patch.len() <= LARGEST_PATCH,
            "the change is over 4 MiB; see `git status` for stray files"
        );
        Ok(Blob(patch))
    }

    pub(crate) async fn close(&self, Close { task, keep }: &Close) {
        let workspace = self.workspaces.lock().unwrap_or_else(PoisonError::into_inner).remove(task);
        if let Some(workspace) = workspace {
            *workspace.jobs.lock().await = Jobs::default();
        }
        if !keep {
            folder::remove(&self.workspace_path(task)).await;
        }
    }

    fn workspace_path(&self, task: &TaskId) -> PathBuf {
        self.dir.join("workspaces").join(task.as_str())
    }
}
