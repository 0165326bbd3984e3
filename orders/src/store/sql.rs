//! Statements that take any number of rows, as one JSON array of arrays.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::QueryAs;
use sqlx::{Any, AssertSqlSafe, FromRow};

use crate::error::{Failure, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// Builds a query in which `statement` reads `rows` from the table `given`. Of its `columns`,
    /// those marked `#` are numbers.
    pub fn with_rows<O: for<'r> FromRow<'r, AnyRow>>(
        self,
        columns: &'static str,
        statement: &'static str,
        rows: &[impl Serialize],
    ) -> QueryAs<'static, Any, O, AnyArguments> {
        let columns =
            columns.split(", ").enumerate().map(|(at, name)| match name.strip_prefix('#') {
                Some(name) => format!("CAST(value ->> {at} AS BIGINT) AS {name}"),
                None => format!("value ->> {at} AS {name}"),
            });
        let source = match self {
            Self::Sqlite => "json_each($1)",
            Self::Postgres => "jsonb_array_elements(CAST($1 AS jsonb))",
        };
        let columns = Vec::from_iter(columns).join(", ");
        let sql =
            format!("WITH given AS MATERIALIZED (SELECT {columns} FROM {source}) {statement}");
        sqlx::query_as(AssertSqlSafe(sql)).bind(to_json(&rows))
    }
}

pub fn to_json(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("a record's keys are text")
}

pub fn from_json<T: DeserializeOwned>(text: impl AsRef<str>) -> Result<T> {
    serde_json::from_str(text.as_ref())
        .map_err(|error| Failure::unavailable("a stored record", error))
}

pub fn first_from_json<T: DeserializeOwned>(records: Vec<String>) -> Result<Option<T>> {
    records.first().map(from_json).transpose()
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Self::unavailable("the database", error)
    }
}
