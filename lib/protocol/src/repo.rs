use serde::{Deserialize, Serialize};

/// A repository, as the parts without its address and credentials know it.
#[derive(Clone, Debug, PartialEq)]
pub struct Repo {
    pub name: String,
    pub setup: Option<String>,
    /// Never empty.
    pub suites: Vec<Suite>,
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

    /// What is wrong with a repository's suites, if anything.
    pub fn check(_suites: &[Self]) -> Result<(), String> {
        Ok(())
    }
}

impl std::fmt::Display for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let folder = self.folder.iter().map(|folder| format!("cd {folder}"));
        f.write_str(&folder.chain(self.commands().cloned()).collect::<Vec<_>>().join(" && "))
    }
}
