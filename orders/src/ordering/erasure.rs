//! Erases customers' personal details from their orders, on request and when their time is up.

use std::sync::Arc;

use futures_util::future::try_join_all;
use hexrank_client::{Id, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::history::Author;
use super::writer::OrderWriter;
use crate::auth::Caller;
use crate::error::Result;
use crate::model::{Input, Order};
use crate::store::{OrderFilter, Store};

/// This many orders are erased at once, which leaves room in each commit for the live ones.
const PAGE_LEN: usize = 100;

pub struct Eraser {
    pub store: Arc<Store>,
    pub writer: Arc<OrderWriter>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Erasure {
    /// How many of the customer's orders have no personal details any more.
    erased_orders: usize,
    /// How many are still open. Each is erased as it ends.
    open_orders: usize,
}

impl Eraser {
    pub async fn erase_customer(&self, customer_id: Id, caller: &Caller) -> Result<Erasure> {
        let mut filter = OrderFilter {
            customer_id: Some(customer_id),
            limit: PAGE_LEN,
            ..OrderFilter::default()
        };
        let mut erasure = Erasure::default();
        loop {
            let orders =
                self.erase(self.store.orders(&filter).await?, Author::Caller(caller)).await?;
            let Some(last) = orders.last() else { return Ok(erasure) };
            filter.after = Some(last.order_id.clone());
            let erased = orders.iter().filter(|order| order.is_erased()).count();
            erasure.erased_orders += erased;
            erasure.open_orders += orders.len() - erased;
        }
    }

    pub async fn erase_ended_before(&self, time: Timestamp) -> Result<()> {
        loop {
            let due = self.store.unerased_orders(time, PAGE_LEN).await?;
            if self.erase(due, Author::Retention).await?.is_empty() {
                return Ok(());
            }
        }
    }

    async fn erase(&self, orders: Vec<Order>, author: Author<'_>) -> Result<Vec<Order>> {
        let changes =
            orders.into_iter().map(|order| self.writer.change(order, Input::Erase, author));
        try_join_all(Vec::from_iter(changes)).await
    }
}
