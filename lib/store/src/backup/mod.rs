//! One moment of the database as a file, and back into a database of either kind.

mod doubts;
mod file;
mod restore;
mod tables;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use protocol::Time;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, query};

pub use self::doubts::{Doubts, IN_DOUBT};
use self::file::{Header, Line, Writer};
pub use self::file::{Summary, begins_backup, check};
pub use self::restore::restore;
use self::tables::Table;
use crate::open::{Dialect, connect_to_read, known};

/// A lease names a process that is gone, and a sign-in code may have been used since.
const NOT_KEPT: [&str; 2] = ["leases", "sign_ins"];

/// Changes nothing, and so migrates nothing: the backup has the format that the database has.
pub async fn write(url: &str, output: impl Write, now: Time) -> Result<Summary> {
    let dialect = Dialect::of(url)?;
    let mut connection = connect_to_read(url).await?;
    let mut snapshot = connection.begin_with(dialect.begin_snapshot).await?;
    let format = known(dialect.format(&mut snapshot).await?)?;
    ensure!(format > 0, "Tomte has never used this database, so nothing is stored");
    let mut file = Writer::start(output, Header::new(format, now))?;
    for table in tables::of_format(format).await?.iter().filter(|table| !NOT_KEPT.contains(&&*table.name)) {
        let copied = copy(&mut snapshot, dialect, table, &mut file).await;
        copied.with_context(|| format!("cannot copy the table {}", table.name))?;
    }
    snapshot.rollback().await?;
    connection.close().await?;
    file.finish()
}

async fn copy(
    snapshot: &mut AnyConnection,
    dialect: &Dialect,
    table: &Table,
    file: &mut Writer<impl Write>,
) -> Result<()> {
    let counter = table.counter(snapshot, dialect).await?;
    file.write(&Line::Table { name: table.name.clone(), columns: table.column_names(), counter })?;
    let select = format!("SELECT {} FROM {}", table.column_names().join(", "), table.name);
    let mut rows = query(AssertSqlSafe(select)).fetch(snapshot);
    while let Some(row) = rows.try_next().await? {
        file.write(&Line::Row(table.values(&row)?))?;
    }
    Ok(())
}
