//! The day's budgets, as plain functions of what was spent.

use std::collections::{BTreeMap, BTreeSet};

use protocol::Money;
use serde::Deserialize;
use store::{Spending, Spent};

#[derive(Clone, Debug)]
pub struct Limits {
    pub tokens_per_day: u64,
    pub money_per_day: Option<Money>,
    /// The end of the day's budget, which unprompted work leaves alone.
    pub percent_for_requests: u8,
    pub each_policy: PolicyLimits,
    pub policies: BTreeMap<String, PolicyLimits>,
}

/// A `[limits.policies.*]` table.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyLimits {
    pub tokens_per_day: Option<u64>,
    pub money_per_day: Option<Money>,
}

/// Whom a call serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose<'a> {
    Request,
    /// It may be a request's, so it may use half of what is kept for those.
    Unsorted,
    /// With its policy, unless all policies share the call.
    Unprompted(Option<&'a str>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Tokens(u64),
    Money(Money),
}

/// One limit, and what counts against it today.
#[derive(Clone, Debug, PartialEq)]
pub struct Gauge {
    /// `day`, `unprompted` or `policy`.
    pub scope: &'static str,
    pub policy: Option<String>,
    /// The key in `tomte.toml`.
    pub setting: String,
    pub limit: Amount,
    pub spent: Spent,
}

impl Limits {
    /// Why the call has to wait for tomorrow, if it has to.
    pub(crate) fn refusal(&self, purpose: Purpose<'_>, today: &[Spending]) -> Option<String> {
        let mut gauges = self.of_day(today, 0);
        match purpose {
            Purpose::Request => {}
            Purpose::Unsorted => gauges.extend(self.of_day(today, self.percent_for_requests / 2)),
            Purpose::Unprompted(policy) => {
                gauges.extend(self.of_day(today, self.percent_for_requests));
                gauges.extend(policy.into_iter().flat_map(|policy| self.of_policy(today, policy)));
            }
        }
        gauges.iter().find(|gauge| gauge.is_spent()).map(Gauge::reason)
    }

    /// Those of the day, and of each policy that has spent today or has limits of its own.
    pub fn gauges(&self, today: &[Spending]) -> Vec<Gauge> {
        let policies: BTreeSet<_> =
            today.iter().filter_map(|row| row.policy.as_ref()).chain(self.policies.keys()).collect();
        let shares = BTreeSet::from([0, self.percent_for_requests]);
        let mut gauges: Vec<_> = shares.into_iter().flat_map(|kept| self.of_day(today, kept)).collect();
        gauges.extend(policies.into_iter().flat_map(|policy| self.of_policy(today, policy)));
        gauges
    }

    pub fn counts_money(&self) -> bool {
        let mut of_policies = self.policies.values().chain([&self.each_policy]);
        self.money_per_day.is_some() || of_policies.any(|limits| limits.money_per_day.is_some())
    }

    fn of_day(&self, today: &[Spending], percent_kept: u8) -> Vec<Gauge> {
        let part = |whole: u64| (u128::from(whole) * u128::from(100 - percent_kept.min(100)) / 100) as u64;
        let gauge = |setting: &str, limit| Gauge {
            scope: if percent_kept == 0 { "day" } else { "unprompted" },
            policy: None,
            setting: format!("limits.{setting}"),
            limit,
            spent: today.iter().map(|row| row.spent).sum(),
        };
        let money =
            self.money_per_day.map(|money| gauge("money_per_day", Amount::Money(Money(part(money.0)))));
        [gauge("tokens_per_day", Amount::Tokens(part(self.tokens_per_day)))]
            .into_iter()
            .chain(money)
            .collect()
    }

    fn of_policy(&self, today: &[Spending], policy: &str) -> Vec<Gauge> {
        let (own, each) = (self.policies.get(policy).copied().unwrap_or_default(), self.each_policy);
        let gauge = |unit: &str, is_own: bool, limit| Gauge {
            scope: "policy",
            policy: Some(policy.to_owned()),
            setting: match is_own {
                true => format!("limits.policies.{policy}.{unit}_per_day"),
                false => format!("limits.{unit}_per_policy_per_day"),
            },
            limit,
            spent: today
                .iter()
                .filter(|row| row.policy.as_deref() == Some(policy))
                .map(|row| row.spent)
                .sum(),
        };
        let tokens = own.tokens_per_day.or(each.tokens_per_day).unwrap_or(self.tokens_per_day / 2);
        let money = own.money_per_day.or(each.money_per_day);
        let money = money.map(|money| gauge("money", own.money_per_day.is_some(), Amount::Money(money)));
        [gauge("tokens", own.tokens_per_day.is_some(), Amount::Tokens(tokens))]
            .into_iter()
            .chain(money)
            .collect()
    }
}

impl Gauge {
    fn is_spent(&self) -> bool {
        match self.limit {
            Amount::Tokens(tokens) => self.spent.tokens() >= tokens,
            Amount::Money(money) => self.spent.known_cost >= money,
        }
    }

    fn reason(&self) -> String {
        let whose = match (&self.policy, self.scope) {
            (Some(policy), _) => format!(" for the policy {policy}"),
            (None, "day") => String::new(),
            (None, _) => " for unprompted work".to_owned(),
        };
        let spent = match self.limit {
            Amount::Tokens(tokens) => format!("{tokens} tokens{whose} are"),
            Amount::Money(money) => format!("budget of {money}{whose} is"),
        };
        format!("today's {spent} spent; raise {} to go on before midnight UTC", self.setting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PURPOSES: [Purpose<'_>; 5] = [
        Purpose::Request,
        Purpose::Unsorted,
        Purpose::Unprompted(None),
        Purpose::Unprompted(Some("a")),
        Purpose::Unprompted(Some("b")),
    ];

    fn limits() -> Limits {
        let b = PolicyLimits { tokens_per_day: Some(700), money_per_day: Some(Money(50)) };
        Limits {
            tokens_per_day: 1000,
            money_per_day: Some(Money(100)),
            percent_for_requests: 20,
            each_policy: PolicyLimits::default(),
            policies: [("b".to_owned(), b)].into(),
        }
    }

    fn row(policy: Option<&str>, input: u64, cost: u64) -> Spending {
        let spent = Spent { input, known_cost: Money(cost), ..Spent::default() };
        Spending { policy: policy.map(str::to_owned), spent, ..Spending::default() }
    }

    /// A dot for each of the purposes that may go on.
    fn check(policy: Option<&str>, tokens: u64, cost: u64) -> String {
        let refused = |purpose| limits().refusal(purpose, &[row(policy, tokens, cost)]).map_or('.', |_| 'x');
        PURPOSES.map(refused).iter().collect()
    }

    #[test]
    fn each_limit_stops_only_those_that_it_is_for() {
        assert_eq!(check(Some("a"), 499, 0), ".....");
        assert_eq!(check(Some("a"), 500, 0), "...x.");
        assert_eq!(check(Some("b"), 699, 49), ".....");
        assert_eq!(check(Some("b"), 700, 0), "....x");
        assert_eq!(check(Some("b"), 0, 50), "....x");
        assert_eq!(check(None, 800, 0), "..xxx");
        assert_eq!(check(None, 0, 80), "..xxx");
        assert_eq!(check(None, 900, 0), ".xxxx");
        assert_eq!(check(None, 1000, 0), "xxxxx");
        assert_eq!(check(None, 0, 100), "xxxxx");
    }

    #[test]
    fn no_run_of_unprompted_calls_leaves_a_request_without_budget() {
        for seed in 0..200 {
            let (mut random, mut today) = (fastrand::Rng::with_seed(seed), Vec::new());
            for _ in 0..100 {
                let purpose = PURPOSES[random.usize(1..PURPOSES.len())];
                if limits().refusal(purpose, &today).is_none() {
                    let policy = if let Purpose::Unprompted(policy) = purpose { policy } else { None };
                    today.push(row(policy, random.u64(..100), random.u64(..10)));
                }
            }
            assert_eq!(limits().refusal(Purpose::Request, &today), None, "seed {seed}");
        }
    }
}
