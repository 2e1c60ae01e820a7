//! A memory as the operator writes or changes it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kind, LONGEST_SHOWN, Memory, OPERATOR, Priority, audience};
use crate::secrets::mask;
use crate::{Audience, Time, random_hex};

const LONGEST_WRITTEN: usize = 20_000;

/// What is left out stays as it is. A new memory is a fact for the team, about every repository.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "MemoryDraft")]
pub struct Draft {
    pub text: Option<String>,
    pub kind: Option<Kind>,
    /// `public`, `team`, `chat:NAME` or `person:NAME`.
    pub audience: Option<String>,
    /// `*` is every repository.
    pub repo: Option<String>,
    pub priority: Option<Priority>,
}

impl Draft {
    /// `repos` are those in the configuration.
    pub fn create(&self, repos: &[String], now: Time) -> Result<Memory, String> {
        let kind = self.kind.filter(|kind| *kind != Kind::Message).unwrap_or(Kind::Fact);
        let blank = Memory::new(&random_hex(16), kind, "", &[Audience::Team], now);
        self.apply(Memory { author: OPERATOR.to_owned(), ..blank }, repos)
    }

    pub fn apply(&self, mut memory: Memory, repos: &[String]) -> Result<Memory, String> {
        if memory.replaced_by.is_some() {
            return Err("a newer memory has taken its place; edit that one, or forget this one".to_owned());
        }
        // An import keeps a text of any length, whose audience must still be open to change.
        let is_as_imported = memory.kind == Kind::Message && self.text.is_none();
        if let Some(kind) = self.kind.filter(|kind| *kind != memory.kind) {
            if [kind, memory.kind].contains(&Kind::Message) {
                return Err("only an import makes a message, and a message stays one".to_owned());
            }
            // The operator vouches for it.
            (memory.kind, memory.stranger) = (kind, false);
        }
        if let Some(text) = &self.text {
            memory.text = mask(text.replace("\r\n", "\n").trim()).into_owned();
        }
        if let Some(name) = &self.audience {
            memory.audiences = vec![audience(name)?];
        }
        if let Some(name) = &self.repo {
            memory.repo = repo(name, repos)?;
        }
        memory.priority = self.priority.unwrap_or(memory.priority);
        // Nobody could obey the part of an instruction that a prompt leaves out.
        let most = if memory.kind == Kind::Instruction { LONGEST_SHOWN } else { LONGEST_WRITTEN };
        match memory.text.chars().count() {
            _ if is_as_imported => Ok(memory),
            0 => Err("the text is empty".to_owned()),
            length if length > most => Err(format!("the text has {length} characters, and may have {most}")),
            _ => Ok(memory),
        }
    }
}

fn repo(name: &str, repos: &[String]) -> Result<Option<String>, String> {
    match repos.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        None if name != "*" => Err(format!("the repository must be * or one of {repos:?}")),
        known => Ok(known.cloned()),
    }
}
