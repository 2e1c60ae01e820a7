//! A repository that exists only on its runner.

use super::remote;
use crate::support::eventually;
use crate::support::model::{Model, Role, matches};
use crate::support::nats::Nats;
use crate::support::repo::{Repo, SUITE, write};
use crate::support::tomte::Tomte;

#[tokio::test]
async fn a_folder_stays_on_its_computer_and_gains_one_branch_once_it_is_approved_and_awake() {
    let (model, repo, nats) = (Model::start().await, Repo::calc(), Nats::start(1).await);
    write(&repo.path.join("calc.py"), "unfinished work");
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    let at = |folder: &str| {
        format!(
            "repos = [{{ name = 'acme/calc', folder = '{folder}', runners = ['ana'], test = '{SUITE}' }}]"
        )
    };
    let mut tomte = Tomte::new(&model.url);
    tomte
        .set(&format!("nats_url = '{}'", nats.url()))
        .set(&at("/not/here"))
        .policy("mode: shadow")
        .start()
        .await;
    let mut laptop = remote("ana", &nats.url());
    laptop.set(&at(repo.path.to_str().unwrap())).dial_out().await;
    tomte.overhear("the mean is off").await;
    tomte.settle().await;
    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    assert!(repo.tomtes_branches().is_empty());

    laptop.terminate().await;
    std::fs::remove_dir_all(laptop.dir.join(".tomte/runner")).unwrap();
    repo.git(&["commit", "--quiet", "--allow-empty", "-m", "Later"]);
    tomte.cli(&["task", "approve", &id]).await;
    eventually("a try", async || tomte.log().contains("cannot send").then_some(())).await;
    laptop.dial_out().await;

    assert_eq!(
        tomte.said("general", 1).await,
        ["The change is on branch `tomte/ID`: Keep the fraction of a mean"]
    );
    let [branch] = &repo.tomtes_branches()[..] else { panic!("not one branch") };
    assert_eq!(repo.git(&["diff", "--name-status", "main~", branch]), "M\tcalc.py\nA\ttests/test_mean.py");
    assert_eq!(repo.git(&["status", "--short", "--branch"]), "## main\n M calc.py");
    for mirrors in [".tomte/mirrors", ".tomte/runner/mirrors"] {
        assert_eq!(std::fs::read_dir(tomte.dir.join(mirrors)).into_iter().flatten().count(), 0);
    }
}
