//! This release's client, served by a stand-in for a later release that has added to protocol 2.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use futures_util::{StreamExt, TryStreamExt};
use hexrank_client::codec::{self, Codec};
use hexrank_client::wire::{FrameReader, FrameWriter, Hello, Version, read_handshake};
use hexrank_client::{
    Actor, Client, Error, Event, EventFilter, EventKind, GetExpiry, Id, ListEvents, Notice, Query,
    Reason, Request, Timestamp,
};

use crate::id;

/// An event as the later release has it. The kind and the reason are its own codes.
#[derive(Codec)]
struct LaterEvent {
    seq: u64,
    at: Timestamp,
    kind: u8,
    reason: u8,
    by: LaterActor,
    courier_id: Option<Id>,
    area_id: Option<Id>,
    offer_id: Option<u64>,
    jobs: Vec<Id>,
    name: Option<Id>,
    status: Option<u8>,
    version: Option<u64>,
    position: Option<u32>,
    joined_at: Option<Timestamp>,
    #[codec(tag = 200)]
    weather: String,
}

#[derive(Codec)]
#[repr(u8)]
enum LaterActor {
    Server = 0,
    #[codec(added)]
    Robot {
        name: Id,
    } = 200,
}

#[derive(Codec)]
#[repr(u8)]
enum LaterReply {
    Events {
        events: Vec<LaterEvent>,
        missed: u64,
        event_seq: u64,
    } = 23,
    EventBatch {
        events: Vec<LaterEvent>,
        missed: u64,
        cursor: u64,
        #[codec(tag = 200)]
        lag_ms: u64,
    } = 25,
}

const ADDED_KIND: u8 = 200;
const ADDED_REASON: u8 = 200;

/// Event 2 is of an added kind, and event 3 has an added reason and actor. All have an added field.
fn later_event(seq: u64) -> LaterEvent {
    LaterEvent {
        seq,
        at: Timestamp::from_unix_ms(0),
        kind: if seq == 2 { ADDED_KIND } else { EventKind::Courier as u8 },
        reason: if seq == 3 { ADDED_REASON } else { Reason::Created as u8 },
        by: if seq == 3 { LaterActor::Robot { name: id("r2") } } else { LaterActor::Server },
        courier_id: Some(id("ana")),
        area_id: None,
        offer_id: None,
        jobs: Vec::new(),
        name: None,
        status: None,
        version: None,
        position: None,
        joined_at: None,
        weather: "rain".to_owned(),
    }
}

fn reply_to(request: Request) -> Vec<u8> {
    match request {
        // One event at a time, so that the added kind comes in a batch of its own.
        Request::Query(Query::AwaitEvents(query)) => {
            let cursor = query.after.unwrap() + 1;
            let events = vec![later_event(cursor)];
            codec::to_vec(&LaterReply::EventBatch { events, missed: 0, cursor, lag_ms: 7 })
        }
        Request::Query(Query::ListEvents(_)) => {
            let events = (1..=3).map(later_event).collect();
            codec::to_vec(&LaterReply::Events { events, missed: 0, event_seq: 3 })
        }
        // An `Expiry` that is cut short.
        _ => vec![28],
    }
}

fn serve(mut socket: TcpStream) -> std::io::Result<()> {
    let (mut input, mut reader, mut is_greeted) = (Vec::new(), FrameReader::default(), false);
    let mut buffer = [0; 4096];
    while let len @ 1.. = socket.read(&mut buffer)? {
        input.extend(&buffer[..len]);
        let mut rest = &input[..];
        if !is_greeted && let Some(hello) = read_handshake::<Hello>(&mut rest).unwrap() {
            let welcome = hello.welcome_among(Version::V2..=Version::V2);
            socket.write_all(FrameWriter::after_handshake(&welcome).unsent())?;
            is_greeted = true;
        }
        while is_greeted && let Some(item) = reader.next_item(&mut rest).unwrap() {
            let reply = reply_to(item.read_request(Version::V2).unwrap());
            let header = |len: usize, number: u64| codec::to_vec(&(len as u32 + 8, number));
            let item_header = header(reply.len(), item.request_id);
            socket.write_all(&[header(reply.len() + 12, 0), item_header, reply].concat())?;
        }
        input = rest.to_vec();
    }
    Ok(())
}

async fn client_of_later_server() -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            std::thread::spawn(|| serve(socket));
        }
    });
    Client::connect(address).await.unwrap()
}

fn event(seq: u64, kind: EventKind, reason: Reason, by: Actor) -> Event {
    let event = Event::builder().seq(seq).at(Timestamp::from_unix_ms(0));
    event.kind(kind).reason(reason).by(by).courier_id(id("ana")).build()
}

#[tokio::test]
async fn a_subscription_passes_over_an_added_field_and_an_added_kind_of_event_and_goes_on() {
    let client = client_of_later_server().await;
    let subscription = client.subscribe(EventFilter::default(), Some(0)).await.unwrap();
    let notices: Vec<Notice> = subscription.take(3).try_collect().await.unwrap();
    let expected = [
        event(1, EventKind::Courier, Reason::Created, Actor::Server),
        event(3, EventKind::Courier, Reason::Unknown, Actor::Unknown),
        event(4, EventKind::Courier, Reason::Created, Actor::Server),
    ];
    assert_eq!(notices, expected.map(|event| Notice::Event(Box::new(event))));
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_fails_its_own_call_and_no_other() {
    let client = client_of_later_server().await;
    let (broken, listed) =
        tokio::join!(client.call(GetExpiry::default()), client.call(ListEvents::default()));
    let cause = "cannot read the server's reply: it is cut short".to_owned();
    assert_eq!(broken, Err(Error::Unknown(cause)));
    let unknown = event(2, EventKind::Unknown, Reason::Created, Actor::Server);
    assert_eq!(listed.unwrap().events[1], unknown);
}
