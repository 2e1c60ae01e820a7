//! Keeps the policies in force in step with `policies_dir`, and records each version.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use aide::axum::ApiRouter;
use aide::axum::routing::get_with;
use anyhow::{Result, bail};
use axum::Json;
use axum::extract::{Path, State};
use policies::folder::{self, File, Standing};
use policies::{Current, Policy};
use protocol::Time;
use serde_json::{Value, json};
use store::{PolicyVersion, Store};
use tokio::sync::watch;

use crate::intake::NotStored;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A change counts once so many looks in a row agree, since an editor may be half-way through a file.
const LOOKS_FOR_EDIT: usize = 2;
/// Editors and git remove a file before they write it again.
const LOOKS_FOR_REMOVAL: usize = 5;

/// The folder at one moment, or why it cannot be read.
type Look = Result<Vec<File>, String>;

pub struct Reloader {
    store: Store,
    current: Current,
    dir: Option<PathBuf>,
    applied: Look,
    standing: watch::Sender<Vec<Standing>>,
}

impl Reloader {
    /// Puts the folder's policies in force. Fails if a broken file has no good version to stand in for it.
    pub async fn start(store: Store, current: Current, dir: Option<PathBuf>) -> Result<Self> {
        let standing = watch::Sender::new(current.get().iter().cloned().map(Standing::from).collect());
        let mut reloader = Self { store, current, dir, applied: Ok(Vec::new()), standing };
        if let Some(files) = reloader.dir.as_deref().map(folder::read).transpose()? {
            let last_good = reloader.store.read().await?.policy_texts().await?;
            for file in &files {
                if let Standing { policy: None, fault: Some(fault), .. } = file.standing(&last_good) {
                    bail!(fault);
                }
            }
            reloader.apply(Ok(files)).await?;
        }
        Ok(reloader)
    }

    pub fn standing(&self) -> watch::Receiver<Vec<Standing>> {
        self.standing.subscribe()
    }

    pub fn routes(&self) -> ApiRouter {
        let standing = self.standing();
        let list = async move || page(standing.borrow().iter().map(Standing::row).collect());
        ApiRouter::new()
            .api_route(
                "/api/v1/policies",
                get_with(list, |operation| {
                    operation.summary("Each policy's `name`, `mode`, `version` and `fault`")
                }),
            )
            .api_route(
                "/api/v1/policies/{name}/versions",
                get_with(versions, |operation| operation.summary("Its versions, with their texts")),
            )
            .with_state(self.store.clone())
    }

    pub async fn run(mut self) {
        let Some(dir) = self.dir.clone().map(Arc::new) else { return };
        let mut steady = Steady { last: self.applied.clone(), looks: 0 };
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let dir = dir.clone();
            let read = move || folder::read(&dir).map_err(|error| format!("{error:#}"));
            let Ok(look) = tokio::task::spawn_blocking(read).await else { continue };
            if steady.is_news(&look, &self.applied)
                && let Err(error) = self.apply(look).await
            {
                tracing::warn!("the policies' change waits: {error:#}");
            }
        }
    }

    async fn apply(&mut self, look: Look) -> Result<()> {
        let standing = match &look {
            Ok(files) => self.record(files).await?,
            Err(why) => {
                let folder =
                    Standing { name: "policies_dir".to_owned(), policy: None, fault: Some(why.clone()) };
                self.current.get().iter().cloned().map(Standing::from).chain([folder]).collect()
            }
        };
        self.current.set(standing.iter().filter_map(|one| one.policy.clone()).collect());
        let before = self.standing.borrow().clone();
        for one in standing.iter().filter(|one| before.iter().all(|known| known.fault != one.fault)) {
            match (&one.fault, &one.policy) {
                (Some(fault), Some(kept)) => {
                    tracing::error!("{fault}; version {} stays in force", kept.version)
                }
                (Some(fault), None) => tracing::error!("{fault}"),
                (None, _) => {}
            }
        }
        self.standing.send_replace(standing);
        self.applied = look;
        Ok(())
    }

    /// A version is stored before any task can name it.
    async fn record(&self, files: &[File]) -> Result<Vec<Standing>> {
        let mut tx = self.store.begin().await?;
        let last_good = tx.policy_texts().await?;
        let standing: Vec<_> = files.iter().map(|file| file.standing(&last_good)).collect();
        let new = new_versions(files, &standing, &last_good, Time::now());
        for version in &new {
            tx.insert_policy_version(version).await?;
        }
        tx.commit().await?;
        for PolicyVersion { name, version, .. } in new {
            match version {
                Some(version) => tracing::info!("policy {name} is now version {version}"),
                None => tracing::info!("policy {name} is off, since its file is gone"),
            }
        }
        Ok(standing)
    }
}

fn new_versions(
    files: &[File],
    standing: &[Standing],
    last_good: &HashMap<String, String>,
    at: Time,
) -> Vec<PolicyVersion> {
    let edited = files.iter().zip(standing).filter_map(|(File { name, text, .. }, standing)| {
        let version = standing.policy.as_ref().map(|policy| policy.version.clone());
        let earlier = last_good.get(name).and_then(|text| Some(Policy::parse(name, text).ok()?.version));
        (version != earlier).then(|| PolicyVersion {
            name: name.clone(),
            version,
            text: text.clone().ok(),
            at,
        })
    });
    let deleted = last_good.keys().filter(|&name| files.iter().all(|file| file.name != *name));
    edited
        .chain(deleted.map(|name| PolicyVersion { name: name.clone(), version: None, text: None, at }))
        .collect()
}

struct Steady {
    last: Look,
    /// How many in a row have shown `last`.
    looks: usize,
}

impl Steady {
    /// Whether this look differs from what is applied, and has stood long enough to be believed.
    fn is_news(&mut self, look: &Look, applied: &Look) -> bool {
        if *look != self.last {
            *self = Self { last: look.clone(), looks: 0 };
        }
        self.looks += 1;
        let gone = |known: &File| look.iter().flatten().all(|file| file.name != known.name);
        let needed = if applied.iter().flatten().any(gone) { LOOKS_FOR_REMOVAL } else { LOOKS_FOR_EDIT };
        look != applied && self.looks >= needed
    }
}

async fn versions(State(store): State<Store>, Path(name): Path<String>) -> Result<Json<Value>, NotStored> {
    Ok(page(json!(store.read().await?.policy_versions(&name).await?)))
}

fn page(items: Value) -> Json<Value> {
    Json(json!({"items": items, "next": null}))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is one look's text of the only file, and `-` its absence. Gives those that count.
    fn check(looks: &str) -> String {
        let look = |text: char| {
            let file = File { name: "p".into(), path: "p.md".into(), text: Ok(text.into()) };
            Ok(Vec::from_iter((text != '-').then_some(file)))
        };
        let (mut applied, mut steady) = (look('a'), Steady { last: look('a'), looks: 0 });
        let counts = |&text: &char| {
            let news = steady.is_news(&look(text), &applied);
            if news {
                applied = look(text);
            }
            news
        };
        looks.chars().filter(counts).collect()
    }

    #[test]
    fn a_half_written_or_briefly_missing_file_does_not_count() {
        assert_eq!(["abaa", "abccc", "a----aa", "a------"].map(check), ["", "c", "", "-"]);
    }
}
