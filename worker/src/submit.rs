//! From a workspace to a proved, reviewed change.

use anyhow::Result;
use bus::Bus;
use policies::phrases::Phrase;
use protocol::text::{clip, one_line};
use protocol::workspace::{Applied, Apply, Diff, Trial, Tried};
use protocol::{Failure, Proof, PullRequest, Time};

use crate::agent::Agent;
use crate::ending::Ending;
use crate::journal::Mark;
use crate::proof::{self, Bench, Submission, Suite};
use crate::review::{self, Description};
use crate::tools::Done;

/// Kept, so that the same tree is not proved twice.
pub struct Proved {
    tree: String,
    proof: Proof,
}

impl Bench for Bus {
    async fn apply(&self, apply: Apply) -> Result<Applied, Failure> {
        self.call(&apply).await
    }

    async fn trial(&self, trial: Trial) -> Result<Tried, Failure> {
        self.call(&trial).await
    }
}

impl Agent<'_> {
    pub async fn submit(&mut self, title: String, cause: String) -> Result<Done> {
        let refusal = |why: String| Ok(Done::Result(format!("Refused: {why}"), Some(Mark::Refusal)));
        if title.trim().is_empty() || cause.trim().is_empty() {
            return Ok(Done::Result("Not run: give a title and a cause.".to_owned(), Some(Mark::Nonsense)));
        }
        let (applied, submission, proof) = match self.prove().await {
            Ok(proved) => proved,
            Err(proof::Error::Refused(why)) => return refusal(why),
            Err(proof::Error::Unrunnable(why)) => {
                return Ok(Done::End(Ending::Failed(why, Some(Phrase::Broken))));
            }
            Err(proof::Error::Unavailable(why)) => return Err(Failure::Unavailable(why).into()),
        };
        let (llm, task) = (&self.worker.llm, self.task);
        let mut description = Description { title, cause };
        let reviewed =
            review::review(llm, task, &self.transcript.heard, &description, &submission, &proof).await;
        self.transcript.tokens = self.worker.store.read().await?.spent_by(&task.id).await?.tokens();
        match reviewed {
            Ok(None) => {}
            Ok(Some(objection)) => {
                return refusal(format!("the tests hold, but the reviewer objects: {objection}"));
            }
            Err(llm::Error::Malformed(_)) => {
                return refusal("the reviewer gave no usable answer; submit again".to_owned());
            }
            Err(error) => return Err(error.into()),
        }
        // The worker has read words that the repository's readers may not, so it must not write to them.
        if !task.mandate.audience.may_reach(&self.opening.head.audience) {
            description = review::describe(llm, task, &submission, &proof).await?;
        }
        let change = PullRequest {
            repo: self.opening.base.repo.clone(),
            audience: self.opening.head.audience.clone(),
            base_branch: self.opening.head.branch.clone(),
            branch: format!("tomte/{}", task.id),
            patch: applied.patch,
            tree: applied.tree,
            title: one_line(&description.title, 100),
            cause: clip(description.cause.trim(), 3000).replace('\0', ""),
            proof,
            asked_by: Vec::new(),
            at: Time::now(),
        };
        Ok(Done::End(Ending::Proved {
            change: Box::new(change),
            held: task.mandate.held || self.transcript.heard_stranger,
        }))
    }

    async fn prove(&mut self) -> Result<(Applied, Submission, Proof), proof::Error> {
        let (bus, base) = (&self.worker.bus, &self.opening.base);
        let patch = bus.call(&Diff { task: self.task.id.clone(), base: base.clone() }).await?;
        let applied = bus.apply(Apply { base: base.clone(), patches: vec![patch] }).await?;
        let submission = Submission::split(applied.changes.concat());
        let proof = match self.last_proved.take().filter(|last| last.tree == applied.tree) {
            Some(last) => last.proof,
            None => {
                proof::prove(
                    &Suite { bench: bus, base, command: &self.opening.suite },
                    self.task.mandate.proof,
                    &submission,
                )
                .await?
            }
        };
        self.last_proved = Some(Proved { tree: applied.tree.clone(), proof: proof.clone() });
        Ok((applied, submission, proof))
    }
}
