//! What the model says of its change, and the terms on which that is proved.

use protocol::{Mandate, ProofKind};
use serde::Deserialize;

use crate::proof::Terms;

#[derive(Deserialize)]
pub struct Offer {
    pub title: String,
    pub cause: String,
    pub kind: Option<Aim>,
    /// Why existing tests or snapshots had to change.
    pub changes_tests: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Aim {
    #[default]
    Fix,
    Feature,
    Refactoring,
    Upgrade,
    Prose,
    Draft,
}

impl Offer {
    /// A policy has fixed its task's proof. On a request, the reviewer checks that the aim is the one asked for.
    pub fn terms(&self, mandate: &Mandate) -> Result<Terms, &'static str> {
        let (aim, amends) = (self.kind.unwrap_or_default(), self.reason_to_amend().is_some());
        let kind = match aim {
            Aim::Fix => mandate.proof,
            Aim::Feature | Aim::Refactoring | Aim::Upgrade => ProofKind::Suite,
            Aim::Prose => ProofKind::None,
            Aim::Draft => ProofKind::Unproved,
        };
        if mandate.is_unprompted() && kind != mandate.proof {
            return Err(
                "nobody asked for this, so it is proved as its policy says, or not published; leave out `kind`",
            );
        }
        let large = aim != Aim::Fix && !mandate.is_unprompted();
        Ok(Terms { kind, large, adds_test: aim == Aim::Feature, amends })
    }

    pub fn reason_to_amend(&self) -> Option<&str> {
        self.changes_tests.as_deref().map(str::trim).filter(|why| !why.is_empty())
    }

    /// For the reviewer.
    pub fn claims(&self) -> String {
        let amends = self.reason_to_amend().map(|why| format!("\nIt changes existing tests, because: {why}"));
        format!(
            "Kind: {}{}\n{}\n\n{}",
            self.kind.unwrap_or_default(),
            amends.unwrap_or_default(),
            self.title,
            self.cause
        )
    }
}
