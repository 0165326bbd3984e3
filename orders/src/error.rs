//! What can go wrong. A [`Failure`] says which kind of thing did, and only `http` turns it into a
//! status.

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why the order API could not start, or a file could not be imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is wrong.
    #[error("{0}")]
    Config(String),
    /// The address cannot be listened on.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// The address, as the configuration gives it.
        address: String,
        /// The operating system's error.
        cause: std::io::Error,
    },
    /// A database, or some input, cannot be used.
    #[error("{0}")]
    Data(String),
}

/// Why a request, a step or a background task was not done.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// The request cannot be read at all.
    #[error("{0}")]
    Malformed(String),
    /// The input can be read, but breaks a rule. Sending it again will not help.
    #[error("{0}")]
    Invalid(String),
    #[error("the Idempotency-Key was used for another order")]
    KeyReused,
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Forbidden(String),
    /// What belongs to somebody else is also reported as missing, so that ids cannot be probed.
    #[error("there is no such {0}")]
    NotFound(&'static str),
    /// The input is valid, but the present state does not allow it.
    #[error("{1}")]
    Conflict(Conflict, String),
    #[error("too many {0}")]
    RateLimited(&'static str),
    /// Something that the service depends on has failed, and a retry may succeed. The `cause` is
    /// for the log and for operators, and is not shown to the caller.
    #[error("{what}: {cause}")]
    Unavailable { what: &'static str, cause: String },
}

/// What it is about the present state that does not allow a request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conflict {
    AmbiguousId,
    FeeChanged,
    IdTaken,
    /// Another request has just placed an order under the same idempotency key.
    KeyReused,
    MissingTags,
    NoCapacity,
    NoNetwork,
    NotOnMenu,
    NotRefundable,
    OfferEnded,
    OutOfRange,
    PinLocked,
    PinRequired,
    PriceChanged,
    RestaurantClosed,
    SoldOut,
    TooManyOrders,
    WrongOptions,
    WrongPin,
    WrongState,
}

impl Failure {
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::Invalid(detail.into())
    }

    pub fn conflict(conflict: Conflict, detail: impl Into<String>) -> Self {
        Self::Conflict(conflict, detail.into())
    }

    pub fn unavailable(what: &'static str, cause: impl std::fmt::Display) -> Self {
        Self::Unavailable { what, cause: cause.to_string() }
    }

    /// Returns the name by which replies and metrics report it. Callers' programs depend on these
    /// names.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Malformed(_) | Self::Invalid(_) => "invalid",
            Self::KeyReused => "key_reused",
            Self::Unauthenticated(_) => "unauthenticated",
            Self::Forbidden(_) => "forbidden",
            Self::NotFound(_) => "not_found",
            Self::Conflict(conflict, _) => conflict.code(),
            Self::RateLimited(_) => "rate_limited",
            Self::Unavailable { .. } => "unavailable",
        }
    }
}

impl Conflict {
    fn code(self) -> &'static str {
        match self {
            Self::AmbiguousId => "ambiguous_id",
            Self::FeeChanged => "fee_changed",
            Self::IdTaken => "id_taken",
            Self::KeyReused => "key_reused",
            Self::MissingTags => "missing_tags",
            Self::NoCapacity => "no_capacity",
            Self::NoNetwork => "no_network",
            Self::NotOnMenu => "not_on_menu",
            Self::NotRefundable => "not_refundable",
            Self::OfferEnded => "offer_ended",
            Self::OutOfRange => "out_of_range",
            Self::PinLocked => "pin_locked",
            Self::PinRequired => "pin_required",
            Self::PriceChanged => "price_changed",
            Self::RestaurantClosed => "restaurant_closed",
            Self::SoldOut => "sold_out",
            Self::TooManyOrders => "too_many_orders",
            Self::WrongOptions => "wrong_options",
            Self::WrongPin => "wrong_pin",
            Self::WrongState => "wrong_state",
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Data(failure.to_string())
    }
}

/// Fails as invalid, with `rule` as the message, unless the condition holds.
pub fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Failure::invalid(rule)) }
}

/// Checks a text's length, and that it has no control characters. PostgreSQL cannot store a NUL,
/// and no name needs any of the others.
pub fn require_text(name: &str, text: &str, max_len: usize) -> Result<()> {
    if (1..=max_len).contains(&text.len()) && !text.contains(char::is_control) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "{name} must be 1 to {max_len} bytes of text, without control characters"
    )))
}

/// Checks what a person has typed, which may be empty or have several lines.
pub fn require_prose(name: &str, text: Option<&str>, max_len: usize) -> Result<()> {
    let is_refused = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\r' | '\t');
    if text.is_none_or(|text| text.len() <= max_len && !text.contains(is_refused)) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "{name} must be at most {max_len} bytes of text, without control characters other than line breaks and tabs"
    )))
}
