//! Reads `docs/protocol.md` as a client in another language would: by its definitions alone.

use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::wire::{FrameWriter, Hello, Welcome};
use hexrank_protocol::{
    self as protocol, BaseStatus, Code, Counter, Id, Ping, PingResult, Refusal, Reply, Request,
    SetCounter, Timestamp,
};

use crate::golden::{reply, request};
use crate::{unhex, vectors};

const PAGE: &str = include_str!("../../../docs/protocol.md");

fn blocks(label: &str) -> impl Iterator<Item = &'static str> {
    PAGE.split("```").filter_map(move |block| block.strip_prefix(label)?.strip_prefix('\n'))
}

/// Each type's definition, with those of the operations made from their tables.
fn definitions() -> BTreeMap<String, String> {
    let lines = blocks("types").collect::<String>().replace("\n    ", " ");
    let pairs = lines.lines().map(|line| line.split_once(" = ").unwrap());
    let mut all: BTreeMap<_, _> =
        pairs.map(|(name, body)| (name.to_owned(), body.to_owned())).collect();
    for class in ["Query", "Command", "Steering"] {
        let section = PAGE.split(&format!("### {class}\n\n")).nth(1).unwrap();
        let rows = section.lines().skip(2).take_while(|line| !line.is_empty());
        let variant = |row: &str| {
            let cells: Vec<&str> =
                row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
            format!("{} {name}({name})", cells[1], name = cells[2])
        };
        all.insert(class.to_owned(), rows.map(variant).collect::<Vec<_>>().join(" | "));
    }
    all
}

struct Reader<'a> {
    definitions: &'a BTreeMap<String, String>,
    bytes: &'a [u8],
    /// The names of the fields and variants met, in order.
    names: Vec<String>,
    variants_met: &'a mut BTreeSet<String>,
}

impl Reader<'_> {
    fn number(&mut self, len: usize) -> usize {
        let bytes = self.bytes.split_off(..len).unwrap();
        bytes.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte))
    }

    fn skip(&mut self, len: usize) {
        self.bytes.split_off(..len).unwrap();
    }

    fn repeat(&mut self, count_len: usize, kind: &str) {
        (0..self.number(count_len)).for_each(|_| self.read(kind));
    }

    fn read(&mut self, kind: &str) {
        let within = |open, close| kind.strip_prefix(open)?.strip_suffix(close);
        match kind {
            "u8" | "bool" => self.skip(1),
            "u32" | "i32" => self.skip(4),
            "u64" | "i64" | "f64" | "time" | "millis" => self.skip(8),
            "{}" => {}
            "id" => self.repeat(1, "u8"),
            "text" => self.repeat(4, "u8"),
            "Ring" => (0..self.number(4)).for_each(|_| self.skip(16)),
            "Amounts" => {
                (0..self.number(4)).for_each(|_| ["id", "u64"].iter().for_each(|it| self.read(it)))
            }
            _ if kind.starts_with("0 ") => self.choose(kind),
            _ if let Some(inner) = within("", "?") => self.repeat(1, inner),
            _ if let Some(inner) = within("[", "]") => self.repeat(4, inner),
            _ if let Some(item) = within("Page<", ">") => {
                self.read(&self.definitions["Page<T>"].replace("[T]", &format!("[{item}]")))
            }
            _ if let Some(fields) = within("{ ", " }") => {
                for (name, kind) in fields.split(", ").map(|field| field.split_once(": ").unwrap())
                {
                    self.names.push(name.to_owned());
                    self.read(kind);
                }
            }
            _ => self.read(&self.definitions[kind]),
        }
    }

    fn choose(&mut self, variants: &str) {
        let code = format!("{} ", self.number(1));
        let variant = variants.split(" | ").find_map(|it| it.strip_prefix(&code)).unwrap();
        self.variants_met.insert(variant.to_owned());
        let (name, holds) = variant.split_at(variant.find([' ', '(']).unwrap_or(variant.len()));
        self.names.push(name.to_owned());
        if !holds.is_empty() {
            self.read(holds.trim_matches([' ', '(', ')']));
        }
    }
}

#[test]
fn the_definitions_decode_every_golden_vector() {
    let (definitions, mut variants_met) = (definitions(), BTreeSet::new());
    for (name, json, bytes) in vectors() {
        let (kind, value) = match request(name, json) {
            Some(request) => ("Request", format!("{request:?}")),
            None => ("Reply", format!("{:?}", reply(name, json))),
        };
        let mut reader = Reader {
            definitions: &definitions,
            bytes: &bytes,
            names: Vec::new(),
            variants_met: &mut variants_met,
        };
        reader.read(kind);
        assert!(reader.bytes.is_empty(), "{name} has bytes left over");
        let mut in_rust = value.split(|it: char| !it.is_alphanumeric() && it != '_');
        for expected in reader
            .names
            .iter()
            .filter(|it| !["key", "command", "max_staleness", "query"].contains(&it.as_str()))
        {
            assert!(
                in_rust.any(|word| word == expected),
                "{expected} is missing or misplaced in {value}"
            );
        }
    }
    for variant in ["Query", "Command", "Steering", "Reply"]
        .iter()
        .flat_map(|class| definitions[*class].split(" | "))
    {
        assert!(
            variants_met.contains(variant.split_once(' ').unwrap().1),
            "no vector for {variant}"
        );
    }
}

#[test]
fn every_name_has_its_specified_code() {
    let definitions = definitions();
    macro_rules! check {
        ($($kind:ident)*) => {$(
            let known = (0..=u8::MAX).filter_map(|code| Some(format!("{code} {:?}", borsh::from_slice::<protocol::$kind>(&[code]).ok()?)));
            assert_eq!(known.collect::<Vec<_>>().join(" | "), definitions[stringify!($kind)]);
        )*};
    }
    check!(PingRefusal BaseStatus Status AreaStatus OnMiss MemberState PlaceState OfferState JobState HoldState EventKind Reason NodeRole Code);
}

#[test]
fn the_worked_examples_are_right() {
    // The remarks start in column 52.
    let example = |label| {
        blocks(label).flat_map(str::lines).flat_map(|line| unhex(&line[..52])).collect::<Vec<u8>>()
    };
    let mut hello = Hello::new(7);
    hello.token = protocol::Token::new("key").ok();
    let refusal = Welcome::refusing(Refusal::new(Code::Unauthenticated, "no"));
    assert_eq!(FrameWriter::after_handshake(&hello).unsent(), example("hello"));
    assert_eq!(FrameWriter::after_handshake(&hello.welcome()).unsent(), example("welcome"));
    assert_eq!(FrameWriter::after_handshake(&refusal).unsent(), example("refusal"));

    let (mut requests, mut replies) = (FrameWriter::default(), FrameWriter::default());
    let (courier, vans) = (Id::new("c1").unwrap(), Id::new("vans").unwrap());
    let ping = Ping::new(courier, Timestamp::from_unix_ms(1_700_000_000_000))
        .at(37.5, -122.25)
        .status(BaseStatus::OnTrip);
    requests.push(1, 1, &Request::from(ping)).unwrap();
    requests
        .push(1, 2, &Request::from(SetCounter::builder().counter_id(&vans).limit(3).build()))
        .unwrap();
    assert_eq!(requests.unsent(), example("requests"));
    let counter = Counter::builder().counter_id(vans).limit(3).used(0).held(0).confirmed(0).build();
    replies.push(0, 1, &Reply::from(PingResult::Applied { late: false })).unwrap();
    replies.push(0, 2, &Reply::from(counter)).unwrap();
    assert_eq!(replies.unsent(), example("replies"));
}
