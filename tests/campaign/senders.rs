//! The sources' side: each delivers to any node, and tries again as far as the real one would.

use std::time::{Duration, Instant};

use reqwest::RequestBuilder;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::dice::Dice;
use super::reports::{Report, Source};
use super::world::{NODES, World};
use crate::support::feishu::{Draft, MEMBER, TEAM};
use crate::support::tomte::TOKEN;
use crate::support::{github, mail};

pub const CHATS: [&str; 3] = ["general", "support", "random"];
/// Feishu pushes five times at most. Its real gaps run from 15 s to six hours.
const PUSHES: usize = 5;
/// Far longer than all faults that can overlap.
const PERSISTENCE: Duration = Duration::from_secs(300);

pub struct Receipt {
    /// What an answer to it replies to.
    pub address: String,
    pub acknowledged: bool,
}

pub async fn send(world: &World, report: &Report) -> Receipt {
    let mut dice = report.dice.clone();
    let (address, acknowledged) = match report.source {
        // GitHub delivers once, and leaves the rest to polling.
        Source::GitHub => {
            let number = 1000 + report.number as u64;
            let body = if report.is_request() { "@acme-bot, over to you." } else { "That is all." };
            let mut payload = world.github.issue_payload(number, "maintainer", body);
            payload["issue"]["title"] = json!(report.text());
            world.github.state().issues.insert(number, payload["issue"].clone());
            let sign = |request| github::signed(request, "issues", &payload.to_string());
            (format!("issues/{number}/comments"), post(world, &mut dice, "/hooks/github", &sign).await)
        }
        Source::Feishu => {
            let mention = if report.is_request() { "@Tomte " } else { "" };
            let id = world.feishu.post(Draft::text(TEAM, MEMBER, &format!("{mention}{}", report.text())));
            let acknowledged = push(world, &id).await;
            (id, acknowledged)
        }
        Source::Web => {
            let id = format!("r{}", report.number);
            let event = json!({
                "id": id, "thread": dice.pick(&CHATS), "author": "dev", "text": report.text(),
                "addressed": report.is_request(),
            });
            let fill = |request: RequestBuilder| request.bearer_auth(TOKEN).json(&event);
            (id, insist(world, &mut dice, "/api/v1/events", &fill).await)
        }
        Source::Mail => {
            let (id, mut raw) = mail::letter(mail::MEMBER, "Subject: Today", &report.text());
            if !report.is_request() {
                raw = raw.replace("\nTo: ", "\nTo: team@example.com\r\nCc: ");
            }
            let fill = |request: RequestBuilder| request.bearer_auth(TOKEN).body(raw.clone());
            (id, insist(world, &mut dice, "/hooks/mail", &fill).await)
        }
    };
    Receipt { address, acknowledged }
}

async fn push(world: &World, message: &str) -> bool {
    let event = world.feishu.event_of(message);
    for _ in 0..PUSHES {
        let answer = timeout(Duration::from_secs(3), world.feishu.push(&event)).await;
        if answer.is_ok_and(|answer| answer["code"] == 200) {
            return true;
        }
        sleep(Duration::from_secs(1)).await;
    }
    false
}

type Fill<'a> = &'a dyn Fn(RequestBuilder) -> RequestBuilder;

async fn insist(world: &World, dice: &mut Dice, path: &str, fill: Fill<'_>) -> bool {
    let began = Instant::now();
    while began.elapsed() < PERSISTENCE {
        if post(world, dice, path, fill).await {
            return true;
        }
        sleep(dice.seconds(1..3)).await;
    }
    false
}

/// One in ten goes to two nodes at once.
async fn post(world: &World, dice: &mut Dice, path: &str, fill: Fill<'_>) -> bool {
    let (first, copies) = (dice.below(NODES), if dice.below(10) == 0 { 2 } else { 1 });
    let deliver = async |copy: usize| {
        let request = world.http.post(format!("{}{path}", world.nodes[(first + copy) % NODES].url));
        let response = fill(request).timeout(Duration::from_secs(10)).send().await;
        let status = response.map_or(503, |response| response.status().as_u16());
        assert!([202, 429, 503].contains(&status), "{status} from {path}");
        status == 202
    };
    futures::future::join_all((0..copies).map(deliver)).await.contains(&true)
}
