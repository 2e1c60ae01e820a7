//! Git repositories to work on.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{command, stdout};

pub const CALC: &str = "def mean(values):\n    return sum(values) // len(values)\n\n\ndef double(value):\n    return value * 2\n";
pub const CALC_TESTS: &str = "import unittest\n\nimport calc\n\n\nclass CalcTest(unittest.TestCase):
    def test_whole_mean(self):\n        self.assertEqual(calc.mean([2, 4]), 3)

    def test_double(self):\n        self.assertEqual(calc.double(2), 4)\n";
pub const MEAN_TEST: &str = "import unittest\n\nimport calc\n\n\nclass MeanTest(unittest.TestCase):
    def test_fraction(self):\n        self.assertEqual(calc.mean([1, 2]), 1.5)\n";
pub const SUITE: &str = "python3 -m unittest discover -s tests";

pub struct Repo {
    pub path: PathBuf,
    _dir: TempDir,
}

impl Repo {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repo = Self { path: dir.path().join("calc"), _dir: dir };
        std::fs::create_dir(&repo.path).unwrap();
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo.commit(files);
        repo
    }

    /// Its `mean` rounds down.
    pub fn calc() -> Self {
        Self::new(&[
            ("calc.py", CALC),
            ("tests/test_calc.py", CALC_TESTS),
            ("AGENTS.md", "Keep functions tiny.\n"),
        ])
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        for (name, content) in files {
            write(&self.path.join(name), content);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "-m", "Work"]);
    }

    pub fn git(&self, args: &[&str]) -> String {
        stdout(
            command("git")
                .args(["-c", "user.name=Test", "-c", "user.email=test@localhost"])
                .args(args)
                .current_dir(&self.path)
                .output()
                .unwrap(),
        )
    }

    pub fn tomtes_branches(&self) -> Vec<String> {
        self.git(&["branch", "--list", "tomte/*", "--format=%(refname:short)"])
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

pub fn write(path: &Path, content: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}
