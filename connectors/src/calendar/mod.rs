//! Calendars, from ICS feeds and CalDAV. They are only ever read.
//!
//! `source` fetches text, `document` cuts it into entries, `agenda` works out their meetings,
//! `changes` compares two agendas, and `poll` stores the result with its events.

mod agenda;
mod api;
mod caldav;
mod changes;
mod document;
mod event;
mod examine;
mod http;
mod multistatus;
mod poll;
mod reading;
mod rule;
mod series;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod timing;
mod zone;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use jiff::tz::TimeZone;
use protocol::digest;
use store::meetings::Listed;

pub use self::settings::{Settings, check};

use self::agenda::Frame;
use self::source::Origin;
use crate::connector::{Connector, Message, NotSent, Routes, Secrets};
use crate::inlet::Inlet;

struct Calendars {
    watched: Vec<Watched>,
    inlet: Inlet,
    /// The team's.
    zone: TimeZone,
}

struct Watched {
    frame: Frame,
    origin: Origin,
    interval: Duration,
    /// When it changes, what was stored is forgotten, and the next read is a first one.
    identity: String,
}

pub(crate) fn connect(
    settings: &[Settings],
    secrets: Secrets,
    inlet: Inlet,
    attention: &policies::attention::Settings,
) -> Result<Arc<dyn Connector>> {
    let watch = |one: &Settings| {
        Watched::new(one, secrets, attention).with_context(|| format!("calendar {}", one.name))
    };
    let watched = settings.iter().map(watch).collect::<Result<_>>()?;
    Ok(Arc::new(Calendars { watched, inlet, zone: attention.named_zone().unwrap_or(TimeZone::UTC) }))
}

impl Watched {
    fn new(settings: &Settings, secrets: Secrets, attention: &policies::attention::Settings) -> Result<Self> {
        let (frame, origin) = (settings.frame(attention.named_zone())?, settings.origin(secrets)?);
        let deciding = (origin.identity(), &frame.person, frame.home.zone.iana_name(), frame.home.chosen);
        Ok(Self { identity: digest(format!("{deciding:?}")), frame, origin, interval: settings.interval })
    }
}

impl Calendars {
    async fn list(&self) -> Result<()> {
        let listed = self.watched.iter().map(|Watched { frame, identity, .. }| Listed {
            name: &frame.name,
            person: frame.person.as_deref(),
            identity,
        });
        let listed: Vec<_> = listed.collect();
        let mut tx = self.inlet.store.begin().await?;
        tx.list_calendars(&listed).await?;
        tx.commit().await
    }
}

#[async_trait]
impl Connector for Calendars {
    fn routes(self: Arc<Self>) -> Routes {
        Routes { api: api::routes(self), ..Routes::default() }
    }

    async fn listen(self: Arc<Self>) {
        while let Err(why) = self.list().await {
            self.watched.iter().for_each(|one| self.inlet.fails(&one.frame.name, &why));
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        let readers: Vec<_> = self.watched.iter().map(|one| one.keep_reading(&self.inlet)).collect();
        futures::future::join_all(readers).await;
    }

    async fn send(&self, _message: &Message<'_>) -> Result<String, NotSent> {
        Err(NotSent::Refused("calendars are only read".to_owned()))
    }
}
