//! What the operator is told, and where.

use protocol::{Body, Heard, Kind, Listener, Notice};
use serde::Serialize;
use store::Alert;

use super::signs::CONNECTOR;

const MOST_LINES: usize = 8;

/// All that one look has to tell one listener, as one message. It is the webhook's body too.
#[derive(Serialize)]
pub struct News {
    id: String,
    text: String,
    raised: Vec<String>,
    cleared: Vec<String>,
}

impl News {
    /// `believed` is whether the listener takes an alert to be open.
    pub fn of(alerts: &[Alert], believed: impl Fn(&Alert) -> bool) -> Option<Self> {
        let mut changed: Vec<_> = alerts.iter().filter(|alert| alert.open != believed(alert)).collect();
        changed.sort_by_key(|alert| !alert.open);
        let mut lines: Vec<_> = changed.iter().take(MOST_LINES).map(|alert| line(alert)).collect();
        if changed.len() > MOST_LINES {
            lines.push(format!("And {} more: see `tomte status`.", changed.len() - MOST_LINES));
        }
        let subjects = |open| {
            changed.iter().filter(|alert| alert.open == open).map(|alert| alert.subject.clone()).collect()
        };
        let occasions: Vec<_> = changed
            .iter()
            .map(|alert| format!("{} {} {}", alert.subject, alert.since.0, alert.open))
            .collect();
        (!changed.is_empty()).then(|| Self {
            id: protocol::digest(occasions.join("\n")),
            text: lines.join("\n"),
            raised: subjects(true),
            cleared: subjects(false),
        })
    }

    pub fn notice(&self, heard: &Heard) -> Notice {
        let kind = if self.raised.is_empty() { Kind::Answer } else { Kind::Failure };
        let approver = Listener { asked: true, ..Listener::of(heard) };
        Notice::new(&format!("alert {}", self.id), None, &approver, kind, Body::text(&self.text))
    }
}

/// The latest, unless its source is at fault and another's is not. A source that has only just
/// recovered counts as at fault, so that the all-clear goes where the alert went.
pub fn best_conversation(direct: Vec<Heard>, alerts: &[Alert]) -> Option<Heard> {
    let works = |heard: &Heard| {
        let subject = format!("{CONNECTOR}{}", heard.event.source);
        alerts.iter().all(|alert| alert.subject != subject)
    };
    direct.into_iter().max_by_key(|heard| (works(heard), heard.seq))
}

pub fn log(before: &[Alert], after: &[Alert]) {
    let lacks =
        |all: &[Alert], alert: &Alert| !all.iter().any(|one| one.open && one.subject == alert.subject);
    for raised in after.iter().filter(|alert| alert.open && lacks(before, alert)) {
        tracing::error!("{}", line(raised));
    }
    for cleared in before.iter().filter(|alert| alert.open && lacks(after, alert)) {
        tracing::info!("{}", all_clear(cleared));
    }
}

fn line(alert: &Alert) -> String {
    if alert.open { format!("Alert: {}", alert.text) } else { all_clear(alert) }
}

fn all_clear(alert: &Alert) -> String {
    format!("All clear: {}.", protocol::text::one_line(&alert.subject.replacen(':', " ", 1), 100))
}

#[cfg(test)]
mod tests {
    use protocol::{Event, Source};

    use super::*;

    fn open(subject: &str) -> Alert {
        Alert { subject: subject.to_owned(), open: true, ..Alert::default() }
    }

    #[test]
    fn the_latest_conversation_is_chosen_among_the_sources_that_work() {
        let check = |broken: &[&str]| {
            let heard = |(seq, source)| Heard {
                seq,
                event: Event { source, ..Event::default() },
                ..Heard::default()
            };
            let direct = [(1, Source::Mail), (2, Source::Feishu)].map(heard).to_vec();
            let alerts: Vec<_> = broken.iter().map(|subject| open(subject)).collect();
            best_conversation(direct, &alerts).unwrap().event.source
        };
        assert_eq!(check(&["budget"]), Source::Feishu);
        assert_eq!(check(&["connector:feishu"]), Source::Mail);
        assert_eq!(check(&["connector:feishu", "connector:mail"]), Source::Feishu);
    }

    #[test]
    fn many_faults_at_once_are_one_short_message() {
        let alerts: Vec<_> = (0..500).map(|n| open(&format!("task:{n}"))).collect();
        let news = News::of(&alerts, |alert| alert.said).unwrap();
        assert_eq!((news.text.lines().count(), news.raised.len()), (9, 500));
        assert!(news.text.ends_with("And 492 more: see `tomte status`."));
    }
}
