//! One suite on a base: its runs, each in a fresh sandbox, and what is remembered of it.

use std::collections::BTreeSet;
use std::time::Duration;

use protocol::text::clip;
use protocol::workspace::{Change, Exit, Trial, Tried};
use tokio::sync::OnceCell;

use super::baseline::Baseline;
use super::results::Results;
use super::selection::{Reach, Selection};
use super::{Bench, Error, Ground, Submission, affected, needs};

pub struct Suite<'a, B> {
    pub ground: &'a Ground<'a, B>,
    pub described: &'a protocol::Suite,
    /// Of the test patch, in this suite.
    pub reach: Reach,
    pub has_tests: bool,
    /// Whether most of its tests must run.
    pub strict: bool,
    baseline: OnceCell<Baseline>,
    fresh_limit: OnceCell<Duration>,
}

impl<'a, B: Bench> Suite<'a, B> {
    pub fn new(ground: &'a Ground<'a, B>, described: &'a protocol::Suite, submission: &Submission) -> Self {
        let is_own = |change: &Change| affected::concerns(described, ground.suites, &change.path);
        let (own, foreign): (Vec<Change>, Vec<Change>) = submission.tests.iter().cloned().partition(is_own);
        let mut reach = Reach::of(&own);
        // Another suite's helpers and data may be this one's too.
        let foreign = Reach::of(&foreign);
        reach.wide |= foreign.wide || !foreign.changed.is_empty();
        Self {
            ground,
            described,
            reach,
            has_tests: !own.is_empty(),
            strict: true,
            baseline: OnceCell::new(),
            fresh_limit: OnceCell::new(),
        }
    }

    /// A name in the proof, which no other suite can have.
    pub fn label(&self, id: &str) -> String {
        if self.ground.suites.len() > 1 { format!("{}: {id}", self.described.name) } else { id.to_owned() }
    }

    async fn trial(
        &self,
        script: String,
        changes: &[Change],
        limit: Option<Duration>,
    ) -> Result<Tried, Error> {
        let Ground { bench, base, installed, .. } = *self.ground;
        let installed = installed.iter().filter(|manifest| changes.contains(manifest)).cloned().collect();
        let trial = Trial {
            base: base.clone(),
            changes: changes.to_vec(),
            installed,
            suite: script,
            time_limit: limit,
        };
        Ok(bench.trial(trial).await?)
    }

    fn script(&self, command: &str) -> String {
        affected::script(self.described, self.ground.suites, command)
    }

    pub async fn run(
        &self,
        changes: &[Change],
        only: &Selection,
        limit: Option<Duration>,
    ) -> Result<Results, Error> {
        let script = only.exports() + &self.script(&self.described.test);
        let tried = self.trial(script.clone(), changes, limit).await?;
        if tried.exit == Exit::TimeLimit
            && limit.is_some()
            && let Some(longer) = self.longer_limit().await?
        {
            return Ok(Results::read(self.trial(script, changes, Some(longer)).await?));
        }
        Ok(Results::read(tried))
    }

    /// `None` unless the base has become much slower since its results were kept.
    async fn longer_limit(&self) -> Result<Option<Duration>, Error> {
        let Some(kept) = self.baseline.get().filter(|baseline| baseline.recalled) else { return Ok(None) };
        let measure = async || self.on_base().await.map(|base| Baseline::fresh(base).time_limit());
        let limit = *self.fresh_limit.get_or_try_init(measure).await?;
        Ok((limit > kept.time_limit() * 2).then_some(limit))
    }

    pub async fn with_fix(&self, changes: &[Change], limit: Duration) -> Result<Results, Error> {
        let results = self.run(changes, Selection::ALL, Some(limit)).await?;
        let refusal = |why| Err(Error::Refused(self.label(&format!("with the fix, the suite {why}"))));
        results.void().map_or(Ok(results), refusal)
    }

    pub async fn baseline(&self) -> Result<&Baseline, Error> {
        let find = async {
            match self.ground.bench.baseline(&self.key()).await.as_deref().and_then(Baseline::read) {
                Some(baseline) => Ok(baseline),
                None => self.on_base().await.map(Baseline::fresh),
            }
        };
        self.baseline.get_or_try_init(|| find).await
    }

    /// Afresh.
    pub async fn on_base(&self) -> Result<Results, Error> {
        let tried = self.trial(self.script(&self.described.test), &[], None).await;
        let results = tried.map(Results::read).map_err(|error| match error {
            Error::Refused(why) => Error::Unrunnable(why),
            other => other,
        })?;
        let idle = needs::mostly_idle(&results);
        if let Some(why) = results.void().or(idle.clone().filter(|_| self.strict)) {
            let why = format!("the unpatched suite `{}` {why}", self.described.test);
            return Err(Error::Unrunnable(self.label(&why)));
        } else if idle.is_none() {
            self.keep(&Baseline::fresh(results.clone())).await;
        }
        Ok(results)
    }

    pub async fn keep(&self, baseline: &Baseline) {
        self.ground.bench.keep_baseline(&self.key(), &baseline.write()).await;
    }

    fn key(&self) -> String {
        protocol::digest(format!("{:?} {}", self.ground.base, self.script(&self.described.test)))
    }

    pub async fn flakes(&self) -> BTreeSet<String> {
        self.ground.bench.flakes(&self.ground.base.repo, &self.described.name).await.into_iter().collect()
    }

    /// Runs the build and the lint, and returns those that are red with the change and without it.
    pub async fn checks(&self, changes: &[Change]) -> Result<Vec<String>, Error> {
        let mut red = Vec::new();
        for (what, command) in [("build", &self.described.build), ("lint", &self.described.lint)] {
            let Some(command) = command else { continue };
            let Tried { exit, output, .. } = self.trial(self.script(command), changes, None).await?;
            if exit == Exit::Code(0) {
                continue;
            } else if self.trial(self.script(command), &[], None).await?.exit == Exit::Code(0) {
                let output = clip(output.trim(), 3000);
                let why = format!(
                    "the {what} `{command}` passes on the base, but not with the change ({exit}):\n{output}"
                );
                return Err(Error::Refused(self.label(&why)));
            }
            red.push(self.label(&format!("{what} `{command}`")));
        }
        Ok(red)
    }
}
