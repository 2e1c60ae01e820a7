//! The proof: what Tomte checks for itself before it believes in a change.

mod affected;
mod baseline;
mod chance;
mod compare;
mod measure;
mod needs;
mod new_names;
mod past;
mod paths;
mod regression;
mod reproduction;
mod results;
mod rust_tests;
mod scope;
mod selection;
mod source;
mod submission;
mod suite;
mod tricks;

use protocol::workspace::{Applied, Apply, Base, Change, Trial, Tried};
use protocol::{Counts, Failure, Proof, ProofKind, Reproduction};

pub use past::{PastFix, touches_code_and_tests};
pub use paths::is_configuration;
pub use scope::Terms;
pub use submission::Submission;

/// Where patches are applied and suites run: a runner across the bus, or one in this process.
pub trait Bench: Sync {
    fn apply(&self, apply: Apply) -> impl Future<Output = Result<Applied, Failure>> + Send;
    fn trial(&self, trial: Trial) -> impl Future<Output = Result<Tried, Failure>> + Send;

    /// What was kept under this key. Remembering saves runs, and a bench may do without it.
    fn baseline(&self, _key: &str) -> impl Future<Output = Option<String>> + Send {
        async { None }
    }

    fn keep_baseline(&self, _key: &str, _results: &str) -> impl Future<Output = ()> + Send {
        async {}
    }

    fn flakes(&self, _repo: &str, _suite: &str) -> impl Future<Output = Vec<String>> + Send {
        async { Vec::new() }
    }

    fn keep_flakes(&self, _repo: &str, _suite: &str, _tests: &[String]) -> impl Future<Output = ()> + Send {
        async {}
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The change is not proved; the text tells its author why.
    #[error("{0}")]
    Refused(String),
    /// No change could be proved, because the unpatched suite does not run.
    #[error("{0}")]
    Unrunnable(String),
    #[error("{0}")]
    Unavailable(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(why) => Self::Refused(why),
            Failure::Unavailable(why) => Self::Unavailable(why),
        }
    }
}

/// A repository's suites on a base.
pub struct Ground<'a, B> {
    pub bench: &'a B,
    pub base: &'a Base,
    pub suites: &'a [protocol::Suite],
    /// Changed manifests that an approver has let the setup run on. They go with the fix.
    pub installed: &'a [Change],
}

pub async fn prove(
    ground: &Ground<'_, impl Bench>,
    terms: Terms,
    submission: &Submission,
) -> Result<Proof, Error> {
    scope::check(submission, terms, ground.suites, ground.installed).map_err(Error::Refused)?;
    let (base, setup) = (ground.base.commit.clone(), ground.base.setup.clone());
    let proof = Proof { kind: terms.kind, base, setup, ..Proof::default() };
    match terms.kind {
        ProofKind::None => Ok(proof),
        // A draft claims nothing, but may not break what can be tested.
        ProofKind::Unproved => match measure::measure(ground, terms, submission, proof.clone()).await {
            Ok(Proof { amended, .. }) => Ok(Proof { amended, ..proof }),
            Err(Error::Unrunnable(_)) => Ok(proof),
            Err(error) => Err(error),
        },
        ProofKind::Reproduce | ProofKind::Suite => {
            tricks::check(submission).map_err(Error::Refused)?;
            measure::measure(ground, terms, submission, proof).await
        }
    }
}

/// The tests of `submission` that fail twice on the base. Its fix is not looked at.
pub async fn reproduce(
    ground: &Ground<'_, impl Bench>,
    submission: &Submission,
) -> Result<Vec<Reproduction>, Error> {
    let submission = &Submission { tests: submission.tests.clone(), fix: Vec::new() };
    scope::check_tests(submission, ground.suites)
        .and_then(|()| tricks::check(submission))
        .map_err(Error::Refused)?;
    measure::reproduce(ground, submission).await
}

/// Runs the unpatched suites once.
pub async fn try_suites(ground: &Ground<'_, impl Bench>) -> Result<Counts, Error> {
    measure::try_suites(ground).await
}
