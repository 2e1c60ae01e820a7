//! What a commit points at and does not hold: its submodules and its LFS files.

use serde::{Deserialize, Serialize};

use crate::request::requests;

requests!("sources": Supplement -> String);

/// The reply names a commit that can be bundled. It holds `modules/PATH` and `lfs/SHA256`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supplement {
    pub repo: String,
    pub commit: String,
    /// Where submodules may be, besides the repository's own host.
    pub submodules_from: Vec<String>,
    /// Paths that are not to be fetched.
    pub leave_out: Vec<String>,
}
