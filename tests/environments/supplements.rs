use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;

use crate::sandbox::{results, setting, under_both_sandboxes};
use crate::support::github::GitHub;
use crate::support::model::{Answer, Role, bash, call, give_up, mend, review, submit};
use crate::support::repo::{Repo, SUITE, write};
use crate::support::{command, serve};

const PICTURE: &str = "a large picture\n";

fn picture_hash() -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, PICTURE.as_bytes()))
}

impl Repo {
    /// Records the other's present commit, without checking it out.
    fn link(&self, path: &str, url: &str, other: &Self) {
        std::fs::create_dir_all(self.path.join(path)).unwrap();
        for (key, value) in [("path", path), ("url", url)] {
            self.git(&["config", "--file=.gitmodules", &format!("submodule.{path}.{key}"), value]);
        }
        self.git(&[
            "update-index",
            "--add",
            "--cacheinfo",
            "160000",
            &other.git(&["rev-parse", "HEAD"]),
            path,
        ]);
        self.commit(&[]);
    }

    fn add_picture(&self) {
        // An installed git-lfs would turn the file that is committed whole into a pointer.
        write(&self.path.join(".git/info/attributes"), "* -filter\n");
        let hash = picture_hash();
        let pointer = format!(
            "version https://git-lfs.github.com/spec/v1\noid sha256:{hash}\nsize {}\n",
            PICTURE.len()
        );
        self.commit(&[("a b.png", &pointer), ("whole.png", "older than LFS\n")]);
        self.commit(&[(".gitattributes", "*.png filter=lfs -text\n")]);
        write(&self.path.join(format!(".git/lfs/objects/{}/{}/{hash}", &hash[..2], &hash[2..4])), PICTURE);
    }
}

under_both_sandboxes! {
    async fn submodules_and_lfs_files_are_there_for_work_and_proof_and_may_not_change(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        let [lib, inner, private] = ["lib\n", "inner\n", "private\n"].map(|text| Repo::new(&[("file", text)]));
        lib.link("inner", inner.path.to_str().unwrap(), &inner);
        repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", lib.path.to_str().unwrap(), "lib"]);
        repo.link("private", private.path.to_str().unwrap(), &private);
        lib.commit(&[("file", "later\n")]);
        repo.add_picture();
        tomte.declare(&format!(
            "submodules_from = ['{}']\nsetup = 'git submodule update --init --recursive && cp lib/file ~/seen'",
            inner.path.display()
        ));
        tomte.set_repo("test", &format!("grep -q inner lib/inner/file && grep -q large 'a b.png' && {SUITE}"));
        let look = bash("cat ~/seen lib/file lib/inner/file private/* *.png; git status --short");
        model.then(Role::Worker, [look]).then(Role::Worker, mend());
        model.then(Role::Worker, [bash("echo more >> lib/file"), submit()]);
        let undo = "GIT_INDEX_FILE=.git/modules.index git checkout-index -af";
        model.then(Role::Worker, [bash(format!("{undo}; echo more >> 'a b.png'")), submit()]);
        model.then(Role::Worker, [bash("git checkout 'a b.png'"), submit()]).then(Role::Reviewer, [review(true)]);
        tomte.start().await;
        tomte.assign("fix the mean").await;

        assert_eq!(
            model.asked(Role::Worker, 2).await,
            "lib\nlib\ninner\nThe submodule private was left out: it is not on the repository's host, nor under \
             submodules_from.\na large picture\nolder than LFS\n[exit 0]"
        );
        let refusal = model.asked(Role::Worker, 6).await;
        assert!(refusal.contains("lib/file\nis in a submodule") && refusal.contains(undo), "{refusal}");
        assert!(model.asked(Role::Worker, 8).await.contains("a b.png is kept in Git LFS"));
        tomte.settle().await;
        assert_eq!(
            repo.git(&["diff", "--name-only", "main", &repo.tomtes_branches()[0]]),
            "calc.py\ntests/test_mean.py"
        );
    }

    async fn a_rebuilt_workspace_keeps_its_submodules(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        let lib = Repo::new(&[("file", "lib\n")]);
        repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", lib.path.to_str().unwrap(), "lib"]);
        repo.commit(&[]);
        let bell = Arc::new(Notify::new());
        let look = Answer::After(bell.clone(), Box::new(bash("cat new lib/file")));
        let read = call("read", json!({"path": "new"}));
        model.then(Role::Worker, [bash("echo new > new"), read, look, give_up()]);
        tomte.start().await;
        let id = tomte.assign("work").await;
        model.asked(Role::Worker, 3).await;

        std::fs::remove_dir_all(tomte.dir.join(".tomte/runner/workspaces").join(id)).unwrap();
        bell.notify_one();

        let seen = model.asked(Role::Worker, 4).await;
        assert!(
            seen.starts_with("[The workspace was made anew") && seen.ends_with("new\nlib\n[exit 0]"),
            "{seen}"
        );
        tomte.settle().await;
    }
}

/// Each request's host and path, and whether it had a credential.
type Requests = Arc<Mutex<Vec<(String, bool)>>>;

/// Git and LFS over HTTP, for `acme/NAME.git`.
async fn git_host(repos: Vec<(&'static str, PathBuf)>, requests: Requests) -> String {
    let respond = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let (host, path) = (headers["host"].to_str().unwrap(), uri.path());
        requests.lock().unwrap().push((format!("{host}{path}"), headers.contains_key("authorization")));
        let (kind, body) = if path.ends_with("/objects/batch") {
            let actions = json!({"download": {"href": format!("http://{host}/storage")}});
            let object = json!({"oid": picture_hash(), "size": PICTURE.len(), "authenticated": true, "actions": actions});
            ("application/vnd.git-lfs+json", json!({"objects": [object]}).to_string().into_bytes())
        } else if path == "/storage" {
            ("application/octet-stream", PICTURE.into())
        } else {
            let (_, repo) =
                repos.iter().find(|(name, _)| path.starts_with(&format!("/acme/{name}.git/"))).unwrap();
            let mut git = tokio::process::Command::from(command("git"));
            git.args(["upload-pack", "--stateless-rpc"]).args(body.is_empty().then_some("--advertise-refs"));
            git.arg(repo).env("GIT_PROTOCOL", "version=2").stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut git = git.spawn().unwrap();
            git.stdin.take().unwrap().write_all(&body).await.unwrap();
            let kinds =
                ["application/x-git-upload-pack-result", "application/x-git-upload-pack-advertisement"];
            (kinds[usize::from(body.is_empty())], git.wait_with_output().await.unwrap().stdout)
        };
        ([("content-type", kind)], body)
    };
    serve(axum::Router::new().fallback(respond)).await
}

/// What a task sees of a hosted repository with a private neighbour and a submodule on another host.
async fn hosted(private: bool) -> (String, Vec<(String, bool)>) {
    let (model, repo, mut tomte) = setting("bubblewrap").await;
    let [lib, other] = ["neighbour\n", "other\n"].map(|text| Repo::new(&[("file", text)]));
    let (github, requests) = (GitHub::host(&mut tomte, &repo, private).await, Requests::default());
    let repos = vec![("calc", repo.path.clone()), ("lib", lib.path.clone()), ("other", other.path.clone())];
    let host = git_host(repos, requests.clone()).await;
    let elsewhere = host.replace("127.0.0.1", "localhost");
    repo.link("lib", "../lib.git", &lib);
    repo.link("other", &format!("{elsewhere}/acme/other.git"), &other);
    repo.commit(&[(".lfsconfig", &format!("[lfs]\nurl = {elsewhere}/redirected\n"))]);
    repo.add_picture();
    tomte.set(&format!("github.api_url = '{}/api/v3'", github.plain_url));
    tomte.declare(&format!("url = '{host}/acme/calc.git'\nsubmodules_from = ['{elsewhere}']")).start().await;
    let [seen] = results(&model, &tomte, [bash("cat lib/* other/* 'a b.png'; git status --short")]).await;
    (seen, requests.lock().unwrap().clone())
}

#[tokio::test]
async fn the_token_fetches_submodules_and_lfs_files_from_its_own_host_alone() {
    let (seen, requests) = hosted(true).await;
    assert_eq!(seen, "neighbour\nother\na large picture\n[exit 0]");
    for (address, had_token) in requests {
        assert_eq!(had_token, address.starts_with("127.0.0.1") && address.contains("/acme/"), "{address}");
        assert!(!address.contains("redirected"));
    }
}

#[tokio::test]
async fn a_public_repositorys_task_gets_no_private_submodule() {
    let (seen, requests) = hosted(false).await;
    assert_eq!(
        seen,
        "The submodule lib was left out: the repository is public, and it is not.\nother\na large picture\n[exit 0]"
    );
    assert!(requests.iter().all(|(address, _)| !address.contains("lib.git")));
}
