//! The bytes on the wire, against golden vectors and against the specification.

mod framing;
mod golden;
mod growth;
mod specification;

use hexrank_protocol::wire::Version;

const VERSIONS: [Version; 2] = [Version::V1, Version::V2];

fn unhex(text: &str) -> Vec<u8> {
    let digits: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    digits
        .chunks(2)
        .map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap())
        .collect()
}

/// The name, JSON and bytes of each golden vector.
fn vectors(version: Version) -> impl Iterator<Item = (&'static str, &'static str, Vec<u8>)> {
    let file = match version {
        Version::V1 => include_str!("../vectors.txt"),
        _ => include_str!("../vectors-2.txt"),
    };
    file.split("\n\n").skip(1).map(|vector| {
        let (value, bytes) = vector.split_once('\n').unwrap();
        let (name, json) = value.split_once(' ').unwrap();
        (name, json, unhex(bytes))
    })
}
