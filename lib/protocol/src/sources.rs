//! What other roles may ask of the connectors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::requests;
use crate::supplement::Supplement;
use crate::{Audience, Blob, Source};

requests!("sources": Fetch -> Head, IsMember -> bool, Checkup -> Condition, Healths -> Vec<Health>);
requests!("sources": Bundle -> Bundled, MoreOfBundle -> BundlePart);

/// Asks for each connector's health in full, for an operator.
#[derive(Debug, Serialize, Deserialize)]
pub struct Healths;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub source: String,
    /// `ok`, `unverified` or `failing`.
    pub health: String,
    pub last_event: Option<crate::Time>,
    /// By part.
    pub faults: std::collections::BTreeMap<String, String>,
}

/// Asks how the connectors are.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkup;

/// Names alone, since a fault's own words may quote anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// Each source that does not hear, with its failing parts.
    pub deaf: Vec<(String, Vec<String>)>,
    /// Sources that have shown nothing either way since the start.
    pub unverified: Vec<String>,
    pub broken_policies: Vec<String>,
}

/// Brings the connector's mirror up to date.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fetch {
    pub repo: String,
}

/// The tip of a repository's default branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub branch: String,
    pub commit: String,
    pub audience: Audience,
    /// A change becomes a pull request there, and not only a branch.
    pub hosted: bool,
}

/// Makes the git bundle that leads from `have` to `commit`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bundle {
    pub repo: String,
    pub commit: String,
    pub have: Option<String>,
    /// What gave the commit, if it is no commit of the repository's. Another node makes it again.
    pub supplement: Option<Supplement>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bundled {
    /// The one process that has it.
    pub node: String,
    pub id: String,
    /// Where a shallow repository's history stops, which a bundle cannot say.
    pub shallow: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MoreOfBundle {
    pub id: String,
    pub offset: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BundlePart {
    pub bytes: Blob,
    pub last: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IsMember {
    pub source: Source,
    pub place: String,
    pub author: String,
}
