//! What a task has to show, and the decision that it waits for.

use maud::{Markup, html};
use protocol::{Body, Finding, Proof, ProofKind, PullRequest, Reproduction, Task};
use store::{Awaited, Db, Outgoing};

use super::frame::Viewer;
use super::parts::{card, diff, visible};

pub async fn section(
    viewer: &Viewer,
    db: &mut Db,
    task: &Task,
    notices: &[Outgoing],
) -> anyhow::Result<Markup> {
    let mut awaited = db.awaited().await?;
    awaited.retain(|awaited| awaited.approval.task == task.id);
    let latest = notices.iter().rev().find_map(|outgoing| match &outgoing.notice.body {
        Body::PullRequest(change) => Some((outgoing, change)),
        Body::Message { .. } => None,
    });
    let shown = match (latest, db.finding(&task.id).await?) {
        (Some((outgoing, change)), _) => {
            card(&change.title, &viewer.delivery(outgoing.delivery), &published(viewer, change))
        }
        (None, Some(finding)) => {
            card(viewer.say("Reproduced, not fixed", "已复现，未修复"), &html! {}, &unfixed(viewer, &finding))
        }
        (None, None) => html! {
            @if let Some(checkpoint) = db.checkpoint(&task.id, u64::MAX).await?.filter(|checkpoint| !checkpoint.patch.0.is_empty()) {
                (card(viewer.say("Work so far", "目前的改动"), &viewer.badge(("plain", "Not proved", "未验证")), &html! { .pad { (diff(&protocol::secrets::mask(&checkpoint.patch.text()))) } }))
            }
        },
    };
    let pinned = awaited.iter().map(|awaited| awaited.approval.hash.as_str()).collect::<Vec<_>>().join(" ");
    Ok(html! {
        #change .stack data-live data-pinned=(pinned) {
            @if !awaited.is_empty() {
                p.stale.banner.bad hidden role="alert" {
                    (viewer.say("This has been changed or decided since you opened it. ", "打开页面后，此项已被修改或处理。"))
                    a href={"/tasks/" (task.id)} { (viewer.say("Show the latest.", "查看最新内容。")) }
                }
            }
            @for awaited in &awaited { (decision(viewer, awaited, notices)) }
            (shown)
        }
    })
}

fn decision(viewer: &Viewer, Awaited { approval, notice }: &Awaited, notices: &[Outgoing]) -> Markup {
    let held = notices
        .iter()
        .find(|outgoing| Some(&outgoing.notice.id) == notice.as_ref())
        .map(|outgoing| &outgoing.notice.body);
    let (api, expired) = (format!("/api/v1/approvals/{}", approval.hash), approval.expires_at <= viewer.now);
    let (title, text) = match held {
        Some(Body::PullRequest(change)) => (Some(&change.title), Some(&change.cause)),
        Some(Body::Message { text, .. }) => (None, Some(text)),
        None => (None, None),
    };
    html! {
        section.banner.warn.stack.tight {
            .row.spread {
                h2 { (if expired { viewer.say("This waited too long to be approved", "等待过久，已无法批准") } else { viewer.say("This waits for your approval", "等待你的审批") }) }
                .row {
                    @if viewer.may_act {
                        @let ends = notice.as_ref().map(|_| viewer.say("Rejecting it ends the task. Go on?", "拒绝后任务将结束。确定吗？"));
                        form data-post={(api) "/deny"} data-confirm=[ends] { button { (viewer.say("Reject", "拒绝")) } }
                    }
                    @if !expired { (viewer.button(&format!("{api}/approve"), viewer.say("Approve", "批准"), true)) }
                }
            }
            @for reason in &approval.reasons { p { (reason) } }
            @if title.is_none() { pre { (visible(&approval.action)) } }
            @if let Some(text) = text.filter(|_| viewer.may_act) {
                details id={"edit-" (approval.hash)} {
                    summary.soft { (viewer.say("Edit the wording", "修改文字")) }
                    form.stack.tight data-post={(api) "/edit"} data-done=(viewer.say("Saved. It still waits for approval.", "已保存，仍待审批。")) {
                        @if let Some(title) = title { label { (viewer.say("Title", "标题")) input name="title" value=(title) required maxlength="100"; } }
                        label { (viewer.say("Text", "正文")) textarea name="text" rows="5" required { (text) } }
                        p { button { (viewer.say("Save", "保存")) } }
                    }
                }
            }
        }
    }
}

fn published(viewer: &Viewer, change: &PullRequest) -> Markup {
    html! { .pad.stack { (diff(&change.patch.text())) p.words { (change.cause) } (proof(viewer, &change.proof)) } }
}

fn unfixed(viewer: &Viewer, finding: &Finding) -> Markup {
    html! { .pad.stack { (diff(&finding.patch)) p.words { (finding.diagnosis) } (failures(viewer, &finding.reproductions)) } }
}

fn proof(viewer: &Viewer, proof: &Proof) -> Markup {
    let runs = [
        Some((viewer.say("Base", "基线"), proof.on_base)),
        (proof.kind == ProofKind::Reproduce)
            .then_some((viewer.say("With the new test", "加入新测试"), proof.with_tests)),
        Some((viewer.say("With the change", "加入修改"), proof.with_fix)),
    ];
    let lists = [
        (viewer.say("Suites that ran", "已运行的套件"), &proof.suites_run),
        (viewer.say("Not affected", "未受影响"), &proof.suites_not_run),
        (viewer.say("Existing tests changed", "改动的已有测试"), &proof.amended),
        (viewer.say("Failing before too", "原本就失败"), &proof.still_failing),
        (viewer.say("Flaky", "不稳定"), &proof.flaky),
    ];
    html! {
        @match proof.kind {
            ProofKind::Unproved => p.banner.warn { (viewer.say("Unproved: no test shows that this works.", "未经验证：没有测试能证明它有效。")) },
            ProofKind::None => p.soft { (viewer.say("Only prose changed, so no test was run.", "只改动了文字，没有运行测试。")) },
            ProofKind::Reproduce | ProofKind::Suite => .stack.tight {
                h3 { (viewer.say("Proof, measured by Tomte on ", "验证结果，由 Tomte 测得，基于 ")) code { (proof.base.get(..10).unwrap_or(&proof.base)) } }
                pre { (proof.suite) }
                table {
                    thead { tr { th { (viewer.say("Run", "运行")) } th { (viewer.say("Passed", "通过")) } th { (viewer.say("Failed", "失败")) } th { (viewer.say("Skipped", "跳过")) } } }
                    tbody { @for (name, counts) in runs.into_iter().flatten() { tr { td { (name) } td { (counts.passed) } td { (counts.failed) } td { (counts.skipped) } } } }
                }
                (failures(viewer, &proof.reproductions))
            },
        }
        @for (name, tests) in lists.into_iter().filter(|(_, tests)| !tests.is_empty()) { p.soft { b { (name) } ": " (protocol::text::list(tests)) } }
    }
}

fn failures(viewer: &Viewer, reproductions: &[Reproduction]) -> Markup {
    html! {
        @for (index, one) in reproductions.iter().take(10).enumerate() {
            details id={"failure-" (index)} { summary.soft { (viewer.say("Fails on the base: ", "在基线上失败：")) code { (one.test) } } pre { (one.failure) } }
        }
    }
}
