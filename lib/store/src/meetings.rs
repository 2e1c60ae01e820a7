//! Calendars, their meetings, and what has happened to those lately.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use protocol::meeting::{Calendar, Change, Meeting};
use protocol::{Time, digest};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_as, query_scalar};

use crate::{Db, Tx, json, placeholders, text};

/// The same date begins up to 26 hours apart in two zones.
const BETWEEN_ZONES: Duration = Duration::from_secs(26 * 3600);

const ROWS_AT_ONCE: usize = 100;

/// A calendar as the configuration has it.
pub struct Listed<'a> {
    pub name: &'a str,
    pub person: Option<&'a str>,
    pub identity: &'a str,
}

/// A calendar, with what its connector keeps between reads.
pub struct Record {
    pub calendar: Calendar,
    pub identity: String,
    pub version: i64,
    pub due_at: Time,
    pub state: String,
}

impl Tx {
    /// Forgets all of a calendar that is no longer listed, or has another identity.
    pub async fn list_calendars(&mut self, listed: &[Listed<'_>]) -> Result<()> {
        let known: Vec<(String, String)> =
            query_as("SELECT name, identity FROM calendars").fetch_all(self.conn()).await?;
        for (name, identity) in known {
            if listed.iter().any(|one| one.name == name && one.identity == identity) {
                continue;
            }
            for delete in [
                "DELETE FROM calendars WHERE name = $1",
                "DELETE FROM calendar_documents WHERE calendar = $1",
                "DELETE FROM calendar_meetings WHERE calendar = $1",
                "DELETE FROM meeting_changes WHERE calendar = $1",
            ] {
                query(delete).bind(&name).execute(self.conn()).await?;
            }
        }
        for Listed { name, person, identity } in listed {
            let insert = query(
                "INSERT INTO calendars (name, person, identity, version, due_at, fresh_until, unreadable, state)
                 VALUES ($1, $2, $3, 0, 0, 0, '[]', '{}') ON CONFLICT (name) DO NOTHING",
            );
            insert.bind(text(name)).bind(person.map(text)).bind(*identity).execute(self.conn()).await?;
        }
        Ok(())
    }

    /// Does nothing, and says so, if the calendar has left the version at which it was read.
    pub async fn advance_calendar(&mut self, record: &Record) -> Result<bool> {
        let Record { calendar, identity, version, due_at, state } = record;
        let update = query(
            "UPDATE calendars SET version = version + 1, due_at = $1, read_at = $2, fresh_until = $3, fault = $4,
             unreadable = $5, state = $6 WHERE name = $7 AND identity = $8 AND version = $9",
        )
        .bind(due_at.0)
        .bind(calendar.read_at.map(|time| time.0))
        .bind(calendar.fresh_until.0)
        .bind(calendar.fault.as_deref().map(text))
        .bind(serde_json::to_string(&calendar.unreadable)?)
        .bind(state)
        .bind(text(&calendar.name))
        .bind(identity)
        .bind(version);
        Ok(update.execute(self.conn()).await?.rows_affected() == 1)
    }

    /// Writes only the rows that differ.
    pub async fn replace_meetings(
        &mut self,
        calendar: &str,
        document: &str,
        meetings: &[Meeting],
    ) -> Result<()> {
        let upsert = query(
            "INSERT INTO calendar_documents (calendar, body) VALUES ($1, $2)
             ON CONFLICT (calendar) DO UPDATE SET body = $2",
        );
        upsert.bind(calendar).bind(document).execute(self.conn()).await?;
        let mut wanted = HashMap::new();
        for meeting in meetings {
            let body = serde_json::to_string(meeting)?;
            wanted.insert(digest(&body), (meeting, body));
        }
        let select = query_scalar("SELECT id FROM calendar_meetings WHERE calendar = $1").bind(calendar);
        let stored: HashSet<String> = select.fetch_all(self.conn()).await?.into_iter().collect();
        let gone: Vec<_> = stored.iter().filter(|id| !wanted.contains_key(*id)).collect();
        for id in gone {
            let delete = query("DELETE FROM calendar_meetings WHERE calendar = $1 AND id = $2");
            delete.bind(calendar).bind(id).execute(self.conn()).await?;
        }
        let missing: Vec<_> = wanted.iter().filter(|(id, _)| !stored.contains(*id)).collect();
        for rows in missing.chunks(ROWS_AT_ONCE) {
            let mut insert = query(AssertSqlSafe(format!(
                "INSERT INTO calendar_meetings (calendar, id, starts_at, ends_at, body) VALUES {}",
                placeholders(rows.len(), 5)
            )));
            for (id, (meeting, body)) in rows {
                insert = insert.bind(calendar).bind(*id).bind(meeting.start.0).bind(meeting.end.0).bind(body);
            }
            insert.execute(self.conn()).await?;
        }
        Ok(())
    }

    /// Forgets those from before `oldest`.
    pub async fn add_meeting_changes(
        &mut self,
        calendar: &str,
        changes: &[Change],
        oldest: Time,
    ) -> Result<()> {
        let delete = query("DELETE FROM meeting_changes WHERE calendar = $1 AND seen_at < $2");
        delete.bind(calendar).bind(oldest.0).execute(self.conn()).await?;
        for change in changes {
            let insert = query(
                "INSERT INTO meeting_changes (id, calendar, seen_at, body) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (id) DO NOTHING",
            );
            let insert = insert.bind(&change.id).bind(calendar).bind(change.at.0);
            insert.bind(serde_json::to_string(change)?).execute(self.conn()).await?;
        }
        Ok(())
    }
}

impl Db {
    pub async fn calendar(&mut self, name: &str) -> Result<Option<Record>> {
        let select = query("SELECT * FROM calendars WHERE name = $1").bind(text(name));
        let Some(row) = select.fetch_optional(self.conn()).await? else { return Ok(None) };
        Ok(Some(Record {
            calendar: calendar(&row)?,
            identity: row.try_get("identity")?,
            version: row.try_get("version")?,
            due_at: Time(row.try_get("due_at")?),
            state: row.try_get("state")?,
        }))
    }

    pub async fn calendar_document(&mut self, name: &str) -> Result<Option<String>> {
        let select = query_scalar("SELECT body FROM calendar_documents WHERE calendar = $1");
        Ok(select.bind(text(name)).fetch_optional(self.conn()).await?)
    }
}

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
            "SELECT body FROM calendars JOIN calendar_meetings ON calendar = name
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
