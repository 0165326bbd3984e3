//! Measures a zone's load in each round, and switches the zone between single and batch mode.

use hexrank_client::{Status, Timestamp};

use crate::config::DispatchSettings;
use crate::error::Result;
use crate::model::{Mode, OfferMode, ZoneReport, rounded};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::metrics::Labelled;
use crate::support::time::{MinuteClock, in_minutes};
use crate::zones::Zone;

/// While the mode stays the same, the zone's report is stored this often.
const REPORT_EVERY_MS: u64 = 5000;

pub struct ModeSwitch<'a> {
    store: &'a Store,
    server: &'a StateServer,
    zone: &'a Zone,
    mode_changes: &'a Labelled,
    report: ZoneReport,
}

impl<'a> ModeSwitch<'a> {
    /// Starts in the mode that the last coordinator stored, so that taking a zone over does not
    /// change it.
    pub async fn load(
        store: &'a Store,
        server: &'a StateServer,
        zone: &'a Zone,
        mode_changes: &'a Labelled,
    ) -> Result<Self> {
        let stored = store.zone_reports(zone.name.as_str(), 1).await?.pop();
        let stored = stored.filter(|report| report.zone == zone.name);
        let report = ZoneReport {
            zone: zone.name.clone(),
            cells: zone.cells.iter().map(ToString::to_string).collect(),
            mode: stored.map_or(Mode::Single, |report| report.mode),
            pending_orders: 0,
            idle_couriers: 0,
            orders_per_km2: 0.0,
            updated_at: Timestamp::from_unix_ms(0),
        };
        Ok(Self { store, server, zone, mode_changes, report })
    }

    /// Measures the zone again, and returns the mode for this round.
    pub async fn update(
        &mut self,
        settings: &DispatchSettings,
        pending_orders: usize,
    ) -> Result<Mode> {
        let Self { store, server, zone, mode_changes, report } = self;
        let (now, before) = (Timestamp::now(), report.mode);
        let is_due = now.unix_ms().abs_diff(report.updated_at.unix_ms()) >= REPORT_EVERY_MS;
        report.pending_orders = pending_orders as u64;
        if is_due || pending_orders > 0 {
            report.idle_couriers = server
                .count_couriers(&zone.cells, &settings.courier_tags, |status| {
                    status == Status::Available
                })
                .await?;
        }
        if is_due
            || before == Mode::Single && report.pressure() >= settings.mode_thresholds().batch_from
        {
            let since = MinuteClock(now).time_in(-in_minutes(settings.density_s));
            let placed = store.count_placed(&zone.name, since).await?;
            report.orders_per_km2 = rounded(placed as f64 / zone.area_km2()).unwrap_or_default();
        }
        report.mode = report.next_mode(settings);
        if report.mode != before {
            mode_changes.count(OfferMode::from(report.mode));
        }
        if is_due || report.mode != before {
            report.updated_at = now;
            store.report_zone(report).await?;
        }
        Ok(report.mode)
    }
}
