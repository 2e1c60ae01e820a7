//! Memories are embedded once, and their vectors go with them.

use serde_json::json;
use store::memories::VECTORS;

use super::message;
use crate::main_job::setting;
use crate::search::hub::write_model;
use crate::support::{column, eventually};

crate::on_both_databases! {
    async fn a_memory_is_found_by_its_meaning_until_it_is_edited_or_forgotten(database) {
        let (_model, _repo, mut tomte) = setting().await;
        write_model(&tomte.dir.join("model"));
        tomte.database(database.clone()).set("search.folder = 'model'");
        let mut lines: Vec<_> = (0..70).map(|n| message(&format!("c{n}"), &format!("c{n}"), "chore")).collect();
        lines.insert(66, message("bug", "ops", "导出就崩"));
        assert_eq!(tomte.import_memories(&lines).await, json!({"imported": 71, "known": 0, "embedded": true}));
        assert_eq!(tomte.memory(&["search", "download dies"]).await[0]["id"], "bug");

        tomte.start().await;
        let best = async |query: &str| column(&tomte.list(&format!("memory?limit=1&q={query}")).await, "id").remove(0);
        assert_eq!(best("download dies").await, "bug");
        let id = tomte.add_memory("export crashes", &[]).await;
        tomte.cli(&["memory", "edit", &id, "release friday"]).await;
        eventually("its vector", async || (best("ship weekend").await == id && best("download dies").await == "bug").then_some(())).await;

        tomte.cli(&["memory", "forget", &id]).await;
        assert_ne!(best("ship weekend").await, id);
        let file = format!("sqlite://{}", tomte.dir.join(".tomte/tomte.db").display());
        sqlx::any::install_default_drivers();
        let pool = sqlx::AnyPool::connect(&database.unwrap_or(file)).await.unwrap();
        let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM vectors WHERE kind = $1").bind(VECTORS);
        assert_eq!(count.fetch_one(&pool).await.unwrap(), 71);
    }
}
