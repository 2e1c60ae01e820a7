//! A crash at any commit of the main job ends in the same single pull request.
//!
//! A seeded sample of the points runs by default. `TOMTE_CRASH_POINTS=all` runs every one.

mod model;
mod outages;
mod proxy;

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::SeqCst;

use futures::{FutureExt, StreamExt};
use rustix::process::Signal;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use self::proxy::{Point, Proxy};
use crate::support::github::GitHub;
use crate::support::repo::Repo;
use crate::support::tomte::{TOKEN, Tomte};
use crate::support::{eventually, postgres};

const SAMPLE: usize = 6;
/// The relay batches what it finds, so one run may have a few commits more than another.
const SPARE: usize = 4;
/// Most of a run is the wait for a dead worker's lease.
const AT_ONCE: usize = 10;

/// The model's answers that the store holds: the filter's verdict, and the steps.
const JOURNALLED: &str = r#"SELECT (SELECT COUNT(*) FROM events WHERE stage <> 'filter')
    + (SELECT COUNT(*) FROM steps WHERE body::jsonb ->> 'step' IN ('reply', 'judged'))"#;
const FINISHED: &str = "SELECT COUNT(*) FROM tasks WHERE state NOT IN ('queued', 'running')
    AND NOT EXISTS (SELECT 1 FROM outbox)";

#[tokio::test]
async fn a_crash_at_any_commit_ends_in_the_same_single_pull_request() {
    let whole = main_job(None).await;
    assert_eq!(
        (whole.calls, whole.repeated),
        (6, 0),
        "the filter, three steps, the reviewer and the describer"
    );
    let mut points: Vec<_> =
        (1..=whole.commits + SPARE).flat_map(|nth| [Point::Before(nth), Point::After(nth)]).collect();
    if std::env::var("TOMTE_CRASH_POINTS").as_deref() != Ok("all") {
        points.sort_by_key(|point| protocol::digest(format!("{point:?}")));
        points.truncate(SAMPLE);
    }
    let run = async |point| (point, AssertUnwindSafe(main_job(Some(point))).catch_unwind().await.ok());
    let runs = futures::stream::iter(points).map(run).buffer_unordered(AT_ONCE);
    let runs: Vec<_> = runs.inspect(|(point, run)| println!("{point:?}: {run:?}")).collect().await;

    let differs = |run: &Option<Run>| run.as_ref().is_none_or(|run| run.tree != whole.tree);
    let failed: Vec<_> = runs.iter().filter(|(_, run)| differs(run)).map(|(point, _)| point).collect();
    assert!(failed.is_empty(), "{failed:?}");
    let crashed = runs.iter().flat_map(|(_, run)| run).filter(|run| run.crashed).count();
    assert!(crashed * 3 >= runs.len() * 2, "only {crashed} of {} runs reached their point", runs.len());
}

#[derive(Debug)]
struct Run {
    crashed: bool,
    commits: usize,
    calls: usize,
    repeated: usize,
    tree: String,
}

/// From a remark in a chat to a public pull request and one line in the chat.
async fn main_job(point: Option<Point>) -> Run {
    let (database, (model, calls), repo) = (postgres::database().await, model::start().await, Repo::calc());
    let (proxy, url) = Proxy::start(&database, point).await;
    let mut sql = PgConnection::connect(&database).await.unwrap();
    let mut tomte = Tomte::new(&model);
    tomte.set(&format!("repos = [{{ name = 'acme/calc', test = '{}' }}]", crate::support::repo::SUITE));
    let github = GitHub::host(&mut tomte, &repo, false).await;
    tomte.database(Some(url)).start().await;
    proxy.begin_counting();

    let mut accepted = false;
    let undisturbed = async {
        accepted = remark(&tomte).await;
        finished(&mut PgConnection::connect(&database).await.unwrap()).await
    };
    tokio::select! { () = proxy.reached.notified() => {}, () = undisturbed => {} }
    let (crashed, mut lost) = (proxy.is_cut(), 0);
    if crashed {
        tomte.signal(Signal::KILL).await;
        let kept = count(&mut sql, JOURNALLED).await;
        lost = calls.load(SeqCst) - kept;
        proxy.mend();
        tomte.start().await;
        // As a source does when it got no answer.
        assert!(accepted || remark(&tomte).await);
        finished(&mut sql).await;
    }

    let calls = calls.load(SeqCst);
    let repeated = calls - count(&mut sql, JOURNALLED).await;
    assert_eq!(repeated, lost, "{point:?}: only an answer that was not yet journalled is asked for again");
    assert!(repeated <= 1, "{point:?}: a task has one call under way at a time");
    let task = tomte.only_task().await;
    assert!(task["result"].is_string(), "{point:?}: {task}");
    let pull = github.next("pulls").await;
    assert_eq!(task["result"], pull["html_url"]);
    assert_eq!(tomte.said("general", 1).await, ["I opened a pull request: Keep fractions"]);
    let [branch] = &repo.tomtes_branches()[..] else { panic!("{point:?}: not one branch") };
    assert_eq!(repo.git(&["log", "--format=%s", &format!("main..{branch}")]), "Keep fractions");
    let tree = repo.git(&["rev-parse", &format!("{branch}^{{tree}}")]);
    Run { crashed, commits: proxy.commits.load(SeqCst), calls, repeated, tree }
}

/// Says whether it was accepted.
async fn remark(tomte: &Tomte) -> bool {
    let event = json!({"id": "m1", "thread": "general", "author": "dev", "text": "the mean is off"});
    let response = tomte.request("POST", "/api/v1/events").bearer_auth(TOKEN).json(&event).send().await;
    response.is_ok_and(|response| response.status() == 202)
}

async fn finished(sql: &mut PgConnection) {
    eventually("the job to finish", async || (count(sql, FINISHED).await > 0).then_some(())).await
}

async fn count(sql: &mut PgConnection, select: &'static str) -> usize {
    sqlx::query_scalar::<_, i64>(select).fetch_one(sql).await.unwrap() as usize
}
