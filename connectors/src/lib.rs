//! The sources, with one intake and one sender for all. Only this crate holds their credentials.

mod gather;
pub mod github;
mod intake;
mod remote;
mod repos;
mod sender;
mod web;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use bus::Bus;
use llm::Llm;
use policies::Policy;
use policies::model_filter::Filter;
use protocol::sources::{Bundle, Fetch, IsMember};
use protocol::{Budget, Source};
use store::Store;

pub use repos::Origin;

use crate::github::GitHub;
use crate::intake::Intake;
use crate::repos::Repos;

pub struct Connectors {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    /// For the mirrors.
    pub dir: PathBuf,
    pub origins: Vec<Origin>,
    pub policies: Vec<Policy>,
    /// How long overheard messages gather.
    pub window: Duration,
    pub budget: Budget,
    pub github: Option<github::Settings>,
}

pub struct Routes {
    /// Authenticated as their vendors specify.
    pub hooks: Router,
    /// To be put behind Tomte's token.
    pub api: Router,
}

impl Connectors {
    /// The future does the connectors' work until it is dropped.
    pub async fn start(self) -> Result<(Routes, impl Future<Output = ()>)> {
        let Self { store, bus, llm, dir, origins, policies, window, budget, github } = self;
        let github = github.map(GitHub::new).transpose()?.map(Arc::new);
        let names: Vec<String> = origins.iter().map(|origin| origin.name.clone()).collect();
        let repos = Arc::new(Repos::new(dir, origins, github.clone()));

        let filter = Filter::new(&policies, &names);
        let (intake, store_events) = Intake::new(store.clone(), policies);
        let gather = gather::run(store.clone(), llm, filter, window, intake.overheard.clone());
        let send = sender::Sender { store: store.clone(), repos: repos.clone(), github: github.clone() }
            .run(bus.clone());
        let routes = Routes {
            hooks: github.clone().map(|github| github::hooks(github, intake.clone())).unwrap_or_default(),
            api: web::routes(web::Web { intake, store, repos: names, budget }),
        };

        let fetch =
            bus.serve(repos.clone(), |repos, Fetch { repo }| async move { repos.fetch(&repo).await }).await?;
        let bundle =
            bus.serve(repos, |repos, bundle: Bundle| async move { repos.bundle(&bundle).await }).await?;
        let members = bus.serve(github.clone(), |github, IsMember { source, place, author }| async move {
            match (source, github) {
                (Source::Github, Some(github)) => github.is_member(&place, &author).await,
                _ => Ok(false),
            }
        });
        let members = members.await?;
        let identify = async move {
            if let Some(github) = github {
                github.identify().await;
            }
        };
        Ok((routes, async {
            tokio::join!(store_events, gather, send, fetch, bundle, members, identify);
        }))
    }
}
