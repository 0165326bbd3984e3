//! The handle that callers hold.

use std::sync::Arc;
use std::time::Duration;

use hexrank_protocol::wire::{Hello, Version};
use hexrank_protocol::{
    AcceptOffer, Aged, CancelOffer, Cluster, CompleteJob, Courier, DeclineOffer, ExportQueue,
    Fleet, GetCluster, GetCourier, GetPlace, Id, Job, Nearby, NearbyCourier, Offer, Operation,
    Ping, PingResult, Place, Position, Query, Queue, ReadBackup, ReadQueue, Reply, Request, Stale,
    Token,
};
use tokio::sync::{OnceCell, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::calls::Call;
use crate::driver::Driver;
use crate::streams::WAIT;
use crate::target::Target;
use crate::{Error, Tls};

/// Retries must end well before the server forgets a session's outcomes, which takes an hour.
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
/// The server keeps at most 65,536 unconfirmed outcomes for a session.
const MAX_IN_FLIGHT: usize = 32_768;

/// The wait between attempts to connect while a cluster has no leader.
const CONNECT_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// If a follower has not answered a stale read in this time, the leader is asked instead.
const FOLLOWER_TIMEOUT: Duration = Duration::from_secs(1);

/// How a [`Client`] behaves. Start from [`Options::default`] and set what differs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// How long a call may take, retries included. The default is 10 s, and the limit is 10
    /// minutes.
    pub timeout: Duration,
    /// A connection that owes replies and is silent for this long is replaced. The default is 3 s.
    pub stall_timeout: Duration,
    /// How many calls may await a reply at once; further calls wait. The default is 8,192, and the
    /// limit is 32,768.
    pub max_in_flight: usize,
    /// The bearer token, if the server asks for one. Without TLS it crosses the network in the
    /// clear.
    pub token: Option<Token>,
    /// The certificates to trust, if the server uses TLS.
    pub tls: Option<Tls>,
    /// Whether to connect to any node of a cluster, and not only to the leader. A follower answers
    /// only [`Stale`] reads and [`GetCluster`].
    pub any_node: bool,
    /// The fleet of every call. Without it, that is the token's only fleet, or else `default`.
    pub fleet: Option<Id>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            stall_timeout: Duration::from_secs(3),
            max_in_flight: 8192,
            token: None,
            tls: None,
            any_node: false,
            fleet: None,
        }
    }
}

/// A connection to a server. It closes when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct Client {
    driver: mpsc::UnboundedSender<Call>,
    /// Each call holds a permit until it ends, which bounds the driver's queue.
    permits: Arc<Semaphore>,
    timeout: Duration,
    origin: Arc<Origin>,
}

/// The address and options that a client was made with, and the further connections that are opened
/// from them on first use.
#[derive(Debug)]
struct Origin {
    target: Target,
    options: Options,
    subscriber: OnceCell<Client>,
    follower: OnceCell<Client>,
}

fn hello(options: &Options) -> Hello {
    // A server that speaks only version 1 would serve its one fleet under any name.
    let is_default = options.fleet.as_ref().is_none_or(|fleet| fleet.as_str() == Fleet::DEFAULT);
    let versions = if is_default { Version::ALL } else { Version::V2..=Version::NEWEST };
    let mut hello = Hello::offering(versions, rand::random_range(1..=u128::MAX));
    (hello.token, hello.any_node) = (options.token.clone(), options.any_node);
    hello.fleet = options.fleet.clone();
    hello
}

type Pending = oneshot::Receiver<Result<Reply, Error>>;

impl Client {
    /// Connects to `host:port`, or to the leader of a cluster, given any of its nodes with commas
    /// between them. It must be called inside a tokio runtime.
    pub async fn connect(address: impl Into<String>) -> Result<Self, Error> {
        Self::connect_with(address, Options::default()).await
    }

    /// Connects as [`connect`](Self::connect) does, with the given options.
    pub async fn connect_with(address: impl Into<String>, options: Options) -> Result<Self, Error> {
        Self::open(Target::new(&address.into(), hello(&options), options.tls.clone()), options)
            .await
    }

    async fn open(target: Target, options: Options) -> Result<Self, Error> {
        let (timeout, stall_timeout) =
            (options.timeout.min(MAX_TIMEOUT), options.stall_timeout.min(MAX_TIMEOUT));
        let deadline = Instant::now() + timeout;
        let link = loop {
            match target.open(deadline - Instant::now(), None).await {
                Err(Error::NotApplied(_))
                    if target.is_cluster()
                        && Instant::now() + 2 * CONNECT_AGAIN_AFTER < deadline =>
                {
                    tokio::time::sleep(CONNECT_AGAIN_AFTER).await
                }
                opened => break opened?,
            }
        };
        let (driver, calls) = mpsc::unbounded_channel();
        tokio::spawn(Driver::new(target.clone(), stall_timeout, calls).run(link));
        let permits = Arc::new(Semaphore::new(options.max_in_flight.clamp(1, MAX_IN_FLIGHT)));
        let (subscriber, follower) = Default::default();
        Ok(Self {
            driver,
            permits,
            timeout,
            origin: Arc::new(Origin { target, options, subscriber, follower }),
        })
    }

    async fn open_another(&self, options: Options) -> Result<Self, Error> {
        Self::open(self.origin.target.with_hello(hello(&options)), options).await
    }

    /// Returns a clone that shares the connection, and whose calls have another time limit.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self.clone() }
    }

    /// Performs any operation. Calls are sent in the order in which they are first polled.
    ///
    /// A command that an overloaded server turns away is sent again, and a call that was already on
    /// its way may overtake it: where order matters, wait for one reply before the next call.
    /// Dropping the future does not take the operation back.
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output, Error> {
        output(self.send(operation.into()).await?).await
    }

    /// Does what [`call`](Self::call) does for any request, and returns the server's reply as it is, even a refusal.
    #[doc(hidden)]
    pub async fn call_raw(&self, request: Request) -> Result<Reply, Error> {
        reply(self.send(request).await?).await
    }

    /// Sends a search or a read of a queue to a follower. The leader answers instead if the
    /// follower is further behind than `max_staleness`, or does not answer.
    pub async fn read_stale<Q: Operation + Into<Query> + Clone>(
        &self,
        max_staleness: Duration,
        query: Q,
    ) -> Result<Aged<Q::Output>, Error> {
        let (origin, read) = (&*self.origin, Stale::new(max_staleness, query));
        let options =
            || Options { any_node: true, timeout: FOLLOWER_TIMEOUT, ..origin.options.clone() };
        if origin.target.is_cluster()
            && let Ok(follower) =
                origin.follower.get_or_try_init(|| self.open_another(options())).await
            && let Ok(answer) = follower.call(read.clone()).await
        {
            return Ok(answer);
        }
        self.call(read).await
    }

    /// Lists the cluster's nodes, and says which is the leader.
    pub async fn cluster(&self) -> Result<Cluster, Error> {
        self.call(GetCluster::builder().any_node(self.origin.options.any_node).build()).await
    }

    /// Reports a position, a status or tags.
    pub async fn ping(&self, ping: Ping) -> Result<PingResult, Error> {
        self.call(ping).await
    }

    /// Sends pings in order without waiting between them, and returns the result of each.
    pub async fn ping_all(
        &self,
        pings: impl IntoIterator<Item = Ping>,
    ) -> Vec<Result<PingResult, Error>> {
        let mut sent = Vec::new();
        for ping in pings {
            sent.push(self.send(ping.into()).await);
        }
        let mut results = Vec::with_capacity(sent.len());
        for pending in sent {
            results.push(async { output(pending?).await }.await);
        }
        results
    }

    /// Finds the nearest available couriers, nearest first. [`Nearby`] has more filters.
    pub async fn nearby(
        &self,
        position: Position,
        radius_m: f64,
        limit: u32,
    ) -> Result<Vec<NearbyCourier>, Error> {
        let search = Nearby::builder().position(position).radius_m(radius_m).limit(limit).build();
        Ok(self.call(search).await?.couriers)
    }

    /// Reads a courier's record.
    pub async fn courier(&self, courier_id: impl Into<Id>) -> Result<Courier, Error> {
        self.call(GetCourier::builder().courier_id(courier_id).build()).await
    }

    /// Reads the first `limit` members of an area's queue.
    pub async fn queue(&self, area_id: impl Into<Id>, limit: u32) -> Result<Queue, Error> {
        self.call(ReadQueue::builder().area_id(area_id).limit(limit).build()).await
    }

    /// Reads an area's whole queue as of one `queue_version`, even if the queue changes meanwhile.
    pub async fn export_queue(&self, area_id: impl Into<Id>) -> Result<Queue, Error> {
        self.export(ExportQueue::builder().area_id(area_id).build()).await
    }

    /// Reads an area's whole waitlist as of one `queue_version`.
    pub async fn export_waitlist(&self, area_id: impl Into<Id>) -> Result<Queue, Error> {
        self.export(ExportQueue::builder().area_id(area_id).waitlist(true).build()).await
    }

    /// Reads a courier's place in a queue, the wait to expect, and why they last left a queue.
    pub async fn place(&self, courier_id: impl Into<Id>) -> Result<Place, Error> {
        self.call(GetPlace::builder().courier_id(courier_id).build()).await
    }

    /// Accepts an offer or a reservation.
    pub async fn accept(&self, offer_id: u64) -> Result<Offer, Error> {
        self.call(AcceptOffer::builder().offer_id(offer_id).build()).await
    }

    /// Declines an offer or a reservation.
    pub async fn decline(&self, offer_id: u64) -> Result<Offer, Error> {
        self.call(DeclineOffer::builder().offer_id(offer_id).build()).await
    }

    /// Takes an offer or a reservation back.
    pub async fn cancel(&self, offer_id: u64) -> Result<Offer, Error> {
        self.call(CancelOffer::builder().offer_id(offer_id).build()).await
    }

    /// Ends a job as done.
    pub async fn complete(&self, job_id: impl Into<Id>) -> Result<Job, Error> {
        self.call(CompleteJob::builder().job_id(job_id).build()).await
    }

    /// Returns the bytes of a file for `hexrank restore`, with every decision that was acknowledged
    /// before this call. It holds only this client's fleet if [`Options::fleet`] is set or the token
    /// is confined, and otherwise every fleet.
    pub async fn backup(&self) -> Result<Vec<u8>, Error> {
        const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);
        let (backup_id, mut file) = (rand::random(), Vec::new());
        loop {
            let next = ReadBackup::builder().backup_id(backup_id).offset(file.len() as u64);
            let part = self.call(next.build()).await?;
            file.extend(part.bytes);
            match part.len {
                Some(len) if file.len() as u64 >= len => return Ok(file),
                Some(_) => {}
                None => tokio::time::sleep(ASK_AGAIN_AFTER).await,
            }
        }
    }

    /// Returns the connection that subscriptions use. A request for events waits for seconds by
    /// design, so on the main connection it would look like a stall, use up permits and keep
    /// outcomes from being confirmed.
    pub(crate) async fn for_subscriptions(&self) -> Result<Self, Error> {
        let Options { timeout, stall_timeout, .. } = Options::default();
        let (stall_timeout, max_in_flight) = (WAIT + stall_timeout, MAX_IN_FLIGHT);
        let options =
            Options { timeout, stall_timeout, max_in_flight, ..self.origin.options.clone() };
        let subscriber =
            self.origin.subscriber.get_or_try_init(|| self.open_another(options)).await?;
        Ok(subscriber.with_timeout(WAIT + timeout))
    }

    async fn export(&self, mut page: ExportQueue) -> Result<Queue, Error> {
        const PAGE_LEN: u32 = 5000;
        page.limit = Some(PAGE_LEN);
        let mut whole = self.call(page.clone()).await?;
        page.queue_version = Some(whole.queue_version);
        let len = if page.waitlist { whole.waitlist_length } else { whole.queue_length };
        for offset in (PAGE_LEN..len).step_by(PAGE_LEN as usize) {
            page.offset = offset;
            whole.couriers.extend(self.call(page.clone()).await?.couriers);
        }
        Ok(whole)
    }

    async fn send(&self, request: Request) -> Result<Pending, Error> {
        let deadline = Instant::now() + self.timeout;
        let permit = match self.permits.clone().try_acquire_owned() {
            Ok(permit) => Some(permit),
            Err(_) => timeout_at(deadline, self.permits.clone().acquire_owned())
                .await
                .ok()
                .and_then(Result::ok),
        };
        let permit =
            permit.ok_or_else(|| Error::NotApplied("timed out behind earlier calls".to_owned()))?;
        let (reply, pending) = oneshot::channel();
        let sent = self.driver.send(Call::new(request, deadline, reply, permit));
        sent.map(|()| pending)
            .map_err(|_| Error::NotApplied("the client's runtime has stopped".to_owned()))
    }
}

async fn reply(pending: Pending) -> Result<Reply, Error> {
    pending.await.map_err(|_| Error::Unknown("the client's runtime has stopped".to_owned()))?
}

async fn output<T: TryFrom<Reply, Error = Reply>>(pending: Pending) -> Result<T, Error> {
    T::try_from(reply(pending).await?).map_err(|other| match other {
        Reply::Refused(refusal) => Error::Refused(refusal),
        _ => Error::Unknown("the server's reply is of the wrong kind".to_owned()),
    })
}
