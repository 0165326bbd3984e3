//! Restaurants, in the first database.

use hexrank_client::Id;

use super::databases::Store;
use super::sql::{first_from_json, from_json, to_json};
use crate::error::Result;
use crate::model::RestaurantRecord;

const PAGE_LEN: i64 = 1000;

impl Store {
    pub async fn restaurant(&self, restaurant_id: &Id) -> Result<Option<RestaurantRecord>> {
        first_from_json(self.shards[0].lookups.restaurant.submit((restaurant_id.clone(),)).await?)
    }

    /// Returns a page of the restaurants that have changed since `revision`, each with its own
    /// revision.
    pub async fn restaurants_after(&self, revision: i64) -> Result<Vec<(i64, RestaurantRecord)>> {
        let select = "SELECT revision, record FROM restaurants WHERE revision > $1 ORDER BY revision LIMIT $2";
        let rows: Vec<(i64, String)> = sqlx::query_as(select)
            .bind(revision)
            .bind(PAGE_LEN)
            .fetch_all(&self.shards[0].readers)
            .await?;
        rows.into_iter().map(|(revision, record)| Ok((revision, from_json(record)?))).collect()
    }

    /// Replaces each restaurant with what `edit` makes of its stored record, all in one
    /// transaction.
    pub async fn edit_restaurants(
        &self,
        ids: &[Id],
        mut edit: impl FnMut(usize, Option<RestaurantRecord>) -> Result<RestaurantRecord>,
    ) -> Result<()> {
        let mut transaction = self.shards[0].writers.begin().await?;
        // This row is locked until the commit, so revisions appear in order and no edit is lost.
        let count =
            "UPDATE facts SET value = value + $1 WHERE name = 'catalog_revision' RETURNING value";
        let last: i64 =
            sqlx::query_scalar(count).bind(ids.len() as i64).fetch_all(&mut transaction).await?[0];
        for (at, id) in ids.iter().enumerate() {
            let select = sqlx::query_scalar::<_, String>(
                "SELECT record FROM restaurants WHERE restaurant_id = $1",
            );
            let before = select.bind(id.as_str()).fetch_optional(&mut transaction).await?;
            let after = to_json(&edit(at, before.as_ref().map(from_json).transpose()?)?);
            if before.as_ref() != Some(&after) {
                let upsert = "INSERT INTO restaurants VALUES ($1, $2, $3) \
                              ON CONFLICT (restaurant_id) DO UPDATE SET revision = $2, record = $3";
                let revision = last - (ids.len() - 1 - at) as i64;
                sqlx::query(upsert)
                    .bind(id.as_str())
                    .bind(revision)
                    .bind(after)
                    .execute(&mut transaction)
                    .await?;
            }
        }
        Ok(transaction.commit().await?)
    }
}
