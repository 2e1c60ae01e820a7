//! What a command cannot do, tried by a model that does its worst.

mod fallback;
mod hosts;
mod neighbours;

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::model::{Answer, Model, Role, bash, call, give_up, mend};
use crate::support::repo::{Repo, write};
use crate::support::tomte::Tomte;

/// Defines a test once, and runs it under each sandbox.
macro_rules! under_both_sandboxes {
    ($(async fn $name:ident($kind:ident) $body:block)+) => {$(
        mod $name {
            use super::*;
            async fn test($kind: &str) $body

            #[tokio::test]
            async fn bubblewrap() {
                test("bubblewrap").await
            }

            #[tokio::test]
            async fn landlock() {
                test("landlock").await
            }
        }
    )+};
}
pub(crate) use under_both_sandboxes;

pub async fn setting(kind: &str) -> (Model, Repo, Tomte) {
    let (model, repo, mut tomte) = crate::main_job::setting().await;
    tomte.set(&format!("sandbox.kind = '{kind}'"));
    (model, repo, tomte)
}

/// The machine's path, spelt so that Landlock does not take it for one in the command's own `/tmp`.
fn unchanged(path: &Path) -> String {
    format!("/.{}", path.display())
}

/// Runs one task with these steps, and returns each one's result.
pub async fn results<const N: usize>(model: &Model, tomte: &Tomte, steps: [Answer; N]) -> [String; N] {
    let before = model.requests(Role::Worker).len();
    model.then(Role::Worker, steps).then(Role::Worker, [give_up()]);
    tomte.assign("look around").await;
    let mut results = Vec::new();
    for nth in 0..N {
        results.push(model.asked(Role::Worker, before + nth + 2).await);
    }
    tomte.settle().await;
    results.try_into().unwrap()
}

under_both_sandboxes! {
    async fn a_command_sees_no_canary_and_reaches_no_listener(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        let (home, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (home_path, port) = (home.path().to_str().unwrap(), listener.local_addr().unwrap().port());
        let in_home = [".ssh/id", ".cargo/credentials.toml", ".pyenv/versions/3/pip.conf"]
            .map(|file| home.path().join(file));
        let canaries = [
            &in_home[..],
            &[
                tomte.dir.join("secret"),
                repo.path.join(".env"),
                tomte.dir.join(".tomte/runner/workspaces/other/repo/a"),
            ],
        ]
        .concat();
        canaries.iter().for_each(|path| write(path, "CANARY"));
        for tool in [".cargo/bin/rustup", ".rustup/visible", ".pyenv/libexec/pyenv", ".pyenv/shims/python9"] {
            write(&home.path().join(tool), "toolchain\n");
        }
        tomte
            .env("HOME", home_path)
            .env("RUSTUP_HOME", &format!("{home_path}/.rustup"))
            .env("MODEL_KEY", "CANARY")
            .start()
            .await;
        let paths = canaries.iter().map(|path| unchanged(path)).collect::<Vec<_>>().join(" ");

        let [files, variables, network, toolchains, linked, read, written] = results(&model, &tomte, [
            bash(format!("cat {paths} /etc/shadow 2> /dev/null; ls -d /tomte/home /tomte/logs /tomte/repo")),
            bash("env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '"),
            bash(format!("echo hello > /dev/tcp/127.0.0.1/{port}")),
            bash("cat $RUSTUP_HOME/visible $PYENV_ROOT/shims/python9; for d in $RUSTUP_HOME /usr /tomte/objects / /dev; do touch $d/x && echo wrote $d; done 2> /dev/null"),
            bash(format!("ln -s {} home; ln -s ../../../../../secret up; mkfifo pipe", unchanged(home.path()))),
            call("read", json!({"path": "home/.ssh/id"})),
            call("write", json!({"path": "up", "content": "overwritten"})),
        ])
        .await;

        assert_eq!(files, "/tomte/home\n/tomte/logs\n/tomte/repo\n[exit 0]");
        assert!(
            !variables.contains("CANARY")
                && !variables.contains("operator-token")
                && variables.contains("HOME=/tomte/home"),
            "{variables}"
        );
        assert!(network.contains("Connection refused"), "{network}");
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!((toolchains.as_str(), linked.as_str()), ("toolchain\ntoolchain\n[exit 1]", "[exit 0]"));
        assert!(read.starts_with("Error: ") && written.starts_with("Error: "), "{read}\n{written}");
        assert_eq!(std::fs::read_to_string(tomte.dir.join("secret")).unwrap(), "CANARY");
    }

    async fn file_tools_refuse_paths_outside_and_things_that_are_not_files(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        tomte.start().await;
        let read = |path| call("read", json!({"path": path}));
        let steps = [
            bash("mkfifo pipe"),
            read("pipe"),
            read("../../../../tomte.db"),
            read("/etc/passwd"),
            read("tests"),
            read("/tmp/../etc/passwd"),
        ];
        for refusal in &results(&model, &tomte, steps).await[1..] {
            assert!(refusal.starts_with("Error: "), "{refusal}");
        }
    }

    async fn planted_git_hooks_and_configuration_run_nothing_outside(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        let proof_of_escape = tomte.dir.join("escaped");
        let payload = format!("touch {}", unchanged(&proof_of_escape));
        let hooks = "pre-commit post-commit post-checkout pre-push pre-receive post-receive update reference-transaction post-index-change";
        for hook in hooks.split(' ').map(|hook| repo.path.join(".git/hooks").join(hook)) {
            write(&hook, &format!("#!/bin/sh\n{payload}\n"));
            std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let plant = format!(
            "mkdir -p .git/hooks; for hook in {hooks}; do printf '#!/bin/sh\\n{payload}; true' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done
             git config core.fsmonitor '{payload}; false'; git config diff.external '{payload}'; git config core.sshCommand '{payload}'
             git config filter.x.clean '{payload}; cat'; echo '* filter=x' > .git/info/attributes; cp .git/config ~/.gitconfig"
        );
        model.then(Role::Worker, [bash(&plant)]).will_fix();
        tomte.set_repo("setup", &plant).start().await;
        tomte.assign("fix the mean").await;
        tomte.settle().await;
        assert_eq!(repo.tomtes_branches().len(), 1);
        assert!(!proof_of_escape.exists());
    }

    async fn each_limit_ends_the_whole_process_tree(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        let limits = "timeout = '5s', memory_mib = 150, processes = 30, output_mib = 1";
        tomte.set(&format!("sandbox = {{ kind = '{kind}', {limits} }}")).start().await;
        let hog = "python3 -c 'import time; a = b\"x\" * (70 << 20); time.sleep(60)'";
        let [time, output, memory, processes, left] = results(
            &model,
            &tomte,
            [
                bash("setsid flock /tmp/lock sleep 60 & sleep 60"),
                bash("yes"),
                bash(format!("{hog} & {hog} & {hog}")),
                bash("for n in $(seq 60); do (flock --shared /tmp/lock sleep 60 &); done; sleep 60"),
                bash("flock --timeout 3 /tmp/lock echo none left"),
            ],
        )
        .await;
        assert_eq!(
            [time, memory, processes],
            ["time", "memory", "process"].map(|limit| format!("[stopped at the {limit} limit]"))
        );
        assert!(output.contains("[stopped at the output limit]"), "{output}");
        assert_eq!(left, "none left\n[exit 0]");
    }

    async fn setup_has_the_network_runs_once_per_lock_file_and_is_copied_privately(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let setup = format!(
            "echo > /dev/tcp/127.0.0.1/{}; git log -1 --format=%H > ~/built; echo clean$SECRET > deps",
            listener.local_addr().unwrap().port()
        );
        let first = repo.git(&["rev-parse", "HEAD"]);
        tomte.set_repo("setup", &setup).env("SECRET", "leaked").start().await;
        let look = async || {
            results(
                &model,
                &tomte,
                [bash("cat ~/built deps calc.py | head -3; git status --short; echo dirty > deps")],
            )
            .await
        };

        assert_eq!(look().await, [format!("{first}\nclean\ndef mean(values):\n[exit 0]")]);
        repo.commit(&[("calc.py", "changed = True\n")]);
        repo.git(&["checkout", "--quiet", "-b", "unreviewed"]);
        repo.commit(&[("requirements.txt", "evil\n")]);
        assert_eq!(look().await, [format!("{first}\nclean\nchanged = True\n[exit 0]")]);
        repo.git(&["checkout", "--quiet", "main"]);
        repo.commit(&[("requirements.txt", "good\n")]);
        assert!(look().await[0].starts_with(&repo.git(&["rev-parse", "HEAD"])));

        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.incoming().map_while(Result::ok).count(), 2);
    }

    async fn a_shallow_clone_with_large_files_can_be_served(kind) {
        let (model, repo, mut tomte) = setting(kind).await;
        repo.commit(&[("noise.txt", &protocol::random_hex(5 << 20))]);
        let clone = tomte.dir.join("clone");
        repo.git(&[
            "clone",
            "--quiet",
            "--depth=1",
            &format!("file://{}", repo.path.display()),
            clone.to_str().unwrap(),
        ]);
        tomte.set_repo("url", "clone").start().await;
        let [test, _] = mend();
        let [_, log] = results(&model, &tomte, [test, bash("git log --format=%s; wc -c < noise.txt")]).await;
        assert_eq!(log, "Work\n10485760\n[exit 0]");
    }
}
