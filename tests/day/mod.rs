//! A day of 300 messages in eight places, with 20 requests and reports among them.
//!
//! The model answers from the labels, so this shows Tomte's plumbing, and nothing of a model's quality.

mod labels;
mod oracle;
mod work;

use std::collections::BTreeMap;

use serde_json::Value;

use self::labels::{DAY, Line};
use self::oracle::Oracle;
use self::work::{WORK, Work};
use crate::support::feishu::Feishu;
use crate::support::github::GitHub;
use crate::support::repo::{SUITE, write};
use crate::support::tomte::Tomte;
use crate::support::{column, eventually};

struct Team {
    tomte: Tomte,
    oracle: Oracle,
    github: GitHub,
    feishu: Feishu,
}

#[tokio::test]
async fn a_day_of_chatter_yields_the_expected_tasks_and_exactly_the_expected_notices() {
    let (oracle, repo) = (Oracle::start().await, work::project());
    let mut tomte = Tomte::new(&oracle.url);
    tomte.set(&format!("repos = [{{ name = 'acme/calc', test = '{SUITE}' }}]"));
    for (name, policy) in ::policies::BUILT_IN {
        write(&tomte.dir.join(format!("policies/{name}.md")), &policy.replace("mode: observe", "mode: act"));
    }
    let (github, feishu) = (GitHub::host(&mut tomte, &repo, true).await, Feishu::start(&mut tomte).await);
    tomte.start().await;
    let team = Team { tomte, oracle, github, feishu };

    let mut ids = Vec::new();
    for round in DAY.chunk_by(|a, b| a.round == b.round) {
        ids.extend(team.live_through(round).await);
    }
    team.tomte.settle().await;
    assert_eq!(ids.len(), 300);

    let tasks = team.tomte.list("tasks").await;
    let mut outcomes: Vec<_> =
        tasks.iter().map(|task| (work_of(task).matter, task["outcome"].as_str().unwrap())).collect();
    let mut expected: Vec<_> = WORK.iter().map(|work| (work.matter, work.outcome)).collect();
    outcomes.sort_unstable();
    expected.sort_unstable();
    assert_eq!(outcomes, expected);

    let (events, mut said) = (team.tomte.list("events?limit=1000").await, team.said(&tasks).await);
    for (line, id) in DAY.iter().zip(&ids) {
        let event = events.iter().find(|event| event["id"] == *id).unwrap();
        let task = tasks.iter().find(|task| task["id"] == event["task"]);
        let owned = matches!(&*line.verdict, "started" | "delivered" | "duplicate");
        assert_eq!(
            (
                event["verdict"].as_str().unwrap(),
                task.map(|task| work_of(task).matter),
                said.remove(id).unwrap_or_default()
            ),
            (&*line.verdict, line.matter.as_deref().filter(|_| owned), in_any_order(line.says.clone())),
            "{event}"
        );
    }
    assert_eq!(said, BTreeMap::new(), "Tomte spoke unexpectedly");

    let mut pulls = Vec::new();
    for _ in WORK.iter().filter(|work| work.outcome == "proved") {
        pulls.push(team.github.next("pulls").await);
    }
    assert_eq!(
        column(&pulls, "title"),
        [
            "Scale a percentage to a hundred",
            "Keep the fraction of a mean",
            "Sort the values of a median",
            "Spell receive correctly"
        ]
    );
    assert!(pulls[1]["body"].as_str().unwrap().contains("Reported in #7."), "{}", pulls[1]);
}

impl Team {
    /// Returns the events' ids. The filter's call on the first message lasts while the rest are said, so
    /// each chat's messages make one batch, however slow the machine.
    async fn live_through(&self, round: &[Line]) -> Vec<String> {
        let (number, progress) = (round[0].round, &self.oracle.progress);
        let mut ids = vec![self.say(&round[0]).await];
        eventually("the filter", async || (progress.borrow().at_filter == number).then_some(())).await;
        for line in &round[1..] {
            ids.push(self.say(line).await);
            if line.route.is_some() {
                self.routed(&ids[ids.len() - 1..]).await;
            }
        }
        progress.send_modify(|progress| progress.said = number);
        self.routed(&ids).await;
        progress.send_modify(|progress| progress.routed = number);
        eventually("the round's work", async || {
            let done = |task: &Value| match task["state"].as_str().unwrap() {
                "running" => work_of(task).busy_until > number,
                state => state != "queued" && task["reason"] != "not published yet",
            };
            self.tomte.list("tasks").await.iter().all(done).then_some(())
        })
        .await;
        ids
    }

    async fn say(&self, line: &Line) -> String {
        let [thread, author, text] = ["thread", "author", "text"].map(|field| line.get(field));
        match line.get("source") {
            "feishu" => self.feishu.say(thread, author, text).await,
            "github" => {
                self.github.open_issue(&self.tomte, thread.parse().unwrap(), author, text).await;
                column(&self.tomte.list("events?limit=1000").await, "id").pop().unwrap()
            }
            _ => self.tomte.post("events", line.event.clone()).await,
        }
    }

    async fn routed(&self, ids: &[String]) {
        eventually("the router", async || {
            let events = self.tomte.list("events?limit=1000").await;
            let past = |id: &String| {
                events.iter().any(|event| {
                    event["id"] == *id && (event["stage"] == "done" || event["stage"] == "worker")
                })
            };
            ids.iter().all(past).then_some(())
        })
        .await
    }

    /// What Tomte said, by the id of the message that it answers. The vendors' fakes fail on anything more.
    async fn said(&self, tasks: &[Value]) -> BTreeMap<String, Vec<String>> {
        let mut replies = Vec::new();
        for chat in ["general", "support", "random", "后端", "前端"] {
            let notices = self.tomte.list(&format!("notices?thread={chat}")).await;
            replies.extend(column(&notices, "reply_to").into_iter().zip(column(&notices, "text")));
        }
        for _ in DAY.iter().filter(|line| line.get("source") == "feishu").flat_map(|line| &line.says) {
            let reply = self.feishu.next_reply().await;
            replies.push((reply.to, reply.text));
        }
        let mut said = BTreeMap::<_, Vec<_>>::new();
        for (to, mut text) in replies {
            for task in tasks {
                let matter = work_of(task).matter;
                text = text.replace(task["id"].as_str().unwrap(), &format!("<{matter}>"));
                text = text.replace(task["result"].as_str().unwrap_or("\0"), &format!("<{matter} result>"));
            }
            said.entry(to).or_default().push(text);
        }
        said.into_iter().map(|(to, texts)| (to, in_any_order(texts))).collect()
    }
}

fn work_of(task: &Value) -> &'static Work {
    let title = task["title"].as_str().unwrap();
    WORK.iter().find(|work| title.contains(work.cue)).unwrap_or_else(|| panic!("an unexpected task: {task}"))
}

/// Two tasks of one message race.
fn in_any_order(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}
