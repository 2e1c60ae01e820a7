//! Calendars, against a feed served over HTTP.

mod failures;
mod news;

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use protocol::digest;
use serde_json::Value;

use crate::support::tomte::Tomte;
use crate::support::{column, eventually, serve};

/// A Monday.
pub const NOW: &str = "2031-03-03T06:00:00Z";
const STANDUP: &str = "UID:standup|SUMMARY:Standup|DTSTART:20100104T090000Z|DURATION:PT15M|RRULE:FREQ=WEEKLY";

/// Each entry's lines are parted by `|`.
pub fn ics(entries: &[&str]) -> String {
    let entries: String = entries.iter().map(|lines| format!("BEGIN:VEVENT|{lines}|END:VEVENT|")).collect();
    format!("BEGIN:VCALENDAR|VERSION:2.0|PRODID:test|{entries}END:VCALENDAR|").replace('|', "\r\n")
}

#[tokio::test]
async fn a_meeting_that_its_owner_has_declined_is_left_out_of_their_calendar_alone() {
    let declined = format!("{}|ATTENDEE;PARTSTAT=DECLINED:mailto:ana@example.com", review(4));
    let feed = Feed::start(&[declined.as_str()]).await;
    let (_model, _repo, mut tomte) = crate::main_job::setting().await;
    let ana = "[[people]]\nname = 'ana'\naccounts = ['mail:Ana@example.com']\n";
    let calendars = feed.setting("team", "") + &feed.setting("own", "person = 'ana'");
    tomte.set(&(calendars + ana)).set_clock(NOW).start().await;
    assert_eq!(tomte.week().await, ["设计评审"]);
}

fn review(day: u8) -> String {
    format!("UID:review|SUMMARY:设计评审|LOCATION:Room 2|DTSTART:203103{day:02}T130000Z|DURATION:PT1H")
}

#[derive(Default)]
struct Served {
    status: StatusCode,
    body: String,
    location: String,
    requests: Vec<HeaderMap>,
    unchanged: usize,
}

struct Feed {
    url: String,
    served: Arc<Mutex<Served>>,
}

impl Feed {
    async fn start(entries: &[&str]) -> Self {
        let served = Arc::new(Mutex::new(Served { body: ics(entries), ..Served::default() }));
        let shared = served.clone();
        let answer = move |headers: HeaderMap| {
            let mut served = shared.lock().unwrap();
            let tag = format!("\"{}\"", digest(&served.body));
            let same =
                served.status.is_success() && headers.get("if-none-match").is_some_and(|known| *known == tag);
            served.requests.push(headers);
            served.unchanged += usize::from(same);
            let headers = [("etag", tag), ("location", served.location.clone())];
            std::future::ready(match same {
                true => StatusCode::NOT_MODIFIED.into_response(),
                false => (served.status, headers, served.body.clone()).into_response(),
            })
        };
        Self {
            url: format!("{}/private-0123456789/basic.ics", serve(Router::new().fallback(answer)).await),
            served,
        }
    }

    fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap()
    }

    fn set(&self, entries: &[&str]) {
        self.answer(StatusCode::OK, &ics(entries));
    }

    fn answer(&self, status: StatusCode, body: &str) {
        let mut served = self.served();
        (served.status, served.body) = (status, body.to_owned());
    }

    /// Until Tomte has stored what is served now, and asked again.
    async fn is_known(&self) {
        let before = self.served().unchanged;
        eventually("a conditional request", async || (self.served().unchanged > before).then_some(())).await;
    }

    /// As the calendar `name`, with `more` keys.
    fn setting(&self, name: &str, more: &str) -> String {
        format!("[[calendars]]\nname = '{name}'\nurl = '{}'\ninterval = '1s'\n{more}\n", self.url)
    }
}

impl Tomte {
    /// The titles of this week's meetings, once every calendar has been read.
    pub async fn week(&self) -> Vec<String> {
        let week = eventually("the calendars to be read", async || {
            let week = self.get("meetings?from=2031-03-03&to=2031-03-10").await;
            week["calendars"].as_array().unwrap().iter().all(|one| !one["read_at"].is_null()).then_some(week)
        });
        column(week.await["items"].as_array().unwrap(), "title")
    }

    /// Oldest first, once there are at least `count`.
    pub async fn calendar_events(&self, count: usize) -> Vec<Value> {
        let events = eventually("the calendar's events", async || {
            Some(self.list("events?limit=1000").await).filter(|events| events.len() >= count)
        });
        let mut events = events.await;
        events.sort_by_key(|event| event["seq"].as_i64());
        events
    }

    /// Waits until the calendars' health has these words in it.
    pub async fn calendars_are(&self, words: &str) {
        let health = async || self.get("connectors").await.to_string().contains(words).then_some(());
        eventually(words, health).await;
    }
}
