//! Changed dependencies. A setup has the network and the registries' credentials, so an approver sees them first.

use anyhow::Result;
use policies::gate;
use protocol::Doing;
use protocol::text::list;
use protocol::workspace::{Action, Change, Install, is_manifest};

use crate::agent::Agent;
use crate::journal::Step;
use crate::proof::Submission;
use crate::pulse::LONG;
use crate::tools::Done;

impl Agent<'_> {
    pub async fn install(&mut self) -> Result<Done> {
        let manifests: Vec<Change> =
            self.changes().await?.into_iter().filter(|change| is_manifest(&change.path)).collect();
        if manifests.is_empty() && !self.transcript.installed.is_empty() {
            self.rebuild_with(Vec::new()).await?;
            return Ok(Done::Result(
                "The dependencies are the base's again. /tmp is empty.".to_owned(),
                None,
            ));
        } else if manifests.is_empty() {
            return Ok(Done::Result(
                "Not run: no file that lists dependencies has changed.".to_owned(),
                None,
            ));
        }
        let paths: Vec<String> = manifests.iter().map(|change| change.path.clone()).collect();
        let (_, diff) = Submission { tests: Vec::new(), fix: manifests.clone() }.diffs();
        if let Some(stopped) =
            self.gate(&gate::Action { tool: gate::INSTALL, text: &diff, paths: &paths }).await?
        {
            return Ok(stopped);
        }
        self.pulse.doing(Doing::Preparing, LONG);
        let installed = self.worker.bus.call(&Install { base: self.opening.base.clone(), manifests }).await?;
        for Change { path, after, .. } in installed.iter().cloned() {
            if let Some(content) = after {
                self.workspace().act(Action::Write { path, content }).await?;
            }
        }
        let names = list(&installed.iter().map(|change| &change.path).collect::<Vec<_>>());
        self.rebuild_with(installed).await?;
        Ok(Done::Result(
            format!("Installed. Leave {names} as they are now. Your other changes are kept; /tmp is empty."),
            None,
        ))
    }

    async fn rebuild_with(&mut self, manifests: Vec<Change>) -> Result<()> {
        self.workspace().checkpoint(self.transcript.steps).await?;
        self.record(Step::Installed { manifests }).await?;
        self.workspace().roll_back(u64::MAX).await
    }
}
