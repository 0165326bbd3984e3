use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use hexrank_client::{Client, Event, EventKind, Id, ListEvents, Millis, Reason};
use hexrank_loadgen::Airport;
use hexrank_server::{Config, Error, Server};

use crate::remote::Remote;
use crate::{output, runtime};

const POLL_EVERY: Duration = Duration::from_millis(200);
const QUEUE_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Demo {
    /// Stop after this long, instead of at Ctrl-C
    #[arg(long, value_name = "SECONDS")]
    duration_s: Option<Millis>,
    /// The same seed gives the same cabs
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl Demo {
    pub fn run(self, remote: &Remote) -> Result<()> {
        runtime::block_on(async {
            let (stop, folder) = (runtime::stop_signal()?, tempfile::tempdir()?);
            let mut usual = Config::default();
            usual.data_dir = folder.path().to_owned();
            let server = match Server::start(usual) {
                Err(Error::Listen { .. }) => Server::start(Config::ephemeral(folder.path())),
                started => started,
            }?;
            let client = Client::connect(server.listen_address().to_string()).await?;
            let airport = Airport::open(client.clone(), self.seed).await?;
            if !remote.json {
                introduce(&server)?;
            }
            tokio::select! {
                Err(error) = airport.run() => return Err(error.into()),
                narrated = narrate(&client, remote.json) => narrated?,
                () = tokio::time::sleep(self.duration_s.map_or(Duration::MAX, Into::into)) => {}
                () = stop => {}
            }
            Ok(server.shut_down()?)
        })
    }
}

fn introduce(server: &Server) -> io::Result<()> {
    let (listen, http) = (server.listen_address().to_string(), server.http_address());
    let program = std::env::args().next().unwrap_or_else(|| "hexrank".to_owned());
    let flag = if listen == Config::default().listen {
        String::new()
    } else {
        format!(" --server {listen}")
    };
    let (area, lot) = (Airport::AREA, Airport::position());
    writeln!(
        io::stdout(),
        "hexrank is serving on {listen} (binary protocol) and http://{http}.
Simulated cabs queue at an airport, and a dispatcher offers each ride to the head of the queue.

Try these in another terminal:

  {program} queue {area}{flag}
  {program} nearby {} {}{flag}
  {program} reserve-next {area}{flag}
  {program} courier show cab_01{flag}
  curl http://{http}/v1/pickup-areas/{area}/queue

Ctrl-C stops it and deletes its data.
",
        lot.lat,
        lot.lng,
    )
}

/// Tells what happens, from the server's own events.
async fn narrate(client: &Client, json: bool) -> Result<()> {
    let (started, mut seen, mut queue_shown) = (Instant::now(), 0, Instant::now());
    let say = |line: String| {
        writeln!(
            io::stdout(),
            "{:>5.1}s  {}",
            started.elapsed().as_secs_f64(),
            output::harmless(line)
        )
    };
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        for event in
            client.call(ListEvents::builder().after(seen).limit(1000).build()).await?.events
        {
            seen = event.seq;
            match story(&event) {
                _ if json => output::print(&event, true)?,
                Some(line) => say(line)?,
                None => {}
            }
        }
        if !json && queue_shown.elapsed() >= QUEUE_EVERY {
            queue_shown = Instant::now();
            let members = client
                .queue(Id::new(Airport::AREA)?, 20)
                .await
                .map(|queue| queue.couriers)
                .unwrap_or_default();
            let names: Vec<&str> =
                members.iter().map(|member| member.courier_id.as_str()).collect();
            say(format!(
                "the queue is now: {}",
                if names.is_empty() { "empty".to_owned() } else { names.join(", ") }
            ))?;
        }
    }
}

fn story(event: &Event) -> Option<String> {
    let (cab, ride) = (event.courier_id.as_ref()?, event.jobs.first().map_or("a ride", Id::as_str));
    Some(match (event.kind, event.reason) {
        (EventKind::Joined, Reason::Restored) => {
            format!("{cab} is heard again, and gets its old place back")
        }
        (EventKind::Joined, _) => format!("{cab} joins the queue"),
        (EventKind::Left, Reason::Expired) => {
            format!("{cab} has gone silent; its place is kept for it")
        }
        (EventKind::Left, Reason::Matched) => return None,
        (EventKind::Left, reason) => format!("{cab} leaves the queue: {reason}"),
        (EventKind::Offer, Reason::Offered) => format!("{cab} is offered {ride}"),
        (EventKind::Offer, Reason::Accepted) => format!("{cab} accepts {ride} and drives off"),
        (EventKind::Offer, Reason::Declined) => {
            format!("{cab} declines {ride}, and keeps its place")
        }
        (EventKind::Offer, reason) => format!("the offer to {cab} is {reason}"),
        (EventKind::Job, reason) => format!("{cab} has {reason} {ride}"),
        _ => return None,
    })
}
