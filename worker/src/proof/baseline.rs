//! A suite's results on a base, as they are kept between proofs.

use std::collections::BTreeSet;
use std::time::Duration;

use protocol::workspace::Exit;
use serde::{Deserialize, Serialize};

use super::results::{Case, Results, Status};

const STATUSES: [Status; 4] = [Status::Passed, Status::Skipped, Status::Failed, Status::Unloaded];

#[derive(Clone)]
pub struct Baseline {
    pub results: Results,
    /// From an earlier proof. It may raise suspicions, but settles none.
    pub recalled: bool,
    /// These failed too often for chance.
    pub red: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    /// In the order of `STATUSES`.
    ids: [Vec<String>; 4],
    exit: Exit,
    took: Duration,
    red: BTreeSet<String>,
}

impl Baseline {
    pub fn fresh(results: Results) -> Self {
        Self { results, recalled: false, red: BTreeSet::new() }
    }

    pub fn read(json: &str) -> Option<Self> {
        let Kept { ids, exit, took, red } = serde_json::from_str(json).ok()?;
        let cases = ids.into_iter().zip(STATUSES).flat_map(|(ids, status)| {
            ids.into_iter().map(move |id| (id.clone(), Case { id, status, detail: String::new() }))
        });
        let results = Results { cases: cases.collect(), reported: true, exit, took, output: String::new() };
        Some(Self { results, recalled: true, red })
    }

    pub fn write(&self) -> String {
        let Results { cases, exit, took, .. } = &self.results;
        let ids = STATUSES.map(|status| {
            cases.values().filter(|case| case.status == status).map(|case| case.id.clone()).collect()
        });
        serde_json::json!(Kept { ids, exit: *exit, took: *took, red: self.red.clone() }).to_string()
    }

    /// A change that makes the suite hang should not cost the sandbox's whole time limit.
    pub fn time_limit(&self) -> Duration {
        Duration::from_secs(30) + self.results.took * 5
    }
}
