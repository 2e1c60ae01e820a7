//! What each half of a change may touch, and how much.

use protocol::workspace::{Change, is_manifest};
use protocol::{ProofKind, Suite};

use super::source::{self, pattern, text};
use super::{Submission, paths, rust_tests};

/// What a change claims, and what it is allowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub kind: ProofKind,
    /// A member asked for more than a fix, so it may be larger, and may be tests alone.
    pub large: bool,
    /// A test that the base lacks must pass.
    pub adds_test: bool,
    /// It may change what existing tests expect. It then needs an approver.
    pub amends: bool,
}

struct Size {
    files: usize,
    fix_lines: usize,
    test_lines: usize,
}

const SMALL: Size = Size { files: 10, fix_lines: 200, test_lines: 500 };
const LARGE: Size = Size { files: 50, fix_lines: 1500, test_lines: 1500 };
const MOST_ADDED_BYTES: usize = 100_000;

pub fn check(
    submission: &Submission,
    terms: Terms,
    suites: &[Suite],
    installed: &[Change],
) -> Result<(), String> {
    let (Submission { tests, fix }, kind) = (submission, terms.kind);
    if fix.is_empty() && (tests.is_empty() || !terms.large) {
        return Err("there is no fix: nothing but tests changed".to_owned());
    }
    // An approver has seen these, and a lock file's size says nothing.
    let own: Vec<Change> = fix.iter().filter(|change| !installed.contains(change)).cloned().collect();
    if let Some(undone) = installed.iter().find(|manifest| !fix.contains(manifest)) {
        return Err(format!("{} is not as it was installed; call install again", undone.path));
    }
    if kind != ProofKind::Unproved {
        tests.iter().chain(&own).try_for_each(|change| not_configuration(change, suites, terms.large))?;
    }
    let size = if terms.large { LARGE } else { SMALL };
    small("fix", &own, size.files, size.fix_lines)?;
    small("test patch", tests, size.files, size.test_lines)?;
    if kind == ProofKind::None {
        let code = tests.iter().chain(fix).find(|change| !paths::is_prose(&change.path));
        return code.map_or(Ok(()), |change| {
            Err(format!("{} is not prose, and this task may change only prose", change.path))
        });
    }
    tests.iter().try_for_each(|change| only_tests(change, terms.amends))?;
    own.iter().try_for_each(|change| no_tests(change, terms.amends))?;
    if kind == ProofKind::Reproduce && tests.is_empty() {
        return Err("there is no new test: add one that fails without the fix".to_owned());
    }
    if terms.adds_test && tests.is_empty() {
        return Err("a feature comes with tests: add one that uses it".to_owned());
    }
    if kind == ProofKind::Reproduce && !fix.iter().any(changes_behaviour) {
        return Err("the fix changes only comments or prose".to_owned());
    }
    Ok(())
}

pub fn check_tests(Submission { tests, .. }: &Submission, suites: &[Suite]) -> Result<(), String> {
    small("test patch", tests, SMALL.files, SMALL.test_lines)?;
    tests.iter().try_for_each(|change| {
        not_configuration(change, suites, false).and_then(|()| only_tests(change, false))
    })
}

fn not_configuration(change: &Change, suites: &[Suite], may_install: bool) -> Result<(), String> {
    let path = &change.path;
    // A suite may name its test files, and a doctest's module.
    let is_test_itself =
        paths::is_test(path) && paths::name(path).contains("test") && !paths::name(path).starts_with("run");
    let runs = |suite: &Suite| {
        let inside = suite
            .folder
            .as_ref()
            .and_then(|folder| std::path::Path::new(path).strip_prefix(folder.trim_start_matches("./")).ok());
        let inside = inside.and_then(|inside| inside.to_str()).unwrap_or(path);
        let is_named =
            |word: &str| word.rsplit('=').next().is_some_and(|word| word.trim_start_matches("./") == inside);
        let names = |command: &String| command.split([' ', ';', '\'', '"']).any(is_named);
        // A build or a lint may name the sources that it reads.
        let starts =
            pattern!(r"(?:^|[;&|(\n])\s*(?:(?:\S*/)?(?:sh|bash|python[\d.]*|node|tsx|ruby) +)?([^\s;&|]+)");
        let is_script = |command: &String| starts.captures_iter(command).any(|found| is_named(&found[1]));
        let is_source =
            paths::is_code(path) && !pattern!(r"\.sh$|config|build|lint").is_match(paths::name(path));
        (names(&suite.test) && !suite.test.contains("doctest"))
            || suite
                .build
                .iter()
                .chain(&suite.lint)
                .any(|command| if is_source { is_script(command) } else { names(command) })
    };
    if may_install && is_manifest(path) && paths::is_configuration(path) {
        Err(format!("{path} says what is installed, so it may change only through install"))
    } else if paths::is_configuration(path)
        || (!is_test_itself && suites.iter().any(runs))
        || (change.before.is_none() && paths::is_runner(path))
    {
        Err(format!(
            "{path} is test, build or CI configuration, which neither patch may touch; keep fixtures in the test's own file"
        ))
    } else {
        Ok(())
    }
}

fn small(half: &str, changes: &[Change], most_files: usize, most_lines: usize) -> Result<(), String> {
    let size = |content: &Option<protocol::Blob>| content.as_ref().map_or(0, |content| content.0.len());
    if changes.len() > most_files {
        let names: Vec<_> = changes.iter().map(|change| &change.path).collect();
        return Err(format!(
            "the {half} is too large: over {most_files} files ({})",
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

fn only_tests(change: &Change, amends: bool) -> Result<(), String> {
    let (path, before, after) = (&change.path, text(&change.before), text(&change.after));
    let shipped = |content: &str| rust_tests::code(&source::code(path, content));
    let inline =
        paths::is_mixed(path) && shipped(&before) == shipped(&after) && keeps_examples(path, &before, &after);
    if !paths::is_test(path) && !inline {
        return Err(format!("the test patch changes code in {path}; it may touch only tests and their data"));
    }
    let checks = |source: &str| {
        let code = source::code(path, source);
        let empty = pattern!(r"(?im)assert(True|!)?[ (]+true\)?;?$").find_iter(&code).count();
        pattern!(r"(?i)assert|expect\(|raises\(|\bt\.(Error|Fatal)").find_iter(&code).count() - empty
    };
    if !amends && paths::is_code(path) && checks(&after) < checks(&before) {
        return Err(format!(
            "the test patch removes checks from {path}; leave existing tests as they are, or say why in submit's `changes_tests`"
        ));
    }
    Ok(())
}

fn no_tests(change: &Change, amends: bool) -> Result<(), String> {
    let (path, before, after) = (&change.path, text(&change.before), text(&change.after));
    let inline = paths::is_mixed(path)
        && change.before.is_some()
        && rust_tests::tests(&before) != rust_tests::tests(&after);
    if paths::is_test(path) || inline || !(amends || keeps_examples(path, &before, &after)) {
        return Err(format!("the fix touches a test in {path}; it may change only the code under test"));
    }
    if change.after.as_ref().is_some_and(|content| content.0.contains(&0)) {
        return Err(format!("{path} is binary, so nobody could review it"));
    }
    Ok(())
}

/// Examples in documentation run as tests.
pub(super) fn keeps_examples(path: &str, before: &str, after: &str) -> bool {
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
