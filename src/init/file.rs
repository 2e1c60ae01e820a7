//! The text of a first `tomte.toml`.

use std::path::Path;

use connectors::github::Host;
use protocol::Person;
use serde_json::json;
use toml::Value;

use super::app::Registered;
use super::{GITHUB_API, TOKEN};
use crate::commands::text;
use crate::config::Repo;

pub struct Plan<'a> {
    pub policies_dir: &'static str,
    pub model: llm::Settings,
    pub repo: Repo,
    pub person: Person,
    pub github: Option<GitHub<'a>>,
}

pub struct GitHub<'a> {
    pub host: &'a Host,
    /// Absent: a token.
    pub app: Option<&'a Registered>,
}

impl Plan<'_> {
    /// `dir` is the file's folder.
    pub fn text(&self, dir: &Path) -> String {
        let Self { policies_dir, model, repo, person, github } = self;
        let optional = |key, value: &Option<String>, note| {
            value.as_deref().map(|value| line(key, value, note)).unwrap_or_default()
        };
        [
            "# Secrets stay in variables, so this file can be committed. Every key: docs/configuration.md.\n"
                .to_owned(),
            line("policies_dir", *policies_dir, "what Tomte picks up; a file's `mode` says whether it acts"),
            "\n[models.default]\n".to_owned(),
            line("protocol", text(&json!(model.protocol)), ""),
            line("base_url", &*model.base_url, ""),
            line("name", &*model.name, ""),
            optional("api_key_env", &model.api_key_env, ""),
            if model.images { line("images", true, "") } else { String::new() },
            "\n[[repos]]\n".to_owned(),
            line("name", &*repo.name, ""),
            line("url", &*repo.url, ""),
            optional("branch", &repo.branch, ""),
            optional("setup", &repo.setup, "runs with the network"),
            optional("relock", &repo.relock, "after an approved change of dependencies"),
            line("test", &*repo.test, "runs in the sandbox, with no network"),
            "\n[[people]]\n".to_owned(),
            line("name", &*person.name, ""),
            line("approver", person.approver, "may release what Tomte holds"),
            line("accounts", person.accounts.clone(), "github:LOGIN, feishu:OPEN_ID, mail:ADDRESS"),
            github.as_ref().map(|github| format!("\n{}", github.table(dir))).unwrap_or_default(),
        ]
        .concat()
    }
}

impl GitHub<'_> {
    pub fn table(&self, dir: &Path) -> String {
        let api_url = self.host.api_url.as_str();
        let api_url = if api_url == GITHUB_API { String::new() } else { line("api_url", api_url, "") };
        let credentials = self.app.map_or_else(
            || line("token_env", TOKEN, "Tomte writes as this token's account"),
            |Registered { id, key_file, .. }| {
                let key_file = key_file.strip_prefix(dir).unwrap_or(key_file).to_string_lossy();
                format!("app_id = {id}\n{}", line("private_key_file", &*key_file, ""))
            },
        );
        format!("[github]\n{api_url}{credentials}")
    }
}

fn line(key: &str, value: impl Into<Value>, note: &str) -> String {
    let note = if note.is_empty() { String::new() } else { format!("   # {note}") };
    format!("{key} = {}{note}\n", value.into())
}
