use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use protocol::Time;

use super::*;

fn text(text: &str) -> Text {
    let (title, body) = text.split_once('\n').unwrap_or(("", text));
    Text { title: title.into(), ..Text::plain(body) }
}

fn index(documents: &[&str]) -> Index<usize> {
    let mut index = Index::default();
    documents.iter().enumerate().for_each(|(key, document)| index.add(key, &text(document)));
    index
}

fn found(index: &Index<usize>, query: &str, vector: Option<[i8; 3]>) -> Vec<usize> {
    let vector = vector.map(|values| Vector(values.into()));
    index.search(&text(query), vector.as_ref(), 10, |_| true).into_iter().copied().collect()
}

fn check(documents: &[&str], query: &str) -> Vec<usize> {
    found(&index(documents), query, None)
}

fn conversation() -> Index<usize> {
    let mut index = index(&[
        "good morning",
        "where do releases go?",
        "to the blue bucket",
        "lunch at noon",
        "fine by me",
    ]);
    (1..5).for_each(|key| index.follow(&key, &(key - 1)));
    index
}

#[test]
fn chinese_english_and_identifiers_are_found() {
    let documents =
        ["导出报表时崩溃", "登录页面很慢", "NullPointerException in exportCsv", "the login is slow"];
    assert_eq!(check(&documents, "报表导不出来"), [0]);
    assert_eq!(check(&documents, "为什么这么慢"), [1]);
    assert_eq!(check(&documents, "exporting gives a null pointer"), [2]);
    assert_eq!(check(&documents, "ＬＯＧＩＮ页面很慢"), [1, 3]);
    assert_eq!(check(&documents, "…"), [0; 0]);
}

#[test]
fn filler_counts_only_where_there_is_nothing_else() {
    assert_eq!(check(&["what is it", "a refund"], "what is the refund"), [1]);
    assert_eq!(check(&["what is it", "a refund"], "what is"), [0]);
}

#[test]
fn a_title_weighs_more() {
    assert_eq!(check(&["login\nexport", "export\nlogin"], "export"), [1, 0]);
}

#[test]
fn meaning_finds_what_shares_no_word_and_a_rare_word_still_wins() {
    let mut index = index(&["导出崩溃", "slow login", "wrong total", "E4711 again", "E99 has no vector yet"]);
    for (key, values) in [[100, 10, 0], [0, 100, 0], [0, 0, 100], [40, 60, 60]].into_iter().enumerate() {
        index.set_vector(&key, &Vector(values.into()));
    }
    assert_eq!(found(&index, "export crashes", Some([127, 0, 0]))[0], 0);
    assert_eq!(found(&index, "4711", Some([70, 60, 50]))[0], 3);
    assert_eq!(found(&index, "99", Some([127, 0, 0]))[0], 4);
    assert_eq!(
        index.search(&text("login"), Some(&Vector(vec![1; 8])), 10, |_| true),
        [&1],
        "another model's"
    );
}

#[test]
fn an_answer_is_found_through_its_question_unless_that_is_hidden_or_gone() {
    let mut index = conversation();
    assert_eq!(found(&index, "release", None), [1, 2, 0]);
    assert!(index.search(&text("release"), None, 10, |key| *key != 1).is_empty());
    index.remove(&2);
    assert_eq!(found(&index, "release", None), [1, 3, 0]);
    index.remove(&1);
    assert_eq!(found(&index, "release", None), [0; 0]);
}

#[test]
fn the_author_and_the_date_that_a_query_names_come_first() {
    let mut index = Index::default();
    for (key, (author, month)) in
        [("Ana Lima", 0), ("王伟", 0), ("Ana Lima", 2), ("王伟", 2)].into_iter().enumerate()
    {
        index.add(key, &Text::said(author, Time((month * 31 + 15) * 86_400_000), "deployed"));
    }
    assert_eq!(found(&index, "what did Ana deploy in March?", None)[0], 2);
    assert_eq!(found(&index, "王伟1月做了什么", None)[0], 1);
    assert_eq!(found(&index, "in March", None).len(), 2);
}

#[test]
fn one_document_is_found_among_a_hundred_thousand() {
    let mut index = Index::default();
    (0..100_000).for_each(|key| index.add(key, &text(&format!("bug {key}"))));
    assert_eq!(index.search(&text("bug 4711"), None, 2, |key| *key > 0), [&4711, &1]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn changes_leave_no_trace(
        changes in prop::collection::vec(
            (0..6_usize, prop::option::of(("[bcB导出İ_ .1?\n]{0,12}|\\PC{0,12}", "[bc]?", any::<Option<[i8; 3]>>()))),
            0..30,
        ),
        query in "[bc导出 ]{0,12}",
        vector: Option<[i8; 3]>,
    ) {
        let put = |index: &mut Index<usize>, key, (body, author, values): &(String, String, Option<[i8; 3]>)| {
            index.add(key, &Text { author: author.clone(), ..text(body) });
            values.iter().for_each(|values| index.set_vector(&key, &Vector(values.to_vec())));
        };
        let (mut changed, mut fresh, mut left) = (Index::default(), Index::default(), BTreeMap::new());
        for (key, document) in changes {
            match &document {
                Some(document) => put(&mut changed, key, document),
                None => changed.remove(&key),
            }
            left.insert(key, document);
        }
        for (key, document) in left {
            document.iter().for_each(|document| put(&mut fresh, key, document));
        }
        let held = |index: &Index<usize>| (index.documents.keywords.distinct_words(), index.documents.authors.len());
        prop_assert_eq!(held(&changed), held(&fresh));
        prop_assert_eq!(found(&changed, &query, vector), found(&fresh, &query, vector));
    }

    #[test]
    fn neighbours_stay_each_others(changes in prop::collection::vec((0..5_usize, prop::option::of(0..5_usize)), 0..20)) {
        let mut index = conversation();
        for (key, previous) in changes {
            match previous {
                Some(previous) => index.follow(&key, &previous),
                None => index.add(key, &text("anew")),
            }
            let settings = &index.documents.settings;
            for (setting, slot) in settings.iter().zip(0..) {
                prop_assert!(setting.after.is_none_or(|after| settings[after as usize].before == Some(slot)));
                prop_assert!(setting.before.is_none_or(|before| settings[before as usize].after == Some(slot)));
            }
        }
    }
}
