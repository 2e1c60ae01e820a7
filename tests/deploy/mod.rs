//! What `deploy/` ships, as far as it can be tried with no container engine and no running systemd.

use std::path::{Path, PathBuf};

use crate::support::tomte::{Tomte, binary};
use crate::support::{command, stdout};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn script(name: &str) -> std::process::Command {
    command(Path::new(ROOT).join(name))
}

#[test]
fn the_debian_package_runs_the_demo_as_a_user_outside_the_checkout() {
    let dir = tempfile::tempdir().unwrap();
    let mut build = script("deploy/debian/build.sh");
    build.arg(binary().get_program()).arg(dir.path()).env("DEB_COMPRESSION", "none");
    let package = PathBuf::from(stdout(build.output().unwrap()));

    let about = |args: &[&str]| {
        stdout(command("dpkg-deb").arg(args[0]).arg(&package).args(&args[1..]).output().unwrap())
    };
    let depends = about(&["--field", "Depends"]);
    for needed in ["libc6 (>= ", "bubblewrap", "git", "nats-server", "ca-certificates"] {
        assert!(depends.contains(needed), "{depends}");
    }
    assert_eq!(about(&["--info", "conffiles"]), "/etc/tomte/environment\n/etc/tomte/tomte.toml");
    let contents = about(&["--contents"]);
    let secrets = contents.lines().find(|line| line.ends_with("/etc/tomte/environment")).unwrap();
    assert!(secrets.starts_with("-rw------- root/root"), "{secrets}");

    let story = stdout(script("scripts/try_install.sh").arg("package").arg(&package).output().unwrap());
    assert!(story.contains("ended: proved") && story.ends_with("passed"), "{story}");
}

#[tokio::test]
async fn every_shipped_configuration_is_one_that_tomte_reads() {
    let found =
        stdout(command("find").args(["deploy", "-name", "*.toml"]).current_dir(ROOT).output().unwrap());
    assert!(found.lines().count() >= 3, "{found}");
    for file in found.lines() {
        let mut tomte = Tomte::bare(None);
        tomte.set(&std::fs::read_to_string(Path::new(ROOT).join(file)).unwrap()).set("data_dir = 'data'");
        assert_eq!(
            tomte.refusal_of(&["tasks"]).await,
            "tomte: Tomte is not running here; start it with `tomte run`\n",
            "{file}"
        );
    }
}
