//! The tables of a format, read from a database that has just run its migrations. No list can fall
//! behind, and other programs' tables in the same PostgreSQL schema are left alone.

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row, query, query_as, query_scalar, raw_sql};

use crate::open::{Dialect, SQLITE, connect};
use crate::{placeholders, text};

pub struct Table {
    pub name: String,
    columns: Vec<(String, Kind)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Number,
    SerialKey,
}

/// In the order in which they were made, so that each follows those that it refers to.
pub async fn of_format(format: usize) -> Result<Vec<Table>> {
    let mut model = connect("sqlite::memory:").await?;
    SQLITE.migrate(&mut model, format).await?;
    let columns = query_as(
        "SELECT tables.name, columns.name, columns.type
         FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
         WHERE tables.type = 'table' AND tables.name NOT IN ('sqlite_sequence', '_sqlx_migrations')
         ORDER BY tables.rowid, columns.cid",
    );
    let columns: Vec<(String, String, String)> = columns.fetch_all(&mut model).await?;
    model.close().await?;
    let column = |(table, name, kind): &(String, String, String)| match kind.as_str() {
        "TEXT" => Ok((name.clone(), Kind::Text)),
        "BIGINT" => Ok((name.clone(), Kind::Number)),
        "INTEGER" => Ok((name.clone(), Kind::SerialKey)),
        _ => bail!("{table}.{name} is neither TEXT nor BIGINT"),
    };
    let table = |columns: &[(String, String, String)]| {
        Ok(Table { name: columns[0].0.clone(), columns: columns.iter().map(column).collect::<Result<_>>()? })
    };
    columns.chunk_by(|one, next| one.0 == next.0).map(table).collect()
}

impl Table {
    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn values(&self, row: &AnyRow) -> Result<Vec<Value>> {
        let value = |(index, (_, kind)): (usize, &(String, Kind))| {
            Ok(match kind {
                Kind::Text => row.try_get::<Option<String>, _>(index)?.into(),
                Kind::Number | Kind::SerialKey => row.try_get::<Option<i64>, _>(index)?.into(),
            })
        };
        self.columns.iter().enumerate().map(value).collect()
    }

    pub async fn insert(&self, connection: &mut AnyConnection, rows: &[Vec<Value>]) -> Result<()> {
        let (names, slots) = (self.column_names().join(", "), placeholders(rows.len(), self.columns.len()));
        let mut insert = query(AssertSqlSafe(format!("INSERT INTO {} ({names}) VALUES {slots}", self.name)));
        for row in rows {
            ensure!(row.len() == self.columns.len(), "a row has {} values", row.len());
            for (value, (name, kind)) in row.iter().zip(&self.columns) {
                insert = match kind {
                    Kind::Text if value.is_string() || value.is_null() => {
                        insert.bind(value.as_str().map(text))
                    }
                    Kind::Number | Kind::SerialKey if value.is_i64() || value.is_null() => {
                        insert.bind(value.as_i64())
                    }
                    _ => bail!("a value of {name} has the wrong type"),
                };
            }
        }
        insert.execute(connection).await?;
        Ok(())
    }

    pub async fn is_empty(&self, connection: &mut AnyConnection) -> Result<bool> {
        let any = query(AssertSqlSafe(format!("SELECT 1 FROM {} LIMIT 1", self.name)));
        Ok(any.fetch_optional(connection).await?.is_none())
    }

    /// The highest key that was ever given. Its row may be gone, while cursors still hold it.
    pub async fn counter(&self, connection: &mut AnyConnection, dialect: &Dialect) -> Result<i64> {
        let mut highest = 0;
        for template in [dialect.counter, "SELECT MAX({key}) FROM {table}"] {
            let Some(select) = self.about_key(template) else { break };
            let found: Option<i64> = query_scalar(AssertSqlSafe(select)).fetch_one(&mut *connection).await?;
            highest = highest.max(found.unwrap_or(0));
        }
        Ok(highest)
    }

    pub async fn set_counter(
        &self,
        connection: &mut AnyConnection,
        dialect: &Dialect,
        value: i64,
    ) -> Result<()> {
        if let Some(set) = self.about_key(dialect.set_counter).filter(|_| value > 0) {
            raw_sql(AssertSqlSafe(set.replace("{value}", &value.to_string()))).execute(connection).await?;
        }
        Ok(())
    }

    fn about_key(&self, template: &str) -> Option<String> {
        let (key, _) = self.columns.iter().find(|(_, kind)| *kind == Kind::SerialKey)?;
        Some(template.replace("{table}", &self.name).replace("{key}", key))
    }
}
