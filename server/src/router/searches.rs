//! The searches of positions. Their cost depends on the fleet, so each is first tried with a budget.

use hexrank_engine::checks::{invalid, page_len};
use hexrank_protocol::{
    CellCount, CellCounts, CountCouriers, CouriersWithin, Located, Nearby, NearbyCourier, Nearest,
    Page, Refusal, Reply, Status,
};

use super::reads::FleetReader;
use crate::positions::budget::{Budget, OverBudget};
use crate::positions::search::CourierView;
use crate::positions::search::nearest::{NearestQuery, Neighbour};
use crate::positions::search::pages::{IdOrder, PageQuery};
use crate::positions::search::region::Extent;
use crate::sphere::{Haversine, Origin};
use crate::validation::point;

const DEFAULT_NEARBY_LIMIT: u32 = 10;

pub trait Search: Send + 'static {
    type Found: Into<Reply>;
    /// A budget that this kind of search spends within about a millisecond.
    const QUICK_STEPS: u32;

    fn within_budget(
        &self,
        reader: &FleetReader<'_>,
        budget: &mut Budget,
    ) -> Result<Self::Found, Unanswered>;

    /// Searches for as long as it takes.
    fn at_length(
        &self,
        reader: &FleetReader<'_>,
        _: &mut IdOrder,
    ) -> Result<Self::Found, Unanswered> {
        self.within_budget(reader, &mut Budget::unlimited())
    }
}

#[derive(Debug)]
pub enum Unanswered {
    Refused(Refusal),
    OverBudget,
}

impl From<Refusal> for Unanswered {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<OverBudget> for Unanswered {
    fn from(_: OverBudget) -> Self {
        Self::OverBudget
    }
}

impl Search for Nearby {
    type Found = Nearest;
    const QUICK_STEPS: u32 = 16_384;

    #[inline]
    fn within_budget(
        &self,
        reader: &FleetReader<'_>,
        budget: &mut Budget,
    ) -> Result<Nearest, Unanswered> {
        let query = NearestQuery {
            origin: Origin::new(point(self.position.lat, self.position.lng)?),
            radius: Haversine::from_metres(self.radius_m),
            limit: self.limit.unwrap_or(DEFAULT_NEARBY_LIMIT) as usize,
            criteria: &reader.criteria(&self.filter),
        };
        let found = reader.fleet.positions.nearest(query, budget, |_| true)?;
        let couriers = found.into_iter().map(|Neighbour { distance, courier }| {
            NearbyCourier::builder()
                .courier_id(courier.id)
                .lat(courier.fix.point.lat())
                .lng(courier.fix.point.lng())
                .distance_m(distance.metres())
                .status(courier.packed_status.status())
                .version(courier.packed_status.version())
                .age_ms(courier.fix.age_ms(reader.now))
                .maybe_heading_deg(courier.motion.heading_deg())
                .maybe_speed_mps(courier.motion.speed_mps())
                .build()
        });
        Ok(Nearest::builder().couriers(couriers.collect()).build())
    }
}

impl Search for CouriersWithin {
    type Found = Page<Located>;
    const QUICK_STEPS: u32 = 2048;

    fn within_budget(
        &self,
        reader: &FleetReader<'_>,
        budget: &mut Budget,
    ) -> Result<Page<Located>, Unanswered> {
        page(self, reader, |query| reader.fleet.positions.page_by_index(query, budget))
    }

    fn at_length(
        &self,
        reader: &FleetReader<'_>,
        order: &mut IdOrder,
    ) -> Result<Page<Located>, Unanswered> {
        page(self, reader, |query| Ok(reader.fleet.positions.page_by_order(query, order)))
    }
}

fn page(
    request: &CouriersWithin,
    reader: &FleetReader<'_>,
    find: impl FnOnce(&PageQuery<'_>) -> Result<Vec<CourierView>, OverBudget>,
) -> Result<Page<Located>, Unanswered> {
    let (extent, limit) = (Extent::new(&request.region)?, page_len(request.limit));
    let event_seq = reader.fleet.published.recent_events.load().last_seq();
    let (criteria, after) = (reader.criteria(&request.filter), request.after.as_ref());
    // One courier more than the page holds tells whether another page follows.
    let found = find(&PageQuery { extent, criteria, after, len: limit + 1 })?;
    let next = (found.len() > limit).then(|| found[limit - 1].id.clone());
    let items = found.into_iter().take(limit).map(
        |CourierView { id, packed_status, fix, motion, .. }| {
            Located::builder()
                .courier_id(id)
                .lat(fix.point.lat())
                .lng(fix.point.lng())
                .status(packed_status.status())
                .version(packed_status.version())
                .age_ms(fix.age_ms(reader.now))
                .maybe_heading_deg(motion.heading_deg())
                .maybe_speed_mps(motion.speed_mps())
                .build()
        },
    );
    Ok(Page::builder().items(items.collect()).maybe_next(next).event_seq(event_seq).build())
}

impl Search for CountCouriers {
    type Found = CellCounts;
    const QUICK_STEPS: u32 = 512;

    fn within_budget(
        &self,
        reader: &FleetReader<'_>,
        budget: &mut Budget,
    ) -> Result<CellCounts, Unanswered> {
        let resolution =
            self.resolution.try_into().map_err(|_| invalid("resolution must be from 0 to 15"))?;
        let extent = self.region.as_ref().map_or(Ok(Extent::Everywhere), Extent::new)?;
        let mut filter = self.filter.clone().unwrap_or_default();
        if filter.status.is_empty() {
            filter.status = Status::ALL.to_vec();
        }
        let counts =
            reader.fleet.positions.count(&extent, &reader.criteria(&filter), resolution, budget)?;
        let counts = counts.into_iter().map(|((cell, status), couriers)| {
            CellCount::builder().cell(cell.to_string()).status(status).couriers(couriers).build()
        });
        Ok(CellCounts::builder().counts(counts.collect()).build())
    }
}
