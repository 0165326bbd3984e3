//! The routing's versioned documents, in the first database.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::databases::Store;
use super::sql::{from_json, to_json};
use crate::error::{Failure, Result};

#[derive(Clone, Copy)]
pub enum DocumentKind {
    Network,
    Rules,
    Activation,
    Overrides,
    Plan,
}

impl DocumentKind {
    /// Returns the name under which the kind is stored.
    fn name(self) -> &'static str {
        match self {
            Self::Network => "network",
            Self::Rules => "rules",
            Self::Activation => "activation",
            Self::Overrides => "overrides",
            Self::Plan => "plan",
        }
    }
}

impl Store {
    /// Returns the latest version of each kind, or 0 if it has none.
    pub async fn document_versions<const N: usize>(
        &self,
        kinds: [DocumentKind; N],
    ) -> Result<[i64; N]> {
        let select = "SELECT kind, MAX(version) FROM routing_documents GROUP BY kind";
        let all: Vec<(String, i64)> =
            sqlx::query_as(select).fetch_all(&self.shards[0].readers).await?;
        Ok(kinds.map(|kind| {
            all.iter().find(|(name, _)| name == kind.name()).map_or(0, |(_, version)| *version)
        }))
    }

    pub async fn document<T: DeserializeOwned>(
        &self,
        kind: DocumentKind,
        version: i64,
    ) -> Result<T> {
        let found =
            self.document_up_to(kind, version).await?.filter(|(found, _)| *found == version);
        from_json(found.ok_or(Failure::NotFound("version"))?.1)
    }

    pub async fn latest_document<T: DeserializeOwned>(
        &self,
        kind: DocumentKind,
    ) -> Result<Option<(i64, T)>> {
        let latest = self.document_up_to(kind, i64::MAX).await?;
        latest.map(|(version, record)| Ok((version, from_json(record)?))).transpose()
    }

    /// Stores a document under this version. Returns false if that version exists already.
    pub async fn add_document(
        &self,
        kind: DocumentKind,
        version: i64,
        document: &impl Serialize,
    ) -> Result<bool> {
        let insert =
            sqlx::query("INSERT INTO routing_documents VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let insert = insert.bind(kind.name()).bind(version).bind(to_json(document));
        Ok(insert.execute(&self.shards[0].writers).await?.rows_affected() == 1)
    }

    /// Stores a document as a new version, unless it equals the latest one. Returns its version.
    pub async fn publish_document(
        &self,
        kind: DocumentKind,
        document: &impl Serialize,
    ) -> Result<i64> {
        loop {
            let (version, record) = self.document_up_to(kind, i64::MAX).await?.unwrap_or_default();
            if record == to_json(document) {
                return Ok(version);
            }
            if self.add_document(kind, version + 1, document).await? {
                return Ok(version + 1);
            }
        }
    }

    pub async fn forget_documents(&self, kind: DocumentKind, below: i64) -> Result<()> {
        let delete = sqlx::query("DELETE FROM routing_documents WHERE kind = $1 AND version < $2");
        Ok(delete.bind(kind.name()).bind(below).execute(&self.shards[0].writers).await.map(drop)?)
    }

    async fn document_up_to(
        &self,
        kind: DocumentKind,
        version: i64,
    ) -> Result<Option<(i64, String)>> {
        let select = "SELECT version, record FROM routing_documents WHERE kind = $1 AND version <= $2 ORDER BY version DESC LIMIT 1";
        Ok(sqlx::query_as(select)
            .bind(kind.name())
            .bind(version)
            .fetch_optional(&self.shards[0].readers)
            .await?)
    }
}
