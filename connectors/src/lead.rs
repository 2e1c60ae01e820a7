//! What one connectors node does at a time: listening, filtering, sending, and knowing how that goes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use llm::Llm;
use outbox::Node;
use policies::folder::Standing;
use protocol::sources::{Checkup, Healths};
use protocol::{Source, Time};
use tokio::sync::{Notify, watch};

use crate::briefing::Briefer;
use crate::complete::Completer;
use crate::health::Health;
use crate::sender::Sender;
use crate::signs::Sign;
use crate::{Sources, gather};

pub struct Lead {
    pub node: Node,
    pub llm: Llm,
    pub sources: Sources,
    pub policies: policies::Current,
    pub standing: watch::Receiver<Vec<Standing>>,
    pub repos: Vec<String>,
    pub window: Duration,
    pub overheard: Arc<Notify>,
    pub health: Health,
    pub briefer: Arc<Briefer>,
    pub completer: Arc<Completer>,
    pub sender: Arc<Sender>,
}

impl Lead {
    /// For one term. Returns once the node drains and what is under way is recorded.
    pub async fn run(&self) {
        let Self { node, llm, policies, repos, window, overheard, .. } = self;
        let finishing = async {
            tokio::join!(
                self.completer.clone().run(node),
                self.sender.clone().run(),
                gather::run(node, llm, policies, repos, *window, overheard)
            )
        };
        let listen: Vec<_> = self.sources.values().map(|connector| connector.clone().listen()).collect();
        let watching = async {
            let listen = futures::future::join_all(listen);
            tokio::join!(self.keep_answering(), listen, self.briefer.clone().run(), self.follow_commits())
        };
        tokio::select! {
            biased;
            _ = watching => {}
            _ = finishing => {}
        }
    }

    async fn keep_answering(&self) {
        loop {
            if let Err(error) = self.answer().await {
                tracing::warn!("cannot tell the connectors' health: {error:#}");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn answer(&self) -> Result<()> {
        let (Node { bus, store, .. }, health) = (&self.node, &self.health);
        let checkup =
            bus.serve((health.clone(), self.standing.clone()), |(health, policies), Checkup| async move {
                let broken = |one: &Standing| one.fault.is_some().then(|| one.name.clone());
                Ok(health.condition(policies.borrow().iter().filter_map(broken).collect(), Time::now()))
            });
        let healths =
            bus.serve(health.clone(), |health, Healths| async move { Ok(health.view(Time::now())) });
        let (checkup, healths, signs) = (checkup.await?, healths.await?, async {
            if self.node.is_alone() {
                return Ok(());
            }
            let mut signs = bus.signs::<(Source, Sign)>().await?;
            for &source in self.sources.keys() {
                health.register(source, store.read().await?.last_heard(source).await?);
            }
            while let Some((source, sign)) = signs.next().await {
                match (sign, self.sources.get(&source)) {
                    (Sign::Heard, Some(_)) => health.heard(source, Time::now()),
                    (Sign::Pushed(id), Some(connector)) => connector.pushed(id.as_deref()),
                    (_, None) => {}
                }
            }
            anyhow::Ok(())
        });
        let serve = async {
            tokio::join!(checkup, healths);
            Ok(())
        };
        tokio::try_join!(serve, signs).map(drop)
    }

    /// What another node stored may be for the model filter.
    async fn follow_commits(&self) {
        let mut updated = self.node.store.updated();
        while !self.node.is_alone() && updated.changed().await.is_ok() {
            self.overheard.notify_one();
        }
    }
}
