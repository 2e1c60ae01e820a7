//! `tomte eval` on a made-up history. The model is scripted, so these show the bookkeeping and no model's quality.

mod attempts;
mod cases;

use std::path::PathBuf;

use serde_json::Value;

use crate::support::model::Model;
use crate::support::repo::{CALC, MEAN_TEST, Repo};
use crate::support::tomte::Tomte;

const SIGN: &str = "def sign(value):\n    return 1\n";
const FIXED_SIGN: &str = "def sign(value):\n    return (value > 0) - (value < 0)\n";

/// A test file with one test for each pair of a name and a condition.
fn test_file(module: &str, tests: &[(&str, &str)]) -> String {
    let test = |(name, holds): &(&str, &str)| {
        format!("\n    def test_{name}(self):\n        self.assertTrue({holds})\n")
    };
    format!(
        "import unittest\n\nimport {module}\n\n\nclass T(unittest.TestCase):{}",
        tests.iter().map(test).collect::<String>()
    )
}

impl Repo {
    fn commit_as(&self, message: &str, files: &[(&str, &str)]) -> String {
        self.commit(files);
        self.git(&["commit", "--quiet", "--amend", "--allow-empty", "-m", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    fn fix_mean(&self) -> String {
        let message =
            "Fix the mean of 1 and 2\n\nIt is 1 since 0a1b2c3d.\n\nSigned-off-by: Test <test@localhost>";
        self.commit_as(message, &[("calc.py", &CALC.replace("//", "/")), ("tests/test_mean.py", MEAN_TEST)])
    }

    /// Adds a module with a bug, and then fixes it.
    fn fix_sign(&self, module: &str) -> String {
        self.commit_as("Add signs", &[(&format!("{module}.py"), SIGN)]);
        let (negative, zero) = (format!("{module}.sign(-2) == -1"), format!("{module}.sign(0) == 0"));
        let tests = test_file(module, &[("negative", &negative), ("zero", &zero)]);
        let files = [(&*format!("{module}.py"), FIXED_SIGN), (&*format!("tests/test_{module}.py"), &tests)];
        self.commit_as(&format!("Fix {module}, which is always 1"), &files)
    }
}

struct Ran {
    succeeded: bool,
    out: String,
    err: String,
}

impl Ran {
    fn of(output: std::process::Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        println!("{out}\n{err}");
        Self { succeeded: output.status.success(), out, err }
    }

    fn rows(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The summary's row for a model, without its time.
    fn totals(&self, model: &str) -> String {
        let row = self
            .out
            .lines()
            .chain(self.err.lines())
            .find(|line| line.starts_with(&format!("{model}  ")))
            .unwrap();
        row.split_whitespace()
            .skip(1)
            .filter(|cell| !cell.ends_with(['s', 'm']))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl Tomte {
    fn temporary(&self) -> PathBuf {
        self.dir.join("temporary")
    }

    fn eval_command(&self, args: &[&str]) -> tokio::process::Command {
        let mut command = tokio::process::Command::from(self.command());
        std::fs::create_dir_all(self.temporary()).unwrap();
        command.env("TMPDIR", self.temporary()).arg("eval").args(args).kill_on_drop(true);
        command
    }

    async fn eval(&self, args: &[&str]) -> Ran {
        let ran = Ran::of(self.eval_command(args).output().await.unwrap());
        self.assert_cleaned_up();
        ran
    }

    fn assert_cleaned_up(&self) {
        assert_eq!(self.temporary().read_dir().unwrap().count(), 0);
    }
}

/// A history whose last commit is its one case.
async fn one_case() -> (Model, Repo, Tomte, String) {
    let (model, repo) = (Model::start().await, Repo::calc());
    let (fix, tomte) = (repo.fix_mean(), Tomte::serving(&model, &repo));
    (model, repo, tomte, fix)
}
