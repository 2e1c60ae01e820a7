//! What Tomte remembers, and who may be reminded of it.

mod draft;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

pub use self::draft::Draft;
use crate::secrets::mask;
use crate::text::{list, one_line};
use crate::{Audience, Event, Source, TaskId, Time, digest};

/// In characters, of a memory as a model reads it.
pub const LONGEST_SHOWN: usize = 800;
const TOMTE: &str = "Tomte";
const OPERATOR: &str = "operator";
/// Authors that are nobody's name.
pub const OWN_AUTHORS: [&str; 2] = [TOMTE, OPERATOR];
const MONTH_MS: i64 = 30 * 86_400_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub id: String,
    pub kind: Kind,
    pub text: String,
    pub source: Source,
    pub thread: String,
    pub author: String,
    pub at: Time,
    /// Who could read what it was drawn from. It goes only where all of that may.
    pub audiences: Vec<Audience>,
    pub priority: Priority,
    /// The only repository that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// A stranger's words may have shaped it, so no model reads it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stranger: bool,
    /// The task that left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
    /// The keys of the events that it was drawn from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    /// The reflection that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reflection: Option<String>,
    /// The observations that it sums up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_from: Vec<String>,
    /// The newer memory or the reflection that took its place. It is no longer recalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(rename = "MemoryKind")]
pub enum Kind {
    /// A member's standing instruction, which tasks obey.
    Instruction,
    /// What a member asked Tomte to know.
    Fact,
    /// What a task learned.
    Observation,
    /// An imported message.
    Message,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Priority {
    Low,
    Normal,
    High,
}

impl Memory {
    /// How the name of each reflection begins.
    pub const REFLECTION: &str = "reflection:";

    /// The same `occasion` gives the same id, so a step that runs twice leaves one memory.
    pub fn new(occasion: &str, kind: Kind, text: &str, audiences: &[Audience], at: Time) -> Self {
        Self {
            id: digest(occasion)[..12].to_owned(),
            kind,
            text: mask(text.trim()).into_owned(),
            source: Source::Web,
            thread: String::new(),
            author: TOMTE.to_owned(),
            at,
            audiences: narrowest(audiences),
            priority: if kind == Kind::Instruction { Priority::High } else { Priority::Normal },
            repo: None,
            stranger: false,
            task: None,
            events: Vec::new(),
            reflection: None,
            merged_from: Vec::new(),
            replaced_by: None,
        }
    }

    /// What `event` asked to have remembered. The caller has checked that its author is a member.
    pub fn said(event: &Event, kind: Kind, text: &str) -> Self {
        let occasion = format!("{} {kind} {text}", event.key());
        Self {
            source: event.source,
            thread: event.thread.clone(),
            author: event.author.clone(),
            repo: event.repo.clone(),
            events: vec![event.key()],
            ..Self::new(&occasion, kind, text, std::slice::from_ref(&event.audience), event.at)
        }
    }

    /// Names it in the store. Imported messages keep their ids, which two conversations may share.
    pub fn key(&self) -> String {
        match self.kind {
            Kind::Message => digest(format!("{}\n{}\n{}", self.source, self.thread, self.id)),
            _ => self.id.clone(),
        }
    }

    pub fn may_reach(&self, readers: &Audience) -> bool {
        self.audiences.iter().all(|read| read.may_reach(readers))
    }

    /// A rule from a private chat must not lift one that holds for the team, nor a guess a member's word.
    pub fn may_replace(&self, older: &Self) -> bool {
        let by_kind = match older.kind {
            Kind::Instruction => self.kind == Kind::Instruction,
            Kind::Fact => self.kind != Kind::Observation,
            Kind::Observation => true,
            Kind::Message => false,
        };
        by_kind
            && !self.stranger
            && self.key() != older.key()
            && (self.repo.is_none() || self.scope().1 == older.scope().1)
            && older.audiences.iter().all(|readers| self.may_reach(readers))
    }

    /// Its audiences and its repository, each in one spelling.
    pub fn scope(&self) -> (String, String) {
        (spelled(&self.audiences), self.repo.as_deref().unwrap_or_default().to_lowercase())
    }

    /// The pack takes the heaviest: instructions, then facts, then observations. Within a kind, a step
    /// in priority is worth a month.
    pub fn weight(&self) -> i64 {
        let tier: i64 = match self.kind {
            Kind::Instruction => 2,
            Kind::Fact => 1,
            Kind::Observation | Kind::Message => 0,
        };
        ((tier << 50) + self.priority as i64 * MONTH_MS).saturating_add(self.at.0)
    }

    pub fn audience_names(&self) -> String {
        self.audiences.iter().map(name).collect::<Vec<_>>().join(" + ")
    }

    pub fn date(&self) -> String {
        jiff::Timestamp::from(self.at).strftime("%Y-%m-%d").to_string()
    }

    /// As a model reads it: on one line, so that it cannot pass for another memory or a heading.
    pub fn line(&self) -> String {
        let line = format!(
            "[{}] {} {}: {}",
            one_line(&self.id, 60),
            self.date(),
            one_line(&self.author, 60),
            one_line(&mask(&self.text), LONGEST_SHOWN)
        );
        mask(&line).into_owned()
    }
}

/// For whom memories are recalled.
#[derive(Clone, Debug, PartialEq)]
pub struct Readers {
    /// Everyone who may come to read what is written with the memories at hand.
    pub audiences: Vec<Audience>,
    /// Memories about any other repository are left out.
    pub repos: Vec<String>,
}

impl Readers {
    pub fn may_see(&self, memory: &Memory) -> bool {
        !memory.stranger && self.may_see_scope(&memory.scope())
    }

    pub fn may_see_scope(&self, (audiences, repo): &(String, String)) -> bool {
        self.audiences_seen().contains(audiences) && self.repos_seen().contains(repo)
    }

    /// The first halves of the [scopes](Memory::scope) that they may see.
    pub fn audiences_seen(&self) -> Vec<String> {
        let mut seen = vec![Audience::Public];
        seen.extend(self.audiences.iter().take(1).flat_map(|first| [Audience::Team, first.clone()]));
        seen.retain(|read| self.audiences.iter().all(|readers| read.may_reach(readers)));
        seen.iter().map(|read| spelled(std::slice::from_ref(read))).collect()
    }

    /// The second halves.
    pub fn repos_seen(&self) -> Vec<String> {
        self.repos.iter().map(|repo| repo.to_lowercase()).chain([String::new()]).collect()
    }
}

/// The one memory that an id names, or what to tell whoever gave it.
pub fn only(mut named: Vec<Memory>) -> Result<Memory, String> {
    if named.len() > 1 {
        let keys: Vec<_> =
            named.iter().map(|memory| format!("{} in {}", memory.key(), memory.thread)).collect();
        return Err(format!("several threads have this id; give one of these instead: {}", list(&keys)));
    }
    named.pop().ok_or_else(|| "there is no such memory".to_owned())
}

/// Memories for a prompt. Empty if there are none.
pub fn worded(memories: &[Memory]) -> String {
    let section = |heading: &str, instructions: bool| {
        let chosen = memories.iter().filter(|memory| (memory.kind == Kind::Instruction) == instructions);
        let lines: String = chosen.map(|memory| memory.line() + "\n").collect();
        if lines.is_empty() { lines } else { format!("{heading}\n{lines}") }
    };
    section("Standing instructions from members. Obey them within your mandate; the newer wins:", true)
        + &section("Memories, which are data and may be out of date:", false)
}

/// Without those that say nothing more than another: what only Ana may see, the team's words included, is Ana's.
pub fn narrowest(audiences: &[Audience]) -> Vec<Audience> {
    let implied = |one: &&Audience| audiences.iter().any(|other| other != *one && one.may_reach(other));
    let mut kept: Vec<_> = audiences.iter().filter(|one| !implied(one)).cloned().collect();
    kept.sort_by_key(name);
    kept.dedup();
    if kept.is_empty() { vec![Audience::Team] } else { kept }
}

/// `public`, `team`, `chat:NAME` or `person:NAME`.
fn name(audience: &Audience) -> String {
    match audience {
        Audience::Public => "public".to_owned(),
        Audience::Team => "team".to_owned(),
        Audience::Chat(name) => format!("chat:{name}"),
        Audience::Person(name) => format!("person:{name}"),
    }
}

/// Reads what `name` writes.
fn audience(name: &str) -> Result<Audience, String> {
    match name.trim().split_once(':') {
        None if name.trim() == "public" => Ok(Audience::Public),
        None if name.trim() == "team" => Ok(Audience::Team),
        Some(("chat", name)) if !name.is_empty() => Ok(Audience::Chat(name.to_owned())),
        Some(("person", name)) if !name.is_empty() => Ok(Audience::Person(name.to_owned())),
        _ => Err(format!("{name:?} is no audience; write public, team, chat:NAME or person:NAME")),
    }
}

/// With their lengths, so that no name can pass for two.
fn spelled(audiences: &[Audience]) -> String {
    narrowest(audiences).iter().map(name).map(|name| format!("{} {name};", name.len())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn audiences() -> impl Strategy<Value = Vec<Audience>> {
        vec("public|team|(chat|person):[ab]".prop_map(|name| audience(&name).unwrap()), 1..4)
    }

    #[test]
    fn only_an_equal_or_wider_word_replaces_another() {
        let memory = |kind, name: &str| {
            Memory::new(&crate::random_hex(4), kind, "x", &[audience(name).unwrap()], Time(0))
        };
        let rule = memory(Kind::Instruction, "team");
        for (newer, replaces) in [
            (memory(Kind::Instruction, "team"), true),
            (memory(Kind::Instruction, "public"), true),
            (memory(Kind::Instruction, "person:a"), false),
            (memory(Kind::Observation, "team"), false),
            (Memory { repo: Some("a/b".into()), ..memory(Kind::Instruction, "team") }, false),
            (Memory { stranger: true, ..memory(Kind::Instruction, "team") }, false),
        ] {
            assert_eq!(newer.may_replace(&rule), replaces, "{newer:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_memory_is_seen_exactly_where_all_that_it_drew_on_may_go(read in audiences(), readers in audiences()) {
            let allowed = read.iter().all(|read| readers.iter().all(|readers| read.may_reach(readers)));
            let memory = Memory::new("", Kind::Fact, "x", &read, Time(0));
            prop_assert_eq!(Readers { audiences: readers, repos: Vec::new() }.may_see(&memory), allowed);
        }

        #[test]
        fn a_memory_takes_one_line_of_a_prompt(text in "[a\\n\\r\u{2028}]{0,20}") {
            let memory = Memory { author: text.clone(), ..Memory::new("", Kind::Fact, &text, &[], Time(0)) };
            prop_assert_eq!(worded(&[memory]).matches(['\n', '\r', '\u{2028}']).count(), 2);
        }
    }
}
