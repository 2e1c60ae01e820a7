//! How a checkout is set up and tested, going by its files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use git::Git;

use crate::config::Repo;

pub async fn repo(dir: &Path) -> Result<Repo> {
    let repo = checkout(dir).await.context(
        "there is no tomte.toml here, and this is no git checkout with a commit on a branch; go to your project, or give --config FILE",
    )?;
    ensure!(!repo.test.is_empty(), "cannot tell how this project is tested; run `tomte init --test CMD`");
    Ok(repo)
}

/// `npm ci` refuses a lock file that is behind its manifest.
pub fn relock(setup: Option<&str>) -> Option<String> {
    (setup == Some("npm ci")).then(|| "npm install --package-lock-only".to_owned())
}

/// Its `test` is empty if the files do not tell.
pub async fn checkout(dir: &Path) -> Option<Repo> {
    let git = Git::at(dir);
    let branch = git.default_branch().await?;
    let commit = format!("refs/heads/{branch}");
    let files = git.run(&["ls-tree", "-r", "--name-only", &commit]).await.ok()?;
    let read = async |file: &str| {
        git.run(&["cat-file", "blob", &format!("{commit}:{file}")]).await.unwrap_or_default()
    };
    let project = Project {
        files: files.lines().collect(),
        package_json: read("package.json").await,
        pyproject: read("pyproject.toml").await,
        plain_test_functions: git
            .run(&["grep", "-qE", "^(async )?def test_|^(import|from) pytest", &commit, "--", "*.py"])
            .await
            .is_ok(),
    };
    let (setup, test) = project.commands().unwrap_or_default();
    let folder = dir
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "-");
    Some(Repo {
        name: folder,
        url: dir.to_string_lossy().into_owned(),
        branch: Some(branch),
        relock: relock(setup.as_deref()),
        setup,
        test,
        ..Repo::default()
    })
}

#[derive(Default)]
struct Project<'a> {
    files: Vec<&'a str>,
    package_json: String,
    pyproject: String,
    /// Tests that only pytest would find.
    plain_test_functions: bool,
}

impl Project<'_> {
    fn has(&self, file: &str) -> bool {
        self.files.contains(&file)
    }

    /// `setup` also builds where it can, so that every sandbox starts warm.
    fn commands(&self) -> Option<(Option<String>, String)> {
        let both = |setup: &str, test: &str| Some((Some(setup.to_owned()), test.to_owned()));
        if self.has("Cargo.toml") {
            both("cargo test --workspace --no-run", "cargo test --workspace")
        } else if self.has("go.mod") {
            both("go mod download && go test -run '^$' ./...", "go test ./...")
        } else {
            self.node().or_else(|| self.python())
        }
    }

    fn node(&self) -> Option<(Option<String>, String)> {
        let package: serde_json::Value =
            serde_json::from_str(self.package_json.trim_start_matches('\u{feff}')).ok()?;
        let script =
            package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
        let installs = [
            ("package-lock.json", "npm ci"),
            ("pnpm-lock.yaml", "corepack pnpm install --frozen-lockfile"),
            ("yarn.lock", "corepack yarn install"),
        ];
        let install =
            installs.iter().find(|(lock, _)| self.has(lock)).map_or("npm install", |(_, install)| install);
        let depends = ["dependencies", "devDependencies"]
            .iter()
            .any(|kind| package[kind].as_object().is_some_and(|list| !list.is_empty()));
        let test = if script.starts_with("vitest") {
            "npm test -- --reporter=junit --outputFile=/tmp/junit.xml"
        } else {
            "npm test"
        };
        Some((depends.then(|| install.to_owned()), test.to_owned()))
    }

    fn python(&self) -> Option<(Option<String>, String)> {
        let first_test = self.files.iter().find(|file| {
            file.ends_with(".py") && file.rsplit('/').next().is_some_and(|name| name.contains("test"))
        })?;
        let lists = [
            "requirements.txt",
            "requirements-dev.txt",
            "requirements-test.txt",
            "dev-requirements.txt",
            "test-requirements.txt",
        ];
        let mut wanted: Vec<String> =
            lists.iter().filter(|list| self.has(list)).map(|list| format!("-r {list}")).collect();
        let pyproject: toml::Table = self.pyproject.parse().unwrap_or_default();
        if self.has("setup.py") || pyproject.contains_key("project") || pyproject.contains_key("build-system")
        {
            // pip passes over extras that a project does not have.
            wanted.push("-e '.[test,tests,testing]'".to_owned());
        }
        let groups = pyproject.get("dependency-groups").and_then(|groups| groups.as_table());
        let group = groups
            .and_then(|groups| ["test", "tests", "dev"].into_iter().find(|name| groups.contains_key(*name)));
        wanted.extend(group.map(|group| format!("--group {group}")));
        let source =
            if self.files.iter().any(|file| file.starts_with("src/")) { "PYTHONPATH=src " } else { "" };
        if wanted.is_empty() && !self.plain_test_functions {
            let folder = first_test
                .rsplit_once('/')
                .map(|(folder, _)| folder)
                .filter(|folder| !self.has(&format!("{folder}/__init__.py")));
            let start = folder
                .filter(|folder| ["test", "tests"].contains(folder))
                .map(|folder| format!(" discover -s {folder}"));
            return Some((None, format!("{source}python3 -m unittest{}", start.unwrap_or_default())));
        }
        let upgrade = if group.is_some() { "~/venv/bin/pip install -U pip && " } else { "" };
        let source = if wanted.iter().any(|one| one.starts_with("-e")) { "" } else { source };
        wanted.push("pytest".to_owned());
        let setup = format!("python3 -m venv ~/venv && {upgrade}~/venv/bin/pip install {}", wanted.join(" "));
        Some((Some(setup), format!("{source}~/venv/bin/python -m pytest")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &str, project: Project<'_>) -> Option<String> {
        let (setup, test) = Project { files: files.split(' ').collect(), ..project }.commands()?;
        Some(format!("{} | {test}", setup.unwrap_or_default()))
    }

    #[test]
    fn each_kind_of_project_gets_its_commands() {
        let plain = |files| check(files, Project::default());
        assert_eq!(
            plain("Cargo.toml tests/test_a.py").unwrap(),
            "cargo test --workspace --no-run | cargo test --workspace"
        );
        assert_eq!(plain("a.py tests/test_a.py").unwrap(), " | python3 -m unittest discover -s tests");
        assert_eq!(
            plain("src/a.py tests/__init__.py tests/test_a.py").unwrap(),
            " | PYTHONPATH=src python3 -m unittest"
        );
        assert_eq!(
            plain("setup.py requirements.txt src/a.py tests/test_a.py").unwrap(),
            "python3 -m venv ~/venv && ~/venv/bin/pip install -r requirements.txt -e '.[test,tests,testing]' pytest | ~/venv/bin/python -m pytest"
        );
        let package_json =
            r#"{"scripts": {"test": "node --test"}, "devDependencies": {"a": "1"}}"#.to_owned();
        assert_eq!(
            check("package-lock.json", Project { package_json, ..Project::default() }).unwrap(),
            "npm ci | npm test"
        );
        assert_eq!(plain("README.md a.py"), None);
    }
}
