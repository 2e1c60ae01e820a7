//! What texts mean, kept so that each is embedded once.

use std::collections::HashMap;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sqlx::{AssertSqlSafe, Row, query, query_scalar};

use crate::{Db, Tx, text};

const IDS_AT_ONCE: usize = 500;

/// A direction, at one byte a dimension. Its length means nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vector(pub Vec<i8>);

impl Vector {
    pub fn of(values: &[f32]) -> Self {
        let largest = values.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        Self(values.iter().map(|value| (value / largest * 127.0).round() as i8).collect())
    }
}

impl Tx {
    /// Replaces what `id` had, from any model.
    pub async fn keep_vector(&mut self, kind: &str, id: &str, model: &str, vector: &Vector) -> Result<()> {
        let bytes: Vec<u8> = vector.0.iter().map(|value| value.cast_unsigned()).collect();
        let upsert = query(
            "INSERT INTO vectors (kind, id, model, vector) VALUES ($1, $2, $3, $4)
             ON CONFLICT (kind, id) DO UPDATE SET model = $3, vector = $4",
        );
        upsert
            .bind(kind)
            .bind(text(id))
            .bind(model)
            .bind(STANDARD.encode(bytes))
            .execute(self.conn())
            .await?;
        Ok(())
    }

    pub async fn drop_vector(&mut self, kind: &str, id: &str) -> Result<()> {
        let delete = query("DELETE FROM vectors WHERE kind = $1 AND id = $2");
        delete.bind(kind).bind(text(id)).execute(self.conn()).await?;
        Ok(())
    }
}

impl Db {
    /// From any model.
    pub async fn vector_ids(&mut self, kind: &str) -> Result<Vec<String>> {
        Ok(query_scalar("SELECT id FROM vectors WHERE kind = $1").bind(kind).fetch_all(self.conn()).await?)
    }

    /// By id, for those of `ids` that `model` has embedded.
    pub async fn vectors(
        &mut self,
        kind: &str,
        model: &str,
        ids: &[&str],
    ) -> Result<HashMap<String, Vector>> {
        let mut vectors = HashMap::new();
        for ids in ids.chunks(IDS_AT_ONCE) {
            let list = (3..3 + ids.len()).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ");
            let sql =
                format!("SELECT id, vector FROM vectors WHERE kind = $1 AND model = $2 AND id IN ({list})");
            let select = query(AssertSqlSafe(sql)).bind(kind).bind(model);
            let select = ids.iter().fold(select, |select, id| select.bind(text(id)));
            for row in select.fetch_all(self.conn()).await? {
                let bytes = STANDARD.decode(row.try_get::<String, _>("vector")?)?;
                vectors.insert(row.try_get("id")?, Vector(bytes.into_iter().map(u8::cast_signed).collect()));
            }
        }
        Ok(vectors)
    }
}
