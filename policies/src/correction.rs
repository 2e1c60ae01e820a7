//! A wrong verdict becomes one of a policy's examples.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use protocol::text::{clip, list};
use protocol::{Fate, Heard, Verdict};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{examples, folder};

pub const BUILT_IN_IS_FIXED: &str = "the built-in policies cannot be edited: run `tomte init`, or save the policy as policies/NAME.md, and set `policies_dir = \"policies\"` in tomte.toml";
const LONGEST_EXAMPLE: usize = 4000;

#[derive(Serialize, JsonSchema)]
pub struct Correction {
    pub policy: String,
    /// Whether the event should match.
    pub expected: bool,
    /// False if the example was there already.
    pub added: bool,
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    pub line: String,
}

/// Whether the model filter judged the event.
pub fn applies(fate: &Fate) -> bool {
    fate.policy.is_some() || matches!(fate.verdict, Some(Verdict::Ignored | Verdict::Unavailable))
}

/// `wanted` is the policy that should have matched.
pub fn add(dir: &Path, Heard { event, fate, .. }: &Heard, wanted: Option<&str>) -> Result<Correction> {
    match fate.verdict {
        _ if applies(fate) => {}
        Some(Verdict::Dropped) => {
            bail!("a rule dropped it ({}), so its text is gone; change the rule", fate.reason)
        }
        _ => bail!("the model filter has not judged this event, so no example can change its fate"),
    }
    let files = folder::read(dir)?;
    let file = match (wanted.or(fate.policy.as_deref()), &files[..]) {
        (Some(name), _) => files.iter().find(|file| file.name == name).with_context(|| {
            format!(
                "there is no policy {name:?}, only: {}",
                list(&files.iter().map(|file| &file.name).collect::<Vec<_>>())
            )
        })?,
        (None, [only]) => only,
        (None, _) => bail!("say with --policy which one should have matched; `tomte policies` lists them"),
    };
    let (expected, text) = (fate.policy.as_ref() != Some(&file.name), protocol::secrets::mask(&event.text));
    file.parse()?;
    let append = || {
        let added = examples::addition(
            file.text.as_deref().unwrap_or_default(),
            expected,
            &clip(&text, LONGEST_EXAMPLE),
        )?;
        if let Some(added) = &added {
            std::fs::File::options().append(true).open(&file.path)?.write_all(added.as_bytes())?;
        }
        anyhow::Ok(added)
    };
    let added = append().with_context(|| file.path.display().to_string())?;
    let line = added.iter().flat_map(|added| added.trim().lines()).last().unwrap_or_default().to_owned();
    Ok(Correction {
        policy: file.name.clone(),
        expected,
        added: added.is_some(),
        path: file.path.clone(),
        line,
    })
}
