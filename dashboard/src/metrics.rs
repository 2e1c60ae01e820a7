//! Prometheus metrics. They are read from the store at each scrape, so they survive restarts and cost nothing between.

use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use llm::Amount;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use protocol::sources::Healths;
use protocol::{Time, Verdict};
use store::{Census, Db, Spending};

use crate::App;
use crate::problem::Problem;

type Labels = Vec<(&'static str, String)>;

const CENSUSES: [(Census, &str, &str, &str); 5] = [
    (Census::WaitingEvents, "events_waiting", "stage", "Events that wait at a stage"),
    (Census::Queues, "queue_depth", "queue", "Work in the outbox, due or not"),
    (Census::Tasks, "tasks", "state", "Tasks on record"),
    (Census::Outcomes, "task_outcomes", "outcome", "Tasks on record that have an outcome"),
    (Census::Notices, "notices", "delivery", "Notices on record"),
];
const TALLIES: [(&str, &str, &str); 3] = [
    (store::HEARD, "events_heard", "Events stored"),
    (store::MATCHED, "events_matched", "Events that a policy matched"),
    (store::INTERRUPTION, "interruptions", "Questions, and messages that nobody asked for"),
];

struct Metrics(Registry);

pub async fn scrape(State(app): State<App>) -> Result<impl IntoResponse, Problem> {
    let (mut metrics, now) = (Metrics(Registry::with_prefix("tomte")), Time::now());
    let healths = app.bus.call(&Healths).await.unwrap_or_default();
    let hears = healths.into_iter().map(|one| (vec![("source", one.source)], f64::from(one.health == "ok")));
    metrics.gauge("connector_ok", "Whether there is fresh evidence that a connector works", hears);
    let mut db = app.store.read().await?;
    metrics.stages(&mut db, now).await?;
    metrics.spending(&db.spending(Time(0), now).await?);
    metrics.budgets(&app.limits.gauges(&db.spending(now, now).await?));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.0).map_err(anyhow::Error::from)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

impl Metrics {
    async fn stages(&mut self, db: &mut Db, now: Time) -> anyhow::Result<()> {
        let tallies = db.tallies(Time(0)).await?;
        for (tally, name, help) in TALLIES {
            let counter = Counter::<u64>::default();
            counter.inc_by(tallies.get(tally).map_or(0, |count| count.unsigned_abs()));
            self.0.register(name, help, counter);
        }
        let verdicts = tallies.into_iter().filter(|(name, _)| name.parse::<Verdict>().is_ok());
        self.counter(
            "verdicts",
            "Events by their first verdict",
            verdicts.map(|(name, count)| (vec![("verdict", name)], count as f64)),
        );
        for (census, name, label, help) in CENSUSES {
            self.gauge(
                name,
                help,
                db.census(census).await?.into_iter().map(|(of, count)| (vec![(label, of)], count as f64)),
            );
        }
        let delay = |(queue, due): (protocol::Queue, Time)| {
            (vec![("queue", queue.to_string())], now.since(due).as_secs_f64())
        };
        self.gauge(
            "queue_delay_seconds",
            "Since a queue's oldest undone work was due",
            db.undone_since(now).await?.into_iter().map(delay),
        );
        let holders = db.holders().await?.into_iter();
        self.gauge(
            "lease_held",
            "Whether a lease's latest node has it",
            holders.map(|one| (vec![("lease", one.name), ("node", one.node)], f64::from(!one.free))),
        );
        let states = [
            (
                "alerts_open",
                "Alerts that are open",
                db.alerts().await?.iter().filter(|alert| alert.open).count(),
            ),
            ("approvals_waiting", "Actions that wait for an approver", db.awaited().await?.len()),
            ("paused", "Whether Tomte is paused", db.paused().await?.into()),
        ];
        for (name, help, count) in states {
            let gauge = Gauge::<i64>::default();
            gauge.set(count as i64);
            self.0.register(name, help, gauge);
        }
        Ok(())
    }

    fn spending(&mut self, rows: &[Spending]) {
        let labels = |row: &Spending| {
            vec![
                ("role", row.role.clone()),
                ("model", row.model.clone()),
                ("policy", row.policy.clone().unwrap_or_default()),
            ]
        };
        let tokens = rows.iter().flat_map(|row| {
            let kinds = [
                ("input", row.spent.input.saturating_sub(row.spent.cached)),
                ("cached", row.spent.cached),
                ("output", row.spent.output),
            ];
            kinds.map(|(kind, tokens)| {
                ([labels(row), vec![("kind", kind.to_owned())]].concat(), tokens as f64)
            })
        });
        self.counter("model_tokens", "Tokens; input is without the cached ones", tokens);
        self.counter(
            "model_calls",
            "Requests to models, failed ones too",
            rows.iter().map(|row| (labels(row), row.spent.calls as f64)),
        );
        self.counter(
            "model_cost",
            "The cost of the calls that had a price",
            rows.iter().map(|row| (labels(row), row.spent.known_cost.into())),
        );
        self.counter(
            "model_unpriced_calls",
            "Calls whose cost is unknown",
            rows.iter().map(|row| (labels(row), row.spent.unpriced_calls as f64)),
        );
    }

    fn budgets(&mut self, budgets: &[llm::Gauge]) {
        let read = |budget: &llm::Gauge| {
            let (unit, limit, used) = match budget.limit {
                Amount::Tokens(limit) => ("tokens", limit as f64, budget.spent.tokens() as f64),
                Amount::Money(limit) => ("money", limit.into(), budget.spent.known_cost.into()),
            };
            let labels = vec![
                ("scope", budget.scope.to_owned()),
                ("policy", budget.policy.clone().unwrap_or_default()),
                ("unit", unit.to_owned()),
            ];
            ((labels.clone(), limit), (labels, used))
        };
        let (limits, used): (Vec<_>, Vec<_>) = budgets.iter().map(read).unzip();
        self.gauge("budget_limit", "A daily budget", limits);
        self.gauge("budget_used", "What has been used of it today", used);
    }

    fn gauge(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&escaped(labels)).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counter(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&escaped(labels)).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}

/// The encoder writes values as they are, and people name models and policies.
fn escaped(labels: Labels) -> Labels {
    let escape = |value: String| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    labels.into_iter().map(|(name, value)| (name, escape(value))).collect()
}
