//! Reads `docs/internals/protocol.md` as a client in another language would: by its definitions alone.

use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::codec::Decoder;
use hexrank_protocol::wire::{FrameWriter, Hello, Version, Welcome};
use hexrank_protocol::{
    self as protocol, BaseStatus, Code, Counter, Id, Ping, PingResult, Refusal, SetCounter,
    Timestamp,
};

use crate::golden::{reply, request};
use crate::{VERSIONS, unhex, vectors};

const PAGE: &str = include_str!("../../../docs/internals/protocol.md");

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
    version: Version,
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
            "{}" => self.read_fields(""),
            "id" => self.repeat(1, "u8"),
            "text" => self.repeat(4, "u8"),
            "Ring" => (0..self.number(4)).for_each(|_| self.skip(16)),
            "Amounts" => (0..self.number(4))
                .for_each(|_| ["id", "u64"].iter().for_each(|part| self.read(part))),
            _ if let Some(value) = within("Map<", ">") => (0..self.number(4))
                .for_each(|_| ["id", value].iter().for_each(|part| self.read(part))),
            _ if kind.starts_with("0 ") => self.choose(kind),
            _ if let Some(inner) = within("", "?") => self.repeat(1, inner),
            _ if let Some(inner) = within("[", "]") => self.repeat(4, inner),
            _ if let Some(item) = within("Page<", ">") => {
                self.read(&self.definitions["Page<T>"].replace("[T]", &format!("[{item}]")))
            }
            _ if let Some(fields) = within("{ ", " }") => self.read_fields(fields),
            _ if let Some(parts) = within("(", ")") => {
                parts.split(", ").for_each(|part| self.read(part))
            }
            _ => self.read(&self.definitions[kind]),
        }
    }

    fn read_fields(&mut self, fields: &str) {
        for (name, kind) in fields.split(", ").filter_map(|field| field.split_once(": ")) {
            match name.strip_prefix('#').and_then(|tagged| tagged.split_once(' ')) {
                None => {
                    self.names.push(name.to_owned());
                    self.read(kind);
                }
                Some((tag, name))
                    if self.version == Version::V2 && self.bytes[0].to_string() == tag =>
                {
                    self.skip(1);
                    self.names.push(name.to_owned());
                    self.read_with_length(kind);
                }
                Some(_) => {}
            }
        }
        if self.version == Version::V2 {
            assert_eq!(self.number(1), 0, "{fields} does not end");
        }
    }

    fn read_with_length(&mut self, kind: &str) {
        let len = self.number(4);
        let left_afterwards = self.bytes.len() - len;
        self.read(kind);
        assert_eq!(self.bytes.len(), left_afterwards);
    }

    fn choose(&mut self, variants: &str) {
        let code = self.number(1).to_string();
        let mut coded = variants.split(" | ").map(|variant| variant.split_once(' ').unwrap());
        let (marked, variant) = coded.find(|(own, _)| own.trim_end_matches('+') == code).unwrap();
        self.variants_met.insert(variant.to_owned());
        let (name, holds) = variant.split_at(variant.find([' ', '(']).unwrap_or(variant.len()));
        self.names.push(name.to_owned());
        match holds.trim_start() {
            "" if marked.ends_with('+') && variants.contains(['(', '{']) => {
                assert_eq!(self.number(4), 0)
            }
            "" => {}
            holds if marked.ends_with('+') => self.read_with_length(holds),
            holds => self.read(holds),
        }
    }
}

/// The variants of a definition that the version has, each as its code and the rest.
fn variants_in(version: Version, definition: &str) -> impl Iterator<Item = (&str, &str)> {
    let variants = definition.split(" | ").map(|variant| variant.split_once(' ').unwrap());
    let known = variants.filter(move |(code, _)| version == Version::V2 || !code.ends_with('+'));
    known.map(|(code, variant)| (code.trim_end_matches('+'), variant))
}

#[test]
fn the_definitions_decode_every_golden_vector() {
    VERSIONS.into_iter().for_each(decode_every_golden_vector);
}

fn decode_every_golden_vector(version: Version) {
    let (definitions, mut variants_met) = (definitions(), BTreeSet::new());
    for (name, json, bytes) in vectors(version) {
        let (kind, value) = match request(name, json) {
            Some(request) => ("Request", format!("{request:?}")),
            None => ("Reply", format!("{:?}", reply(name, json))),
        };
        let mut reader = Reader {
            definitions: &definitions,
            version,
            bytes: &bytes,
            names: Vec::new(),
            variants_met: &mut variants_met,
        };
        reader.read(kind);
        assert!(reader.bytes.is_empty(), "{name} has bytes left over");
        let mut in_rust = value.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        for expected in &reader.names {
            assert!(
                in_rust.any(|word| word == expected),
                "{expected} is missing or misplaced in {value}"
            );
        }
    }
    for class in ["Query", "Command", "Steering", "Reply"] {
        for (_, variant) in variants_in(version, &definitions[class]) {
            assert!(
                variants_met.contains(variant),
                "{variant} needs a vector of {version:?} in protocol/tests/"
            );
        }
    }
}

#[test]
fn every_name_has_its_specified_code() {
    let definitions = definitions();
    macro_rules! check {
        ($($kind:ident)*) => {$(
            for version in VERSIONS {
                let decode = |code| match version {
                    Version::V1 => borsh::from_slice::<protocol::$kind>(&[code]).ok(),
                    _ => Decoder::strict(&[code]).read_whole().ok(),
                };
                let known = (0..=u8::MAX).filter_map(|code| Some(format!("{code} {:?}", decode(code)?)));
                let specified = variants_in(version, &definitions[stringify!($kind)]);
                let specified = specified.map(|(code, name)| format!("{code} {name}"));
                assert_eq!(Vec::from_iter(known), Vec::from_iter(specified));
            }
        )*};
    }
    let causes = (0..=u8::MAX).filter_map(|code| {
        Some(format!("{code} {:?}", Decoder::strict(&[code]).read_whole::<protocol::Cause>().ok()?))
    });
    assert_eq!(Vec::from_iter(causes).join(" | "), definitions["Cause"]);
    check!(PingRefusal BaseStatus Status AreaStatus OnMiss MemberState PlaceState OfferState JobState HoldState EventKind Reason NodeRole Code);
}

#[test]
fn the_worked_examples_are_right() {
    // The remarks start in column 52.
    let example = |label: &str| {
        blocks(label).flat_map(str::lines).flat_map(|line| unhex(&line[..52])).collect::<Vec<u8>>()
    };
    let mut hello = Hello::offering(Version::ALL, 7);
    hello.token = protocol::Token::new("key").ok();
    let refusal = Welcome::refusing(Refusal::new(Code::Unauthenticated, "no"));
    assert_eq!(FrameWriter::after_handshake(&hello).unsent(), example("hello"));
    assert_eq!(
        FrameWriter::after_handshake(&hello.welcome_among(Version::ALL)).unsent(),
        example("welcome")
    );
    assert_eq!(FrameWriter::after_handshake(&refusal).unsent(), example("refusal"));

    let (courier, vans) = (Id::new("c1").unwrap(), Id::new("vans").unwrap());
    let ping = Ping::new(courier, Timestamp::from_unix_ms(1_700_000_000_000))
        .at(37.5, -122.25)
        .status(BaseStatus::OnTrip);
    let set_counter = SetCounter::builder().counter_id(&vans).limit(3).build();
    let counter = Counter::builder().counter_id(vans).limit(3).used(0).held(0).confirmed(0).build();
    for (version, suffix) in [(Version::V1, "-1"), (Version::V2, "")] {
        let (mut requests, mut replies) = (FrameWriter::default(), FrameWriter::default());
        requests.push_request(version, 1, 1, &ping.clone().into()).unwrap();
        requests.push_request(version, 1, 2, &set_counter.clone().into()).unwrap();
        assert_eq!(requests.unsent(), example(&format!("requests{suffix}")));
        replies.push_reply(version, 1, &PingResult::Applied { late: false }.into()).unwrap();
        replies.push_reply(version, 2, &counter.clone().into()).unwrap();
        assert_eq!(replies.unsent(), example(&format!("replies{suffix}")));
    }
}
