//! A test that fails only because it uses a name which the fix adds shows no bug.

use protocol::workspace::{CHECKOUT, Change};

use super::source::{self, mentions, pattern, text, words};
use super::{Submission, paths};

/// The name that the fix adds and for want of which `test` failed, if that is what happened.
pub fn wanted_by(test: &str, failure: &str, submission: &Submission) -> Option<String> {
    let test_code = submission.added_test_code();
    let fix = &submission.fix;
    missing(failure, &test_code, fix)
        .or_else(|| probed(test, failure, &test_code, fix))
        .or_else(|| spelled_out(test, &test_code, fix))
}

/// The test itself names a file or a command-line option that the fix adds.
fn spelled_out(test: &str, test_code: &str, fix: &[Change]) -> Option<String> {
    fix.iter().find_map(|change| {
        let (added, before) = (source::added_code(change), text(&change.before));
        let options = pattern!(r#"(?:add_argument|option)\(.*?(--[\w-]+)"#)
            .captures_iter(&added)
            .map(|found| found.extract::<1>().1[0]);
        let mut names = options
            .filter(|option| !before.contains(option))
            .chain(change.before.is_none().then(|| paths::name(&change.path)));
        names
            .find(|name| {
                ['"', '\''].iter().any(|quote| body(test, test_code).contains(&format!("{name}{quote}")))
            })
            .map(str::to_owned)
    })
}

/// The failure says that a name is missing, and it is the test, not the code under test, that wanted it.
fn missing(failure: &str, test_code: &str, fix: &[Change]) -> Option<String> {
    let lacks = pattern!(concat!(
        r"(?:cannot import name|has no attribute|not have the attribute|keyword argument|export named) '(\w+)'",
        r"|(?:No module named|Cannot find module) '(?:[^']*[./])??(\w+)(?:\.[cm]?[jt]s)?'",
        r"|(\w+)['\)]? is not (?:defined|a function|a constructor)",
        r"|symbol: +\w+ (\w+)|Unresolved reference:? '?(\w+)",
        r"|(?:cannot find \w+|no (?:\w+ )+(?:named|field)|no field|unresolved import) `(?:\w+::)*(\w+)`|undefined: (?:\w+\.)?(\w+)",
    ));
    let adds = |name: &str| {
        let defines = |code: &str| {
            pattern!(r"\b(?:def|class|function) +(\w+)")
                .captures_iter(code)
                .filter(|found| &found[1] == name)
                .count()
        };
        fix.iter().any(|change| {
            let [before, after] =
                [&change.before, &change.after].map(|content| source::shipped(&change.path, &text(content)));
            (mentions(&after, name) && !mentions(&before, name))
                || defines(&after) > defines(&before)
                || is_new_module(change, name)
        })
    };
    let redefines =
        |name: &str| fix.iter().any(|change| source::added_code(change).contains(&format!("def {name}(")));
    let lacked = lacks
        .captures_iter(failure)
        .filter_map(|found| found.iter().skip(1).flatten().next())
        .map(|name| name.as_str());
    let miscalled = pattern!(r"(\w+)\(\) takes (?:[1-9]|from)")
        .captures_iter(failure)
        .map(|found| found.extract::<1>().1[0]);
    let mut names = lacked.filter(|name| adds(name)).chain(miscalled.filter(|name| redefines(name)));
    names.find(|name| mentions(test_code, name) && !raised_in_code_under_test(failure)).map(str::to_owned)
}

fn is_new_module(change: &Change, name: &str) -> bool {
    change.before.is_none() && mentions(&change.path, name)
}

pub fn raised_in_code_under_test(failure: &str) -> bool {
    let python = pattern!(r#"(?m)^([^\s:]+\.py):\d+:|File "([^"]+)", line"#).captures_iter(failure).last();
    let frame = python.or_else(|| pattern!(r"\bat .*?(/tomte/repo/[^:]+):\d+").captures(failure));
    let Some(path) = frame.and_then(|frame| frame.iter().skip(1).flatten().next()) else { return false };
    let path =
        path.as_str().strip_prefix(CHECKOUT).map_or(path.as_str(), |inside| inside.trim_start_matches('/'));
    let ours = !path.starts_with(['.', '/', '<']);
    // A wrapper only passes on what the test asked for.
    ours && !paths::is_test(path) && !pattern!(r"__getattr__|\*\*kw|\*args").is_match(failure)
}

/// The test looks for a name that the fix defines, and fails by an assertion when it is absent.
fn probed(test: &str, failure: &str, test_code: &str, fix: &[Change]) -> Option<String> {
    let probes = pattern!(
        r"\x22-c\x22|'-c'|hasattr|getattr|\b(dir|vars|callable)\(|__dict__|__all__|signature|find_spec|import_module|except\b|typeof |reflect\."
    );
    if !probes.is_match(test_code) && !failure.contains("undefined") {
        return None;
    }
    let defines = pattern!(
        r"(?m)(?:\b(?:def|class|func|function) +|^(?:export +)?(?:const|let|var) +|\bexports\.)(\w+)|(?:^|\bself\.)(\w+) *(?::[^=\n]+)?=[^=]"
    );
    let shared = test_code.split_at(starts_test().find(test_code).map_or(0, |first| first.start())).0;
    let body = [body(test, test_code), if probes.is_match(shared) { shared } else { "" }].join("\n");
    fix.iter().find_map(|change| {
        let (added, before) = (source::added_code(change), text(&change.before));
        let names = defines
            .captures_iter(&added)
            .filter_map(|found| found.iter().skip(1).flatten().next())
            .map(|name| name.as_str());
        let is_quoted =
            |name: &&str| body.contains(&format!("'{name}'")) || body.contains(&format!("\"{name}\""));
        let looked_up = pattern!(r"signature|find_spec|import_module").is_match(&body);
        let quoted = words(&added)
            .chain(words(&change.path).filter(|name| is_new_module(change, name)))
            .filter(|name| looked_up && is_quoted(name));
        names.chain(quoted).find(|name| !mentions(&before, name) && mentions(&body, name)).map(str::to_owned)
    })
}

/// From the test's name to the start of the next test, or all the code if the name is not there.
fn body<'a>(test: &str, test_code: &'a str) -> &'a str {
    let Some(start) = test_code.find(super::results::short_name(test)) else { return test_code };
    let rest = &test_code[start..];
    starts_test().find(rest).map_or(rest, |next| &rest[..next.start()])
}

fn starts_test() -> &'static regex::Regex {
    pattern!(r"\n\s*((async +)?def +test|func +Test|(test|it)\()")
}
