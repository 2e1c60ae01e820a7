//! What was spent, as the API and the command line give it.

use std::collections::BTreeMap;

use protocol::{Money, Time};
use serde_json::{Value, json};
use store::{DAY, Spending, Spent, Store, midnight};

use crate::limits::{Amount, Gauge, Limits};

pub const USUAL_DAYS: u16 = 7;

/// For today and the days before it, `days` in all. It reads only the running totals.
pub async fn spending(store: &Store, limits: &Limits, days: u16, now: Time) -> anyhow::Result<Value> {
    let since = midnight(now) - DAY * u32::from(days.saturating_sub(1));
    let rows = store.read().await?.spending(since, now).await?;
    let today: Vec<_> = rows.iter().filter(|row| row.day == midnight(now)).cloned().collect();
    let date = |row: &Spending| json!(row.day).as_str().and_then(|time| time.get(..10)).map(str::to_owned);
    Ok(json!({
        "since": since,
        "resets_at": midnight(now) + DAY,
        "total": rows.iter().map(|row| row.spent).sum::<Spent>(),
        "days": by(&rows, "day", date),
        "roles": by(&rows, "role", |row| Some(row.role.clone())),
        "policies": by(&rows, "policy", |row| row.policy.clone()),
        "models": by(&rows, "model", |row| Some(row.model.clone())),
        "limits": limits.gauges(&today).iter().map(gauge).collect::<Value>(),
    }))
}

fn by(rows: &[Spending], field: &str, key: impl Fn(&Spending) -> Option<String>) -> Value {
    let mut groups = BTreeMap::<_, Spent>::new();
    for row in rows {
        let sum = groups.entry(key(row)).or_default();
        *sum = *sum + row.spent;
    }
    let group = |(key, spent): (Option<String>, Spent)| {
        let mut group = json!(spent);
        group[field] = json!(key);
        group
    };
    groups.into_iter().map(group).collect()
}

fn gauge(Gauge { scope, policy, setting, limit, spent }: &Gauge) -> Value {
    let (unit, [limit, used, left]) = match *limit {
        Amount::Tokens(limit) => {
            ("tokens", [limit, spent.tokens(), limit.saturating_sub(spent.tokens())].map(Value::from))
        }
        Amount::Money(limit) => {
            let left = spent.cost().map(|cost| Money(limit.0.saturating_sub(cost.0)));
            ("money", [Some(limit), spent.cost(), left].map(|money| json!(money)))
        }
    };
    json!({"scope": scope, "policy": policy, "setting": setting, "unit": unit, "limit": limit, "used": used, "left": left})
}
