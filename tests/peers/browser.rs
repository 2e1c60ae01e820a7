//! The dashboard in Chromium. Each test sets the scene, and its script in `browser/` is the operator.

use std::process::Stdio;
use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::Notify;

use crate::dashboard::{History, MARKUP};
use crate::main_job::setting;
use crate::support::model::{Answer, Role, bash, call, matches, no_match, route};
use crate::support::tomte::{TOKEN, Tomte};
use crate::support::{command, eventually, free_port};

/// `cued` gets each line that the script prints.
async fn operate(
    tomte: &mut Tomte,
    script: &str,
    arguments: &[String],
    mut cued: impl AsyncFnMut(&mut Tomte, &str),
) {
    let link = eventually("the sign-in link", async || {
        tomte.log().split_whitespace().find(|word| word.contains("/sign-in?code=")).map(str::to_owned)
    })
    .await;
    let (home, mut node) = (tempfile::tempdir().unwrap(), tokio::process::Command::from(command("node")));
    node.arg(format!("{}/tests/peers/browser/{script}.mjs", env!("CARGO_MANIFEST_DIR"))).args(arguments);
    node.env("HOME", home.path()).env("LINK", link).env("TOKEN", TOKEN);
    node.env("PLAYWRIGHT", super::installed("browser/node_modules/playwright-core"));
    node.env("CHROMIUM", which::which("chromium").expect("chromium is missing; run `make test-peers`"));
    let mut node = node.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut cues = BufReader::new(node.stdout.take().unwrap()).lines();
    while let Some(cue) = cues.next_line().await.unwrap() {
        cued(tomte, &cue).await;
    }
    assert!(node.wait().await.unwrap().success(), "{script}.mjs failed");
}

#[tokio::test]
async fn a_live_task_is_followed_given_a_note_and_approved_as_it_was_read() {
    let (model, repo, mut tomte) = setting().await;
    let bell = Arc::<Notify>::default();
    model.then(Role::Filter, [matches(1, "mean")]);
    model.then(Role::Worker, [Answer::After(bell.clone(), Box::new(bash("cat calc.py")))]).will_fix();
    tomte.policy("mode: shadow").start().await;
    operate(&mut tomte, "task", &[], async |_, _| bell.notify_one()).await;

    tomte.said("general", 1).await;
    assert!(model.requests(Role::Worker).last().unwrap().to_string().contains("Leave double() alone."));
    let [branch] = &repo.tomtes_branches()[..] else { panic!("not one branch") };
    assert_eq!(repo.git(&["log", "-1", "--format=%s", branch]), "Divide exactly");
}

#[tokio::test]
async fn a_policy_is_edited_replayed_switched_on_and_taught() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, no_match());
    tomte.policy("mode: observe").start().await;
    tomte.overhear("the mean is slow").await;
    tomte.settle().await;
    model.always(Role::Filter, matches(1, "slow"));
    operate(&mut tomte, "policy", &[], async |_, _| {}).await;

    let saved = std::fs::read_to_string(tomte.dir.join("policies/fix-bugs.md")).unwrap();
    for words in ["mode: shadow", "Slowness counts.", "- yes: the mean is slow"] {
        assert!(saved.contains(words), "{saved}");
    }
    assert!(tomte.list("tasks").await.is_empty());
}

#[tokio::test]
async fn a_chat_needs_only_the_keyboard_and_outlasts_a_restart() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Router, [route("reply", "", "Nothing yet."), route("start", "", "Explain mean")]);
    let question = call("ask", json!({"question": "Which mean?", "options": ["Arithmetic", "Geometric"]}));
    model.then(Role::Worker, [question, call("answer", json!({"text": "It is in calc.py."}))]);
    tomte.set(&format!("listen = '127.0.0.1:{}'", free_port())).start().await;
    operate(&mut tomte, "chat", &[], async |tomte, cue| match cue {
        "stop" => assert!(tomte.signal(rustix::process::Signal::TERM).await.success()),
        _ => tomte.start().await,
    })
    .await;
    assert!(model.asked(Role::Worker, 2).await.contains("Arithmetic"));
}

#[tokio::test]
async fn every_page_shows_markup_as_text_fits_a_phone_and_can_be_read_in_both_themes() {
    let mut history = History::on(None).await;
    let arguments = [vec![MARKUP.to_owned()], history.pages.clone()].concat();
    operate(&mut history.tomte, "pages", &arguments, async |_, _| {}).await;
}

#[tokio::test]
async fn the_link_signs_in_once_and_a_token_any_time() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.start().await;
    let reader = ::dashboard::read_token(&protocol::Secret::new(TOKEN));
    operate(&mut tomte, "sign_in", &[reader.expose().to_owned()], async |_, _| {}).await;
}
