//! Lists orders, newest first, over all the databases that may have them.

use futures_util::future::try_join_all;
use hexrank_client::{Id, Timestamp};
use sqlx::AssertSqlSafe;

use super::databases::{Shard, Store};
use super::sql::from_json;
use crate::error::Result;
use crate::model::{Order, OrderId, State};

/// Which orders to list. Every condition that is given must hold.
#[derive(Default)]
pub struct OrderFilter {
    pub customer_id: Option<Id>,
    pub restaurant_id: Option<Id>,
    pub courier_id: Option<Id>,
    /// The list is the restaurant's own, which has only what it has been sent. With several
    /// databases it is read from the copies, which know only the restaurant, the state and the time.
    pub is_for_restaurant: bool,
    pub state: Option<State>,
    pub is_open: bool,
    pub has_alert: bool,
    /// Only orders that are late at this time. Open orders of the first release may come too.
    pub late_at: Option<Timestamp>,
    /// Only orders that were placed at this time or later, and before `until`.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub after: Option<OrderId>,
    pub limit: usize,
}

impl OrderFilter {
    /// Returns the statement and the texts to bind. Only the conditions in use are written, so
    /// that the database can choose an index by them. No caller's text goes into the statement.
    fn select(&self, from_copies: bool) -> (String, Vec<String>) {
        let text = |id: &Option<Id>| id.as_ref().map(|id| id.as_str().to_owned());
        let after = self.after.as_ref().map(|order_id| order_id.as_str().to_owned());
        let compared = [
            ("customer_id =", text(&self.customer_id)),
            ("restaurant_id =", text(&self.restaurant_id)),
            ("courier_id =", text(&self.courier_id)),
            ("state =", self.state.map(|state| state.to_string())),
            ("order_id >=", Some(self.since.map(OrderId::lowest_at).unwrap_or_default())),
            ("order_id <", after.into_iter().chain(self.until.map(OrderId::lowest_at)).min()),
        ];
        let (mut conditions, mut values) = (Vec::new(), Vec::new());
        for (comparison, value) in compared {
            let Some(value) = value else { continue };
            values.push(value);
            conditions.push(format!("{comparison} ${}", values.len()));
        }
        if let Some(time) = self.late_at {
            values.push(time.unix_ms().to_string());
            conditions.push(format!("late_from < CAST(${} AS BIGINT)", values.len()));
        }
        let flags = [
            ("is_open = 1", self.is_open || self.state.is_some_and(State::is_open)),
            ("has_alert = 1", self.has_alert),
            ("was_sent = 1", self.is_for_restaurant && !from_copies),
        ];
        conditions
            .extend(flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| (*flag).to_owned()));
        let table = if from_copies { "restaurant_orders" } else { "orders" };
        let (conditions, limit) = (conditions.join(" AND "), self.limit);
        (
            format!(
                "SELECT record FROM {table} WHERE {conditions} ORDER BY order_id DESC LIMIT {limit}"
            ),
            values,
        )
    }
}

impl Store {
    pub async fn orders(&self, filter: &OrderFilter) -> Result<Vec<Order>> {
        let from_copies = filter.is_for_restaurant && self.shards.len() > 1;
        let owner = if from_copies { &filter.restaurant_id } else { &filter.customer_id };
        let shards = match owner {
            Some(id) => std::slice::from_ref(&self.shards[self.shard_number(id)]),
            None => &self.shards[..],
        };
        let pages = try_join_all(shards.iter().map(|shard| shard.select(filter, from_copies)));
        let mut orders: Vec<Order> =
            pages.await?.into_iter().flatten().map(from_json).collect::<Result<_>>()?;
        orders.sort_by(|a, b| b.order_id.cmp(&a.order_id));
        orders.truncate(filter.limit);
        Ok(orders)
    }
}

impl Shard {
    async fn select(&self, filter: &OrderFilter, from_copies: bool) -> Result<Vec<String>> {
        let has_party = [&filter.customer_id, &filter.restaurant_id, &filter.courier_id]
            .iter()
            .any(|id| id.is_some());
        let (pool, (select, values)) =
            (if has_party { &self.readers } else { &self.reports }, filter.select(from_copies));
        let query = sqlx::query_scalar(AssertSqlSafe(select));
        Ok(values.into_iter().fold(query, |query, value| query.bind(value)).fetch_all(pool).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_filter_is_answered_from_its_index_and_needs_no_sorting() {
        let folder = tempfile::tempdir().unwrap();
        let store =
            Store::open(&[folder.path().join("orders.db").display().to_string()]).await.unwrap();
        let (id, time, any) = (Some(Id::from(1)), Some(Timestamp::now()), OrderFilter::default);
        for (filter, index) in [
            (OrderFilter { customer_id: id.clone(), since: time, ..any() }, "orders_by_customer"),
            (OrderFilter { restaurant_id: id.clone(), ..any() }, "orders_by_restaurant"),
            (OrderFilter { courier_id: id, until: time, ..any() }, "orders_by_courier"),
            (OrderFilter { late_at: time, ..any() }, "late_orders"),
            (OrderFilter { late_at: time, is_open: true, ..any() }, "late_orders"),
            (OrderFilter { has_alert: true, ..any() }, "alerted_orders"),
            (OrderFilter { since: time, until: time, ..any() }, "(order_id>? AND order_id<?)"),
        ] {
            let (select, values) = filter.select(false);
            let explain = sqlx::query_as(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {select}")));
            let explain = values.into_iter().fold(explain, |explain, value| explain.bind(value));
            let plan: Vec<(i64, i64, i64, String)> =
                explain.fetch_all(&store.shards[0].readers).await.unwrap();
            assert!(plan.len() == 1 && plan[0].3.contains(index), "{select}: {plan:?}");
        }
    }
}
