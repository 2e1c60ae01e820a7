//! The life of a stored schedule: how it begins, when it runs, and when it stops spending.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use protocol::schedule::{Owner, Pause, Scheduled, TARGET};
use protocol::secrets::mask;
use protocol::text::{clip, one_line};
use protocol::{Event, Opening, Outcome, State, Task, TaskId, Time, Trust, digest};

use super::{Schedule, Zone, wording};
use crate::{Mode, Policy};

pub const MOST_FAILURES: u32 = 3;
pub const MOST_UNATTENDED: u32 = 50;
pub const MOST_OF_A_MEMBER: usize = 20;
const MOST_IN_ALL: usize = 1000;
/// A clock that goes back by more than this was wrong, and what it planned is planned again.
pub const WRONG_CLOCK: Duration = Duration::from_secs(7 * 86_400);
/// The chat of the event API that holds the runs of policies.
const CHAT: &str = "schedules";
const FURTHEST: Duration = Duration::from_secs(366 * 86_400);
const LONGEST_KEPT: usize = 4000;

/// What a member asked for, as a model put it.
pub struct Wish<'a> {
    /// A crontab's fields, or one local time.
    pub when: &'a str,
    pub zone: Zone,
    pub goal: &'a str,
    pub repo: &'a str,
}

/// The same wish in the same thread has the same id, so asking twice makes one schedule.
pub fn of_request(request: &Event, wish: &Wish<'_>, now: Time) -> Result<Scheduled, String> {
    let (cron, next_at) = match wish.when.trim().parse::<DateTime>() {
        Ok(local) => {
            let ahead = wish.zone.moment(local).filter(|at| *at > now && *at <= now + FURTHEST);
            (None, ahead.ok_or("a single run must be in the future, and within a year")?)
        }
        Err(_) => {
            let schedule = Schedule { cron: wish.when.parse()?, timezone: wish.zone.clone() };
            (Some(schedule.cron.to_string()), schedule.next_after(now).ok_or("it never fires again")?)
        }
    };
    let (goal, timezone) = (mask(wish.goal).into_owned(), wish.zone.to_string());
    let when = cron.clone().unwrap_or(next_at.0.to_string());
    let same = (request.address().thread_key(), request.account(), when, &timezone, wish.repo, &goal);
    // A run is no report of its own, so it always has an opening, and its pull request closes no issue.
    let Opening { author, text } = request
        .opening
        .clone()
        .unwrap_or_else(|| Opening { author: request.author.clone(), text: request.text.clone() });
    let request = Box::new(Event {
        text: clip(&request.text, LONGEST_KEPT).into_owned(),
        opening: Some(Opening { author, text: clip(&text, LONGEST_KEPT).into_owned() }),
        attachments: Vec::new(),
        ..request.clone()
    });
    Ok(Scheduled {
        id: id_of(&format!("{same:?}")),
        owner: Owner::Member { request },
        goal,
        repo: wish.repo.to_owned(),
        cron,
        timezone,
        next_at: Some(next_at),
        planned_at: now,
        paused: None,
        task: None,
        failures: 0,
        runs: 0,
    })
}

pub fn has_room(new: &Scheduled, all: &[Scheduled]) -> bool {
    let owner = |schedule: &Scheduled| schedule.request().map(Event::account);
    let others = all.iter().filter(|other| other.id != new.id);
    others.clone().count() < MOST_IN_ALL
        && others.filter(|other| owner(other) == owner(new)).count() < MOST_OF_A_MEMBER
}

/// What should be stored for a policy, given what is. A new or changed schedule owes nothing for the past.
pub fn of_policy(
    policy: &Policy,
    team: Option<TimeZone>,
    repos: &[&str],
    stored: &[Scheduled],
    now: Time,
) -> Option<Scheduled> {
    let cron = policy.schedule.as_ref().filter(|_| policy.mode != Mode::Off && !policy.is_briefing())?;
    let is_meant = |repo: &&&str| {
        policy.repo.as_ref().map_or(repos.len() == 1, |named| named.trim().eq_ignore_ascii_case(repo))
    };
    let (schedule, repo) = (policy.schedule_in(team), repos.iter().find(is_meant));
    let paused =
        schedule.is_none().then_some(Pause::NoZone).or(repo.is_none().then_some(Pause::NoRepository));
    let fresh = Scheduled {
        id: id_of(&policy.name),
        owner: Owner::Policy { name: policy.name.clone(), version: policy.version.clone() },
        goal: one_line(&policy.instructions, 200),
        repo: repo.map(ToString::to_string).unwrap_or_default(),
        cron: Some(cron.to_string()),
        timezone: schedule.as_ref().map(|schedule| schedule.timezone.to_string()).unwrap_or_default(),
        next_at: schedule.filter(|_| paused.is_none()).and_then(|schedule| schedule.next_after(now)),
        planned_at: now,
        paused,
        task: None,
        failures: 0,
        runs: 0,
    };
    let Some(old) = stored.iter().find(|old| old.id == fresh.id) else { return Some(fresh) };
    let same_times = (&old.cron, &old.timezone, &old.repo) == (&fresh.cron, &fresh.timezone, &fresh.repo);
    Some(match old.paused {
        _ if same_times && old.owner == fresh.owner => old.clone(),
        Some(_) => fresh,
        None if same_times => {
            Scheduled { next_at: old.next_at, planned_at: old.planned_at, task: old.task.clone(), ..fresh }
        }
        None => Scheduled { task: old.task.clone(), ..fresh },
    })
}

fn id_of(text: &str) -> String {
    digest(text)[..8].to_owned()
}

fn times(scheduled: &Scheduled) -> Option<Schedule> {
    Schedule::parse(scheduled.cron.as_ref()?, &scheduled.timezone).ok()
}

/// Moves a schedule past `now`, and gives the occurrence that is due: of several, the latest.
pub fn advance(scheduled: &mut Scheduled, now: Time) -> Option<Time> {
    let (next, times) = (scheduled.next_at?, times(scheduled));
    if next > now && scheduled.planned_at <= now + WRONG_CLOCK {
        return None;
    }
    scheduled.planned_at = now;
    scheduled.next_at = match &times {
        Some(times) => times.next_after(now),
        None => Some(next).filter(|next| *next > now),
    };
    (next <= now).then(|| times.and_then(|times| times.latest_between(next, now)).unwrap_or(next))
}

/// What becomes of an occurrence.
#[derive(Debug, PartialEq)]
pub enum Turn {
    Run,
    /// This run of it has not ended.
    Skip(TaskId),
    Pause(Pause),
}

/// A schedule's latest run.
pub struct Latest {
    pub task: Task,
    /// Something that it said could not be sent.
    pub unheard: bool,
}

/// `hindrance` is what has changed around the schedule, if that forbids a run.
pub fn turn(scheduled: &Scheduled, latest: Option<&Latest>, hindrance: Option<Pause>) -> Turn {
    let (failures, runs) = tally(scheduled, latest);
    match (latest, hindrance) {
        (Some(Latest { task, .. }), _) if task.state != State::Ended => Turn::Skip(task.id.clone()),
        (_, Some(why)) => Turn::Pause(why),
        _ if failures >= MOST_FAILURES => Turn::Pause(Pause::Failing),
        // A policy has the daily limits of unprompted work instead.
        _ if runs >= MOST_UNATTENDED && scheduled.request().is_some() => Turn::Pause(Pause::Unattended),
        _ => Turn::Run,
    }
}

pub fn started(scheduled: &mut Scheduled, latest: Option<&Latest>, task: &TaskId) {
    let (failures, runs) = tally(scheduled, latest);
    (scheduled.failures, scheduled.runs) = (failures, runs.saturating_add(1));
    scheduled.task = Some(task.clone());
}

/// Its failures and its unattended runs, with the latest run.
fn tally(scheduled: &Scheduled, latest: Option<&Latest>) -> (u32, u32) {
    let Some(Latest { task, unheard }) = latest else { return (scheduled.failures, scheduled.runs) };
    let failed = match task.outcome {
        Some(Outcome::Merged) => return (0, 0),
        // That is how unprompted work says that there was nothing to do.
        Some(Outcome::GaveUp) => !task.mandate.is_unprompted(),
        Some(Outcome::Failed | Outcome::Stopped | Outcome::Closed) => true,
        _ => *unheard,
    };
    (if failed { scheduled.failures + 1 } else { 0 }, scheduled.runs)
}

pub fn pause(scheduled: &mut Scheduled, why: Pause) {
    (scheduled.paused, scheduled.next_at) = (Some(why), None);
}

/// Starts its counts afresh, and makes up for no run. Says no if only an edit of its policy can mend it.
pub fn resume(scheduled: &mut Scheduled, now: Time) -> bool {
    if scheduled.paused.is_some() {
        let Some(times) = times(scheduled).filter(|_| !scheduled.repo.is_empty()) else { return false };
        (scheduled.next_at, scheduled.planned_at) = (times.next_after(now), now);
        (scheduled.paused, scheduled.task) = (None, None);
    }
    (scheduled.failures, scheduled.runs) = (0, 0);
    true
}

/// An occurrence as an event. Its key names the occurrence, so that no clock can make it fire twice.
pub fn event(scheduled: &Scheduled, occurrence: Time, now: Time) -> Event {
    let id = format!("schedule-{}-{}", scheduled.id, occurrence.0 / 1000);
    let base = match &scheduled.owner {
        Owner::Member { request } => {
            let mut extra = request.extra.clone();
            extra.entry(TARGET.to_owned()).or_insert_with(|| request.id.clone());
            Event { extra, reply_to: None, added_label: None, ..*request.clone() }
        }
        Owner::Policy { name, .. } => Event {
            place: CHAT.to_owned(),
            thread: CHAT.to_owned(),
            author: name.clone(),
            repo: Some(scheduled.repo.clone()),
            bot: true,
            posted: true,
            flat: true,
            ..Event::default()
        },
    };
    Event { id, text: wording::occurrence(scheduled, occurrence), at: now, trust: Trust::Member, ..base }
}

/// Whether the clock made this event.
pub fn is_occurrence(event: &Event) -> bool {
    event.id.starts_with("schedule-") && event.bot && event.posted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use protocol::Budget;

    use super::*;
    use crate::mandate;

    const HOUR: i64 = 3_600_000;
    const START: Time = Time(500_000 * HOUR);

    fn wished(when: &str) -> Result<Scheduled, String> {
        let wish = Wish { when, zone: "UTC".parse().unwrap(), goal: "Report", repo: "acme/shop" };
        of_request(&Event::default(), &wish, START)
    }

    /// How many runs with these outcomes, over and over, come before a pause.
    fn check(outcomes: &[Outcome], unheard: bool) -> Option<(usize, Pause)> {
        let (mut scheduled, mut latest) = (wished("@hourly").unwrap(), None);
        for (run, &outcome) in outcomes.iter().cycle().take(200).enumerate() {
            if let Turn::Pause(why) = turn(&scheduled, latest.as_ref(), None) {
                return Some((run, why));
            }
            let task = Task::new("", mandate::for_request(&Event::default(), "", Budget::default()), START);
            started(&mut scheduled, latest.as_ref(), &task.id);
            latest =
                Some(Latest { task: Task { state: State::Ended, outcome: Some(outcome), ..task }, unheard });
        }
        None
    }

    #[test]
    fn nothing_spends_for_ever_unless_its_work_is_merged() {
        assert_eq!(check(&[Outcome::Failed, Outcome::GaveUp], false), Some((3, Pause::Failing)));
        assert_eq!(check(&[Outcome::Answered], true), Some((3, Pause::Failing)));
        assert_eq!(check(&[Outcome::Answered, Outcome::Failed], false), Some((50, Pause::Unattended)));
        assert_eq!(check(&[Outcome::Answered, Outcome::Merged], false), None);
    }

    #[test]
    fn a_single_run_is_within_the_coming_year() {
        assert_eq!(wished("2027-01-15T09:00").unwrap().next_at, Some(Time(START.0 + HOUR)));
        for when in ["2027-01-15T08:00", "2028-02-01T08:00"] {
            assert!(wished(when).unwrap_err().contains("in the future"));
        }
    }

    #[test]
    fn a_member_has_room_for_twenty() {
        let all: Vec<_> = (0..21).map(|minute| wished(&format!("{minute} 9 * * *")).unwrap()).collect();
        assert!(has_room(&all[19], &all[..20]) && !has_room(&all[20], &all[..20]));
    }

    #[test]
    fn a_clock_that_was_a_year_ahead_does_not_silence_it_for_a_year() {
        let mut scheduled = wished("@hourly").unwrap();
        assert!(advance(&mut scheduled, Time(START.0 + 9000 * HOUR)).is_some());
        assert_eq!(advance(&mut scheduled, START), None);
        assert_eq!(scheduled.next_at, Some(Time(START.0 + HOUR)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn however_the_clock_jumps_it_fires_only_for_an_hour_that_it_has_not_seen(
            times in proptest::collection::vec(-20 * HOUR..100 * HOUR, 1..30),
        ) {
            let (mut scheduled, mut reached) = (wished("@hourly").unwrap(), START.0 / HOUR);
            for now in times.into_iter().map(|offset| START.0 + offset) {
                let expected = (now / HOUR > reached).then_some(Time(now / HOUR * HOUR));
                prop_assert_eq!(advance(&mut scheduled, Time(now)), expected);
                reached = reached.max(now / HOUR);
            }
        }
    }
}
