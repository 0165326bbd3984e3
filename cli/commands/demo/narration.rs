//! What happens in the demonstration, told from the server's own events.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use hexrank_client::{Client, Event, EventKind, Id, ListEvents, Reason};
use hexrank_loadgen::City;

use crate::output;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MEALS_PER_LINE: u64 = 25;

pub async fn narrate(client: &Client, city: &City, json: bool) -> Result<()> {
    let (started, mut seen, mut meals, mut batching) = (Instant::now(), 0, 0u64, Vec::new());
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let events =
            client.call(ListEvents::builder().after(seen).limit(10_000).build()).await?.events;
        seen = events.last().map_or(seen, |event| event.seq);
        if json {
            events.iter().try_for_each(|event| output::print(event, true))?;
            continue;
        }
        let mut lines = Vec::from_iter(events.iter().filter_map(airport_line));
        for _ in events.iter().filter(|event| is_delivery(event)) {
            meals += 1;
            if meals == 1 {
                lines.push("the first meal is delivered".to_owned());
            } else if meals.is_multiple_of(MEALS_PER_LINE) {
                lines.push(format!("{meals} meals have been delivered"));
            }
        }
        if let Ok(now) = city.batching_zones().await {
            let before = std::mem::replace(&mut batching, now);
            let begun = batching.iter().filter(|zone| !before.contains(zone));
            lines.extend(
                begun.map(|zone| {
                    format!("zone {zone} is short of couriers, and goes into batch mode")
                }),
            );
            let ended = before.iter().filter(|zone| !batching.contains(zone));
            lines.extend(ended.map(|zone| format!("zone {zone} goes back to single offers")));
        }
        for line in lines {
            let seconds = started.elapsed().as_secs();
            writeln!(io::stdout(), "{seconds:>4}s  {}", output::escape_for_terminal(line))?;
        }
    }
}

fn is_delivery(event: &Event) -> bool {
    (event.kind, event.reason) == (EventKind::Job, Reason::Completed)
        && event.jobs.iter().any(|job| job.as_str().starts_with("ord_"))
}

/// Describes an event at the airport, if it is worth a line. Most are left out, so that the
/// console's address stays on the screen for a while.
fn airport_line(event: &Event) -> Option<String> {
    let cab = event.courier_id.as_ref().filter(|id| id.as_str().starts_with("cab_"))?;
    let ride = event.jobs.first().map_or("a ride", Id::as_str);
    Some(match (event.kind, event.reason) {
        (EventKind::Joined, Reason::Restored) => {
            format!("{cab} is heard again, and gets its old place back")
        }
        (EventKind::Left, Reason::Expired) => {
            format!("{cab} has gone silent; its place is kept for it")
        }
        (EventKind::Left, Reason::Matched) => return None,
        (EventKind::Left, reason) => format!("{cab} leaves the queue: {reason}"),
        (EventKind::Offer, Reason::Accepted) => format!("{cab} accepts {ride} at the airport"),
        _ => return None,
    })
}
