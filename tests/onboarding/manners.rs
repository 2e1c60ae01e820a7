use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::sync::Notify;
use unicode_width::UnicodeWidthStr;

use crate::main_job::setting;
use crate::support::model::{Answer, Role, bash, give_up, no_match};
use crate::support::tomte::Tomte;
use crate::support::{command, http, stdout};

#[tokio::test]
async fn the_demo_ends_on_the_dashboard_and_serves_until_it_is_stopped() {
    let mut tomte = Tomte::bare(None);
    let dir = tomte.dir.clone();
    let mut demo = tomte.env("TMPDIR", dir.to_str().unwrap()).running(&["demo"]);
    demo.line_with("on the dashboard").await;
    let link = demo.link().await;
    http();
    let browser = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let browser = browser.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let signed_in = browser.get(link.clone()).send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let tasks = browser.get(link.join("/tasks").unwrap()).header("cookie", cookie).send().await.unwrap();
    assert!(tasks.text().await.unwrap().contains("/tasks/"));

    kill_process(Pid::from_raw(demo.child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    demo.end().await;
    assert_eq!(dir.read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn following_a_task_prints_each_step_once_and_ends_with_it() {
    let (model, _repo, mut tomte) = setting().await;
    let bell = Arc::new(Notify::new());
    model.then(Role::Worker, [bash("echo first-look"), Answer::After(bell.clone(), Box::new(give_up()))]);
    tomte.start().await;
    let id = tomte.assign("Look around").await;
    let mut logs = tomte.running(&["task", "logs", "--follow", "--json", &id]);
    let seen = logs.line_with("echo first-look").await;
    bell.notify_one();
    let followed = format!("{seen}\n{}", logs.end().await);
    assert!(followed.contains("give_up"));
    assert!(tomte.cli(&["task", "logs", "--json", &id]).await.ends_with(followed.trim_end()));
}

#[tokio::test]
async fn tables_stay_aligned_with_chinese_text() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, no_match());
    tomte.start().await;
    for (id, thread, author) in
        [("m1", "general", "dev"), ("消息二", "购物车问题讨论群第二个很长的群名", "开发")]
    {
        tomte
            .post("events", json!({"id": id, "thread": thread, "author": author, "text": "lunch at noon?"}))
            .await;
    }
    tomte.settle().await;
    let table = tomte.cli(&["events"]).await;
    let column = |line: &str| line[..line.find("ignored").or(line.find("VERDICT")).unwrap()].width();
    assert_eq!(table.lines().map(column).collect::<Vec<_>>(), [80; 3], "{table}");
}

#[tokio::test]
async fn bash_completes_commands_and_the_manual_lists_them_all() {
    let tomte = Tomte::bare(None);
    let script = tomte.cli(&["completions", "bash"]).await;
    crate::support::repo::write(&tomte.dir.join("complete.sh"), &script);
    let press_tab = "source complete.sh; COMP_WORDS=(tomte ''); COMP_CWORD=1; _tomte tomte '' tomte; echo ${COMPREPLY[@]}";
    let offered = stdout(command("bash").args(["-c", press_tab]).current_dir(&tomte.dir).output().unwrap());
    assert!(offered.contains("demo init doctor run"), "{offered}");
    for name in offered.split(' ').filter(|name| !name.starts_with('-') && *name != "help") {
        assert!(include_str!("../../docs/commands.md").contains(&format!("`tomte {name}")), "{name}");
    }
}
