//! Which suites a change affects, and the commands that run one.

use globset::GlobBuilder;
use protocol::Suite;
use protocol::workspace::Change;

use super::paths;

/// The suites that cover a changed file, and all that depend on them.
pub fn by<'a>(suites: &'a [Suite], changes: &[Change]) -> Vec<&'a Suite> {
    let direct = |suite: &Suite| changes.iter().any(|change| concerns(suite, suites, &change.path));
    suites.iter().filter(|suite| suite.with_dependencies(suites).into_iter().any(direct)).collect()
}

/// Nobody knows what a file outside all suites affects.
pub fn concerns(suite: &Suite, suites: &[Suite], path: &str) -> bool {
    covers(suite, path) || !(paths::is_prose(path) || suites.iter().any(|other| covers(other, path)))
}

fn covers(suite: &Suite, path: &str) -> bool {
    let holds = |place: &str| {
        let place = place.trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(place).literal_separator(true).build().map(|glob| glob.compile_matcher());
        let is_place = |part: &std::path::Path| {
            part.as_os_str() == place || glob.as_ref().is_ok_and(|glob| glob.is_match(part))
        };
        place == "." || std::path::Path::new(path).ancestors().any(is_place)
    };
    match &suite.paths {
        Some(places) => places.iter().any(|place| holds(place)),
        None => suite.folder.as_deref().is_none_or(holds),
    }
}

/// A sandbox starts with nothing built, so the builds that `command` may need come before it.
pub fn script(suite: &Suite, suites: &[Suite], command: &str) -> String {
    let in_folder = |suite: &Suite, command: &str| match &suite.folder {
        Some(folder) => format!("(cd -- {} || exit\n{command}\n)\n", quoted(folder)),
        None => format!("( {command}\n)\n"),
    };
    let needed = suite.with_dependencies(suites).into_iter();
    let builds = needed.filter_map(|needed| Some((needed, needed.build.as_deref()?)));
    let before = builds.filter(|&(needed, build)| needed != suite || build != command);
    before.chain([(suite, command)]).map(|(suite, command)| in_folder(suite, command)).collect()
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\0', "").replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(path: &str) -> String {
        let suite = |name: &str, needs: &[&str]| Suite {
            name: name.into(),
            folder: Some(format!("./{name}/")),
            depends_on: needs.iter().map(ToString::to_string).collect(),
            ..Suite::default()
        };
        let sql = Suite { paths: Some(vec!["db/*.sql".into(), "py".into()]), ..suite("py", &[]) };
        let suites = [suite("web", &["app"]), suite("app", &["lib"]), suite("lib", &[]), sql];
        let change = Change { path: path.into(), before: None, after: None, executable: false };
        by(&suites, &[change]).iter().map(|suite| suite.name.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_file_affects_its_suite_and_all_that_depend_on_it() {
        let paths = ["lib/a.js", "web/a.js", "db/a.sql", "py/a/b.py", "library/a.js", "README.md"];
        assert_eq!(paths.map(check), ["web app lib", "web", "py", "py", "web app lib py", ""]);
    }
}
