//! The text of a pull request.

use std::collections::BTreeSet;
use std::fmt::Write;

use protocol::text::{clip, fenced, list};
use protocol::{Heard, Proof, ProofKind, PullRequest, Source, Verdict};

use super::markdown::inert;

pub fn body(change: &PullRequest, events: &[Heard]) -> String {
    let mut body = format!("{}\n\n", inert(&change.cause));
    for reference in references(&change.repo, events) {
        body += &format!("{reference}\n\n");
    }
    write_proof(&mut body, &change.proof).ok();
    body
}

/// Only the issue that was the report is closed: a bug mentioned in a comment may be beside its point.
fn references(repo: &str, events: &[Heard]) -> BTreeSet<String> {
    let here: Vec<_> = events
        .iter()
        .filter(|heard| {
            heard.event.address().source == Source::Github && heard.event.place.eq_ignore_ascii_case(repo)
        })
        .collect();
    let is_report =
        |heard: &&Heard| heard.event.opening.is_none() && heard.fate.verdict == Some(Verdict::Started);
    let reference = |heard: &&Heard| {
        let closes = here.iter().any(|other| other.event.thread == heard.event.thread && is_report(other));
        let number = heard.event.thread.rsplit('#').next().unwrap_or_default();
        format!("{} #{number}.", if closes { "Fixes" } else { "Reported in" })
    };
    here.iter().take(100).map(reference).collect()
}

fn write_proof(body: &mut String, proof: &Proof) -> std::fmt::Result {
    if proof.kind == ProofKind::None {
        return writeln!(body, "Only prose changed on base {}, so no test was run.", proof.base);
    }
    writeln!(body, "### Proof\n\nTomte ran this itself, in fresh sandboxes, on base {}:\n", proof.base)?;
    writeln!(
        body,
        "{}\n",
        fenced(&proof.setup.iter().chain([&proof.suite]).map(String::as_str).collect::<Vec<_>>().join("\n"))
    )?;
    writeln!(body, "| | Passed | Failed | Skipped |\n| --- | --- | --- | --- |")?;
    let with_tests = ("Before the fix, with the new test", proof.with_tests);
    let rows = [
        Some(("Base", proof.on_base)),
        (proof.kind == ProofKind::Reproduce).then_some(with_tests),
        Some(("After the fix", proof.with_fix)),
    ];
    for (name, counts) in rows.into_iter().flatten() {
        writeln!(body, "| {name} | {} | {} | {} |", counts.passed, counts.failed, counts.skipped)?;
    }
    let reproductions: Vec<_> = proof.reproductions.iter().map(|one| one.test.clone()).collect();
    for (label, tests) in [
        ("Failed twice before the fix, and passed twice after it", &reproductions),
        ("Failing on the base too", &proof.still_failing),
        ("Both passed and failed on the same code", &proof.flaky),
    ] {
        if !tests.is_empty() {
            writeln!(body, "\n{label}:\n\n{}", fenced(&list(tests)))?;
        }
    }
    if let Some(first) = proof.reproductions.first() {
        writeln!(
            body,
            "\n<details><summary>The failure before the fix</summary>\n\n{}\n\n</details>",
            fenced(&clip(&first.failure, 2100))
        )?;
    }
    Ok(())
}
