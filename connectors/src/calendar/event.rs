//! A change as an event. Anyone can send an invitation, so it asks nothing of Tomte and proves no sender.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use protocol::meeting::{Change, Days, Kind, Meeting};
use protocol::{Event, Source, Time, digest};

use super::agenda::Frame;
use super::changes::News;
use crate::intake::{Arrival, Incoming};

/// `reading` counts the calendar's reads, so that a meeting which moves back is news again.
pub fn of(news: News, frame: &Frame, reading: i64, now: Time) -> (Change, Incoming) {
    let News { uid, kind, meeting, was, series, notes } = news;
    let which = digest(format!("{:?}", (&uid, &meeting.occurrence, reading, now)));
    let id = format!("{}-{kind}-{}", frame.name, &which[..16]);
    let change = Change { id, at: now, kind, meeting, was, series };
    let meeting = &change.meeting;
    let stamp = |time: Time| Timestamp::from(time).to_string();
    let extra = [
        ("change", Some(kind.to_string())),
        ("start", Some(stamp(meeting.start))),
        ("end", Some(stamp(meeting.end))),
        ("was", change.was.as_ref().map(|was| stamp(was.start))),
        ("person", frame.person.clone()),
    ];
    let event = Event {
        id: change.id.clone(),
        source: Source::Calendar,
        place: frame.name.clone(),
        thread: format!("{}/{}", frame.name, &digest(&uid)[..16]),
        author: if meeting.organizer.is_empty() { &frame.name } else { &meeting.organizer }.clone(),
        text: text(&change, &notes, &frame.home.zone),
        at: now,
        silent: true,
        audience: meeting.audience.clone(),
        extra: extra.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
        ..Event::default()
    };
    let arrival = match frame.person {
        Some(_) => Arrival::Personal("a person's own calendar starts no work"),
        None => Arrival::Whole,
    };
    (change, Incoming { arrival, ..event.into() })
}

fn text(Change { kind, meeting, was, series, .. }: &Change, notes: &str, zone: &TimeZone) -> String {
    let what = match kind {
        Kind::New => "New",
        Kind::Moved => "Moved",
        Kind::Cancelled => "Cancelled",
    };
    let title = match meeting.title.as_str() {
        _ if meeting.private => "(private)",
        "" => "(no title)",
        title => title,
    };
    let (noun, label) = if *series { ("meetings", "First") } else { ("meeting", "When") };
    let lines = [
        Some(format!("{what} {noun}: {title}\n{label}: {}", when(meeting, zone))),
        was.as_ref().map(|was| format!("Was: {}", when(was, zone))),
        (!meeting.location.is_empty()).then(|| format!("Where: {}", meeting.location)),
        (!notes.is_empty()).then(|| format!("\n{notes}")),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn when(meeting: &Meeting, zone: &TimeZone) -> String {
    const DATE: &str = "%a %Y-%m-%d";
    const BOTH: &str = "%a %Y-%m-%d %H:%M";
    match meeting.days {
        Some(Days { first, last }) if first == last => format!("{}, all day", first.strftime(DATE)),
        Some(Days { first, last }) => format!("{} to {}", first.strftime(DATE), last.strftime(DATE)),
        None => {
            let [start, end] = [meeting.start, meeting.end].map(|time| zone.to_datetime(time.into()));
            let end = end.strftime(if start.date() == end.date() { "%H:%M" } else { BOTH });
            format!("{} to {end} {}", start.strftime(BOTH), zone.iana_name().unwrap_or("UTC"))
        }
    }
}
