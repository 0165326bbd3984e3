use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use hexrank_client::{Client, Ping, PingResult, Timestamp};

use crate::files::{MAX_DELAY_MS, PingFlags, RowCounts, label};
use crate::kafka::{ConsumerFlags, Kafka};
use crate::ping_order::take_sendable;
use crate::remote::Remote;
use crate::{output, runtime};

const BATCH_LEN: usize = 4096;
/// A ping that the server sheds as busy is sent again for up to ten seconds.
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const BUSY_ATTEMPTS: u32 = 100;

#[derive(clap::Args)]
pub struct Ingest {
    /// The file, or - for standard input
    #[arg(required_unless_present = "kafka", conflicts_with = "kafka")]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: PingFlags,
    #[command(flatten)]
    kafka: Kafka,
    #[command(flatten)]
    consumer: ConsumerFlags,
}

impl Ingest {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match &self.file {
            Some(file) => self.send_file(file, remote),
            #[cfg(feature = "kafka")]
            None => self.consume(remote),
            #[cfg(not(feature = "kafka"))]
            None => Err(crate::kafka::missing()),
        }
    }

    #[cfg(feature = "kafka")]
    fn consume(&self, remote: &Remote) -> Result<()> {
        let parser = hexrank_server::input::PingParser::with_options(&self.flags.options())?;
        let mut counts = self.flags.counts();
        runtime::until_stopped(async {
            crate::kafka::consume(
                &self.kafka,
                &self.consumer,
                &remote.connect().await?,
                &parser,
                &mut counts,
            )
            .await
        })?;
        output::print(&counts, remote.json)
    }

    fn send_file(&self, file: &Path, remote: &Remote) -> Result<()> {
        runtime::block_on(async {
            let client = remote.connect().await?;
            let mut counts = self.flags.counts();
            let mut rows = self.flags.open(file, &mut counts)?;
            // Reading has its own thread, so that a slow pipe's rows are sent as they come.
            let (sender, mut read) = tokio::sync::mpsc::channel(2 * BATCH_LEN);
            std::thread::spawn(move || rows.try_for_each(|row| sender.blocking_send(row).ok()));

            let (mut batch, mut least_delay_ms) = (Vec::new(), None);
            while read.recv_many(&mut batch, BATCH_LEN).await > 0 {
                let (mut pings, mut signs_of_life) = (Vec::new(), Vec::new());
                for row in batch.drain(..) {
                    let mut row = row?;
                    signs_of_life.extend(row.sign_of_life.take());
                    pings.extend(counts.accept(row));
                }
                let now_ms = Timestamp::now().unix_ms();
                let delays_ms = pings.iter().map(|(_, ping)| now_ms - ping.event_ts.unix_ms());
                least_delay_ms = delays_ms.chain(least_delay_ms).min();
                send(&client, pings, &mut counts).await?;
                client.ping_all(signs_of_life).await;
            }
            output::print(&counts, remote.json)?;
            if let Some(delay_ms) = least_delay_ms.filter(|delay_ms| *delay_ms > MAX_DELAY_MS) {
                output::note(format_args!(
                    "{}: every ping is late, by {} s or more, and a ping older than heartbeat_s puts nobody in a queue. \
                     `hexrank replay` shows the queues that these pings make, and `hexrank rebuild` installs one",
                    label(file),
                    delay_ms / 1000,
                ));
            }
            counts.conclude()
        })
    }
}

async fn send(client: &Client, mut pings: Vec<(u64, Ping)>, counts: &mut RowCounts) -> Result<()> {
    let mut attempt = 1;
    while !pings.is_empty() {
        let (sendable, mut shed) = (take_sendable(&mut pings), Vec::new());
        let results = client.ping_all(sendable.iter().map(|(_, ping)| ping.clone())).await;
        for ((line, ping), result) in sendable.into_iter().zip(results) {
            match result.with_context(|| {
                format!("stopped at line {line}; it is safe to send the file again")
            })? {
                PingResult::Busy if attempt < BUSY_ATTEMPTS => shed.push((line, ping)),
                result => counts.count(line, result),
            }
        }
        if !shed.is_empty() {
            attempt += 1;
            pings.splice(..0, shed);
            tokio::time::sleep(BUSY_PAUSE).await;
        }
    }
    Ok(())
}
