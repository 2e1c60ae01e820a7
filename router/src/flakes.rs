//! Red CI that known flaky tests explain.

use std::sync::LazyLock;

use protocol::Event;
use protocol::text::list;
use regex::Regex;

/// An event holds no more logs than this, so further jobs may have failed.
const MOST_LOGS: usize = 3;

/// As pytest, unittest and Cargo name a failure.
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?m)^(?:(?:FAILED|ERROR) (?P<file>\S+)\.py(?P<path>::.+?)?(?: - .*)?",
        r"|(?:FAIL|ERROR): (?P<method>\w+) \((?P<class>[\w.]+)\).*|test (?P<rust>\S+) \.\.\. FAILED)$",
    );
    Regex::new(pattern).expect("a valid pattern")
});
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:[= ]*\d+ (?:failed|passed)\b.* in [\d.]+s.*|FAILED \(.*\)|test result: FAILED\..*)$")
        .expect("a valid pattern")
});
static COUNT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\d+) (?:failed|errors?)\b|(?:\(|, )(?:failures|errors|unexpected successes)=(\d+)")
        .expect("a valid pattern")
});

pub fn is_red_ci(event: &Event) -> bool {
    event.bot && event.author == "ci[bot]"
}

/// The reason to start no task. A log is only a tail, so its own totals must vouch that no failure is
/// missing from it, and that no step failed over something else.
pub fn explain(log: &str, flakes: &[&str]) -> Option<String> {
    let failed: Vec<String> = FAILURE.captures_iter(log).map(|found| dotted(&id(&found))).collect();
    let summaries: Vec<&str> = SUMMARY.find_iter(log).map(|line| line.as_str()).collect();
    let counts = summaries.iter().flat_map(|line| COUNT.captures_iter(line));
    let total = counts
        .map(|count| count.get(1).or(count.get(2))?.as_str().parse::<u32>().ok().map(u64::from))
        .sum::<Option<u64>>()?;
    let whole =
        total > 0 && total == failed.len() as u64 && log.matches("##[error]").count() <= summaries.len();
    let jobs = log.matches("\n\nJob ").count();
    let all_jobs = jobs <= summaries.len() && jobs < MOST_LOGS && !log.contains("could not be fetched");
    // Cargo's ids begin with their target, which the line of a failure lacks.
    let bare = |flake: &&str| {
        dotted(
            flake.split_once("::").filter(|(target, _)| target.contains(' ')).map_or(flake, |(_, test)| test),
        )
    };
    let known: Vec<String> = flakes.iter().map(bare).collect();
    (whole && all_jobs && failed.iter().all(|test| known.contains(test)))
        .then(|| format!("only tests that are known to be flaky failed: {}", list(&failed)))
}

fn id(found: &regex::Captures<'_>) -> String {
    let part = |name| found.name(name).map_or("", |part| part.as_str());
    let method = if part("method").is_empty() { String::new() } else { format!(".{}", part("method")) };
    // Newer Pythons repeat the method after its class.
    let class = part("class").strip_suffix(&method).unwrap_or(part("class"));
    [&part("file").replace('/', "."), part("path"), class, &method, part("rust")].concat()
}

fn dotted(id: &str) -> String {
    id.replace("::", ".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_list_of_known_flakes_explains_a_log() {
        let flakes = ["tests.test_a.A::test_x[1]", "test_a.A.test_y", "calc src/lib.rs::tests::z"];
        let pytest =
            "FAILED tests/test_a.py::A::test_x[1] - assert 0\n=== 1 failed, 2 passed in 0.1s ===\n##[error]1";
        let logs = [
            (pytest.to_owned(), true),
            ("FAIL: test_y (test_a.A.test_y)\nFAILED (failures=1, expected failures=2)".into(), true),
            ("ERROR: test_y (test_a.A)\nFAILED (errors=1)".into(), true),
            ("test tests::z ... FAILED\ntest result: FAILED. 3 passed; 1 failed; 0 ignored".into(), true),
            (pytest.replace("1 failed", "2 failed"), false),
            (pytest.replace("2 passed", "1 error"), false),
            (pytest.replace("test_a.py", "test_b.py"), false),
            (format!("{pytest}\nlint: unused import\n##[error]1"), false),
            ("FAIL: test_y (test_a.A)".into(), false),
            (format!("\n\nJob a failed.\n{pytest}\n\nJob b failed.\nkilled"), false),
            ("no space left".into(), false),
        ];
        for (log, explained) in logs {
            assert_eq!(explain(&log, &flakes).is_some(), explained, "{log}");
        }
    }
}
