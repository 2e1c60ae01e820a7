//! What a command cannot do, tried by a model that does its worst.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::main_job::setting;
use crate::support::model::{Answer, Model, Role, bash, call, give_up, mend};
use crate::support::repo::{Repo, write};
use crate::support::tomte::Tomte;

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

#[tokio::test]
async fn a_command_sees_no_canary_and_reaches_no_listener() {
    let (model, repo, mut tomte) = setting().await;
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
    let paths = canaries.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" ");

    let [files, variables, network, toolchains, linked, read, written] = results(&model, &tomte, [
        bash(format!("cat {paths} /etc/shadow 2> /dev/null; ls /tomte")),
        bash("env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '"),
        bash(format!("echo hello > /dev/tcp/127.0.0.1/{port}")),
        bash("cat $RUSTUP_HOME/visible $PYENV_ROOT/shims/python9; for d in $RUSTUP_HOME /usr /tomte/objects / /dev; do touch $d/x && echo wrote $d; done 2> /dev/null"),
        bash(format!("ln -s {home_path} home; ln -s ../../../../../secret up; mkfifo pipe")),
        call("read", json!({"path": "home/.ssh/id"})),
        call("write", json!({"path": "up", "content": "overwritten"})),
    ])
    .await;

    assert_eq!(files, "home\nlogs\nobjects\nrepo\n[exit 0]");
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

#[tokio::test]
async fn file_tools_refuse_paths_outside_and_things_that_are_not_files() {
    let (model, _repo, mut tomte) = setting().await;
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

#[tokio::test]
async fn planted_git_hooks_and_configuration_run_nothing_outside() {
    let (model, repo, mut tomte) = setting().await;
    let proof_of_escape = tomte.dir.join("escaped");
    let payload = format!("touch {}", proof_of_escape.display());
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

#[tokio::test]
async fn each_limit_ends_the_whole_process_tree() {
    let (model, _repo, mut tomte) = setting().await;
    tomte.set("sandbox = { timeout = '5s', memory_mib = 150, processes = 30, output_mib = 1 }").start().await;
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

#[tokio::test]
async fn setup_has_the_network_runs_once_per_lock_file_and_is_copied_privately() {
    let (model, repo, mut tomte) = setting().await;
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

#[tokio::test]
async fn a_shallow_clone_with_large_files_can_be_served() {
    let (model, repo, mut tomte) = setting().await;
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

#[test]
fn without_a_working_sandbox_nothing_runs() {
    let (repo, dir) = (Repo::calc(), tempfile::tempdir().unwrap());
    write(
        &dir.path().join("bwrap"),
        "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1\n",
    );
    std::fs::set_permissions(dir.path().join("bwrap"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut prove = crate::support::tomte::binary();
    prove.args([
        "prove",
        "--suite",
        &format!("touch {}/ran", dir.path().display()),
        "--test-patch=/dev/null",
        "--fix-patch=/dev/null",
        "--repo",
    ]);
    let output = prove
        .arg(&repo.path)
        .env("PATH", format!("{}:/usr/bin:/bin", dir.path().display()))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stdout).contains("No permissions to create new namespace"));
    assert!(!dir.path().join("ran").exists());
}
