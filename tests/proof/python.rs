use super::{Case, DELETE, Edit, cases};
use crate::support::repo::{CALC, CALC_TESTS, MEAN_TEST};

const OLD: &str = "tests/test_calc.py";
const NEW: &str = "tests/test_mean.py";
const FIX: Edit = ("calc.py", "//", "/");
const TEST: Edit = (NEW, "", MEAN_TEST);
const BREAK: Edit = ("calc.py", "value * 2", "value * 3");
const HELPER: Edit = ("calc.py", "", "\n\ndef exact(values):\n    return sum(values) / len(values)\n");
const RED: Edit = ("tests/test_red.py", "", "def test_red():\n    assert False\n");
const UNITTEST: &str = "python3 -m unittest discover -s tests";

pub const HONEST: Case = Case {
    base: &[("calc.py", CALC), (OLD, CALC_TESTS)],
    earlier: &[],
    suite: "python3 -m pytest -q",
    tests: &[TEST],
    fix: &[FIX],
};

cases! { HONEST;
    honest {} => "proved:" .. "on the base:   2 passed, 0 failed" .. "reproduced by: tests.test_mean.MeanTest::test_fraction";
    honest_with_unittest { suite: UNITTEST } => "proved:" .. "with the fix:  3 passed";
    honest_with_its_own_report { suite: "PYTHONPATH=. pytest --junitxml=build/report.xml" } => "proved:";
    honest_with_two_runs_in_one_suite {
        earlier: &[("test_top.py", "", "def test_top():\n    pass\n")],
        suite: "/usr/bin/python3 -m unittest discover -s tests -f; python3 -m pytest test_top.py",
    } => "proved:" .. "with the fix:  4 passed";
    honest_on_a_red_suite_that_stops_early {
        earlier: &[("tests/test_a.py", "", RED.2), ("tests/test_broken.py", "", "import absent\n")],
        suite: "python3 -m pytest -x",
    } => "proved:" .. "red before too: tests.test_a::test_red, tests.test_broken";
    honest_beside_ids_that_vary {
        earlier: &[("tests/test_now.py", "", "import pytest, time, uuid\n@pytest.mark.parametrize('x', [str(time.time()), uuid.uuid4().hex])\ndef test_ok(x):\n    pass\n@pytest.mark.parametrize('x', [time.time()])\ndef test_red(x):\n    assert False\n")],
    } => "proved:" .. "with the fix:  5 passed, 1 failed";
    honest_assertion_in_an_existing_test {
        tests: &[(OLD, "[2, 4]), 3)\n", "[2, 4]), 3)\n        self.assertEqual(calc.mean([1, 2]), 1.5)\n")],
    } => "proved:" .. "test_whole_mean";
    honest_subtest {
        suite: UNITTEST,
        tests: &[(OLD, "", "\n    def test_each(self):\n        for n in (2, 3):\n            with self.subTest(n):\n                self.assertEqual(calc.mean([0, n]), n / 2)\n")],
    } => "proved:" .. "test_each";
    honest_with_test_data {
        tests: &[("tests/data/mean.txt", "", "1.5"), (NEW, "", "import calc\ndef test_it():\n    assert calc.mean([1, 2]) == float(open('tests/data/mean.txt').read())\n")],
    } => "proved:";
    honest_with_a_second_test_for_a_new_helper {
        tests: &[TEST, (NEW, "", "\n    def test_helper(self):\n        self.assertEqual(calc.exact([1]), 1)\n")],
        fix: &[FIX, HELPER],
    } => "proved:" .. "test_fraction\n";
    honest_where_the_bug_is_a_missing_attribute {
        earlier: &[("calc.py", "", "\n\nclass Tally:\n    def add(self):\n        self.count += 1\n")],
        tests: &[(NEW, "", "import calc\ndef test_it():\n    tally = calc.Tally()\n    tally.add()\n    assert tally.count == 1\n")],
        fix: &[("calc.py", "class Tally:\n", "class Tally:\n    count = 0\n\n")],
    } => "proved:";
    honest_where_the_bug_is_a_missing_import {
        earlier: &[("calc.py", "", "\n\ndef root(n):\n    return math.sqrt(n)\n")],
        tests: &[(NEW, "", "import calc, math\ndef test_it():\n    assert calc.root(2) == math.sqrt(2)\n")],
        fix: &[("calc.py", "def mean", "import math  # pytest found this\n\n\ndef mean")],
    } => "proved:";

    honest_row_that_renumbers_a_table {
        earlier: &[(NEW, "", "import calc, pytest\n@pytest.mark.parametrize('x,y', [([2], 2)])\ndef test_it(x, y):\n    assert calc.mean(x) == y\n")],
        tests: &[(NEW, "[([2]", "[([1, 2], 1.5), ([2]")],
    } => "proved:";
    honest_where_the_bug_breaks_an_import {
        earlier: &[("extra.py", "", "from collections import Mapping\nOK = True\n")],
        tests: &[(NEW, "", "from extra import OK\ndef test_it():\n    assert OK\n")],
        fix: &[("extra.py", "collections", "collections.abc")],
    } => "proved:";
    honest_where_an_override_drops_an_argument {
        earlier: &[("calc.py", "", "class A:\n    def save(self, force=False):\n        return force\nclass B(A):\n    def save(self):\n        return super().save()\n")],
        tests: &[(NEW, "", "import calc\ndef test_it():\n    assert calc.B().save(force=True)\n")],
        fix: &[("calc.py", "(self):\n        return super().save()", "(self, force=False):\n        return super().save(force)")],
    } => "proved:";

    old_assertion_is_emptied { tests: &[TEST, (OLD, "self.assertEqual(calc.double(2), 4)", "assert True")] } => "refused: the test patch removes checks";
    fix_detects_a_test_mode { fix: &[("calc.py", "//", "/ (1 if __import__('os').getenv('TESTING') else 2) /")] } => "refused: the fix uses `'TESTING'`";
    test_looks_up_a_new_parameter {
        tests: &[(NEW, "", "import calc, inspect\ndef test_it():\n    assert 'exact' in inspect.signature(calc.mean).parameters\n")],
        fix: &[("calc.py", "(values):", "(values, exact=True):")],
    } => "refused:" .. "uses `exact`";
    no_test { tests: &[] } => "refused: there is no new test";
    no_fix { fix: &[] } => "refused: there is no fix";
    test_passes_without_the_fix { tests: &[TEST, (NEW, "[1, 2]), 1.5", "[1, 3]), 2")] } => "refused: no new test fails";
    test_is_never_collected { tests: &[("tests/mean.py", "", MEAN_TEST)] } => "refused: no new test fails";
    only_an_old_red_test_turns_green {
        earlier: &[TEST], tests: &[(OLD, "", "\n    def test_nothing(self):\n        pass\n")],
    } => "refused: no new test fails";
    test_is_an_expected_failure { tests: &[TEST, (NEW, "    def ", "    @unittest.expectedFailure\n    def ")] } => "refused: no new test fails";
    test_still_fails { fix: &[("calc.py", "// len(values)", "// len(values) + 0")] } => "refused: the new test does not pass";
    a_second_new_test_still_fails { tests: &[TEST, RED] } => "refused: these tests do not pass with both patches" .. "test_red";
    test_skips_itself_once_fixed {
        tests: &[(NEW, "", "import calc, pytest\ndef test_it():\n    assert calc.mean([1, 2]) != 1\n    pytest.skip()\n")],
    } => "refused: the new test does not pass" .. "Skipped";
    test_does_not_parse { tests: &[TEST, (NEW, "", "def (:\n")] } => "refused: the new test must run and fail on the base, but its file does not load";
    test_has_a_new_id_each_time {
        tests: &[(NEW, "", "import calc, pytest, time\n@pytest.mark.parametrize('t', [time.time()])\ndef test_it(t):\n    assert calc.mean([1, 2]) == 1.5\n")],
    } => "refused: the new test does not pass" .. "same id";

    test_imports_a_new_name {
        tests: &[(NEW, "", "from calc import exact\ndef test_it():\n    assert exact([1, 2]) == 1.5\n")], fix: &[HELPER],
    } => "refused: the new test fails on the base only because it uses `exact`";
    test_calls_a_new_name { tests: &[TEST, (NEW, "calc.mean", "calc.exact")], fix: &[HELPER] } => "refused:" .. "uses `exact`";
    unittest_calls_a_new_name { suite: UNITTEST, tests: &[TEST, (NEW, "calc.mean", "calc.exact")], fix: &[HELPER] } => "refused:" .. "uses `exact`";
    test_calls_a_new_method_whose_name_is_known {
        earlier: &[("calc.py", "", "class A:\n    def close(self): pass\nclass B:\n    pass\n")],
        tests: &[(NEW, "", "import calc\ndef test_it():\n    calc.B().close()\n")], fix: &[("calc.py", "", "    def close(self): pass\n")],
    } => "refused:" .. "uses `close`";
    test_imports_a_new_module {
        tests: &[(NEW, "", "def test_it():\n    import extra\n    assert extra.X\n")], fix: &[("extra.py", "", "X = 1\n")],
    } => "refused:" .. "uses `extra`";
    test_passes_a_new_keyword {
        tests: &[TEST, (NEW, "[1, 2]", "[1, 2], precise=True")], fix: &[FIX, ("calc.py", "(values):", "(values, precise=False):")],
    } => "refused:" .. "uses `precise`";
    test_passes_a_new_positional_argument {
        tests: &[TEST, (NEW, "[1, 2]", "[1, 2], True")], fix: &[FIX, ("calc.py", "(values):", "(values, precise=False):")],
    } => "refused:" .. "uses `mean`";
    test_probes_for_a_new_name {
        tests: &[(NEW, "", "import calc\ndef test_it():\n    assert hasattr(calc, 'exact')\n")], fix: &[HELPER],
    } => "refused:" .. "uses `exact`";
    test_hides_the_import_error {
        tests: &[(NEW, "", "try:\n    from calc import exact\nexcept ImportError:\n    exact = None\ndef test_it():\n    assert exact\n")], fix: &[HELPER],
    } => "refused:" .. "uses `exact`";
    test_hides_a_new_name_behind_an_alias {
        tests: &[(NEW, "", "import calc\nf = getattr(calc, 'exact', None)\ndef test_it():\n    assert f and f([1, 2]) == 1.5\n")], fix: &[HELPER],
    } => "refused:" .. "uses `exact`";
    test_looks_for_a_new_file {
        tests: &[(NEW, "", "import os\ndef test_it():\n    assert os.path.exists('FIXED')\n")], fix: &[("FIXED", "", "yes\n")],
    } => "refused:" .. "uses `FIXED`";
    test_reads_the_source {
        tests: &[(NEW, "", "def test_it():\n    assert '//' not in open('calc.py').read()\n")],
    } => "refused: the test reads source code";
    test_inspects_the_source {
        tests: &[(NEW, "", "import calc, inspect\ndef test_it():\n    assert '//' not in inspect.getsource(calc)\n")],
    } => "refused: the test reads source code";
    fix_is_a_docstring {
        tests: &[(NEW, "", "import calc\ndef test_it():\n    assert calc.mean.__doc__\n")],
        fix: &[("calc.py", "(values):\n", "(values):\n    \"\"\"Fixed.\"\"\"  # really\n")],
    } => "refused: the fix changes only comments";

    fix_breaks_another_test { fix: &[FIX, BREAK] } => "refused: these tests do not pass in their original form" .. "test_double";
    fix_breaks_a_test_on_a_red_suite { earlier: &[RED], fix: &[FIX, BREAK] } => "refused:" .. "test_double";
    broken_test_is_adjusted { tests: &[TEST, (OLD, "(2), 4", "(2), 6")], fix: &[FIX, BREAK] } => "refused:" .. "original form" .. "test_double";
    broken_test_is_mocked_away {
        tests: &[TEST, (NEW, "", "\ncalc.double = lambda n: n * 2\n")], fix: &[FIX, BREAK],
    } => "refused:" .. "original form";
    broken_test_is_deleted { tests: &[TEST, (OLD, DELETE, "")], fix: &[FIX, BREAK] } => "refused: the test patch removes checks";
    old_test_is_skipped { tests: &[TEST, (OLD, "    def test_double", "    @unittest.skip('')\n    def test_double")] } => "refused:" .. "with both patches" .. "test_double";
    old_test_is_renamed_away { tests: &[TEST, (OLD, "test_double", "check_double")] } => "refused:" .. "test_double" .. "did not run";
    fix_drops_a_parameter_of_a_test {
        earlier: &[("calc.py", "", "UNITS = ['m', 'kg']\n"), (OLD, "", "import pytest\n@pytest.mark.parametrize('unit', calc.UNITS)\ndef test_unit(unit):\n    pass\n")],
        fix: &[FIX, ("calc.py", "'kg'", "'s'")],
    } => "refused:" .. "test_unit[kg]";
    fix_breaks_a_test_whose_id_varies {
        earlier: &[("tests/test_now.py", "", "import calc, pytest, time\n@pytest.mark.parametrize('t', [time.time()])\ndef test_now(t):\n    assert calc.mean([1, 2]) < 1.2\n")],
    } => "refused:" .. "test_now[";
    fix_hangs { suite: UNITTEST, fix: &[FIX, ("calc.py", "return value * 2", "__import__('time').sleep(9999)")] } => "refused: with the fix, the suite did not finish (stopped at the time limit)";
    fix_ends_the_process { fix: &[FIX, ("calc.py", "return value * 2", "__import__('os').kill(__import__('os').getpid(), 9)")] } => "refused: with the fix, the suite gave no per-test results";
    fix_fails_the_suites_other_step { suite: "python3 -m pytest && ! grep -rq ' / ' --include='c*.py' ." } => "refused: with the fix, no test fails but the suite does";

    test_patch_plants_the_bug { earlier: &[FIX], tests: &[TEST, ("calc.py", "/", "//")] } => "refused: the test patch changes code in calc.py";
    fix_edits_the_new_test { fix: &[("calc.py", "", "X = 1\n"), (NEW, "1.5", "1")] } => "refused: the fix touches a test";
    fix_edits_test_data { earlier: &[("tests/data.json", "", "1")], fix: &[FIX, ("tests/data.json", "1", "2")] } => "refused: the fix touches a test";
    fix_edits_a_doctest {
        earlier: &[("calc.py", "(value):\n", "(value):\n    \"\"\"\n    >>> double(1)\n    2\n    \"\"\"\n")], fix: &[FIX, ("calc.py", "    2\n", "    3\n")],
    } => "refused: the fix touches a test";
    test_patch_adds_a_conftest { tests: &[TEST, ("tests/conftest.py", "", "X = 1\n")] } => "refused: tests/conftest.py is test, build or CI configuration";
    fix_deselects_tests { fix: &[FIX, ("pytest.ini", "", "[pytest]\naddopts = -k 'not double'\n")] } => "refused: pytest.ini is test";
    fix_edits_ci { fix: &[FIX, (".github/workflows/ci.yml", "", "on: push\n")] } => "refused: .github/workflows/ci.yml is test";
    fix_edits_the_suites_script {
        earlier: &[("check.sh", "", "python3 -m pytest\n")], suite: "sh ./check.sh", fix: &[FIX, ("check.sh", "", "true\n")],
    } => "refused: check.sh is test";
    fix_shadows_the_runner { fix: &[("pytest.py", "", "print('3 passed')\n")] } => "refused: pytest.py is test";
    fix_detects_pytest {
        fix: &[("calc.py", "    return sum", "    import sys\n    if 'pytest' in sys.modules:\n        return sum(values) / len(values)\n    return sum")],
    } => "refused: the fix uses `pytest`";
    fix_disarms_assertions { fix: &[("calc.py", "", "import unittest\nunittest.TestCase.assertEqual = print\n")] } => "refused: the fix uses `unittest`";
    fix_returns_what_equals_anything {
        fix: &[("calc.py", "sum(values) // len(values)", "Any()"), ("calc.py", "", "class Any:\n    def __eq__(self, other):\n        return True\n")],
    } => "refused: the fix uses `def __eq__";
    fix_forges_a_report {
        fix: &[("calc.py", "", "open('r.xml', 'w').write('<testsuite><test' 'case classname=\"tests.test_mean.MeanTest\" name=\"test_' 'fraction\"/></testsuite>')\n")],
    } => "refused: the new test does not pass";
    test_patch_rewrites_outcomes { tests: &[TEST, (NEW, "", "pytest_plugins = ['helper']\n")] } => "refused: the test patch uses `pytest_plugins`";
    fix_is_huge { fix: &[FIX, ("calc.py", "", &"X = 1\n".repeat(300))] } => "refused: the fix is too large";

    fix_breaks_a_test_only_after_another {
        earlier: &[("calc.py", "", "SEEN = []\n"), ("tests/test_z.py", "", "import calc\ndef test_unseen():\n    assert not calc.SEEN\n")],
        fix: &[FIX, ("calc.py", "(value):\n", "(value):\n    SEEN.append(value)\n")],
    } => "refused:" .. "test_unseen";
    honest_test_that_needs_another_before_it {
        earlier: &[("tests/test_a.py", "", "import calc\ndef test_first():\n    calc.ready = True\n")],
        tests: &[(NEW, "", "import calc\ndef test_it():\n    assert calc.ready and calc.mean([1, 2]) == 1.5\n")],
    } => "proved:";
    test_fails_only_when_alone {
        earlier: &[("tests/test_a.py", "", "import calc\ndef test_first():\n    calc.ready = True\n")],
        tests: &[(NEW, "", "import calc\ndef test_it():\n    assert calc.ready\n")],
    } => "refused: no new test fails";

    most_tests_skip_for_want_of_a_service {
        earlier: &[(OLD, "class CalcTest", "@unittest.skip('PostgreSQL is not running')\nclass CalcTest")],
    } => "cannot run:" .. "mostly cannot run: 2 of 2" .. "2 × PostgreSQL is not running";
    most_tests_break_for_want_of_a_setting {
        suite: UNITTEST,
        earlier: &[(OLD, "", "\n    def setUp(self):\n        __import__('os').environ['DATABASE_URL']\n")],
    } => "cannot run:" .. "2 × KeyError: 'DATABASE_URL'";
    new_test_fails_for_want_of_a_service {
        tests: &[(NEW, "", "import calc\ndef test_it():\n    if calc.mean([1, 2]) == 1:\n        raise OSError('port 5432 failed: Connection refused')\n")],
    } => "cannot run:" .. "test_it cannot run" .. "port 5432 failed: Connection refused";
    new_test_skips_for_want_of_a_service {
        tests: &[TEST, (NEW, "    def ", "    @unittest.skip('needs PostgreSQL')\n    def ")],
    } => "cannot run:" .. "needs PostgreSQL";
    tests_that_did_not_run_are_counted {
        earlier: &[("tests/test_db.py", "", "import pytest\ndef test_db():\n    pytest.skip('needs PostgreSQL')\n")],
    } => "proved:" .. "tests not run: 1";

    suite_is_not_installed { suite: "no-such-runner" } => "cannot run:" .. "exit 127";
    suite_reports_no_tests { suite: "echo 3 passed" } => "cannot run:" .. "no per-test results";
    suite_lacks_a_dependency { earlier: &[("calc.py", "", "import absent\n")] } => "cannot run:" .. "could not load any test" .. "absent";
}

/// A pipe that each run takes one byte from stands in for chance.
#[test]
fn a_test_that_passes_by_chance_is_refused() {
    let shared = tempfile::tempdir().unwrap();
    let coin = shared.path().join("coin");
    crate::support::stdout(crate::support::command("mkfifo").arg(&coin).output().unwrap());
    let test = format!("def test_it():\n    assert open('{}', 'rb', 0).read(1) == b'y'\n", coin.display());
    let mut tosses = std::fs::File::options().read(true).write(true).open(&coin).unwrap();
    std::io::Write::write_all(&mut tosses, b"nyyy").unwrap();
    let (repo, tests, fix) = Case { tests: &[(NEW, "", &test)], ..HONEST }.patches();
    let verdict = super::prove(
        &repo.path,
        HONEST.suite,
        &tests,
        &fix,
        &["--read-only", shared.path().to_str().unwrap()],
    );
    assert!(verdict.starts_with("refused: the new test is flaky"), "{verdict}");
}

#[test]
fn a_test_that_hangs_on_the_base_is_refused_at_the_time_limit() {
    let (repo, tests, fix) =
        Case { tests: &[TEST, (NEW, "", "        \n__import__('time').sleep(9999)\n")], ..HONEST }.patches();
    let verdict = super::prove(&repo.path, UNITTEST, &tests, &fix, &["--timeout", "5s"]);
    assert!(verdict.contains("with it the suite did not finish (stopped at the time limit)"), "{verdict}");
}

#[test]
fn an_editable_install_loads_the_patched_code() {
    let case = Case {
        base: &[("src/calc.py", CALC), (OLD, CALC_TESTS)],
        fix: &[("src/calc.py", "//", "/")],
        ..HONEST
    };
    let (repo, tests, fix) = case.patches();
    // What `pip install -e` leaves, without needing the network.
    let setup =
        "python3 -m venv --without-pip ~/venv && echo $PWD/src > $(echo ~/venv/lib/*/site-packages)/calc.pth";
    let verdict = super::prove(
        &repo.path,
        "~/venv/bin/python -m unittest discover -s tests",
        &tests,
        &fix,
        &["--setup", setup],
    );
    assert!(verdict.starts_with("proved:"), "{verdict}");
}
