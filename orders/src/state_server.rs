//! The connection to the state server, which need not be up when the order API starts.

use std::time::Duration;

use futures_util::future::try_join_all;
use h3o::CellIndex;
use hexrank_client::{
    Client, Code, CountCouriers, Error, Filter, Hold, Id, ListHolds, Operation, Options, Page,
    Region, Status,
};
use tokio::sync::OnceCell;

use crate::error::{Failure, Result};

/// A call is given up after this long, since a customer is waiting or a step will be tried again. A
/// cluster elects a new leader well within it.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct StateServer {
    address: String,
    options: Options,
    client: OnceCell<Client>,
}

impl StateServer {
    pub fn new(address: String, mut options: Options) -> Self {
        options.timeout = TIMEOUT;
        Self { address, options, client: OnceCell::new() }
    }

    pub async fn client(&self) -> Result<&Client, Error> {
        // Callers connect side by side. If they took turns, each would wait out all the timeouts
        // before its own.
        if !self.client.initialized() {
            let _ =
                self.client.set(Client::connect_with(&self.address, self.options.clone()).await?);
        }
        self.client.get().ok_or_else(|| Error::NotApplied("it is being connected to".to_owned()))
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output, Error> {
        self.client().await?.call(operation).await
    }

    /// Reads every page of a listing, and returns the items whose ids start with `prefix`. `list`
    /// builds the request for the page after a given id.
    pub async fn list<T, O: Operation<Output = Page<T>>>(
        &self,
        prefix: &str,
        list: impl Fn(Id, u32) -> O,
        id: impl Fn(&T) -> &Id,
    ) -> Result<Vec<T>, Error> {
        const PAGE_LEN: u32 = 1000;
        let (mut items, mut next) = (Vec::new(), Id::new(prefix).ok());
        while let Some(after) = next.filter(|id| id.as_str().starts_with(prefix)) {
            let page = self.call(list(after, PAGE_LEN)).await?;
            items.extend(
                page.items.into_iter().filter(|item| id(item).as_str().starts_with(prefix)),
            );
            next = page.next;
        }
        Ok(items)
    }

    pub async fn holds(&self, prefix: &str) -> Result<Vec<Hold>, Error> {
        let list = |after, limit| ListHolds::builder().after(after).limit(limit).build();
        self.list(prefix, list, |hold: &Hold| &hold.hold_id).await
    }

    /// Counts the couriers in these cells who have these tags, and whose status `is_counted` accepts.
    pub async fn count_couriers(
        &self,
        cells: &[CellIndex],
        tags: &[Id],
        is_counted: fn(Status) -> bool,
    ) -> Result<u64> {
        let replies = cells.iter().map(|cell| {
            let region = Region::Cell(cell.to_string());
            let filter = (!tags.is_empty()).then(|| Filter::builder().tags(tags).build());
            self.call(
                CountCouriers::builder().resolution(0).region(region).maybe_filter(filter).build(),
            )
        });
        let counts = try_join_all(replies).await?.into_iter().flat_map(|reply| reply.counts);
        let counted = counts.filter(|count| is_counted(count.status));
        Ok(counted.map(|count| u64::from(count.couriers)).sum())
    }

    /// Reads something, and returns `None` if there is no such thing.
    pub async fn find<O: Operation>(&self, read: O) -> Result<Option<O::Output>, Error> {
        self.call_unless(read, &[Code::NotFound]).await
    }

    /// Calls an operation, and returns `None` if it is refused with one of these codes.
    pub async fn call_unless<O: Operation>(
        &self,
        operation: O,
        codes: &[Code],
    ) -> Result<Option<O::Output>, Error> {
        match self.call(operation).await {
            Err(Error::Refused(refusal)) if codes.contains(&refusal.code) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::unavailable("the state server", error)
    }
}
