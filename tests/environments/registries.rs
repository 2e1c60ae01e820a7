use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;

use crate::sandbox::{results, setting, under_both_sandboxes};
use crate::support::model::bash;
use crate::support::repo::write;
use crate::support::{command, serve};

const TOKEN: &str = "reg/Tok+en=4711abc";
const PASSWORD: &str = "file-Pa55word";

/// Gives its one package to the token, or to the password.
async fn registry() -> String {
    let package = async |headers: HeaderMap| {
        let basic = protocol::Blob::from(format!("build:{PASSWORD}")).base64();
        let known = [format!("Bearer {TOKEN}"), format!("Basic {basic}")];
        let allowed =
            known.iter().any(|known| headers.get("authorization").is_some_and(|given| given == known));
        allowed.then_some("package\n").ok_or(StatusCode::UNAUTHORIZED)
    };
    serve(axum::Router::new().route("/package", get(package))).await
}

under_both_sandboxes! {
    async fn only_the_setup_gets_the_credentials_and_none_stays_in_its_result(kind) {
        let (model, _repo, mut tomte) = setting(kind).await;
        write(&tomte.dir.join("netrc"), &format!("machine 127.0.0.1 login build password {PASSWORD}\n"));
        let setup = r#"set -e
            curl -sfvH "Authorization: Bearer $TOKEN" $REGISTRY/package > ~/first 2> ~/first.log
            curl -sfvn $REGISTRY/package > ~/second 2> ~/second.log
            git config remote.own.url "https://u:$(python3 -c 'import os, urllib.parse as p; print(p.quote(os.environ["TOKEN"], ""))')@host"
            cp ~/.netrc copy; chmod 400 copy"#;
        tomte.env("OURS", TOKEN).set_repo("setup", setup).declare(&format!(
            "setup_env.TOKEN = 'OURS'\nsetup_vars.REGISTRY = '{}'\nsetup_files = {{ '~/.netrc' = 'netrc' }}",
            registry().await
        ));
        tomte.start().await;

        let look = bash("cat ~/first ~/second copy; echo \"[$TOKEN$REGISTRY]\"; ls -A ~; git status --short");
        assert_eq!(
            results(&model, &tomte, [look]).await[0].replace("[secret]", "xxxxxxxxxxxxx"),
            "package\npackage\nmachine 127.0.0.1 login build password xxxxxxxxxxxxx\n[]\nfirst\nfirst.log\nsecond\nsecond.log\n[exit 0]"
        );
        let basic = protocol::Blob::from(format!("build:{PASSWORD}")).base64();
        let forms = [TOKEN, PASSWORD, &basic, "reg%2FTok%2Ben%3D4711abc"].join("\n");
        let found = command("grep").args(["-rlF", &forms]).arg(tomte.dir.join(".tomte")).output().unwrap();
        assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout)), (Some(1), "".into()));
    }

    async fn a_setup_is_refused_if_a_credential_cannot_be_taken_out(kind) {
        let (_model, _repo, mut tomte) = setting(kind).await;
        tomte.declare("setup = 'mkdir ~/cache; touch ~/cache/$TOKEN'\nsetup_env.TOKEN = 'OURS'");
        assert!(tomte.refusal_at_start().contains("OURS is not set, and setup_env names it"));
        assert!(tomte.env("OURS", "1").refusal_at_start().contains("put it in setup_vars"));
        tomte.env("OURS", PASSWORD).start().await;
        let task = tomte.assign("fix the mean").await;
        tomte.settle().await;
        let task = tomte.task(&task).await.to_string();
        assert!(
            task.contains("one is in the name of a file or link in ./home/cache") && !task.contains(PASSWORD),
            "{task}"
        );
    }
}
