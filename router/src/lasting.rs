//! What a member can ask of the router that outlasts the request: schedules, rules and facts.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use policies::schedule::runs::{self, Wish};
use policies::schedule::{Zone, wording};
use policies::{own_words, phrases};
use protocol::memory::{self, Kind, LONGEST_SHOWN, Memory, Readers};
use protocol::schedule::Scheduled;
use protocol::text::{Language, one_line};
use protocol::{Audience, Authority, Event, Time};
use store::Tx;

use crate::Router;
use crate::ask::Answer;
use crate::commit::Report;
use crate::decide::{Choice, Errand, Options, Row};

const MOST_FOUND: usize = 5;
/// Forgetting cannot be undone, so a stranger's words in the prompt must not be all that asks for it.
const FORGET: [&str; 2] = ["forget", "忘"];
/// A search may first have to load its model, and the pack alone serves most requests.
const LONGEST_SEARCH: Duration = Duration::from_secs(3);

/// What the model is shown besides tasks. It holds nothing that the event's audience may not see.
pub struct Known {
    now: Time,
    /// The team's.
    zone: Option<Zone>,
    /// Those of the event's thread first.
    schedules: Vec<Scheduled>,
    memories: Vec<Memory>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Schedule(Scheduled),
    Cancel(String),
    Resume(String),
    /// With those that it contradicts.
    Remember(Memory, Vec<Memory>),
    Forget(Vec<Memory>),
}

impl Router {
    pub(crate) async fn known(&self, report: &Report<'_>, options: &Options) -> Result<Known> {
        let event = &report.events[0].event;
        let audience = if report.member { event.audience.clone() } else { Audience::Public };
        let readers = Readers { audiences: vec![audience], repos: options.repos.clone() };
        let mut memories = self.store.read().await?.memory_pack(&readers).await?;
        let mut schedules = Vec::new();
        if options.errand == Errand::Request {
            let found = self.search(&event.text, readers).await;
            let found: Vec<_> = found.into_iter().filter(|found| !memories.contains(found)).collect();
            memories.extend(found);
            schedules = self.store.read().await?.schedules().await?;
            schedules.retain(|one| {
                one.request().is_some_and(|request| request.audience.may_reach(&event.audience))
                    && event.repo.as_ref().is_none_or(|repo| repo.eq_ignore_ascii_case(&one.repo))
            });
            schedules.sort_by_key(|one| one.request().is_none_or(|request| request.thread != event.thread));
        }
        Ok(Known { now: Time::now(), zone: self.attention.named_zone().map(Zone), schedules, memories })
    }

    /// Finds what a request contradicts or wants forgotten, where that is too old for the pack.
    async fn search(&self, text: &str, readers: Readers) -> Vec<Memory> {
        let (memories, text) = (self.memories.clone(), one_line(text, 500));
        let search = tokio::spawn(async move { memories.search(&text, Some(&readers), MOST_FOUND).await });
        let found = async { tokio::time::timeout(LONGEST_SEARCH, search).await?? };
        found.await.unwrap_or_else(|error: anyhow::Error| {
            tracing::warn!("routing goes on without a search of memory: {error:#}");
            Vec::new()
        })
    }
}

impl Known {
    /// An action that needs one of these rows is explained here, so that it costs nothing where there are none.
    pub fn render(&self, errand: &Errand) -> String {
        let mut text = memory::worded(&self.memories);
        if *errand != Errand::Request {
            return text;
        }
        if !self.memories.is_empty() {
            text += include_str!("memories.md");
        }
        if !self.schedules.is_empty() {
            text += include_str!("schedules.md");
            let shown = self.schedules.iter().take(wording::MOST_LISTED);
            text.extend(shown.map(|one| wording::line(Language::English, one) + "\n"));
        }
        let zone = self.zone.clone().unwrap_or_default();
        writeln!(text, "Now: {}", wording::moment(Language::English, &zone, self.now)).ok();
        text
    }

    /// `repo` is the repository that the answer names, or why there is none.
    pub fn check(
        &self,
        answer: &Answer,
        repo: Result<&String, String>,
        event: &Event,
        options: &Options,
    ) -> Result<Choice, String> {
        let (id, language) = (given(&answer.task).unwrap_or_default(), Language::of(&event.text));
        let words = || vouched_for(given(&answer.text).ok_or("\"text\" is empty")?, event, options);
        let schedule = || {
            let listed = self.schedules.iter().find(|one| one.id == id);
            listed.map(|one| one.id.clone()).ok_or_else(|| format!("no schedule {id:?} is listed"))
        };
        let change = match answer.action.as_str() {
            "schedules" => return Ok(Choice::Reply(wording::list(language, &self.schedules))),
            _ if event.bot => return Err("a bot may not ask for that".to_owned()),
            "schedule" => {
                let named = given(&answer.zone).map(str::parse).transpose()?;
                let Some(zone) = named.or_else(|| self.zone.clone()) else {
                    return Ok(Choice::Reply(wording::which_zone(language).to_owned()));
                };
                let when = given(&answer.when).ok_or("\"when\" is empty")?;
                let wish = Wish { when, zone, goal: &words()?, repo: repo? };
                Change::Schedule(runs::of_request(event, &wish, self.now)?)
            }
            "cancel" => Change::Cancel(schedule()?),
            "resume" => Change::Resume(schedule()?),
            "forget" if id.is_empty() => {
                return Err("set \"task\" to a listed memory's id, or reply".to_owned());
            }
            "forget" => {
                let (memories, own) = (self.listed(id)?, own_text(event).to_lowercase());
                let asked = FORGET.iter().any(|word| own.contains(word)) || names_all(event, &memories);
                if !asked && is_exposed(event, options) {
                    return Err(
                        "the sender did not say so: reply, and ask them to say `forget ID`".to_owned()
                    );
                }
                Change::Forget(memories)
            }
            action => {
                let kind = if action == "rule" { Kind::Instruction } else { Kind::Fact };
                let mut memory = Memory::said(event, kind, &words()?);
                if given(&answer.repo).is_some() {
                    memory.repo = Some(repo?.clone());
                }
                let older = self.listed(id)?;
                let is_open = matches!(event.audience, Audience::Public | Audience::Chat(_));
                if is_open && has_others_opening(event) && !names_all(event, &older) {
                    return Err("the sender named no such id, so leave \"task\" empty".to_owned());
                }
                Change::Remember(memory, older)
            }
        };
        Ok(Choice::Lasting(Box::new(change)))
    }

    fn listed(&self, ids: &str) -> Result<Vec<Memory>, String> {
        let find = |id: &str| {
            let memory = self.memories.iter().find(|memory| memory.id == id);
            memory.cloned().ok_or_else(|| format!("no memory {id:?} is listed"))
        };
        ids.split([' ', ',', '[', ']']).filter(|id| !id.is_empty()).map(find).collect()
    }
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn own_text(event: &Event) -> String {
    own_words::paragraphs(&event.text).join(" ")
}

fn names_all(event: &Event, memories: &[Memory]) -> bool {
    let own = own_text(event);
    memories.iter().all(|memory| own.contains(memory.id.as_str()))
}

fn has_others_opening(event: &Event) -> bool {
    event.opening.as_ref().is_some_and(|opening| opening.author != event.author)
}

/// The model may have read a stranger's words, or outsiders will read its own, which may name repositories.
fn is_exposed(event: &Event, options: &Options) -> bool {
    let is_open = |row: &Row| {
        row.task.as_ref().is_none_or(|task| {
            matches!(task.mandate.authority, Authority::Policy { stranger: true, .. })
                || matches!(task.mandate.audience, Audience::Public | Audience::Chat(_))
        })
    };
    own_text(event) != one_line(&event.text, usize::MAX)
        || has_others_opening(event)
        || options.rows.iter().any(is_open)
        || matches!(event.audience, Audience::Chat(_))
}

/// These words will carry a member's authority, so where the model is exposed they must be a quote.
fn vouched_for(proposed: &str, event: &Event, options: &Options) -> Result<String, String> {
    let words = if is_exposed(event, options) {
        own_words::around(proposed, &event.text).unwrap_or_else(|| own_text(event))
    } else {
        proposed.to_owned()
    };
    let words = Some(one_line(&words, LONGEST_SHOWN)).filter(|words| !words.is_empty());
    words.ok_or("the sender only quotes others: reply, and ask for their own words".to_owned())
}

impl Change {
    /// Gives the verdict's reason, and the one line that confirms it.
    pub async fn apply(self, tx: &mut Tx, language: Language, now: Time) -> Result<(String, String)> {
        Ok(match self {
            Self::Schedule(new) => {
                let all = tx.schedules().await?;
                if !runs::has_room(&new, &all) {
                    return Ok(("there are too many schedules".to_owned(), wording::no_room(language)));
                }
                // Asked for again, it must still wait for a run that has not ended.
                let same = all.into_iter().find(|old| old.id == new.id && old.paused.is_none());
                let new = Scheduled { task: same.and_then(|old| old.task), ..new };
                tx.put_schedule(&new).await?;
                (format!("it is schedule {}", new.id), wording::confirmed(language, &new))
            }
            Self::Cancel(id) => {
                tx.delete_schedule(&id).await?;
                (format!("cancel schedule {id}"), wording::cancelled(language, &id))
            }
            Self::Resume(id) => {
                let Some(mut scheduled) = tx.schedule(&id).await? else {
                    return Ok((format!("schedule {id} is gone"), wording::cancelled(language, &id)));
                };
                runs::resume(&mut scheduled, now);
                tx.put_schedule(&scheduled).await?;
                (format!("resume schedule {id}"), wording::confirmed(language, &scheduled))
            }
            Self::Remember(memory, older) => {
                let ids: Vec<String> = older.iter().map(|older| older.id.clone()).collect();
                tx.remember(&memory, &ids).await?;
                (format!("it is memory {}", memory.id), phrases::remembered(language, &memory, &older))
            }
            Self::Forget(memories) => {
                for memory in &memories {
                    tx.forget(&memory.key()).await?;
                }
                let line = phrases::forgotten(language, &memories);
                (phrases::forgotten(Language::English, &memories), line)
            }
        })
    }
}
