//! What a repository's commands are given: services, registries, dependencies, submodules and LFS.

mod caches;
mod dependencies;
mod registries;
mod services;
mod supplements;

use crate::support::tomte::Tomte;

impl Tomte {
    /// Adds keys to the first `[[repos]]` table.
    pub fn declare(&mut self, toml: &str) -> &mut Self {
        self.config["repos"][0].as_table_mut().unwrap().extend(toml.parse::<toml::Table>().unwrap());
        self
    }

    /// What it says instead of starting.
    pub fn refusal_at_start(&self) -> String {
        let output = self.command().arg("run").output().unwrap();
        assert!(!output.status.success());
        String::from_utf8_lossy(&output.stderr).into_owned()
    }
}
