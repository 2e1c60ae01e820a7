//! Notices that answer nobody: what stands in for the message that they would answer, and who hears of their loss.

use anyhow::Result;
use policies::attention;
use protocol::outreach::Contact;
use protocol::{Body, Delivery, Event, Fate, Kind, Listener, Notice, Outcome, Source, State, Time};
use store::{Db, Outgoing, Tx};

/// Its thread is empty if the source has yet to name it. `None` if the thread to follow up in does not exist.
pub async fn stand_in(db: &mut Db, read: &Outgoing, contact: &Contact) -> Result<Option<Event>> {
    let Notice { to, task, .. } = &read.notice;
    let (mut place, mut thread) = (to.address.place.clone(), String::new());
    if let (Some(first), Some(task)) = (&contact.follows, task) {
        let arrived = |first: Outgoing| matches!(first.delivery, Delivery::Sent | Delivery::Unknown);
        let arrived = db.notice(first).await?.is_some_and(arrived);
        let started = db.started(task, &to.address.thread).await?.filter(|_| arrived);
        let Some(known) = started.and_then(|started| Some((started.place, started.thread?))) else {
            return Ok(None);
        };
        (place, thread) = known;
    } else if contact.source == Source::Mail {
        thread.clone_from(&to.address.thread);
    }
    let (source, audience) = (contact.source, to.audience.clone());
    Ok(Some(Event {
        id: thread.clone(),
        source,
        place,
        thread,
        audience,
        at: read.created_at,
        ..Event::default()
    }))
}

/// Tells the notice's task, or else whoever asked for that task. Other notices are lost in silence.
pub async fn report_loss(
    tx: &mut Tx,
    notice: &Notice,
    delivery: Delivery,
    why: &str,
    now: Time,
) -> Result<()> {
    let what = match delivery {
        _ if notice.contact.is_none() => return Ok(()),
        Delivery::Failed | Delivery::Withheld => "was not sent",
        Delivery::Unknown => "may or may not have arrived",
        _ => return Ok(()),
    };
    let Some(task) = super::gate::task_of(tx, notice).await? else { return Ok(()) };
    if task.state != State::Ended {
        let mut event =
            notice.undelivered("", &format!("{what}: {}", protocol::text::one_line(why, 400)), now);
        event.audience = task.mandate.audience.clone();
        tx.insert_events(&[(&event, Fate::delivered(&task.id))], now).await?;
    } else if task.outcome != Some(Outcome::Stopped) {
        for to in Listener::of_task(&task, &tx.events_of(&task.id).await?).iter().filter(|to| to.asked) {
            let body = Body::text(attention::undelivered(to.language, &task.id));
            let told = Notice::new(&notice.id, Some(&task.id), to, Kind::Failure, body);
            tx.insert_notice(&told, Delivery::Pending, now).await?;
        }
    }
    Ok(())
}
