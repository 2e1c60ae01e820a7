//! Calendars, their meetings, and what has happened to those lately.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use protocol::Time;
use protocol::meeting::{Calendar, Change, Meeting};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use crate::{Db, json, text};

/// The same date begins up to 26 hours apart in two zones.
const BETWEEN_ZONES: Duration = Duration::from_secs(26 * 3600);

/// Each read is of the team's calendars, and of `person`'s own if one is named.
impl Db {
    pub async fn calendars(&mut self, person: Option<&str>) -> Result<Vec<Calendar>> {
        let select = query("SELECT * FROM calendars WHERE person IS NULL OR person = $1 ORDER BY name");
        select.bind(named(person)).fetch_all(self.conn()).await?.iter().map(calendar).collect()
    }

    /// Those that overlap `span`, earliest first. `zone` is the reader's, for all-day meetings.
    pub async fn meetings(
        &mut self,
        person: Option<&str>,
        span: Range<Time>,
        zone: &TimeZone,
    ) -> Result<Vec<Meeting>> {
        let select = query(
            "SELECT body FROM calendars JOIN meetings ON calendar = name
             WHERE (person IS NULL OR person = $1) AND starts_at < $2 AND ends_at > $3
             ORDER BY starts_at, ends_at, calendar, id",
        );
        let select = select
            .bind(named(person))
            .bind((span.end + BETWEEN_ZONES).0)
            .bind((span.start - BETWEEN_ZONES).0);
        let mut meetings: Vec<Meeting> = bodies(&select.fetch_all(self.conn()).await?)?;
        meetings.retain(|meeting| meeting.overlaps(&span, zone));
        Ok(meetings)
    }

    /// Those seen from `since` on, oldest first.
    pub async fn meeting_changes(&mut self, person: Option<&str>, since: Time) -> Result<Vec<Change>> {
        let select = query(
            "SELECT body FROM calendars JOIN meeting_changes ON calendar = name
             WHERE (person IS NULL OR person = $1) AND seen_at >= $2 ORDER BY seen_at, id",
        );
        bodies(&select.bind(named(person)).bind(since.0).fetch_all(self.conn()).await?)
    }
}

/// Nobody's name is empty.
fn named(person: Option<&str>) -> String {
    text(person.unwrap_or_default())
}

fn bodies<T: serde::de::DeserializeOwned>(rows: &[AnyRow]) -> Result<Vec<T>> {
    rows.iter().map(|row| json(row, "body")).collect()
}

fn calendar(row: &AnyRow) -> Result<Calendar> {
    Ok(Calendar {
        name: row.try_get("name")?,
        person: row.try_get("person")?,
        read_at: row.try_get::<Option<i64>, _>("read_at")?.map(Time),
        fresh_until: Time(row.try_get("fresh_until")?),
        fault: row.try_get("fault")?,
        unreadable: json(row, "unreadable")?,
    })
}
