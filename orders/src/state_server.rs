//! The state server, which need not be up when the tier starts.

use std::time::Duration;

use hexrank_client::{Client, Code, Error, Hold, Id, ListHolds, Operation, Options, Page};
use tokio::sync::OnceCell;

use crate::Config;

/// A customer is waiting, or a step will be tried again. A cluster has a new leader well within it.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct StateServer {
    address: String,
    options: Options,
    client: OnceCell<Client>,
}

impl StateServer {
    pub fn new(config: &Config) -> Self {
        let mut options = config.server_options.clone();
        options.timeout = TIMEOUT;
        Self { address: config.server.clone(), options, client: OnceCell::new() }
    }

    pub async fn client(&self) -> Result<&Client, Error> {
        // Callers connect side by side, since in turn each would wait out all the time-outs before it.
        if !self.client.initialized() {
            let _ =
                self.client.set(Client::connect_with(&self.address, self.options.clone()).await?);
        }
        self.client.get().ok_or_else(|| Error::NotApplied("it is being connected to".to_owned()))
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output, Error> {
        self.client().await?.call(operation).await
    }

    /// All whose ids start with `prefix`, of what `list` pages through from a given id.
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

    /// `None` if there is no such thing.
    pub async fn find<O: Operation>(&self, read: O) -> Result<Option<O::Output>, Error> {
        self.call_unless(read, &[Code::NotFound]).await
    }

    /// `None` if it is refused for one of these reasons.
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
