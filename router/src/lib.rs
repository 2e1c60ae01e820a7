//! Which task an event belongs to. The router knows the task table, and never the code.
//!
//! Requests and overheard reports are routed side by side. Neither waits for the other's model call, so
//! before a task starts, its transaction checks that no task has appeared which the choice did not see.

mod ask;
mod briefing;
pub mod catalog;
mod commit;
mod decide;
mod flakes;
mod lasting;
mod limits;
mod orders;
mod schedules;
mod trace;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bus::Bus;
use llm::{Llm, Role};
use outbox::{Lanes, Node};
use policies::orders::Order;
use policies::phrases::Phrase;
use policies::{Mode, Policy};
use protocol::{
    Deliverable, Delivery, Fate, Heard, Listener, Queue, Repo, Stage, State, Task, Time, Verdict, Work,
};
use store::{Db, Store};
use tokio::sync::{Mutex, Notify, Semaphore};

use crate::catalog::{Catalog, Clues, claim_id};
use crate::commit::Report;
use crate::decide::{Choice, Decision, Errand, Options, Situation, Table};
use crate::lasting::Known;
pub use crate::limits::Limits;

/// After this many outages in a row, whoever asked is told of the delay.
const PATIENCE: i64 = 2;
/// How long an ended task still owns its bug.
const RECENT: Duration = Duration::from_secs(14 * 86_400);
/// Far more than are routed at once, since the messages that wait behind one in its thread count too.
const IN_HAND: usize = 256;
const REQUESTS_AT_ONCE: usize = 8;
/// Requests take turns, which saves asking twice, but one that is slow holds up the others only this long.
const LONGEST_TURN: Duration = Duration::from_secs(2);
const ORDERS_WAIT: Duration = Duration::from_secs(1);
const WHILE_CROWDED: Duration = Duration::from_secs(3);

pub struct Router {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    pub policies: policies::Current,
    pub repos: Vec<Repo>,
    pub embedder: recall::Embedder,
    pub memories: recall::memory::Memories,
    pub attention: policies::attention::Settings,
    pub limits: Limits,
}

/// What the two lanes share.
struct Desk {
    node: Node,
    catalog: Mutex<Catalog>,
    requests: Semaphore,
    turn: Mutex<()>,
}

/// What is left to do for an event.
enum Next {
    Nothing,
    /// Other tasks have started meanwhile.
    DecideAgain,
    Wait,
}

impl Router {
    /// Routes whenever this node holds the lease, since two routers would each pay to sort the same
    /// reports. Returns once the node has drained.
    pub async fn run(self, node: Node) {
        let router = Arc::new(self);
        node.hold("router", || router.clone().lead(&node)).await;
    }

    async fn lead(self: Arc<Self>, node: &Node) {
        let desk = Desk {
            node: node.clone(),
            catalog: Mutex::default(),
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            turn: Mutex::default(),
        };
        let state = Arc::new((self, desk));
        let lane = |queue, at_once| {
            outbox::consume_all(
                node,
                Lanes { queues: vec![(queue, at_once)], in_all: at_once },
                state.clone(),
                |state, work| async move { state.0.drain(&state.1, &work).await },
            )
        };
        let schedules = node.until_draining(state.0.keep_schedules());
        tokio::join!(lane(Queue::Route, IN_HAND), lane(Queue::Overheard, 1), schedules);
    }

    async fn drain(&self, desk: &Desk, Work { queue: lane, item: thread, .. }: &Work) -> Result<()> {
        if *lane == Queue::Route
            && !self.store.read().await?.next_in_lane(thread, Queue::Overheard).await?.is_empty()
        {
            self.look_again(thread, Time::now()).await?;
        }
        let mut again = false;
        loop {
            let events = self.store.read().await?.next_in_lane(thread, *lane).await?;
            let Some(first) = events.first() else { return Ok(()) };
            if first.due_at > Time::now() {
                return self.let_orders_pass(desk, *lane, first).await;
            }
            again = match self.route_beside_orders(desk, *lane, &events, again).await? {
                Next::Nothing => false,
                Next::DecideAgain => true,
                Next::Wait => return self.look_again(thread, Time::now() + WHILE_CROWDED).await,
            };
        }
    }

    /// Neither side is cancelled, since either may be in a transaction.
    async fn route_beside_orders(
        &self,
        desk: &Desk,
        lane: Queue,
        events: &[Heard],
        again: bool,
    ) -> Result<Next> {
        let routed = Notify::new();
        let routing = async {
            let next = self.route(desk, lane, events, again).await;
            routed.notify_one();
            next
        };
        let passing = async {
            while tokio::time::timeout(ORDERS_WAIT, routed.notified()).await.is_err() {
                self.let_orders_pass(desk, lane, &events[0]).await?;
            }
            Ok(())
        };
        let (next, passed) = tokio::join!(routing, passing);
        passed.and(next)
    }

    /// An order needs no model, so it does not wait behind a request that does.
    async fn let_orders_pass(&self, desk: &Desk, lane: Queue, first: &Heard) -> Result<()> {
        if lane != Queue::Route {
            return Ok(());
        }
        let behind = self.store.read().await?.requests_behind(first).await?;
        for heard in behind.into_iter().filter(|heard| heard.due_at <= Time::now()) {
            let Some(order) = Order::of(&heard.event, true) else { continue };
            let subscribers = self.store.read().await?.subscribers(heard.event.follows().as_slice()).await?;
            // With no task there, "stop" is about the request before it.
            if order != Order::Stop || subscribers.values().any(|task| task.state != State::Ended) {
                self.route(desk, lane, &[heard], false).await?;
            }
        }
        Ok(())
    }

    #[tracing::instrument(level = "error", skip_all, fields(event = events[0].event.key()))]
    async fn route(&self, desk: &Desk, lane: Queue, events: &[Heard], again: bool) -> Result<Next> {
        let first = &events[0];
        let order = Order::of(&first.event, true).filter(|_| first.fate == Fate::at(Stage::Router));
        if let Some(order) = order.as_ref().filter(|order| **order != Order::Stop) {
            let mut tx = self.store.begin().await?;
            orders::obey(self, &mut tx, first, order, Time::now()).await?;
            return tx.commit().await.map(|()| Next::Nothing);
        }
        let policies = self.policies.get();
        let report = match self.report(events, &policies).await {
            Ok(report) => report,
            Err(error) => return self.postpone(lane, first, &error.to_string(), Time::default()).await,
        };
        let _turn = match report.errand {
            Errand::Request if report.member && order.is_none() => {
                // Having lost one race, it waits longer rather than pay for losing another.
                let patience = LONGEST_TURN * if again { 10 } else { 1 };
                Some((desk.requests.acquire().await?, tokio::time::timeout(patience, desk.turn.lock()).await))
            }
            _ => None,
        };

        ensure!(!desk.node.is_draining(), "this node is draining");
        let last_seen = self.store.read().await?.last_task().await?;
        let (table, decision) = self.decide(desk, &report).await?;
        let choices = match decision {
            Decision::Wait => return Ok(Next::Wait),
            Decision::Made(Choice::Attach(task, _)) if report.member && order.is_some() => {
                vec![Choice::Stop(task)]
            }
            Decision::Made(choice) => vec![self.checked(&report, &table, choice)],
            Decision::Ask(options) => match self
                .ask(&report, &options, self.known(&report, &options).await?)
                .await
            {
                Err(llm::Error::Outage { why, not_before }) => {
                    return self.postpone(lane, first, &why, not_before).await;
                }
                answer => answer?.into_iter().map(|choice| self.checked(&report, &table, choice)).collect(),
            },
        };
        tracing::debug!(event = first.event.key(), ?choices, "routed");
        self.commit(desk, &report, choices, last_seen).await
    }

    async fn report<'a>(&self, events: &'a [Heard], policies: &'a [Policy]) -> Result<Report<'a>> {
        let Heard { event, fate, .. } = &events[0];
        let acting = |policy: &&Policy| {
            Some(&policy.name) == fate.policy.as_ref() && matches!(policy.mode, Mode::Shadow | Mode::Act)
        };
        let (policy, matched) = (policies.iter().find(acting), fate.policy.is_some());
        let claims = fate.verdict == Some(Verdict::Claimed);
        let member_claims = claims && !event.bot && self.bus.all_members(events, false).await?;
        let errand = match (&fate.task, claims) {
            // A stranger's claim counts for nothing, so a report that comes with one is a report still.
            (task, true) if member_claims || !matched => Errand::Claim(task.clone()),
            _ if matched => Errand::Report(policy.map_or(Deliverable::Change, |policy| policy.delivers)),
            (Some(task), _) => Errand::Remark(task.clone()),
            (None, _) => Errand::Request,
        };
        let member = match errand {
            Errand::Claim(_) => member_claims,
            _ => self.bus.all_members(events, matched).await?,
        };
        Ok(Report { events, errand, policy, member, budget: self.limits.budget })
    }

    async fn decide(&self, desk: &Desk, report: &Report<'_>) -> Result<(Table, Decision)> {
        if matches!(report.errand, Errand::Report(_)) && report.policy.is_none() {
            let reason = "its policy was switched off".to_owned();
            return Ok((Table::default(), Decision::Made(Choice::Refuse { reason, phrase: None })));
        }
        if let Some(reason) = self.flaked(report).await? {
            return Ok((Table::default(), Decision::Made(Choice::Refuse { reason, phrase: None })));
        }
        let only_repo = self.repos.first().filter(|_| self.repos.len() == 1).map(|repo| repo.name.as_str());
        let clues = &mut Clues::of(report.events.iter().map(|heard| &heard.event), only_repo);
        let mut catalog = desk.catalog.lock().await;
        let (mut db, now) = (self.store.read().await?, Time::now());
        let table = read_table(&mut db, report, now).await?;
        catalog.update(&mut db, &table.recent, &table.claims, only_repo).await?;
        drop(db);
        catalog.embed(clues, &self.embedder, &self.store).await;
        let decision = decide::decide(&Situation {
            event: &report.events[0].event,
            errand: &report.errand,
            member: report.member,
            clues,
            table: &table,
            catalog: &catalog,
            repos: &self.repos,
            limits: &self.limits,
            now,
        });
        Ok((table, decision))
    }

    /// Why this report needs no task, if it is red CI from known flakes.
    async fn flaked(&self, report: &Report<'_>) -> Result<Option<String>> {
        let ([Heard { event, .. }], Errand::Report(_)) = (report.events, &report.errand) else {
            return Ok(None);
        };
        let Some(repo) = event.repo.as_ref().filter(|_| flakes::is_red_ci(event)) else { return Ok(None) };
        let known = self.store.read().await?.flakes(repo, Time::now()).await?;
        Ok(flakes::explain(&event.text, &known.iter().map(|flake| flake.test.as_str()).collect::<Vec<_>>()))
    }

    /// Fails only in an outage.
    async fn ask(
        &self,
        report: &Report<'_>,
        options: &Options,
        known: Known,
    ) -> Result<Vec<Choice>, llm::Error> {
        let at_fault = self.llm.blames_message(Role::Router, report.events[0].failures).await;
        match ask::choose(&self.llm, report.events, options, &known).await {
            Err(error) if at_fault || !matches!(error, llm::Error::Outage { .. }) => {
                Ok(vec![Choice::Unavailable(error.to_string())])
            }
            answer => answer,
        }
    }

    /// What can be settled only once a repository or a claim is named.
    fn checked(&self, report: &Report<'_>, table: &Table, choice: Choice) -> Choice {
        let settled = match &choice {
            Choice::Start { repo, .. } => report
                .policy
                .and_then(|policy| self.limits.refusal(policy, repo, table, Time::now()))
                .map(|reason| Choice::Refuse { reason, phrase: None }),
            Choice::Claimed(id) => table
                .claims
                .iter()
                .find(|claim| claim_id(claim) == *id)
                .map(decide::claimed_in)
                .map(Choice::Claimed),
            _ => None,
        };
        settled.unwrap_or(choice)
    }

    async fn commit(
        &self,
        desk: &Desk,
        report: &Report<'_>,
        choices: Vec<Choice>,
        last_seen: i64,
    ) -> Result<Next> {
        let (first, mut tx) = (&report.events[0], self.store.begin().await?);
        if tx.event(&first.event.key()).await?.is_none_or(|stored| stored.fate.stage != first.fate.stage) {
            return Ok(Next::Nothing);
        }
        if tx
            .tasks(last_seen, 1000)
            .await?
            .iter()
            .any(|(_, new)| choices.iter().any(|choice| rivals(new, report, choice)))
        {
            return Ok(Next::DecideAgain);
        }
        report.commit(&mut tx, choices.clone(), Time::now()).await?;
        tx.commit().await?;
        for choice in &choices {
            if let Choice::Attach(task, _) = choice {
                desk.catalog.lock().await.forget(task.as_str());
            }
        }
        Ok(Next::Nothing)
    }

    async fn look_again(&self, thread: &str, due_at: Time) -> Result<()> {
        let mut tx = self.store.begin().await?;
        tx.look_again(Queue::Overheard, thread, due_at).await?;
        tx.commit().await
    }

    async fn postpone(&self, lane: Queue, heard: &Heard, why: &str, not_before: Time) -> Result<Next> {
        tracing::warn!(event = heard.event.key(), "routing waits: {why}");
        let now = Time::now();
        let mut tx = self.store.begin().await?;
        let due_at = tx.postpone(heard, not_before, now).await?;
        tx.enqueue(lane, &heard.event.address().thread_key(), due_at).await?;
        if heard.failures == PATIENCE && heard.fate.policy.is_none() && heard.fate.verdict.is_none() {
            tx.insert_notice(&Phrase::Delayed.notice(None, &Listener::of(heard)), Delivery::Pending, now)
                .await?;
        }
        tx.commit().await.map(|()| Next::Nothing)
    }
}

async fn read_table(db: &mut Db, report: &Report<'_>, now: Time) -> Result<Table> {
    let anchor = report.events[0].event.follows();
    let reported = matches!(report.errand, Errand::Report(_));
    Ok(Table {
        subscriber: db.subscribers(anchor.as_slice()).await?.into_values().next(),
        sharing: db.sharing(&anchor.unwrap_or_default()).await?,
        recent: db.tasks_since(now - RECENT).await?,
        claims: db.claims(now).await?,
        unread: if reported { db.unread_pull_requests().await? } else { Vec::new() },
    })
}

/// Whether a task that the choice did not see might have changed it.
fn rivals(new: &Task, report: &Report<'_>, choice: &Choice) -> bool {
    let comparable =
        report.errand != Errand::Request || new.mandate.audience.may_reach(&report.events[0].event.audience);
    comparable && matches!(choice, Choice::Start { repo, .. } if repo.eq_ignore_ascii_case(&new.mandate.repo))
}
