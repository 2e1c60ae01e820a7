//! From a workspace to a proved, reviewed change.

mod bench;
mod privacy;

use anyhow::{Result, bail};
use policies::phrases::Phrase;
use policies::privacy::writes_marker;
use protocol::secrets::{MARKER, mask};
use protocol::sources::{Fetch, Head};
use protocol::text::{clip, list, one_line};
use protocol::workspace::{Action, Applied, Apply, Base, Change};
use protocol::{Blob, Doing, Failure, Proof, ProofKind, PullRequest, Time};

use crate::Worker;
use crate::agent::Agent;
use crate::ending::Ending;
use crate::journal::{Mark, Step};
use crate::offer::Offer;
use crate::proof::{self, Bench, Ground, Submission, Terms};
use crate::pulse::LONG;
use crate::review::{self, Description};
use crate::tools::Done;
use crate::workspace::refusal;

struct Proved {
    tree: String,
    patch: Blob,
    submission: Submission,
    proof: Proof,
}

impl Proved {
    /// What it does that only an approver may allow.
    fn liberties(&self) -> impl Iterator<Item = String> {
        let configuration = self.submission.whole().into_iter().map(|change| change.path);
        let configuration: Vec<_> = configuration
            .filter(|path| self.proof.kind == ProofKind::Unproved && proof::is_configuration(path))
            .collect();
        let reasons = [
            ("it changes existing tests", self.proof.amended.clone()),
            ("it changes configuration", configuration),
        ];
        reasons
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| format!("{what}: {}", list(&names)))
    }
}

impl Agent<'_> {
    pub async fn submit(&mut self, offer: Offer) -> Result<Done> {
        if offer.title.trim().is_empty() || offer.cause.trim().is_empty() {
            return Ok(Done::Result("Not run: give a title and a cause.".to_owned(), Some(Mark::Nonsense)));
        }
        let error = match self.prove_and_review(offer).await {
            Ok(change) => {
                let held =
                    self.task.mandate.held || self.transcript.heard_stranger || !change.held_for.is_empty();
                return Ok(Done::End(Ending::Proved { change: Box::new(change), held }));
            }
            Err(error) => error,
        };
        match error.downcast()? {
            proof::Error::Refused(why) => Ok(Done::Result(format!("Refused: {why}"), Some(Mark::Refusal))),
            proof::Error::Unrunnable(why) => {
                Ok(Done::End(Ending::Failed(mask(&why).into_owned(), Phrase::Broken)))
            }
            proof::Error::Unavailable(why) => Err(Failure::Unavailable(why).into()),
        }
    }

    pub fn ground<'a>(&'a self, base: &'a Base) -> Ground<'a, Worker> {
        Ground {
            bench: self.worker,
            base,
            suites: &self.opening.suites,
            installed: &self.transcript.installed,
        }
    }

    /// What the workspace really changes.
    pub async fn changes(&self) -> Result<Vec<Change>> {
        let patches = vec![self.workspace().checkpoint(self.transcript.steps).await?];
        Ok(self.worker.bus.apply(Apply { base: self.opening.base.clone(), patches }).await?.changes.concat())
    }

    /// A refusal is a [`proof::Error`].
    async fn prove_and_review(&mut self, offer: Offer) -> Result<PullRequest> {
        let (terms, claims) = (offer.terms(&self.task.mandate).map_err(refused)?, offer.claims());
        let mut description = Description { title: offer.title, cause: offer.cause };
        let (worker, task, base) = (self.worker, self.task, self.opening.base.clone());
        let patch = refusal(self.workspace().checkpoint(self.transcript.steps).await)?.map_err(refused)?;
        let mut proved = self.prove(&base, &patch, terms).await?;
        let (asked, conventions) = (self.transcript.asked(), self.opening.conventions.clone());
        let review = review::review(&worker.llm, task, &asked, &claims, &proved.submission, &proved.proof);
        let reviewed = self.once(&format!("review of {}", proved.tree), review).await?;
        match reviewed {
            Ok(None) => {}
            Ok(Some(objection)) => {
                self.observe_objection(&description.title, &objection).await?;
                bail!(refused(format!("the tests hold, but the reviewer objects: {objection}")))
            }
            Err(llm::Error::Malformed(_)) => {
                bail!(refused("the reviewer gave no usable answer; submit again"))
            }
            Err(error) => return Err(error.into()),
        }

        self.pulse.doing(Doing::Preparing, LONG);
        let head = worker.bus.call(&Fetch { repo: base.repo.clone() }).await?;
        if head.commit != base.commit {
            proved = self.prove_on_moved(&head, &proved.patch, terms).await?;
        }
        // The worker has read words that the repository's readers may not, so it must not write to them.
        let text = format!("{}\n{}", description.title, description.cause);
        if self.quotes_policy(&text, &head.audience) || !self.transcript.may_reach(&head.audience) {
            let describe =
                review::describe(&worker.llm, task, &conventions, &proved.submission, &proved.proof);
            description = self.once(&format!("description of {}", proved.tree), describe).await??;
        }
        self.pulse.doing(Doing::Proving, LONG);
        let mut held_for = self.held_for(proved.submission.whole(), &proved.proof, &head.audience).await?;
        held_for.extend(proved.liberties());
        Ok(PullRequest {
            repo: base.repo,
            audience: head.audience,
            base_branch: head.branch,
            branch: format!("tomte/{}", task.id),
            patch: proved.patch,
            tree: proved.tree,
            title: one_line(&mask(&description.title), 100),
            cause: clip(&mask(description.cause.trim()), 4000).replace('\0', ""),
            proof: proved.proof,
            prompted_by: Vec::new(),
            held_for,
            at: Time::now(),
        })
    }

    async fn prove(&mut self, base: &Base, patch: &Blob, terms: Terms) -> Result<Proved> {
        self.pulse.doing(Doing::Proving, LONG);
        let bus = &self.worker.bus;
        let applied = bus.apply(Apply { base: base.clone(), patches: vec![patch.clone()] }).await;
        let Applied { changes, tree, patch } = applied.map_err(proof::Error::from)?;
        if self.transcript.published.as_ref() == Some(&tree) {
            bail!(refused("the pull request already holds exactly this; to reply, use answer"));
        }
        if let Some(Change { path, .. }) = changes.iter().flatten().find(|change| writes_marker(change)) {
            bail!(refused(format!(
                "your change writes {MARKER} into {path}. That is the mask which you see in place of a credential; the real \
                 file holds the real value. Restore the file with git, and edit around such values. For a value of your own, \
                 use a plain placeholder such as \"example\"."
            )));
        }
        let submission = Submission::split(changes.concat());
        // The same tree on other terms is another claim.
        let claim = format!("{tree} {terms:?}");
        if let Some(proof) = self.transcript.proved.get(&(claim.clone(), base.commit.clone())).cloned() {
            return Ok(Proved { tree, patch, submission, proof });
        }
        // Its future is large, and would be part of every caller's.
        let proof = Box::pin(proof::prove(&self.ground(base), terms, &submission)).await;
        let found = proof.as_ref().map_or_else(ToString::to_string, |proof| proof.with_fix.to_string());
        self.pulse.update(|beat| beat.tests = Some(one_line(&mask(&found), 200)));
        let mut proof = masked(proof?);
        if terms.amends && proof.amended.is_empty() {
            proof.amended = submission.rewritten_tests();
        }
        let mut tx = self.worker.store.begin().await?;
        self.append(&mut tx, Step::Proved { tree: claim, proof: proof.clone() }).await?;
        if !proof.reproductions.is_empty() {
            tx.mark_reproduced(&self.task.id).await?;
        }
        tx.commit().await?;
        Ok(Proved { tree, patch, submission, proof })
    }

    /// Once: a branch that moves again during this proof is not chased.
    async fn prove_on_moved(&mut self, head: &Head, patch: &Blob, terms: Terms) -> Result<Proved> {
        let base = Base { commit: head.commit.clone(), ..self.opening.base.clone() };
        let why = match self.prove(&base, patch, terms).await {
            Err(error) if matches!(error.downcast_ref(), Some(proof::Error::Refused(_))) => error,
            proved => return proved,
        };
        self.record(Step::Moved { head: head.clone(), base: base.clone() }).await?;
        (self.opening.head, self.opening.base) = (head.clone(), base);
        self.workspace()
            .act(Action::Write { path: "/tmp/change.patch".to_owned(), content: patch.clone() })
            .await?;
        bail!(refused(format!(
            "{} has moved, and your change does not hold on it. You now have a fresh checkout of its new tip, and your change is in \
             /tmp/change.patch. Redo it if the bug is still there; otherwise give_up. What went wrong: {why}",
            head.branch
        )))
    }
}

/// The proof is shown in the pull request, with its commands and what the tests printed.
pub fn masked(mut proof: Proof) -> Proof {
    let failures = proof.reproductions.iter_mut().flat_map(|one| [&mut one.test, &mut one.failure]);
    let commands = proof.setup.iter_mut().chain([&mut proof.suite]);
    for text in failures
        .chain(commands)
        .chain(&mut proof.still_failing)
        .chain(&mut proof.flaky)
        .chain(&mut proof.amended)
    {
        *text = mask(text).into_owned();
    }
    proof
}

fn refused(why: impl Into<String>) -> proof::Error {
    proof::Error::Refused(why.into())
}
