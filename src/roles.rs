//! Which parts of Tomte one process runs.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Role {
    /// Listen and speak; holds the sources' credentials
    Connectors,
    /// Decide which task an event belongs to, and fire schedules
    Router,
    /// Do tasks
    Worker,
    /// Keep workspaces, and run commands in the sandbox
    Runner,
    /// Watch tasks, raise alerts and delete old records
    Watchdog,
    /// Serve the pages, the API and the metrics
    Dashboard,
}

impl Role {
    fn models(self) -> &'static [llm::Role] {
        use llm::Role::*;
        match self {
            Self::Connectors => &[Filter, Vision],
            Self::Router => &[Router, Embedding],
            Self::Worker => &[Worker, Reviewer, Embedding],
            Self::Runner => &[],
            Self::Watchdog => &[Watchdog, Advisor],
            Self::Dashboard => &[Filter, Embedding],
        }
    }
}

/// Naming none means all.
#[derive(Clone, Default, clap::Args)]
pub struct Roles {
    /// Run only these, as one node of a cluster; repeat it, or separate them with commas [default: all]
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    named: Vec<Role>,
}

impl Roles {
    pub fn has(&self, role: Role) -> bool {
        self.named.is_empty() || self.named.contains(&role)
    }

    pub fn has_any(&self, roles: &[Role]) -> bool {
        roles.iter().any(|&role| self.has(role))
    }

    pub fn are_all(&self) -> bool {
        self.each().count() == Role::value_variants().len()
    }

    /// Such a node has no database, no model and no port.
    pub fn is_only_runner(&self) -> bool {
        self.each().eq([Role::Runner])
    }

    pub fn read_policies(&self) -> bool {
        self.has_any(&[Role::Connectors, Role::Router, Role::Dashboard])
    }

    pub fn ask(&self, model: llm::Role) -> bool {
        self.each().any(|role| role.models().contains(&model))
    }

    fn each(&self) -> impl Iterator<Item = Role> {
        Role::value_variants().iter().copied().filter(|&role| self.has(role))
    }
}

impl std::fmt::Display for Roles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<_> = self.each().map(|role| format!("{role:?}").to_lowercase()).collect();
        f.write_str(&names.join(", "))
    }
}
