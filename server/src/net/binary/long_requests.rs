//! Decides on a long request from its length and kind, before it takes memory to receive or decode.

use hexrank_engine::Role;
use hexrank_protocol::wire::{Item, Version};
use hexrank_protocol::{Code, Refusal, Reply, Request};

use super::peek::is_bulk;
use crate::access::Rights;
use crate::admission::MemoryBudget;
use crate::limits::MAX_REQUEST_LEN;

/// Whether to keep the bytes of a request of this length as they arrive.
pub fn admit(len: usize, rights: Rights, budget: &MemoryBudget) -> Result<(), Refusal> {
    if len > MAX_REQUEST_LEN && rights.require(Role::Admin).is_err() {
        return Err(too_long(len));
    }
    budget.check(len)
}

/// Decodes an admitted request of over [`MAX_REQUEST_LEN`], if it is a load of areas or fences, a whole queue, or a restore.
#[cold]
pub fn read(item: &Item<'_>, version: Version) -> Result<Request, Box<Reply>> {
    match is_bulk(item.bytes()) {
        true => item.read_request(version),
        false => Err(Box::new(too_long(item.bytes().len()).into())),
    }
}

fn too_long(len: usize) -> Refusal {
    let message = format!(
        "the bytes of a request: {len} is over the limit of {MAX_REQUEST_LEN}, which only an admin's load of areas or fences, setting of a queue, or restore of a fleet may pass"
    );
    Refusal::new(Code::TooLarge, message)
}
