//! `tomte spending`.

use anyhow::Result;
use protocol::text::one_line;
use protocol::{Money, Time};
use serde::Deserialize;
use serde_json::Value;

use super::{offline, print, print_json, text};
use crate::client::{Client, NotRunning};
use crate::config::Config;
use crate::terminal::pad;

#[derive(clap::Args)]
pub struct Args {
    /// How many days to add up, today included
    #[arg(long, default_value_t = llm::USUAL_DAYS, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
}

pub async fn run(config: &Config, Args { days }: Args, json: bool) -> Result<()> {
    // A running service has the limits that it started with, whatever the file says now.
    let live = async { Client::of(config)?.get_with(&["spending"], &[("days", &days.to_string())]).await };
    let report = match live.await {
        Err(error) if error.is::<NotRunning>() => {
            llm::spending(&offline::record(config).await?, &config.limits.daily(), days, Time::now()).await?
        }
        report => report?,
    };
    if json { print_json(&report) } else { show(&report) }
}

/// Of one total in JSON.
pub fn cost(spent: &Value) -> String {
    match (money(&spent["cost"]), money(&spent["cost_at_least"])) {
        (Some(cost), _) => cost,
        (None, Some(part)) => format!("unknown, at least {part}"),
        (None, None) => "unknown".to_owned(),
    }
}

fn money(amount: &Value) -> Option<String> {
    Money::deserialize(amount).ok().map(|money| money.to_string())
}

fn show(report: &Value) -> Result<()> {
    let rows = |field: &str| report[field].as_array().into_iter().flatten();
    let line = |name: &str, [calls, input, cached, output]: [String; 4], cost: &str| {
        print(format!(
            "{} {calls:>7} {input:>12} {cached:>12} {output:>11}  {cost}",
            pad(&one_line(name, 60), 28)
        ))
    };
    let counts = ["calls", "input", "cached", "output"];
    let total =
        |name: &str, spent: &Value| line(name, counts.map(|count| spent[count].to_string()), &cost(spent));
    for (group, field) in [("days", "day"), ("roles", "role"), ("policies", "policy"), ("models", "model")] {
        line(&field.to_uppercase(), counts.map(str::to_uppercase), "COST")?;
        rows(group)
            .try_for_each(|row| total(row[field].as_str().unwrap_or("(requests and sorting)"), row))?;
        if group == "days" {
            total("total", &report["total"])?;
        }
        print("")?;
    }
    let line = |name: &str, [limit, used, left]: [String; 3], setting: &str| {
        print(format!("{} {limit:>12} {used:>12} {left:>12}  {setting}", pad(name, 28)))
    };
    let amounts = ["limit", "used", "left"];
    line("TODAY (UTC)", amounts.map(str::to_uppercase), "SETTING")?;
    rows("limits").try_for_each(|row| {
        let amount = |field: &str| match text(&row["unit"]) {
            "money" => money(&row[field]).unwrap_or_else(|| "unknown".to_owned()),
            _ => row[field].to_string(),
        };
        let name = format!("{} {}", text(&row["scope"]), text(&row["policy"]));
        line(&name, amounts.map(amount), text(&row["setting"]))
    })
}
