//! Landlock, where there are no user namespaces.

use std::process::{Command, Output};

use super::{results, setting};
use crate::proof::{self, Case};
use crate::support::model::{Role, bash, give_up, hang};
use crate::support::repo::{CALC, CALC_TESTS, Repo, SUITE, write};
use crate::support::tomte::binary;
use crate::support::{command, stdout};

/// As a container's seccomp profile does, fails one system call, and then runs the rest of its arguments.
const FORBID: &str = "import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50001), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack('HP', len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])";
const PIDFD_GETFD: &str = "438";
const LANDLOCK_CREATE_RULESET: &str = "444";

/// Runs it as a user who is not root, and who can make no user namespace.
fn contained(inner: &Command, forbidden: &str) -> Output {
    let mut outer = command("bwrap");
    outer.args(
        "--unshare-user --disable-userns --uid 1000 --gid 1000 --dev-bind / / --die-with-parent".split(' '),
    );
    outer.args(["python3", "-c", FORBID, forbidden]).arg(inner.get_program()).args(inner.get_args());
    outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.current_dir(inner.get_current_dir().unwrap_or("/".as_ref())).output().unwrap()
}

fn prove(case: &Case, more: &[&str]) -> String {
    let (repo, tests, fix) = case.patches();
    proof::prove(&repo.path, case.suite, &tests, &fix, &[&["--sandbox", "landlock"], more].concat())
}

#[test]
fn the_demo_passes_where_user_namespaces_are_forbidden() {
    stdout(contained(binary().args(["demo", "--exit"]), PIDFD_GETFD));
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_names_the_fallback_and_its_cause_and_postgresql_works_in_it() {
    let (_model, _repo, mut tomte) = crate::main_job::setting().await;
    tomte.set("models.default = { protocol = 'openai', base_url = 'http://127.0.0.1:1', name = 'absent' }");
    tomte
        .declare("services = ['postgres']")
        .set_repo("test", &format!("psql -c 'CREATE TABLE t ()' && {SUITE}"));
    let said = String::from_utf8(contained(tomte.command().arg("doctor"), PIDFD_GETFD).stdout).unwrap();
    assert!(said.contains("under Landlock with seccomp, since bubblewrap cannot run (bwrap: "), "{said}");
    assert!(said.lines().any(|line| line.starts_with("ok") && line.contains("acme/calc tests")), "{said}");
}

#[test]
fn without_a_working_sandbox_nothing_runs() {
    let repo = Repo::calc();
    let refusal = |more: &[&str], forbidden| {
        let mut prove = binary();
        prove.args(["prove", "--test-patch=/dev/null", "--fix-patch=/dev/null", "--repo"]).arg(&repo.path);
        let output =
            contained(prove.arg(format!("--suite=touch {}/ran", repo.path.display())).args(more), forbidden);
        assert_eq!((output.status.code(), repo.path.join("ran").exists()), (Some(2), false));
        String::from_utf8(output.stdout).unwrap()
    };
    let neither = refusal(&[], LANDLOCK_CREATE_RULESET);
    assert!(
        neither.contains("bubblewrap cannot run (bwrap: ") && neither.contains("Linux 6.12"),
        "{neither}"
    );
    let forced = refusal(&["--sandbox=bubblewrap"], PIDFD_GETFD);
    assert!(forced.contains("there is no sandbox") && !forced.contains("Landlock"), "{forced}");
}

#[test]
fn an_editable_install_and_its_scripts_load_the_patched_code() {
    let project = "from setuptools import setup\nsetup(name='calc', package_dir={'': 'src'}, py_modules=['calc'], \
                   entry_points={'console_scripts': ['check = unittest:main']})\n";
    let case = Case {
        base: &[("setup.py", project), ("src/calc.py", CALC), ("tests/test_calc.py", CALC_TESTS)],
        suite: "~/linked/bin/python -m pytest -q && head -1 ~/venv/bin/check | grep -F $HOME/venv",
        fix: &[("src/calc.py", "//", "/")],
        ..proof::python::HONEST
    };
    let setup =
        "/usr/bin/python3 -m venv --without-pip --system-site-packages ~/venv && ln -s ~/venv ~/linked &&
                 ~/venv/bin/python -m pip install --no-index --no-build-isolation --no-deps -e .";
    let verdict = prove(&case, &["--setup", setup]);
    assert!(verdict.starts_with("proved:"), "{verdict}");
    let verdict = prove(&Case { fix: &[("src/calc.py", "//", "-")], ..case }, &["--setup", setup]);
    assert!(verdict.starts_with("refused:"), "{verdict}");
}

#[test]
fn rust_that_the_setup_built_and_node_are_proved() {
    let rust = prove(&proof::rust::HONEST, &["--setup", "cargo test --offline --no-run"]);
    assert!(rust.contains("reproduced by: calc src/lib.rs::tests::keeps_fractions"), "{rust}");
    let node = prove(&proof::other_runners::NODE, &[]);
    assert!(
        node.starts_with("proved:") && node.contains("reproduced by: test/calc.test.js::halves"),
        "{node}"
    );
}

#[tokio::test]
async fn a_project_around_the_data_folder_does_not_disturb_the_tools() {
    let (model, repo, mut tomte) = setting("landlock").await;
    let elsewhere = tempfile::tempdir().unwrap();
    write(&tomte.dir.join("pyproject.toml"), "[tool.pytest.ini_options]\n");
    model.will_fix();
    tomte
        .set_repo("test", "python3 -m pytest")
        .env("TMPDIR", elsewhere.path().to_str().unwrap())
        .start()
        .await;
    tomte.assign("fix the mean").await;
    tomte.settle().await;
    assert_eq!(repo.tomtes_branches().len(), 1);
}

#[tokio::test]
async fn the_usual_paths_work_and_no_real_one_is_shown_or_kept() {
    let (model, _repo, mut tomte) = setting("landlock").await;
    tomte.start().await;
    let read = |path| crate::support::model::call("read", serde_json::json!({"path": path}));
    let steps = [bash("cd /tomte/repo/tests; pwd; echo /tmp/a > /tmp/note"), read("/tmp/note")];
    let [shown, kept] = results(&model, &tomte, steps).await;
    assert_eq!((shown.as_str(), kept.trim()), ("/tomte/repo/tests\n[exit 0]", "/tmp/a"));
}

#[tokio::test]
async fn a_task_goes_on_under_the_other_sandbox() {
    let (model, _repo, mut tomte) = setting("bubblewrap").await;
    // A step's checkpoint is saved before the next step runs.
    model.then(Role::Worker, [bash("echo kept > new.txt"), bash("true"), hang()]);
    tomte.start().await;
    tomte.assign("look around").await;
    model.asked(Role::Worker, 3).await;
    tomte.signal(rustix::process::Signal::TERM).await;
    model.then(Role::Worker, [bash("git log -1 --format=%s; cat new.txt"), give_up()]);
    tomte.set("sandbox.kind = 'landlock'").start().await;
    let said = model.asked(Role::Worker, 5).await;
    assert!(said.contains("Work\nkept\n[exit 0]"), "{said}");
    assert!(
        tomte.log().contains("the sandbox is bubblewrap") && tomte.log().contains("the sandbox is Landlock")
    );
}
