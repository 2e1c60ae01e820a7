//! The proof: what Tomte checks for itself before it believes in a change.

mod compare;
mod measure;
mod new_names;
mod paths;
mod results;
mod rust_tests;
mod scope;
mod source;
mod submission;
mod tricks;

use protocol::workspace::{Applied, Apply, Base, Trial, Tried};
use protocol::{Failure, Proof, ProofKind};

pub use measure::try_suite;
pub use submission::Submission;

/// Where patches are applied and suites run: a runner across the bus, or one in this process.
pub trait Bench: Sync {
    fn apply(&self, apply: Apply) -> impl Future<Output = Result<Applied, Failure>> + Send;
    fn trial(&self, trial: Trial) -> impl Future<Output = Result<Tried, Failure>> + Send;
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

/// A suite on a base.
pub struct Suite<'a, B> {
    pub bench: &'a B,
    pub base: &'a Base,
    pub command: &'a str,
}

pub async fn prove(
    suite: &Suite<'_, impl Bench>,
    kind: ProofKind,
    submission: &Submission,
) -> Result<Proof, Error> {
    scope::check(submission, kind, suite.command).map_err(Error::Refused)?;
    let (base, setup) = (suite.base.commit.clone(), suite.base.setup.clone());
    let proof = Proof { kind, base, setup, suite: suite.command.to_owned(), ..Proof::default() };
    if kind == ProofKind::None {
        return Ok(proof);
    }
    tricks::check(submission).map_err(Error::Refused)?;
    measure::measure(suite, submission, proof).await
}
