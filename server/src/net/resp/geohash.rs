//! The two geohashes that Redis shows of a position. Both have 26 bits for each coordinate.

use hexrank_protocol::Position;

use super::words::MAX_LAT;

const BITS: u32 = 26;

/// The score of a member of a geo set.
pub fn score(position: Position) -> u64 {
    interleave(position, MAX_LAT)
}

/// The usual geohash, in eleven characters, of which the last is always 0. As in Redis, it is that of the
/// centre of the score's cell.
pub fn text(Position { lat, lng, .. }: Position) -> [u8; 11] {
    const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
    let centre = ((step(lat, MAX_LAT) as f64 + 0.5) / f64::from(1 << BITS) * 2.0 - 1.0) * MAX_LAT;
    let bits = interleave(Position::new(centre, lng), 90.0) >> 2 << 5;
    std::array::from_fn(|at| DIGITS[(bits >> (50 - 5 * at)) as usize % 32])
}

fn step(degrees: f64, max: f64) -> u64 {
    (((degrees + max) / (2.0 * max) * f64::from(1 << BITS)) as u64).min((1 << BITS) - 1)
}

fn interleave(Position { lat, lng, .. }: Position, max_lat: f64) -> u64 {
    let (lat, lng) = (step(lat, max_lat), step(lng, 180.0));
    (0..BITS)
        .fold(0, |bits, at| bits | (lat >> at & 1) << (2 * at) | (lng >> at & 1) << (2 * at + 1))
}
