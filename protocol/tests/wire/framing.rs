use hexrank_protocol::wire::{
    FrameReader, FrameWriter, Hello, MAX_FRAME_LEN, WireError, read_handshake,
};
use hexrank_protocol::{
    Code, Id, Keyed, Nearby, Ping, PingRefusal, PingResult, Position, Reply, Request, SetCounter,
    Timestamp,
};

use crate::unhex;

fn decode(body: &str) -> Result<Request, Box<Reply>> {
    let body = unhex(body);
    let header = |len: usize| [&(len as u32 + 8).to_le_bytes()[..], &[0; 8]].concat();
    let frame = [header(body.len() + 12), header(body.len()), body].concat();
    FrameReader::default().next_item(&mut &frame[..]).unwrap().unwrap().request()
}

#[test]
fn items_come_out_whole_however_the_bytes_arrive() {
    let requests: Vec<Request> =
        (0..5).map(|n| Ping::new(n, Timestamp::from_unix_ms(n as i64)).into()).collect();
    let (mut writer, mut stream) = (FrameWriter::default(), Vec::new());
    for (request_id, request) in (1..).zip(&requests) {
        writer.push(request_id, request_id, request).unwrap();
        if request_id % 3 != 1 {
            stream.extend(writer.unsent());
            writer.mark_sent(writer.unsent_len());
        }
    }
    for piece_len in 1..=stream.len() {
        let (mut reader, mut buffer, mut read) = (FrameReader::default(), Vec::new(), Vec::new());
        for piece in stream.chunks(piece_len) {
            buffer.extend(piece);
            let mut rest = &buffer[..];
            while let Some(item) = reader.next_item(&mut rest).unwrap() {
                read.push(((item.request_id, item.confirmed), item.request().unwrap()));
            }
            buffer = rest.to_vec();
        }
        let numbers = [(1, 1), (2, 1), (3, 3), (4, 4), (5, 4)];
        assert_eq!(read, numbers.into_iter().zip(requests.clone()).collect::<Vec<_>>());
    }
}

#[test]
fn wrong_lengths_are_refused_as_soon_as_they_are_seen() {
    for (bytes, error) in [
        ("01 00 00 04", WireError::FrameTooLong),
        ("07 00 00 00", WireError::BadLength),
        (
            "14 00 00 00 00 00 00 00 00 00 00 00  09 00 00 00 00 00 00 00 00 00 00 00",
            WireError::BadLength,
        ),
    ] {
        assert_eq!(FrameReader::default().next_item(&mut &unhex(bytes)[..]).err(), Some(error));
    }
}

#[test]
fn an_unreadable_item_gets_a_reply_of_its_kind() {
    let refused = |cause| Err(Box::new(PingResult::Refused { cause }.into()));
    let rest = "00 00 00 00 00 00 00 00 00 00 00 00 00";
    assert!(decode(&format!("00 01 61 {rest}")).is_ok());
    for id in ["00".to_owned(), "01 ff".to_owned(), format!("41 {}", "61".repeat(65))] {
        assert_eq!(decode(&format!("00 {id} {rest}")), refused(PingRefusal::BadId));
    }
    assert_eq!(decode(&format!("00 01 61 {rest} 00")), refused(PingRefusal::Malformed));
    for body in ["", "09", "01 ff", "02 00 04 ff ff ff ff"] {
        assert!(
            matches!(*decode(body).unwrap_err(), Reply::Refused(refusal) if refusal.code == Code::Invalid)
        );
    }
}

#[test]
fn what_cannot_be_sent_leaves_the_frame_as_it_was() {
    let mut writer = FrameWriter::default();
    let ping = Request::from(Ping::new(1, Timestamp::from_unix_ms(0)).at(f64::NAN, 0.0));
    writer.push(1, 1, &ping).unwrap();
    let len = writer.unsent_len();
    let search = Request::from(
        Nearby::builder().position(Position::new(0.0, 0.0)).radius_m(f64::NAN).build(),
    );
    assert_eq!(writer.push(1, 2, &search).unwrap_err().code, Code::Invalid);
    let command = SetCounter::builder().counter_id(Id::from(1)).limit(1).build();
    let huge = Request::from(Keyed::new("k".repeat(MAX_FRAME_LEN), command));
    assert_eq!(writer.push(1, 3, &huge).unwrap_err().code, Code::TooLarge);
    assert_eq!(writer.unsent_len(), len);
}

#[test]
fn a_handshake_may_grow_and_must_be_hexranks() {
    let later =
        unhex(&format!("48 58 52 4b 18 00  02 00 09 00 {} 00 00 aa bb  77", "00".repeat(16)));
    let mut rest = &later[..];
    assert_eq!(read_handshake::<Hello>(&mut &later[..later.len() - 2]), Ok(None));
    assert_eq!(read_handshake::<Hello>(&mut rest).unwrap().unwrap().welcome().version, 0);
    assert_eq!(rest, [0x77]);
    assert_eq!(read_handshake::<Hello>(&mut &b"G"[..]), Err(WireError::NotHexrank));
}
