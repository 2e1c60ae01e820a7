//! What each task and claim is about, read once and kept in memory. SQL can always fill it again.

mod vectors;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use policies::links;
use protocol::text::{clip, one_line};
use protocol::{Event, Source, Task, Verdict};
use recall::{Embedder, Index, Text, Vector};
use store::{Claim, Db, Store};

use self::vectors::Vectors;
use crate::trace;

/// The most that search ranks for the model.
pub const MOST_CANDIDATES: usize = 10;
const MOST_BY_RARE_WORDS: usize = 2;
const MOST_MESSAGES: usize = 10;
const LONGEST_SEARCHED: usize = 4000;
const LONGEST_READ: usize = 40_000;
/// How long a decision waits for the vectors of tasks. Those still missing compete by keywords.
const VECTORS_WAIT: Duration = Duration::from_secs(1);
/// A duplicate is about as likely to be of the last ten reports as of the ninety before them.
const AGAINST_AGE: f32 = 0.5;

/// What some messages give away about their bug.
#[derive(Debug, Default)]
pub struct Clues {
    text: Text,
    vector: Option<Vector>,
    /// The issues that it is, for certain.
    issues: Vec<String>,
    mentions: Vec<String>,
    traces: Vec<String>,
    /// Where it was first heard, and how it began there.
    pub(crate) place: String,
    pub(crate) excerpt: String,
}

impl Clues {
    /// `only_repo` gives a bare issue number its meaning in a chat.
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>, only_repo: Option<&str>) -> Self {
        let mut clues = Self::default();
        for (number, event) in events.into_iter().take(MOST_MESSAGES).enumerate() {
            let (text, repo) = (clip(event.text.trim(), LONGEST_READ), event.repo.as_deref().or(only_repo));
            let mut body = &*text;
            if number == 0 {
                let opening = event.opening.as_ref().map_or("", |opening| &opening.text);
                let (title, rest) = text.split_once('\n').unwrap_or((body, ""));
                clues.text = Text {
                    title: clip(title, LONGEST_SEARCHED).into(),
                    body: clip(opening, LONGEST_SEARCHED).into(),
                    ..Text::default()
                };
                clues.excerpt = one_line(&format!("{} {opening}", one_line(&text, 300)), 400);
                clues.place.clone_from(&event.place);
                body = rest;
            }
            clues.text.body.extend(["\n", &clip(body, LONGEST_SEARCHED)]);
            let fixed = links::fixed_by(event);
            if fixed.is_empty() && event.address().source == Source::Github {
                clues.issues.extend(links::same_as(&event.thread, None));
            }
            clues.issues.extend(fixed.into_iter().chain(links::same_as(&text, repo)));
            clues.mentions.extend(links::mentioned(&text, repo));
            clues.traces.extend(trace::fingerprint(&text));
        }
        clues
    }

    /// Why the two are one bug, if that is certain.
    pub fn same_as(&self, other: &Self) -> Option<String> {
        let trace = self.traces.iter().any(|trace| other.traces.contains(trace));
        self.same_issue(other).or_else(|| trace.then(|| "the same stack trace".to_owned()))
    }

    pub(crate) fn same_issue(&self, other: &Self) -> Option<String> {
        self.issues.iter().find(|issue| other.issues.contains(issue)).map(|issue| format!("both are {issue}"))
    }

    fn is_linked_to(&self, other: &Self) -> bool {
        // A bare number could be in any repository.
        let names = |a: &Self, b: &Self| {
            a.mentions.iter().any(|link| {
                b.issues.iter().any(|issue| issue == link || (link.starts_with('#') && issue.ends_with(link)))
            })
        };
        self.same_as(other).is_some() || names(self, other) || names(other, self)
    }
}

/// Its keys are the ids of tasks and claims.
#[derive(Default)]
pub struct Catalog {
    index: Index<String>,
    vectors: Vectors,
    clues: HashMap<String, Clues>,
    /// Each task's result when it was read.
    results: HashMap<String, Option<String>>,
}

impl Catalog {
    pub fn add(&mut self, id: &str, mut clues: Clues) {
        let text = std::mem::take(&mut clues.text);
        self.index.add(id.to_owned(), &text);
        self.vectors.want(id, text.passage());
        self.clues.insert(id.to_owned(), clues);
    }

    pub fn get(&self, id: &str) -> Option<&Clues> {
        self.clues.get(id)
    }

    /// Lets `report` be compared by meaning, as far as that is ready within a moment. While all that it
    /// holds can be candidates there is nothing to search, and so no model is loaded.
    pub async fn embed(&mut self, report: &mut Clues, embedder: &Embedder, store: &Store) {
        let is_needed = self.clues.len() > MOST_CANDIDATES;
        self.vectors.start(embedder, store, is_needed);
        report.vector = if is_needed { embedder.query(&report.text).await } else { None };
        if report.vector.is_some() {
            tokio::time::timeout(VECTORS_WAIT, self.finish_embedding()).await.ok();
        }
    }

    /// Takes in vectors until the work that [`Self::embed`] started has ended.
    pub async fn finish_embedding(&mut self) {
        while let Some((id, vector)) = self.vectors.next().await {
            self.index.set_vector(&id, &vector);
        }
    }

    /// The likeliest of `among`, which has the newest first: what is linked, then `favoured`, then what search
    /// finds. Any room that is left goes to the first of the rest, which may be in another language.
    pub fn candidates<'a>(&self, report: &Clues, among: &[&'a str], favoured: &[&str]) -> Vec<&'a str> {
        let ages: HashMap<&'a str, u32> = among.iter().copied().zip(1..).collect();
        let linked =
            among.iter().copied().filter(|id| self.get(id).is_some_and(|known| known.is_linked_to(report)));
        let odds = |id: &String| ages.get(id.as_str()).map(|&age| -AGAINST_AGE * (age as f32).ln());
        let found = self.index.search_with_odds(&report.text, report.vector.as_ref(), MOST_CANDIDATES, odds);
        let named = favoured.iter().copied().chain(found.into_iter().map(String::as_str));
        let mut seen = HashSet::new();
        let ranked = linked
            .chain(named.filter_map(|id| ages.get_key_value(id).map(|(id, _)| *id)))
            .chain(among.iter().copied());
        ranked.filter(|id| seen.insert(*id)).take(MOST_CANDIDATES).collect()
    }

    /// The candidates, and a few more that share a rare word with the report. Where dozens of reports follow one
    /// template, its words and their age can outweigh the one name that tells them apart.
    pub(crate) fn offered<'a>(&self, report: &Clues, among: &[&'a str], favoured: &[&str]) -> Vec<&'a str> {
        let likeliest = self.candidates(report, among, favoured);
        let rare = self.index.by_rare_words(&report.text).into_iter();
        let rare = rare.filter_map(|id| among.iter().copied().find(|known| known == id));
        let more: Vec<_> = rare.filter(|id| !likeliest.contains(id)).take(MOST_BY_RARE_WORDS).collect();
        [likeliest, more].concat()
    }

    /// So that it is read again, with what has been added to it.
    pub(crate) fn forget(&mut self, id: &str) {
        self.index.remove(&id.to_owned());
        self.vectors.forget(id);
        self.clues.remove(id);
        self.results.remove(id);
    }

    /// Makes it hold exactly these, reading only what is new.
    pub(crate) async fn update(
        &mut self,
        db: &mut Db,
        tasks: &[Task],
        claims: &[Claim],
        only_repo: Option<&str>,
    ) -> Result<()> {
        let wanted: HashSet<String> =
            tasks.iter().map(|task| task.id.to_string()).chain(claims.iter().map(claim_id)).collect();
        let gone: Vec<String> = self.clues.keys().filter(|id| !wanted.contains(*id)).cloned().collect();
        gone.iter().for_each(|id| self.forget(id));
        for task in tasks {
            if self.results.get(task.id.as_str()) != Some(&task.result) {
                self.add(task.id.as_str(), clues_of(db, task, only_repo).await?);
                self.results.insert(task.id.to_string(), task.result.clone());
            }
        }
        for claim in claims {
            if self.get(&claim_id(claim)).is_none() {
                self.add(&claim_id(claim), Clues::of([&claim.heard.event], only_repo));
            }
        }
        Ok(())
    }
}

pub(crate) fn claim_id(claim: &Claim) -> String {
    format!("claim-{}", claim.heard.seq)
}

async fn clues_of(db: &mut Db, task: &Task, only_repo: Option<&str>) -> Result<Clues> {
    let mut events = db.first_events_of(&task.id, 3 * MOST_MESSAGES as i64).await?;
    let started = |heard: &protocol::Heard| heard.fate.verdict == Some(Verdict::Started);
    events.retain(|heard| started(heard) || !heard.event.bot);
    // The excerpt comes from the first, which must be one that the task's audience has read.
    events.sort_by_key(|heard| !started(heard));
    let mut clues = Clues::of(events.iter().map(|heard| &heard.event), only_repo);
    if !events.first().is_some_and(started) {
        clues.excerpt.clear();
    }
    if !task.mandate.is_unprompted() {
        clues.text.title.extend([" ", &task.title]);
    }
    clues.issues.extend(task.result.iter().flat_map(|link| links::mentioned(link, None)));
    Ok(clues)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_task_with_the_same_rare_name_is_offered_among_many_from_one_template() {
        let clues = |text: String| Clues::of([&Event { text, ..Event::default() }], None);
        let (mut catalog, ids) = (Catalog::default(), Vec::from_iter((10..110).map(|n| n.to_string())));
        for (age, id) in ids.iter().enumerate() {
            let text = match age {
                99 => "I see that basket.mean gives 1".to_owned(),
                _ if age % 5 == 0 => format!("Odd result\n\nFor me module{id}.mean rounds down."),
                _ => format!("I see that module{id}.mean gives 1"),
            };
            catalog.add(id, clues(text));
        }
        let among: Vec<_> = ids.iter().map(String::as_str).collect();
        let report = clues("Odd result\n\nFor me basket.mean rounds down.".to_owned());
        assert_eq!(catalog.offered(&report, &among, &[])[MOST_CANDIDATES..], ["109"]);
    }
}
