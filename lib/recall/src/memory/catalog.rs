//! The index of memories in one process, and who may see each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;

use protocol::memory::{Kind, Readers};
use store::memories::{Changed, Kept};

use super::text_of;
use crate::{Index, Text, Vector};

/// Of two that match alike, the newer comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    seq: Reverse<i64>,
    /// Its number in `Catalog::scopes`. Strangers' have none.
    scope: Option<u32>,
}

struct Entry {
    key: Key,
    edition: i64,
    /// For a message, a hash of its source and thread.
    thread: Option<u64>,
}

#[derive(Default)]
pub struct Catalog {
    /// It holds every change up to this one.
    pub revision: i64,
    index: Index<Key>,
    entries: HashMap<i64, Entry>,
    scopes: HashMap<(String, String), u32>,
    /// Messages by thread, in the order of their import.
    threads: BTreeMap<(u64, i64), Key>,
}

impl Catalog {
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// `vectors` are by key.
    pub fn apply(&mut self, Changed { seq, revision, kept }: Changed, vectors: &HashMap<String, Vector>) {
        self.revision = revision;
        let Some(kept) = kept else { return self.remove(seq) };
        let known =
            self.entries.get(&seq).filter(|entry| entry.edition == kept.edition).map(|entry| entry.key);
        let key = known.unwrap_or_else(|| self.add(&kept));
        if let Some(vector) = vectors.get(&kept.memory.key()) {
            self.index.set_vector(&key, vector);
        }
    }

    fn add(&mut self, &Kept { seq, edition, ref memory }: &Kept) -> Key {
        self.remove(seq);
        let next = self.scopes.len() as u32;
        let scope = (!memory.stranger).then(|| *self.scopes.entry(memory.scope()).or_insert(next));
        let key = Key { seq: Reverse(seq), scope };
        self.index.add(key, &text_of(memory));
        let thread = (memory.kind == Kind::Message)
            .then(|| self.entries.hasher().hash_one((memory.source, &memory.thread)));
        if let Some(thread) = thread {
            if let Some((_, previous)) = self.threads.range((thread, i64::MIN)..(thread, seq)).next_back() {
                self.index.follow(&key, previous);
            }
            if let Some((_, following)) = self.threads.range((thread, seq)..=(thread, i64::MAX)).next() {
                self.index.follow(following, &key);
            }
            self.threads.insert((thread, seq), key);
        }
        self.entries.insert(seq, Entry { key, edition, thread });
        key
    }

    fn remove(&mut self, seq: i64) {
        if let Some(Entry { key, thread, .. }) = self.entries.remove(&seq) {
            self.index.remove(&key);
            thread.and_then(|thread| self.threads.remove(&(thread, seq)));
        }
    }

    /// The sequence numbers of the best matches.
    pub fn search(
        &self,
        query: &Text,
        vector: Option<&Vector>,
        readers: Option<&Readers>,
        most: usize,
    ) -> Vec<i64> {
        let mut seen = vec![false; self.scopes.len()];
        for (scope, &number) in &self.scopes {
            seen[number as usize] = readers.is_some_and(|readers| readers.may_see_scope(scope));
        }
        let allowed = |key: &Key| readers.is_none() || key.scope.is_some_and(|scope| seen[scope as usize]);
        self.index.search(query, vector, most, allowed).into_iter().map(|key| key.seq.0).collect()
    }
}
