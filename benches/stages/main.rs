//! What each stage of a request costs in process. Every benchmark checks its replies.

mod city;
mod codec;
mod dispatch;
mod engine;
mod log;
mod positions;

use criterion::Criterion;

// The `hexrank` program uses the same allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    codec::codec(&mut criterion);
    positions::ping(&mut criterion);
    positions::nearest(&mut criterion);
    positions::geofence(&mut criterion);
    engine::apply(&mut criterion);
    log::append(&mut criterion);
    dispatch::plan(&mut criterion);
    criterion.final_summary();
}
