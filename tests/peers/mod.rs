//! Against real servers and tools. `make test-peers` installs them and runs these; `make test` leaves them out.

mod browser;
mod campaign;
mod gitea;
mod lark_sdk;
mod llama;
mod mail_servers;
mod monorepo;
mod octokit;
mod radicale;
mod scaling;
mod schemathesis;
mod sentence_model;
mod test_runners;

use std::path::PathBuf;

fn installed(path: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(".peers").join(path);
    assert!(path.exists(), "{} is missing; run `make test-peers`", path.display());
    path
}
