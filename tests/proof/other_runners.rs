use super::{Case, Edit, cases};

const GO: Case = Case {
    base: &[
        ("go.mod", "module calc\n\ngo 1.18\n"),
        (
            "calc.go",
            "package calc\n\nfunc Half(n int) float64 { return float64(n / 2) }\n\nfunc Double(n int) int { return n * 2 }\n",
        ),
        (
            "calc_test.go",
            "package calc\n\nimport \"testing\"\n\nfunc TestDouble(t *testing.T) {\n\tif Double(2) != 4 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n",
        ),
    ],
    earlier: &[],
    suite: "go test -vet=off ./...",
    tests: &[(
        "calc_test.go",
        "",
        "\nfunc TestHalf(t *testing.T) {\n\tt.Run(\"odd\", func(t *testing.T) {\n\t\tif Half(1) != 0.5 {\n\t\t\tt.Fatal(\"wrong\")\n\t\t}\n\t})\n}\n",
    )],
    fix: &[("calc.go", "(n / 2)", "(n) / 2")],
};

cases! { GO;
    go_honest {} => "proved:" .. "calc::TestHalf/odd";
    go_runs_only_the_named_tests {
        suite: "TOMTE_ONLY_TESTS=TestHalf go test -vet=off ./...",
    } => "proved:" .. "calc::TestHalf/odd" .. "with the fix:  2 passed";
    go_runs_only_the_named_files {
        suite: "TOMTE_ONLY_FILES=$PWD/calc_test.go go test -vet=off ./...",
        earlier: &[("red_test.go", "", "package calc\n\nimport \"testing\"\n\nfunc TestRed(t *testing.T) { t.Fail() }\n")],
    } => "proved:" .. "with the fix:  3 passed, 0 failed";
    go_test_calls_a_new_function {
        tests: &[GO.tests[0], ("calc_test.go", "Half(1)", "Exact(1)")], fix: &[("calc.go", "", "\nfunc Exact(n int) float64 { return 0.5 }\n")],
    } => "refused:" .. "uses `Exact`";
}

pub const NODE: Case = Case {
    base: &[
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        ("calc.js", "exports.half = (n) => Math.floor(n / 2);\nexports.double = (n) => n * 2;\n"),
        (
            "test/calc.test.js",
            "const { test } = require('node:test');\nconst assert = require('assert');\nconst calc = require('../calc.js');\ntest('doubles', () => assert.equal(calc.double(2), 4));\n",
        ),
    ],
    earlier: &[],
    suite: "node --test",
    tests: &[(
        "test/calc.test.js",
        "",
        "test('halves \"odd\" <numbers>', () => assert.equal(calc.half(1), 0.5));\n",
    )],
    fix: &[("calc.js", "Math.floor(n / 2)", "n / 2")],
};

const RED_NAMESAKE: Edit = ("test/a.test.js", "", "require('node:test')('doubles', () => { throw 1 });\n");

cases! { NODE;
    node_honest {} => "proved:" .. "with the fix:  2 passed";
    node_tells_namesakes_apart_by_file {
        earlier: &[RED_NAMESAKE], fix: &[NODE.fix[0], ("calc.js", "* 2", "* 3")],
    } => "refused:" .. "test/calc.test.js::doubles";
    node_runs_only_the_named_files {
        earlier: &[RED_NAMESAKE], suite: "TOMTE_ONLY_FILES=$PWD/test/calc.test.js node --test",
    } => "proved:" .. "with the fix:  2 passed, 0 failed";
    node_fix_breaks_another_test { fix: &[NODE.fix[0], ("calc.js", "* 2", "* 3")] } => "refused:" .. "doubles";
    node_test_calls_a_new_function {
        tests: &[NODE.tests[0], ("test/calc.test.js", "calc.half", "calc.exact")], fix: &[("calc.js", "", "exports.exact = (n) => n / 2;\n")],
    } => "refused:" .. "uses `exact`";
    node_test_reads_a_new_constant {
        tests: &[("test/calc.test.js", "", "test('flag', () => assert.equal(calc.FIXED, true));\n")], fix: &[("calc.js", "", "exports.FIXED = true;\n")],
    } => "refused:" .. "uses `FIXED`";
}

cases! { super::rust::HONEST;
    cargo_runs_only_the_named_tests {
        suite: "TOMTE_ONLY_TESTS=$'keeps_fractions\\nsrc/lib.rs - mean' cargo test",
    } => "proved:" .. "calc src/lib.rs::tests::keeps_fractions" .. "with the fix:  1 passed";
}

const JUNIT: Case = Case {
    base: &[
        ("half.sh", "echo $(($1 / 3))\n"),
        ("tests/zero.sh", "[ $(sh half.sh 0) = 0 ]\n"),
        ("stale.xml", "<testsuite><testcase name='stale'/></testsuite>"),
        (
            "run",
            "echo '<testsuite>'\nfor t in tests/*; do echo \"<testcase name='$t'>$(sh $t || echo '<failure/>')</testcase>\"; done\necho '</testsuite>'\n",
        ),
    ],
    earlier: &[],
    suite: "sh run > report.xml",
    tests: &[("tests/four.sh", "", "[ $(sh half.sh 4) = 2 ]\n")],
    fix: &[("half.sh", "3", "2")],
};

cases! { JUNIT;
    any_runner_that_writes_junit {} => "proved:" .. "with the fix:  2 passed";
}
