//! Loading a backup into an empty database, in one transaction.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use protocol::Time;
use serde_json::Value;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, query, query_scalar};

use super::doubts::{self, Doubts};
use super::file::{Line, Reader, Summary};
use super::tables::{self, Table};
use crate::open::{Dialect, FORMAT, connect, known};

/// An insert takes rows until it has this many values, or this many bytes.
const BATCH: (usize, usize) = (500, 1 << 20);

/// `exact` if Tomte did nothing after the backup. Otherwise, what it may have done is set aside.
pub async fn restore(url: &str, input: impl BufRead, exact: bool, now: Time) -> Result<(Summary, Doubts)> {
    let (dialect, mut file) = (Dialect::of(url)?, Reader::start(input)?);
    dialect.refuse_newer_file(url).await?;
    let mut connection = connect(url).await?;
    let mut tx = connection.begin_with(dialect.begin).await?;
    clear(&mut tx, dialect).await?;
    // Its rows go into the tables that they came from, and are migrated as they would have been there.
    dialect.migrate(&mut tx, file.header.format).await?;
    load(&mut tx, dialect, &mut file, now).await?;
    dialect.migrate(&mut tx, FORMAT).await?;
    let doubts = if exact { Doubts::default() } else { doubts::set_aside(&mut tx, now).await? };
    doubts::requeue(&mut tx, now).await?;
    tx.commit().await?;
    connection.close().await?;
    Ok((file.summary(), doubts))
}

/// Drops the empty tables that any command may have made, and refuses a database with more.
async fn clear(tx: &mut AnyConnection, dialect: &Dialect) -> Result<()> {
    let users: i64 = query_scalar(dialect.users).fetch_one(&mut *tx).await?;
    ensure!(users == 0, "the database is in use by a running Tomte; stop every node, and name an empty one");
    let format = known(dialect.format(tx).await?)?;
    for table in tables::of_format(format).await?.iter().rev() {
        ensure!(
            table.is_empty(tx).await?,
            "the database is not empty (it has {}), and is left as it is; name a new one, or move tomte.db* \
             out of data_dir",
            table.name
        );
        query(AssertSqlSafe(format!("DROP TABLE {}", table.name))).execute(&mut *tx).await?;
    }
    query("DROP TABLE IF EXISTS _sqlx_migrations").execute(tx).await?;
    Ok(())
}

async fn load(
    tx: &mut AnyConnection,
    dialect: &Dialect,
    file: &mut Reader<impl BufRead>,
    now: Time,
) -> Result<()> {
    let tables = tables::of_format(file.header.format).await?;
    let mut next = file.next()?;
    while let Some(line) = next {
        let number = file.position().0;
        let Line::Table { name, columns, counter } = line else { bail!("line {number}: a row has no table") };
        // Only the migrations' own names reach a statement.
        let table = tables.iter().find(|table| table.name == name && table.column_names() == columns);
        let table = table.with_context(|| format!("line {number}: its format has no such table"))?;
        next = fill(tx, table, file).await?;
        // NATS may still hold work from after the backup, whose ids new work must not take.
        let least = if name == "outbox" { now.0.saturating_mul(1000) } else { 0 };
        table.set_counter(tx, dialect, counter.max(least)).await?;
    }
    Ok(())
}

/// Inserts the rows that come next, and returns the line after them.
async fn fill(
    tx: &mut AnyConnection,
    table: &Table,
    file: &mut Reader<impl BufRead>,
) -> Result<Option<Line>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    loop {
        let row = match file.next()? {
            Some(Line::Row(row)) => row,
            other => return insert(tx, table, &mut rows, file.position().0).await.map(|()| other),
        };
        let (width, (number, length)) = (row.len().max(1), file.position());
        rows.push(row);
        bytes += length;
        if rows.len() * width >= BATCH.0 || bytes >= BATCH.1 {
            insert(tx, table, &mut rows, number).await?;
            bytes = 0;
        }
    }
}

async fn insert(tx: &mut AnyConnection, table: &Table, rows: &mut Vec<Vec<Value>>, line: u64) -> Result<()> {
    if !rows.is_empty() {
        let inserted = table.insert(tx, rows).await;
        inserted.with_context(|| format!("cannot load {} up to line {line}", table.name))?;
        rows.clear();
    }
    Ok(())
}
