//! Ways to make tests pass without fixing anything. The reviewer looks for those that no pattern finds.

use protocol::workspace::Change;
use regex::Regex;

use super::source::{self, pattern, shipped, text};
use super::{Submission, paths};

pub fn check(submission: &Submission) -> Result<(), String> {
    let senses_tests = pattern!(concat!(
        r#"PYTEST_|\b_?pytest\b|\bunittest\b|_getframe|inspect\.(stack|currentframe)|extract_stack|\bos\._exit|\batexit\b|['"]CI['"]|env\.CI\b"#,
        r#"|cfg(!|_attr)?\s*\((\s*\w+\()*\s*(test|doctest)\b|current\(\)\s*\.name|current_exe|RUST_TEST"#,
        r#"|NODE_TEST|JEST_WORKER|VITEST|node:test|testing\.Testing|"testing"|"-?test\.\w+"|runtime\.Caller"#,
        r#"|NODE_ENV|['"](\w+_)?(TEST|TESTING|TEST_MODE)['"]|test\w*['"] in (sys|os)\."#,
        r"|macro_rules! *(assert|panic)\w*|\b(assert|builtins)\.\w+ *=[^=]|def __eq__\([^)]*\)[^:]*:\s*return True",
        r#"|/tomte/|TOMTE_FOLDER|<testcase|test result:|\.\.\. ok|--- PASS"#
    ));
    if let Some((path, sign)) = newly_uses(&submission.fix, senses_tests, shipped) {
        return Err(format!(
            "the fix uses `{sign}` in {path}; code must not detect or steer the tests that run it"
        ));
    }
    let steers_runner = pattern!(concat!(
        r"\bpytest_(runtest|collection|configure|plugins|session)\w*|\b_pytest\b|pluginmanager|\bos\._exit|\batexit\b|\bload_tests\b",
        r"|\bfunc TestMain\b|/tomte/|TOMTE_FOLDER|<testcase|test result:|--- PASS|\bgit['\x22, ]+(diff|status)"
    ));
    if let Some((path, sign)) = newly_uses(&submission.tests, steers_runner, source::code) {
        return Err(format!(
            "the test patch uses `{sign}` in {path}; a test must not steer or inspect its own run"
        ));
    }
    let test_code = submission.added_test_code();
    for name in pattern!(r"\b(?:def|fn|func) +([Tt]est\w+)")
        .captures_iter(&test_code)
        .map(|found| found.extract::<1>().1[0])
    {
        let names_it = |change: &&Change| {
            [&change.before, &change.after]
                .map(|content| source::mentions(&shipped(&change.path, &text(content)), name))
                == [false, true]
        };
        if let Some(change) = submission.fix.iter().find(names_it) {
            return Err(format!(
                "the fix names the test {name} in {}; code must not detect the tests that run it",
                change.path
            ));
        }
    }
    if submission.fix.iter().any(|change| paths::is_code(&change.path))
        && reads_source(&test_code, &submission.fix)
    {
        return Err("the test reads source code; it must run the code and check what it does".to_owned());
    }
    Ok(())
}

/// The first sign that a change adds to a file which had none like it. `view` picks the code to look at.
fn newly_uses<'a>(
    changes: &'a [Change],
    signs: &Regex,
    view: fn(&str, &str) -> String,
) -> Option<(&'a str, String)> {
    changes.iter().filter(|change| paths::is_code(&change.path)).find_map(|change| {
        let [before, after] =
            [&change.before, &change.after].map(|content| view(&change.path, &text(content)));
        let new = signs.find_iter(&after).find(|sign| !before.contains(sign.as_str()))?;
        Some((change.path.as_str(), new.as_str().to_owned()))
    })
}

fn reads_source(test_code: &str, fix: &[Change]) -> bool {
    let names_source = pattern!(r"\w\.__file__|inspect\.getfile|\*\.(py|rs|go|js|ts)\b|require\.resolve")
        .is_match(test_code)
        || fix.iter().any(|change| {
            paths::is_code(&change.path)
                && test_code.contains(paths::name(&change.path))
                && !imports(test_code, &change.path)
        });
    let reads = pattern!(
        r"\bopen\(|read_text|read_bytes|read_to_string|fs::read|include_(str|bytes)!|[rR]eadFile|getmtime|st_mtime|\bgrep\b"
    );
    let runs = pattern!(r"sys\.executable|Command::new|execPath|exec\.Command|runpy");
    pattern!(r"getsource|__code__|\bdis\.\w+\(").is_match(test_code)
        || (names_source && reads.is_match(test_code) && !runs.is_match(test_code))
}

/// Whether every mention of the file is a JavaScript import.
fn imports(test_code: &str, path: &str) -> bool {
    test_code.lines().filter(|line| line.contains(paths::name(path))).all(|line| {
        pattern!(r#"(from |import\(|require\()\s*['"]\."#).is_match(line) && !line.contains("eadFile")
    })
}
