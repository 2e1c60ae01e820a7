//! The morning briefing: who has it when, what is worth telling, and its words.

mod switch;
pub mod triage;
mod wording;

use std::time::Duration;

use protocol::briefing::Subscription;
use protocol::meeting::Change;
use protocol::{Audience, Person, Time};

pub use self::switch::{Switch, Switched};
pub use self::wording::{Morning, interruption, meeting_news, nothing, subject};
use crate::schedule::{Schedule, Zone};
use crate::{Mode, Policy, attention};

pub const BUILT_IN: &str = include_str!("../../briefing.md");
/// News of a meeting interrupts only if the meeting is, or was, this near.
const SOON: Duration = Duration::from_secs(3 * 3600);

/// The policy in force, unless it is off: a briefing is asked for, like any request. A folder that has none gets the built-in one.
pub fn policy(policies: &[Policy]) -> Option<Policy> {
    let own = policies.iter().find(|policy| policy.is_briefing()).cloned();
    own.or_else(|| Policy::parse("briefing", BUILT_IN).ok()).filter(|policy| policy.mode != Mode::Off)
}

/// The policy's days, at the person's own time and in their own zone. Nothing, if nobody has named a zone.
pub fn schedule(
    policy: &Policy,
    subscription: &Subscription,
    team: &attention::Settings,
) -> Option<Schedule> {
    let own = subscription.timezone.as_ref().and_then(|name| name.parse().ok());
    let timezone = own.or_else(|| policy.timezone.clone()).or_else(|| team.named_zone().map(Zone))?;
    let usual = policy.schedule.clone()?;
    let Some((hour, minute)) = subscription.clock else { return Some(Schedule { cron: usual, timezone }) };
    let written = usual.to_string();
    let days = written.split_whitespace().skip(2).collect::<Vec<_>>().join(" ");
    // `@daily` has no fields to keep.
    let days = if days.is_empty() { "* * *" } else { &days };
    Some(Schedule { cron: format!("{minute} {hour} {days}").parse().ok()?, timezone })
}

/// The subscription, waiting for the schedule's next occurrence.
pub fn planned(subscription: &Subscription, schedule: &Schedule, now: Time) -> Subscription {
    Subscription {
        due_at: schedule.next_after(now).unwrap_or(Time(i64::MAX)),
        schedule: name(schedule),
        ..subscription.clone()
    }
}

/// Whether `due_at` came from another schedule than this.
pub fn is_outdated(subscription: &Subscription, schedule: &Schedule) -> bool {
    subscription.schedule != name(schedule)
}

fn name(schedule: &Schedule) -> String {
    format!("{} {}", schedule.cron, schedule.timezone)
}

/// Whether this person may be told what was said before `audience`. Who sits in a guests' chat is not known.
pub fn may_see(person: &Person, audience: &Audience) -> bool {
    match audience {
        Audience::Public | Audience::Team => true,
        Audience::Chat(_) => false,
        Audience::Person(author) => person
            .accounts
            .iter()
            .filter_map(|account| account.split_once(':'))
            .any(|(source, own)| ["feishu", "mail"].contains(&source) && own.eq_ignore_ascii_case(author)),
    }
}

pub fn is_urgent(change: &Change, now: Time) -> bool {
    let mut times = [Some(&change.meeting), change.was.as_ref()].into_iter().flatten();
    times.any(|meeting| meeting.days.is_none() && (now..now + SOON).contains(&meeting.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_sees_their_own_chats_and_nobody_elses() {
        let accounts = vec!["feishu:ou_1".to_owned(), "github:ou_2".to_owned()];
        let person = Person { name: "ou_3".into(), approver: true, accounts };
        let sees = |author: &str| may_see(&person, &Audience::Person(author.into()));
        assert_eq!(["OU_1", "ou_2", "ou_3"].map(sees), [true, false, false]);
        assert!(!may_see(&person, &Audience::Chat("ou_1".into())));
    }
}
