use hexrank_protocol::{Code, Refusal};

/// Why a call has no answer, and so what to do next.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server refused the request, and changed nothing. The refusal's code says what might
    /// succeed.
    #[error(transparent)]
    Refused(Refusal),
    /// The call certainly had no effect, and may be made again.
    #[error("{0}")]
    NotApplied(String),
    /// The call was sent, and its time ran out without a reply. Read the state to learn whether it
    /// took effect, or repeat it under the same [`Keyed`](crate::Keyed) key.
    #[error("{0}; it is not known whether the request took effect")]
    Unknown(String),
}

impl Error {
    /// The refusal's code, if the server refused.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            _ => None,
        }
    }
}
