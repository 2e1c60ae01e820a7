//! Writes the choices for one report, with their notices, in one transaction.

use std::time::Duration;

use anyhow::{Context, Result};
use policies::phrases::Phrase;
use policies::{Policy, attention, links, mandate};
use protocol::{
    Body, Budget, Delivery, Fate, Heard, Kind, Listener, Notice, Outcome, Stage, State, Task, TaskId, Time,
    Verdict,
};
use store::{Claim, Tx};

use crate::RECENT;
use crate::decide::{Choice, Errand};

/// How long "I'm fixing it" stands. An assignment or a pull request stands as long as an ended task.
const WORD_STANDS: Duration = Duration::from_secs(3 * 86_400);
const MOST_EARLIER: i64 = 20;

pub struct Report<'a> {
    /// Never empty.
    pub events: &'a [Heard],
    pub errand: Errand,
    pub policy: Option<&'a Policy>,
    pub member: bool,
    pub budget: Budget,
}

/// What one choice comes to.
struct Effect {
    fate: Fate,
    notice: Option<Notice>,
    /// That of the task which it starts or adds to.
    title: Option<String>,
}

impl Effect {
    fn new(fate: Fate, notice: Option<Notice>) -> Self {
        Self { fate, notice, title: None }
    }

    fn reader(&self) -> Option<&TaskId> {
        self.fate.task.as_ref().filter(|_| self.fate.stage == Stage::Worker)
    }
}

impl Report<'_> {
    /// `choices` is never empty.
    pub async fn commit(&self, tx: &mut Tx, choices: Vec<Choice>, now: Time) -> Result<()> {
        let mut effects = Vec::new();
        for choice in choices {
            effects.push(self.apply(tx, choice, now).await?);
        }
        // A stranger's request that a policy then matched has had its answer.
        if self.errand == Errand::Request
            && !self.first().event.silent
            && let Some(notice) = one_notice(&effects)
        {
            tx.insert_notice(&notice, Delivery::Pending, now).await?;
        }
        insert_parts(tx, &effects).await?;
        effects.sort_by_key(|effect| (effect.reader().is_none(), effect.fate.task.is_none()));
        self.hand_over(tx, &effects, now).await
    }

    fn first(&self) -> &Heard {
        &self.events[0]
    }

    async fn apply(&self, tx: &mut Tx, choice: Choice, now: Time) -> Result<Effect> {
        let asker = Listener::of(self.first());
        let done = |verdict, reason| Fate {
            policy: self.first().fate.policy.clone(),
            ..Fate::done(verdict, reason)
        };
        Ok(match choice {
            Choice::Start { repo, title } => self.start(tx, &repo, &title, now).await?,
            Choice::Attach(id, why) => self.attach(tx, &id, &why).await?,
            Choice::Stop(id) => self.stop(tx, &id, now).await?,
            Choice::Leave(reason) => {
                self.remember_claim(tx, now).await?;
                Effect::new(done(Verdict::Claimed, reason), Some(Phrase::LeftAlone.notice(None, &asker)))
            }
            Choice::Claimed(reason) => Effect::new(done(Verdict::Claimed, reason), None),
            Choice::Ignore(reason) => Effect::new(done(Verdict::Ignored, reason), None),
            Choice::Reply(text) => Effect::new(
                Fate::done(Verdict::Answered, "it needed no task"),
                Some(Notice::new("reply", None, &asker, Kind::Answer, Body::text(text))),
            ),
            Choice::Lasting(change) => {
                let (reason, text) = change.apply(tx, asker.language, now).await?;
                let notice = Notice::new("reply", None, &asker, Kind::Answer, Body::text(text));
                Effect::new(Fate::done(Verdict::Answered, reason), Some(notice))
            }
            Choice::Overhear => {
                // Once per thread, so that a stranger or a bot cannot make Tomte repeat itself.
                let id = protocol::digest(format!("members only\n{}", asker.address.thread_key()));
                Effect::new(
                    Fate::at(Stage::Filter),
                    Some(Notice { id, ..Phrase::MembersOnly.notice(None, &asker) }),
                )
            }
            Choice::Refuse { reason, phrase } => {
                Effect::new(done(Verdict::Refused, reason), phrase.map(|phrase| phrase.notice(None, &asker)))
            }
            Choice::Unavailable(reason) => Effect::new(
                Fate::done(Verdict::Unavailable, reason),
                Some(Phrase::NotUnderstood.notice(None, &asker)),
            ),
        })
    }

    async fn start(&self, tx: &mut Tx, repo: &str, title: &str, now: Time) -> Result<Effect> {
        let event = &self.first().event;
        let mandate = match self.policy {
            Some(policy) => mandate::under_policy(policy, event, !self.member, repo, self.budget),
            None => mandate::for_request(event, repo, self.budget),
        };
        let task = Task::new(title, mandate, now);
        tx.insert_task(&task).await?;
        tracing::info!(task = %task.id, event = event.key(), "started");
        Ok(self.link(Stage::Worker, Verdict::Started, task, Some(Phrase::OnIt)))
    }

    async fn attach(&self, tx: &mut Tx, id: &TaskId, why: &str) -> Result<Effect> {
        let (event, task) = (&self.first().event, tx.task(id).await?.context("the task is gone")?);
        let anchor = event.follows().unwrap_or_default();
        let subscribes =
            tx.subscribers(std::slice::from_ref(&anchor)).await?.values().any(|owner| owner.id == *id);
        let shares = tx.sharing(&anchor).await?.iter().any(|owner| owner.id == *id);
        let reported_it = |heard: &Heard| {
            heard.fate.verdict == Some(Verdict::Started) && heard.event.account() == event.account()
        };
        let welcome = self.member
            || (matches!(self.errand, Errand::Remark(_))
                && tx.first_events_of(id, MOST_EARLIER).await?.iter().any(reported_it));
        // Private words limit what a task may say elsewhere, so they enter only on request.
        let visible = task.mandate.audience.may_reach(&event.audience);
        let fits = task.mandate.audience == event.audience || (event.addressed && visible);
        let mut effect = if task.state != State::Ended && (subscribes || shares || (welcome && fits)) {
            self.link(Stage::Worker, Verdict::Delivered, task, (!subscribes).then_some(Phrase::PassedOn))
        } else {
            self.link(Stage::Done, Verdict::Duplicate, task, visible.then_some(Phrase::AlreadyOnIt))
        };
        let quote = &effect.fate.reason;
        effect.fate.reason = if quote.is_empty() { why.to_owned() } else { format!("{quote} ({why})") };
        Ok(effect)
    }

    fn link(&self, stage: Stage, verdict: Verdict, task: Task, phrase: Option<Phrase>) -> Effect {
        let notice = phrase.map(|phrase| phrase.notice(Some(&task.id), &Listener::of(self.first())));
        let fate = Fate { stage, verdict: Some(verdict), task: Some(task.id), ..self.first().fate.clone() };
        Effect { fate, notice, title: Some(task.title) }
    }

    async fn stop(&self, tx: &mut Tx, id: &TaskId, now: Time) -> Result<Effect> {
        let (asker, request) = (Listener::of(self.first()), self.errand == Errand::Request);
        let task = tx.task(id).await?.context("the task is gone")?;
        let stopped = tx.stop(id, &format!("stopped by {}", self.first().event.author), now).await?;
        if stopped {
            let notices = attention::after_stop(&task, &tx.events_of(id).await?);
            // A "stop" with no mention gets no answer of its own.
            let answered =
                |notice: &Notice| request && asker.asked && notice.lane() == asker.address.thread_key();
            for notice in notices.iter().filter(|notice| !answered(notice)) {
                tx.insert_notice(notice, Delivery::Pending, now).await?;
            }
        }
        let phrase = if stopped || task.outcome == Some(Outcome::Stopped) {
            Phrase::Stopped
        } else {
            Phrase::AlreadyEnded
        };
        let verdict = if request { Verdict::Answered } else { Verdict::Claimed };
        Ok(Effect::new(Fate::done(verdict, format!("stop task {id}")), Some(phrase.notice(Some(id), &asker))))
    }

    async fn remember_claim(&self, tx: &mut Tx, now: Time) -> Result<()> {
        let heard = self.first().clone();
        // Whoever wrote an issue, only a member can have assigned it.
        let assigned = matches!(self.errand, Errand::Report(_));
        let stands = if assigned || !links::fixed_by(&heard.event).is_empty() { RECENT } else { WORD_STANDS };
        tx.insert_claim(&Claim { heard, member: self.member || assigned }, now + stands, now).await
    }

    /// Gives the report, and what was said before it in its thread, to its tasks. Those that read come first.
    async fn hand_over(&self, tx: &mut Tx, effects: &[Effect], now: Time) -> Result<()> {
        let readers: Vec<&TaskId> = effects.iter().filter_map(Effect::reader).collect();
        let fates: Vec<Fate> = effects.iter().map(|effect| effect.fate.clone()).collect();
        for heard in self.events {
            give(tx, heard, &fates, now).await?;
        }
        for anchor in self.events.iter().map(|heard| heard.event.anchor()) {
            let shared = !tx.sharing(&anchor).await?.is_empty();
            if shared || readers.len() > 1 {
                for task in &readers {
                    tx.share(&anchor, task).await?;
                }
            }
            match &readers[..] {
                _ if shared => {}
                [] => {}
                [task] => tx.adopt(&anchor, task, now).await?,
                tasks => {
                    let fates: Vec<Fate> = tasks.iter().copied().map(Fate::delivered).collect();
                    // What has not been judged yet will find its own task.
                    let earlier = tx.unclaimed(&anchor, MOST_EARLIER).await?;
                    for heard in
                        earlier.iter().filter(|heard| heard.fate.stage == Stage::Done && !heard.event.bot)
                    {
                        give(tx, heard, &fates, now).await?;
                    }
                }
            }
        }
        Ok(())
    }
}

async fn give(tx: &mut Tx, heard: &Heard, fates: &[Fate], now: Time) -> Result<()> {
    if tx.decide(heard, &fates[0], now).await? {
        for fate in fates[1..].iter().filter(|fate| fate.task.is_some()) {
            tx.decide_copy(heard, fate, now).await?;
        }
    }
    Ok(())
}

/// Notes, for each task that starts from a message with several requests, which are not its own.
async fn insert_parts(tx: &mut Tx, effects: &[Effect]) -> Result<()> {
    for effect in
        effects.iter().filter(|effect| effects.len() > 1 && effect.fate.verdict == Some(Verdict::Started))
    {
        let others = effects.iter().filter(|other| other.fate.task != effect.fate.task);
        let rest = others.map(|other| {
            other.title.as_ref().map_or("what needs no code".to_owned(), |title| format!("{title:?}"))
        });
        if let Some(task) = &effect.fate.task {
            tx.insert_part(task, &rest.collect::<Vec<_>>().join(", ")).await?;
        }
    }
    Ok(())
}

/// A message is acknowledged once, however many requests it holds.
fn one_notice(effects: &[Effect]) -> Option<Notice> {
    let said: Vec<(&Notice, &Effect)> =
        effects.iter().filter_map(|effect| Some((effect.notice.as_ref()?, effect))).collect();
    let (first, _) = *said.first()?;
    if said.len() == 1 {
        return Some(first.clone());
    }
    let line = |(notice, effect): &(&Notice, &Effect)| match (&notice.body, &effect.title) {
        (Body::Message { text, .. }, Some(title)) => format!("{title}: {text}"),
        (Body::Message { text, .. }, None) => text.clone(),
        (Body::PullRequest(_), _) => String::new(),
    };
    let kind = said.iter().map(|(notice, _)| notice.kind).find(|kind| *kind != Kind::Acknowledgement);
    let text = said.iter().map(line).collect::<Vec<_>>().join("\n");
    Some(Notice::new("reply", None, &first.to, kind.unwrap_or(Kind::Acknowledgement), Body::text(text)))
}
