//! All that a connector is given of the rest of Tomte.

use std::time::Duration;

use anyhow::Result;
use protocol::{Event, Source, Time};
use store::{Store, Tx};

use crate::health::Health;
use crate::intake::{Arrival, Incoming, Intake, NotStored};
use crate::signs::{Peers, Sign};

#[derive(Clone)]
pub struct Inlet {
    pub source: Source,
    pub intake: Intake,
    pub store: Store,
    pub health: Health,
    /// Absent where no service runs.
    pub peers: Option<Peers>,
}

impl Inlet {
    /// Returns once the event is on disk, and says whether it was new.
    pub async fn accept(&self, incoming: Incoming) -> Result<bool, NotStored> {
        let new = self.intake.accept(incoming).await?;
        if new {
            self.health.heard(self.source, Time::now());
            self.pass_on(|| Sign::Heard);
        }
        Ok(new)
    }

    /// Tells the node that holds the lease, unless that is this one.
    pub fn pass_on(&self, sign: impl FnOnce() -> Sign) {
        if let Some(peers) = &self.peers {
            peers.pass_on(self.source, sign);
        }
    }

    /// Commits `tx` with these events in it, for a source whose own state must move on with them.
    pub async fn commit_with(&self, tx: Tx, events: Vec<Incoming>) -> Result<()> {
        if self.intake.commit_with(tx, events).await?.contains(&true) {
            self.health.heard(self.source, Time::now());
        }
        Ok(())
    }

    /// Records a message that cannot be read, so that the ones behind it can be.
    pub async fn set_aside(&self, id: &str, place: &str, why: &str) -> Result<bool, NotStored> {
        tracing::warn!(source = %self.source, id, "set aside: {why}");
        let event = Event {
            id: id.to_owned(),
            source: self.source,
            place: place.to_owned(),
            at: Time::now(),
            ..Event::default()
        };
        self.accept(Incoming { arrival: Arrival::Unreadable(why.to_owned()), ..event.into() }).await
    }

    /// A stored event of this source. Of a dropped one, only the id is left.
    pub async fn event(&self, id: &str) -> Result<Option<Event>> {
        Ok(self.store.read().await?.event(&format!("{}:{id}", self.source)).await?.map(|heard| heard.event))
    }

    /// Whether this author's account is that of a listed person.
    pub async fn knows(&self, author: &str) -> Result<bool> {
        Ok(self.store.read().await?.person(&self.source.account(author)).await?.is_some())
    }

    pub async fn bookmark(&self, name: &str) -> Result<Option<String>> {
        self.store.read().await?.bookmark(&format!("{}:{name}", self.source)).await
    }

    pub async fn set_bookmark(&self, name: &str, value: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        tx.set_bookmark(&format!("{}:{name}", self.source), value).await?;
        tx.commit().await
    }

    /// Sets it only if it is still as it was `read`, and says whether it was.
    pub async fn swap_bookmark(&self, name: &str, read: Option<&str>, value: &str) -> Result<bool> {
        let (mut tx, name) = (self.store.begin().await?, format!("{}:{name}", self.source));
        if tx.bookmark(&name).await?.as_deref() != read {
            return Ok(false);
        }
        tx.set_bookmark(&name, value).await?;
        tx.commit().await.map(|()| true)
    }

    /// There is evidence that this part works. Unless said again `within`, it counts as failing.
    pub fn works(&self, part: &str, within: Duration) {
        self.health.works(self.source, part, Time::now() + within);
    }

    /// It is logged, unless the part was failing already.
    pub fn fails(&self, part: &str, why: impl std::fmt::Display) {
        self.health.fails(self.source, part, format!("{why:#}"));
    }
}
