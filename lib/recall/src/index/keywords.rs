//! BM25.

use std::collections::{BTreeMap, HashMap};

use super::words;
use crate::Text;

/// How soon a repeated word stops counting in a document, and how much its length counts against it.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// The same as `K1`, for a query. Whole reports are queries, and what they repeat is what they are about.
const K3: f32 = 8.0;
const TITLE_WEIGHT: f32 = 3.0;

#[derive(Default)]
pub struct Keywords {
    /// For each word, the slots that hold it, in order, and how often.
    postings: HashMap<Box<str>, Vec<(u32, f32)>>,
    /// By slot: its distinct words, each followed by a space.
    words: Vec<Box<str>>,
    lengths: Vec<f32>,
    total_length: f64,
    count: usize,
}

impl Keywords {
    /// The slot must be free.
    pub fn add(&mut self, slot: usize, text: &Text) {
        let (mut words, mut length) = (String::new(), 0.0);
        for (word, count) in counts(text) {
            length += count;
            words.extend([&word, " "]);
            let postings = self.postings.entry(word.into()).or_default();
            postings.insert(position(postings, slot), (slot as u32, count));
        }
        self.words.resize_with(self.words.len().max(slot + 1), Box::default);
        self.lengths.resize(self.words.len(), 0.0);
        (self.words[slot], self.lengths[slot]) = (words.into(), length);
        self.total_length += f64::from(length);
        self.count += 1;
    }

    pub fn remove(&mut self, slot: usize) {
        for word in std::mem::take(&mut self.words[slot]).split_terminator(' ') {
            if let Some(postings) = self.postings.get_mut(word) {
                postings.remove(position(postings, slot));
                if postings.is_empty() {
                    self.postings.remove(word);
                }
            }
        }
        self.total_length -= f64::from(std::mem::take(&mut self.lengths[slot]));
        self.count -= 1;
    }

    /// By slot.
    pub fn scores(&self, query: &Text) -> Vec<f32> {
        let mut asked = counts(query);
        if !asked.keys().all(|word| words::is_filler(word)) {
            asked.retain(|word, _| !words::is_filler(word));
        }
        let (mut scores, average) = (vec![0.0; self.lengths.len()], self.average_length());
        for (word, asked) in asked {
            let Some(postings) = self.postings.get(word.as_str()) else { continue };
            let weight = self.rarity(postings.len()) * (K1 + 1.0) * (K3 + 1.0) * asked / (asked + K3);
            for &(slot, count) in postings {
                let damping = K1 * (1.0 - B + B * self.lengths[slot as usize] / average);
                scores[slot as usize] += weight * count / (count + damping);
            }
        }
        scores
    }

    /// A slot for each telling word of the query that at most `most_holders` documents hold.
    pub fn rare_holders(&self, query: &Text, most_holders: usize) -> impl Iterator<Item = usize> {
        let telling = counts(query).into_keys().filter(|word| words::is_telling(word));
        let postings = telling.filter_map(|word| self.postings.get(word.as_str()));
        postings
            .filter(move |holders| holders.len() <= most_holders)
            .flatten()
            .map(|&(slot, _)| slot as usize)
    }

    /// What one word scores, if this many documents hold it.
    pub fn rarity(&self, holders: usize) -> f32 {
        ((self.count as f32 + 1.0) / (holders as f32 + 0.5)).ln()
    }

    pub fn relative_length(&self, slot: usize) -> f32 {
        (self.lengths[slot] + 1.0) / (self.average_length() + 1.0)
    }

    fn average_length(&self) -> f32 {
        self.total_length as f32 / self.count as f32
    }

    #[cfg(test)]
    pub fn distinct_words(&self) -> usize {
        self.postings.len()
    }
}

fn position(postings: &[(u32, f32)], slot: usize) -> usize {
    postings.partition_point(|&(other, _)| (other as usize) < slot)
}

/// In order, so that scores add up the same way every time.
fn counts(text: &Text) -> BTreeMap<String, f32> {
    let mut counts = BTreeMap::new();
    for (part, weight) in [(&text.title, TITLE_WEIGHT), (&text.body, 1.0), (&text.author, 1.0)] {
        for word in words::of(part) {
            let weight = if words::is_character(&word) { weight / 2.0 } else { weight };
            *counts.entry(word).or_default() += weight;
        }
    }
    counts
}
