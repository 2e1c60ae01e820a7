//! Generated requests against the OpenAPI document, with a finished task and a held change on record.

use crate::main_job::setting;
use crate::support::model::{Role, give_up, matches, no_match, route};
use crate::support::tomte::TOKEN;
use crate::support::{command, stdout};

#[tokio::test]
async fn no_request_gets_a_server_error_and_every_answer_fits_the_document() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    model
        .always(Role::Filter, no_match())
        .always(Role::Router, route("reply", "", "Hi."))
        .always(Role::Worker, give_up());
    tomte.policy("mode: shadow").start().await;
    tomte.overhear("the mean is off").await;
    tomte.awaited().await;

    let mut run = command(super::installed("schemathesis/bin/schemathesis"));
    run.current_dir(&tomte.dir).args(["run", &format!("{}/api/v1/openapi.json", tomte.url)]);
    run.args(["--header", &format!("Authorization: Bearer {TOKEN}"), "--exclude-path", "/api/v1/stream"]);
    run.args("--seed 1 --max-examples 25 --phases coverage,fuzzing --checks".split(' '));
    run.arg(
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
    );
    println!("{}", stdout(tokio::process::Command::from(run).output().await.unwrap()));
}
