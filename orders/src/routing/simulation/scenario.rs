//! A seeded network and a day of its orders.

use hexrank_client::{Id, Timestamp};
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::routing::network::tables::{
    CarrierRow, ForecastRow, LaneRow, PickupRow, ProductRow, RegionRow, StockRow, WarehouseRow,
};
use crate::routing::network::{Network, Tables};
use crate::routing::shipment::{Item, ParcelOrder, RoutedOrder};
use crate::support::geo::Place;

/// The day starts at midnight UTC, which is the time zone of everything in it.
pub const START_MS: i64 = 1_767_571_200_000;
const REGIONS: usize = 12;
const PRODUCTS: usize = 20;
const WAREHOUSES: [(f64, f64); 4] = [(40.5, -75.5), (34.0, -85.0), (39.5, -95.0), (35.5, -117.0)];
/// The relative number of orders in each hour.
const HOURS: [f64; 24] = [
    2., 1., 1., 1., 1., 2., 3., 5., 7., 8., 9., 9., 10., 10., 9., 9., 9., 8., 7., 6., 5., 4., 3.,
    2.,
];
const DAYS_PROMISED: [i64; 5] = [2, 3, 3, 3, 4];

struct Carrier {
    name: &'static str,
    is_certified: bool,
    base_minor: f64,
    km_a_day: f64,
    /// The chances of taking the usual time, and of taking each further day.
    chances: [f64; 4],
    cutoff: &'static str,
    /// The carrier's capacity over all warehouses, as a share of the day's orders.
    share: f64,
}

const CARRIERS: [Carrier; 3] = [
    Carrier {
        name: "economy",
        is_certified: false,
        base_minor: 430.0,
        km_a_day: 900.0,
        chances: [0.80, 0.11, 0.05, 0.04],
        cutoff: "18:00",
        share: 0.30,
    },
    Carrier {
        name: "ground",
        is_certified: true,
        base_minor: 590.0,
        km_a_day: 1300.0,
        chances: [0.88, 0.06, 0.03, 0.03],
        cutoff: "20:00",
        share: 0.40,
    },
    Carrier {
        name: "express",
        is_certified: true,
        base_minor: 1050.0,
        km_a_day: 4000.0,
        chances: [0.94, 0.04, 0.01, 0.01],
        cutoff: "20:00",
        share: 0.28,
    },
];

pub struct Scenario {
    pub network: Network,
    /// The orders are sorted by time.
    pub orders: Vec<(RoutedOrder, Timestamp)>,
}

impl Scenario {
    pub fn new(count: usize, seed: u64) -> Self {
        let random = &mut StdRng::seed_from_u64(seed);
        let regions = Vec::from_iter((0..REGIONS).map(|number| {
            let lng =
                -73.0 - 48.0 * (number as f64 + random.random_range(0.0..1.0)) / REGIONS as f64;
            (Place { lat: random.random_range(30.0..45.0), lng }, random.random_range(0.5..1.5))
        }));
        let popularity = Vec::from_iter((0..PRODUCTS).map(|rank| 1.0 / (rank as f64 + 3.0)));
        let mut tables = Tables::default();
        add_carriers(&mut tables, &regions, count as f64, random);
        add_products(&mut tables, &popularity, count as f64, random);
        // The forecast is up to 15% out for the day, and 20% more for each hour.
        let scale = count as f64 / HOURS.iter().sum::<f64>() * random.random_range(0.85..1.15);
        let forecast = (0..).zip(HOURS).map(|(hour, weight)| ForecastRow {
            hour,
            orders: (weight * scale * random.random_range(0.8..1.2)) as u32,
        });
        tables.forecast = forecast.collect();
        let network = Network::new(tables).expect("it is sound");

        let [hours, products] = [&HOURS[..], &popularity]
            .map(|weights| WeightedIndex::new(weights).expect("they are positive"));
        let mut times =
            Vec::from_iter((0..count).map(|_| {
                hours.sample(random) as i64 * 3_600_000 + random.random_range(0..3_600_000)
            }));
        times.sort_unstable();
        // The east orders earlier than the west, which the planner is not told.
        let by_hour = Vec::from_iter((0..24).map(|hour| {
            let lean = |number: usize| {
                1.0 + (f64::from(hour) / 24.0 - 0.5) * (number as f64 / REGIONS as f64 - 0.5) * 2.0
            };
            WeightedIndex::new(
                regions.iter().enumerate().map(|(number, (_, size))| size * lean(number)),
            )
            .expect("they are positive")
        }));
        let orders = (0..).zip(times).map(|(number, ms)| {
            let (time, lines) =
                (Timestamp::from_unix_ms(START_MS + ms), 1 + usize::from(random.random_bool(0.15)));
            let item = |_| Item { sku: Id::from(products.sample(random) as u64), quantity: 1 };
            let request = ParcelOrder {
                order_id: Id::from(number),
                items: (0..lines).map(item).collect(),
                postcode: postcode(by_hour[ms as usize / 3_600_000].sample(random)),
                tier: None,
                promised_by: network
                    .first_departure(time)
                    .plus(*DAYS_PROMISED.choose(random).expect("there are some")),
            };
            (RoutedOrder::new(request, &network).expect("it is sound"), time)
        });
        Self { orders: orders.collect(), network }
    }
}

fn postcode(region: usize) -> String {
    format!("{region:02}")
}

fn warehouse_id(number: usize) -> String {
    format!("warehouse_{number}")
}

fn add_carriers(tables: &mut Tables, regions: &[(Place, f64)], orders: f64, random: &mut StdRng) {
    for (number, (Place { lat, lng }, _)) in regions.iter().enumerate() {
        tables.regions.push(RegionRow {
            region: postcode(number),
            lat: *lat,
            lng: *lng,
            postcodes: postcode(number),
        });
    }
    for Carrier { name, is_certified, chances, .. } in &CARRIERS {
        tables.carriers.push(CarrierRow {
            carrier_id: (*name).to_owned(),
            hazmat_certified: *is_certified,
            on_time_record: chances[0],
        });
    }
    for (number, (lat, lng)) in WAREHOUSES.into_iter().enumerate() {
        tables.warehouses.push(WarehouseRow {
            warehouse_id: warehouse_id(number),
            lat,
            lng,
            time_zone: "UTC".to_owned(),
        });
        for carrier in &CARRIERS {
            let (carrier_id, warehouse_id) = (carrier.name.to_owned(), warehouse_id(number));
            for (region, (place, _)) in regions.iter().enumerate() {
                let km = place.distance_m(Place { lat, lng }) / 1000.0;
                let days = (1 + (km / carrier.km_a_day) as usize..).zip(carrier.chances);
                tables.lanes.push(LaneRow {
                    carrier_id: carrier_id.clone(),
                    warehouse_id: warehouse_id.clone(),
                    region: postcode(region),
                    base_minor: (carrier.base_minor
                        * (1.0 + km / 5000.0)
                        * random.random_range(0.95..1.05)) as u32,
                    per_kg_minor: Some((carrier.base_minor / 12.0) as u32),
                    max_weight_g: None,
                    transit_days: Vec::from_iter(
                        days.map(|(days, chance)| format!("{days}={chance}")),
                    )
                    .join(" "),
                });
            }
            let daily_capacity = (orders * carrier.share / WAREHOUSES.len() as f64
                * random.random_range(0.9..1.1))
            .ceil() as u32;
            tables.pickups.push(PickupRow {
                carrier_id,
                warehouse_id,
                cutoff: carrier.cutoff.to_owned(),
                daily_capacity,
            });
        }
    }
}

/// Adds the products. A third are kept in two warehouses only, so that some orders must be split,
/// and two products run out in one warehouse.
fn add_products(tables: &mut Tables, popularity: &[f64], orders: f64, random: &mut StdRng) {
    for (number, share) in popularity.iter().enumerate() {
        let (sku, hazardous) = (number.to_string(), number % 10 == 7);
        let category = if hazardous { "batteries" } else { "general" }.to_owned();
        tables.products.push(ProductRow {
            sku: sku.clone(),
            category,
            weight_g: random.random_range(200..2000),
            hazardous,
        });
        let demand = 1.15 * orders * share / popularity.iter().sum::<f64>();
        for at in (0..WAREHOUSES.len()).filter(|at| number % 3 != 2 || at % 2 == number % 2) {
            let quantity =
                if number % 10 == 3 && at == 0 { demand * 0.15 } else { demand * 1.5 + 20.0 }
                    as u32;
            tables.stock.push(StockRow {
                warehouse_id: warehouse_id(at),
                sku: sku.clone(),
                quantity,
            });
        }
    }
}
