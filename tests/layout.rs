//! The rules of `docs/architecture.md`.

use std::collections::BTreeMap;

use serde_json::Value;

const LIBRARIES: &str = "protocol git store bus outbox llm recall";

/// Each crate's direct dependencies.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let metadata = crate::support::command(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output();
    let metadata: Value = serde_json::from_str(&crate::support::stdout(metadata.unwrap())).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().to_owned();
    let used = |package: &Value| {
        package["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|used| used["kind"].is_null())
            .map(name)
            .collect()
    };
    metadata["packages"].as_array().unwrap().iter().map(|package| (name(package), used(package))).collect()
}

#[test]
fn roles_never_import_one_another() {
    for (package, used) in dependencies() {
        let Some(package) = package.strip_prefix("tomte-") else { continue };
        let allowed = match package {
            "policies" => "protocol llm".to_owned(),
            "runner" => "protocol git bus".to_owned(),
            "bus" => "protocol".to_owned(),
            "watchdog" => LIBRARIES.to_owned(),
            "connectors" | "router" | "worker" | "dashboard" => format!("{LIBRARIES} policies"),
            library => LIBRARIES.split_once(library).expect("a new crate needs a rule here").0.to_owned(),
        };
        for used in used.iter().filter_map(|used| used.strip_prefix("tomte-")) {
            assert!(allowed.split(' ').any(|allowed| allowed == used), "{package} may not use {used}");
        }
    }
}

#[test]
fn each_vendors_library_stays_in_the_crate_that_owns_it() {
    let dependencies = dependencies();
    for (library, owner) in
        [("sqlx", "tomte-store"), ("async-nats", "tomte-bus"), ("octocrab", "tomte-connectors")]
    {
        let users: Vec<_> = dependencies
            .iter()
            .filter(|(_, used)| used.iter().any(|used| used == library))
            .map(|(user, _)| user)
            .collect();
        assert_eq!(users, [owner]);
    }
}
