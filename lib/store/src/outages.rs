//! A database across a network may fall silent, and TCP alone would wait a quarter of an hour for it.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, AnyPool, Connection, Either, Error, Execute, Executor, SqlStr};

/// Longer than a frozen node can keep the write lock.
const SILENCE: Duration = Duration::from_secs(15);
const PING: Duration = Duration::from_secs(3);

/// Whether the database was away, full or busy, so that the work itself is not at fault.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref()).any(|error: &Error| match error {
        Error::Io(_) | Error::Tls(_) | Error::Protocol(_) | Error::PoolTimedOut | Error::PoolClosed => true,
        Error::Database(error) => error.code().is_some_and(|code| is_outage_code(&code)),
        _ => false,
    })
}

fn is_outage_code(code: &str) -> bool {
    match code.len() {
        // PostgreSQL: the connection, a read-only standby or an idle transaction, resources, a shutdown, I/O.
        5 => ["08", "25006", "25P03", "53", "57", "58"].iter().any(|class| code.starts_with(class)),
        // SQLite: busy, I/O, full.
        _ => code.parse::<u16>().is_ok_and(|code| matches!(code & 0xff, 5 | 10 | 13)),
    }
}

/// The same pool, but one that drops a connection which does not answer.
pub(crate) fn wary(pool: &AnyPool) -> AnyPool {
    let options = pool.options().clone().test_before_acquire(false);
    let options = options.before_acquire(|connection, _| ping(connection));
    options
        .after_release(|connection, _| ping(connection))
        .connect_lazy_with((*pool.connect_options()).clone())
}

fn ping(connection: &mut AnyConnection) -> BoxFuture<'_, Result<bool, Error>> {
    within(PING, connection.ping()).map(|answer| answer.map(|()| true)).boxed()
}

/// For one exchange with a database that is `remote`.
pub(crate) async fn in_time<T>(
    remote: bool,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    if remote { within(SILENCE, work).await } else { work.await }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let silent =
        |_| Error::Io(std::io::Error::new(std::io::ErrorKind::TimedOut, "the database does not answer"));
    tokio::time::timeout(limit, work).await.map_err(silent)?
}

/// A connection whose every statement is answered [`in_time`].
#[derive(Debug)]
pub(crate) struct Timed<'c>(pub &'c mut AnyConnection);

pub(crate) fn is_remote(connection: &AnyConnection) -> bool {
    connection.backend_name() != "SQLite"
}

impl<'c> Executor<'c> for Timed<'c> {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, Result<Either<AnyQueryResult, AnyRow>, Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        if !is_remote(self.0) {
            return self.0.fetch_many(query);
        }
        let rows = futures::stream::try_unfold(self.0.fetch_many(query), |mut rows| async move {
            Ok(within(SILENCE, rows.try_next()).await?.map(|row| (row, rows)))
        });
        rows.boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<AnyRow>, Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match is_remote(self.0) {
            true => within(SILENCE, self.0.fetch_optional(query)).boxed(),
            false => self.0.fetch_optional(query),
        }
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, Result<AnyStatement, Error>>
    where
        'c: 'e,
    {
        self.0.prepare_with(sql, parameters)
    }
}
