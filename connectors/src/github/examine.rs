//! Whose credentials these are, and what they may do. Nothing is written.

use anyhow::{Result, ensure};
use protocol::Source;
use serde_json::Value;

use super::api::Credentials;
use super::manifest::PERMISSIONS;
use super::wire::Wire;
use super::{GitHub, Settings, connect};
use crate::{Check, Examiner};

const PART: &str = "github";
const GRANT: &str = "Install the App on this repository, or give the token and its account access to it, with the permissions in docs/github.md.";

impl Examiner<'_> {
    pub async fn github(&self, settings: &Settings) -> Vec<Check> {
        let log_in = async {
            let github = connect(settings, self.secrets, self.inlet(Source::Github), &self.origins)?;
            anyhow::Ok((github.api.login().await?, github, settings.credentials(self.secrets)?))
        };
        let (login, github, credentials) = match log_in.await {
            Ok(known) => known,
            Err(why) => {
                let remedy = "Check [github] and its token or key; see docs/github.md.";
                return vec![Check::failed(PART, why, remedy)];
            }
        };
        let mut checks = vec![Check::ok(PART, format!("Tomte is {login}"))];
        for repo in &github.repos {
            let part = format!("{PART} {repo}");
            let result = github.access(&credentials, repo).await;
            let readable = result.is_ok();
            checks.push(Check::of(&part, result, GRANT));
            // Gitea lists runs only to a repository's owner.
            if readable && !github.is_gitea() {
                let runs = github.api.get::<Value>(repo, "/actions/runs?per_page=1").await;
                let runs = runs.map(|_| "reads workflow runs");
                checks.push(Check::of(&format!("{part} CI"), runs, "Grant Actions: read."));
            }
        }
        if github.repos.is_empty() {
            let remedy = "Give a [[repos]] table a `url` on this host.";
            checks.push(Check::unverified("github repositories", "none is on this host", remedy));
        } else if let Credentials::Token(_) = credentials {
            checks.push(Check::unverified(
                "github writing",
                "a token may be allowed less than its account, and only a write would show it",
                "See that it has write access to Contents, Issues and Pull requests.",
            ));
        }
        checks
    }
}

impl GitHub {
    async fn access(&self, credentials: &Credentials, repo: &str) -> Result<&'static str> {
        let may = match credentials {
            Credentials::App(app) => {
                let wire = Wire::new(self.api_url.as_str().trim_end_matches('/'))?;
                let lacking = lacking(&app.permissions(&wire, repo).await?);
                ensure!(lacking.is_empty(), "the App lacks {}", lacking.join(", "));
                "reads issues and pull requests; the App has every permission"
            }
            Credentials::Token(_) => {
                let repository: Value = self.api.get(repo, "").await?;
                ensure!(repository["permissions"]["push"] == true, "the account may not push");
                "reads issues and pull requests; the account may push"
            }
        };
        for path in ["/issues?per_page=1", "/pulls?per_page=1"] {
            self.api.get::<Value>(repo, path).await?;
        }
        Ok(may)
    }
}

fn lacking(granted: &Value) -> Vec<String> {
    let lacks = |(name, access): &&(&str, &str)| granted[name] != *access && granted[name] != "write";
    PERMISSIONS.iter().filter(lacks).map(|(name, access)| format!("{name}: {access}")).collect()
}
