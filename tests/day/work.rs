//! The project, and the tasks that the day should yield.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::repo::{CALC, CALC_TESTS, Repo};

const MORE: &str = "

def median(values):
    return values[len(values) // 2]


def percent(part, whole):
    return part / whole


def clamp(value, low, high):
    return max(low, min(value, high))
";

pub fn project() -> Repo {
    Repo::new(&[
        ("calc.py", &format!("{CALC}{MORE}")),
        ("tests/test_calc.py", CALC_TESTS),
        ("README.md", "# calc\nIts functions recieve numbers.\n"),
    ])
}

pub struct Work {
    pub matter: &'static str,
    /// Words of the task's title, and of the message that starts it.
    pub cue: &'static str,
    pub outcome: &'static str,
    /// Its model stays silent until this round is routed, so that later messages meet an open task.
    pub busy_until: usize,
    /// The last is repeated if a message holds it back.
    pub steps: Vec<(&'static str, Value)>,
}

pub static WORK: LazyLock<Vec<Work>> = LazyLock::new(|| {
    let work = |matter, cue, outcome, steps| Work { matter, cue, outcome, busy_until: 0, steps };
    let answers = |matter, cue, text| work(matter, cue, "answered", vec![("answer", json!({"text": text}))]);
    let gives_up = |matter, cue, why| work(matter, cue, "gave_up", vec![("give_up", json!({"reason": why}))]);
    let fixes = |matter, cue, check: &str, [old, new]: [&str; 2], title| {
        let test = format!(
            "import unittest\n\nimport calc\n\n\nclass Test(unittest.TestCase):
    def test_{matter}(self):\n        self.assertEqual(calc.{check})\n"
        );
        let write = ("write", json!({"path": format!("tests/test_{matter}.py"), "content": test}));
        work(matter, cue, "proved", vec![write, edit("calc.py", old, new), submit(title)])
    };
    let mean = fixes(
        "mean",
        "mean([1, 2])",
        "mean([1, 2]), 1.5",
        ["// len", "/ len"],
        "Keep the fraction of a mean",
    );
    let median = fixes(
        "median",
        "median 好像",
        "median([3, 1, 2]), 2",
        ["values[", "sorted(values)["],
        "Sort the values of a median",
    );
    vec![
        Work { busy_until: 3, ..mean },
        Work { busy_until: 4, ..median },
        Work { busy_until: usize::MAX, ..work("number", "to_number(", "stopped", Vec::new()) },
        fixes(
            "percent",
            "percent(1, 4)",
            "percent(1, 4), 25",
            ["part /", "100 * part /"],
            "Scale a percentage to a hundred",
        ),
        work(
            "typo",
            "the README says",
            "proved",
            vec![edit("README.md", "recieve", "receive"), submit("Spell receive correctly")],
        ),
        answers("clamp", "clamp 的边界", "两端都包含，见 calc.py。"),
        answers("double", "double 能不能传字符串", "能传，但得到的是重复两遍的字符串，见 calc.py。"),
        answers("bounds", "low is above high", "It returns low; see clamp in calc.py."),
        answers("separator", "什么分隔符", "用的是逗号，见 calc.py 的 to_csv。"),
        gives_up("ghost", "double(21)", "It does not happen."),
        gives_up("nightly", "why the nightly job", "This repository has no nightly job."),
    ]
});

/// The words by which a model knows a matter's row in a list.
pub fn cue(matter: &str) -> &'static str {
    match matter {
        "csv" => "I'm fixing the to_csv crash",
        _ => WORK.iter().find(|work| work.matter == matter).unwrap().cue,
    }
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old": old, "new": new}))
}

fn submit(title: &str) -> (&'static str, Value) {
    ("submit", json!({"title": title, "cause": "It was a slip."}))
}
