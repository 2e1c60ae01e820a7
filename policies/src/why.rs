//! An event's fate in plain sentences.

use protocol::text::one_line;
use protocol::{Fate, Heard, Outcome, Stage, State, Task, Verdict};

/// `task` is the one that the fate names.
pub fn explain(heard: &Heard, task: Option<&Task>) -> Vec<String> {
    let Heard { event, fate, .. } = heard;
    let said = (!event.text.is_empty()).then(|| {
        format!("{} wrote in {}: {}", one_line(&event.author, 60), event.thread, one_line(&event.text, 200))
    });
    let (quote, ground) = quote_and_ground(fate);
    let matched = fate.policy.as_ref().map(|policy| match fate.verdict {
        // There the reason has taken the quote's place.
        Some(Verdict::Refused | Verdict::Claimed | Verdict::Ignored) => {
            format!("It matched the policy {policy}.")
        }
        _ => format!("It matched the policy {policy}, on the words \"{quote}\"."),
    });
    let delayed = (heard.failures > 0).then(|| {
        let next = jiff::Timestamp::from(heard.due_at);
        format!(
            "Outages have cut {} tries short; the next is at {next:.0}. The log has the cause.",
            heard.failures
        )
    });
    [said, matched, Some(verdict(fate, ground)), delayed, task.map(progress)].into_iter().flatten().collect()
}

/// A match's reason is its quote, to which the router adds, in brackets, why it chose a task.
fn quote_and_ground(fate: &Fate) -> (&str, &str) {
    let reason = fate.reason.as_str();
    match (&fate.policy, fate.verdict) {
        (None, _) => ("", reason.trim_end_matches('.')),
        (_, Some(Verdict::Ignored)) => ("", reason),
        (_, Some(Verdict::Delivered | Verdict::Duplicate)) => {
            reason.strip_suffix(')').and_then(|both| both.rsplit_once(" (")).unwrap_or((reason, ""))
        }
        _ => (reason, ""),
    }
}

fn verdict(fate: &Fate, ground: &str) -> String {
    let reason = fate.reason.trim_end_matches('.');
    let ground = if ground.is_empty() { String::new() } else { format!(" ({ground})") };
    // What the filter proposes to the router is no verdict yet.
    match (fate.verdict.filter(|_| fate.stage != Stage::Router), fate.stage) {
        (None, Stage::Complete) => {
            "It waits for its files or logs to be fetched, or its pictures to be read.".into()
        }
        (None, Stage::Filter) => {
            "It waits for the model filter, until `listening.window` ends or a batch is full.".into()
        }
        (None, _) => "It waits for the router.".into(),
        (Some(Verdict::Dropped), _) => format!("A rule dropped it{ground}. Only its key was kept."),
        (Some(Verdict::Unreadable), _) => format!("Its connector could not read it{ground}."),
        (Some(Verdict::Ignored), _) => format!("The model filter read it, and it was ignored{ground}."),
        (Some(Verdict::Unavailable), _) => format!("Nobody has judged it{ground}."),
        (Some(Verdict::Observed), _) => "That policy was only observing, so no work started.".into(),
        (Some(Verdict::Refused), _) => format!("It was refused: {reason}."),
        (Some(Verdict::Claimed), _) => format!("It was left to a person who is on it: {reason}."),
        (Some(Verdict::Started), _) => format!("It started a task{ground}."),
        (Some(Verdict::Delivered), _) => format!("It went to a task that already existed{ground}."),
        (Some(Verdict::Duplicate), _) => format!("A task already covers it, and does not read it{ground}."),
        (Some(Verdict::Answered), _) => format!("The router answered it{ground}."),
    }
}

fn progress(task: &Task) -> String {
    let state = match (task.outcome, task.state) {
        (Some(Outcome::Proved), _) => "proved its change",
        (Some(Outcome::Merged), _) => "was merged",
        (Some(Outcome::Closed), _) => "was closed without a merge",
        (Some(Outcome::Answered), _) => "gave an answer",
        (Some(Outcome::GaveUp), _) => "gave up",
        (Some(Outcome::Stopped), _) => "was stopped",
        (Some(Outcome::Failed), _) => "failed",
        (None, State::Queued) => "is queued",
        (None, State::Running) => "is running",
        (None, State::Waiting) => "is waiting",
        (None, State::Blocked) => "is blocked",
        (Some(Outcome::Drafted), _) => "has an unproved draft",
        (None, State::Ended) => "has ended",
    };
    let details =
        [Some(&task.reason), task.result.as_ref()].into_iter().flatten().filter(|text| !text.is_empty());
    let details: String = details.map(|text| format!("\n  {}", one_line(text, 300))).collect();
    format!(
        "Task {} ({}) {state}{}{details}",
        task.id,
        task.title,
        if details.is_empty() { "." } else { ":" }
    )
}
