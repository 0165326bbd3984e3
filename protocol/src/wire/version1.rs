//! The adapter between today's requests and replies and what protocol 1 can express.
//!
//! The types' Borsh encoding leaves out added fields by itself. This module sees to the rest: it
//! leaves out events of added kinds, and maps added reasons, actors and refusals to original ones.

use crate::codec::Codec;
use crate::{
    Actor, Code, Event, EventBatch, EventKind, Events, Expiry, Fleet, Page, PingRefusal,
    PingResult, Place, Query, Reason, Refusal, Reply, Request,
};

/// For a client. A field that was silently left out could be a condition that goes unchecked.
pub(super) fn plain_request(request: &Request) -> Result<&Request, Refusal> {
    // A leader of protocol 1 has only the default fleet, and records no token.
    if let Request::Forwarded(forwarded) = request
        && forwarded.fleet.as_ref().is_none_or(|fleet| *fleet == Fleet::DEFAULT)
    {
        return plain_request(&forwarded.request);
    }
    if !request.has_additions() {
        return Ok(request);
    }
    let message =
        "the server speaks only protocol 1, which cannot express this request; upgrade it";
    Err(Refusal::new(Code::Invalid, message))
}

/// For a server.
#[inline]
pub(super) fn adapt_request(mut request: Request) -> Request {
    match &mut request {
        // A client pages by the last event that it got, so it would stay for ever before a page whose
        // events were all left out. They must not be put in the page.
        Request::Query(Query::ListEvents(query)) => {
            query.kinds = (0..=u8::MAX).map_while(|code| borsh::from_slice(&[code]).ok()).collect();
        }
        // It may take every offer in a history for a missed reservation.
        Request::Query(Query::CourierHistory(query)) => query.queues_only = true,
        _ => {}
    }
    request
}

#[cold]
pub(super) fn without_additions(reply: &Reply) -> Reply {
    let mut adapted = reply.clone();
    replace_additions(&mut adapted);
    adapted
}

fn replace_additions(reply: &mut Reply) {
    match reply {
        Reply::Refused(refusal) => adapt_refusal(refusal),
        Reply::Ping(PingResult::Refused { cause }) => replace_added(cause, PingRefusal::Malformed),
        Reply::Events(Events { events, .. })
        | Reply::EventBatch(EventBatch { events, .. })
        | Reply::EventPage(Page { items: events, .. }) => events.retain_mut(adapt_event),
        Reply::Place(Place { last_departure, .. }) => {
            last_departure.take_if(|event| !adapt_event(event));
        }
        Reply::Expiry(Expiry { by: Some(actor), .. }) => adapt_actor(actor),
        Reply::Aged(aged) => replace_additions(&mut aged.answer),
        // An added kind of reply answers only an added request, which protocol 1 cannot send.
        _ => {}
    }
}

/// An added code is never transient, so the client is right to give up. The message says why.
pub(super) fn adapt_refusal(refusal: &mut Refusal) {
    replace_added(&mut refusal.code, Code::Invalid);
}

/// Returns false if the event must be left out.
fn adapt_event(event: &mut Event) -> bool {
    let nearest_reason = match event.reason {
        Reason::TakenOver => Reason::LeftArea,
        Reason::Reinstated | Reason::Rebuilt => Reason::Manual,
        _ => Reason::Changed,
    };
    replace_added(&mut event.reason, nearest_reason);
    adapt_actor(&mut event.by);
    !EventKind::has_additions(&event.kind)
}

/// An original actor stays, even if it has added fields.
fn adapt_actor(actor: &mut Actor) {
    if borsh::object_length(actor).is_err() {
        *actor = Actor::Caller;
    }
}

fn replace_added<Name: Codec>(name: &mut Name, original: Name) {
    if name.has_additions() {
        *name = original;
    }
}
