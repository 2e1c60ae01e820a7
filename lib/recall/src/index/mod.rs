//! One ranking from keywords, vectors and what was said around a message.

mod dates;
mod keywords;
mod meanings;
mod words;

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use self::dates::{Day, Period};
use self::keywords::Keywords;
use self::meanings::Meanings;
use crate::{Text, Vector};

// Scores are in standard deviations above the average document.

/// Where few documents match, their spread is tiny, and any shared word would outweigh all meaning.
const MOST_FOR_A_WORD: f32 = 6.0;
/// Nearness that differs by less is noise.
const LEAST_SPREAD: f32 = 0.02;
/// The shares that a message gets of the scores before it and after it, the nearest first.
const FROM_BEFORE: [f32; 2] = [0.3, 0.2];
const FROM_AFTER: [f32; 2] = [0.25, 0.15];
/// An answer leaves out what its question said.
const FROM_QUESTION: f32 = 0.6;
/// Stands in for a missing neighbour, so that a note on its own can compete with a conversation.
const USUAL_LIKENESS: f32 = 0.4;
const MOST_HOLDERS_OF_RARE: usize = 2;
const FOR_AUTHOR: f32 = 1.0;
const FOR_DATE: f32 = 2.5;
/// For the logarithm of a message's length, since "Thanks, Ana!" answers nothing.
const FOR_LENGTH: f32 = 0.6;

pub struct Index<K> {
    slots: HashMap<K, usize>,
    keys: Vec<Option<K>>,
    free: Vec<usize>,
    documents: Documents,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self { slots: HashMap::new(), keys: Vec::new(), free: Vec::new(), documents: Documents::default() }
    }
}

impl<K: Clone + Ord + Hash> Index<K> {
    /// Replaces any document with the same key, with its vector and its place in a conversation.
    pub fn add(&mut self, key: K, text: &Text) {
        self.remove(&key);
        let slot = self.free.pop().unwrap_or_else(|| {
            self.keys.push(None);
            self.keys.len() - 1
        });
        self.documents.add(slot, text);
        self.keys[slot] = Some(key.clone());
        self.slots.insert(key, slot);
    }

    pub fn set_vector(&mut self, key: &K, vector: &Vector) {
        if let Some(&slot) = self.slots.get(key) {
            self.documents.meanings.set(slot, vector);
        }
    }

    pub fn has_vector(&self, key: &K) -> bool {
        self.slots.get(key).is_some_and(|&slot| self.documents.meanings.has(slot))
    }

    /// `key` is the next message after `previous` in one conversation.
    pub fn follow(&mut self, key: &K, previous: &K) {
        if let Some((&slot, &previous)) = self.slots.get(key).zip(self.slots.get(previous)) {
            self.documents.link(previous, slot);
        }
    }

    /// Its neighbours become each other's.
    pub fn remove(&mut self, key: &K) {
        let Some(slot) = self.slots.remove(key) else { return };
        self.documents.remove(slot);
        self.keys[slot] = None;
        self.free.push(slot);
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The best `most` of the `allowed` documents, best first. Without a vector, those are only the ones that
    /// match by a word or the date, and the messages beside them. What is not allowed lends nothing.
    pub fn search(
        &self,
        query: &Text,
        vector: Option<&Vector>,
        most: usize,
        allowed: impl Fn(&K) -> bool,
    ) -> Vec<&K> {
        self.search_with_odds(query, vector, most, |key| allowed(key).then_some(0.0))
    }

    /// The documents that share a word with the query which hardly any other has. Those with the most come first.
    pub fn by_rare_words(&self, query: &Text) -> Vec<&K> {
        let mut shared: HashMap<&K, usize> = HashMap::new();
        let slots = self.documents.keywords.rare_holders(query, MOST_HOLDERS_OF_RARE);
        for key in slots.filter_map(|slot| self.keys[slot].as_ref()) {
            *shared.entry(key).or_default() += 1;
        }
        let mut keys: Vec<&K> = shared.keys().copied().collect();
        keys.sort_unstable_by_key(|key| (std::cmp::Reverse(shared[key]), *key));
        keys
    }

    /// `odds` allows a document, and says what is added to its score, in standard deviations.
    pub fn search_with_odds(
        &self,
        query: &Text,
        vector: Option<&Vector>,
        most: usize,
        odds: impl Fn(&K) -> Option<f32>,
    ) -> Vec<&K> {
        let allowed =
            self.keys.iter().enumerate().filter_map(|(slot, key)| Some((slot, odds(key.as_ref()?)?)));
        let (slots, odds): (Vec<usize>, Vec<f32>) = allowed.unzip();
        let scored = self.documents.scores(query, vector, &slots).into_iter().zip(slots).zip(odds);
        let mut hits: Vec<(f32, &K)> = scored
            .filter_map(|((score, slot), odds)| Some((score? + odds, self.keys[slot].as_ref()?)))
            .collect();
        let better = |a: &(f32, &K), b: &(f32, &K)| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(b.1));
        if hits.len() > most {
            hits.select_nth_unstable_by(most, better);
            hits.truncate(most);
        }
        hits.sort_unstable_by(better);
        hits.into_iter().map(|(_, key)| key).collect()
    }
}

/// All by slot.
#[derive(Default)]
struct Documents {
    keywords: Keywords,
    meanings: Meanings,
    settings: Vec<Setting>,
    /// Shared, so that a query tests each author once and not each message.
    authors: HashSet<Arc<str>>,
}

/// Who said it, when, and between what.
#[derive(Clone, Default)]
struct Setting {
    /// The words of the name, with spaces between.
    author: Option<Arc<str>>,
    day: Option<Day>,
    asks: bool,
    before: Option<u32>,
    after: Option<u32>,
}

/// How a document's own text scores.
#[derive(Clone, Copy)]
struct Own {
    score: f32,
    is_match: bool,
}

impl Documents {
    fn add(&mut self, slot: usize, text: &Text) {
        self.keywords.add(slot, text);
        let name: Vec<_> =
            words::of(&text.author).into_iter().filter(|word| words::is_telling(word)).collect();
        let author = Some(Arc::<str>::from(name.join(" "))).filter(|name| !name.is_empty());
        let author = author.map(|name| self.authors.get(&name).cloned().unwrap_or(name));
        self.authors.extend(author.clone());
        self.settings.resize(self.settings.len().max(slot + 1), Setting::default());
        let (day, asks) = (text.at.map(Day::of), text.body.contains(['?', '？']));
        self.settings[slot] = Setting { author, day, asks, before: None, after: None };
    }

    fn remove(&mut self, slot: usize) {
        self.keywords.remove(slot);
        self.meanings.remove(slot);
        let Setting { author, before, after, .. } = std::mem::take(&mut self.settings[slot]);
        if let Some(name) = author.filter(|name| Arc::strong_count(name) == 2) {
            self.authors.remove(&name);
        }
        // In a ring of two, the one that is left must not become its own neighbour.
        let (to_before, to_after) = if before == after { (None, None) } else { (before, after) };
        before.into_iter().for_each(|before| self.settings[before as usize].after = to_after);
        after.into_iter().for_each(|after| self.settings[after as usize].before = to_before);
    }

    fn link(&mut self, first: usize, second: usize) {
        if first == second {
            return;
        }
        if let Some(former) = self.settings[first].after.take() {
            self.settings[former as usize].before = None;
        }
        if let Some(former) = self.settings[second].before.take() {
            self.settings[former as usize].after = None;
        }
        self.settings[first].after = Some(second as u32);
        self.settings[second].before = Some(first as u32);
    }

    /// For each of `slots`, unless nothing speaks for it.
    fn scores(&self, query: &Text, vector: Option<&Vector>, slots: &[usize]) -> Vec<Option<f32>> {
        let own = self.own_scores(query, vector, slots);
        let asked = format!("{} {}", query.title, query.body);
        let (named, periods) = (self.authors_in(&asked), Period::all_in(&asked));
        let score = |&slot: &usize| {
            let (setting, whole) = (&self.settings[slot], self.in_context(slot, &own)?);
            let is_named = |name: &Arc<str>| named.binary_search(&name.as_ptr()).is_ok();
            let author = if setting.author.as_ref().is_some_and(is_named) { FOR_AUTHOR } else { 0.0 };
            let fits = periods.iter().filter_map(|period| setting.day.map(|day| period.fit(day)));
            let date = FOR_DATE * fits.fold(0.0, f32::max);
            (whole.is_match || date > 0.0).then_some(whole.score + author + date)
        };
        slots.iter().map(score).collect()
    }

    /// By slot: the mean of its standardised scores, if it is one of `slots`.
    fn own_scores(&self, query: &Text, vector: Option<&Vector>, slots: &[usize]) -> Vec<Option<Own>> {
        let words = self.keywords.scores(query);
        let nearness =
            vector.map_or_else(|| vec![None; slots.len()], |vector| self.meanings.scores(vector, slots));
        let by_words =
            standardiser(slots.iter().map(|&slot| words[slot]), self.keywords.rarity(1) / MOST_FOR_A_WORD);
        let by_nearness = standardiser(nearness.iter().flatten().copied(), LEAST_SPREAD);
        let mut own = vec![None; self.settings.len()];
        for (&slot, near) in slots.iter().zip(&nearness) {
            let score = by_words(words[slot]);
            let score = near.map_or(score, |near| f32::midpoint(score, by_nearness(near)));
            own[slot] = Some(Own { score, is_match: words[slot] > 0.0 || near.is_some() });
        }
        own
    }

    fn in_context(&self, slot: usize, own: &[Option<Own>]) -> Option<Own> {
        let (alone, setting) = (own[slot]?, &self.settings[slot]);
        let (mut whole, mut is_alone) = (alone, true);
        for (is_before, shares) in [(true, FROM_BEFORE), (false, FROM_AFTER)] {
            let mut at = Some(setting);
            for (distance, share) in shares.into_iter().enumerate() {
                let next = at.and_then(|at| if is_before { at.before } else { at.after });
                let next = next.and_then(|next| Some((&self.settings[next as usize], own[next as usize]?)));
                at = next.map(|(setting, _)| setting);
                whole.score += match next {
                    Some((next, lent)) if is_before && distance == 0 && next.asks => {
                        FROM_QUESTION * lent.score
                    }
                    Some((_, lent)) => share * lent.score,
                    None => share * USUAL_LIKENESS * alone.score,
                };
                whole.is_match |= distance == 0 && next.is_some_and(|(_, lent)| lent.is_match);
                is_alone &= next.is_none();
            }
        }
        if !is_alone {
            whole.score += FOR_LENGTH * self.keywords.relative_length(slot).clamp(0.25, 2.0).ln();
        }
        Some(whole)
    }

    /// Where their names lie in memory, in order.
    fn authors_in(&self, query: &str) -> Vec<*const u8> {
        let words: HashSet<String> = words::of(query).into_iter().collect();
        let named = self.authors.iter().filter(|name| name.split(' ').any(|word| words.contains(word)));
        let mut places: Vec<_> = named.map(|name| name.as_ptr()).collect();
        places.sort_unstable();
        places
    }
}

/// From a score to how many standard deviations it is above the mean of `scores`.
fn standardiser(scores: impl Iterator<Item = f32>, least_spread: f32) -> impl Fn(f32) -> f32 {
    let add = |(count, sum, squares): (f64, f64, f64), score: f64| {
        (count + 1.0, sum + score, squares + score * score)
    };
    let (count, sum, squares) = scores.map(f64::from).fold((0.0, 0.0, 0.0), add);
    let mean = sum / count;
    let spread = ((squares / count - mean * mean).sqrt() as f32).max(least_spread);
    move |score| (score - mean as f32) / spread
}

#[cfg(test)]
mod tests;
