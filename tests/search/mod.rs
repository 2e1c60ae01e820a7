//! Search by meaning, as the router's candidates show it, and where its model comes from.

pub mod hub;
mod provider;

use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::hub::{Hub, write_model};
use crate::main_job::setting;
use crate::support::eventually;
use crate::support::model::{Model, Role, hang, route};
use crate::support::repo::write;
use crate::support::tomte::Tomte;

/// It shares no word with `REPORT`.
const GOAL: &str = "导出就崩";
const REPORT: &str = "download dies";

impl Tomte {
    /// Returns the task for `goal`, which is too old to be among ten candidates by its age alone.
    pub async fn bury(&mut self, model: &Model, goal: &str) -> String {
        model.always(Role::Worker, hang()).always(Role::Router, route("answer", "", "Noted."));
        self.set("limits.tasks_at_once = 1").start().await;
        let task = self.assign(goal).await;
        for number in 0..12 {
            self.assign(&format!("chore {number}")).await;
        }
        task
    }

    /// The task that the router is shown first for this request.
    pub async fn likeliest(&self, model: &Model, text: &str) -> String {
        let nth = model.requests(Role::Router).len() + 1;
        let thread = format!("chat-{nth}");
        self.post("events", json!({"thread": thread, "author": "dev", "text": text, "addressed": true}))
            .await;
        let prompt = model.asked(Role::Router, nth).await;
        self.said(&thread, 1).await;
        prompt
            .lines()
            .find(|line| line.contains(" acme/calc "))
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .to_owned()
    }

    pub async fn comes_to_find(&self, model: &Model, text: &str, task: &str) {
        eventually("search by meaning", async || (self.likeliest(model, text).await == task).then_some(()))
            .await;
    }

    pub async fn has_logged(&self, words: &str) {
        eventually(words, async || self.log().contains(words).then_some(())).await;
    }

    /// What `doctor` says of search.
    async fn search_check(&mut self) -> String {
        let mut elsewhere = Self::bare(Some(self.dir.clone()));
        // With no model and no repository, the rest is quick.
        elsewhere.config.insert("search".to_owned(), self.config["search"].clone());
        elsewhere.env.clone_from(&self.env);
        let output =
            tokio::process::Command::from(elsewhere.command()).args(["doctor", "--json"]).output().await;
        let rows = String::from_utf8(output.unwrap().stdout).unwrap();
        let mut rows = rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap());
        let row = rows.find(|row| row["part"] == "search" || row["state"] == "failed").unwrap();
        format!("{}: {}", row["state"].as_str().unwrap(), row["detail"].as_str().unwrap())
    }
}

#[tokio::test]
async fn routing_goes_on_by_keywords_during_the_download_and_then_finds_by_meaning() {
    let (model, _repo, mut tomte) = setting().await;
    let hub = Hub::start(&mut tomte).await;
    hub.open.send_replace(false);
    let task = tomte.bury(&model, GOAL).await;
    assert_eq!(hub.requests(""), 0, "nothing is fetched before it is needed");

    assert_ne!(tomte.likeliest(&model, REPORT).await, task);
    assert_eq!(tomte.likeliest(&model, "一导出就挂").await, task);
    hub.open.send_replace(true);
    tomte.comes_to_find(&model, REPORT, &task).await;

    tomte.signal(Signal::TERM).await;
    tomte.start().await;
    tomte.comes_to_find(&model, REPORT, &task).await;
    assert_eq!(hub.requests("safetensors"), 1);
}

#[tokio::test]
async fn a_download_that_is_killed_or_comes_cut_short_is_made_again() {
    let (model, _repo, mut tomte) = setting().await;
    let hub = Hub::start(&mut tomte).await;
    hub.open.send_replace(false);
    let task = tomte.bury(&model, GOAL).await;
    tomte.likeliest(&model, REPORT).await;
    eventually("the download", async || (hub.requests("safetensors") == 1).then_some(())).await;
    tomte.signal(Signal::KILL).await;

    tomte.start().await;
    hub.cuts.store(1, SeqCst);
    hub.open.send_replace(true);
    tomte.likeliest(&model, REPORT).await;
    tomte.has_logged("cannot fetch acme/tiny: model.safetensors: it is cut short").await;
    tomte.comes_to_find(&model, REPORT, &task).await;
    assert_eq!(hub.requests("safetensors"), 3);
}

#[tokio::test]
async fn a_missing_model_is_logged_once_then_used_when_it_comes_and_unloaded_when_idle() {
    let (model, _repo, mut tomte) = setting().await;
    let task = tomte.set("search = { folder = 'tiny', unload_after = '1s' }").bury(&model, GOAL).await;
    for _ in 0..3 {
        assert_eq!(tomte.likeliest(&model, "一导出就挂").await, task);
    }
    assert_eq!(tomte.log().matches("search is by keywords until its model works").count(), 1);

    write_model(&tomte.dir.join("tiny"));
    tomte.comes_to_find(&model, REPORT, &task).await;
    tomte.has_logged("the search model is idle").await;
    assert_eq!(tomte.likeliest(&model, REPORT).await, task);
}

#[tokio::test]
async fn doctor_says_what_search_will_use_or_why_it_cannot() {
    let mut tomte = Tomte::bare(None);
    let found = tomte.set("search = {}").search_check().await;
    assert!(found.starts_with("unverified: cannot fetch ibm-granite/"), "{found}");
    let hub = Hub::start(&mut tomte).await;
    assert_eq!(tomte.search_check().await, "ok: acme/tiny can be fetched, and will be on first use");
    assert_eq!(hub.requests("safetensors"), 0);

    for folder in ["tiny", "pointer", "other"] {
        write_model(&tomte.dir.join(folder));
    }
    write(&tomte.dir.join("pointer/model.safetensors"), "version https://git-lfs.github.com/spec/v1\n");
    write(&tomte.dir.join("other/config.json"), r#"{"model_type": "mpnet"}"#);
    for (settings, words) in [
        ("embeddings = false", "ok: by keywords only"),
        ("folder = 'tiny'", "gives 32 dimensions"),
        ("folder = 'pointer'", "a clone without Git LFS"),
        ("folder = 'other'", "its model_type is \"mpnet\""),
        ("model = 'acme/typo'", "failed: cannot fetch acme/typo: the hub has no such public model"),
        ("model = '../tiny'", "a path goes in search.folder"),
        ("model = 'acme/tiny', folder = 'tiny'", "only one of"),
    ] {
        let found = tomte.set(&format!("search = {{ {settings} }}")).search_check().await;
        assert!(found.contains(words), "{settings}: {found}");
    }
}
