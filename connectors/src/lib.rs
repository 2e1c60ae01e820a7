//! The sources, with one intake and one sender for all. Only this crate holds their credentials.

mod briefing;
pub mod calendar;
mod complete;
mod connector;
mod download;
mod examine;
pub mod feishu;
mod files;
mod gather;
pub mod github;
mod health;
mod inlet;
mod intake;
pub mod mail;
mod outreach;
mod publish;
mod reload;
mod remote;
mod repos;
mod sender;
mod sorting;
mod vision;
mod web;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bus::Bus;
use llm::Llm;
use protocol::schedule::Recheck;
use protocol::sources::{Bundle, Checkup, Fetch, Healths, IsMember};
use protocol::supplement::Supplement;
use protocol::{Budget, FetchPull, LookUpPull, Source, Time};
use store::Store;

pub use connector::{Routes, Secrets};
pub use examine::{Check, CheckState, Examiner};
pub use repos::Origin;
pub use web::{LARGEST_POSTED, posted_event};

use crate::connector::Connector;
use crate::health::Health;
use crate::inlet::Inlet;
use crate::intake::Intake;
use crate::reload::Reloader;
use crate::repos::Repos;

type Sources = Arc<HashMap<Source, Arc<dyn Connector>>>;

pub struct Connectors<'a> {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    /// For the mirrors.
    pub dir: PathBuf,
    pub origins: Vec<Origin>,
    pub policies: policies::Current,
    /// Where the policies come from, unless they are fixed.
    pub policies_dir: Option<PathBuf>,
    pub attention: policies::attention::Settings,
    /// How long overheard messages gather.
    pub window: Duration,
    pub budget: Budget,
    pub secrets: Secrets<'a>,
    pub github: Option<&'a github::Settings>,
    pub feishu: Option<&'a feishu::Settings>,
    pub mail: Option<&'a mail::Settings>,
    pub mailboxes: &'a BTreeMap<String, mail::MailboxSettings>,
    pub calendars: &'a [calendar::Settings],
}

impl Connectors<'_> {
    /// The future does the connectors' work until it is dropped.
    pub async fn start(self) -> Result<(Routes, impl Future<Output = ()> + use<>)> {
        let Self {
            store,
            bus,
            llm,
            dir,
            origins,
            policies: current,
            policies_dir,
            attention,
            window,
            budget,
            secrets,
            github,
            feishu,
            mail,
            calendars,
            mailboxes,
        } = self;
        let names: Vec<String> = origins.iter().map(|origin| origin.name.clone()).collect();
        let reloader = Reloader::start(store.clone(), current.clone(), policies_dir).await?;
        let (intake, store_events) = Intake::new(store.clone(), current.clone());
        let health = Health::default();
        let inlet =
            |source| Inlet { source, intake: intake.clone(), store: store.clone(), health: health.clone() };

        let mut sources: HashMap<Source, Arc<dyn Connector>> = HashMap::new();
        let github = github
            .map(|settings| github::connect(settings, secrets, inlet(Source::Github), &origins))
            .transpose()?;
        sources.extend(github.clone().map(|github| (Source::Github, github as _)));
        if let Some(settings) = feishu {
            sources.insert(Source::Feishu, feishu::connect(settings, secrets, inlet(Source::Feishu))?);
        }
        if let Some(settings) = mail {
            sources.insert(Source::Mail, mail::connect(settings, secrets, inlet(Source::Mail))?);
        }
        if calendars.is_empty() {
            let mut tx = store.begin().await?;
            tx.list_calendars(&[]).await?;
            tx.commit().await?;
        } else {
            sources.insert(
                Source::Calendar,
                calendar::connect(calendars, secrets, inlet(Source::Calendar), &attention)?,
            );
        }
        let (sources, repos): (Sources, _) = (Arc::new(sources), Arc::new(Repos::new(dir, origins, github)));

        let web = web::routes(web::Web {
            intake: intake.clone(),
            store: store.clone(),
            repos: names.clone(),
            budget,
        });
        let mut routes = Routes {
            api: web.merge(download::routes(store.clone())).merge(reloader.routes()),
            ..Routes::default()
        };
        for (&source, connector) in sources.iter() {
            health.register(source, store.read().await?.last_heard(source).await?);
            let Routes { hooks, api } = connector.clone().routes();
            routes = Routes { hooks: routes.hooks.merge(hooks), api: routes.api.merge(api) };
        }

        let personal = |(person, settings): (&String, _)| {
            Ok((person.clone(), mail::Personal::new(person, settings, secrets)?))
        };
        let briefer = briefing::Briefer {
            store: store.clone(),
            llm: llm.clone(),
            policies: current.clone(),
            attention: attention.clone(),
            health: health.clone(),
            mailboxes: mailboxes.iter().map(personal).collect::<Result<_>>()?,
        };
        let overheard = intake.overheard;
        let listen = futures::future::join_all(
            sources.values().map(|connector| connector.clone().listen()).collect::<Vec<_>>(),
        );
        let gather =
            gather::run(store.clone(), llm.clone(), current.clone(), names, window, overheard.clone());
        let complete = complete::Completer {
            store: store.clone(),
            llm,
            sources: sources.clone(),
            policies: current,
            overheard,
        }
        .run(bus.clone());
        let checkup =
            bus.serve((health.clone(), reloader.standing()), |(health, policies), Checkup| async move {
                let broken = |one: &policies::folder::Standing| one.fault.is_some().then(|| one.name.clone());
                Ok(health.condition(policies.borrow().iter().filter_map(broken).collect(), Time::now()))
            });
        let checkup = checkup.await?;
        let healths =
            bus.serve(health.clone(), |health, Healths| async move { Ok(health.view(Time::now())) }).await?;
        let desk = outreach::Desk { store: store.clone(), sources: sources.clone(), repos: repos.clone() };
        let desk = desk.serve(&bus).await?;
        let send =
            sender::Sender::new(store, repos.clone(), sources.clone(), health, attention).run(bus.clone());
        let fetch =
            bus.serve(repos.clone(), |repos, Fetch { repo }| async move { repos.fetch(&repo).await }).await?;
        let look_up_pull = bus.serve(repos.clone(), |repos, LookUpPull { repo, number }| async move {
            repos.pull(&repo, number).await
        });
        let fetch_pull = bus.serve(repos.clone(), |repos, FetchPull { repo, number }| async move {
            repos.fetch_pull(&repo, number).await
        });
        let (look_up_pull, fetch_pull) = (look_up_pull.await?, fetch_pull.await?);
        let supplement = bus
            .serve(repos.clone(), |repos, ask: Supplement| async move { repos.supplement(&ask).await })
            .await?;
        let bundle =
            bus.serve(repos, |repos, bundle: Bundle| async move { repos.bundle(&bundle).await }).await?;
        let recheck = bus.serve(sources.clone(), |sources, Recheck(event)| async move {
            match sources.get(&event.source) {
                Some(connector) => connector.recheck(&event).await,
                None => Ok(None),
            }
        });
        let recheck = recheck.await?;
        let members = bus.serve(sources, |sources, IsMember { source, place, author }| async move {
            match sources.get(&source) {
                Some(connector) => connector.is_member(&place, &author).await,
                None => Ok(false),
            }
        });
        let members = members.await?;
        Ok((routes, async {
            tokio::join!(
                store_events,
                listen,
                complete,
                gather,
                send,
                desk,
                fetch,
                look_up_pull,
                fetch_pull,
                bundle,
                supplement,
                members,
                recheck,
                checkup,
                healths,
                briefer.run(),
                reloader.run()
            );
        }))
    }
}
