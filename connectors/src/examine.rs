//! What `tomte doctor` asks of the sources. It only reads: nothing is heard, sent or pushed.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use bus::Bus;
use protocol::Source;
use serde::Serialize;
use store::Store;

use crate::health::Health;
use crate::inlet::Inlet;
use crate::intake::Intake;
use crate::repos::Repos;
use crate::{Origin, Secrets, github};

/// What came of trying one part.
#[derive(Serialize)]
pub struct Check {
    pub part: String,
    pub state: CheckState,
    pub detail: String,
    /// What to do about it, unless it is ok.
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Ok,
    /// Nothing shows that it works, and nothing that it does not.
    Unverified,
    Failed,
}

impl Check {
    pub fn ok(part: &str, detail: impl Display) -> Self {
        Self { part: part.to_owned(), state: CheckState::Ok, detail: format!("{detail:#}"), remedy: None }
    }

    pub fn unverified(part: &str, why: impl Display, remedy: &str) -> Self {
        Self { state: CheckState::Unverified, remedy: Some(remedy.to_owned()), ..Self::ok(part, why) }
    }

    pub fn failed(part: &str, why: impl Display, remedy: &str) -> Self {
        Self { state: CheckState::Failed, ..Self::unverified(part, why, remedy) }
    }

    pub fn of(part: &str, result: Result<impl Display, impl Display>, remedy: &str) -> Self {
        result.map_or_else(|why| Self::failed(part, why, remedy), |detail| Self::ok(part, detail))
    }
}

/// Each source adds its own method.
pub struct Examiner<'a> {
    /// Not the service's store.
    pub scratch: Store,
    pub secrets: Secrets<'a>,
    pub origins: Vec<Origin>,
}

impl Examiner<'_> {
    /// Answers a runner from mirrors in `dir`, until the future is dropped. `bus` must be private.
    pub async fn serve_repos(
        &self,
        bus: &Bus,
        dir: PathBuf,
        github: Option<&github::Settings>,
    ) -> Result<impl Future<Output = ()> + use<>> {
        // GitHub's own check says why it cannot connect, and other repositories do not need it.
        let github = github.and_then(|settings| {
            github::connect(settings, self.secrets, self.inlet(Source::Github), &self.origins).ok()
        });
        Arc::new(Repos::new(dir, self.origins.clone(), github, bus.clone())).serve().await
    }

    /// It leads nowhere.
    pub(crate) fn inlet(&self, source: Source) -> Inlet {
        let (intake, _) = Intake::new(self.scratch.clone(), policies::Current::default());
        Inlet { source, intake, store: self.scratch.clone(), health: Health::default(), peers: None }
    }
}
