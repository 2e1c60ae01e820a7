//! Which tests a test patch adds, changes or could affect, going by its text.
//! The runs check each guess: where one does not show the tests, the whole suite runs.

use std::collections::{BTreeMap, BTreeSet};

use protocol::workspace::{CHECKOUT, Change};

use super::affected::quoted;
use super::paths;
use super::results::short_name;
use super::source::{self, pattern, text};

/// More would not fit in a command.
const MOST_BYTES: usize = 30_000;

/// What a run may limit itself to. An empty set limits nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub files: BTreeSet<String>,
    pub tests: BTreeSet<String>,
}

impl Selection {
    pub const ALL: &Self = &Self { files: BTreeSet::new(), tests: BTreeSet::new() };

    pub fn of<'a>(ids: impl IntoIterator<Item = &'a String>) -> Self {
        Self { tests: ids.into_iter().map(|id| name(id).to_owned()).collect(), ..Self::default() }
    }

    /// The shell lines that tell the shims.
    pub fn exports(&self) -> String {
        let files: String = self.files.iter().map(|path| format!("{CHECKOUT}/{path}\n")).collect();
        let tests: String = self.tests.iter().flat_map(|test| [test, "\n"]).collect();
        [("FILES", files), ("TESTS", tests)]
            .iter()
            .filter(|(_, lines)| (1..MOST_BYTES).contains(&lines.len()))
            .map(|(what, lines)| format!("export TOMTE_ONLY_{what}={}\n", quoted(lines.trim_end())))
            .collect()
    }
}

/// Without the number that tells tests of one name apart.
pub fn name(id: &str) -> &str {
    short_name(pattern!(r" #\d+$").find(id).map_or(id, |number| &id[..number.start()]))
}

/// How far a test patch reaches.
#[derive(Debug, Default)]
pub struct Reach {
    pub added: BTreeSet<String>,
    /// Existing tests that it rewrites, or whose file it changes around them.
    pub changed: BTreeSet<String>,
    /// It changes existing data or helpers.
    pub shared: bool,
    /// Its code may alter what other tests see.
    pub meddles: bool,
    /// It may affect tests that are not in `changed`.
    pub wide: bool,
    rewritten: BTreeSet<String>,
    files: BTreeSet<String>,
}

impl Reach {
    pub fn of(tests: &[Change]) -> Self {
        let mut reach = Self::default();
        tests.iter().for_each(|change| reach.add(change));
        reach.wide |= reach.shared || reach.meddles;
        reach
    }

    fn add(&mut self, change: &Change) {
        let path = &change.path;
        let (before, after) = (text(&change.before), text(&change.after));
        let (before, after) = (Outline::of(&before), Outline::of(&after));
        self.meddles |= paths::is_code(path) && meddles(&source::added_code(change));
        let named_as_test = pattern!(r"(?i)test|spec|\.rs$").is_match(paths::name(path));
        if paths::is_code(path) && named_as_test && change.after.is_some() {
            self.files.insert(path.clone());
        }
        if after.tests.is_empty() || !paths::is_code(path) || !named_as_test {
            self.shared |= change.before.is_some();
            self.wide = true;
        }
        let mut kept = after.rest.iter();
        self.wide |= !before.rest.iter().all(|line| kept.any(|other| other == line));
        self.wide |= change.before.is_some() && before.around() != after.around();
        for (&test, body) in &before.tests {
            let rewritten = after.tests.get(test) != Some(body);
            self.rewritten.extend(rewritten.then(|| test.to_owned()));
            self.changed.extend((rewritten || before.around() != after.around()).then(|| test.to_owned()));
        }
        let added = after.tests.keys().filter(|test| !before.tests.contains_key(*test));
        self.added.extend(added.map(|&test| test.to_owned()));
    }

    /// Where the reproduction most likely is.
    pub fn new_tests(&self) -> Selection {
        Selection { files: self.files.clone(), tests: &self.added | &self.rewritten }
    }

    pub fn changed_tests(&self) -> Selection {
        Selection { files: self.files.clone(), tests: self.changed.clone() }
    }

    pub fn only_adds(&self) -> bool {
        !self.wide && self.changed.is_empty() && !self.added.is_empty()
    }

    pub fn may_affect(&self, id: &str) -> bool {
        self.wide || self.changed.contains(name(id)) || self.added.contains(name(id))
    }

    /// Whether it changes what this test expects, in the open.
    pub fn amends(&self, id: &str) -> bool {
        self.rewrites(id) || (!self.meddles && (self.shared || self.changed.contains(name(id))))
    }

    pub fn rewrites(&self, id: &str) -> bool {
        self.rewritten.contains(name(id))
    }
}

/// Code that runs on import, or that changes state which outlives a test.
fn meddles(code: &str) -> bool {
    let lasting = pattern!(concat!(
        r"setattr|delattr|environ|process\.env|sys\.(modules|path)|chdir|\bglobal(This|s)?\b|autouse|reload\(|\.start\(\)",
        r"|func (init|TestMain)\(|set_var|Setenv|set_current_dir|setUpModule|\.prototype\b|\bexec\(|__dict__|\bvars\(",
    ));
    let assigned = pattern!(r"(?m)(?:^|[;:])\s*(\w+)(?:\.\w+|\[[^\]\n]*\]|\([^)\n]*\))+\s*[-+|]?=[^=>]");
    let called = pattern!(r"(?m)^(?:\w+ *= *)?(\w+)[\w.]*\(");
    let declares = ["test", "it", "describe", "suite", "import"];
    lasting.is_match(code)
        || assigned.captures_iter(code).any(|found| !["self", "this"].contains(&&found[1]))
        || called.captures_iter(code).any(|found| !declares.contains(&&found[1]))
}

/// A file's lines, sorted by indentation into its tests and the rest.
#[derive(Default)]
struct Outline<'a> {
    tests: BTreeMap<&'a str, Vec<&'a str>>,
    rest: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    fn of(source: &'a str) -> Self {
        let starts = pattern!(concat!(
            r#"^\s*(?:(?:async +)?def +(test\w*)|func +(Test\w*)|(?:test|it)\((?:'([^'\\]+)'|"([^"\\]+)")"#,
            r"|(?:pub(?:lic)? +)?(?:async +)?(?:fn|void|fun) +(?P<marked>\w+))",
        ));
        let depth = |line: &str| line.len() - line.trim_start().len();
        let (mut outline, mut marks) = (Self::default(), Vec::<&str>::new());
        let mut lines = source.lines().filter(|line| !line.trim().is_empty()).peekable();
        while let Some(line) = lines.next() {
            let is_marked = marks.iter().any(|mark| mark.to_lowercase().contains("test"));
            let found = starts.captures(line).filter(|found| is_marked || found.name("marked").is_none());
            if let Some(test) = found.and_then(|found| found.iter().skip(1).flatten().next()) {
                let inside = |next: &&str| {
                    depth(next) > depth(line)
                        || (depth(next) == depth(line) && next.trim_start().starts_with([')', '}']))
                };
                let body = outline.tests.entry(test.as_str()).or_default();
                body.extend(
                    marks.drain(..).chain([line]).chain(std::iter::from_fn(|| lines.next_if(inside))),
                );
            } else if pattern!(r"^\s*(@|#\[)").is_match(line) {
                marks.push(line);
            } else {
                outline.rest.extend(marks.drain(..).chain([line]));
            }
        }
        outline
    }

    /// A plain `import` cannot give an old name a new meaning.
    fn around(&self) -> Vec<&str> {
        self.rest.iter().copied().filter(|line| !pattern!(r"^import [\w.]+\s*$").is_match(line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "import calc\n\ndef test_a():\n    assert help()\n\ndef help():\n    return 1\n";

    fn check(path: &str, after: &str) -> String {
        let (before, after) = (Some(OLD.to_owned().into()), Some(after.to_owned().into()));
        let reach = Reach::of(&[Change { path: path.into(), before, after, executable: false }]);
        if reach.wide { "wide".to_owned() } else { format!("{:?} {:?}", reach.added, reach.changed) }
    }

    #[test]
    fn a_patch_reaches_what_it_could_affect() {
        let appended = |more: &str| check("test_a.py", &format!("{OLD}{more}"));
        assert_eq!(appended("import os\n@mark\ndef test_b():\n    x = 1\n"), r#"{"test_b"} {}"#);
        assert_eq!(appended("def help():\n    return 2\n"), "wide");
        assert_eq!(check("test_a.py", &OLD.replace("assert", "assert not")), r#"{} {"test_a"}"#);
        for meddling in ["calc.double = abs\n", "calc.reset()\n", "def test_b():\n    calc.RATES['a'] = 1\n"]
        {
            assert_eq!(appended(meddling), "wide");
        }
        assert_eq!(check("test_a.py", &OLD.replace('1', "2")), "wide");
        assert_eq!(check("tests/data.txt", "2"), "wide");
    }
}
