//! What a repository's commands are given. The runner learns it at start, so none of it is sent or stored.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use protocol::{Secret, digest};

use crate::hosts::Hosts;
use crate::sandbox::HOME;
use crate::services::Service;

#[derive(Clone, Default)]
pub struct Environment {
    pub repo: String,
    pub env: BTreeMap<String, String>,
    pub services: Vec<Service>,
    /// What its work and its proofs may reach.
    pub hosts: Hosts,
    /// Brings lock files up to date with changed manifests.
    pub relock: Option<String>,
    pub setup_vars: BTreeMap<String, String>,
    pub setup_env: BTreeMap<String, Secret>,
    /// Where each is shown, and the file.
    pub setup_files: BTreeMap<String, PathBuf>,
    pub submodules_from: Vec<String>,
    pub leave_out: Vec<String>,
}

impl Environment {
    pub(crate) fn check(&self) -> Result<()> {
        for name in self.env.keys().chain(self.setup_vars.keys()).chain(self.setup_env.keys()) {
            ensure!(!name.is_empty() && !name.contains(['=', '\0']), "{name:?} cannot name a variable");
        }
        for (target, file) in &self.setup_files {
            ensure!(
                (target.starts_with("~/") || target.starts_with("/etc/")) && !target.contains(".."),
                "setup_files may show a file under ~/ or /etc/, and not at {target}"
            );
            ensure!(file.is_file(), "setup_files names {}, which is not a file", file.display());
        }
        crate::credentials::Credentials::of(self).map(drop)
    }

    pub(crate) fn shown_files(&self) -> impl Iterator<Item = (&PathBuf, PathBuf)> {
        self.setup_files
            .iter()
            .map(|(target, file)| (file, Path::new(HOME).join(target.trim_start_matches("~/"))))
    }

    /// Changes with whatever may change a setup's result. A new credential does not.
    pub(crate) fn fingerprint(&self) -> String {
        digest(format!("{:?}", (&self.env, &self.setup_vars, self.setup_env.keys(), &self.setup_files)))
    }
}
