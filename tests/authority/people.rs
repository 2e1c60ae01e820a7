use serde_json::json;

use crate::main_job::setting;
use crate::support::feishu::{self, Feishu};
use crate::support::github::GitHub;
use crate::support::model::{Role, hang, matches, route};

const PEOPLE: &str =
    "people = [{ name = 'lead', approver = true, accounts = ['github:Lead'] }, { name = 'dev' }]";

fn code(reply: &str) -> String {
    reply.split("`pair ").nth(1).unwrap()[..10].to_owned()
}

#[tokio::test]
async fn only_an_approver_releases_a_strangers_fix() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.set(&PEOPLE.replace("github:", "web:")).start().await;
    github.open_issue(&tomte, 1, "passerby", "the mean is off").await;
    let (_, hash) = tomte.awaited().await;

    for author in ["passerby", "maintainer"] {
        github.comment(&tomte, 1, author, &format!("approve {hash}")).await;
    }
    assert!(github.next_comment(1).await.contains("Only an approver can decide that."));
    tomte.settle().await;
    assert!(repo.tomtes_branches().is_empty());

    // On GitHub the answer would race the pull request.
    tomte
        .post("events", json!({"thread": "general", "author": "lead", "text": format!("approve {hash}")}))
        .await;
    assert_eq!(tomte.said("general", 1).await, ["Approved."]);
    github.next("pulls").await;
    assert_eq!(tomte.only_task().await["approvals"][0]["by"], "lead");
    tomte.settle().await;
}

crate::on_both_databases! {
    async fn a_code_links_an_account_once_and_makes_it_a_member(database) {
        let (model, repo, mut tomte) = setting().await;
        let (github, feishu) = (GitHub::host(&mut tomte, &repo, true).await, Feishu::start(&mut tomte).await);
        tomte.database(database).set(PEOPLE).start().await;

        feishu.say(feishu::DIRECT, "ou_new", "pair").await;
        let code = code(&feishu.next_reply().await.text);
        for (author, answer) in [("passerby", "Not paired"), ("lead", "now counts as yours"), ("lead", "Not paired")] {
            github.comment(&tomte, 1, author, &format!("pair {code}")).await;
            assert!(github.next_comment(1).await.contains(answer));
        }
        assert_eq!(tomte.list("people").await[1]["accounts"], json!(["feishu:ou_new", "github:lead"]));

        model.then(Role::Router, [route("reply", "", "Nothing yet.")]);
        feishu.say(feishu::DIRECT, "ou_new", "what are you doing?").await;
        assert_eq!(feishu.next_reply().await.text, "Nothing yet.");

        tomte.cli(&["people", "unpair", "feishu:ou_new"]).await;
        assert!(!tomte.cli(&["people"]).await.contains("ou_new"));
    }
}

#[tokio::test]
async fn the_operator_pairs_an_account_and_unlisting_its_person_ends_its_rights() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    tomte.set(PEOPLE).start().await;
    github.comment(&tomte, 1, "contractor", "@tomte pair").await;
    let code = code(&github.next_comment(1).await);
    assert_eq!(tomte.cli(&["people", "pair", &code, "dev"]).await, "github:contractor is now dev's.");
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    github.comment(&tomte, 2, "contractor", "@tomte hello").await;
    assert!(github.next_comment(2).await.contains("Hello."));

    tomte.signal(rustix::process::Signal::TERM).await;
    model.always(Role::Filter, crate::support::model::no_match());
    tomte.set("people = []").start().await;
    github.comment(&tomte, 3, "contractor", "@tomte hello again").await;
    assert!(github.next_comment(3).await.contains("only from this project"));
}

#[tokio::test]
async fn a_members_stop_needs_no_model_and_a_strangers_stops_nothing() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [hang()]);
    tomte.start().await;
    github.open_issue(&tomte, 1, "maintainer", "the mean is off").await;
    model.asked(Role::Worker, 1).await;

    github.comment(&tomte, 1, "passerby", "stop").await;
    github.comment(&tomte, 1, "maintainer", "@tomte stop").await;

    assert!(github.next_comment(1).await.contains("is stopped"));
    assert_eq!(tomte.only_task().await["reason"], "stopped by maintainer");
}
