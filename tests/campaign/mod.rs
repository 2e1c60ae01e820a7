//! Three nodes, PostgreSQL and three NATS servers hear a stream of reports while faults rain on them.
//! Afterwards nothing may be lost, doubled or left undone.
//!
//! `TOMTE_CAMPAIGN=full` asks for the full form, and `TOMTE_CAMPAIGN_SEED` for other reports and faults.
//! A seed fixes what is tried and when. How that meets the nodes' own timing differs from run to run.

mod audit;
mod dice;
mod faults;
mod model;
mod reports;
mod senders;
mod world;

use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep;

use self::dice::Dice;
use self::world::World;

struct Form {
    reports: usize,
    faults: usize,
    /// Both are spread over this time.
    lasts: Duration,
}

const SHORT: Form = Form { reports: 100, faults: faults::KINDS.len(), lasts: Duration::from_secs(60) };
const FULL: Form = Form { reports: 1000, faults: 200, lasts: Duration::from_secs(540) };

pub async fn run() {
    let form = match std::env::var("TOMTE_CAMPAIGN").as_deref() {
        Ok("full") => FULL,
        Ok("short") | Err(_) => SHORT,
        Ok(other) => panic!("TOMTE_CAMPAIGN is {other:?}; it may be \"short\" or \"full\""),
    };
    let seed = std::env::var("TOMTE_CAMPAIGN_SEED")
        .map_or(1, |seed| seed.parse().expect("TOMTE_CAMPAIGN_SEED is a whole number"));
    println!("TOMTE_CAMPAIGN_SEED={seed}: {} reports and {} faults", form.reports, form.faults);
    let mut dice = Dice(seed);
    let reports = reports::draw(&mut dice, form.reports, form.lasts);
    let faults = faults::draw(&mut dice, form.faults, form.lasts);
    let (world, began) = (World::start(&reports).await, Instant::now());

    let storm = async {
        let sending = join_all(reports.iter().map(async |report| {
            sleep(report.at).await;
            senders::send(&world, report).await
        }));
        let striking = async {
            join_all(faults.iter().map(async |fault| {
                sleep(fault.at).await;
                fault.strike(&world).await;
            }))
            .await;
            let pulls = world.repo.tomtes_branches().len();
            println!("the last fault was mended after {:.0?}, with {pulls} branches pushed", began.elapsed());
        };
        let (receipts, ()) = tokio::join!(sending, striking);
        audit::settle(&world, reports.len()).await;
        println!("settled after {:.0?}", began.elapsed());
        receipts
    };
    let receipts =
        tokio::select! { receipts = storm => receipts, never = world.supervise() => match never {} };

    let wrongs = audit::audit(&world, &reports, &receipts).await;
    assert!(wrongs.is_empty(), "with TOMTE_CAMPAIGN_SEED={seed}:\n{}", wrongs.join("\n"));
}
