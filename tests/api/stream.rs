use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::main_job::setting;
use crate::support::column;
use crate::support::model::{Role, give_up, no_match};
use crate::support::tomte::{TOKEN, Tomte};

struct Follower(reqwest::Response, Vec<u8>);

impl Follower {
    async fn after(tomte: &Tomte, id: i64) -> Self {
        let request = tomte.request("GET", "/api/v1/stream").bearer_auth(TOKEN).header("last-event-id", id);
        Self(request.send().await.unwrap(), Vec::new())
    }

    async fn next(&mut self) -> Value {
        loop {
            while let Some(end) = self.1.windows(2).position(|pair| pair == b"\n\n") {
                let event = String::from_utf8(self.1.drain(..end + 2).collect()).unwrap();
                let field = |name: &str| event.lines().find_map(|line| line.strip_prefix(name));
                if let Some(data) = field("data: ") {
                    let update: Value = serde_json::from_str(data).unwrap();
                    assert_eq!(field("id: ").unwrap(), update["seq"].to_string());
                    return update;
                }
            }
            self.1.extend(
                tokio::time::timeout(Duration::from_secs(120), self.0.chunk())
                    .await
                    .unwrap()
                    .unwrap()
                    .unwrap(),
            );
        }
    }
}

crate::on_both_databases! {
    async fn the_stream_resumes_across_a_restart_without_gap_or_repeat(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Filter, no_match()).then(Role::Worker, [give_up()]);
        tomte.database(database).start().await;
        let mut follower = Follower::after(&tomte, 0).await;
        futures::future::join_all(["一", "二", "三", "四"].map(|text| tomte.overhear(text))).await;
        let mut updates = vec![follower.next().await, follower.next().await];
        tomte.settle().await;

        assert!(tomte.signal(Signal::TERM).await.success());
        tomte.start().await;
        tomte.assign("work").await;
        let mut follower = Follower::after(&tomte, 2).await;
        while updates.last().unwrap()["type"] != "notice" {
            updates.push(follower.next().await);
        }

        assert!((1..).zip(&updates).all(|(seq, update)| update["seq"] == seq));
        let of = |kind: &str| updates.iter().filter(|update| update["type"] == kind).cloned().collect::<Vec<_>>();
        let mut texts = column(&of("event").iter().map(|update| update["event"].clone()).collect::<Vec<_>>(), "text");
        texts.sort();
        assert_eq!(texts, ["work", "一", "三", "二", "四"]);
        assert_eq!(column(&of("verdict"), "verdict"), ["ignored"; 4]);
        assert_eq!(column(&of("task"), "state"), ["queued", "running", "ended"]);
        assert_eq!(of("step").len(), 4);
        assert_eq!(Follower::after(&tomte, 1000).await.0.status(), 410);
    }
}
