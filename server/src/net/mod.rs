//! The I/O threads: a few mio event loops, each serving its own connections.
//!
//! Only `binary/` knows what the bytes mean. The files beside it accept sockets, read and write
//! them, share a thread's time among them, and close those that time out.

mod acceptor;
mod binary;
mod io_thread;
mod scheduling;
mod timeouts;
mod transport;

#[cfg(feature = "rig")]
pub use binary::prefetch_couriers;
pub use io_thread::IoThread;
