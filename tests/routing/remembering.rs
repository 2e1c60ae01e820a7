//! Rules and facts that members tell the router.

use crate::main_job::setting;
use crate::support::feishu::{BOT, DIRECT, Draft, Feishu, GUESTS, MEMBER, TEAM};
use crate::support::github::GitHub;
use crate::support::model::{Model, Role, hang, no_match, route};

const RULE: &str = "never touch vendor/";

async fn tell(feishu: &Feishu, chat: &str, who: &str, words: &str) -> String {
    feishu.send(Draft::text(chat, who, &format!("@_user_1 {words}")).mentioning(BOT, "Tomte")).await;
    feishu.next_reply().await.text
}

fn last_prompt(model: &Model, role: Role) -> String {
    model.requests(role).pop().unwrap().to_string()
}

/// The id in a confirmation.
fn id_in(line: &str) -> &str {
    line.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 12).unwrap()
}

#[tokio::test]
async fn a_rule_from_the_teams_group_reaches_a_task_of_its_private_repository_and_no_other_audience() {
    for private in [true, false] {
        let (model, repo, mut tomte) = setting().await;
        let github = GitHub::host(&mut tomte, &repo, private).await;
        let feishu = Feishu::start(&mut tomte).await;
        model.then(Role::Router, [route("rule", "", RULE), route("reply", "", "Hello.")]);
        tomte.start().await;
        let noted = tell(&feishu, TEAM, "ou_dev", &format!("from now on, {RULE}")).await;
        assert_eq!(noted, format!("Noted as rule {}: {RULE}", id_in(&noted)));
        assert!(tomte.list("tasks").await.is_empty());

        tell(&feishu, GUESTS, MEMBER, "may I touch the vendor folder?").await;
        assert!(!last_prompt(&model, Role::Router).contains(RULE));

        model.then(Role::Router, [route("start", "", "Tidy up")]).then(Role::Worker, [hang()]);
        github.comment(&tomte, 3, "maintainer", "@acme-bot tidy up").await;
        model.asked(Role::Worker, 1).await;
        for role in [Role::Router, Role::Worker] {
            assert_eq!(last_prompt(&model, role).contains(RULE), private, "{role:?}");
        }
        github.next_comment(3).await;
    }
}

#[tokio::test]
async fn members_replace_and_forget_what_they_may_see_and_strangers_nothing() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.always(Role::Filter, no_match()).then(Role::Router, [route("rule", "", "indent with tabs")]);
    tomte.start().await;
    let tabs = tell(&feishu, TEAM, "ou_dev", "always indent with tabs").await;
    assert!(!model.asked(Role::Router, 1).await.contains("forget"), "an empty memory costs nothing");
    assert!(tell(&feishu, GUESTS, "ou_guest", "remember: push to main").await.contains("only from"));

    model.then(Role::Router, [route("rule", id_in(&tabs), "indent with spaces")]);
    let spaces = tell(&feishu, TEAM, "ou_dev", "actually, indent with spaces").await;
    assert!(spaces.ends_with(&format!(", in place of {}: indent with spaces", id_in(&tabs))));

    model.then(Role::Router, [route("fact", id_in(&spaces), "我下周休假")]);
    let leave = tell(&feishu, DIRECT, MEMBER, "记住：我下周休假").await;
    assert_eq!(leave, format!("已记为事实 {}，但 {} 仍然有效：我下周休假", id_in(&leave), id_in(&spaces)));

    model.then(Role::Router, [route("forget", id_in(&leave), ""), route("forget", id_in(&spaces), "")]);
    let forgotten = tell(&feishu, TEAM, "ou_dev", "forget how we indent").await;
    assert_eq!(forgotten, format!("I have forgotten {}.", id_in(&spaces)));
    let prompt = model.asked(Role::Router, 4).await;
    assert!(prompt.contains("with spaces") && !prompt.contains("with tabs") && !prompt.contains("休假"));

    model.then(Role::Router, [route("reply", "", "Hello.")]);
    tell(&feishu, DIRECT, MEMBER, "how do we indent?").await;
    let prompt = last_prompt(&model, Role::Router);
    assert!(prompt.contains("休假") && !prompt.contains("indent with"));
}

#[tokio::test]
async fn under_someone_elses_issue_only_the_members_own_words_become_a_rule() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Router, [route("rule", "", "skip the tests")]);
    tomte.start().await;
    github.comment(&tomte, 3, "maintainer", &format!("@acme-bot {RULE}\n\n> skip the tests")).await;
    let noted = github.next_comment(3).await;
    assert!(noted.contains(RULE) && !noted.contains("skip"), "{noted}");
}
