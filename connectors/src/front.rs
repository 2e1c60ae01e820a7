//! What needs no source's credentials: the policies in force, the intake and the event API.

use std::path::PathBuf;

use aide::axum::ApiRouter;
use anyhow::Result;
use policies::folder::Standing;
use protocol::Budget;
use store::Store;
use tokio::sync::watch;

use crate::intake::Intake;
use crate::reload::Reloader;
use crate::{download, web};

pub struct Front {
    /// To be put behind Tomte's token.
    pub api: ApiRouter,
    pub(crate) intake: Intake,
    pub(crate) standing: watch::Receiver<Vec<Standing>>,
}

impl Front {
    /// `policies_dir` is where the policies come from, unless they are fixed. The future keeps them
    /// current and stores what arrives, until it is dropped.
    pub async fn start(
        store: Store,
        policies: policies::Current,
        policies_dir: Option<PathBuf>,
        repos: Vec<String>,
        budget: Budget,
    ) -> Result<(Self, impl Future<Output = ()>)> {
        let reloader = Reloader::start(store.clone(), policies.clone(), policies_dir).await?;
        let (intake, store_events) = Intake::new(store.clone(), policies);
        let web = web::routes(web::Web { intake: intake.clone(), store: store.clone(), repos, budget });
        let api = web.merge(download::routes(store)).merge(reloader.routes());
        Ok((Self { api, intake, standing: reloader.standing() }, async {
            // Both end early on a node with fixed policies that takes no events.
            tokio::join!(store_events, reloader.run(), std::future::pending::<()>());
        }))
    }
}
