//! Reading each calendar once. Nothing is stored.

use anyhow::{Context, Result};
use protocol::Time;
use protocol::text::list;

use super::reading::{self, DAY, Reading};
use super::source::Validators;
use super::{Settings, Watched};
use crate::{Check, Examiner};

impl Examiner<'_> {
    pub async fn calendar(&self, settings: &Settings, attention: &policies::attention::Settings) -> Check {
        let (part, now) = (format!("calendar {}", settings.name), Time::now());
        let reading = match self.read_calendar(settings, attention, now).await {
            Ok(reading) => reading,
            Err(why) => {
                return Check::failed(&part, why, "Check its address and login; see docs/calendar.md.");
            }
        };
        let soon = reading.meetings.iter().filter(|one| one.end > now && one.start < now + 7 * DAY).count();
        let detail =
            format!("entries: {}; meetings in the next 7 days: {soon}", reading.document.entries.len());
        match &reading.remarks[..] {
            [] => Check::ok(&part, detail),
            remarks => Check::unverified(
                &part,
                format!("{detail}; {}", list(remarks)),
                "Correct those entries in the calendar. The others are read.",
            ),
        }
    }

    async fn read_calendar(
        &self,
        settings: &Settings,
        attention: &policies::attention::Settings,
        now: Time,
    ) -> Result<Reading> {
        let Watched { origin, frame, .. } = Watched::new(settings, self.secrets, attention)?;
        let (text, _) =
            origin.fetch(&Validators::default(), now).await?.context("the server gives nothing")?;
        let read = move || reading::read(text.document(&frame)?, None, &frame, now);
        tokio::task::spawn_blocking(read).await?
    }
}
