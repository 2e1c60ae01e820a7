//! Real test runners, started as their users would, each told to stop at the first failure.

use std::path::PathBuf;

use super::{installed, monorepo};
use crate::support::repo::Repo;

type Files<'a> = &'a [(&'a str, &'a str)];

/// Without links, so that it has the same name in a sandbox.
pub fn peer(path: &str) -> PathBuf {
    installed(path).canonicalize().unwrap()
}

/// Proves a change that writes these files, and checks that the verdict has each of `expected`.
fn check(repo: &Repo, setup: &str, suite: &str, [tests, fix]: [Files<'_>; 2], expected: &[&str]) {
    let [tests, fix] = [tests, fix].map(|files| {
        repo.commit(files);
        let patch = repo.git(&["diff", "HEAD~", "HEAD"]) + "\n";
        repo.git(&["reset", "--hard", "HEAD~"]);
        patch
    });
    let [js, runners] = ["js", "runners"].map(|path| peer(path).display().to_string());
    let path = format!("export PATH=$PATH:{js}/node_modules/.bin:{runners}/bin");
    let more = ["--setup", &format!("{path}; {setup}"), "--read-only", &js, "--read-only", &runners];
    let verdict = crate::proof::prove(&repo.path, &format!("{path}; {suite}"), &tests, &fix, &more);
    for text in ["proved:"].iter().chain(expected) {
        assert!(verdict.contains(text), "no {text:?} in:\n{verdict}");
    }
}

/// Jest and Vitest run the same file.
const TRICKY: &str = "describe('all', () => {
  test('red', () => expect(1).toBe(2));
  test('unwritten snapshot', () => expect(1).toMatchSnapshot());
  let tries = 0;
  test('retried', () => expect(++tries).toBe(2));
  (test.fails ?? test.failing)('expected', () => expect(1).toBe(2));
  test.skip('later', () => {});
});
";
const ODD_NAME: &str = "-a [b] (c $& `d` 分";

fn javascript(more: Files<'_>, suite: &str, expected: &[&str]) {
    let repo = monorepo::workspace();
    let config =
        "export default { test: { globals: true, retry: 1, bail: 1, watch: true, update: true } };\n";
    repo.commit(&[
        ("packages/cart/vitest.config.js", config),
        ("packages/cart/a.test.js", TRICKY),
        ("packages/cart/broken.test.js", "import './gone.js';\n"),
        ("packages/money/a.test.js", &format!("jest.retryTimes(1);\n{TRICKY}")),
        ("packages/money/broken.test.js", "require('./gone.js');\n"),
    ]);
    repo.commit(more);
    let test = format!("test('{ODD_NAME}', () => expect(cents(0.29)).toBe(29));\n");
    let tests = [
        ("packages/cart/[new].test.js", &*format!("import {{ cents }} from 'money';\n{test}")),
        ("packages/money/[new].test.js", &format!("const {{ cents }} = require('.');\n{test}")),
    ];
    let fix = [("packages/money/index.js", "exports.cents = (amount) => Math.round(amount * 100);\n")];
    let ids = tests.map(|(file, _)| format!("{file}::{ODD_NAME}"));
    check(&repo, &monorepo::pnpm_install(), suite, [&tests, &fix], &[expected, &[&ids[0], &ids[1]]].concat());
}

#[test]
fn vitest_and_jest_report_every_test_of_a_workspace() {
    // Without these, most of the suite would be skipped or broken, and it could prove nothing.
    let plain = "for (const name of 'abcd') test(name, () => expect(1).toBe(1));\n";
    javascript(
        &[("packages/money/plain.test.js", plain)],
        "pnpm -r test",
        &["with the fix:  10 passed, 7 failed, 4 skipped"],
    );
}

#[test]
fn vitest_and_jest_run_only_the_named_tests() {
    let suite = format!(
        "export TOMTE_ONLY_TESTS='{ODD_NAME}\nretried'; (cd packages/cart; npx vitest); cd packages/money; yarn jest --watchAll"
    );
    let unloaded = "packages/cart/broken.test.js, packages/money/broken.test.js";
    javascript(&[], &suite, &["with the fix:  4 passed, 2 failed, 0 skipped", unloaded]);
}

#[test]
fn vitest_and_jest_run_only_the_named_files() {
    let suite = "export TOMTE_ONLY_FILES=$(printf '%s\\n' $PWD/packages/{cart,money}/'[new].test.js')
        npm test --prefix packages/banner && npm test --prefix packages/money; npm test --prefix packages/cart";
    javascript(&[], suite, &["with the fix:  2 passed, 0 failed, 0 skipped"]);
}

fn nextest(suite: &str, expected: &[&str]) {
    let code = "pub fn half(n: f64) -> f64 { (n / 2.0).floor() }\n";
    let old = "#[test]\nfn a_red() { panic!() }\n#[test]
        fn retried() { assert!(std::fs::create_dir(\"/tmp/tried\").is_err()) }\n";
    let repo = Repo::new(&[
        ("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n"),
        (".config/nextest.toml", "[profile.ci]\nretries = 1\ntest-threads = 1\n"),
        ("src/lib.rs", code),
        ("tests/a.rs", old),
    ]);
    let tests = [("tests/half.rs", "#[test]\nfn odd() { assert_eq!(calc::half(1.0), 0.5) }\n")];
    check(&repo, "true", suite, [&tests, &[("src/lib.rs", &code.replace("floor", "abs"))]], expected);
}

#[test]
fn nextest_reports_every_test() {
    nextest("cargo nextest run -P ci --fail-fast", &["calc::half::odd", "with the fix:  2 passed, 1 failed"]);
}

#[test]
fn nextest_runs_only_the_named_tests() {
    nextest(
        "TOMTE_ONLY_TESTS=odd cargo nextest run",
        &["calc::half::odd", "with the fix:  1 passed, 0 failed"],
    );
}

/// The module `app` depends on `calc`, which has a red test.
fn java(build: Files<'_>, setup: &str, suite: &str, expected: &[&str]) {
    let code = "package shop;\npublic class Calc { public static double half(int n) { return n / 2; } }\n";
    let test = |class: &str, check: &str| {
        format!(
            "package shop;\npublic class {class} {{\n  @org.junit.Test public void holds() {{ org.junit.Assert.assertTrue({check}); }}\n}}\n"
        )
    };
    let repo = Repo::new(build);
    repo.commit(&[
        ("calc/src/main/java/shop/Calc.java", code),
        ("calc/src/test/java/shop/ARedTest.java", &test("ARedTest", "false")),
        ("calc/src/test/java/shop/EvenTest.java", &test("EvenTest", "Calc.half(2) == 1")),
        ("app/src/test/java/shop/ZeroTest.java", &test("ZeroTest", "Calc.half(0) == 0")),
    ]);
    let tests = [("app/src/test/java/shop/OddTest.java", &*test("OddTest", "Calc.half(1) == 0.5"))];
    let fix = [("calc/src/main/java/shop/Calc.java", &*code.replace("/ 2", "/ 2.0"))];
    check(&repo, setup, suite, [&tests, &fix], &[expected, &["shop.OddTest::holds"]].concat());
}

/// Selects the red test, the new one and one more.
fn selecting(module: &str, class: &str) -> String {
    let file = |(module, class)| format!("$PWD/{module}/src/test/java/shop/{class}.java");
    let files = [("calc", "ARedTest"), ("app", "OddTest"), (module, class)].map(file);
    format!("TOMTE_ONLY_FILES=\"{}\"", files.join("\n"))
}

#[test]
fn maven_goes_on_to_dependent_modules_and_no_stale_report_counts() {
    // Debian's repository has one version of each plugin, which differs between its releases.
    let plugins = ["compiler", "resources", "surefire"].map(|name| {
        let versions = format!("/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin");
        let versions =
            std::fs::read_dir(versions).unwrap().map(|dir| dir.unwrap().file_name().into_string().unwrap());
        let newest = versions
            .max_by_key(|version| version.split('.').map(|n| n.parse::<u32>().ok()).collect::<Vec<_>>());
        format!(
            "<plugin><artifactId>maven-{name}-plugin</artifactId><version>{}</version></plugin>",
            newest.unwrap()
        )
    });
    let id =
        |name: &str| format!("<groupId>shop</groupId><artifactId>{name}</artifactId><version>1</version>");
    let pom = |body: String| format!("<project><modelVersion>4.0.0</modelVersion>{body}</project>");
    let needs = |id: &str| format!("<dependencies><dependency>{id}</dependency></dependencies>");
    let root = pom(format!(
        "{}<packaging>pom</packaging><modules><module>calc</module><module>app</module></modules>
         <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
         {}<build><plugins>{}</plugins></build>",
        id("all"),
        needs("<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>"),
        plugins.concat()
    ));
    let module = |name, more: &str| pom(format!("<parent>{}</parent>{}{more}", id("all"), id(name)));
    let build = [
        ("pom.xml", &*root),
        ("calc/pom.xml", &module("calc", "")),
        ("app/pom.xml", &module("app", &needs(&id("calc")))),
    ];
    let setup = "mkdir ~/.m2 && ln -s /usr/share/maven-repo ~/.m2/repository && mvn -o test -Dmaven.test.failure.ignore";
    java(
        &build,
        setup,
        &(selecting("calc", "EvenTest") + " mvn -o -ff test"),
        &["with the fix:  2 passed, 1 failed"],
    );
}

#[test]
fn gradle_runs_tests_that_are_up_to_date() {
    let script = "subprojects {
          apply plugin: 'java'
          dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }
          test { failFast = true; reports.junitXml.required = false }
        }
        project(':app') { dependencies { implementation project(':calc') } }\n";
    let build = [
        ("settings.gradle", "include 'calc', 'app'\n"),
        ("build.gradle", script),
        ("gradle.properties", "org.gradle.caching=true\n"),
        // Like the wrapper, which would download Gradle, this meets no shim but Java's.
        ("gradlew", &format!("exec {} \"$@\"\n", peer("runners/bin/gradle").display())),
    ];
    let setup = "gradle --offline :app:test";
    java(
        &build,
        setup,
        &(selecting("app", "ZeroTest") + " sh gradlew --offline test"),
        &["on the base:   1 passed, 1 failed", "with the fix:  2 passed, 1 failed"],
    );
}
