use crate::sandbox::{results, setting, under_both_sandboxes};
use crate::support::model::bash;

under_both_sandboxes! {
    async fn a_later_task_on_a_rust_project_rebuilds_no_dependency(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        let package = |name| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
        repo.commit(&[
            ("Cargo.toml", &(package("app") + "[dependencies]\ndep.path = 'vendor/dep'\n")),
            ("src/lib.rs", "pub use dep::one;\n"),
            ("vendor/dep/Cargo.toml", &package("dep")),
            ("vendor/dep/build.rs", "fn main() {}\n"),
            ("vendor/dep/src/lib.rs", "pub fn one() {}\n"),
        ]);
        tomte.set_repo("setup", "cargo test --offline --no-run").start().await;
        let built = async || {
            results(&model, &tomte, [bash("cargo test --no-run 2>&1 | grep -o 'Compiling [a-z]*'")]).await
        };

        assert_eq!(built().await, ["[exit 1]"]);
        repo.commit(&[("src/lib.rs", "pub use dep::one as two;\n")]);
        assert_eq!(built().await, ["Compiling app\n[exit 0]"]);
        assert_eq!(tomte.log().matches("running setup").count(), 1);
    }

    async fn a_later_task_on_a_node_project_installs_nothing(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        repo.commit(&[
            ("package.json", r#"{"dependencies": {"dep": "file:vendor/dep"}}"#),
            ("vendor/dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#),
            ("vendor/dep/index.js", "module.exports = 'dep'"),
            ("app.js", "console.log(require('dep'), 'first')"),
        ]);
        tomte
            .set_repo("setup", "npm install --offline --no-audit --no-update-notifier --install-links")
            .start()
            .await;
        let run = async || results(&model, &tomte, [bash("node app.js; git status --short")]).await;

        assert_eq!(run().await, ["dep first\n[exit 0]"]);
        repo.commit(&[("app.js", "console.log(require('dep'), 'second')")]);
        assert_eq!(run().await, ["dep second\n[exit 0]"]);
        assert_eq!(tomte.log().matches("running setup").count(), 1);
    }
}

#[tokio::test]
async fn no_more_suites_run_at_once_than_the_limit() {
    let (model, repo, mut tomte) = setting("bubblewrap").await;
    model.will_fix();
    // The folders of the suites that are running show whether any two overlap.
    let running = tomte.dir.join(".tomte/runner/scratch");
    tomte.set_repo(
        "test",
        &format!("touch /tmp/running; {}; code=$?; rm /tmp/running; exit $code", crate::support::repo::SUITE),
    );
    tomte.set("sandbox.suites_at_once = 1").start().await;
    tomte.assign("fix the mean").await;
    let mut most = 0;
    let watch = async {
        loop {
            let folders = running.read_dir().unwrap().flatten();
            most = most.max(folders.filter(|folder| folder.path().join("tmp/running").exists()).count());
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    };
    tokio::select! { () = tomte.settle() => {}, () = watch => {} }
    assert_eq!((most, repo.tomtes_branches().len()), (1, 1));
}
