//! `GET /api/v1/meetings`: what Tomte makes of its calendars.

use std::ops::Range;
use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::get_with;
use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::tz::TimeZone;
use protocol::Time;
use protocol::meeting::{Calendar, Meeting};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agenda::Agenda;
use super::reading::DAY;
use super::{Calendars, Watched};

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// A date or an RFC 3339 time. Now, if left out.
    from: Option<String>,
    /// Not included. A week after `from`, if left out.
    to: Option<String>,
    calendar: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Meetings {
    items: Vec<Meeting>,
    /// Always null.
    next: Option<String>,
    calendars: Vec<Calendar>,
}

pub fn routes(calendars: Arc<Calendars>) -> ApiRouter {
    let route = get_with(list, |operation| {
        operation.summary("The meetings in a span of time").response::<200, Json<Meetings>>()
    });
    ApiRouter::new().api_route("/api/v1/meetings", route).with_state(calendars)
}

async fn list(State(calendars): State<Arc<Calendars>>, Query(wanted): Query<Wanted>) -> Response {
    let span = match wanted.span(&calendars.zone, Time::now()) {
        Ok(span) => span,
        Err(why) => return (StatusCode::BAD_REQUEST, why.to_string()).into_response(),
    };
    let is_wanted = |one: &&Watched| wanted.calendar.as_ref().is_none_or(|name| *name == one.frame.name);
    let chosen: Vec<_> = calendars.watched.iter().filter(is_wanted).collect();
    if chosen.is_empty() {
        return (StatusCode::NOT_FOUND, "there is no such calendar").into_response();
    }
    let mut all = Meetings::default();
    for watched in chosen {
        if let Err(error) = all.add(&calendars, watched, &span).await {
            tracing::warn!("cannot list meetings: {error:#}");
            return (StatusCode::SERVICE_UNAVAILABLE, "the store is down").into_response();
        }
    }
    all.items.retain(|meeting| meeting.overlaps(&span, &calendars.zone));
    all.items.sort_by_key(|meeting| (meeting.start, meeting.end));
    Json(all).into_response()
}

impl Wanted {
    fn span(&self, zone: &TimeZone, now: Time) -> Result<Range<Time>> {
        let time = |text: &str| {
            // An offset's plus sign arrives as a space unless it was escaped.
            let stamp = text.replace(' ', "+").parse::<Timestamp>().ok();
            let date = text.parse::<Date>().ok().filter(|_| text.len() == 10);
            let midnight = || zone.to_timestamp(date?.to_datetime(civil::Time::MIN)).ok();
            stamp.or_else(midnight).map(Time::from).context("`from` and `to` must be dates or RFC 3339 times")
        };
        let from = self.from.as_deref().map_or(Ok(now), time)?;
        let to = self.to.as_deref().map_or(Ok(from + 7 * DAY), time)?;
        ensure!(from < to, "`to` must be after `from`");
        Ok(from..to)
    }
}

impl Meetings {
    /// From the stored document, so any span can be asked for.
    async fn add(&mut self, calendars: &Calendars, watched: &Watched, span: &Range<Time>) -> Result<()> {
        let (frame, span) = (watched.frame.clone(), span.clone());
        let mut db = calendars.inlet.store.read().await?;
        let record = db.calendar(&frame.name).await?.filter(|record| record.identity == watched.identity);
        let Some(mut calendar) = record.map(|record| record.calendar) else {
            self.calendars.push(Calendar { name: frame.name, person: frame.person, ..Calendar::default() });
            return Ok(());
        };
        if let Some(json) = db.calendar_document(&frame.name).await? {
            drop(db);
            let expand = move || Agenda::of(&serde_json::from_str(&json)?, &frame, &span);
            match tokio::task::spawn_blocking(expand).await? {
                Ok(mut agenda) => {
                    let known = &calendar.unreadable;
                    agenda.remarks.retain(|remark| !known.iter().any(|one| one.ends_with(remark)));
                    calendar.unreadable.append(&mut agenda.remarks);
                    self.items.extend(agenda.into_meetings());
                }
                Err(why) => calendar.fault = Some(why.to_string()),
            }
        }
        self.calendars.push(calendar);
        Ok(())
    }
}
