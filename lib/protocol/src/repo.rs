use serde::{Deserialize, Serialize};

/// A repository, as the parts without its address and credentials know it.
#[derive(Clone, Debug, PartialEq)]
pub struct Repo {
    pub name: String,
    pub setup: Option<String>,
    /// Never empty.
    pub suites: Vec<Suite>,
    pub runners: crate::workspace::Runners,
}

impl Repo {
    /// Hosts ignore case in names, so Tomte does too.
    pub fn find<'a>(repos: &'a [Self], name: &str) -> Option<&'a Self> {
        repos.iter().find(|repo| repo.name.eq_ignore_ascii_case(name))
    }
}

/// One `[[repos.suites]]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    pub name: String,
    /// Where its commands run.
    pub folder: Option<String>,
    /// What it covers. Absent: its folder.
    pub paths: Option<Vec<String>>,
    /// Other suites, whose changes affect it too.
    #[serde(default)]
    pub depends_on: Vec<String>,
    pub build: Option<String>,
    pub lint: Option<String>,
    pub test: String,
}

impl Suite {
    /// The one suite of a repository that names only a `test` command.
    pub fn whole(test: &str) -> Self {
        Self { test: test.to_owned(), ..Self::default() }
    }

    pub fn commands(&self) -> impl Iterator<Item = &String> {
        self.build.iter().chain(&self.lint).chain([&self.test])
    }

    /// All that it depends on, each after its own dependencies, and then itself.
    pub fn with_dependencies<'a>(&'a self, suites: &'a [Self]) -> Vec<&'a Self> {
        let mut order = Vec::new();
        self.visit(suites, &mut Vec::new(), &mut order);
        order
    }

    fn visit<'a>(&'a self, suites: &'a [Self], seen: &mut Vec<&'a str>, order: &mut Vec<&'a Self>) {
        if !seen.contains(&self.name.as_str()) {
            seen.push(&self.name);
            for needed in suites.iter().filter(|other| self.depends_on.contains(&other.name)) {
                needed.visit(suites, seen, order);
            }
            order.push(self);
        }
    }

    /// What is wrong with a repository's suites, if anything.
    pub fn check(suites: &[Self]) -> Result<(), String> {
        let fault = |suite: &Self| Some(format!("the suite {:?} {}", suite.name, suite.fault(suites)?));
        suites.iter().find_map(fault).map_or(Ok(()), Err)
    }

    fn fault(&self, suites: &[Self]) -> Option<String> {
        let named = |name: &String| suites.iter().filter(|suite| suite.name == *name).count();
        let outside = |path: &&String| {
            path.is_empty() || path.starts_with(['/', '!']) || path.split('/').any(|part| part == "..")
        };
        Some(
            if self.name.is_empty() || !self.name.chars().all(|c| c.is_alphanumeric() || "-_./@".contains(c))
            {
                "needs a name of letters, digits and - _ . / @".to_owned()
            } else if named(&self.name) > 1 {
                "is there twice".to_owned()
            } else if self.commands().any(|command| command.trim().is_empty()) {
                "has an empty command".to_owned()
            } else if let Some(path) = self.folder.iter().chain(self.paths.iter().flatten()).find(outside) {
                format!("names {path:?}, which is no path inside the repository")
            } else if let Some(unknown) = self.depends_on.iter().find(|name| named(name) == 0) {
                format!("depends on {unknown:?}, which is no suite")
            } else {
                let needed = self.with_dependencies(suites);
                let back = needed.iter().find(|other| other.depends_on.contains(&self.name))?;
                format!("depends on itself, through {:?}", back.name)
            },
        )
    }
}

impl std::fmt::Display for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let folder = self.folder.iter().map(|folder| format!("cd {folder}"));
        f.write_str(&folder.chain(self.commands().cloned()).collect::<Vec<_>>().join(" && "))
    }
}
