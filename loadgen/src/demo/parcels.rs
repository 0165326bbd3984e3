//! A shop's parcels, routed through a made-up network under two operators' overrides.

use std::io::Result;
use std::sync::Arc;
use std::time::Duration;

use hexrank_client::Timestamp;
use rand::RngExt;
use serde_json::{Value, json};

use crate::map::Random;
use crate::orders::api::{Api, Token};

/// For each coast: its warehouse, its region, the region's postcodes, and the longitude of both.
const COASTS: [(&str, &str, &str, f64); 2] =
    [("newark", "east", "1", -74.2), ("reno", "west", "9", -119.8)];
/// For each carrier: its name, its price, and its days in transit within a region and across the
/// country.
const CARRIERS: [(&str, u32, [&str; 2]); 2] = [
    ("ground", 560, ["2=0.9 3=0.08 8=0.02", "4=0.92 8=0.08"]),
    ("air", 1150, ["1=0.99 2=0.01", "2=0.98 3=0.02"]),
];
const BETWEEN_PARCELS: Duration = Duration::from_millis(1500);
const DAY_MS: i64 = 86_400_000;

fn in_days(days: i64) -> Timestamp {
    Timestamp::from_unix_ms(Timestamp::now().unix_ms() + days * DAY_MS)
}

pub async fn prepare(api: &Api, operator: &Token) -> Result<()> {
    api.put(operator, "/v1/routing/network", network()).await?;
    let strike = json!({
        "override_id": "reno-ground-strike", "author": "day shift", "reason": "No ground pickups at Reno",
        "scope": { "warehouses": ["reno"], "carriers": ["ground"] }, "effect": "forbid", "expires_at": in_days(2),
    });
    let snow = json!({
        "override_id": "newark-snow", "author": "night shift", "reason": "What would closing Newark cost?",
        "scope": { "warehouses": ["newark"] }, "effect": "forbid", "expires_at": in_days(1), "shadow": true,
    });
    for terms in [strike, snow] {
        api.post(operator, "/v1/routing/overrides", terms).await?;
    }
    Ok(())
}

pub async fn ship(api: Arc<Api>, mut random: Random) {
    let shop = api.token("shipper", "shop");
    for number in 1u64.. {
        let order = json!({
            "order_id": format!("parcel_{number}"),
            "items": [{ "sku": "kettle", "quantity": 1 }],
            "postcode": if random.random_bool(0.6) { "10001" } else { "94103" },
            "promised_by": &in_days(random.random_range(3..7)).to_string()[..10],
        });
        if api.post(&shop, "/v1/shipments", order).await.is_ok() {
            let _ =
                api.post(&shop, &format!("/v1/shipments/parcel_{number}/confirm"), json!({})).await;
        }
        tokio::time::sleep(BETWEEN_PARCELS).await;
    }
}

fn network() -> Value {
    let (mut pickups, mut lanes) = (Vec::new(), Vec::new());
    for (warehouse, home, ..) in COASTS {
        for (carrier, price, transit_days) in CARRIERS {
            pickups.push(json!({
                "carrier_id": carrier, "warehouse_id": warehouse, "cutoff": "24:00", "daily_capacity": 50_000,
            }));
            lanes.extend(COASTS.map(|(_, region, ..)| {
                let is_far = region != home;
                json!({
                    "carrier_id": carrier, "warehouse_id": warehouse, "region": region,
                    "base_minor": price + 240 * u32::from(is_far), "transit_days": transit_days[usize::from(is_far)],
                })
            }));
        }
    }
    json!({
        "warehouses": COASTS.map(|(id, .., lng)| json!({ "warehouse_id": id, "lat": 40, "lng": lng, "time_zone": "UTC" })),
        "carriers": CARRIERS.map(|(id, ..)| json!({ "carrier_id": id, "hazmat_certified": false, "on_time_record": 0.96 })),
        "regions": COASTS.map(|(_, id, postcodes, lng)| json!({ "region": id, "lat": 39, "lng": lng, "postcodes": postcodes })),
        "products": [{ "sku": "kettle", "category": "kitchen", "weight_g": 1400, "hazardous": false }],
        "stock": COASTS.map(|(id, ..)| json!({ "warehouse_id": id, "sku": "kettle", "quantity": 100_000 })),
        "pickups": pickups,
        "lanes": lanes,
    })
}
