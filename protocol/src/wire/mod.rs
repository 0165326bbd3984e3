//! The handshake and the frames. `docs/internals/protocol.md` in the repository is the specification.
//!
//! ```text
//! hello, welcome   "HXRK" | u16 length | fields
//! frame            u32 length | u64 confirmed | item...
//! item             u32 length | u64 request id | Request or Reply
//! ```
//!
//! Numbers are little-endian, and each length counts the bytes that follow it. The two versions of
//! the protocol differ only in the bytes of a request or a reply. A function here that takes no
//! [`Version`] speaks version 1, and so do the types' implementations of Borsh's traits.

mod frames;
mod handshake;
mod version1;

pub use frames::{FrameReader, FrameWriter, Item};
pub use handshake::{Hello, Version, Welcome, read_handshake};

/// The number of version 1, which [`Hello::new`] offers. [`Version::NEWEST`] is the one to prefer.
pub const VERSION: u16 = 1;

/// The greatest value of a frame's length field. It is sized for loading 100,000 areas at once.
pub const MAX_FRAME_LEN: usize = 64 << 20;

/// A fault in the bytes after which a connection cannot go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// The first bytes are not a handshake.
    #[error("the peer does not speak hexrank's binary protocol")]
    NotHexrank,
    /// A frame is longer than [`MAX_FRAME_LEN`].
    #[error("a frame is longer than {MAX_FRAME_LEN} bytes")]
    FrameTooLong,
    /// Lengths do not add up.
    #[error("the lengths in a frame do not add up")]
    BadLength,
}
