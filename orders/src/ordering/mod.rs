//! Orders: placing them, their saga, and the steps that carry it out.

pub mod admission;
pub mod capacity;
mod history;
mod order;
pub mod placement;
mod saga;
mod step;
pub mod worker;

use hexrank_client::Timestamp;

pub use order::{Alert, Delivery, Event, EventKind, Line, Order, OrderId, Reason, State};
pub use saga::Input;
pub use step::Step;

use crate::auth::Caller;
use crate::problem::{Problem, Result};
use crate::service::Tier;

/// Who changes an order.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    Caller(&'a Caller),
    /// It goes on by itself afterwards, and so is not made due again.
    Step(Step),
    StateServer,
    Coordinator,
}

impl Tier {
    /// Applies `input` to the order as it now stands, and returns the result.
    pub async fn change(
        &self,
        mut before: Order,
        input: Input,
        author: Author<'_>,
    ) -> Result<Order> {
        // Each lost race means that another change went through.
        const MAX_RACES: usize = 50;
        for _ in 0..MAX_RACES {
            let (mut order, now) = (before.clone(), Timestamp::now());
            order.apply(&input, &self.config, now)?;
            if order == before {
                return Ok(order);
            }
            order.version += 1;
            let mut event =
                Event::new(Some(&before), &order, history::describe(&input, author), now);
            if let Input::Offered { rationale, .. } = &input {
                event.rationale = Some(rationale.clone());
            }
            let mut due = step::following(self, Some(&before), &order, &event);
            due.retain(|(step, _)| !matches!(author, Author::Step(own) if own == *step));
            let is_alert = event.kind == EventKind::Alert;
            if self.store.write(Some(before.state), order.clone(), event, due).await? {
                self.metrics.count_change(&before, &order);
                if is_alert {
                    tracing::error!(order_id = order.order_id.as_str(), alert = ?order.alert, "an order needs an operator");
                }
                return Ok(order);
            }
            before = self.store.order(&order.order_id).await?;
        }
        Err(Problem::unavailable("the order", "it keeps changing"))
    }
}
