//! What each half of a change may touch, and how much.

use protocol::ProofKind;
use protocol::workspace::Change;

use super::source::{self, pattern, text};
use super::{Submission, paths, rust_tests};

const MOST_FILES: usize = 10;
const MOST_FIX_LINES: usize = 200;
const MOST_TEST_LINES: usize = 500;
const MOST_ADDED_BYTES: usize = 100_000;

pub fn check(submission: &Submission, kind: ProofKind, suite: &str) -> Result<(), String> {
    let Submission { tests, fix } = submission;
    if fix.is_empty() {
        return Err("there is no fix: nothing but tests changed".to_owned());
    }
    tests.iter().chain(fix).try_for_each(|change| not_configuration(change, suite))?;
    small("fix", fix, MOST_FIX_LINES)?;
    small("test patch", tests, MOST_TEST_LINES)?;
    if kind == ProofKind::None {
        let code = tests.iter().chain(fix).find(|change| !paths::is_prose(&change.path));
        return code.map_or(Ok(()), |change| {
            Err(format!("{} is not prose, and this task may change only prose", change.path))
        });
    }
    tests.iter().try_for_each(only_tests)?;
    fix.iter().try_for_each(no_tests)?;
    if kind == ProofKind::Reproduce && tests.is_empty() {
        return Err("there is no new test: add one that fails without the fix".to_owned());
    }
    if kind == ProofKind::Reproduce && !fix.iter().any(changes_behaviour) {
        return Err("the fix changes only comments or prose".to_owned());
    }
    Ok(())
}

fn not_configuration(change: &Change, suite: &str) -> Result<(), String> {
    let path = &change.path;
    let is_named =
        |word: &str| word.rsplit('=').next().is_some_and(|word| word.trim_start_matches("./") == path);
    // A suite may name its test files, and a doctest's module.
    let is_test_itself =
        paths::is_test(path) && paths::name(path).contains("test") && !paths::name(path).starts_with("run");
    let runs_suite =
        suite.split([' ', ';', '\'', '"']).any(is_named) && !is_test_itself && !suite.contains("doctest");
    if paths::is_configuration(path) || runs_suite || (change.before.is_none() && paths::is_runner(path)) {
        return Err(format!("{path} is test, build or CI configuration, which neither patch may touch"));
    }
    Ok(())
}

fn small(half: &str, changes: &[Change], most_lines: usize) -> Result<(), String> {
    let size = |content: &Option<protocol::Blob>| content.as_ref().map_or(0, |content| content.0.len());
    if changes.len() > MOST_FILES {
        let names: Vec<_> = changes.iter().map(|change| &change.path).collect();
        return Err(format!(
            "the {half} is too large: over {MOST_FILES} files ({})",
            protocol::text::list(&names)
        ));
    }
    let lines: usize = changes.iter().map(source::changed_lines).sum();
    let bytes: usize =
        changes.iter().map(|change| size(&change.after).saturating_sub(size(&change.before))).sum();
    if lines > most_lines || bytes > MOST_ADDED_BYTES {
        return Err(format!(
            "the {half} is too large: {lines} changed lines and {bytes} more bytes; the limits are {most_lines} and {MOST_ADDED_BYTES}"
        ));
    }
    Ok(())
}

fn only_tests(change: &Change) -> Result<(), String> {
    let (path, before, after) = (&change.path, text(&change.before), text(&change.after));
    let shipped = |content: &str| rust_tests::code(&source::code(path, content));
    let inline =
        paths::is_mixed(path) && shipped(&before) == shipped(&after) && keeps_examples(path, &before, &after);
    if !paths::is_test(path) && !inline {
        return Err(format!("the test patch changes code in {path}; it may touch only tests and their data"));
    }
    let checks = |source: &str| {
        pattern!(r"(?i)assert|expect\(|raises\(|\bt\.(Error|Fatal)")
            .find_iter(&source::code(path, source))
            .count()
    };
    if paths::is_code(path) && checks(&after) < checks(&before) {
        return Err(format!("the test patch removes checks from {path}; leave existing tests as they are"));
    }
    Ok(())
}

fn no_tests(change: &Change) -> Result<(), String> {
    let (path, before, after) = (&change.path, text(&change.before), text(&change.after));
    let inline = paths::is_mixed(path)
        && change.before.is_some()
        && rust_tests::tests(&before) != rust_tests::tests(&after);
    if paths::is_test(path) || inline || !keeps_examples(path, &before, &after) {
        return Err(format!("the fix touches a test in {path}; it may change only the code under test"));
    }
    if change.after.as_ref().is_some_and(|content| content.0.contains(&0)) {
        return Err(format!("{path} is binary, so nobody could review it"));
    }
    Ok(())
}

/// Examples in documentation run as tests.
fn keeps_examples(path: &str, before: &str, after: &str) -> bool {
    let example = match path.rsplit('.').next() {
        Some("py") => pattern!(r#"(?m)^[ \t]*>>> .*(\n[ \t]*([^\s>"']|'[^']|"[^"]).*)*"#),
        Some("rs") => pattern!(r"(?m)^[ \t]*//[/!] *```.*\n([ \t]*//[/!].*\n)*?[ \t]*//[/!] *```"),
        _ => return true,
    };
    let [before, after] = [before, after].map(|source| {
        example
            .find_iter(source)
            .map(|found| found.as_str().split_whitespace().collect())
            .collect::<Vec<String>>()
    });
    before.iter().all(|example| after.contains(example))
}

fn changes_behaviour(change: &Change) -> bool {
    let [before, after] = [&change.before, &change.after]
        .map(|content| content.as_ref().map(|content| source::code(&change.path, &content.text())));
    !paths::is_prose(&change.path) && (before != after || change.before == change.after)
}
