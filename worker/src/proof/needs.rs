//! Tests that could not run, and what they lacked, in their own words.

use std::collections::BTreeMap;

use protocol::text::one_line;

use super::results::{Case, Results, Status};
use super::source::pattern;

/// Why a run proves nothing, if most of its tests did not run.
pub fn mostly_idle(run: &Results) -> Option<String> {
    let idle: Vec<&Case> = run.cases.values().filter(|case| is_idle(case)).collect();
    if idle.len() * 2 <= run.cases.len() {
        return None;
    }
    let mut causes = BTreeMap::<String, usize>::new();
    for case in &idle {
        *causes.entry(cause(case)).or_default() += 1;
    }
    let mut causes: Vec<_> = causes.into_iter().collect();
    causes.sort_by_key(|(_, tests)| std::cmp::Reverse(*tests));
    let causes: String = causes.iter().take(3).map(|(cause, tests)| format!("\n{tests} × {cause}")).collect();
    Some(format!(
        "mostly cannot run: {} of {} tests were skipped or broke:{causes}",
        idle.len(),
        run.cases.len()
    ))
}

pub fn not_run(run: &Results) -> usize {
    run.cases
        .values()
        .filter(|case| case.status != Status::Failed && is_idle(case) || lacks_service(case))
        .count()
}

fn is_idle(case: &Case) -> bool {
    let checked = pattern!(r"(?im)Assertion|^E +(assert|Failed)|expected|_test\.go:\d+|panicked at|\A\z");
    match case.status {
        Status::Passed => false,
        Status::Failed => unreachable(case).is_some() || !checked.is_match(&case.detail),
        Status::Skipped | Status::Unloaded => true,
    }
}

/// It was skipped or failed for want of a database or the like.
pub fn lacks_service(case: &Case) -> bool {
    let service = pattern!(
        r"(?i)postgres|psql|psycopg|\bPG[A-Z]{4,}|redis|mysql|mongo|database|\b(5432|6379|3306|27017)\b"
    );
    match case.status {
        Status::Passed => false,
        Status::Skipped => service.is_match(&cause(case)) || unreachable(case).is_some(),
        _ => unreachable(case).is_some() && service.is_match(&case.detail),
    }
}

/// The line that says that a server, or the setting that names it, is not there.
pub fn unreachable(case: &Case) -> Option<&str> {
    let says = pattern!(concat!(
        r"(?i:connection refused|could not connect to|can't connect to|connection to server .*failed|connect call failed)",
        r"|connect ECONNREFUSED|kind: ConnectionRefused|KeyError: '(DATABASE_URL|REDIS_URL|PG[A-Z]{4,}|POSTGRES\w+)'",
        r"|\b(DATABASE|REDIS)_URL\b.{0,20}(not set|must be set|NotPresent)",
    ));
    // Tracebacks quote source, which may hold the same words.
    let quotes_source = pattern!(r"^(>|\s+(assert|self\.|raise|with|except|if)\b)");
    case.detail.lines().rev().find(|line| says.is_match(line) && !quotes_source.is_match(line))
}

pub fn cause(case: &Case) -> String {
    let lines = || case.detail.lines().rev().filter(|line| !line.trim().is_empty());
    let error = || lines().find(|line| pattern!(r"^E  |^[\w.]*(Error|Exception)\b").is_match(line));
    let line = unreachable(case).or_else(error).or_else(|| lines().next()).unwrap_or("no reason given");
    one_line(&pattern!(r"^E +|^\S+:\d+: ").replace(line, ""), 300)
}
