//! Subscriptions to events and to positions.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use hexrank_protocol::{AwaitEvents, Event, EventBatch, EventFilter, EventKind, Fix, Id};

use crate::{Client, Error};

/// How long the server may hold a request for events. After that it answers with none, which shows
/// that it is still there.
pub const WAIT: Duration = Duration::from_secs(10);
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// What a subscription to events yields.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// The next matching event. Keep its `seq` to resume from after a crash.
    Event(Box<Event>),
    /// So many events, matching or not, were dropped before they could be looked at. List the state
    /// again if it must be known exactly.
    Gap(u64),
}

/// A stream that outlasts lost connections and restarts of the server. It ends only after an
/// `Err`, which is a refusal or a reply that cannot be read.
#[must_use = "a subscription does nothing unless it is polled"]
pub struct Subscription<T>(BoxStream<'static, Result<T, Error>>);

impl<T> Stream for Subscription<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl<T> std::fmt::Debug for Subscription<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Subscription")
    }
}

impl Client {
    /// Follows the matching events, in order and each once, from after event `after` or else from
    /// now. Kinds of event that are newer than this crate are left out. A subscription that is not
    /// polled costs the server nothing.
    pub async fn subscribe(
        &self,
        filter: EventFilter,
        after: Option<u64>,
    ) -> Result<Subscription<Notice>, Error> {
        let client = self.for_subscriptions().await?;
        let ask = move |after, wait| {
            AwaitEvents::builder().filter(filter.clone()).maybe_after(after).wait(wait).build()
        };
        let first = client.call(ask(after, Duration::ZERO)).await?;
        let later = stream::try_unfold(first.cursor, move |cursor| {
            let (client, request) = (client.clone(), ask(Some(cursor), WAIT));
            async move {
                let batch = persist(|| client.call(request.clone())).await?;
                let cursor = batch.cursor;
                Ok(Some((batch, cursor)))
            }
        });
        Ok(Subscription(
            stream::iter([Ok(first)])
                .chain(later)
                .flat_map(|batch| stream::iter(notices(batch)))
                .boxed(),
        ))
    }

    /// Follows a courier's latest position, at once and then every `interval`, of 100 ms at least.
    /// An item is `None` while the courier has no visible position.
    pub fn positions(
        &self,
        courier_id: impl Into<Id>,
        interval: Duration,
    ) -> Subscription<Option<Fix>> {
        let (client, courier_id) = (self.clone(), courier_id.into());
        let interval = interval.max(MIN_INTERVAL);
        let fixes = stream::try_unfold(Duration::ZERO, move |pause| {
            let (client, courier_id) = (client.clone(), courier_id.clone());
            async move {
                tokio::time::sleep(pause).await;
                Ok(Some((persist(|| client.courier(&courier_id)).await?.position, interval)))
            }
        });
        Subscription(fixes.boxed())
    }
}

/// Repeats a read until it is answered or refused.
async fn persist<T, F: Future<Output = Result<T, Error>>>(
    read: impl Fn() -> F,
) -> Result<T, Error> {
    loop {
        match read().await {
            Err(Error::NotApplied(_)) => tokio::time::sleep(RETRY_AFTER).await,
            outcome => return outcome,
        }
    }
}

fn notices(batch: Result<EventBatch, Error>) -> Vec<Result<Notice, Error>> {
    match batch {
        Ok(EventBatch { events, missed, .. }) => {
            let known = events.into_iter().filter(|event| event.kind != EventKind::Unknown);
            let events = known.map(|event| Notice::Event(Box::new(event)));
            (missed > 0).then_some(Notice::Gap(missed)).into_iter().chain(events).map(Ok).collect()
        }
        Err(error) => vec![Err(error)],
    }
}
