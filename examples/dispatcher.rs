//! Dispatches one ride: offers it to the nearest fitting drivers in turn, and says when the one who
//! takes it is arriving. `docs/guides/rides.md` explains it, and `dispatcher.py` does the same over HTTP.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use hexrank_client::{
    AcceptOffer, Client, DeclineOffer, Event, EventFilter, EventKind, Filter, Geofence, GetOffer,
    Id, Notice, OfferNearest, Outline, Ping, Reason, Timestamp, UpdateCourier,
};

const PICKUP: (f64, f64) = (37.7879, -122.4074);

/// Describes three drivers, and dispatches a ride among them.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<()> {
    let address = std::env::var("HEXRANK_SERVER").unwrap_or("127.0.0.1:7440".to_owned());
    let client = Client::connect(address).await?;
    for (driver, seats, north) in [("ana", 4, 0.002), ("ben", 6, 0.004), ("cy", 7, 0.006)] {
        let attributes = BTreeMap::from([(Id::new("seats")?, Some(seats.into()))]);
        client
            .call(
                UpdateCourier::builder()
                    .courier_id(Id::new(driver)?)
                    .attributes(attributes)
                    .build(),
            )
            .await?;
        report_position(&client, &Id::new(driver)?, north).await?;
    }
    dispatch(&client, Id::new("ride-1")?).await
}

async fn dispatch(client: &Client, ride: Id) -> Result<()> {
    let kinds = [EventKind::Offer, EventKind::Fence, EventKind::Job];
    let mut notices = client.subscribe(EventFilter::builder().kinds(kinds).build(), None).await?;
    let mut tried = Vec::new();
    offer(client, &ride, &tried).await?;
    while let Some(notice) = notices.try_next().await? {
        let Notice::Event(event) = notice else {
            anyhow::bail!("some events were missed, so the ride's job must be looked up");
        };
        let Event { kind, reason, courier_id, offer_id, jobs, decline_reason, .. } = *event;
        if !jobs.contains(&ride) {
            continue;
        }
        let driver = courier_id.context("the event names no driver")?;
        match (kind, reason) {
            (EventKind::Offer, Reason::Offered) => {
                println!("offered to {driver}");
                act_as_driver(client, offer_id.context("the event names no offer")?).await?;
            }
            (EventKind::Offer, Reason::Accepted) => println!("{driver} accepted"),
            (EventKind::Offer, _) => {
                println!("{driver} {reason}: {}", decline_reason.as_deref().unwrap_or("no answer"));
                tried.push(driver);
                offer(client, &ride, &tried).await?;
            }
            (EventKind::Fence, _) => println!("{driver} is arriving"),
            _ => {
                println!("{driver} {reason} {ride}");
                break;
            }
        }
    }
    Ok(())
}

/// It is refused as `nobody_free` once every fitting driver has been tried.
async fn offer(client: &Client, ride: &Id, tried: &[Id]) -> Result<()> {
    let filter = Filter::builder().conditions(["seats>=6".parse()?]).build();
    let search =
        OfferNearest::builder().lat(PICKUP.0).lng(PICKUP.1).radius_m(3000.0).filter(filter);
    let offer = search.exclude(tried).jobs([ride.clone()]).payload(r#"{"fare":"18.50"}"#);
    client.call(offer.build()).await?;
    Ok(())
}

/// Stands in for the drivers' app and its backend: ben declines, and anybody else drives the ride.
async fn act_as_driver(client: &Client, offer_id: u64) -> Result<()> {
    let offer = client.call(GetOffer::builder().offer_id(offer_id).build()).await?;
    let (driver, ride) = (offer.courier_id, &offer.jobs[0]);
    if driver == "ben" {
        client.call(DeclineOffer::builder().offer_id(offer_id).reason("too far").build()).await?;
        return Ok(());
    }
    let arriving = Geofence::builder()
        .fence_id(Id::new(format!("arriving:{ride}"))?)
        .outline(Outline::Circle { lat: PICKUP.0, lng: PICKUP.1, radius_m: 150.0 })
        .job_id(ride)
        .once(true);
    client
        .call(AcceptOffer::builder().offer_id(offer_id).fences([arriving.build()]).build())
        .await?;
    for north in [0.004, 0.002, 0.001, 0.0] {
        report_position(client, &driver, north).await?;
    }
    client.complete(ride).await?;
    Ok(())
}

/// Reports that the driver is so many degrees north of the pickup.
async fn report_position(client: &Client, driver: &Id, north: f64) -> Result<()> {
    tokio::time::sleep(Duration::from_millis(100)).await;
    client.ping(Ping::new(driver, Timestamp::now()).at(PICKUP.0 + north, PICKUP.1)).await?;
    Ok(())
}
