//! Takes every action through the gate, and waits for an approver where it says so.

use anyhow::Result;
use policies::gate::{self, Action, Decision, Then};
use protocol::workspace::Apply;
use protocol::{Approval, PullRequest, Ruling, Time};

use crate::agent::Agent;
use crate::ending::Ending;
use crate::journal::{Mark, Step};
use crate::tools::Done;

const HIDDEN: &str = "part of it looks like a credential, so whoever must allow it could not read that part";

impl Agent<'_> {
    /// `None` if the action may run now.
    pub async fn gate(&mut self, action: &Action<'_>) -> Result<Option<Done>> {
        let exact = serde_json::to_string(&(
            &self.task.id,
            self.transcript.calls,
            action.tool,
            action.paths,
            action.text,
        ))?;
        let hash = Approval::hash_of(&exact);
        match &self.transcript.approval {
            Some((awaited, true)) if *awaited == hash => return Ok(None),
            Some((awaited, false)) if *awaited == hash => return self.after_waiting(hash).await,
            _ => {}
        }
        if gate::asks_model(&self.worker.guards, action) && mask_hides_code(action.text) {
            return Ok(Some(denied(HIDDEN)));
        }
        let Decision { then, reasons } = self.decide(action).await?;
        Ok(match then {
            Then::Ask if mask_hides_code(action.text) => Some(denied(HIDDEN)),
            Then::Allow => None,
            Then::Deny => Some(denied(&reasons.join("; "))),
            Then::Ask => {
                let action = [action.tool]
                    .into_iter()
                    .chain(action.paths.iter().map(String::as_str))
                    .collect::<Vec<_>>()
                    .join(" ")
                    + "\n"
                    + action.text;
                let expires_at = Time::now() + Approval::FOR_CALL;
                let action = protocol::secrets::mask(action.trim_end()).into_owned();
                Some(Done::Wait(Approval { hash, task: self.task.id.clone(), action, reasons, expires_at }))
            }
        })
    }

    /// A change is judged by the patch that was proved, since commands can write any file.
    pub async fn gate_change(&mut self, mut change: Box<PullRequest>, mut held: bool) -> Result<Done> {
        if !self.worker.guards.is_empty() {
            let base =
                protocol::workspace::Base { commit: change.proof.base.clone(), ..self.opening.base.clone() };
            let applied = self.worker.bus.call(&Apply { base, patches: vec![change.patch.clone()] }).await?;
            let paths: Vec<String> = applied.changes.concat().into_iter().map(|change| change.path).collect();
            let text = format!("{}\n\n{}\n\n{}", change.title, change.cause, change.patch.text());
            let Decision { then, reasons } =
                self.decide(&Action { tool: "submit", text: &text, paths: &paths }).await?;
            if then == Then::Deny {
                return Ok(Done::Result(format!("Refused: {}", reasons.join("; ")), Some(Mark::Refusal)));
            }
            held |= then == Then::Ask;
            change.held_for.extend(reasons);
        }
        Ok(Done::End(Ending::Proved { change, held }))
    }

    async fn decide(&mut self, action: &Action<'_>) -> Result<Decision> {
        let (worker, task) = (self.worker, self.task);
        let decide = gate::by_guards(&worker.llm, &task.id, &worker.guards, action);
        Ok(if gate::asks_model(&worker.guards, action) {
            self.once("guards", decide).await??
        } else {
            decide.await?
        })
    }

    async fn after_waiting(&mut self, hash: String) -> Result<Option<Done>> {
        let (mut db, now) = (self.worker.store.read().await?, Time::now());
        let (rulings, unread) = (db.rulings(&self.task.id).await?, db.unread(&self.task.id).await?);
        drop(db);
        let Some((approval, ruling)) = rulings.into_iter().find(|(approval, _)| approval.hash == hash) else {
            return Ok(Some(denied("its approval is gone")));
        };
        let why = match ruling {
            Some((Ruling::Approved, _)) => return self.record(Step::Approved).await.map(|()| None),
            Some(_) => return Ok(Some(denied("no approver allowed it"))),
            None if approval.expires_at <= now => "no approver allowed it in time",
            None if self.member_among(&unread).await? => "a new message came while it waited for an approver",
            None => return Ok(Some(Done::Wait(approval))),
        };
        // The step that records this lapses the approval.
        Ok(Some(denied(why)))
    }

    pub async fn member_among(&self, events: &[protocol::Heard]) -> Result<bool> {
        for heard in events.iter().filter(|heard| !heard.event.bot) {
            if self.worker.bus.all_members(std::slice::from_ref(heard), false).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The call stays pending. Says whether the task waits, which it does not if a ruling or a message has just come.
    pub async fn wait_for(&mut self, approval: &Approval) -> Result<bool> {
        let (mut tx, now) = (self.worker.store.begin().await?, Time::now());
        let mut unheard = false;
        if self.transcript.approval.as_ref().is_none_or(|(awaited, _)| *awaited != approval.hash) {
            unheard = !tx.unread(&self.task.id).await?.is_empty();
            self.append(&mut tx, Step::Awaits { hash: approval.hash.clone() }).await?;
            tx.await_approval(approval).await?;
            self.put_to_askers(&mut tx, approval).await?;
        }
        let waits = !unheard && tx.rulings(&self.task.id).await?.contains(&(approval.clone(), None));
        if waits {
            tx.wait(&self.task.lease(), approval.expires_at, now).await?;
        }
        tx.commit().await.map(|()| waits)
    }
}

fn mask_hides_code(text: &str) -> bool {
    let is_code = |part: &str| part.contains(|sign: char| sign.is_whitespace() || "`$;|&".contains(sign));
    protocol::secrets::find(text).into_iter().any(|place| is_code(&text[place]))
}

pub fn denied(why: &str) -> Done {
    Done::Result(format!("Not run: {why}. Do not try the same by other means."), Some(Mark::Nonsense))
}
