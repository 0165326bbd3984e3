use hexrank_derive::{Codec, Version1};
use macro_rules_attribute::apply;

use crate::derives::{choice, names, value};
use crate::{BaseStatus, Id, Timestamp};

/// A place in WGS 84 degrees. The server checks the range, and keeps seven decimals.
#[apply(value!)]
#[derive(Copy)]
pub struct Position {
    /// Latitude, from -90 to 90.
    #[codec(allow_nan)]
    pub lat: f64,
    /// Longitude, from -180 to 180.
    #[codec(allow_nan)]
    pub lng: f64,
}

impl Position {
    /// Latitude first, as on a map and unlike GeoJSON.
    pub const fn new(lat: f64, lng: f64) -> Self {
        Self { lat, lng }
    }
}

/// What a courier's phone, or a trip system, reports. What is absent is unchanged.
///
/// ```
/// use hexrank_protocol::{BaseStatus, Id, Ping, Timestamp};
///
/// let courier = Id::new("drv_1")?;
/// let fix = Ping::new(&courier, Timestamp::now()).at(37.616, -122.386);
/// let sign_off = Ping::new(&courier, Timestamp::now()).status(BaseStatus::Offline);
/// # Ok::<(), hexrank_protocol::InvalidId>(())
/// ```
#[derive(Debug, Clone, PartialEq, Codec, Version1)]
#[non_exhaustive]
pub struct Ping {
    /// The courier who sent the ping.
    pub courier_id: Id,
    /// When the ping was made, by the sender's clock. This time orders one courier's pings.
    pub event_ts: Timestamp,
    /// Where the courier was. Exactly 0,0 means that the device has no fix.
    pub position: Option<Position>,
    /// The status that the sender reports.
    pub availability_status: Option<BaseStatus>,
    /// How far off the position may be.
    #[codec(allow_nan)]
    pub accuracy_m: Option<f64>,
    /// All of the courier's tags, replacing the earlier ones.
    pub tags: Option<Vec<Id>>,
    /// The sender's name for this ping, repeated in the events that it causes.
    pub event_id: Option<Id>,
    /// The direction of travel at the position, clockwise from north. A number outside 0 to 360 means unknown.
    #[codec(tag = 1)]
    pub heading_deg: Option<f64>,
    /// The speed at the position, in metres a second. A number outside 0 to 600 means unknown.
    #[codec(tag = 2)]
    pub speed_mps: Option<f64>,
    /// The ping is never stale or a duplicate. It is for a sender who has no time of the phone's to give.
    #[codec(tag = 3)]
    pub is_latest: bool,
    /// In place of a new position, the courier's last one is dropped, and with it any place in a queue or a fence.
    #[codec(tag = 4)]
    pub drops_position: bool,
}

impl Ping {
    /// A bare heartbeat.
    pub fn new(courier_id: impl Into<Id>, event_ts: Timestamp) -> Self {
        Self {
            courier_id: courier_id.into(),
            event_ts,
            position: None,
            availability_status: None,
            accuracy_m: None,
            tags: None,
            event_id: None,
            heading_deg: None,
            speed_mps: None,
            is_latest: false,
            drops_position: false,
        }
    }

    /// Adds a position.
    #[must_use]
    pub fn at(self, lat: f64, lng: f64) -> Self {
        Self { position: Some(Position::new(lat, lng)), ..self }
    }

    /// Adds a status.
    #[must_use]
    pub fn status(self, status: BaseStatus) -> Self {
        Self { availability_status: Some(status), ..self }
    }

    /// Adds the accuracy of the position.
    #[must_use]
    pub fn accuracy_m(self, accuracy_m: f64) -> Self {
        Self { accuracy_m: Some(accuracy_m), ..self }
    }

    /// Adds the direction of travel, unless it is NaN.
    #[must_use]
    pub fn heading_deg(self, heading_deg: f64) -> Self {
        Self { heading_deg: Some(heading_deg).filter(|heading| !heading.is_nan()), ..self }
    }

    /// Adds the speed, unless it is NaN.
    #[must_use]
    pub fn speed_mps(self, speed_mps: f64) -> Self {
        Self { speed_mps: Some(speed_mps).filter(|speed| !speed.is_nan()), ..self }
    }

    /// Adds the courier's tags.
    #[must_use]
    pub fn tags(self, tags: impl IntoIterator<Item = Id>) -> Self {
        Self { tags: Some(tags.into_iter().collect()), ..self }
    }
}

/// What became of one [`Ping`].
#[apply(choice!)]
#[derive(Copy, Eq)]
#[serde(tag = "result")]
pub enum PingResult {
    /// The ping was taken, and every read now sees its effects.
    Applied {
        /// Its position had expired before it arrived: the sender's clock may be slow.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        late: bool,
    } = 0,
    /// The ping is older than the courier's last one, and changed nothing.
    Stale = 1,
    /// The ping has the time of the courier's last one, and changed nothing.
    Duplicate = 2,
    /// The ping is wrong. It changed nothing, except that its courier does not count as silent.
    Refused {
        /// What is wrong with the ping.
        cause: PingRefusal,
    } = 3,
    /// The ping was dropped under overload, and may be sent again.
    Busy = 4,
}

impl PingResult {
    /// Whether the ping was taken, late or not.
    pub fn is_applied(self) -> bool {
        matches!(self, Self::Applied { .. })
    }
}

/// Why a ping was refused.
#[apply(names!)]
#[derive(PartialOrd, Ord)]
pub enum PingRefusal {
    /// A coordinate or the accuracy is NaN or infinite.
    NotFinite = 0,
    /// The latitude or longitude is out of range.
    OffGlobe = 1,
    /// An id or a tag is not 1 to 64 bytes of UTF-8.
    BadId = 2,
    /// The ping is dated too far ahead of the server's clock.
    InFuture = 3,
    /// The ping has over 64 tags, or they would take the fleet past its limit on distinct names.
    TooManyTags = 4,
    /// A field is missing or cannot be read, a number is out of its range, or the time is before 1970.
    Malformed = 5,
    /// The courier is new, and the server holds as many as it can.
    FleetFull = 6,
    /// A later server has given a cause that this release does not know.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}
