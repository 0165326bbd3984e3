//! Opens a connection to SQLite or PostgreSQL, and prepares a database for use.

use std::time::Duration;

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Error, Row, SqlSafeStr};
use sqlx_core::any::AnyConnectionBackend;

use super::sql::Dialect;

/// A released migration never changes; a new one is added at the end.
const MIGRATIONS: [&str; 3] = [
    include_str!("../../migrations/0001_orders.sql"),
    include_str!("../../migrations/0002_routing.sql"),
    include_str!("../../migrations/0003_shops_and_retention.sql"),
];
/// An acknowledged order must survive a power cut, which the usual setting for WAL does not
/// promise. Erased details must not stay behind in free pages.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
    PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON";
/// Every statement is meant for an index. A plan that was made while the tables were small would
/// scan them.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off";
const INSUFFICIENT_PRIVILEGE: &str = "42501";

/// Where a database is.
#[derive(Clone)]
pub enum Address {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
}

fn wrong(cause: &str) -> Error {
    Error::Configuration(cause.into())
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Error> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return sqlite_url(url)?.parse().map(Self::Sqlite);
        }
        let authority = url.split(['/', '?']).nth(2).unwrap_or_default();
        if authority.rsplit('@').next().is_some_and(|hosts| hosts.contains(',')) {
            return Err(wrong(
                "a URL has one host; for a failover, give a name or a proxy that leads to the primary",
            ));
        }
        // PgBouncer refuses this parameter, and no float is stored.
        Ok(Self::Postgres(url.parse::<PgConnectOptions>()?.extra_float_digits(None)))
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    /// PostgreSQL is told to give a statement up just before `time_limit`, so that a slow one is
    /// not taken for a lost connection. It also ends a transaction whose client has fallen silent,
    /// which would keep its rows locked.
    pub async fn connect(
        &self,
        time_limit: Duration,
    ) -> Result<Box<dyn AnyConnectionBackend>, Error> {
        Ok(match self {
            Self::Sqlite(options) => Box::new(connect_to_sqlite(options).await?),
            Self::Postgres(options) => {
                let (mut connection, limit_ms) =
                    (options.connect().await?, time_limit.mul_f64(0.9).as_millis().max(1));
                let settings = format!(
                    "{POSTGRES_SETTINGS}; SET statement_timeout = {limit_ms}; SET idle_in_transaction_session_timeout = {limit_ms}"
                );
                sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut connection).await?;
                Box::new(connection)
            }
        })
    }

    /// Checks that the database can be used, and migrates it if it is behind. Migrations may take
    /// any time, so only the checks have a limit.
    pub async fn prepare(&self, time_limit: Duration) -> Result<(), Error> {
        let options = match self {
            Self::Sqlite(options) => {
                let mut connection = connect_to_sqlite(options).await?;
                migrator("INTEGER PRIMARY KEY").run_direct(None, &mut connection, false).await?;
                return Connection::close(connection).await;
            }
            Self::Postgres(options) => options,
        };
        let check = async {
            let mut connection = options.connect().await?;
            require_own_session(&mut connection, &mut options.connect().await?).await?;
            let versions = sqlx::raw_sql("SELECT MAX(version) FROM _sqlx_migrations WHERE success");
            let version = versions.fetch_one(&mut connection).await.and_then(|row| row.try_get(0));
            Ok::<(_, i64), Error>((connection, version.unwrap_or(0)))
        };
        let (mut connection, version) = tokio::time::timeout(time_limit, check)
            .await
            .map_err(|_| wrong("it does not answer"))??;
        // The migrator needs the right to create tables even when it has nothing to do.
        if version == MIGRATIONS.len() as i64 {
            return Ok(());
        }
        let migrator = migrator("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY");
        migrator.run_direct(None, &mut connection, false).await.map_err(|error| match &error {
            MigrateError::Execute(Error::Database(cause)) | MigrateError::ExecuteMigration(Error::Database(cause), _)
                if cause.code().as_deref() == Some(INSUFFICIENT_PRIVILEGE) =>
            {
                wrong(&format!("its tables are not this release's, and this role may not change them ({cause}); run `hexrank orders migrate` as their owner"))
            }
            _ => error.into(),
        })
    }
}

async fn connect_to_sqlite(options: &SqliteConnectOptions) -> Result<SqliteConnection, Error> {
    let mut connection = options.connect().await?;
    sqlx::raw_sql(SQLITE_SETTINGS).execute(&mut connection).await.map(|_| connection)
}

fn migrator(serial: &str) -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, sql)| {
        let sql = AssertSqlSafe(sql.replace("{SERIAL}", serial)).into_sql_str();
        Migration::new(version, "orders".into(), MigrationType::Simple, sql, false)
    });
    Migrator::with_migrations(migrations.collect())
}

/// Refuses a pooler that shares the server's sessions between its clients, before any setting or
/// prepared statement can reach another client. Behind one, either the second connection gets the
/// session that the first has just had, or the first gets another while the second holds it.
async fn require_own_session(
    first: &mut PgConnection,
    second: &mut PgConnection,
) -> Result<(), Error> {
    async fn process_id(connection: &mut PgConnection, sql: &'static str) -> Result<i32, Error> {
        sqlx::raw_sql(sql)
            .fetch_all(connection)
            .await?
            .first()
            .ok_or(Error::RowNotFound)?
            .try_get(0)
    }
    const ASK: &str = "SELECT pg_backend_pid()";
    let own = process_id(first, ASK).await?;
    for _ in 0..3 {
        let is_shared = process_id(second, "BEGIN; SELECT pg_backend_pid()").await? == own
            || process_id(first, ASK).await? != own;
        sqlx::raw_sql("COMMIT").execute(&mut *second).await?;
        if is_shared {
            return Err(wrong(
                "it is behind a pooler in transaction mode, such as PgBouncer with pool_mode = transaction; use session mode, or connect directly",
            ));
        }
    }
    Ok(())
}

/// Turns a path or a `sqlite:` URL into a URL that creates the file if need be.
fn sqlite_url(given: &str) -> Result<String, Error> {
    let (path, query) = match given.strip_prefix("sqlite:") {
        Some(rest) => {
            let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
            (path.strip_prefix("//").unwrap_or(path).to_owned(), query)
        }
        None if given.contains("://") => {
            return Err(wrong("it must be a file, or a sqlite: or postgres: URL"));
        }
        None => (given.replace('%', "%25").replace('?', "%3F").replace('#', "%23"), ""),
    };
    if path == ":memory:" || query.contains("mode=memory") {
        return Err(wrong("a database in memory would lose orders; name a file"));
    }
    Ok(format!("sqlite:{path}?mode=rwc&{query}"))
}
