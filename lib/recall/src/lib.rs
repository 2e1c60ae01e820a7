//! Search, in Chinese and English: BM25 over an index in memory.

mod embedder;
pub mod memory;
mod words;

pub use embedder::{Embedder, Settings};
pub use store::vectors::Vector;

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// How soon a repeated word stops counting in a document, and how much its length counts against it.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// The same as `K1`, for a query. Whole reports are queries, and what they repeat is what they are about.
const K3: f32 = 8.0;
const TITLE_WEIGHT: f32 = 3.0;

/// A document or a query.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    pub title: String,
    pub body: String,
    pub author: String,
    pub at: Option<protocol::Time>,
}

impl Text {
    pub fn plain(body: impl Into<String>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// A query that names the author or the date prefers it.
    pub fn said(author: impl Into<String>, at: protocol::Time, body: impl Into<String>) -> Self {
        Self { author: author.into(), at: Some(at), ..Self::plain(body) }
    }
}

pub struct Index<K> {
    slots: HashMap<K, usize>,
    documents: Vec<Option<Document<K>>>,
    free: Vec<usize>,
    /// For each word, the slots that hold it, in order, and how often.
    postings: HashMap<String, Vec<(u32, f32)>>,
    total_length: f64,
}

struct Document<K> {
    key: K,
    length: f32,
    /// Its distinct words, each followed by a space.
    words: String,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self {
            slots: HashMap::new(),
            documents: Vec::new(),
            free: Vec::new(),
            postings: HashMap::new(),
            total_length: 0.0,
        }
    }
}

impl<K: Clone + Ord + Hash> Index<K> {
    /// Replaces any document with the same key.
    pub fn add(&mut self, key: K, text: &Text) {
        self.remove(&key);
        let slot = self.free.pop().unwrap_or_else(|| {
            self.documents.push(None);
            self.documents.len() - 1
        });
        let mut document = Document { key: key.clone(), length: 0.0, words: String::new() };
        for (word, count) in counts(text) {
            document.length += count;
            document.words.extend([&word, " "]);
            let postings = self.postings.entry(word).or_default();
            postings.insert(position(postings, slot), (slot as u32, count));
        }
        self.total_length += f64::from(document.length);
        self.documents[slot] = Some(document);
        self.slots.insert(key, slot);
    }

    pub fn remove(&mut self, key: &K) {
        let Some(slot) = self.slots.remove(key) else { return };
        let Some(document) = self.documents[slot].take() else { return };
        for word in document.words.split_terminator(' ') {
            if let Some(postings) = self.postings.get_mut(word) {
                postings.remove(position(postings, slot));
                if postings.is_empty() {
                    self.postings.remove(word);
                }
            }
        }
        self.total_length -= f64::from(document.length);
        self.free.push(slot);
    }

    pub fn set_vector(&mut self, _key: &K, _vector: &Vector) {}

    pub fn has_vector(&self, _key: &K) -> bool {
        false
    }

    /// `key` is the next message after `previous` in one conversation.
    pub fn follow(&mut self, _key: &K, _previous: &K) {}

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The best `most` of the `allowed` documents that share a word with the query, best first.
    pub fn search(
        &self,
        query: &Text,
        _vector: Option<&Vector>,
        most: usize,
        allowed: impl Fn(&K) -> bool,
    ) -> Vec<&K> {
        let scored = self.scores(query).into_iter().zip(&self.documents).filter(|(score, _)| *score > 0.0);
        let mut hits: Vec<(f32, &K)> = scored
            .filter_map(|(score, document)| Some((score, &document.as_ref()?.key)))
            .filter(|(_, key)| allowed(key))
            .collect();
        let better = |a: &(f32, &K), b: &(f32, &K)| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(b.1));
        if hits.len() > most {
            hits.select_nth_unstable_by(most, better);
            hits.truncate(most);
        }
        hits.sort_unstable_by(better);
        hits.into_iter().map(|(_, key)| key).collect()
    }

    /// By slot.
    fn scores(&self, query: &Text) -> Vec<f32> {
        let all = self.slots.len() as f32;
        let average = self.total_length as f32 / all;
        let damping = |document: &Option<Document<K>>| {
            document.as_ref().map_or(K1, |document| K1 * (1.0 - B + B * document.length / average))
        };
        let dampings: Vec<f32> = self.documents.iter().map(damping).collect();
        let mut scores = vec![0.0; dampings.len()];
        for (word, asked) in counts(query) {
            let Some(postings) = self.postings.get(&word) else { continue };
            let rarity = ((all + 1.0) / (postings.len() as f32 + 0.5)).ln();
            let weight = rarity * asked / (asked + K3);
            for &(slot, count) in postings {
                scores[slot as usize] += weight * count / (count + dampings[slot as usize]);
            }
        }
        scores
    }
}

fn position(postings: &[(u32, f32)], slot: usize) -> usize {
    postings.partition_point(|&(other, _)| (other as usize) < slot)
}

/// In order, so that scores add up the same way every time.
fn counts(text: &Text) -> BTreeMap<String, f32> {
    let mut counts = BTreeMap::new();
    for (part, weight) in [(&text.title, TITLE_WEIGHT), (&text.body, 1.0)] {
        for word in words::of(part) {
            *counts.entry(word).or_default() += weight;
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn text(text: &str) -> Text {
        let (title, body) = text.split_once('\n').unwrap_or(("", text));
        Text { title: title.into(), body: body.into(), ..Text::default() }
    }

    fn check(documents: &[&str], query: &str) -> Vec<usize> {
        let mut index = Index::default();
        documents.iter().enumerate().for_each(|(key, document)| index.add(key, &text(document)));
        index.search(&text(query), None, 10, |_| true).into_iter().copied().collect()
    }

    #[test]
    fn chinese_english_and_identifiers_are_found() {
        let documents =
            ["导出报表时崩溃", "登录页面很慢", "NullPointerException in exportCsv", "the login is slow"];
        assert_eq!(check(&documents, "报表导不出来"), [0]);
        assert_eq!(check(&documents, "exporting gives a null pointer"), [2]);
        assert_eq!(check(&documents, "ＬＯＧＩＮ页面很慢"), [1, 3]);
        assert_eq!(check(&documents, "…"), [0; 0]);
    }

    #[test]
    fn a_title_weighs_more() {
        assert_eq!(check(&["login\nexport", "export\nlogin"], "export"), [1, 0]);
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
            changes in prop::collection::vec((0..6, prop::option::of("[abA导出İ_ .1\n]{0,12}|\\PC{0,12}")), 0..30),
            query in "[ab导出 ]{0,12}",
        ) {
            let (mut changed, mut fresh, mut left) = (Index::default(), Index::default(), BTreeMap::new());
            for (key, document) in changes {
                match &document {
                    Some(document) => changed.add(key, &text(document)),
                    None => changed.remove(&key),
                }
                left.insert(key, document);
            }
            for (key, document) in left {
                document.iter().for_each(|document| fresh.add(key, &text(document)));
            }
            prop_assert_eq!(changed.postings.len(), fresh.postings.len());
            prop_assert_eq!(changed.search(&text(&query), None, 3, |_| true), fresh.search(&text(&query), None, 3, |_| true));
        }
    }
}
