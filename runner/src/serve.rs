//! The runner on the bus.

use std::sync::Arc;

use anyhow::Result;
use bus::Bus;
use protocol::Failure;
use protocol::sources::Bundle;
use protocol::workspace::{Act, Apply, Base, Close, Diff, Open, Prepare, Trial};
use tokio::io::AsyncWriteExt;

use crate::Runner;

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
        tokio::join!(prepare, apply, trial, open, act, diff, close);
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
