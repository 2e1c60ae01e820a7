//! What a file is, going by its path.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

/// These decide which tests run and how, or what runs with the project's secrets.
const CONFIGURATION: &[&str] = &[
    ".{github,gitea,forgejo,gitlab,circleci,buildkite,woodpecker,ci,cargo,config,husky,githooks,mvn}/**",
    "{.gitlab-ci,.travis,.drone,.woodpecker,.cirrus,appveyor,.appveyor,azure-pipelines,bitbucket-pipelines,.pre-commit-config}.{yml,yaml}",
    "{Jenkinsfile,Makefile,GNUmakefile,justfile,CODEOWNERS,AGENTS.md,CLAUDE.md,tomte.toml,.envrc}",
    "{.gitattributes,.gitmodules,.gitignore}",
    "{conftest,noxfile,sitecustomize,usercustomize}.py",
    "{pytest,.pytest,tox}.{ini,toml}",
    "{setup.cfg,pyproject.toml,.coveragerc,.python-version,requirements*.txt,*.pth,*.pyc,*.lock}",
    "*.{dist,egg}-info/**",
    "{Cargo.toml,rust-toolchain,rust-toolchain.toml}",
    "{package.json,package-lock.json,pnpm-lock.yaml,.npmrc,.nvmrc,.mocharc*,node_modules/**}",
    "{jest,vitest,vite,playwright,karma,ava}.{config,conf,setup,workspace}.*",
    "{pnpm-workspace.yaml,.yarnrc*,.yarn/**,.pnpmfile.cjs,gradle.properties,gradlew,mvnw,gradle/**,buildSrc/**}",
    "{go.mod,go.sum,go.work,pom.xml,*.gradle,*.gradle.kts,phpunit.xml*,.rspec}",
];
/// A new module of one of these names is imported in place of the test runner.
const RUNNERS: &[&str] =
    &["{pytest,_pytest,pluggy,unittest,iniconfig,doctest}{.py,/__init__.py,/__main__.py}"];
const TESTS: &[&str] = &[
    "{test,tests,__tests__,__snapshots__,__mocks__,testdata,test_data,test-data}/**",
    "{test_*,*_test,*_tests,tests,test}.{py,rs,rb}",
    "src/{integrationTest,functionalTest,androidTest,commonTest,jvmTest,testFixtures}/**",
    "*_test.go",
    "*_spec.rb",
    "{*.test,*.spec,*_test,*-test,test-*,test}.{js,jsx,cjs,mjs,ts,tsx,cts,mts}",
];
const PROSE: &[&str] =
    &["*.{md,markdown,rst,adoc}", "{README,CHANGELOG,CHANGES,NEWS,HISTORY}{,.txt}", "{doc,docs}/**/*.txt"];
const CODE: &[&str] = &["*.{py,rs,go,rb,java,kt,c,cc,cpp,h,cs,php,sh,js,jsx,cjs,mjs,ts,tsx,cts,mts}"];

macro_rules! matcher {
    ($name:ident, $patterns:ident) => {
        pub fn $name(path: &str) -> bool {
            static SET: LazyLock<GlobSet> = LazyLock::new(|| in_any_folder($patterns));
            SET.is_match(path)
        }
    };
}
matcher!(is_named_as_configuration, CONFIGURATION);
matcher!(is_runner, RUNNERS);
matcher!(is_test, TESTS);
matcher!(is_prose, PROSE);
matcher!(is_code, CODE);

/// Deeper in a project, `setup.py` and `build.rs` are ordinary names for modules.
pub fn is_configuration(path: &str) -> bool {
    is_named_as_configuration(path)
        || path == "setup.py"
        || (name(path) == "build.rs" && !path.contains("src/"))
}

/// A Rust file that is not a test, and so may hold tests inline.
pub fn is_mixed(path: &str) -> bool {
    path.ends_with(".rs") && !is_test(path)
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn in_any_folder(patterns: &[&str]) -> GlobSet {
    let glob = |pattern| {
        GlobBuilder::new(&format!("**/{pattern}"))
            .literal_separator(true)
            .empty_alternates(true)
            .case_insensitive(true)
            .build()
    };
    patterns.iter().map(glob).collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).expect("valid patterns")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_told_apart() {
        let kinds = [
            (
                is_test as fn(&str) -> bool,
                "tests/data/a.json pyflakes/test/test_api.py a_test.go src/a/tests.rs ui/a.test.tsx",
                "src/latest.py contest/a.py testing.py",
            ),
            (
                is_configuration,
                ".github/workflows/a.yml tests/conftest.py web/jest.config.js a.egg-info/entry_points.txt",
                "src/config.py",
            ),
            (is_runner, "pytest.py src/unittest/__init__.py", "my_pytest.py"),
            (is_prose, "README docs/a/b.txt a.md", "words.txt"),
        ];
        for (is, yes, no) in kinds {
            assert_eq!(
                format!("{yes} {no}").split(' ').filter(|path| is(path)).collect::<Vec<_>>().join(" "),
                yes
            );
        }
    }
}
