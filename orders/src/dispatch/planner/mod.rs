//! Plans which courier fetches which orders, and when to ask them. It reads no clock and does no
//! I/O.
//!
//! The whole plan is made anew in each round, and only what cannot wait is offered, so an order can
//! pass to a better courier, or into a bundle, until the last moment. Times are minutes from now.

mod bundling;
mod costs;
mod forecast;
mod input;
mod matching;
mod schedule;
#[cfg(test)]
mod tests;
mod trip;

use costs::Costs;
use forecast::Forecast;
use schedule::Schedule;

pub use input::{Courier, Order, RECENT_ORDERS, RecentOrder, Rules, Site, Situation, TravelTimes};
pub use schedule::{Assignment, Candidate};
pub use trip::Stop;

/// Returns the trips that should be offered now. Once `has_time` returns false, what is left is
/// matched greedily and nothing more is improved.
pub fn plan(
    situation: &Situation,
    rules: &Rules,
    travel: &impl TravelTimes,
    has_time: impl Fn() -> bool,
) -> Vec<Assignment> {
    let costs = Costs::new(situation, rules, travel);
    let mut schedule = Schedule::new(&costs);
    schedule.bundle();
    schedule.rematch(&has_time);
    // The first matching shows where couriers will be short, and the rest of the planning heeds that.
    if has_time()
        && let Some(forecast) = Forecast::new(situation, travel, &schedule.route_ends())
    {
        costs.forecast.get_or_init(|| forecast);
    }
    // Moving orders and rematching each open up gains for the other. A third pass finds next to
    // none.
    schedule.move_orders(&has_time);
    if has_time() {
        schedule.rematch(&has_time);
        schedule.move_orders(&has_time);
    }
    schedule.due()
}
