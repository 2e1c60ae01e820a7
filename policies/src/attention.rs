//! The attention gate: silence is the default.

mod digest;
mod enclosing;
mod settings;
#[cfg(test)]
mod tests;
mod wording;

use protocol::{Body, Heard, Kind, Listener, Notice, Outcome, Source, State, Task, Time};

pub use self::digest::{Deferred, Release, Released, release};
pub use self::enclosing::enclose;
pub use self::settings::Settings;
pub use self::wording::{shorten, undelivered};
use crate::phrases::Phrase;

/// The reason of every notice that waits for nothing but the end of quiet hours.
pub const QUIET_HOURS: &str = "quiet hours";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Send,
    Withhold(&'static str),
    /// Until when, and why.
    Defer(Time, &'static str),
}

/// What the gate needs to know around one notice.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub task: Option<Task>,
    /// When the message that it answers was written.
    pub asked_at: Time,
    /// The last notice that was sent to its thread.
    pub previous: Option<Notice>,
    /// The notices that wait behind it in its thread.
    pub behind: Vec<Notice>,
    /// Its thread has had as many messages in a day as its connector allows, which looks like a loop.
    pub flooded: bool,
    /// Unasked messages to its chat today.
    pub to_chat: i64,
    /// Unasked messages to its person today, in any chat.
    pub to_person: i64,
}

pub fn decide(notice: &Notice, settings: &Settings, situation: &Situation, now: Time) -> Decision {
    if matches!(notice.body, Body::PullRequest(_)) {
        return Decision::Send;
    }
    if let Some(why) = objection(notice, situation) {
        return Decision::Withhold(why);
    }
    if let Some(why) = spent_budget(notice, settings, situation) {
        return Decision::Defer(settings.next_open(settings.tomorrow(now)), why);
    }
    let open = settings.next_open(now);
    let still_there = notice.to.asked && now.since(situation.asked_at) <= settings.recent;
    match notice.kind {
        _ if open == now || still_there => Decision::Send,
        Kind::Acknowledgement => Decision::Withhold("too late to acknowledge during quiet hours"),
        _ => Decision::Defer(open, QUIET_HOURS),
    }
}

/// Whoever asked gets an answer of any kind. Everyone else hears only of a result.
pub fn allows(kind: Kind, listener: &Listener) -> bool {
    listener.asked || kind == Kind::Result
}

/// Whether it draws on the daily budgets.
pub fn counts(notice: &Notice) -> bool {
    !notice.to.asked && !notice.is_digest() && matches!(notice.body, Body::Message { .. })
}

/// For whoever is still waiting on a task that was stopped. Once there is a result, nobody is.
pub fn after_stop(task: &Task, events: &[Heard]) -> Vec<Notice> {
    let askers = Listener::of_task(task, events)
        .into_iter()
        .filter(|listener| listener.asked && task.result.is_none());
    askers.map(|asker| Phrase::Stopped.notice(Some(&task.id), &asker)).collect()
}

/// Why the message should never go, if it should not.
fn objection(notice: &Notice, situation: &Situation) -> Option<&'static str> {
    if !allows(notice.kind, &notice.to) {
        Some("nobody there asked")
    } else if situation.flooded && !notice.is_digest() {
        Some("too much was said in this thread today")
    } else if situation.behind.iter().any(|later| overtakes(later, notice)) {
        Some("the answer was ready first")
    } else if situation.previous.as_ref().is_some_and(|previous| repeats(notice, previous)) {
        Some("the same was just said there")
    } else {
        staleness(notice, situation.task.as_ref()?)
    }
}

/// The event API pings nobody and its callers are programs, so what they read never depends on a race.
fn overtakes(later: &Notice, notice: &Notice) -> bool {
    let same_request =
        later.to.address == notice.to.address || (later.task.is_some() && later.task == notice.task);
    // An acknowledgement with no task says that routing is delayed, which any later word disproves.
    let says_more = later.kind != Kind::Acknowledgement || notice.task.is_none();
    notice.kind == Kind::Acknowledgement
        && notice.to.address.source != Source::Web
        && later.to.asked
        && same_request
        && says_more
}

fn repeats(notice: &Notice, previous: &Notice) -> bool {
    let asked_again = notice.to.asked && notice.to.address != previous.to.address;
    notice.body == previous.body && notice.enclosure == previous.enclosure && !asked_again
}

fn staleness(notice: &Notice, task: &Task) -> Option<&'static str> {
    match task.outcome {
        _ if notice.kind == Kind::Question && task.state == State::Ended => {
            Some("its task needs no answer now")
        }
        _ if notice.to.asked => None,
        Some(Outcome::Stopped) => Some("its task was stopped"),
        Some(Outcome::Merged) => Some("its pull request was merged"),
        Some(Outcome::Closed) => Some("its pull request was closed"),
        _ => None,
    }
}

fn spent_budget(notice: &Notice, settings: &Settings, situation: &Situation) -> Option<&'static str> {
    if !counts(notice) {
        None
    } else if situation.to_chat >= settings.per_chat.into() {
        Some("this chat's daily budget is spent")
    } else {
        (situation.to_person >= settings.per_person.into()).then_some("this person's daily budget is spent")
    }
}
