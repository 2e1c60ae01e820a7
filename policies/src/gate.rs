//! The one gate for every action: the mandate, then patterns, then guards in prose. The strictest wins.

use std::fmt::Write;

use anyhow::{Result, ensure};
use globset::{Glob, GlobSet, GlobSetBuilder};
use llm::{Llm, Question, Role, object};
use protocol::text::fenced;
use protocol::{Deliverable, Mandate, Source, TaskId};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const INSTALL: &str = "install";
pub const CHECK_OUT: &str = "check_out";
/// To a guard, a report and a review are answers too.
pub const ANSWER: &str = "answer";
pub const REVIEW: &str = "review";
/// Its paths are its recipients' accounts.
pub const SEND: &str = "send";
/// A `send` that a person must see, whatever guards allow.
pub const DISCLOSE: &str = "disclose";
pub const TOOLS: [&str; 10] =
    ["bash", "read", "write", "edit", INSTALL, CHECK_OUT, "submit", "ask", ANSWER, SEND];
/// A guard in prose cannot read more, and what it has not read it cannot pass.
const LONGEST_JUDGED: usize = 100_000;

/// What a task is about to do.
pub struct Action<'a> {
    pub tool: &'a str,
    /// The command, the content, the words or the patch.
    pub text: &'a str,
    pub paths: &'a [String],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Then {
    #[default]
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub then: Then,
    pub reasons: Vec<String>,
}

/// One `[[guards]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Guard {
    tools: Option<Vec<String>>,
    pattern: Option<Regex>,
    paths: Option<GlobSet>,
    /// Its paths are recipients.
    has_to: bool,
    prose: Option<String>,
    then: Then,
    reason: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    tools: Option<Vec<String>>,
    pattern: Option<String>,
    paths: Option<Vec<String>>,
    to: Option<Vec<String>>,
    prose: Option<String>,
    then: Then,
    reason: Option<String>,
    #[serde(default)]
    matches: Vec<String>,
    #[serde(default)]
    passes: Vec<String>,
}

/// Why the mandate forbids a tool, if it does.
pub fn by_mandate(mandate: &Mandate, tool: &str) -> Option<&'static str> {
    match tool {
        "submit" if mandate.delivers == Deliverable::Answer => {
            Some("this task may answer, and change nothing")
        }
        INSTALL if mandate.is_unprompted() => Some("only a member's request may change dependencies"),
        CHECK_OUT | REVIEW if mandate.is_unprompted() => Some("only a member's request gets a review"),
        SEND if mandate.is_unprompted() => Some("only a member's request may write to others"),
        _ => None,
    }
}

/// Fails only in an outage. A guard that cannot judge an action asks.
pub async fn by_guards(
    llm: &Llm,
    task: &TaskId,
    guards: &[Guard],
    action: &Action<'_>,
) -> Result<Decision, llm::Error> {
    let (mut decision, in_prose) = by_patterns(guards, action);
    if !in_prose.is_empty() {
        match broken(llm, task, &in_prose, action).await {
            Ok(broken) => broken.iter().for_each(|guard| decision.add(guard.then, &guard.reason)),
            Err(outage @ llm::Error::Outage { .. }) => return Err(outage),
            Err(_) => decision.add(Then::Ask, "a guard in prose could not judge it"),
        }
    }
    Ok(decision)
}

pub fn asks_model(guards: &[Guard], action: &Action<'_>) -> bool {
    !by_patterns(guards, action).1.is_empty()
}

/// With the guards in prose that could still make it stricter. An `allow` spares an action those.
fn by_patterns<'a>(guards: &'a [Guard], action: &Action<'_>) -> (Decision, Vec<&'a Guard>) {
    let (mut in_prose, plain): (Vec<_>, Vec<_>) =
        guards.iter().filter(|guard| guard.covers(action)).partition(|guard| guard.prose.is_some());
    let mut decision = Decision::default();
    if let Some(why) = needs_approver(action.tool, &plain) {
        decision.add(Then::Ask, why);
    }
    plain.iter().for_each(|guard| decision.add(guard.then, &guard.reason));
    let spared = !plain.is_empty() && decision.then == Then::Allow;
    in_prose.retain(|guard| !spared && guard.then > decision.then);
    (decision, in_prose)
}

/// Why the tool asks though no guard says so.
fn needs_approver(tool: &str, guards: &[&Guard]) -> Option<&'static str> {
    match tool {
        INSTALL => Some("the setup would run on changed dependencies, with the network"),
        SEND if guards.iter().any(|guard| guard.has_to && guard.then == Then::Allow) => None,
        SEND => Some("it writes to someone who did not ask"),
        DISCLOSE => Some("the task has read a stranger's words, or something that a recipient may not"),
        _ => None,
    }
}

async fn broken<'a>(
    llm: &Llm,
    task: &TaskId,
    guards: &[&'a Guard],
    action: &Action<'_>,
) -> Result<Vec<&'a Guard>, llm::Error> {
    #[derive(Deserialize)]
    struct Answer {
        broken: Vec<usize>,
    }
    if action.text.len() > LONGEST_JUDGED {
        return Err(llm::Error::Rejected("the action is too long".to_owned()));
    }
    let mut system = include_str!("gate.md").to_owned();
    for (number, prose) in (1..).zip(guards.iter().filter_map(|guard| guard.prose.as_ref())) {
        writeln!(system, "{number}. {prose}").ok();
    }
    let question = Question {
        role: Role::Reviewer,
        task: Some(task),
        system: &system,
        text: format!("Tool: {}\nFiles: {}\n{}", action.tool, json!(action.paths), fenced(action.text)),
        schema: object(json!({"broken": {"type": "array", "items": {"type": "integer"}}})),
    };
    let guard = |&number: &usize| {
        guards.get(number.wrapping_sub(1)).copied().ok_or(format!("there is no rule {number}"))
    };
    llm.judge(question, |answer: Answer| answer.broken.iter().map(guard).collect()).await
}

impl Decision {
    fn add(&mut self, then: Then, reason: &str) {
        if then > self.then {
            *self = Self { then, reasons: Vec::new() };
        }
        if then == self.then && then != Then::Allow {
            self.reasons.push(reason.to_owned());
        }
    }
}

impl Guard {
    fn covers(&self, action: &Action<'_>) -> bool {
        let used = if action.tool == DISCLOSE { SEND } else { action.tool };
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == used))
            && (self.paths.is_none() || self.has_to == (used == SEND))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(action.text))
            && self.paths.as_ref().is_none_or(|globs| {
                let mut matched = action.paths.iter().map(|path| globs.is_match(path));
                // One harmless file must not spare the rest of a change.
                if self.then == Then::Allow {
                    !action.paths.is_empty() && matched.all(|is| is)
                } else {
                    matched.any(|is| is)
                }
            })
    }
}

impl TryFrom<Written> for Guard {
    type Error = anyhow::Error;

    fn try_from(
        Written { tools, pattern, paths, to, prose, then, reason, matches, passes }: Written,
    ) -> Result<Self> {
        for tool in tools.iter().flatten() {
            ensure!(TOOLS.contains(&tool.as_str()), "a guard's tool {tool:?} is not one of {TOOLS:?}");
        }
        ensure!(prose.is_none() || then != Then::Allow, "a guard in prose can only ask or deny");
        ensure!(paths.is_none() || to.is_none(), "a guard has `paths` or `to`, not both");
        for account in to.iter().flatten() {
            let has_source =
                account.split_once(':').is_some_and(|(source, _)| source.parse::<Source>().is_ok());
            ensure!(has_source, "a guard's recipient {account:?} must start with mail:, feishu: or github:");
        }
        let has_to = to.is_some();
        let paths = paths.or(to.map(|to| to.iter().map(|account| account.to_lowercase()).collect()));
        let described = prose
            .clone()
            .or(pattern.clone())
            .or(paths.as_ref().or(tools.as_ref()).map(|names| names.join(", ")));
        ensure!(described.is_some(), "a guard needs `tools`, `pattern`, `paths`, `to` or `prose`");
        let pattern = pattern.as_deref().map(Regex::new).transpose()?;
        for (example, expected) in
            matches.iter().map(|one| (one, true)).chain(passes.iter().map(|one| (one, false)))
        {
            let found = pattern.as_ref().map(|pattern| pattern.is_match(example));
            ensure!(found == Some(expected), "a guard's `pattern` disagrees with its example {example:?}");
        }
        let reason = reason.unwrap_or_else(|| format!("guard: {}", described.unwrap_or_default()));
        Ok(Self {
            tools,
            pattern,
            paths: paths.as_deref().map(globs).transpose()?,
            has_to,
            prose,
            then,
            reason,
        })
    }
}

/// A folder's name covers what is in it.
fn globs(paths: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for path in paths.iter().map(|path| path.trim_start_matches("./").trim_matches('/')) {
        set.add(Glob::new(path)?).add(Glob::new(&format!("{path}/**"))?);
    }
    Ok(set.build()?)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn check(guards: Value, tool: &str, text: &str, paths: &[&str]) -> String {
        let guards: Vec<Guard> = match serde_json::from_value(guards) {
            Ok(guards) => guards,
            Err(error) => return error.to_string(),
        };
        let paths: Vec<String> = paths.iter().map(|&path| path.to_owned()).collect();
        let (decision, in_prose) = by_patterns(&guards, &Action { tool, text, paths: &paths });
        format!("{:?} {:?}, {} in prose", decision.then, decision.reasons, in_prose.len())
    }

    #[test]
    fn the_strictest_guard_wins_in_any_order() {
        let guards = [
            json!({"pattern": "rm", "then": "ask"}),
            json!({"pattern": "rf", "then": "deny"}),
            json!({"tools": ["bash"], "then": "allow"}),
        ];
        for first in 0..3 {
            let mut guards = guards.clone();
            guards.rotate_left(first);
            assert_eq!(check(json!(guards), "bash", "rm -rf x", &[]), r#"Deny ["guard: rf"], 0 in prose"#);
            assert_eq!(check(json!(guards), "bash", "rm x", &[]), r#"Ask ["guard: rm"], 0 in prose"#);
        }
    }

    #[test]
    fn prose_is_read_only_where_it_could_matter() {
        let guards = json!([{"paths": ["docs"], "then": "allow"}, {"paths": ["/db/"], "then": "ask"}, {"prose": "No billing.", "then": "ask"}]);
        assert_eq!(check(guards.clone(), "submit", "", &["docs/a.md"]), "Allow [], 0 in prose");
        assert_eq!(check(guards.clone(), "submit", "", &["docs/a.md", "bill.py"]), "Allow [], 1 in prose");
        assert_eq!(check(guards, "submit", "", &["db/1.sql"]), r#"Ask ["guard: /db/"], 0 in prose"#);
    }

    #[test]
    fn only_naming_every_recipient_waives_a_sends_approval() {
        let named = json!([{"to": ["mail:*@Example.com"], "then": "allow"}]);
        let asks = |guards: &Value, tool, to: &[&str]| check(guards.clone(), tool, "", to).starts_with("Ask");
        assert!(!asks(&named, SEND, &["mail:a@example.com", "mail:b@example.com"]));
        assert!(asks(&named, SEND, &["mail:a@example.com", "mail:b@example.com.test"]));
        assert!(asks(&named, DISCLOSE, &["mail:a@example.com"]));
        let blanket = json!([{"tools": ["send"], "then": "allow"}, {"paths": ["**"], "then": "allow"}]);
        assert!(asks(&blanket, SEND, &["mail:a@example.com"]));
        assert!(check(json!([{"tools": ["send"], "then": "deny"}]), DISCLOSE, "", &[]).starts_with("Deny"));
    }

    #[test]
    fn a_guard_that_would_never_work_is_refused() {
        let fault = |guard| check(json!([guard]), "", "", &[]);
        assert!(fault(json!({"tools": ["shell"], "then": "deny"})).starts_with("a guard's tool \"shell\""));
        assert!(
            fault(json!({"pattern": "^rm", "matches": ["sudo rm"], "then": "deny"})).contains("disagrees")
        );
        assert!(fault(json!({"then": "deny"})).starts_with("a guard needs"));
    }
}
