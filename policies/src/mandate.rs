//! What work may start, and with which powers. Nothing here depends on what a message says.

use protocol::{Authority, Budget, Deliverable, Event, Mandate, ProofKind};

use crate::{Mode, Policy};

pub fn for_request(request: &Event, repo: &str, budget: Budget) -> Mandate {
    Mandate {
        authority: Authority::Member { name: request.author.clone(), event: request.key() },
        repo: repo.to_owned(),
        proof: ProofKind::Reproduce,
        delivers: Deliverable::Change,
        audience: request.audience.clone(),
        held: false,
        budget,
    }
}

/// A pushed branch runs CI with its secrets, so work on a stranger's words waits for a member.
pub fn under_policy(policy: &Policy, report: &Event, stranger: bool, repo: &str, budget: Budget) -> Mandate {
    Mandate {
        authority: Authority::Policy {
            name: policy.name.clone(),
            version: policy.version.clone(),
            instructions: policy.instructions.clone(),
            stranger,
        },
        proof: policy.proof,
        delivers: policy.delivers,
        held: (stranger && policy.delivers == Deliverable::Change) || policy.mode != Mode::Act,
        ..for_request(report, repo, budget)
    }
}
