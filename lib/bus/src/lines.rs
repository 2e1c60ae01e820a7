//! Which subjects a request and its answer use.
//!
//! A runner hears only under `tomte.to.NAME` and speaks only under `tomte.from.NAME`, inboxes
//! included, so two permissions confine it.

use anyhow::{Result, ensure};
use protocol::Request;

use crate::{Bus, Reach};

const TEAM_INBOX: &str = "_INBOX";
/// A runner's requests are a few names.
const LARGEST_FROM_RUNNER: usize = 1 << 20;
const LARGEST: usize = 1 << 30;

/// One side's view of an exchange.
#[derive(Clone)]
pub struct Line {
    /// What its own inboxes start with, and the other side's.
    own: String,
    other: String,
    /// The runner on the other side, where it is its subjects that say so.
    pub runner: Option<String>,
    /// The most bytes to take from the other side.
    pub largest: usize,
}

impl Line {
    fn within_team() -> Self {
        Self { own: TEAM_INBOX.to_owned(), other: TEAM_INBOX.to_owned(), runner: None, largest: LARGEST }
    }

    fn with_runner(name: &str) -> Self {
        let Self { own, other, .. } = Self::as_runner(name);
        Self { own: other, other: own, runner: Some(name.to_owned()), largest: LARGEST }
    }

    fn as_runner(name: &str) -> Self {
        let (own, other) = (format!("tomte.to.{name}.inbox"), format!("tomte.from.{name}.inbox"));
        Self { own, other, runner: None, largest: LARGEST }
    }

    /// For a request that came on this subject.
    pub fn answering(subject: &str) -> Self {
        match subject.split('.').collect::<Vec<_>>()[..] {
            ["tomte", "from", name, ..] => Self { largest: LARGEST_FROM_RUNNER, ..Self::with_runner(name) },
            ["tomte", "to", name, ..] => Self::as_runner(name),
            _ => Self::within_team(),
        }
    }

    pub fn inbox(&self) -> String {
        format!("{}.{}", self.own, protocol::random_hex(12))
    }

    /// NATS does not check where a message asks to be answered, so a runner could otherwise have
    /// this process publish for it on any subject.
    pub fn check(&self, inbox: &str) -> Result<()> {
        let rest = inbox.strip_prefix(&self.other).and_then(|rest| rest.strip_prefix('.'));
        let is_plain = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        ensure!(rest.is_some_and(is_plain), "{inbox:?} is not the sender's own inbox");
        Ok(())
    }
}

impl Bus {
    pub(crate) fn subject<R: Request>(&self) -> String {
        match (R::ROLE, self.reach) {
            ("runner", _) => self.subject_under::<R>(&format!("to.{}", self.runner)),
            (_, Reach::Remote) => self.subject_under::<R>(&format!("from.{}", self.runner)),
            (role, _) => self.subject_under::<R>(role),
        }
    }

    pub(crate) fn subject_under<R: Request>(&self, branch: &str) -> String {
        let node = self.node.as_ref().map(|node| format!(".{node}")).unwrap_or_default();
        format!("tomte.{branch}.{}{node}", R::NAME)
    }

    pub(crate) fn asking<R: Request>(&self) -> Line {
        match (R::ROLE, self.reach) {
            ("runner", _) => Line::with_runner(&self.runner),
            (_, Reach::Remote) => Line::as_runner(&self.runner),
            _ => Line::within_team(),
        }
    }
}
