//! `tomte backup` and `tomte restore`.

mod doubts;
mod refusals;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::model::{Role, bash, call, no_match};
use crate::support::tomte::Tomte;
use crate::support::{column, postgres};

impl Tomte {
    pub async fn back_up(&self, name: &str) -> PathBuf {
        self.cli(&["backup", name]).await;
        self.dir.join(name)
    }

    /// Moves to a new `data_dir` and the given database, as on another machine.
    pub async fn restore_anew(&mut self, database: Option<String>, args: &[&str]) -> String {
        std::fs::remove_dir_all(self.dir.join(".tomte")).ok();
        self.config.remove("database_url");
        self.database(database).cli(&[&["restore"], args].concat()).await
    }
}

pub async fn other_kind(database: &Option<String>) -> Option<String> {
    if database.is_some() { None } else { Some(postgres::database().await) }
}

/// Each table's rows, sorted.
pub fn rows(file: &Path) -> std::collections::BTreeMap<String, Vec<String>> {
    let (mut tables, mut name) = (std::collections::BTreeMap::<String, Vec<String>>::new(), String::new());
    for line in std::fs::read_to_string(file).unwrap().lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        name = line["table"]["name"].as_str().map_or(name, str::to_owned);
        if line.get("tomte_backup").is_none() {
            tables.entry(name.clone()).or_default().extend(line.get("row").map(Value::to_string));
        }
    }
    tables.values_mut().for_each(|rows| rows.sort());
    tables
}

crate::on_both_databases! {
    async fn a_waiting_task_goes_on_in_the_other_kind_of_database(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Worker, [bash("echo 平均 > notes.txt"), call("ask", json!({"question": "Which function?"}))]);
        tomte.database(database.clone()).start().await;
        let id = tomte.assign("explain it's \"mean\"\r\n\\ 解释\0").await;
        tomte.said("tasks", 1).await;
        tomte.task_in(&id, "waiting").await;
        let before = tomte.list("events").await;

        let file = tomte.back_up("first").await;
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        tomte.signal(Signal::KILL).await;
        tomte.restore_anew(other_kind(&database).await, &["first", "--exact"]).await;

        let [mut first, mut second] = [rows(&file), rows(&tomte.back_up("second").await)];
        // Restoring marks the outbox as not published.
        assert_eq!(first.remove("outbox").unwrap().len(), second.remove("outbox").unwrap().len());
        assert_eq!(first, second);

        model.then(Role::Worker, [bash("cat notes.txt"), call("answer", json!({"text": "It averages."}))]);
        tomte.start().await;
        assert_eq!(tomte.list("events").await, before);
        tomte.reply("tasks", &column(&tomte.list("notices?thread=tasks").await, "id")[0], "mean").await;
        assert_eq!(tomte.said("tasks", 2).await, ["Which function?", "It averages."]);
        assert!(model.asked(Role::Worker, 4).await.contains("平均"), "its workspace is made again");
    }

    async fn a_backup_among_writes_is_of_one_moment(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Filter, no_match());
        tomte.database(database).start().await;
        let writing = async {
            loop {
                tomte.overhear("lunch?").await;
            }
        };
        let backing_up = async {
            let mut counts = Vec::new();
            for name in ["a", "b", "c"] {
                let tables = rows(&tomte.back_up(name).await);
                let tallies = tables["tallies"].iter().map(|row| serde_json::from_str::<(i64, String, usize)>(row).unwrap());
                let heard: usize = tallies.filter(|tally| tally.1 == "heard").map(|tally| tally.2).sum();
                assert_eq!(tables["events"].len(), heard);
                counts.push(heard);
            }
            counts
        };
        let counts = tokio::select! {
            never = writing => never,
            counts = backing_up => counts,
        };
        assert!(counts[0] < counts[2], "{counts:?}");
    }

    async fn every_table_is_kept_and_no_number_is_given_twice(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Filter, no_match());
        let url = database.clone().unwrap_or_else(|| format!("sqlite://{}/.tomte/tomte.db", tomte.dir.display()));
        tomte.database(database.clone()).start().await;
        for text in ["one", "two", "three"] {
            tomte.overhear(text).await;
        }
        tomte.settle().await;
        tomte.signal(Signal::TERM).await;
        let mut tables = crate::upgrade::tables(&url).await;
        tables.retain(|name| name != "leases" && name != "sign_ins");
        crate::upgrade::run(&url, "DELETE FROM events WHERE seq > 1; CREATE TABLE not_tomtes (price REAL)").await;

        assert_eq!(rows(&tomte.back_up("file").await).into_keys().collect::<Vec<_>>(), tables);
        tomte.restore_anew(other_kind(&database).await, &["file"]).await;
        tomte.start().await;
        tomte.overhear("four").await;
        assert_eq!(column(&tomte.list("events?after=3").await, "text"), ["four"]);
    }
}
