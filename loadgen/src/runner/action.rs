//! One operation of a load, and what counts as its outcome.

use std::hash::{BuildHasher, RandomState};

use hexrank_client::{Client, Code, Id, MakeOffer, Ping, PingResult, Position};

use crate::report::Outcome;

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Ping(Ping),
    Churn(Ping),
    ReadQueue(Id),
    ReadPlace(Id),
    Search(Position),
    Offer { courier_id: Id, job_id: Id },
    Accept { offer_id: u64, job_id: Id },
    Complete(Id),
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ping(_) => "ping",
            Self::Churn(_) => "join or leave",
            Self::ReadQueue(_) => "queue read",
            Self::ReadPlace(_) => "place read",
            Self::Search(_) => "search",
            Self::Offer { .. } => "offer",
            Self::Accept { .. } => "accept",
            Self::Complete(_) => "complete",
        }
    }

    pub fn connection_hash(&self, hasher: &RandomState) -> u64 {
        match self {
            Self::Ping(ping) | Self::Churn(ping) => hasher.hash_one(&ping.courier_id),
            Self::ReadQueue(id) | Self::ReadPlace(id) | Self::Complete(id) => hasher.hash_one(id),
            Self::Offer { job_id, .. } | Self::Accept { job_id, .. } => hasher.hash_one(job_id),
            Self::Search(position) => position.lat.to_bits(),
        }
    }

    /// Performs the operation, and returns its outcome and the operation that must follow it, if
    /// any.
    pub async fn perform(self, client: &Client) -> (Outcome, Option<Self>) {
        let performed = match self {
            Self::Ping(ping) | Self::Churn(ping) => match client.ping(ping).await {
                Ok(PingResult::Applied { .. }) => Ok(None),
                Ok(PingResult::Stale | PingResult::Duplicate) => return (Outcome::NoEffect, None),
                Ok(PingResult::Refused { cause }) => {
                    return (Outcome::Failed(format!("refused as {cause}")), None);
                }
                Ok(_) => return (Outcome::Failed("shed as busy".to_owned()), None),
                Err(error) => Err(error),
            },
            Self::ReadQueue(area_id) => client.queue(area_id, 20).await.map(|_| None),
            Self::ReadPlace(courier_id) => client.place(courier_id).await.map(|_| None),
            Self::Search(position) => client.nearby(position, 2000.0, 10).await.map(|_| None),
            Self::Offer { courier_id, job_id } => {
                let offer =
                    MakeOffer::builder().courier_id(courier_id).jobs([job_id.clone()]).build();
                client
                    .call(offer)
                    .await
                    .map(|offer| Some(Self::Accept { offer_id: offer.offer_id, job_id }))
            }
            Self::Accept { offer_id, job_id } => {
                client.accept(offer_id).await.map(|_| Some(Self::Complete(job_id)))
            }
            Self::Complete(job_id) => client.complete(job_id).await.map(|_| None),
        };
        match performed {
            Ok(follow_up) => (Outcome::Done, follow_up),
            Err(error) if matches!(error.code(), Some(Code::CourierHasOffer | Code::NoRoom)) => {
                (Outcome::NoEffect, None)
            }
            Err(error) => (Outcome::Failed(error.to_string()), None),
        }
    }
}
