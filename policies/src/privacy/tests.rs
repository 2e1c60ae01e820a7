use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use protocol::{Reproduction, digest};

use super::*;

fn file(path: &str, before: Option<&str>, after: &str) -> Change {
    let blob = |text: &str| Blob::from(text.to_owned());
    Change { path: path.to_owned(), before: before.map(blob), after: Some(blob(after)), executable: false }
}

fn thread(author: &str, said: &str) -> Read {
    Read { authors: vec![author.to_owned()], texts: vec![said.to_owned()], ..Read::default() }
}

fn check(read: &Read, added: &str) -> String {
    let reasons = reasons(&leaks(&[file("t.py", None, added)], &Proof::default(), read));
    reasons.join("; ").replace("t.py holds ", "").replace(" from a private thread", "")
}

#[test]
fn details_are_found_however_they_are_spelled() {
    for (author, said, added, reason) in [
        ("alice.wong", "it is off", "# for Alice Wong", "a name"),
        ("max", "it is off", "# reported by max", "a name"),
        ("ou_1", "BigCorp says it is off", "def test_bigcorp_mean():", "a name"),
        ("ou_1", "our customer Nordwind Reisen is cross", "class NordwindReisenTest:", "a name"),
        ("ou_1", "客户张伟明反馈平均值不对", "# 张伟明的例子", "a name"),
        ("ou_1", "问下王经理", "name = '王经理'", "a name"),
        ("ou_1", "fails for `jo@shop.test`", "login('JO@shop.test')", "a mail address"),
        ("ou_1", "电话138 0013 8001打不通", "call('+8613800138001')", "a phone number"),
        ("ou_1", "ring (415) 555-0142", "n = 4155550142", "a phone number"),
        ("ou_1", "身份证11010519491231002X", "check('11010519491231002x')", "an identity or card number"),
        ("ou_1", "寄到中山路 18 号", "to = '中山路18号'", "an address or link"),
        (
            "ou_1",
            "see https://wiki.shop.test/incidents/42",
            "# wiki.shop.test/incidents/42",
            "an address or link",
        ),
    ] {
        assert_eq!(check(&thread(author, said), added), reason, "{said}");
    }
}

#[test]
fn long_quotes_are_found_across_lines_and_small_changes() {
    let english = thread(
        "dev",
        "fyi we will lose the renewal next month unless the quarterly averages are right by then",
    );
    let wrapped = "# We will lose the renewal next\n# week unless the quarterly averages are right.";
    assert_eq!(check(&english, wrapped), "a long quote");
    assert_eq!(check(&english, "# The quarterly averages are right."), "");
    let chinese = thread("dev", "下个月续约之前，季度平均值如果还算不对，这单就丢了");
    assert_eq!(check(&chinese, "# 续约之前季度平均值如果\n# 还算不对, 这单就丢了"), "a long quote");
    assert_eq!(check(&chinese, "# 季度平均值"), "");
}

#[test]
fn a_bugs_input_its_error_and_ordinary_words_are_no_leak() {
    let query = "select name, total from orders where total is not null order by name desc limit ten";
    let error =
        "TypeError: int() argument must be a string, a bytes-like object or a real number, not 'NoneType'";
    let numbers = "mean([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14])";
    for (author, said, added) in [
        ("dev", "Test says it is off on Safari since Monday", "def test_dev_safari_monday(): Test"),
        ("max", "it is off", "top = max(values)"),
        ("test@example.com", "try ana@example.com", "login('ana@example.com', 'test@example.com')"),
        ("dev", &format!("this breaks: `{query}`"), query),
        ("dev", &format!("I get\n{error}"), error),
        ("dev", numbers, numbers),
        ("dev", "at 1798889620000 or 1798889620 on 2027-01-02", "[1798889620000, 1798889620, '2027-01-02']"),
        ("dev", "it is off", "author = 'jo@shop.test'"),
    ] {
        assert_eq!(check(&thread(author, said), added), "", "{said}");
    }
}

#[test]
fn what_the_repository_holds_is_no_leak() {
    let message = "cannot take the mean of an empty list, so pass at least one value";
    let added = format!("# BigCorp\nraises('{message}')\napi_key = '{}'", digest("a"));
    let mut read = thread("dev", &format!("BigCorp says it prints {message}"));
    assert_eq!(check(&read, &added), "a name; a long quote; what looks like a credential");
    read.known = format!("import bigcorp\nfail(\"{message}\")\n{}", digest("a"));
    assert_eq!(check(&read, &added), "");
}

#[test]
fn names_of_files_attachments_and_test_output_count_and_no_reason_repeats_them() {
    let picture = "\0\u{1}".repeat(SMALL_INPUT);
    let read = Read { files: vec![picture.clone().into()], ..thread("dev", "BigCorp says so") };
    let failure = Reproduction { test: "test_mean".to_owned(), failure: "'BigCorp' != ''".to_owned() };
    let proof = Proof { reproductions: vec![failure], ..Proof::default() };
    assert_eq!(
        reasons(&leaks(&[file("tests/bigcorp.png", None, &picture)], &proof, &read)),
        [
            "a file's name holds a name from a private thread",
            "a file holds an attachment from a private thread",
            "the tests' output holds a name from a private thread"
        ]
    );
}

#[test]
fn only_a_new_marker_is_a_written_mask() {
    assert!(writes_marker(&file("a", Some("KEY = ''"), "KEY = '[secret]'")));
    assert!(!writes_marker(&file("a", Some("log('[secret]')"), "log('[secret]')\nvault[secret]")));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn a_sentence_is_found_in_any_wrapping_and_cleared_by_its_clues(
        words in prop::collection::vec("[a-m]{2,8}", 10..30), gap in "( |_|, |\r\n# |\\\\n)", noise in "\\PC{0,40}"
    ) {
        let mut read = thread(&noise, &format!("{}\n{noise}", words.join(" ")));
        let wrapped = format!("{noise}\n{}", words.join(&gap));
        prop_assert!(check(&read, &wrapped).contains("a long quote"));
        let line = words.join(" ");
        let found = leaks(&[file("t.py", None, &line)], &Proof::default(), &read);
        prop_assert!(found.iter().flat_map(|leak| &leak.clues).all(|clue| line.contains(clue)));
        read.known = line.clone();
        prop_assert_eq!(check(&read, &line), "");
    }
}
