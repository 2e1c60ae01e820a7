use serde_json::Value;

use crate::main_job::setting;
use crate::support::model::{Role, matches};
use crate::support::tomte::{TOKEN, Tomte};

impl Tomte {
    pub async fn metrics(&self) -> String {
        let response = self.request("GET", "/metrics").bearer_auth(TOKEN).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }
}

crate::on_both_databases! {
    async fn metrics_and_json_logs_follow_the_main_job(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Filter, [matches(1, "mean")]).will_fix();
        tomte.config["models"]["default"].as_table_mut().unwrap().insert("name".into(), "a \"b\"".into());
        tomte.database(database).env("TOMTE_LOG_FORMAT", "json").start().await;
        let event = tomte.overhear("the mean is off").await;
        tomte.said("general", 1).await;
        tomte.settle().await;

        let metrics = tomte.metrics().await;
        for line in [
            "tomte_events_heard_total 1",
            "tomte_events_matched_total 1",
            "tomte_interruptions_total 1",
            r#"tomte_verdicts_total{verdict="started"} 1.0"#,
            r#"tomte_events_waiting{stage="filter"} 0.0"#,
            r#"tomte_task_outcomes{outcome="proved"} 1.0"#,
            r#"tomte_model_calls_total{role="worker",model="a \"b\"",policy="fix-bugs"} 3.0"#,
            r#"tomte_budget_used{scope="day",policy="",unit="tokens"} 550.0"#,
        ] {
            assert!(metrics.lines().any(|known| known == line), "{line} is not in\n{metrics}");
        }

        let (log, task) = (tomte.log(), tomte.only_task().await);
        let records: Vec<Value> = log.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap()).collect();
        let started = records.iter().find(|record| record["message"] == "started").unwrap();
        assert_eq!((&started["task"], started["event"].as_str()), (&task["id"], Some(&*format!("web:{event}"))));
    }
}

#[test]
fn the_grafana_dashboard_names_only_metrics_that_exist() {
    let board: Value = serde_json::from_str(include_str!("../../deploy/grafana.json")).unwrap();
    let (board, code) = (board["panels"].to_string(), include_str!("../../dashboard/src/metrics.rs"));
    let names: Vec<_> = board
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter_map(|word| word.strip_prefix("tomte_"))
        .collect();
    assert!(names.len() > 10);
    for name in names {
        assert!(code.contains(&format!("\"{}\"", name.trim_end_matches("_total"))), "{name}");
    }
}
