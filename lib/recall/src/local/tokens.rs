//! From text to a model's token ids.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

use anyhow::{Context, Error, Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokenizers::{
    Model, NormalizedString, Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer,
    Tokenizer,
};

const NO_PIECES: &str = r#"{"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0.0]]}"#;
/// Lower than that of any piece.
const UNKNOWN_SCORE: f32 = -100.0;

pub struct Tokens {
    tokenizer: Tokenizer,
    pieces: Option<Pieces>,
    /// What goes before and after every text.
    ends: [u32; 2],
}

impl Tokens {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let mut parts: BTreeMap<String, &RawValue> = serde_json::from_slice(json)?;
        let model = parts.get_mut("model").context("it has no model")?;
        let pieces = serde_json::from_str(model.get()).ok().map(Pieces::new);
        if pieces.is_some() {
            *model = serde_json::from_str(NO_PIECES)?;
        }
        // Without added tokens, a user's "</s>" stays text.
        parts.retain(|part, _| !["added_tokens", "padding", "truncation"].contains(&part.as_str()));
        let tokenizer: Tokenizer = serde_json::to_string(&parts)?.parse().map_err(Error::from_boxed)?;
        let &[first, last] = tokenizer.encode("", true).map_err(Error::from_boxed)?.get_ids() else {
            bail!("it does not put one token before a text and one after");
        };
        Ok(Self { tokenizer, pieces, ends: [first, last] })
    }

    pub fn of(&self, text: &str, most: usize) -> Result<Vec<u32>> {
        let mut ids = vec![self.ends[0]];
        self.extend(&mut ids, text).map_err(Error::from_boxed)?;
        ids.truncate(most.max(2) - 1);
        ids.push(self.ends[1]);
        Ok(ids)
    }

    fn extend(&self, ids: &mut Vec<u32>, text: &str) -> tokenizers::Result<()> {
        let mut normal = NormalizedString::from(text);
        self.tokenizer.get_normalizer().map(|normalizer| normalizer.normalize(&mut normal)).transpose()?;
        let mut words = PreTokenizedString::from(normal);
        self.tokenizer.get_pre_tokenizer().map(|splitter| splitter.pre_tokenize(&mut words)).transpose()?;
        for (word, ..) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            match &self.pieces {
                Some(pieces) => ids.extend(pieces.of(word)),
                None => ids.extend(self.tokenizer.get_model().tokenize(word)?.iter().map(|token| token.id)),
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Unigram<'a> {
    unk_id: u32,
    #[serde(borrow)]
    vocab: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
struct Entry<'a>(#[serde(borrow)] Cow<'a, str>, f32);

/// A SentencePiece vocabulary in one block. For 250,000 pieces the library's own tree takes several times
/// the model's memory, in blocks too small to go back to the system.
struct Pieces {
    /// Each piece's hash, id and score, in order.
    table: Vec<(u64, u32, f32)>,
    unknown: u32,
    longest: usize,
}

impl Pieces {
    fn new(Unigram { unk_id, vocab }: Unigram<'_>) -> Self {
        // Those that score zero are the control tokens.
        let pieces = vocab.iter().zip(0..).filter(|(entry, _)| entry.1 != 0.0);
        let mut table: Vec<_> = pieces.map(|(Entry(piece, score), id)| (hash(piece), id, *score)).collect();
        table.sort_unstable_by_key(|piece| piece.0);
        let longest = vocab.iter().map(|entry| entry.0.chars().count()).max().unwrap_or(0);
        Self { table, unknown: unk_id, longest: longest.max(1) }
    }

    /// The likeliest way to cut the word.
    fn of(&self, word: &str) -> Vec<u32> {
        let cuts: Vec<usize> = word.char_indices().map(|(at, _)| at).chain([word.len()]).collect();
        // For each cut: the best score up to it, and where its last piece starts, and which that is.
        let mut best = vec![(0.0_f64, 0, self.unknown); cuts.len()];
        for end in 1..cuts.len() {
            best[end] = (f64::MIN, end - 1, self.unknown);
            for start in end.saturating_sub(self.longest)..end {
                let unknown = (start + 1 == end).then_some((self.unknown, UNKNOWN_SCORE));
                let Some((id, score)) = self.find(&word[cuts[start]..cuts[end]]).or(unknown) else {
                    continue;
                };
                let score = best[start].0 + f64::from(score);
                if score > best[end].0 {
                    best[end] = (score, start, id);
                }
            }
        }
        let (mut ids, mut end) = (Vec::new(), cuts.len() - 1);
        while end > 0 {
            ids.push(best[end].2);
            end = best[end].1;
        }
        ids.reverse();
        ids.dedup_by(|a, b| a == b && *a == self.unknown);
        ids
    }

    fn find(&self, piece: &str) -> Option<(u32, f32)> {
        let (_, id, score) =
            self.table[self.table.binary_search_by_key(&hash(piece), |piece| piece.0).ok()?];
        Some((id, score))
    }
}

fn hash(piece: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(piece.as_bytes());
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_is_cut_as_the_library_cuts_it(
            pieces in prop::collection::btree_set("▁?[ab导出]{2,4}", 0..30),
            text in "[ab导出é ]{0,24}",
        ) {
            let pieces = ["▁", "a", "b", "导", "出"].map(str::to_owned).into_iter().chain(pieces);
            let scored = pieces.zip(1..).map(|(piece, n)| json!([piece, -1.0 - f64::from(n * 37 % 64) / 8.0]));
            let vocab: Vec<_> = ["<s>", "</s>", "<unk>"].map(|piece| json!([piece, 0.0])).into_iter().chain(scored).collect();
            let file = json!({
                "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": true},
                "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
                "model": {"type": "Unigram", "unk_id": 2, "vocab": vocab},
            });
            let (library, ours): (Tokenizer, _) =
                (file.to_string().parse().unwrap(), Tokens::parse(file.to_string().as_bytes()).unwrap());
            prop_assert!(ours.pieces.is_some());
            prop_assert_eq!(ours.of(&text, 100).unwrap(), library.encode(text.as_str(), true).unwrap().get_ids().to_vec());
        }
    }
}
