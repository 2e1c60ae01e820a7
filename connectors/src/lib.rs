//! The sources, with one intake and one sender for all. Only this crate holds their credentials.

mod briefing;
pub mod calendar;
mod complete;
mod connector;
mod download;
mod examine;
pub mod feishu;
mod files;
mod front;
mod gather;
pub mod github;
mod health;
mod inlet;
mod intake;
mod lead;
pub mod mail;
mod outreach;
mod publish;
mod reload;
mod remote;
mod repos;
mod sender;
mod signs;
mod sorting;
mod vision;
mod web;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use llm::Llm;
use outbox::Node;
use protocol::schedule::Recheck;
use protocol::sources::IsMember;
use protocol::{FetchPull, LookUpPull, Source};

pub use connector::{Routes, Secrets};
pub use examine::{Check, CheckState, Examiner};
pub use front::Front;
pub use repos::Origin;
pub use web::{LARGEST_POSTED, posted_event};

use crate::connector::Connector;
use crate::health::Health;
use crate::inlet::Inlet;
use crate::lead::Lead;
use crate::repos::Repos;
use crate::signs::Peers;

type Sources = Arc<HashMap<Source, Arc<dyn Connector>>>;

pub struct Connectors<'a> {
    pub node: Node,
    pub front: &'a Front,
    pub llm: Llm,
    /// For the mirrors.
    pub dir: PathBuf,
    pub origins: Vec<Origin>,
    pub policies: policies::Current,
    pub attention: policies::attention::Settings,
    /// How long overheard messages gather.
    pub window: Duration,
    pub secrets: Secrets<'a>,
    pub github: Option<&'a github::Settings>,
    pub feishu: Option<&'a feishu::Settings>,
    pub mail: Option<&'a mail::Settings>,
    pub mailboxes: &'a BTreeMap<String, mail::MailboxSettings>,
    pub calendars: &'a [calendar::Settings],
}

impl Connectors<'_> {
    /// The first future answers other roles until it is dropped. The second listens and sends whenever
    /// this node holds the lease, and returns once the node has drained.
    pub async fn start(
        self,
    ) -> Result<(Routes, impl Future<Output = ()> + use<>, impl Future<Output = ()> + use<>)> {
        let Self {
            node,
            front,
            llm,
            dir,
            origins,
            policies: current,
            attention,
            window,
            secrets,
            github,
            feishu,
            mail,
            calendars,
            mailboxes,
        } = self;
        let names: Vec<String> = origins.iter().map(|origin| origin.name.clone()).collect();
        let (store, bus, seat) = (node.store.clone(), node.bus.clone(), node.seat("connectors"));
        let (health, peers) = (Health::default(), Peers { seat: seat.clone(), bus: bus.clone() });
        let inlet = |source| Inlet {
            source,
            intake: front.intake.clone(),
            store: store.clone(),
            health: health.clone(),
            peers: Some(peers.clone()),
        };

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
        let (sources, repos): (Sources, _) =
            (Arc::new(sources), Arc::new(Repos::new(dir, origins, github, bus.clone())));

        let mut routes = Routes::default();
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
        let overheard = front.intake.overheard.clone();
        let completer = complete::Completer {
            store: store.clone(),
            llm: llm.clone(),
            sources: sources.clone(),
            policies: current.clone(),
            overheard: overheard.clone(),
        };
        let sender =
            sender::Sender::new(node.clone(), repos.clone(), sources.clone(), health.clone(), attention);
        let lead = Lead {
            node,
            llm,
            sources: sources.clone(),
            policies: current,
            standing: front.standing.clone(),
            repos: names,
            window,
            overheard,
            health,
            briefer: briefer.into(),
            completer: completer.into(),
            sender: sender.into(),
        };
        let prepare = |connector: Arc<dyn Connector>| async move { connector.prepare().await };
        let prepare = futures::future::join_all(sources.values().cloned().map(prepare).collect::<Vec<_>>());
        let desk = outreach::Desk { store, sources: sources.clone(), repos: repos.clone() };
        let desk = desk.serve(&bus).await?;
        let fetch = repos.clone().serve().await?;
        let look_up_pull = bus.serve(repos.clone(), |repos, LookUpPull { repo, number }| async move {
            repos.pull(&repo, number).await
        });
        let fetch_pull = bus.serve(repos.clone(), |repos, FetchPull { repo, number }| async move {
            repos.fetch_pull(&repo, number).await
        });
        let (look_up_pull, fetch_pull) = (look_up_pull.await?, fetch_pull.await?);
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
        let serve = async {
            tokio::join!(prepare, desk, fetch, look_up_pull, fetch_pull, members, recheck);
        };
        Ok((routes, serve, async move { seat.hold(|| lead.run()).await }))
    }
}
