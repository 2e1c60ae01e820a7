//! The marks of an unproved pull request. The title's is on every host; the draft state is where it exists.

use http::Method;
use protocol::{Failure, ProofKind, PullRequest};
use serde_json::{Value, json};

use super::wire::{Error, Reply};
use super::{GitHub, markdown, pull_request};

impl GitHub {
    pub(super) fn title_of(&self, change: &PullRequest) -> String {
        let title = markdown::plain(&change.title);
        if change.proof.kind != ProofKind::Unproved {
            return title;
        }
        // On Gitea this prefix is what makes a draft.
        let prefix = if self.is_gitea() { "WIP: " } else { "" };
        let mark = pull_request::pick(pull_request::language_of(change), "[Unproved]", "[未经验证]");
        format!("{prefix}{mark} {title}")
    }

    /// Some plans have no drafts in private repositories.
    pub(super) async fn post_pull(&self, change: &PullRequest, pull: Value) -> Result<Reply, Error> {
        if change.proof.kind == ProofKind::Unproved && !self.is_gitea() {
            let mut draft = pull.clone();
            draft["draft"] = json!(true);
            match self.api.write(Method::POST, &change.repo, "/pulls", draft).await {
                Err(Error::Status(422, why)) if why.to_lowercase().contains("draft") => {}
                reply => return reply,
            }
        }
        self.api.write(Method::POST, &change.repo, "/pulls", pull).await
    }

    /// Only GraphQL changes this. `pull` is the pull request as the host has it.
    pub(super) async fn set_draft(&self, change: &PullRequest, pull: &Value) -> Result<(), Failure> {
        let draft = change.proof.kind == ProofKind::Unproved;
        if self.is_gitea() || pull["draft"].as_bool().unwrap_or(false) == draft {
            return Ok(());
        }
        let mutation = if draft { "convertPullRequestToDraft" } else { "markPullRequestReadyForReview" };
        let query = format!(
            "mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        );
        let request = json!({"query": query, "variables": {"id": pull["node_id"]}});
        let refusal = match self.api.graphql(&change.repo, &request).await {
            Ok(answer) => answer.get("errors").map(ToString::to_string),
            Err(Error::Status(_, why)) => Some(why),
            Err(error) => return Err(error.into()),
        };
        if let Some(why) = refusal {
            tracing::warn!("{} keeps its draft state: {why}", pull["html_url"]);
        }
        Ok(())
    }
}
