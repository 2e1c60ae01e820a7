//! What becomes of a chat's deferred notices once their time has come.

use std::time::Duration;

use protocol::{Body, Deliverable, Kind, Listener, Notice, Source, Task, Time};

use super::{Settings, counts, staleness, wording};

/// Ends the backlog of a place that gets more each day than its budget lets out.
const NEWS_FOR: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Debug)]
pub struct Deferred {
    pub notice: Notice,
    pub task: Option<Task>,
    pub since: Time,
}

#[derive(Debug, PartialEq)]
pub struct Release {
    /// One for each deferred notice, in their order.
    pub each: Vec<Released>,
    pub digest: Option<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Released {
    Stale(&'static str),
    /// It is quiet again, as after a long outage.
    Later(Time),
    /// It goes to its own thread, through the gate.
    Alone,
    InDigest,
}

/// All of `deferred` must have one [`Listener::chat`], so that the digest tells nobody anything new.
pub fn release(deferred: &[Deferred], settings: &Settings, now: Time) -> Release {
    let open = settings.next_open(now);
    let each: Vec<_> = deferred.iter().map(|deferred| released(deferred, open, now)).collect();
    let joined = deferred.iter().zip(&each).filter(|(_, released)| **released == Released::InDigest);
    let digest = digest(&joined.map(|(deferred, _)| &deferred.notice).collect::<Vec<_>>(), now);
    Release { each, digest }
}

fn released(Deferred { notice, task, since }: &Deferred, open: Time, now: Time) -> Released {
    // An answer means little away from its question, and a repository has no one place that all read.
    let needs_its_thread = notice.to.address.source == Source::Github
        || notice.contact.is_some()
        || task.as_ref().is_some_and(|task| task.mandate.delivers == Deliverable::Answer);
    match task.as_ref().and_then(|task| staleness(notice, task)) {
        Some(why) => Released::Stale(why),
        None if !notice.to.asked && now.since(*since) > NEWS_FOR => Released::Stale("it waited over a week"),
        None if open > now => Released::Later(open),
        None if needs_its_thread || !counts(notice) => Released::Alone,
        None => Released::InDigest,
    }
}

/// It answers the latest message. A digest of one is that notice, word for word.
fn digest(notices: &[&Notice], now: Time) -> Option<Notice> {
    let last = notices.last()?;
    let digest_of: Vec<_> = notices.iter().map(|notice| notice.id.clone()).collect();
    let occasion = format!("digest at {} of {}", now.0, digest_of.join(" "));
    let digest = if notices.iter().all(|notice| notice.body == last.body) {
        Notice::new(&occasion, last.task.as_ref(), &last.to, Kind::Result, last.body.clone())
    } else {
        let to = Listener { language: wording::commonest_language(notices), ..last.to.clone() };
        Notice::new(&occasion, None, &to, Kind::Result, Body::text(wording::digest(notices, to.language)))
    };
    Some(Notice { digest_of, ..digest })
}
