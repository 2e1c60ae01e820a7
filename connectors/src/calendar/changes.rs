//! What is news between two readings of a calendar.
//!
//! Both are expanded over the same span, so the passing of time alone changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use protocol::Time;
use protocol::meeting::{Days, Kind, Meeting};

use super::agenda::Agenda;
use super::series::Series;

/// More exceptions than this in one series at once are told as one.
const MOST_TOLD_APART: usize = 5;

pub struct News {
    pub uid: String,
    pub kind: Kind,
    pub meeting: Meeting,
    pub was: Option<Meeting>,
    pub series: bool,
    pub notes: String,
}

/// One occurrence, before and after.
type Pair<'a> = (Option<&'a Meeting>, Option<&'a Meeting>);

/// Only what touches `ahead` is news, and only from collections that were `watched` both times.
pub fn between(
    before: &Agenda,
    after: &Agenda,
    ahead: &Range<Time>,
    watched: impl Fn(&str) -> bool,
) -> Vec<News> {
    let uids: BTreeSet<_> = before.series.keys().chain(after.series.keys()).collect();
    let versions = uids.into_iter().map(|uid| (uid, before.series.get(uid), after.series.get(uid)));
    let edited: Vec<_> = versions
        .filter(|(_, old, new)| old.iter().chain(new).any(|series| watched(&series.origin)))
        .map(|(uid, old, new)| (uid, old, new, differences(old, new)))
        .collect();

    // Some feeds make new UIDs at every request, and Google splits a series that is edited midway.
    let pairs = || edited.iter().flat_map(|(.., pairs)| pairs);
    let gone: HashSet<_> =
        pairs().filter(|(_, new)| new.is_none()).filter_map(|pair| pair.0.map(look)).collect();
    let come: HashSet<_> =
        pairs().filter(|(old, _)| old.is_none()).filter_map(|pair| pair.1.map(look)).collect();
    let is_news = |pair: &Pair<'_>| {
        let is_ahead = pair.0.iter().chain(&pair.1).any(|one| one.end > ahead.start && one.start < ahead.end);
        is_ahead
            && match pair {
                (Some(old), None) => !come.contains(&look(old)),
                (None, Some(new)) => !gone.contains(&look(new)),
                _ => true,
            }
    };

    let mut news = Vec::new();
    for (uid, old, new, pairs) in &edited {
        let pairs: Vec<_> = pairs.iter().copied().filter(is_news).collect();
        let whole = old.map(|series| &series.pattern) != new.map(|series| &series.pattern);
        let at_once = if whole || pairs.len() > MOST_TOLD_APART { pairs.len().max(1) } else { 1 };
        let notes = new.map_or("", |series| &series.notes);
        news.extend(pairs.chunks(at_once).filter_map(|pairs| told(uid, pairs, notes)));
    }
    news.sort_by_key(|one| one.meeting.start);
    news
}

fn differences<'a>(old: Option<&'a Series>, new: Option<&'a Series>) -> Vec<Pair<'a>> {
    let mut slots: BTreeSet<_> = old.iter().chain(&new).flat_map(|series| series.meetings.keys()).collect();
    // To decline a meeting is not to cancel it.
    slots.retain(|slot| new.is_none_or(|series| !series.declined.contains(*slot)));
    let at = |series: Option<&'a Series>, slot| series?.meetings.get(slot);
    let pairs = slots.into_iter().map(|slot| (at(old, slot), at(new, slot)));
    pairs.filter(|(old, new)| old.map(when) != new.map(when)).collect()
}

/// An all-day meeting has not moved when its calendar changes zone.
fn when(meeting: &Meeting) -> Result<(i64, i64), Days> {
    meeting.days.map_or(Ok((meeting.start.0, meeting.end.0)), Err)
}

fn look(meeting: &Meeting) -> (&str, i64, i64) {
    (&meeting.title, meeting.start.0, meeting.end.0)
}

fn told(uid: &str, pairs: &[Pair<'_>], notes: &str) -> Option<News> {
    let (old, new): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let [old, new] = [old, new].map(|side| side.into_iter().flatten().collect::<Vec<_>>());
    let earliest = |side: &[&Meeting]| side.iter().min_by_key(|one| one.start).map(|one| (*one).clone());
    let (kind, meeting, was) = match (earliest(&old), earliest(&new)) {
        // It has turned private since, so its old words go too.
        (Some(Meeting { start, end, days, .. }), Some(new)) if new.private => {
            (Kind::Moved, new.clone(), Some(Meeting { start, end, days, ..new }))
        }
        (Some(old), Some(new)) => (Kind::Moved, new, Some(old)),
        (Some(old), None) => (Kind::Cancelled, old, None),
        (None, new) => (Kind::New, new?, None),
    };
    let notes = if meeting.private || kind == Kind::Cancelled { "" } else { notes }.to_owned();
    Some(News { uid: uid.to_owned(), kind, meeting, was, series: old.len().max(new.len()) > 1, notes })
}
