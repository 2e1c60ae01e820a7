//! Spending over time, by role and by policy.

use std::collections::BTreeMap;

use maud::{Markup, html};
use protocol::Time;
use store::{DAY, Db, Spending, Spent, midnight};

use super::frame::Viewer;
use super::parts::{bar, card, number};
use crate::App;

const SERIES: usize = 6;
const FEWEST_DAYS: u16 = 7;

pub async fn section(viewer: &Viewer, app: &App, db: &mut Db, days: u16) -> anyhow::Result<Markup> {
    let today = midnight(viewer.now);
    let days: Vec<Time> = (0..days.max(FEWEST_DAYS)).rev().map(|back| today - DAY * back.into()).collect();
    let rows = db.spending(days[0], today).await?;
    let title = viewer.say(format!("Spending in {} days", days.len()), format!("{} 天的用量", days.len()));
    if rows.is_empty() {
        return Ok(card(
            &title,
            &html! {},
            &html! { p.empty { (viewer.say("No model has been called.", "还没有调用过模型。")) } },
        ));
    }
    let roles = totals(&rows, |row| &row.role);
    let others = viewer.say("requests and filters", "请求与筛选");
    let policies = totals(&rows, |row| row.policy.as_deref().unwrap_or(others));
    let (all, used) = (sum(rows.iter()), sum(rows.iter().filter(|row| row.day == today)).tokens());
    let content = html! {
        .pad.stack {
            (chart(viewer, &rows, &days, &roles))
            .pair {
                (table(viewer, viewer.say("Role", "角色"), &roles, true))
                (table(viewer, viewer.say("Policy", "策略"), &policies, false))
            }
            div {
                p.soft { (viewer.say("Today: ", "今日：")) (number(used)) " / " (number(app.limits.tokens_per_day)) " tokens" }
                (bar(used, app.limits.tokens_per_day))
            }
        }
    };
    Ok(card(
        &title,
        &html! { span.soft { (number(all.tokens())) " tokens · " (viewer.say("cost ", "费用 ")) (viewer.cost(&all)) } },
        &content,
    ))
}

impl Viewer {
    pub fn cost(&self, spent: &Spent) -> String {
        spent.cost().map_or_else(|| self.say("unknown", "未知").to_owned(), |cost| cost.to_string())
    }
}

fn sum<'a>(rows: impl Iterator<Item = &'a Spending>) -> Spent {
    rows.map(|row| row.spent).sum()
}

/// Largest first.
fn totals<'a>(rows: &'a [Spending], name: impl Fn(&'a Spending) -> &'a str) -> Vec<(&'a str, Spent)> {
    let mut groups: BTreeMap<&str, Vec<&Spending>> = BTreeMap::new();
    rows.iter().for_each(|row| groups.entry(name(row)).or_default().push(row));
    let mut totals: Vec<_> = groups.into_iter().map(|(name, rows)| (name, sum(rows.into_iter()))).collect();
    totals.sort_by_key(|(_, spent)| std::cmp::Reverse(spent.tokens()));
    totals
}

fn date(day: Time) -> String {
    jiff::Timestamp::from(day).strftime("%m-%d").to_string()
}

fn series(index: usize) -> String {
    format!("series-{}", index.min(SERIES - 1))
}

fn chart(viewer: &Viewer, rows: &[Spending], days: &[Time], roles: &[(&str, Spent)]) -> Markup {
    let tokens = |day: Time, roles: &[(&str, Spent)]| {
        sum(rows.iter().filter(|row| row.day == day && roles.iter().any(|(role, _)| *role == row.role)))
            .tokens()
    };
    let top = days.iter().map(|&day| tokens(day, roles)).max().unwrap_or(0).max(1);
    let scaled = |tokens: u64| tokens as f64 * 100.0 / top as f64;
    let bars = html! {
        svg.chart viewBox={"0 0 " (days.len() * 10) " 100"} preserveAspectRatio="none" aria-hidden="true" {
            @for (column, &day) in days.iter().enumerate() {
                @for (index, (role, _)) in roles.iter().enumerate() {
                    @let own = tokens(day, &roles[index..=index]);
                    rect class=(series(index)) x=(column * 10 + 2) width="6" y=(format!("{:.2}", 100.0 - scaled(tokens(day, &roles[..=index])))) height=(format!("{:.2}", scaled(own))) {
                        title { (date(day)) " " (role) ": " (number(own)) }
                    }
                }
            }
        }
    };
    html! {
        figure.stack.tight {
            figcaption.soft { (viewer.say("Tokens a day (UTC) · peak ", "每日 token（UTC）· 峰值 ")) (number(top)) }
            div {
                (bars)
                @if days.len() > usize::from(FEWEST_DAYS) {
                    .row.spread.soft { span { (date(days[0])) } span { (date(days[days.len() - 1])) } }
                } @else {
                    .days.soft { @for &day in days { span { (date(day)) } } }
                }
            }
        }
    }
}

fn table(viewer: &Viewer, heading: &str, totals: &[(&str, Spent)], swatches: bool) -> Markup {
    html! {
        table {
            thead { tr { th { (heading) } th { (viewer.say("Calls", "调用")) } th { "Tokens" } th { (viewer.say("Cost", "费用")) } } }
            tbody {
                @for (index, (name, spent)) in totals.iter().enumerate() {
                    tr { td { @if swatches { span class={"swatch " (series(index))} {} } (name) } td { (number(spent.calls)) } td { (number(spent.tokens())) } td { (viewer.cost(spent)) } }
                }
            }
        }
    }
}
