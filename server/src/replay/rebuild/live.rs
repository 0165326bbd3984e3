//! Reading the server whose queue is rebuilt.

use hexrank_protocol::{
    Area, Code, Event, ExportQueue, Fleet, FleetSettings, GetArea, GetFleet, Id, ListAreas,
    ListFleets, Member, Operation, Page, Refusal, Reply, Request,
};

use crate::input::InputError;

const PAGE_LEN: u32 = 10_000;

/// The server whose queue is rebuilt.
pub trait LiveServer {
    /// Performs a request. A refusal is an `Ok`.
    fn perform(&mut self, request: Request) -> std::io::Result<Reply>;
}

/// Why a rebuild has stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RebuildError {
    /// The server has refused a request.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The server did not answer.
    #[error(transparent)]
    Unanswered(#[from] std::io::Error),
    /// A change of the policy is wrong.
    #[error(transparent)]
    Policy(#[from] InputError),
    /// The files have no ping to go by.
    #[error("the files have no ping that could be applied")]
    NoPings,
}

pub type Result<T> = std::result::Result<T, RebuildError>;

/// A queue and then its waitlist, as of one version.
pub struct LiveQueue {
    pub version: u64,
    pub members: Vec<Member>,
}

impl dyn LiveServer + '_ {
    pub(super) fn call<O: Operation>(&mut self, operation: O) -> Result<O::Output> {
        self.perform(operation.into())?.try_into().map_err(|other| match other {
            Reply::Refused(refusal) => refusal.into(),
            _ => std::io::Error::other("the server has given a reply of the wrong kind").into(),
        })
    }

    /// Returns `None` if the server does not know the courier that the query is about.
    pub(super) fn find<O: Operation>(&mut self, query: O) -> Result<Option<O::Output>> {
        match self.call(query) {
            Err(RebuildError::Refused(refusal)) if refusal.code == Code::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// A caller who names no fleet is in the only one that it can see, or else in the default one.
    pub(super) fn settings(&mut self, named: Option<Id>) -> Result<FleetSettings> {
        let name = match (named, &self.call(ListFleets::builder().limit(2).build())?.items[..]) {
            (Some(name), _) => name,
            (None, [only]) => only.name.clone(),
            (None, _) => Id::new(Fleet::DEFAULT).expect("it is short"),
        };
        let fleet = self.call(GetFleet::builder().name(name).build())?;
        Ok(*fleet.in_effect.unwrap_or(fleet.settings))
    }

    pub(super) fn areas(&mut self) -> Result<Vec<Area>> {
        let (mut areas, mut after) = (Vec::new(), None);
        loop {
            let page =
                self.call(ListAreas::builder().maybe_after(after).limit(PAGE_LEN).build())?;
            for summary in page.items {
                areas.extend(self.find(GetArea::builder().area_id(summary.area_id).build())?);
            }
            after = page.next;
            if after.is_none() {
                return Ok(areas);
            }
        }
    }

    pub(super) fn queue(&mut self, area_id: &Id) -> Result<LiveQueue> {
        let export = || ExportQueue::builder().area_id(area_id).limit(PAGE_LEN);
        let first = self.call(export().build())?;
        let (version, length, mut members) =
            (first.queue_version, first.queue_length, first.couriers);
        while members.len() < (length + first.waitlist_length) as usize {
            let read = members.len() as u32;
            let (waitlist, offset) =
                read.checked_sub(length).map_or((false, read), |offset| (true, offset));
            members.extend(
                self.call(
                    export().queue_version(version).waitlist(waitlist).offset(offset).build(),
                )?
                .couriers,
            );
        }
        Ok(LiveQueue { version, members })
    }

    /// Reads a history, given the query for a page of this length.
    pub(super) fn history<O: Operation<Output = Page<Event>>>(
        &mut self,
        query: impl FnOnce(u32) -> O,
    ) -> Result<Vec<Event>> {
        Ok(self.find(query(PAGE_LEN))?.map(|page| page.items).unwrap_or_default())
    }
}
