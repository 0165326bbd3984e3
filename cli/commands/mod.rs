//! The commands, in the order in which `--help` lists them.

mod areas;
mod audit;
#[cfg(feature = "loadgen")]
mod bench;
mod cluster;
mod completions;
mod counter;
mod courier;
#[cfg(all(feature = "loadgen", feature = "orders"))]
mod demo;
mod events;
mod fences;
mod fleet;
mod hold;
mod ingest;
mod job;
mod lease;
#[cfg(feature = "loadgen")]
mod load;
#[cfg(feature = "loadgen")]
mod load_orders;
#[cfg(feature = "loadgen")]
mod load_sale;
mod offer;
mod operator;
#[cfg(feature = "orders")]
mod order_api;
#[cfg(feature = "orders")]
mod order_support;
#[cfg(feature = "orders")]
mod orders;
mod ping;
mod queue;
mod rebuild;
mod replay;
#[cfg(feature = "orders")]
mod routing;
mod search;
mod serve;
#[cfg(feature = "orders")]
mod simulate;
mod store;
mod token;
mod watch;

use anyhow::Result;

use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run everything, with a simulated city to watch in the console
    #[cfg(all(feature = "loadgen", feature = "orders"))]
    Demo(demo::Demo),
    /// Run the state server
    Serve(serve::Serve),
    /// Show a cluster, add and remove its nodes, and move its lead
    #[command(subcommand)]
    Cluster(cluster::Cluster),
    /// Create, change, list, restore and delete fleets
    #[command(subcommand, alias = "fleets")]
    Fleet(fleet::Fleet),
    /// Make a bearer token, add its digest to a config file, and print it
    ///
    /// With --fleet, which may be repeated, the token can use only those fleets.
    Token(token::NewToken),
    #[command(flatten)]
    Store(store::Store),
    /// Run the order API, make its tokens, and import restaurants
    #[cfg(feature = "orders")]
    #[command(subcommand)]
    Orders(orders::Orders),
    /// Route parcels through the order API, and manage its network and rules
    #[cfg(feature = "orders")]
    Routing(routing::Routing),
    /// Run the order API's planners offline
    #[cfg(feature = "orders")]
    #[command(subcommand)]
    Simulate(simulate::Simulate),
    /// Load, list, show and delete pickup areas
    #[command(subcommand)]
    Areas(areas::Areas),
    /// Load, list, show and delete fences, and see who is inside
    #[command(subcommand)]
    Fences(fences::Fences),
    /// Send the pings of a CSV or JSON Lines file, or of a Kafka topic
    Ingest(ingest::Ingest),
    /// Run a file of pings through the engine offline, and print the queues' history
    Replay(replay::Replay),
    /// Derive a live queue again from files of pings, and show or apply the result
    Rebuild(rebuild::Rebuild),
    /// Put load on a server and measure it
    #[cfg(feature = "loadgen")]
    Load(load::Load),
    /// Compare speed with Valkey or Redis, or measure how costs grow
    #[cfg(feature = "loadgen")]
    Bench(bench::RunBench),
    /// Send one ping
    Ping(ping::SendPing),
    /// Find the nearest couriers
    Nearby(search::FindNearby),
    /// List the couriers in a cell, a box or an outline
    Within(search::Within),
    /// Count couriers by H3 cell and status
    Counts(search::Counts),
    /// List the tags that couriers have
    Tags(search::Tags),
    /// Show, change and erase a courier
    #[command(subcommand)]
    Courier(courier::Courier),
    /// Show an area's queue
    Queue(queue::Queue),
    /// Make an offer to the head of a queue
    ReserveNext(queue::Reserve),
    /// Show where a courier stands, and why they last left a queue
    Place(queue::Place),
    /// List a courier's or an area's latest events
    #[command(subcommand)]
    History(queue::History),
    #[command(flatten)]
    Operator(operator::Action),
    /// Make, answer, show and list offers
    #[command(subcommand)]
    Offer(offer::Offer),
    /// End, show and list jobs
    #[command(subcommand)]
    Job(job::Job),
    /// Set, show and list capacity counters
    #[command(subcommand)]
    Counter(counter::Counter),
    /// Place, end, show and list holds on capacity
    #[command(subcommand)]
    Hold(hold::Hold),
    /// Acquire, renew, release, show and list leases
    #[command(subcommand)]
    Lease(lease::Lease),
    /// List recent events
    Events(events::Events),
    /// List operators' actions, and changes to areas, fleets and the cluster
    Audit(audit::Audit),
    /// Follow events, or a courier's position, as they happen, or send events to a webhook or Kafka
    Watch(watch::Watch),
    /// Print a shell's script for completing these commands
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            #[cfg(all(feature = "loadgen", feature = "orders"))]
            Self::Demo(command) => command.run(remote),
            Self::Serve(command) => command.run(remote),
            Self::Cluster(command) => command.run(remote),
            Self::Fleet(command) => command.run(remote),
            Self::Token(command) => command.run(remote),
            Self::Store(command) => command.run(remote),
            #[cfg(feature = "orders")]
            Self::Orders(command) => command.run(remote),
            #[cfg(feature = "orders")]
            Self::Simulate(command) => command.run(remote),
            #[cfg(feature = "orders")]
            Self::Routing(command) => command.run(remote),
            Self::Areas(command) => command.run(remote),
            Self::Fences(command) => command.run(remote),
            Self::Ingest(command) => command.run(remote),
            Self::Replay(command) => command.run(remote),
            Self::Rebuild(command) => command.run(remote),
            #[cfg(feature = "loadgen")]
            Self::Load(command) => command.run(remote),
            #[cfg(feature = "loadgen")]
            Self::Bench(command) => command.run(remote),
            Self::Ping(command) => command.run(remote),
            Self::Nearby(command) => command.run(remote),
            Self::Within(command) => command.run(remote),
            Self::Counts(command) => command.run(remote),
            Self::Tags(command) => command.run(remote),
            Self::Courier(command) => command.run(remote),
            Self::Queue(command) => command.run(remote),
            Self::ReserveNext(command) => command.run(remote),
            Self::Place(command) => command.run(remote),
            Self::History(command) => command.run(remote),
            Self::Operator(command) => command.run(remote),
            Self::Offer(command) => command.run(remote),
            Self::Job(command) => command.run(remote),
            Self::Counter(command) => command.run(remote),
            Self::Hold(command) => command.run(remote),
            Self::Lease(command) => command.run(remote),
            Self::Events(command) => command.run(remote),
            Self::Audit(command) => command.run(remote),
            Self::Watch(command) => command.run(remote),
            Self::Completions(command) => command.run(),
        }
    }
}
