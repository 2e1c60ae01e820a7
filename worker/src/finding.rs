//! A bug that was reproduced but not fixed keeps its failing test and its diagnosis.

use anyhow::Result;
use protocol::secrets::mask;
use protocol::text::clip;
use protocol::{Doing, Finding, Proof, ProofKind};

use crate::agent::Agent;
use crate::proof::{self, Submission};
use crate::pulse::LONG;
use crate::submit::masked;
use crate::workspace::refusal;

impl Agent<'_> {
    /// Keeps nothing unless Tomte sees the workspace's test fail for itself.
    pub async fn keep_finding(&self, diagnosis: &str) -> Result<()> {
        let transcript = &self.transcript;
        if self.task.mandate.proof != ProofKind::Reproduce
            || !transcript.touched
            || transcript.published.is_some()
        {
            return Ok(());
        }
        let Ok(changes) = refusal(self.changes().await)? else { return Ok(()) };
        let submission = Submission::split(changes);
        if submission.tests.is_empty() {
            return Ok(());
        }
        self.pulse.doing(Doing::Proving, LONG);
        let reproductions =
            match Box::pin(proof::reproduce(&self.ground(&self.opening.base), &submission)).await {
                Ok(reproductions) if !reproductions.is_empty() => reproductions,
                Err(proof::Error::Unavailable(why)) => return Err(protocol::Failure::Unavailable(why).into()),
                _ => return Ok(()),
            };
        let finding = Finding {
            base: self.opening.base.commit.clone(),
            patch: mask(&submission.diffs().0).into_owned(),
            reproductions: masked(Proof { reproductions, ..Proof::default() }).reproductions,
            diagnosis: clip(&mask(diagnosis), 8000).into_owned(),
        };
        let mut tx = self.worker.store.begin().await?;
        tx.hold(&self.task.lease()).await?;
        tx.keep_finding(&self.task.id, &finding).await?;
        tx.commit().await
    }
}
