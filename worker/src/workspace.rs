//! A task's workspace as its worker sees it: made on first use, checkpointed, and rebuilt if lost.

mod placement;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use protocol::workspace::{Act, Acted, Action, Base, Change, Diff, Diffed, Open};
use protocol::{Blob, Doing, Failure, Heard, Lease, Time, secrets};
use store::Checkpoint;

use crate::Worker;
use crate::pulse::{LONG, Pulse};

const MOST_FILES_SHOWN: usize = 50;

#[derive(Clone)]
pub struct Workspace<'a> {
    pub worker: &'a Worker,
    pub pulse: &'a Pulse,
    pub lease: Lease,
    pub base: Base,
    pub installed: Arc<[Change]>,
    /// What its actions count as.
    pub doing: Doing,
}

impl Workspace<'_> {
    /// With whether the workspace had to be made first.
    pub async fn act(&self, action: Action) -> Result<(Acted, bool)> {
        let act = Act { lease: self.lease.clone(), base: self.base.clone(), action };
        self.pulse.doing(self.doing, Duration::ZERO);
        self.call(&act).await
    }

    /// Saves the changes as they stand before `step`, and returns them.
    pub async fn checkpoint(&self, step: u64) -> Result<Blob> {
        let (Diffed { patch, files }, _) =
            self.call(&Diff { lease: self.lease.clone(), base: self.base.clone() }).await?;
        let latest = self.at(u64::MAX).await?;
        if latest.as_ref().map_or(!patch.0.is_empty(), |latest| latest.patch != patch) {
            let mut tx = self.worker.store.begin().await?;
            let checkpoint = Checkpoint { step, base: self.base.commit.clone(), patch: patch.clone() };
            tx.save_checkpoint(&self.lease, &checkpoint).await?;
            crate::neighbours::tell(&mut tx, &self.lease.task, &files, Time::now()).await?;
            tx.commit().await?;
        }
        self.pulse.update(|beat| beat.files = files.into_iter().take(MOST_FILES_SHOWN).collect());
        Ok(patch)
    }

    /// Makes it if it is not there.
    pub async fn ensure(&self) -> Result<()> {
        self.open(u64::MAX, false).await.map(drop)
    }

    /// Makes the workspace anew, as it was at `step`.
    pub async fn roll_back(&self, step: u64) -> Result<()> {
        self.open(step, true).await.map(drop)
    }

    async fn call<T, R: protocol::Request<Reply = Option<T>>>(&self, request: &R) -> Result<(T, bool)> {
        if let Some(reply) = self.worker.bus.call(request).await? {
            return Ok((reply, false));
        }
        let made = self.open(u64::MAX, false).await?;
        let reply = self.worker.bus.call(request).await?;
        Ok((reply.ok_or_else(|| Failure::unavailable("the runner lost the workspace at once"))?, made))
    }

    async fn open(&self, step: u64, anew: bool) -> Result<bool> {
        let mut db = self.worker.store.read().await?;
        db.hold(&self.lease).await?;
        let events = db.events_of(&self.lease.task).await?;
        let moves = db.placement(&self.lease.task).await?.moves;
        drop(db);
        let patch = self.at(step).await?.map(|checkpoint| checkpoint.patch).unwrap_or_default();
        let open = Open {
            lease: self.lease.clone(),
            base: self.base.clone(),
            patch,
            installed: self.installed.to_vec(),
            anew,
            moves,
        };
        let made = self.pulse.during(Doing::Preparing, LONG, self.worker.bus.call(&open)).await?;
        for heard in events.iter().filter(|heard| made && heard.fate.was_read()) {
            Box::pin(self.attach(heard)).await?;
        }
        Ok(made)
    }

    /// Writes a message's files, and says for each where it is, or why it is not.
    pub async fn attach(&self, heard: &Heard) -> Result<String> {
        let mut said = String::new();
        for (number, file) in (1..).zip(&heard.event.attachments) {
            let content = self.worker.store.read().await?.attachment(&file.digest).await?;
            let content = String::from_utf8(content.0).map_or_else(
                |binary| Blob(binary.into_bytes()),
                |text| secrets::mask(&text).into_owned().into(),
            );
            let path = format!("/tmp/attachments/{}-{number}-{}", heard.seq, file.name);
            said += &match refusal(self.act(Action::Write { path: path.clone(), content }).await)? {
                Ok(_) => format!("Attached: {path} ({} bytes)\n", file.size),
                Err(why) => format!("An attachment could not be saved: {why}\n"),
            };
        }
        Ok(said)
    }

    async fn at(&self, step: u64) -> Result<Option<Checkpoint>> {
        let checkpoint = self.worker.store.read().await?.checkpoint(&self.lease.task, step).await?;
        Ok(checkpoint.filter(|checkpoint| checkpoint.base == self.base.commit))
    }
}

/// Sets apart what the model can mend from what it cannot.
pub fn refusal<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => match error.downcast_ref() {
            Some(Failure::Refused(why)) => Ok(Err(why.clone())),
            _ => Err(error),
        },
    }
}
