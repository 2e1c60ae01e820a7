//! The output of `go test -json`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Case, Status};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Line {
    action: String,
    #[serde(default)]
    package: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
}

/// The results, if Go gave any, and the output as a person would have seen it.
pub fn read(output: &str) -> (Option<Vec<Case>>, String) {
    let (mut cases, mut plain, mut reported) = (BTreeMap::<String, Case>::new(), String::new(), false);
    for text in output.lines() {
        let Some(line) = text.starts_with('{').then(|| serde_json::from_str::<Line>(text).ok()).flatten()
        else {
            plain.extend([text, "\n"]);
            continue;
        };
        plain += &line.output;
        reported |= !line.package.is_empty();
        let Some(test) = line.test else { continue };
        let id = format!("{}::{test}", line.package);
        // A test that starts and never ends took its process down.
        let case = cases.entry(id.clone()).or_insert_with(|| Case {
            id,
            status: Status::Failed,
            detail: String::new(),
        });
        case.detail += &line.output;
        match line.action.as_str() {
            "pass" if !case.detail.contains(&format!("--- FAIL: {test} ")) => case.status = Status::Passed,
            "skip" => case.status = Status::Skipped,
            "fail" => case.status = Status::Failed,
            _ => {}
        }
    }
    let broken =
        crate::proof::source::pattern!(r"(?m)^FAIL\s+(\S+) \[(?:build|setup) failed\]").captures_iter(&plain);
    let broken: Vec<_> = broken
        .map(|found| Case { id: found[1].to_owned(), status: Status::Unloaded, detail: plain.clone() })
        .take(20)
        .collect();
    ((reported || !broken.is_empty()).then(|| cases.into_values().chain(broken).collect()), plain)
}
