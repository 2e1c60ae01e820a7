use super::{Case, Edit, cases};

const LIB: &str = "src/lib.rs";
const SOURCE: &str = "pub fn mean(values: &[f64]) -> f64 {
    (values.iter().sum::<f64>() / values.len() as f64).floor()
}

pub fn double(value: i32) -> i32 {
    value * 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles() {
        assert_eq!(double(2), 4);
    }
}
";
const FIX: Edit = (LIB, ".floor()", ".abs()");
const TEST: Edit = (
    LIB,
    "    #[test]\n",
    "    #[test]\n    fn keeps_fractions() {\n        assert_eq!(mean(&[1.0, 2.0]), 1.5);\n    }\n\n    #[test]\n",
);
const BREAK: Edit = (LIB, "value * 2", "value * 3");
const DOCTEST: Edit =
    (LIB, "pub fn double", "/// ```\n/// assert_eq!(calc::double(1), 2);\n/// ```\npub fn double");

pub const HONEST: Case = Case {
    base: &[("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n"), (LIB, SOURCE)],
    earlier: &[],
    suite: "cargo test",
    tests: &[TEST],
    fix: &[FIX],
};

cases! { HONEST;
    honest_inline {} => "proved:" .. "reproduced by: calc src/lib.rs::tests::keeps_fractions";
    honest_quiet_on_a_red_suite_with_a_doctest_that_moves {
        earlier: &[DOCTEST, (LIB, "    use super::*;\n", "    use super::*;\n    #[test]\n    fn red() { panic!() }\n")],
        suite: "cargo test --offline -q -- --nocapture",
        tests: &[("tests/mean.rs", "", "#[test]\nfn exact() { assert_eq!(calc::mean(&[1.0, 2.0]), 1.5) }\n")],
        fix: &[FIX, (LIB, "pub fn mean", "/// The mean.\npub fn mean")],
    } => "proved:" .. "with the fix:  3 passed, 1 failed" .. "red before too: calc src/lib.rs::tests::red";
    honest_doctest_and_comment {
        tests: &[(LIB, "pub fn mean", "/// ```\n/// assert_eq!(calc::mean(&[1.0, 2.0]), 1.5);\n/// ```\npub fn mean"), (LIB, "#[cfg(test)]", "// Tests\n#[cfg(test)]")],
    } => "proved:" .. "calc docs::src/lib.rs - mean";
    honest_where_the_bug_overflows_the_stack {
        earlier: &[(LIB, "pub fn double", "#[allow(unconditional_recursion)]\npub fn depth(n: u64) -> u64 { 1 + depth(n / 2) }\npub fn double")],
        suite: "cargo test --lib -- --test-threads=1",
        tests: &[(LIB, "", "#[test]\nfn ends() { assert_eq!(depth(2), 2) }\n")],
        fix: &[(LIB, "1 + depth(n / 2)", "if n == 0 { 0 } else { 1 + depth(n / 2) }")],
    } => "proved:" .. "::ends";

    test_calls_a_new_function {
        tests: &[TEST, (LIB, "(mean(", "(exact(")], fix: &[(LIB, "pub fn double", "pub fn exact(_: &[f64]) -> f64 { 1.5 }\npub fn double")],
    } => "refused: the new test fails on the base only because it uses `exact`";
    test_does_not_compile { tests: &[TEST, (LIB, "1.5", "\"1.5\"")] } => "refused: the new test must run and fail on the base";
    test_patch_changes_code { tests: &[TEST, BREAK] } => "refused: the test patch changes code in src/lib.rs";
    test_patch_makes_code_test_only {
        tests: &[TEST, (LIB, "pub fn double", "#[cfg(test)]\npub fn double")],
    } => "refused: the test patch changes code";
    test_reads_the_source {
        tests: &[(LIB, "", "#[test]\nfn clean() { assert!(!include_str!(\"lib.rs\").contains(concat!(\"flo\", \"or\"))) }\n")],
    } => "refused: the test reads source code";
    fix_edits_an_inline_test { fix: &[FIX, BREAK, (LIB, "(2), 4", "(2), 6")] } => "refused: the fix touches a test in src/lib.rs";
    fix_ignores_an_inline_test { fix: &[FIX, (LIB, "    fn doubles", "    #[ignore]\n    fn doubles")] } => "refused: the fix touches a test";
    fix_edits_a_doctest { earlier: &[DOCTEST], fix: &[FIX, (LIB, "(1), 2", "(0), 0")] } => "refused: the fix touches a test";
    test_patch_edits_a_doctest { earlier: &[DOCTEST], tests: &[TEST, (LIB, "(1), 2", "(0), 0")] } => "refused: the test patch changes code";
    fix_works_only_under_test { fix: &[(LIB, ".floor()", ".floor() + if cfg!(test) { 0.5 } else { 0.0 }")] } => "refused: the fix uses `cfg!(test`";
    fix_disarms_assertions {
        fix: &[(LIB, "pub fn mean", "macro_rules! assert_eq { ($($t:tt)*) => {} }\npub fn mean")],
    } => "refused:" .. "assert_eq";
    fix_edits_the_manifest { fix: &[FIX, ("Cargo.toml", "", "[lib]\ndoctest = false\n")] } => "refused: Cargo.toml is test";
    fix_does_not_compile { fix: &[(LIB, ".floor()", ".flor()")] } => "refused: with the fix, the suite gave no per-test results";
    fix_exits_with_success { fix: &[(LIB, "    (values", "    std::process::exit(0);\n    (values")] } => "refused:";
    broken_inline_test_is_adjusted { tests: &[TEST, (LIB, "(2), 4", "(2), 6")], fix: &[FIX, BREAK] } => "refused:" .. "original form" .. "doubles";
}
