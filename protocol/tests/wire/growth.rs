//! What a later release may add, as this release and protocol 1 see it.

use borsh::BorshDeserialize;
use hexrank_protocol::codec::{self, Codec, DecodeError, Decoder};
use hexrank_protocol::wire::{FrameReader, FrameWriter, Hello, Item, Version};
use hexrank_protocol::{
    Actor, ClusterOperation, Code, Command, Event, EventBatch, EventKind, Id, ListEvents, Outline,
    Ping, PingRefusal, PingResult, Place, PlaceState, Query, Reason, Refusal, Region, Reply,
    Request, Timestamp,
};

use crate::unhex;

/// A struct and an enum as two releases define them.
mod earlier {
    use super::Codec;

    #[derive(Debug, PartialEq, Codec)]
    pub struct Trip {
        pub seats: u8,
        pub vehicle: Vehicle,
        #[codec(tag = 2)]
        pub tip: u32,
    }

    #[derive(Debug, PartialEq, Codec)]
    #[repr(u8)]
    pub enum Vehicle {
        Car {
            doors: u8,
        } = 0,
        #[codec(unknown)]
        Unknown = 255,
    }
}

mod later {
    use super::Codec;

    #[derive(Debug, PartialEq, Codec)]
    pub struct Trip {
        pub seats: u8,
        pub vehicle: Vehicle,
        #[codec(tag = 1)]
        pub note: Option<String>,
        #[codec(tag = 2)]
        pub tip: u32,
    }

    #[derive(Debug, PartialEq, Codec)]
    #[repr(u8)]
    pub enum Vehicle {
        Car {
            doors: u8,
        } = 0,
        #[codec(added)]
        Boat {
            name: String,
        } = 1,
    }
}

#[test]
fn two_releases_agree_on_the_bytes_while_nothing_added_is_used() {
    let old = earlier::Trip { seats: 4, vehicle: earlier::Vehicle::Car { doors: 5 }, tip: 0 };
    let new =
        later::Trip { seats: 4, vehicle: later::Vehicle::Car { doors: 5 }, note: None, tip: 0 };
    assert_eq!(codec::to_vec(&old), unhex("04  00 05 00  00"));
    assert_eq!(codec::to_vec(&new), codec::to_vec(&old));
    assert!(!new.has_additions());
    assert_eq!(Decoder::strict(&codec::to_vec(&old)).read_whole(), Ok(new));
}

#[test]
fn only_a_lenient_reader_passes_over_an_added_field_or_variant() {
    let vehicle = later::Vehicle::Boat { name: "b".to_owned() };
    let mut trip = later::Trip { seats: 4, vehicle, note: Some("n".to_owned()), tip: 7 };
    let bytes = codec::to_vec(&trip);
    let expected =
        "04  01 06000000 01000000 62 00  01 06000000 01 01000000 6e  02 04000000 07000000  00";
    assert_eq!(bytes, unhex(expected));
    assert_eq!(Decoder::strict(&bytes).read_whole().as_ref(), Ok(&trip));

    let known = earlier::Trip { seats: 4, vehicle: earlier::Vehicle::Unknown, tip: 7 };
    assert_eq!(Decoder::lenient(&bytes).read_whole(), Ok(known));
    let strictly = |bytes: &[u8]| Decoder::strict(bytes).read_whole::<earlier::Trip>();
    assert_eq!(strictly(&bytes), Err(DecodeError::UnknownCode("Vehicle", 1)));
    trip.vehicle = later::Vehicle::Car { doors: 5 };
    assert!(trip.has_additions());
    assert_eq!(strictly(&codec::to_vec(&trip)), Err(DecodeError::UnknownTag("Trip", 1)));
}

#[test]
fn tags_that_repeat_or_fall_and_lengths_that_are_wrong_are_refused() {
    for tagged in [
        "02 04000000 07000000  02 04000000 07000000",
        "09 00000000  02 04000000 07000000",
        "02 05000000 07000000 00",
        "02 03000000 07000000",
        "09 ffffffff",
    ] {
        let bytes = unhex(&format!("04 00 05 00 {tagged} 00"));
        assert!(Decoder::lenient(&bytes).read_whole::<earlier::Trip>().is_err(), "{tagged}");
    }
}

fn with_item<T>(body: &[u8], read: impl FnOnce(Item<'_>) -> T) -> T {
    let header = |len: usize| [&(len as u32 + 8).to_le_bytes()[..], &[0; 8]].concat();
    let frame = [&header(body.len() + 12), &header(body.len()), body].concat();
    read(FrameReader::default().next_item(&mut &frame[..]).unwrap().unwrap())
}

/// The bytes of a value that ends in a struct, with one more field in that struct.
fn with_unknown_field(value: &impl Codec) -> Vec<u8> {
    let bytes = codec::to_vec(value);
    [&bytes[..bytes.len() - 1], &unhex("c8 02000000 beef  00")].concat()
}

#[test]
fn a_server_refuses_a_field_that_it_does_not_know() {
    let refusal = |request: Request| {
        *with_item(&with_unknown_field(&request), |item| item.read_request(Version::V2))
            .unwrap_err()
    };
    let ping = Ping::new(1, Timestamp::from_unix_ms(0));
    assert_eq!(refusal(ping.into()), PingResult::Refused { cause: PingRefusal::Malformed }.into());
    let message =
        "cannot read the request: ListEvents has no field with the tag 200 in this release";
    assert_eq!(refusal(ListEvents::default().into()), Refusal::new(Code::Invalid, message).into());
}

#[test]
fn a_client_reads_a_reply_or_a_refusal_that_it_does_not_know() {
    let read = |bytes: &[u8]| with_item(bytes, |item| item.read_reply(Version::V2)).unwrap();
    assert_eq!(read(&unhex("c8 02000000 beef")), Reply::Unknown);
    assert_eq!(read(&unhex("00 c8 02000000 6e6f 00 00")), Refusal::new(Code::Unknown, "no").into());
    let cause = PingRefusal::Unknown;
    assert_eq!(read(&unhex("01 03 c8 00")), PingResult::Refused { cause }.into());
    let applied = Reply::from(PingResult::Applied { late: true });
    assert_eq!(read(&with_unknown_field(&applied)), applied);
}

fn event(seq: u64, kind: EventKind, reason: Reason, by: Actor) -> Event {
    Event::builder()
        .seq(seq)
        .at(Timestamp::from_unix_ms(0))
        .kind(kind)
        .reason(reason)
        .by(by)
        .build()
}

/// The `Unknown` variants stand for added ones here, since protocol 1 lacks those just the same.
#[test]
fn protocol_1_leaves_out_or_maps_what_it_cannot_express() {
    let in_version_1 = |reply: Reply| {
        let mut writer = FrameWriter::default();
        writer.push_reply(Version::V1, 1, &reply).unwrap();
        FrameReader::default().next_item(&mut writer.unsent()).unwrap().unwrap().reply().unwrap()
    };
    let batch =
        |events| Reply::from(EventBatch::builder().events(events).missed(0).cursor(3).build());
    let original = event(3, EventKind::Left, Reason::Expired, Actor::Server);
    let added_kind = event(1, EventKind::Unknown, Reason::Created, Actor::Server);
    assert_eq!(
        in_version_1(batch(vec![
            added_kind.clone(),
            event(2, EventKind::Left, Reason::Unknown, Actor::Unknown),
            original.clone(),
        ])),
        batch(vec![event(2, EventKind::Left, Reason::Changed, Actor::Caller), original])
    );

    let place = || Place::builder().courier_id(Id::from(1)).state(PlaceState::NotQueued);
    let departed = place().last_departure(Box::new(added_kind)).build();
    assert_eq!(in_version_1(departed.into()), place().build().into());
    let refusal = |code| Reply::from(Refusal::new(code, "why"));
    assert_eq!(in_version_1(refusal(Code::Unknown).aged(1)), refusal(Code::Invalid).aged(1));
    let refused = |cause| Reply::from(PingResult::Refused { cause });
    assert_eq!(in_version_1(refused(PingRefusal::Unknown)), refused(PingRefusal::Malformed));
}

#[test]
fn a_page_of_events_for_protocol_1_is_filled_with_the_kinds_that_it_has() {
    let bytes = borsh::to_vec(&Request::from(ListEvents::default())).unwrap();
    let request = with_item(&bytes, |item| item.read_request(Version::V1)).unwrap();
    let Request::Query(Query::ListEvents(ListEvents { kinds, .. })) = request else { panic!() };
    assert_eq!((kinds.len(), kinds[0], kinds[15]), (16, EventKind::Courier, EventKind::Forfeited));
}

#[test]
fn a_client_does_not_drop_an_added_field_to_suit_a_server_of_protocol_1() {
    let (mut writer, request) =
        (FrameWriter::default(), ListEvents::builder().kinds([EventKind::Left]).build().into());
    assert_eq!(writer.push_request(Version::V1, 1, 1, &request).unwrap_err().code, Code::Invalid);
    assert_eq!(writer.unsent_len(), 0);
    writer.push_request(Version::V2, 1, 1, &request).unwrap();
}

/// This fails if a new variant is not marked `#[codec(added)]`.
#[test]
fn protocol_1_has_only_the_codes_that_it_was_released_with() {
    fn codes<T: BorshDeserialize>() -> usize {
        let is_unknown =
            |error: std::io::Error| error.to_string().starts_with("Unexpected variant tag");
        (0..=u8::MAX)
            .filter(|code| !borsh::from_slice::<T>(&[*code]).is_err_and(is_unknown))
            .count()
    }
    let operations =
        [codes::<Request>(), codes::<Query>(), codes::<Command>(), codes::<ClusterOperation>()];
    assert_eq!(operations, [5, 26, 33, 4]);
    assert_eq!([codes::<Reply>(), codes::<PingResult>(), codes::<Actor>()], [33, 5, 4]);
    assert_eq!([codes::<Outline>(), codes::<Region>()], [3, 3]);
    let names = [codes::<EventKind>(), codes::<Reason>(), codes::<Code>(), codes::<PingRefusal>()];
    assert_eq!(names, [16, 35, 30, 7]);
}

#[test]
fn a_reply_that_is_nested_without_end_is_refused() {
    let aged = unhex("1f 0000000000000000").repeat(100_000);
    let error = with_item(&aged, |item| item.read_reply(Version::V2)).unwrap_err();
    assert_eq!(error.to_string(), "it is nested too deeply");
}

#[test]
fn the_newest_shared_version_is_agreed() {
    for (min, max, agreed) in
        [(1, 1, 1), (1, 2, 2), (2, 2, 2), (1, 9, 2), (3, 9, 0), (0, 0, 0), (2, 1, 0)]
    {
        let mut hello = Hello::new(0);
        (hello.min_version, hello.max_version) = (min, max);
        assert_eq!(hello.welcome_among(Version::ALL).version, agreed, "{min} to {max}");
    }
}
