//! What counts as a fault, and the words for it. They hold names from the configuration and task ids,
//! never a message, a title or a service's own words.

use std::time::Duration;

use anyhow::Result;
use protocol::sources::Condition;
use protocol::text::one_line;
use protocol::{Queue, Time};
use store::{FailingModel, Store};

use super::Settings;
use super::decide::{Sign, Signs};

/// Longer than the longest wait that a provider can ask for.
const FAILURES_COUNT_FOR: Duration = Duration::from_secs(65 * 60);
const FEWEST_FAILURES: i64 = 3;
/// Work that asks a model is still undone while the model thinks.
const LONGEST_THOUGHT: Duration = Duration::from_secs(30 * 60);
pub const CONNECTOR: &str = "connector:";

/// `None` for what could not be asked.
pub struct Facts {
    pub record: Option<Record>,
    pub condition: Option<Condition>,
    pub writable: bool,
}

#[derive(Default)]
pub struct Record {
    paused: bool,
    undone: Vec<(Queue, Time)>,
    working: bool,
    failing_lanes: Vec<String>,
    failing_models: Vec<FailingModel>,
    postponed_unasked: bool,
    stalls: Vec<String>,
    blocked: Vec<String>,
}

impl Record {
    pub async fn read(store: &Store, hiccup: Duration, now: Time) -> Result<Self> {
        let mut db = store.read().await?;
        Ok(Self {
            paused: db.paused().await?,
            undone: db.undone_since(now - hiccup).await?,
            working: !db.leases().await?.is_empty(),
            failing_lanes: db.failing_lanes().await?,
            failing_models: db.failing_models(now - FAILURES_COUNT_FOR).await?,
            postponed_unasked: db.postponed_unasked().await?,
            stalls: db.stalls().await?,
            blocked: db.blocked().await?,
        })
    }
}

pub fn of(facts: &Facts, settings: &Settings, now: Time) -> Signs {
    let mut signs = Signs::default();
    if !facts.writable || facts.record.is_none() {
        signs.add(
            "store",
            false,
            "The database does not answer or takes no writes, so nothing is heard or done.",
        );
    }
    match &facts.condition {
        Some(condition) => signs.connectors(condition),
        None => signs.unknown.extend([CONNECTOR, "policy:"].map(str::to_owned)),
    }
    let Some(record) = &facts.record else {
        signs.unknown.push(String::new());
        return signs;
    };
    for id in &record.blocked {
        signs.add(
            &format!("task:{id}"),
            true,
            &format!("Task {id} is blocked. `tomte task show {id}` says why."),
        );
    }
    if record.paused {
        signs.unknown.extend(["outbox", "model:", "budget"].map(str::to_owned));
        signs.unknown.extend(record.failing_lanes.iter().map(|lane| sending(lane).0));
    } else {
        signs.outbox(record, facts.condition.is_some(), now);
        signs.models(record, settings.after);
        signs.budget(record);
    }
    signs
}

impl Signs {
    /// The first sign of a subject stands for all.
    fn add(&mut self, subject: &str, certain: bool, text: &str) {
        let text = one_line(&protocol::secrets::mask(text), 300);
        self.seen.entry(subject.to_owned()).or_insert(Sign { text, certain });
    }

    fn connectors(&mut self, condition: &Condition) {
        for (source, parts) in &condition.deaf {
            let text = format!(
                "The {source} connector cannot hear ({}). `tomte status` says why.",
                parts.join(", ")
            );
            self.add(&format!("{CONNECTOR}{source}"), false, &text);
        }
        self.unknown.extend(condition.unverified.iter().map(|source| format!("{CONNECTOR}{source}")));
        for name in &condition.broken_policies {
            let text = format!("The policy {name} cannot be read. `tomte policies` says why.");
            self.add(&format!("policy:{name}"), false, &text);
        }
    }

    fn outbox(&mut self, record: &Record, bus_works: bool, now: Time) {
        let is_stuck = |&(queue, due_at): &(Queue, Time)| match queue {
            Queue::Run | Queue::Unprompted => !record.working,
            Queue::Complete | Queue::Route | Queue::Overheard => {
                now.since(due_at) >= LONGEST_THOUGHT || !bus_works
            }
            Queue::Nudge | Queue::Send => true,
        };
        if record.undone.iter().any(is_stuck) {
            self.add("outbox", false, "Work is due and nothing takes it. The log says why.");
        }
        for (subject, text) in record.failing_lanes.iter().map(|lane| sending(lane)) {
            self.add(&subject, false, &text);
        }
    }

    fn models(&mut self, record: &Record, hiccup: Duration) {
        for FailingModel { name, calls, first, last } in &record.failing_models {
            let (subject, refusal) = (format!("model:{name}"), format!("model {name}: HTTP 401"));
            if record.stalls.iter().any(|why| why.contains(&refusal)) {
                self.add(&subject, true, &format!("The model {name} rejects its key. Work waits."));
            } else if *calls >= FEWEST_FAILURES && last.since(*first) >= hiccup {
                let text = format!("The model {name} is down or rejects its key. The log says which.");
                self.add(&subject, true, &text);
            } else {
                self.unknown.push(subject);
            }
        }
    }

    /// A call that the budget forbids leaves no usage, so it shows only in the work that waits.
    fn budget(&mut self, record: &Record) {
        let names_a_limit = |why: &String| !why.contains("HTTP ") && why.contains("limits.");
        let messages_wait = record.postponed_unasked && record.failing_models.is_empty();
        let tasks_wait = record.stalls.iter().any(names_a_limit);
        if tasks_wait || messages_wait {
            self.add(
                "budget",
                tasks_wait,
                "A daily budget is spent. Work waits for tomorrow, or for higher `[limits]`.",
            );
        }
    }
}

/// The subject and the text for a lane that keeps failing.
fn sending(lane: &str) -> (String, String) {
    match lane.split(':').next().unwrap_or_default() {
        "change" => {
            ("publishing".to_owned(), "A proved change cannot be published. The log says why.".to_owned())
        }
        source => (
            format!("{CONNECTOR}{source}"),
            format!("The {source} connector cannot send. `tomte status` says why."),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    fn check(record: Record) -> Vec<String> {
        let facts = Facts { record: Some(record), condition: Some(Condition::default()), writable: true };
        of(&facts, &Settings::default(), Time(60 * MINUTE)).seen.into_keys().collect()
    }

    fn undone(queue: Queue, minutes: i64) -> Record {
        Record { undone: vec![(queue, Time((60 - minutes) * MINUTE))], ..Record::default() }
    }

    #[test]
    fn waiting_for_a_slot_a_thought_or_the_end_of_a_pause_is_not_being_stuck() {
        assert!(check(Record { working: true, ..undone(Queue::Run, 50) }).is_empty());
        assert!(check(Record { paused: true, ..undone(Queue::Send, 50) }).is_empty());
        assert!(check(undone(Queue::Route, 10)).is_empty());
        for stuck in [undone(Queue::Run, 3), undone(Queue::Send, 3), undone(Queue::Route, 40)] {
            assert_eq!(check(stuck), ["outbox"]);
        }
    }

    #[test]
    fn a_burst_of_failed_calls_is_a_hiccup_and_never_a_spent_budget() {
        let failing = |calls, minutes| Record {
            failing_models: vec![FailingModel {
                name: "m".into(),
                calls,
                first: Time(0),
                last: Time(minutes * MINUTE),
            }],
            postponed_unasked: true,
            ..Record::default()
        };
        assert!(check(failing(500, 1)).is_empty() && check(failing(2, 30)).is_empty());
        assert_eq!(check(failing(3, 2)), ["model:m"]);
    }
}
