//! Gathers what one person may be told.

use anyhow::Result;
use jiff::{Timestamp, ZonedDateTime};
use policies::briefing::{Morning, may_see};
use protocol::{Heard, Person, Task, Time};
use store::Db;

use super::Reader;

pub async fn gather(db: &mut Db, reader: &Reader, now: Time) -> Result<Morning> {
    let (person, zone) = (&reader.person, &reader.schedule.timezone.0);
    let name = Some(person.name.as_str());
    let midnight = ZonedDateTime::new(Timestamp::from(now), zone.clone()).end_of_day()?.timestamp().into();
    let failing = db.calendars(name).await?.into_iter().filter(|calendar| !calendar.is_current(now));
    let mut morning = Morning {
        meetings: db.meetings(name, now..midnight, zone).await?,
        failing_calendars: failing.map(|calendar| calendar.name).collect(),
        mail: db.mail_notes(&person.name).await?.into_iter().filter(|note| note.line.is_some()).collect(),
        results: db.results_since(reader.subscription.told_until).await?,
        ..Morning::default()
    };
    let mut awaited: Vec<_> = db.awaited().await?.into_iter().map(|awaited| awaited.approval).collect();
    awaited.retain(|approval| approval.expires_at > now);
    for approval in awaited.iter().filter(|_| person.approver) {
        morning.approvals.extend(db.task(&approval.task).await?);
    }
    morning.questions = questions(db, person).await?;
    morning.questions.retain(|task| awaited.iter().all(|approval| approval.task != task.id));
    for tasks in [&mut morning.results, &mut morning.approvals, &mut morning.questions] {
        tasks.retain(|task| may_see(person, &task.mandate.audience));
        tasks.dedup();
    }
    Ok(morning)
}

/// The tasks that asked this person something, and have heard nothing since.
async fn questions(db: &mut Db, person: &Person) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for (question, asked_at) in db.last_questions().await? {
        let Some(task) = &question.task else { continue };
        let events = db.events_of(task).await?;
        let is_theirs = |Heard { event, .. }: &Heard| {
            event.address() == question.to.address && person.accounts.contains(&event.account())
        };
        if events.iter().any(is_theirs) && events.iter().all(|heard| heard.event.at <= asked_at) {
            tasks.extend(db.task(task).await?);
        }
    }
    Ok(tasks)
}
