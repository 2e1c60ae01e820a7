//! Saved plans, revisions, and the drawing.

use serde_json::json;

use super::{go, plan, written};
use crate::dashboard::MARKUP;
use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Role, call, give_up, route};
use crate::support::repo::write;
use crate::support::tomte::TOKEN;

#[tokio::test]
async fn a_tasks_plan_is_saved_checked_and_used_again() {
    let (model, _repo, mut tomte) = setting().await;
    let states = "name: 问候, script: echo 你好, next: [done]";
    model.then(Role::Worker, [plan("name: a, timer: soon, next: [done]"), plan(states), go("done", "Said.")]);
    tomte.set("plans_dir = 'plans'").start().await;
    let id = tomte.assign("Greet").await;
    assert!(
        model
            .asked(Role::Worker, 2)
            .await
            .starts_with("Not run: line 2: state \"a\": `timer` must be a period")
    );
    tomte.task_in(&id, "ended").await;
    let text = tomte.cli(&["task", "plan", &id]).await;
    assert_eq!(text, written(states).trim_end());

    write(
        &tomte.dir.join("plans/问候.YAML"),
        &format!("\u{feff}# Ours\n\nabout: 打招呼\n{text}\n\n").replace('\n', "\r\n"),
    );
    write(&tomte.dir.join("plans/notes.txt"), "not a plan");
    assert_eq!(tomte.cli(&["plans"]).await, "问候                 4 states  打招呼");
    write(&tomte.dir.join("plans/broken.yml"), &written("name: a, agent: x, next: [b]"));
    let checked = tomte.command().arg("plans").output().unwrap();
    let listing = String::from_utf8(checked.stdout).unwrap();
    assert_eq!(checked.status.code(), Some(1));
    assert!(
        listing.contains("broken.yml: line 2: state \"a\": `next` names \"b\"") && listing.contains("打招呼"),
        "{listing}"
    );

    let saved = |name: &str| call("plan", json!({"saved": name}));
    model.then(
        Role::Worker,
        [call("plan", json!({})), saved("../plans/问候"), saved("问候"), go("done", "Said again.")],
    );
    let id = tomte.assign("Greet as before").await;
    assert!(model.asked(Role::Worker, 5).await.ends_with("Saved plan \"问候\": 打招呼\n"));
    assert!(model.asked(Role::Worker, 6).await.contains("no sound saved plan"));
    assert!(model.asked(Role::Worker, 7).await.contains("你好\n[exit 0]"));
    tomte.task_in(&id, "ended").await;
}

#[tokio::test]
async fn a_public_task_sees_only_the_public_plans() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    let text = written("name: a, timer: 1d, next: [done]");
    write(&tomte.dir.join("plans/merger.yaml"), &text);
    write(&tomte.dir.join("plans/release.yaml"), &format!("public: true\n{text}"));
    model.then(Role::Router, [route("start", "", "Plan")]);
    let asks = call("ask", json!({"question": "Which?"}));
    model.then(Role::Worker, [call("plan", json!({})), call("plan", json!({"saved": "merger"})), asks]);
    tomte.set("plans_dir = 'plans'").start().await;
    github.open_issue(&tomte, 7, "maintainer", "@acme-bot follow the plan").await;
    let manual = model.asked(Role::Worker, 2).await;
    assert!(manual.contains("Saved plan \"release\"") && !manual.contains("merger"));
    assert!(model.asked(Role::Worker, 3).await.contains("no sound saved plan"));
    while !github.next_comment(7).await.contains("Which?") {}
}

#[tokio::test]
async fn each_revision_is_kept_and_drawn_with_its_path() {
    let (model, _repo, mut tomte) = setting().await;
    let first = format!("name: think, agent: '{MARKUP}', next: [done]");
    let second = "name: check, script: 'true', next: [reply]\nname: reply, wait: reply, within: 14d, next: [check, off]";
    model.then(Role::Worker, [plan(&first), plan(second)]);
    tomte.start().await;
    let id = tomte.assign("Think again").await;
    tomte.parked(&id, "reply", 0).await;
    assert_eq!(tomte.cli(&["task", "plan", &id, "--revision", "1"]).await, written(&first).trim_end());

    for (language, words) in [("en", "a reply, up to 14d"), ("zh-CN", "回复，最多 14d")] {
        let request = tomte.request("GET", &format!("/tasks/{id}")).bearer_auth(TOKEN);
        let page = request.header("accept-language", language).send().await.unwrap().text().await.unwrap();
        let count = |part: &str| page.matches(part).count();
        assert_eq!(
            [count("<svg class=\"plan\""), count("visited current"), count("class=\"taken\"")],
            [2, 1, 1]
        );
        assert!(page.contains(words) && page.contains("&lt;x-evil&gt;") && !page.contains("<x-evil>"));
    }
    model.then(Role::Worker, [give_up()]);
    tomte.reply("tasks", tomte.task(&id).await["events"][0]["id"].as_str().unwrap(), "Never mind").await;
    tomte.task_in(&id, "ended").await;
    assert_eq!(tomte.path(&id).await, "think:done check:done reply:heard");
}
