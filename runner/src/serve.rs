//! The runner on the bus.

use std::sync::Arc;

use anyhow::Result;
use bus::Bus;
use protocol::sources::Bundle;
use protocol::workspace::{Act, Apply, Base, Close, Diff, Prepare, Trial};
use protocol::{Failure, TaskId};
use tokio::io::AsyncWriteExt;

use crate::Runner;
use crate::workspaces::Workspace;

const LATEST: &str = "refs/heads/latest";

/// Subscribes now. The future that it returns answers requests until it is dropped.
pub async fn serve(runner: Runner, bus: Bus) -> Result<impl Future<Output = ()>> {
    let on = Arc::new(OnBus { runner, bus: bus.clone() });
    let prepare = bus
        .serve(on.clone(), |on, Prepare { base }| async move { on.with(&base).await?.prepare(&base).await })
        .await?;
    let apply = bus
        .serve(on.clone(), |on, apply: Apply| async move { on.with(&apply.base).await?.apply(&apply).await })
        .await?;
    let trial = bus
        .serve(on.clone(), |on, trial: Trial| async move { on.with(&trial.base).await?.trial(&trial).await })
        .await?;
    let act = bus.serve(on.clone(), |on, Act { task, base, action }| async move {
        let workspace = on.workspace(&task, &base).await?;
        on.runner.act(&workspace, action).await.map_err(Failure::refused)
    });
    let diff = bus.serve(on.clone(), |on, Diff { task, base }| async move {
        let workspace = on.workspace(&task, &base).await?;
        on.runner.diff(&workspace, &base).await.map_err(Failure::refused)
    });
    let close = bus.serve(on, |on, close: Close| async move {
        on.runner.close(&close).await;
        Ok(())
    });
    let (act, diff, close) = (act.await?, diff.await?, close.await?);
    Ok(async {
        tokio::join!(prepare, apply, trial, act, diff, close);
    })
}

struct OnBus {
    runner: Runner,
    bus: Bus,
}

impl OnBus {
    async fn workspace(&self, task: &TaskId, base: &Base) -> Result<Arc<Workspace>, Failure> {
        match self.runner.opened(task, base) {
            Some(workspace) => Ok(workspace),
            None => self.with(base).await?.open(task, base).await,
        }
    }

    /// The runner, once its mirror holds the base.
    async fn with(&self, base: &Base) -> Result<&Runner, Failure> {
        self.fetch(base).await.map(|()| &self.runner).map_err(Failure::unavailable)
    }

    async fn fetch(&self, Base { repo, commit, .. }: &Base) -> Result<()> {
        let _only_one = self.runner.lock(&format!("mirror {repo}")).await;
        let mirror = self.runner.mirror(repo).await?;
        if mirror.commit_of(commit).await.is_some() {
            return Ok(());
        }
        let path = mirror.dir().join("incoming.bundle");
        let mut file = tokio::fs::File::create(&path).await?;
        let mut request = Bundle {
            repo: repo.clone(),
            commit: commit.clone(),
            have: mirror.commit_of(LATEST).await,
            offset: 0,
        };
        let shallow = loop {
            let part = self.bus.call(&request).await?;
            file.write_all(&part.bytes.0).await?;
            request.offset += part.bytes.0.len() as u64;
            if part.last {
                break part.shallow;
            }
        };
        file.flush().await?;
        if !shallow.is_empty() {
            std::fs::write(mirror.dir().join("shallow"), shallow)?;
        }
        mirror.run(&["bundle", "unbundle", "incoming.bundle"]).await?;
        mirror.run(&["update-ref", LATEST, commit]).await?;
        Ok(std::fs::remove_file(path)?)
    }
}
