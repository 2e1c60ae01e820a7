//! What comes back from a request that is no bug: drafts, reports and reviews.

mod drafts;
mod reports;
mod reviews;

use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Answer, Model, Role, route};
use crate::support::repo::Repo;
use crate::support::tomte::Tomte;

/// Not yet started, with a private repository.
async fn hosted() -> (Model, Repo, Tomte, GitHub) {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    (model, repo, tomte, github)
}

/// The next request starts a task that takes these steps.
fn will(model: &Model, steps: impl IntoIterator<Item = Answer>) {
    model.then(Role::Router, [route("start", "", "Do it")]).then(Role::Worker, steps);
}
