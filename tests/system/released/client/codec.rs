//! Turns a [`Message`] into bytes and back, by the table of protocol 1's types.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Message;

/// One definition a line, in the notation of `docs/internals/protocol.md`.
const TYPES: &str = include_str!("../../../fixtures/protocol-1/types.txt");

/// A type, taken apart by one level.
enum Shape<'a> {
    /// Its length in bytes, and whether it has a sign.
    Integer(usize, bool),
    Time,
    Float,
    Bool,
    Id,
    Text,
    Bytes,
    Optional(&'a str),
    /// A count, and then these types in turn, so many times.
    List(Vec<&'a str>),
    /// The names and types of its fields.
    Record(Vec<(&'a str, &'a str)>),
    /// The names of its variants and what each holds, if anything. A variant's code is its index.
    Choice(Vec<(&'a str, &'a str)>),
    /// A name and its definition.
    Named(&'a str, String),
}

fn definitions() -> impl Iterator<Item = (&'static str, &'static str)> {
    TYPES.lines().map(|line| line.split_once(" = ").unwrap())
}

fn shape(kind: &str) -> Shape<'_> {
    let definition = |name| definitions().find(|(other, _)| *other == name).expect(name).1;
    let between = |open, close| kind.strip_prefix(open)?.strip_suffix(close);
    match kind {
        "u8" | "u16" | "u32" | "u64" | "u128" | "i32" | "i64" => {
            Shape::Integer(kind[1..].parse::<usize>().unwrap() / 8, kind.starts_with('i'))
        }
        "millis" => Shape::Integer(8, false),
        "time" => Shape::Time,
        "f64" => Shape::Float,
        "bool" => Shape::Bool,
        "id" => Shape::Id,
        "text" => Shape::Text,
        "[u8]" => Shape::Bytes,
        "Amounts" => Shape::List(vec!["id", "u64"]),
        "Ring" => Shape::List(vec!["f64", "f64"]),
        _ if kind.starts_with("0 ") => {
            let variants = kind.split(" | ").enumerate().map(|(code, variant)| {
                let variant = variant.strip_prefix(&format!("{code} ")).unwrap();
                let (name, holds) =
                    variant.split_at(variant.find([' ', '(']).unwrap_or(variant.len()));
                (name, holds.trim_matches([' ', '(', ')']))
            });
            Shape::Choice(variants.collect())
        }
        _ if let Some(inner) = between("", "?") => Shape::Optional(inner),
        _ if let Some(item) = between("[", "]") => Shape::List(vec![item]),
        _ if let Some(fields) = between("{", "}") => Shape::Record(
            fields.trim().split(", ").filter_map(|field| field.split_once(": ")).collect(),
        ),
        _ if let Some(item) = between("Page<", ">") => {
            Shape::Named("Page<T>", definition("Page<T>").replace("[T]", &format!("[{item}]")))
        }
        _ => Shape::Named(kind, definition(kind).to_owned()),
    }
}

/// The bytes of a field that a request leaves out.
fn default_bytes(kind: &str) -> Vec<u8> {
    match shape(kind) {
        Shape::Optional(_) | Shape::Bool => vec![0],
        Shape::List(_) | Shape::Integer(4, _) => vec![0; 4],
        Shape::Record(fields) => fields.iter().flat_map(|(_, kind)| default_bytes(kind)).collect(),
        Shape::Named(_, definition) => default_bytes(&definition),
        _ => panic!("a field of type {kind} is missing or out of order"),
    }
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// Never gives a time twice, so that no ping is taken for a duplicate.
fn next_ms() -> i64 {
    std::thread::sleep(Duration::from_millis(1));
    now_ms()
}

pub fn from_hex(text: &str) -> Vec<u8> {
    let digits = String::from_iter(text.split_whitespace());
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    bytes.split_off(..len).expect("the bytes end in the middle of a value")
}

pub fn take_number(bytes: &mut &[u8], len: usize) -> u128 {
    take(bytes, len).iter().rev().fold(0, |number, byte| number << 8 | u128::from(*byte))
}

fn take_counted<'a>(bytes: &mut &'a [u8], count_len: usize) -> &'a [u8] {
    let len = take_number(bytes, count_len) as usize;
    take(bytes, len)
}

fn take_flag(bytes: &mut &[u8]) -> bool {
    *[false, true].get(take_number(bytes, 1) as usize).expect("a flag is neither 0 nor 1")
}

fn take_word<'a>(words: &mut &'a [String]) -> &'a str {
    words.split_off_first().expect("the message ends early")
}

#[derive(Default)]
pub struct Codec {
    /// The variants and the fields with a value that it has written or read, as `Type.name`.
    pub met: BTreeSet<String>,
}

impl Codec {
    /// The variants and fields of the protocol that it has not met.
    pub fn not_met(&self) -> Vec<String> {
        let parts = definitions().flat_map(|(name, definition)| match shape(definition) {
            Shape::Record(parts) | Shape::Choice(parts) => {
                parts.into_iter().map(move |(part, _)| format!("{name}.{part}"))
            }
            _ => panic!("{name} is neither a record nor a choice"),
        });
        parts.filter(|part| !self.met.contains(part)).collect()
    }

    pub fn encode(&mut self, kind: &str, message: &Message) -> Vec<u8> {
        let mut words = &message.0[..];
        let bytes = self.write(kind, kind, &mut words);
        assert!(words.is_empty(), "{message} has words left over");
        bytes
    }

    pub fn decode(&mut self, kind: &str, mut bytes: &[u8]) -> Message {
        let mut message = Message(Vec::new());
        self.read(kind, kind, &mut bytes, &mut message.0);
        assert!(bytes.is_empty(), "{message} has bytes left over: {bytes:02x?}");
        message
    }

    /// `owner` is the name of the type whose definition `kind` is a part of.
    fn write(&mut self, owner: &str, kind: &str, words: &mut &[String]) -> Vec<u8> {
        match shape(kind) {
            Shape::Integer(len, _) => {
                take_word(words).parse::<i128>().unwrap().to_le_bytes()[..len].into()
            }
            Shape::Time => {
                let time = take_word(words).strip_prefix('@').map(|ms| ms.parse().unwrap());
                time.unwrap_or_else(next_ms).to_le_bytes().into()
            }
            Shape::Float => take_word(words).parse::<f64>().unwrap().to_le_bytes().into(),
            Shape::Bool => vec![take_word(words).parse::<bool>().unwrap().into()],
            Shape::Id => {
                let id = take_word(words).trim_matches('"');
                [&[id.len() as u8], id.as_bytes()].concat()
            }
            Shape::Text => {
                let text = take_word(words).trim_matches('"');
                [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
            }
            Shape::Bytes => panic!("no request holds plain bytes"),
            Shape::Optional(inner) => [vec![1], self.write(owner, inner, words)].concat(),
            Shape::List(parts) => {
                assert_eq!(take_word(words), "[");
                let (mut count, mut items) = (0u32, Vec::new());
                while words[0] != "]" {
                    items.extend(parts.iter().flat_map(|part| self.write(owner, part, words)));
                    count += 1;
                }
                take_word(words);
                [count.to_le_bytes().into(), items].concat()
            }
            Shape::Record(fields) => {
                assert_eq!(take_word(words), "{");
                let mut bytes = Vec::new();
                for (name, kind) in fields {
                    if words[0].strip_suffix('=') == Some(name) {
                        take_word(words);
                        self.met.insert(format!("{owner}.{name}"));
                        bytes.extend(self.write(owner, kind, words));
                    } else {
                        bytes.extend(default_bytes(kind));
                    }
                }
                assert_eq!(take_word(words), "}", "a field of {owner} is unknown or out of order");
                bytes
            }
            Shape::Choice(variants) => {
                let chosen = take_word(words);
                let code = variants.iter().position(|(name, _)| *name == chosen).expect(chosen);
                self.met.insert(format!("{owner}.{chosen}"));
                match variants[code].1 {
                    "" => vec![code as u8],
                    holds => [vec![code as u8], self.write(owner, holds, words)].concat(),
                }
            }
            Shape::Named(name, definition) => self.write(name, &definition, words),
        }
    }

    fn read(&mut self, owner: &str, kind: &str, bytes: &mut &[u8], words: &mut Vec<String>) {
        match shape(kind) {
            Shape::Integer(len, false) => words.push(take_number(bytes, len).to_string()),
            Shape::Integer(len, true) => {
                let unused_bits = 128 - 8 * len;
                let number = (take_number(bytes, len) << unused_bits) as i128 >> unused_bits;
                words.push(number.to_string());
            }
            Shape::Time => words.push(format!("@{}", take_number(bytes, 8) as i64)),
            Shape::Float => words.push(f64::from_bits(take_number(bytes, 8) as u64).to_string()),
            Shape::Bool => words.push(take_flag(bytes).to_string()),
            Shape::Id => {
                let id = str::from_utf8(take_counted(bytes, 1)).unwrap();
                assert!((1..=64).contains(&id.len()), "{id:?} is not an id");
                words.push(id.to_owned());
            }
            Shape::Text => {
                let text = str::from_utf8(take_counted(bytes, 4)).unwrap();
                words.push(format!("\"{}\"", text.replace('"', "'")));
            }
            Shape::Bytes => {
                let digits = take_counted(bytes, 4).iter().map(|byte| format!("{byte:02x}"));
                words.push(format!("\"{}\"", String::from_iter(digits)));
            }
            Shape::Optional(inner) => {
                if take_flag(bytes) {
                    self.read(owner, inner, bytes, words);
                }
            }
            Shape::List(parts) => {
                words.push("[".to_owned());
                for _ in 0..take_number(bytes, 4) {
                    parts.iter().for_each(|part| self.read(owner, part, bytes, words));
                }
                words.push("]".to_owned());
            }
            Shape::Record(fields) => {
                words.push("{".to_owned());
                for (name, kind) in fields {
                    let mut value = Vec::new();
                    self.read(owner, kind, bytes, &mut value);
                    if !value.is_empty() && (value != ["[", "]"] || kind.ends_with('?')) {
                        self.met.insert(format!("{owner}.{name}"));
                        words.push(format!("{name}="));
                        words.append(&mut value);
                    }
                }
                words.push("}".to_owned());
            }
            Shape::Choice(variants) => {
                let code = take_number(bytes, 1) as usize;
                let Some((name, holds)) = variants.get(code) else {
                    panic!("protocol 1 has no {owner} with the code {code}");
                };
                self.met.insert(format!("{owner}.{name}"));
                words.push((*name).to_owned());
                if !holds.is_empty() {
                    self.read(owner, holds, bytes, words);
                }
            }
            Shape::Named(name, definition) => self.read(name, &definition, bytes, words),
        }
    }
}

#[test]
fn what_protocol_1_does_not_allow_is_not_read() {
    let decode =
        |digits| std::panic::catch_unwind(|| Codec::default().decode("Reply", &from_hex(digits)));
    assert_eq!(decode("01 00 01").unwrap().to_string(), "Ping Applied{late=true}");
    // A byte too many, one too few, a bad flag, an unknown result, an unknown reply, an empty id.
    for digits in ["01 00 01 00", "01 00", "01 00 02", "01 05", "21", "1e 01000000 00"] {
        assert!(decode(digits).is_err(), "{digits}");
    }
}
