//! What goes wrong. Each fault mends itself after its time, and they overlap.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::dice::Dice;
use super::world::{NATS_SERVERS, NODES, World};
use crate::support::disk::Disk;
use crate::support::link::{Cut, Link};
use crate::support::mail::Mishap;
use crate::support::weather::{Spell, Weather};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Kill(Victim),
    KillAll,
    Terminate,
    /// For longer than any lease.
    Freeze(Victim),
    CutFromDatabase(Cut),
    CutFromNats(Cut),
    /// One NATS server from the other two. Its clients still reach it.
    SplitNats(Cut),
    KillNatsServer,
    WipeNatsServer,
    WipeAllNats,
    RestartDatabase,
    CrashDatabase,
    FillNodeDisk,
    FillDatabaseDisk,
    Spoil(Service, Spell),
    MailDeferred,
    MailUnconfirmed,
}

#[derive(Clone, Copy, Debug)]
pub enum Victim {
    Any,
    /// Whichever next calls a path that ends so, before it has its answer.
    Calling(Service, &'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Service {
    GitHub,
    Feishu,
    Model,
}

pub const KINDS: &[Kind] = &[
    Kind::Kill(Victim::Any),
    Kind::Kill(Victim::Calling(Service::Model, "/completions")),
    Kind::Kill(Victim::Calling(Service::GitHub, "/comments")),
    Kind::Kill(Victim::Calling(Service::GitHub, "/pulls")),
    Kind::Kill(Victim::Calling(Service::Feishu, "/reply")),
    Kind::KillAll,
    Kind::Terminate,
    Kind::Terminate,
    Kind::Freeze(Victim::Calling(Service::Model, "/completions")),
    Kind::Freeze(Victim::Calling(Service::GitHub, "/comments")),
    // Publishing begins with this call.
    Kind::Freeze(Victim::Calling(Service::GitHub, "/acme/calc")),
    Kind::CutFromDatabase(Cut::Reset),
    Kind::CutFromDatabase(Cut::Silent),
    Kind::CutFromNats(Cut::Reset),
    Kind::CutFromNats(Cut::Silent),
    Kind::SplitNats(Cut::Reset),
    Kind::SplitNats(Cut::Silent),
    Kind::KillNatsServer,
    Kind::WipeNatsServer,
    Kind::WipeAllNats,
    Kind::RestartDatabase,
    Kind::CrashDatabase,
    Kind::FillNodeDisk,
    Kind::FillDatabaseDisk,
    Kind::Spoil(Service::GitHub, Spell::Limited),
    Kind::Spoil(Service::GitHub, Spell::Down),
    Kind::Spoil(Service::GitHub, Spell::Lossy),
    Kind::Spoil(Service::Feishu, Spell::Limited),
    Kind::Spoil(Service::Feishu, Spell::Down),
    Kind::Spoil(Service::Feishu, Spell::Lossy),
    Kind::Spoil(Service::Model, Spell::Limited),
    Kind::Spoil(Service::Model, Spell::Down),
    Kind::Spoil(Service::Model, Spell::Lossy),
    Kind::MailDeferred,
    Kind::MailUnconfirmed,
];

/// How long a fault waits for the call that it is aimed at, and a bad spell for a request to spoil.
const AMBUSH: Duration = Duration::from_secs(75);
const SPELL_WAITS: Duration = Duration::from_secs(15);
/// Faults begin in the first half of each. In an even rain no task would get far before the end.
const SQUALL_MILLIS: u128 = 60_000;

pub struct Fault {
    pub at: Duration,
    kind: Kind,
    dice: Dice,
}

pub fn draw(dice: &mut Dice, count: usize, over: Duration) -> Vec<Fault> {
    let early = |at: Duration| at - Duration::from_millis((at.as_millis() % SQUALL_MILLIS / 2) as u64);
    let cards = dice.deal(KINDS, count, over);
    cards.into_iter().map(|(at, kind)| Fault { at: early(at), kind, dice: dice.split() }).collect()
}

impl Service {
    pub fn weather(self, world: &World) -> Weather {
        match self {
            Self::GitHub => world.github.weather.clone(),
            Self::Feishu => world.feishu.weather(),
            Self::Model => world.model.clone(),
        }
    }
}

impl Fault {
    pub async fn strike(&self, world: &World) {
        let mut dice = self.dice.clone();
        let (anyone, server, mut caught) = (dice.below(NODES), dice.below(NATS_SERVERS), None);
        if let Kind::Kill(Victim::Calling(service, path)) | Kind::Freeze(Victim::Calling(service, path)) =
            self.kind
            && let Ok(caller) = timeout(AMBUSH, service.weather(world).caller_of(path)).await
        {
            caught = world.node_at(caller);
        }
        let (number, when) = caught.map_or((anyone, ""), |caller| (caller, " in the call"));
        let lasts = dice.seconds(match self.kind {
            Kind::Freeze(_) => 12..18,
            Kind::CutFromDatabase(_) | Kind::CutFromNats(_) | Kind::SplitNats(_) => 2..16,
            Kind::FillNodeDisk | Kind::FillDatabaseDisk | Kind::Spoil(..) => 4..9,
            _ => 0..3,
        });
        println!(
            "{:.3} {:?} for {lasts:.1?} (node {number}{when}, server {server})",
            jiff::Timestamp::now(),
            self.kind
        );
        let node = &world.nodes[number];
        match self.kind {
            Kind::Kill(_) => end(world, number, Signal::KILL, lasts).await,
            Kind::KillAll => {
                futures::future::join_all((0..NODES).map(|number| end(world, number, Signal::KILL, lasts)))
                    .await;
            }
            Kind::Terminate => end(world, number, Signal::TERM, lasts).await,
            Kind::Freeze(_) => {
                let mut tomte = node.tomte.lock().await;
                if tomte.ended().is_none() {
                    tomte.freeze();
                    sleep(lasts).await;
                    tomte.thaw();
                }
            }
            Kind::CutFromDatabase(how) => cut(std::slice::from_ref(&node.to_database), how, lasts).await,
            Kind::CutFromNats(how) => cut(&node.to_nats, how, lasts).await,
            Kind::SplitNats(how) => cut(&world.routes[server], how, lasts).await,
            Kind::KillNatsServer => restart_nats(world, &[server], false, lasts).await,
            Kind::WipeNatsServer => restart_nats(world, &[server], true, lasts).await,
            Kind::WipeAllNats => restart_nats(world, &Vec::from_iter(0..NATS_SERVERS), true, lasts).await,
            Kind::RestartDatabase => end_database(world, Signal::INT, lasts).await,
            Kind::CrashDatabase => end_database(world, Signal::QUIT, lasts).await,
            Kind::FillNodeDisk => fill(&node.disk, lasts).await,
            Kind::FillDatabaseDisk => fill(&world.database_disk, lasts).await,
            Kind::Spoil(service, spell) => spoil(&service.weather(world), spell, lasts).await,
            Kind::MailDeferred => {
                world
                    .mail
                    .suffer(&[Mishap::Answer(dice.pick(&["421 too many messages", "451 local error"]))]);
            }
            Kind::MailUnconfirmed => world.mail.suffer(&[Mishap::HangUp]),
        }
    }
}

async fn end(world: &World, node: usize, signal: Signal, lasts: Duration) {
    let mut tomte = world.nodes[node].tomte.lock().await;
    if tomte.ended().is_none() {
        tomte.send(signal);
        crate::support::eventually("a node to end", async || tomte.ended()).await;
    }
    sleep(lasts).await;
}

async fn end_database(world: &World, signal: Signal, lasts: Duration) {
    let mut database = world.database.lock().await;
    database.stop(signal).await;
    sleep(lasts).await;
}

async fn restart_nats(world: &World, servers: &[usize], wipe: bool, lasts: Duration) {
    let mut nats = world.nats.lock().await;
    for &server in servers {
        if wipe { nats.servers[server].wipe() } else { nats.servers[server].kill() }
    }
    sleep(lasts).await;
    for &server in servers {
        nats.servers[server].start().await;
    }
}

async fn cut(links: &[Link], how: Cut, lasts: Duration) {
    links.iter().for_each(|link| link.cut(how));
    sleep(lasts).await;
    links.iter().for_each(|link| link.mend(how));
}

/// It takes whatever is freed meanwhile, too.
async fn fill(disk: &Disk, lasts: Duration) {
    let began = Instant::now();
    while began.elapsed() < lasts {
        disk.fill();
        sleep(Duration::from_millis(50)).await;
    }
    disk.free();
}

/// It goes on until it has spoiled a request, if one comes soon.
async fn spoil(weather: &Weather, spell: Spell, lasts: Duration) {
    let (before, began) = (weather.spoiled_by(spell), Instant::now());
    weather.begin(spell);
    sleep(lasts).await;
    while weather.spoiled_by(spell) == before && began.elapsed() < SPELL_WAITS {
        sleep(Duration::from_millis(100)).await;
    }
    weather.end(spell);
}
