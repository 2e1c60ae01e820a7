//! Edits to the files while Tomte runs.

use rustix::process::Signal;

use super::rows;
use crate::main_job::setting;
use crate::support::column;
use crate::support::model::{Role, give_up, matches};
use crate::support::repo::write;

crate::on_both_databases! {
    async fn an_edit_takes_effect_and_a_broken_one_leaves_the_last_good_version(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [give_up()]);
        tomte.database(database).policy("mode: off").start().await;
        tomte.overhear("the mean is off").await;

        tomte.policy("mode: act");
        let good = tomte.policies_become(|all| all[0]["mode"] == "act").await[0]["version"].clone();
        tomte.policy("mode: off\npatterns: ['(']");
        tomte.policies_become(|all| all[0]["fault"].is_string()).await;
        let fault = "fix-bugs.md: line 3: the pattern \"(\" cannot be used: unclosed group";
        assert!(tomte.cli_failing(&["status"]).await.ends_with(fault));
        assert!(tomte.cli(&["policies"]).await.ends_with(fault));

        write(&tomte.dir.join("policies/other.md"), "---\nmode: off\n---\n## When\na\n## Do\nb");
        let live = tomte.policies_become(|all| all.len() == 2).await;
        assert_eq!(tomte.log().matches(fault).count(), 1);
        tomte.signal(Signal::TERM).await;
        assert_eq!(rows(&tomte.cli(&["policies", "--json"]).await), live);

        tomte.start().await;
        tomte.overhear("the mean is still off").await;
        assert_eq!(tomte.verdicts().await, ["dropped", "started"]);
        assert_eq!(tomte.only_task().await["mandate"]["authority"]["version"], good);
        let history = rows(&tomte.cli(&["policies", "history", "fix-bugs", "--json"]).await);
        assert_eq!((history.len(), &history[1]["version"]), (2, &good));
        assert!(history[0]["text"].as_str().unwrap().starts_with("---\nmode: off\n"));
        assert_eq!(tomte.list("policies/fix-bugs/versions").await, history);
    }
}

#[tokio::test]
async fn a_deleted_file_turns_its_policy_off_for_good() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.start().await;
    std::fs::remove_file(tomte.policy_file()).unwrap();
    tomte.policies_become(<[_]>::is_empty).await;
    tomte.overhear("the mean is off").await;
    assert_eq!(column(&tomte.list("events").await, "reason"), ["no policy"]);
    assert!(tomte.cli(&["policies", "history", "fix-bugs"]).await.ends_with("  deleted"));

    tomte.signal(Signal::TERM).await;
    assert!(tomte.policy("mode: on").cli_failing(&["run"]).await.contains("fix-bugs.md: line 2: "));
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_is_a_fault_and_changes_nothing() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.start().await;
    let (folder, away) = (tomte.dir.join("policies"), tomte.dir.join("away"));
    std::fs::rename(&folder, &away).unwrap();
    assert_eq!(tomte.policies_become(|all| all.len() == 2).await[0]["mode"], "act");
    assert!(tomte.cli_failing(&["status"]).await.contains("cannot read policies_dir"));
    std::fs::rename(&away, &folder).unwrap();
    tomte.policies_become(|all| all.len() == 1).await;
    tomte.cli(&["status"]).await;
}
