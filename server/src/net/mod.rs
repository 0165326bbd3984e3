//! The I/O threads: a few mio event loops, each serving its own connections.
//!
//! Only `binary/` and `resp/` know what the bytes mean. The files beside them accept sockets, read and write
//! them, share a thread's time among them, and close those that time out.

mod acceptor;
mod binary;
mod connection;
mod io_thread;
mod resp;
mod scheduling;
mod timeouts;
mod transport;

#[cfg(feature = "rig")]
pub use binary::prefetch_couriers;
pub use io_thread::IoThread;
#[cfg(feature = "rig")]
pub use resp::serve_offline;
