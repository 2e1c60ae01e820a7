//! The reckoning: what the API shows and the fakes received, against what each report should bring.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;
use sqlx::{Connection, PgConnection};

use super::faults::Service;
use super::reports::{Kind, Report, Source, matter_in};
use super::senders::{CHATS, Receipt};
use super::world::World;
use crate::support::tomte::Tomte;
use crate::support::weather::Spell;

/// Five times the longest backoff.
const PATIENCE: Duration = Duration::from_secs(300);

const UNDONE: &str = "
    SELECT 'event ' || key || ' is at the ' || stage FROM events WHERE stage <> 'done'
    UNION ALL SELECT 'task ' || id || ' is ' || state FROM tasks WHERE state IN ('queued', 'running')
    UNION ALL SELECT 'notice ' || id || ' is pending: ' || detail FROM notices WHERE delivery = 'pending'
    UNION ALL SELECT 'the outbox holds ' || queue || ' ' || item FROM outbox";
const STORED: &str = "SELECT key FROM events WHERE body LIKE '%[report %'";
/// SMTP cannot be asked what it has, so Tomte records such a mail as `unknown` rather than risk a second.
const IN_DOUBT: &str = "SELECT detail || ': ' || (body::jsonb ->> 'body') FROM notices WHERE delivery = 'unknown' AND lane LIKE 'mail:%'";

/// Waits until nothing is left to do, or what is left has stopped shrinking. Then the audit names it.
pub async fn settle(world: &World, reports: usize) {
    let (mut least, mut since) = (usize::MAX, Instant::now());
    while least > 0 && since.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if let (Ok(stored), Ok(undone)) = (select(world, STORED).await, select(world, UNDONE).await) {
            let left = reports.saturating_sub(stored.len()) + undone.len();
            if left < least {
                (least, since) = (left, Instant::now());
            }
        }
    }
}

async fn select(world: &World, sql: &'static str) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar(sql).fetch_all(&mut PgConnection::connect(&world.database_url).await?).await
}

struct Record {
    events: Vec<Value>,
    tasks: Vec<Value>,
    pulls: Vec<Value>,
    /// Every comment, message and mail, by what it replies to.
    said: BTreeMap<String, Vec<String>>,
    in_doubt: Vec<String>,
}

/// Ends the nodes, and returns all that is wrong.
pub async fn audit(world: &World, reports: &[Report], receipts: &[Receipt]) -> Vec<String> {
    world.healthy().await;
    let mut wrongs = select(world, UNDONE).await.unwrap();
    let mut record = Record::of_tomte(world).await;
    wrongs.extend(end_nodes(world).await);
    record.add_what_arrived(world);
    summarise(world, reports, receipts, &record).await;

    for (report, receipt) in reports.iter().zip(receipts) {
        let said = record.said.remove(&receipt.address).unwrap_or_default();
        let checks = [record.check_event(report, receipt), record.check_words(report, receipt, &said)];
        let name =
            format!("{} ({:?} of {} by {:?})", report.mark(), report.kind, report.matter, report.source);
        wrongs.extend(checks.into_iter().filter_map(Result::err).map(|why| format!("{name}: {why}")));
    }
    wrongs
        .extend(record.said.iter().map(|(to, texts)| format!("nobody expected {texts:?} in reply to {to}")));

    let firsts = reports.iter().filter(|report| outcome(report.kind).is_some());
    for report in firsts.clone() {
        let checks = [record.check_task(world, report).await, record.check_pull(world, report)];
        wrongs.extend(
            checks.into_iter().filter_map(Result::err).map(|why| format!("{}: {why}", report.matter)),
        );
    }
    let fixes = firsts.clone().filter(|report| outcome(report.kind) == Some("proved")).count();
    let counts = (record.tasks.len(), record.pulls.len(), world.repo.tomtes_branches().len());
    if counts != (firsts.count(), fixes, fixes) {
        wrongs.push(format!("for {fixes} bugs, there are {counts:?} tasks, pull requests and branches"));
    }
    wrongs
}

/// That of the task which is owed to such a report.
fn outcome(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Bug | Kind::Fix => Some("proved"),
        Kind::FalseAlarm => Some("gave_up"),
        Kind::Question => Some("answered"),
        Kind::Chatter | Kind::Duplicate | Kind::Greeting => None,
    }
}

async fn end_nodes(world: &World) -> Vec<String> {
    let mut wrongs = Vec::new();
    for (number, node) in world.nodes.iter().enumerate() {
        let mut tomte = node.tomte.lock().await;
        let (status, log) = (tomte.terminate().await, tomte.log());
        let crashes =
            log.lines().filter(|line| line.contains("panicked at") || line.contains("a role ended"));
        wrongs.extend(crashes.map(|line| format!("node {number} crashed: {line}")));
        wrongs.extend((!status.success()).then(|| format!("node {number} ended with {status}")));
    }
    wrongs
}

async fn every(tomte: &Tomte, listing: &str) -> Vec<Value> {
    let (mut items, mut after) = (Vec::new(), Some(0));
    while let Some(last) = after {
        let page = tomte.get(&format!("{listing}limit=1000&after={last}")).await;
        items.extend(page["items"].as_array().unwrap().iter().cloned());
        after = page["next"].as_i64();
    }
    items
}

fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

fn only<'a>(what: &str, found: impl Iterator<Item = &'a Value>) -> Result<&'a Value, String> {
    match found.collect::<Vec<_>>()[..] {
        [one] => Ok(one),
        ref all => Err(format!("it has {} {what}: {all:?}", all.len())),
    }
}

impl Record {
    async fn of_tomte(world: &World) -> Self {
        let tomte = world.nodes[0].tomte.lock().await;
        let mut record = Self {
            events: every(&tomte, "events?").await,
            tasks: every(&tomte, "tasks?").await,
            pulls: Vec::new(),
            said: BTreeMap::new(),
            in_doubt: select(world, IN_DOUBT).await.unwrap(),
        };
        for chat in CHATS {
            for notice in every(&tomte, &format!("notices?thread={chat}&")).await {
                record.hear(text(&notice, "reply_to"), text(&notice, "text"));
            }
        }
        record
    }

    fn add_what_arrived(&mut self, world: &World) {
        for (path, post) in world.github.read_all() {
            match path.as_str() {
                "pulls" => self.pulls.push(post),
                path => self.hear(path, text(&post, "body").split("\n\n<!-- tomte:").next().unwrap()),
            }
        }
        for reply in world.feishu.read_all() {
            self.hear(&reply.to, &reply.text);
        }
        for reply in world.mail.read_all() {
            self.hear(&reply.header("In-Reply-To"), &reply.text);
        }
    }

    fn hear(&mut self, to: &str, words: &str) {
        self.said.entry(to.to_owned()).or_default().push(words.to_owned());
    }

    fn event_of(&self, report: &Report) -> Result<&Value, String> {
        let mark = report.mark();
        only("stored events", self.events.iter().filter(|event| text(event, "text").contains(&mark)))
    }

    fn task_of(&self, report: &Report) -> Result<&Value, String> {
        only("tasks", self.tasks.iter().filter(|task| matter_in(text(task, "title")) == Some(&report.matter)))
    }

    /// What was never acknowledged must be there too: its source keeps it, and Tomte looks.
    fn check_event(&self, report: &Report, receipt: &Receipt) -> Result<(), String> {
        let event =
            self.event_of(report).map_err(|why| format!("{why}; acknowledged: {}", receipt.acknowledged))?;
        let verdicts: &[&str] = match report.kind {
            Kind::Chatter => &["ignored"],
            Kind::Greeting => &["answered"],
            Kind::Bug | Kind::Duplicate => &["started", "delivered", "duplicate"],
            Kind::FalseAlarm | Kind::Fix | Kind::Question => &["started"],
        };
        let task = self.task_of(report).map_or("", |task| text(task, "id"));
        let right = verdicts.contains(&text(event, "verdict")) && text(event, "task") == task;
        if right { Ok(()) } else { Err(format!("its verdict or its task is wrong: {event}")) }
    }

    fn check_words(&self, report: &Report, receipt: &Receipt, said: &[String]) -> Result<(), String> {
        let matter = &report.matter;
        let result = match report.kind {
            Kind::Chatter | Kind::FalseAlarm => None,
            Kind::Greeting => Some(format!("Hello, {matter}.")),
            Kind::Question => Some(format!("{matter} returns 42.")),
            _ => Some(format!("I opened a pull request: Keep the fraction in {matter}")),
        };
        let count = |opening: &str| said.iter().filter(|words| words.starts_with(opening)).count();
        let results = result.as_deref().map_or(0, count);
        let courtesies = ["On it (task ", "I can't use my model right now."].map(count);
        let allowed = if report.is_request() { courtesies.iter().sum() } else { 0 };
        if results > 1 || courtesies.iter().any(|&times| times > 1) {
            return Err(format!("something was said twice: {said:?}"));
        } else if said.len() != results + allowed {
            return Err(format!("something unexpected was said: {said:?}"));
        }
        // In a repository, the host itself shows a pull request to the issues that it names.
        let started_it = self.event_of(report).is_ok_and(|event| event["verdict"] == "started");
        let owed = result.filter(|_| report.is_request() || (started_it && report.source != Source::GitHub));
        let doubted = |result: &String| self.in_doubt.iter().any(|notice| notice.contains(result));
        match owed {
            Some(result) if results == 0 && !doubted(&result) => {
                Err(format!("{} never got {result:?}, only {said:?}", receipt.address))
            }
            _ => Ok(()),
        }
    }

    async fn check_task(&self, world: &World, report: &Report) -> Result<(), String> {
        let task = self.task_of(report)?;
        let expected = outcome(report.kind).unwrap();
        // After its pull request, a task waits for the review.
        let state = if expected == "proved" { "waiting" } else { "ended" };
        if task["outcome"] == expected && task["state"] == state {
            return Ok(());
        }
        let mut sql = PgConnection::connect(&world.database_url).await.unwrap();
        let steps = sqlx::query_scalar("SELECT left(body, 500) FROM steps WHERE task = $1 ORDER BY number");
        let steps: Vec<String> = steps.bind(text(task, "id")).fetch_all(&mut sql).await.unwrap();
        Err(format!("its task should be {state} and {expected}: {task}\n    {}", steps.join("\n    ")))
    }

    fn check_pull(&self, world: &World, report: &Report) -> Result<(), String> {
        if outcome(report.kind) != Some("proved") {
            return Ok(());
        }
        let matter = &report.matter;
        let pull =
            only("pull requests", self.pulls.iter().filter(|pull| text(pull, "title").contains(matter)))?;
        let commits = format!("main..{}", text(&pull["head"], "ref"));
        let changes = world.repo.git(&["log", "--format=%s", "--name-only", &commits]);
        if changes != format!("Keep the fraction in {matter}\n\ntests/test_{matter}.py\n{matter}.py") {
            return Err(format!("its branch holds {changes:?}"));
        }
        let task = self.task_of(report)?;
        if task["result"] == pull["html_url"] {
            Ok(())
        } else {
            Err(format!("its task names another: {task}"))
        }
    }
}

async fn summarise(world: &World, reports: &[Report], receipts: &[Receipt], record: &Record) {
    let mut kinds = BTreeMap::<Kind, usize>::new();
    reports.iter().for_each(|report| *kinds.entry(report.kind).or_default() += 1);
    let acknowledged = receipts.iter().filter(|receipt| receipt.acknowledged).count();
    println!("reports: {kinds:?}; {acknowledged} acknowledged, and the rest left to polling");
    println!(
        "{} tasks, {} pull requests, {} comments, messages and mails",
        record.tasks.len(),
        record.pulls.len(),
        record.said.values().flatten().count(),
    );
    let arrived = |notice: &&String| record.said.values().flatten().any(|words| notice.contains(words));
    let (doubted, arrived) = (record.in_doubt.len(), record.in_doubt.iter().filter(arrived).count());
    println!("{doubted} mails are recorded as unknown, of which {arrived} arrived");
    for notice in &record.in_doubt {
        println!("    {notice}");
    }
    for service in [Service::GitHub, Service::Feishu, Service::Model] {
        let spells = [Spell::Limited, Spell::Down, Spell::Lossy];
        let spoiled = spells.map(|spell| (spell, service.weather(world).spoiled_by(spell)));
        println!("spoiled requests to {service:?}: {spoiled:?}");
    }
    let full = |log: String| log.matches("No space left on device").count();
    let mut at_nodes = 0;
    for node in &world.nodes {
        at_nodes += full(node.tomte.lock().await.log());
    }
    let at_database = full(world.database.lock().await.log());
    println!("a full disk is in the nodes' logs {at_nodes} times, and in the database's {at_database} times");
}
