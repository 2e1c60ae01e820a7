//! Screenshots and logs, from a source to the filter and the worker.

use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Answer, Role, bash, give_up, matches, text};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n and so on";

fn pictures(request: &Value) -> usize {
    request.to_string().matches("data:image/png;base64,").count()
}

#[tokio::test]
async fn a_report_that_is_only_a_screenshot_is_put_into_words_for_models_that_cannot_see() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let default = tomte.config["models"]["default"].clone();
    tomte.config["models"].as_table_mut().unwrap().insert("vision".into(), default);
    model.then(Role::Vision, [Answer::Status(401, ""), text("A terminal shows: mean([1, 2]) == 1")]);
    model
        .then(Role::Filter, [matches(1, "mean([1, 2]) == 1")])
        .then(Role::Worker, [bash("cat /tmp/attachments/*.log; git status --short"), give_up()]);
    tomte.start().await;

    let (shot, log) = (github.upload("shot.png", PNG), github.upload("app.log", b"boom\n"));
    github.open_issue(&tomte, 7, "maintainer", &format!("![]({shot}) {log}")).await;

    assert_eq!(tomte.verdicts().await, ["started"]);
    assert!(model.asked(Role::Worker, 1).await.contains("[shot.png, as a model reads it]\nA terminal shows"));
    assert_eq!(model.asked(Role::Worker, 2).await, "boom\n[exit 0]");
    assert_eq!(
        [Role::Vision, Role::Filter, Role::Worker].map(|role| pictures(&model.requests(role)[0])),
        [1, 0, 0]
    );
}

#[tokio::test]
async fn a_model_that_can_see_gets_the_picture_and_goes_on_without_one_that_it_refuses() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    tomte.config["models"]["default"].as_table_mut().unwrap().insert("images".into(), true.into());
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [Answer::Status(400, ""), give_up()]);
    tomte.start().await;

    github
        .open_issue(&tomte, 7, "maintainer", &format!("the mean: ![]({})", github.upload("shot.png", PNG)))
        .await;

    tomte.settle().await;
    assert_eq!(model.requests(Role::Worker).iter().map(pictures).collect::<Vec<_>>(), [1, 0]);
    assert_eq!(tomte.only_task().await["outcome"], json!("gave_up"));
}
