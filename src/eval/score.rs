//! What the attempts add up to, and how it is worded.

use std::time::Duration;

use humantime_serde::re::humantime::format_duration;
use protocol::text::one_line;
use serde::Serialize;
use serde_json::{Value, json};

use super::cases::Case;
use super::models::Model;
use crate::config::Limits;

/// A model that meets this many errors in a row gets no more cases.
const MOST_ERRORS: usize = 2;

pub struct Attempt {
    pub model: String,
    pub verdict: Verdict,
    pub reason: String,
    /// The change that Tomte proved.
    pub patch: Option<String>,
    pub took: Duration,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Right,
    /// Proved, but the real tests disagree.
    Wrong,
    GaveUp,
    Unproved,
    /// It says nothing of the model, and counts in no share.
    Error,
}

pub struct Usage {
    /// As the API gave it.
    whole: Value,
    cost: Option<f64>,
}

impl Usage {
    pub fn of(task: &Value) -> Self {
        Self { whole: task["usage"].clone(), cost: task["usage"]["cost"].as_f64() }
    }

    pub fn money(&self) -> protocol::Money {
        self.cost.and_then(|cost| cost.try_into().ok()).unwrap_or_default()
    }

    pub fn tokens(&self) -> u64 {
        ["input", "output"].iter().filter_map(|part| self.whole[part].as_u64()).sum()
    }
}

impl Attempt {
    pub fn row(&self, case: &Case) -> Value {
        let counts = |is: bool| (self.verdict != Verdict::Error).then_some(is);
        json!({
            "commit": case.candidate.commit.id, "title": case.candidate.title(), "report_from": case.candidate.report_from(),
            "model": self.model, "verdict": self.verdict, "proved": counts(self.patch.is_some()),
            "right": counts(self.verdict == Verdict::Right), "reason": self.reason, "seconds": self.took.as_secs_f64(),
            "tokens": self.usage.tokens(), "cost": self.usage.cost, "usage": self.usage.whole,
            "tests": case.real.reproducing, "patch": self.patch,
        })
    }

    pub fn line(&self, case: &Case) -> String {
        let verdict = match self.verdict {
            Verdict::Right => "right",
            Verdict::Wrong => "proved but wrong",
            Verdict::GaveUp => "gave up",
            Verdict::Unproved => "not proved",
            Verdict::Error => "error",
        };
        let (id, title, model) = (case.candidate.short_id(), case.candidate.title(), &self.model);
        let (time, tokens, cost) = (time(self.took), self.usage.tokens(), money(self.usage.cost));
        let reason = self.reason.lines().next().map(|reason| format!(": {}", one_line(reason, 200)));
        format!(
            "{id}  {model}  {verdict:<16}  {time}, {tokens} tokens, cost {cost}  {title}{}",
            reason.unwrap_or_default()
        )
    }
}

pub fn is_down(model: &Model, attempts: &[Attempt]) -> bool {
    let latest = attempts.iter().rev().filter(|attempt| attempt.model == model.label);
    latest.take_while(|attempt| attempt.verdict == Verdict::Error).count() >= MOST_ERRORS
}

/// The most that the run may spend.
pub fn ceiling(cases: usize, models: usize, limits: &Limits) -> String {
    let (attempts, each, day) = ((cases * models) as u64, limits.task.tokens, limits.tokens_per_day);
    format!(
        "\nAttempts: {attempts}. They may spend at most {} tokens, and the calls under way when a limit is reached:\n\
         {each} each (limits.task.tokens) and {day} together (limits.tokens_per_day). Ctrl-C stops.\n",
        attempts.saturating_mul(each).min(day)
    )
}

pub fn summary(models: &[Model], attempts: &[Attempt]) -> String {
    let head = ["model", "proved", "right", "proved but wrong", "errors", "time", "tokens", "cost"]
        .map(str::to_owned);
    let rows: Vec<_> =
        [head].into_iter().chain(models.iter().map(|model| totals(&model.label, attempts))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 2;
    let line = |row: &[String; 8]| {
        let cells: String =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}", width(column))).collect();
        format!("\n{}", cells.trim_end())
    };
    let down = models.iter().filter(|model| is_down(model, attempts));
    let down =
        down.map(|model| format!("\n{} got no more cases after {MOST_ERRORS} errors in a row.", model.label));
    rows.iter().map(line).chain(down).collect()
}

fn totals(model: &str, attempts: &[Attempt]) -> [String; 8] {
    let own = || attempts.iter().filter(|attempt| attempt.model == model);
    let count = |verdict| own().filter(|attempt| attempt.verdict == verdict).count();
    let (right, wrong, errors) = (count(Verdict::Right), count(Verdict::Wrong), count(Verdict::Error));
    let share = |part: usize| match own().count() - errors {
        0 => "-".to_owned(),
        all => format!("{part}/{all} ({}%)", (part * 100 + all / 2) / all),
    };
    [
        model.to_owned(),
        share(right + wrong),
        share(right),
        share(wrong),
        errors.to_string(),
        time(own().map(|attempt| attempt.took).sum()),
        own().map(|attempt| attempt.usage.tokens()).sum::<u64>().to_string(),
        money(own().map(|attempt| attempt.usage.cost).sum()),
    ]
}

pub fn caveats(cases: &[Case]) -> String {
    let mut text =
        "\nProved is Tomte's own verdict. Right means that the real commit's tests agree.\n".to_owned();
    let from_messages = cases.iter().filter(|case| !case.candidate.supplied).count();
    if from_messages > 0 {
        text += &format!(
            "{from_messages} of {} reports are commit messages. A message is written after the fix and often names it, which\n\
             flatters the result; give the real reports with --cases.\n",
            cases.len()
        );
    }
    text + "If the repository is public, a model may have seen these fixes in its training."
}

fn time(took: Duration) -> String {
    format_duration(Duration::from_secs(took.as_secs())).to_string()
}

fn money(cost: Option<f64>) -> String {
    // An empty sum is negative zero.
    cost.map_or("unknown".to_owned(), |cost| format!("{:.4}", cost.abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(attempts: &[(Verdict, Value)]) -> String {
        let attempt = |(verdict, cost): &(Verdict, Value)| Attempt {
            model: "a".to_owned(),
            verdict: *verdict,
            reason: String::new(),
            patch: None,
            took: Duration::from_secs(40),
            usage: Usage::of(&json!({"usage": {"input": 7, "cached": 5, "output": 3, "cost": cost}})),
        };
        totals("a", &attempts.iter().map(attempt).collect::<Vec<_>>()).join("|")
    }

    #[test]
    fn an_error_costs_money_but_counts_in_no_share() {
        let attempts =
            [Verdict::Right, Verdict::Wrong, Verdict::GaveUp, Verdict::Error].map(|one| (one, json!(0.25)));
        assert_eq!(check(&attempts), "a|2/3 (67%)|1/3 (33%)|1/3 (33%)|1|2m 40s|40|1.0000");
    }

    #[test]
    fn a_partly_known_cost_is_unknown() {
        assert_eq!(
            check(&[(Verdict::Error, json!(1)), (Verdict::Error, Value::Null)]),
            "a|-|-|-|2|1m 20s|20|unknown"
        );
    }
}
