//! What one command may see and do, whichever kind of sandbox holds it to that.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

#[derive(Clone, Default)]
pub struct View {
    /// A later one covers an earlier one.
    pub entries: Vec<Entry>,
    /// A later one replaces an earlier one.
    pub env: Vec<(OsString, OsString)>,
    /// Never among arguments, which every user of the machine can read. `env` replaces them.
    pub private_env: Vec<(OsString, OsString)>,
    /// Whether it has the machine's network.
    pub network: bool,
    /// The socket of the proxy for its repository's hosts.
    pub proxy: Option<PathBuf>,
}

#[derive(Clone)]
pub enum Entry {
    /// Read-only, if it is there.
    Shown {
        source: PathBuf,
        target: PathBuf,
    },
    Writable {
        source: PathBuf,
        target: PathBuf,
    },
    Link {
        to: PathBuf,
        target: PathBuf,
    },
    HiddenFolder(PathBuf),
    HiddenFile(PathBuf),
}

impl View {
    pub fn show(&mut self, source: impl AsRef<Path>, target: impl AsRef<Path>) {
        self.entries.push(Entry::Shown { source: source.as_ref().into(), target: target.as_ref().into() });
    }

    pub fn lend(&mut self, source: impl AsRef<Path>, target: &str) {
        self.entries.push(Entry::Writable { source: source.as_ref().into(), target: target.into() });
    }

    pub fn set<N: AsRef<OsStr>, V: AsRef<OsStr>>(&mut self, variables: impl IntoIterator<Item = (N, V)>) {
        self.env
            .extend(variables.into_iter().map(|(name, value)| (name.as_ref().into(), value.as_ref().into())));
    }

    pub fn extend(&mut self, other: &Self) {
        self.entries.extend_from_slice(&other.entries);
        self.env.extend_from_slice(&other.env);
    }
}
