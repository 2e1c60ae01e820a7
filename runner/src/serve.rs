//! The runner on the bus.

use std::sync::Arc;

use anyhow::Result;
use bus::Bus;
use git::{Entry, Git};
use protocol::Failure;
use protocol::sources::Bundle;
use protocol::supplement::Supplement;
use protocol::workspace::{Act, Apply, Base, Close, Diff, Install, Open, Prepare, Trial};
use tokio::io::AsyncWriteExt;

use crate::{Runner, supplements};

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
    let install = bus
        .serve(on.clone(), |on, install: Install| async move {
            on.with(&install.base).await?.install(&install).await
        })
        .await?;
    let open = bus
        .serve(on.clone(), |on, open: Open| async move { on.with(&open.base).await?.open(&open).await })
        .await?;
    let act = bus.serve(on.clone(), |on, Act { lease, base, action }| async move {
        let Some(workspace) = on.runner.opened(&lease, &base) else { return Ok(None) };
        on.runner.act(&workspace, action).await.map(Some).map_err(Failure::refused)
    });
    let diff = bus.serve(on.clone(), |on, Diff { lease, base }| async move {
        let Some(workspace) = on.runner.opened(&lease, &base) else { return Ok(None) };
        on.runner.diff(&workspace, &base).await.map(Some).map_err(Failure::refused)
    });
    let close = bus.serve(on, |on, close: Close| async move {
        on.runner.close(&close).await;
        Ok(())
    });
    let (act, diff, close) = (act.await?, diff.await?, close.await?);
    Ok(async {
        tokio::join!(prepare, apply, trial, install, open, act, diff, close);
    })
}

struct OnBus {
    runner: Runner,
    bus: Bus,
}

impl OnBus {
    /// The runner, once its mirror holds the base.
    async fn with(&self, base: &Base) -> Result<&Runner, Failure> {
        self.fetch(base).await.map(|()| &self.runner).map_err(Failure::unavailable)
    }

    async fn fetch(&self, Base { repo, commit, .. }: &Base) -> Result<()> {
        let _only_one = self.runner.lock(&format!("mirror {repo}")).await;
        let mirror = self.runner.mirror(repo).await?;
        anyhow::ensure!(commit.bytes().all(|byte| byte.is_ascii_hexdigit()), "{commit:?} is not a commit");
        if mirror.commit_of(commit).await.is_none() {
            self.copy(&mirror, repo, commit, mirror.commit_of(LATEST).await).await?;
            mirror.run(&["update-ref", LATEST, commit]).await?;
        }
        if !supplements::is_recorded(&mirror, commit) {
            let supplement = self.supplement(&mirror, repo, commit).await?;
            supplements::record(&mirror, commit, &supplement)?;
        }
        Ok(())
    }

    /// Empty if the commit needs none.
    async fn supplement(&self, mirror: &Git, repo: &str, commit: &str) -> Result<String> {
        if !mirror.entries(commit).await?.iter().any(Entry::is_submodule)
            && mirror.lfs_files(commit).await?.is_empty()
        {
            return Ok(String::new());
        }
        let environment = self.runner.sandbox.environment(mirror.dir());
        let request = Supplement {
            repo: repo.to_owned(),
            commit: commit.to_owned(),
            submodules_from: environment.submodules_from.clone(),
            leave_out: environment.leave_out.clone(),
        };
        let supplement = self.bus.call(&request).await?;
        if mirror.commit_of(&supplement).await.is_none() {
            self.copy(mirror, repo, &supplement, None).await?;
        }
        Ok(supplement)
    }

    async fn copy(&self, mirror: &Git, repo: &str, commit: &str, have: Option<String>) -> Result<()> {
        let path = mirror.dir().join("incoming.bundle");
        let mut file = tokio::fs::File::create(&path).await?;
        let mut request = Bundle { repo: repo.to_owned(), commit: commit.to_owned(), have, offset: 0 };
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
        Ok(std::fs::remove_file(path)?)
    }
}
