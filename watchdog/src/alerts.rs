//! Watches Tomte itself: one alert for each fault, and one all-clear.

mod decide;
mod news;
mod signs;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bus::Bus;
use outbox::{Node, Seat};
use protocol::sources::Checkup;
use protocol::{Delivery, Heard, Secret, Time};
use serde::Deserialize;
use store::{Alert, Db, Store};

use self::news::News;
use self::signs::{Facts, Record};

const LOOK_BETWEEN: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));
/// Whatever is watched may hang, so nothing is awaited for longer.
const PATIENCE: Duration = Duration::from_secs(5);

/// The `[alerts]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A fault that ends sooner is a hiccup.
    #[serde(with = "humantime_serde")]
    pub after: Duration,
    /// A fault that returns sooner is the same fault.
    #[serde(with = "humantime_serde")]
    pub clear_after: Duration,
    pub webhook_url_env: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { after: Duration::from_secs(120), clear_after: Duration::from_secs(300), webhook_url_env: None }
    }
}

impl Settings {
    /// A webhook's address is its credential, so no error repeats it.
    pub fn webhook(&self) -> Result<Option<Secret>> {
        let Some(name) = &self.webhook_url_env else { return Ok(None) };
        let url =
            std::env::var(name).ok().context("alerts.webhook_url_env must name a variable that is set")?;
        let is_web =
            reqwest::Url::parse(url.trim()).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        ensure!(is_web, "{name} must hold an http or https URL, since alerts.webhook_url_env names it");
        Ok(Some(Secret::new(&url)))
    }
}

/// Never returns. It is the lease's last holder who looks, since an outage, in which nobody holds it, is worth an alert.
pub(crate) async fn run(node: &Node, seat: &Seat, settings: &Settings) {
    let (pause, mut lookout) = ((settings.after / 4).clamp(LOOK_BETWEEN.0, LOOK_BETWEEN.1), None::<Lookout>);
    loop {
        match (seat.was_last_held().await, &mut lookout) {
            (true, Some(lookout)) => lookout.look().await,
            (true, None) => {
                let new = Lookout::new(node.store.clone(), node.bus.clone(), settings.clone()).await;
                lookout =
                    new.inspect_err(|error| tracing::warn!("cannot keep watch for alerts: {error:#}")).ok();
            }
            (false, Some(relieved)) => {
                relieved.withdraw().await;
                lookout = None;
            }
            (false, None) => {}
        }
        tokio::time::sleep(pause).await;
    }
}

struct Lookout {
    store: Store,
    bus: Bus,
    settings: Settings,
    webhook: Option<Webhook>,
    /// Ahead of `saved` while the store takes no writes, so that this fault too is raised once.
    alerts: Vec<Alert>,
    saved: Vec<Alert>,
    writable: bool,
}

impl Lookout {
    async fn new(store: Store, bus: Bus, settings: Settings) -> Result<Self> {
        let saved = store.read().await?.alerts().await?;
        // The time in which nobody looked is no evidence of calm.
        let alerts = saved.iter().map(|alert| Alert { calm_since: None, ..alert.clone() }).collect();
        let webhook = settings.webhook()?.map(Webhook::new).transpose()?;
        Ok(Self { store, bus, settings, webhook, alerts, saved, writable: true })
    }

    async fn look(&mut self) {
        let (record, condition) = tokio::join!(
            in_time(Record::read(&self.store, self.settings.after, Time::now())),
            in_time(async { Ok(self.bus.call(&Checkup).await?) })
        );
        let facts = Facts { record: record.ok(), condition: condition.ok(), writable: self.writable };
        let (now, settings) = (Time::now(), &self.settings);
        let alerts = decide::decide(&self.alerts, &signs::of(&facts, settings, now), settings, now);
        news::log(&self.alerts, &alerts);
        self.alerts = alerts;
        match &mut self.webhook {
            Some(webhook) => webhook.tell(&mut self.alerts, now).await,
            None => self.alerts.iter_mut().for_each(|alert| alert.posted = false),
        }
        let saved = in_time(self.save(now)).await;
        if let (Err(error), true) = (&saved, self.writable) {
            tracing::warn!("the store takes no writes: {error:#}");
        }
        self.writable = saved.is_ok();
    }

    /// Gives the all-clear for what it posted while cut off from the store, of which its successor knows nothing.
    async fn withdraw(&mut self) {
        self.alerts
            .retain(|alert| !self.saved.iter().any(|saved| saved.subject == alert.subject && saved.posted));
        self.alerts.iter_mut().for_each(|alert| alert.open = false);
        if let Some(webhook) = &mut self.webhook {
            webhook.tell(&mut self.alerts, Time::now()).await;
        }
    }

    /// A notice is stored with the state that says so. With nothing to store, this still tries the write lock.
    async fn save(&mut self, now: Time) -> Result<()> {
        let (mut alerts, mut notice) = (self.alerts.clone(), None);
        if let Some(news) = News::of(&alerts, |alert| alert.said) {
            let heard = conversation(&mut self.store.read().await?, &alerts).await?;
            notice = heard.map(|heard| news.notice(&heard));
            alerts.iter_mut().for_each(|alert| alert.said = alert.open && (alert.said || notice.is_some()));
        }
        let mut tx = self.store.begin().await?;
        if let Some(notice) = notice {
            tx.insert_notice(&notice, Delivery::Pending, now).await?;
        }
        if alerts != self.saved {
            tx.replace_alerts(&alerts).await?;
            tx.commit().await?;
        }
        (self.saved, self.alerts) = (alerts.clone(), alerts);
        Ok(())
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, work).await.context("no answer in time")?
}

async fn conversation(db: &mut Db, alerts: &[Alert]) -> Result<Option<Heard>> {
    let mut direct = Vec::new();
    for account in db.people().await?.iter().filter(|person| person.approver).flat_map(|one| &one.accounts) {
        direct.extend(db.last_direct(account).await?);
    }
    Ok(news::best_conversation(direct, alerts))
}

struct Webhook {
    http: reqwest::Client,
    url: Secret,
    failures: i64,
    not_before: Time,
}

impl Webhook {
    fn new(url: Secret) -> Result<Self> {
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
        Ok(Self { http: http.build()?, url, failures: 0, not_before: Time::default() })
    }

    async fn tell(&mut self, alerts: &mut [Alert], now: Time) {
        let Some(news) = News::of(alerts, |alert| alert.posted).filter(|_| now >= self.not_before) else {
            return;
        };
        match self.post(&news).await {
            Ok(()) => {
                alerts.iter_mut().for_each(|alert| alert.posted = alert.open);
                self.failures = 0;
            }
            Err(error) => {
                if self.failures == 0 {
                    tracing::warn!("the alerts' webhook fails, and will be tried again: {error:#}");
                }
                self.failures += 1;
                self.not_before = now.after_backoff(self.failures);
            }
        }
    }

    async fn post(&self, news: &News) -> Result<()> {
        let response = self.http.post(self.url.expose()).json(news).send().await;
        let status = response.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "HTTP {status}");
        Ok(())
    }
}
