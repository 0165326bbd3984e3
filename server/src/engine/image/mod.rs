//! The state to and from the bytes of a snapshot.

mod load;
mod save;
mod v1;

pub use load::load;
pub use save::save;

/// A snapshot with its couriers in order of id, for comparing states whose slots differ.
#[cfg(test)]
pub fn canonical(state: &super::State, roster: &crate::positions::Roster) -> Vec<u8> {
    use rkyv::rancor::Error;
    let mut image = rkyv::from_bytes::<v1::Image, Error>(&save(state, roster)).unwrap();
    image.couriers.sort_by(|a, b| a.id.cmp(&b.id));
    rkyv::to_bytes::<Error>(&image).unwrap().to_vec()
}
