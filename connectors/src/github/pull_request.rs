//! The text of a pull request.

use std::collections::BTreeSet;
use std::fmt::Write;

use protocol::text::{Language, clip, fenced, list};
use protocol::{Heard, Notice, Proof, ProofKind, PullRequest, Source, Verdict};

use super::complete::has_diff;
use super::markdown::{marker, outlined};
use super::writes::LONGEST_TEXT;

/// `own_thread` is the pull request's, once it exists.
pub fn body(notice: &Notice, change: &PullRequest, events: &[Heard], own_thread: Option<&str>) -> String {
    let (language, mut body) = (language_of(change), String::new());
    if change.proof.kind == ProofKind::Unproved {
        body += pick(
            language,
            "**Unproved.** No test shows that this change works. Check it yourself before you merge it.\n\n",
            "**未经验证。** 没有任何测试表明这项修改有效，合并前请自行检查。\n\n",
        );
    }
    body += &format!("{}\n\n", outlined(&clip(&change.cause, LONGEST_TEXT)));
    for reference in references(&change.repo, events, own_thread, language) {
        body += &format!("{reference}\n\n");
    }
    write_amended(&mut body, &change.proof, language).ok();
    write_proof(&mut body, &change.proof, language).ok();
    format!("{body}\n{}", marker(&notice.id))
}

pub fn language_of(change: &PullRequest) -> Language {
    Language::of(&format!("{}\n{}", change.title, change.cause))
}

pub fn pick<'a>(language: Language, english: &'a str, chinese: &'a str) -> &'a str {
    match language {
        Language::English => english,
        Language::Chinese => chinese,
    }
}

/// Only the issue that was the report is closed: a bug mentioned in a comment may be beside its point,
/// and someone's pull request is not Tomte's to close. The host knows closing keywords in English alone.
fn references(
    repo: &str,
    events: &[Heard],
    own_thread: Option<&str>,
    language: Language,
) -> BTreeSet<String> {
    let here: Vec<_> = events
        .iter()
        .filter(|Heard { event, .. }| {
            event.address().source == Source::Github
                && event.place.eq_ignore_ascii_case(repo)
                && own_thread.is_none_or(|own| !own.eq_ignore_ascii_case(&event.thread))
        })
        .collect();
    let is_report = |Heard { event, fate, .. }: &Heard| {
        event.opening.is_none() && !has_diff(event) && fate.verdict == Some(Verdict::Started)
    };
    let reference = |heard: &&Heard| {
        let closes = here.iter().any(|other| other.event.thread == heard.event.thread && is_report(other));
        let (_, number) = heard.event.thread.rsplit_once('#')?;
        Some(format!("{} #{number}.", if closes { "Fixes" } else { pick(language, "Reported in", "反馈见") }))
    };
    here.iter().take(100).filter_map(reference).collect()
}

/// Such a change is always held, so whatever is published has been allowed.
fn write_amended(body: &mut String, proof: &Proof, language: Language) -> std::fmt::Result {
    if proof.amended.is_empty() {
        return Ok(());
    }
    let label = pick(
        language,
        "**This changes existing tests.** An approver allowed it:",
        "**这项修改改动了已有的测试，** 已获审批人同意：",
    );
    writeln!(body, "{label}\n\n{}\n", fenced(&clip(&proof.amended.join("\n"), 6000)))
}

fn write_proof(body: &mut String, proof: &Proof, language: Language) -> std::fmt::Result {
    let say = |english, chinese| pick(language, english, chinese);
    if proof.kind == ProofKind::Unproved {
        return Ok(());
    } else if proof.kind == ProofKind::None {
        let line = say(
            "Only prose changed on base BASE, so no test was run.",
            "在基线 BASE 上只改动了文字，因此没有运行测试。",
        );
        return writeln!(body, "{}", line.replace("BASE", &proof.base));
    }
    let heading = say(
        "### Proof\n\nTomte ran this itself, in fresh sandboxes, on base BASE:",
        "### 验证\n\nTomte 在全新的沙箱中，基于 BASE 亲自运行了：",
    );
    let commands: Vec<_> = proof.setup.iter().chain([&proof.suite]).map(String::as_str).collect();
    writeln!(body, "{}\n\n{}\n", heading.replace("BASE", &proof.base), fenced(&commands.join("\n")))?;
    writeln!(
        body,
        "| | {} |\n| --- | --- | --- | --- |",
        say("Passed | Failed | Skipped", "通过 | 失败 | 跳过")
    )?;
    let with_tests = (say("Before the fix, with the new test", "修复前（含新测试）"), proof.with_tests);
    let after = if proof.kind == ProofKind::Suite {
        say("After the change", "修改后")
    } else {
        say("After the fix", "修复后")
    };
    let rows = [
        Some((say("Base", "基线"), proof.on_base)),
        (proof.kind == ProofKind::Reproduce).then_some(with_tests),
        Some((after, proof.with_fix)),
    ];
    for (name, counts) in rows.into_iter().flatten() {
        writeln!(body, "| {name} | {} | {} | {} |", counts.passed, counts.failed, counts.skipped)?;
    }
    let not_run = proof.tests_not_run.max(proof.with_fix.skipped);
    if not_run > 0 {
        let line = say("Tests that did not run: COUNT.", "没有运行的测试：COUNT 个。");
        writeln!(body, "\n{}", line.replace("COUNT", &not_run.to_string()))?;
    }
    if proof.kind == ProofKind::Suite {
        let line = say(
            "No failing test shows a bug here. This proves only that the change breaks no test that ran.",
            "没有失败的测试表明这里存在缺陷。以上只证明这项修改没有破坏任何已运行的测试。",
        );
        writeln!(body, "\n{line}")?;
    }
    let reproductions: Vec<_> = proof.reproductions.iter().map(|one| one.test.clone()).collect();
    for (label, tests) in [
        (
            say(
                "Failed twice before the fix, and passed twice after it:",
                "修复前两次失败，修复后两次通过：",
            ),
            &reproductions,
        ),
        (say("Suites that ran:", "已运行的测试套件："), &proof.suites_run),
        (say("Not affected, so not run:", "未受影响，因此未运行："), &proof.suites_not_run),
        (say("Failing on the base too:", "在基线上同样失败："), &proof.still_failing),
        (say("Both passed and failed on the same code:", "同一份代码上时而通过、时而失败："), &proof.flaky),
    ] {
        if !tests.is_empty() {
            writeln!(body, "\n{label}\n\n{}", fenced(&list(tests)))?;
        }
    }
    if let Some(first) = proof.reproductions.first() {
        let (summary, failure) =
            (say("The failure before the fix", "修复前的失败"), fenced(&clip(&first.failure, 2100)));
        writeln!(body, "\n<details><summary>{summary}</summary>\n\n{failure}\n\n</details>")?;
    }
    Ok(())
}
