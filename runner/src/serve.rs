//! The runner on the bus.

mod folders;
mod presence;
mod room;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use bus::{Bus, Reach};
use git::{Entry, Git};
use protocol::Failure;
use protocol::sources::{Bundle, Bundled, MoreOfBundle};
use protocol::supplement::Supplement;
use protocol::workspace::{
    Act, Apply, Base, Close, Diff, Install, Open, Ping, Prepare, Push, Ready, RollCall, Tip, Trial,
};
use tokio::io::AsyncWriteExt;

use crate::{Runner, supplements};

const LATEST: &str = "refs/heads/latest";

/// The repositories to work on. One that is a folder on this computer has its path, and perhaps a branch.
type Repos = HashMap<String, Option<(String, Option<String>)>>;

/// Subscribes now, under the bus's runner name. The future that it returns answers requests until it is dropped.
pub async fn serve(runner: Runner, bus: Bus, repos: Repos) -> Result<impl Future<Output = ()>> {
    presence::check_name(&bus).await?;
    let on = Arc::new(OnBus { runner, bus: bus.clone(), repos });
    let (work, folders) = (serve_work(&bus, on.clone()).await?, serve_folders(&bus, on.clone()).await?);
    // Last, since whoever gets an answer to these goes on to ask the rest.
    let ping = bus.serve((), |(), Ping| async { Ok(()) }).await?;
    let ready = bus.serve(on.clone(), |on, Ready { repo }| async move { on.presence(&repo) }).await?;
    let roll_call = match bus.reach() {
        Reach::Remote => None,
        _ => Some(bus.serve(on.clone(), |on, RollCall { repo }| async move { on.presence(&repo) }).await?),
    };
    let roll_call = async {
        if let Some(roll_call) = roll_call {
            roll_call.await;
        }
    };
    Ok(async move {
        tokio::join!(work, folders, ping, ready, roll_call, on.stay_known());
    })
}

async fn serve_folders(bus: &Bus, on: Arc<OnBus>) -> Result<impl Future<Output = ()> + use<>> {
    let tip = bus.serve(on.clone(), |on, tip: Tip| async move { on.tip(&tip).await }).await?;
    let push = bus.serve(on, |on, push: Push| async move { on.push(&push).await }).await?;
    Ok(async {
        tokio::join!(tip, push);
    })
}

async fn serve_work(bus: &Bus, on: Arc<OnBus>) -> Result<impl Future<Output = ()> + use<>> {
    let prepare = bus
        .serve(on.clone(), |on, Prepare { base }| async move {
            on.with_room(async { on.at(&base).await?.prepare(&base).await }).await
        })
        .await?;
    let apply = bus
        .serve(on.clone(), |on, apply: Apply| async move {
            on.with_room(async { on.at(&apply.base).await?.apply(&apply).await }).await
        })
        .await?;
    let trial = bus
        .serve(on.clone(), |on, trial: Trial| async move {
            on.with_room(async { on.at(&trial.base).await?.trial(&trial).await }).await
        })
        .await?;
    let install = bus
        .serve(on.clone(), |on, install: Install| async move {
            on.with_room(async { on.at(&install.base).await?.install(&install).await }).await
        })
        .await?;
    let open = bus
        .serve(on.clone(), |on, open: Open| async move {
            on.with_room(async { on.at(&open.base).await?.open(&open).await }).await
        })
        .await?;
    let act = bus.serve(on.clone(), |on, Act { lease, base, action }| async move {
        let Some(workspace) = on.runner.opened(&lease, &base) else { return Ok(None) };
        on.with_room(async { on.runner.act(&workspace, action).await.map(Some).map_err(Failure::refused) })
            .await
    });
    let diff = bus.serve(on.clone(), |on, Diff { lease, base }| async move {
        let Some(workspace) = on.runner.opened(&lease, &base) else { return Ok(None) };
        on.with_room(async { on.runner.diff(&workspace, &base).await.map(Some).map_err(Failure::refused) })
            .await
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
    repos: Repos,
}

impl OnBus {
    /// The runner, once its mirror holds the base.
    async fn at(&self, base: &Base) -> Result<&Runner, Failure> {
        self.with(&base.repo, &base.commit).await.map(|()| &self.runner)
    }

    async fn with(&self, repo: &str, commit: &str) -> Result<(), Failure> {
        let folder = self.folder(repo)?;
        if !git::is_commit_id(commit) {
            return Err(Failure::refused(format!("{commit:?} is not a commit")));
        }
        let (mirror, _held) = self.hold_mirror(repo).await?;
        match folder {
            Some(_) if mirror.commit_of(commit).await.is_some() => Ok(()),
            Some((path, _)) => mirror.fetch(path, commit, LATEST).await.map(drop),
            None => self.fetch(&mirror, repo, commit).await,
        }
        .map_err(Failure::unavailable)
    }

    async fn fetch(&self, mirror: &Git, repo: &str, commit: &str) -> Result<()> {
        if mirror.commit_of(commit).await.is_none() {
            let have = mirror.commit_of(LATEST).await;
            self.copy(
                mirror,
                &Bundle { repo: repo.to_owned(), commit: commit.to_owned(), have, supplement: None },
            )
            .await?;
            mirror.run(&["update-ref", LATEST, commit]).await?;
        }
        if !supplements::is_recorded(mirror, commit) {
            let supplement = self.supplement(mirror, repo, commit).await?;
            supplements::record(mirror, commit, &supplement)?;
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
            let (repo, commit) = (repo.to_owned(), supplement.clone());
            self.copy(mirror, &Bundle { repo, commit, have: None, supplement: Some(request) }).await?;
        }
        Ok(supplement)
    }

    async fn copy(&self, mirror: &Git, bundle: &Bundle) -> Result<()> {
        let path = mirror.dir().join("incoming.bundle");
        let mut file = tokio::fs::File::create(&path).await?;
        let Bundled { node, id, shallow } = self.bus.call(bundle).await?;
        let (maker, mut request) = (self.bus.with_node(&node), MoreOfBundle { id, offset: 0 });
        loop {
            let part = maker.call(&request).await?;
            file.write_all(&part.bytes.0).await?;
            request.offset += part.bytes.0.len() as u64;
            if part.last {
                break;
            }
        }
        file.flush().await?;
        if !shallow.is_empty() {
            std::fs::write(mirror.dir().join("shallow"), shallow)?;
        }
        mirror.run(&["bundle", "unbundle", "incoming.bundle"]).await?;
        Ok(std::fs::remove_file(path)?)
    }
}
