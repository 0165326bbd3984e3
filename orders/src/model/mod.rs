//! The records of meal delivery as they are stored, and the rules by which they change. Nothing
//! here does I/O.

mod event;
mod handover;
mod hours;
pub mod itinerary;
mod menu;
mod order;
mod order_id;
mod paying;
mod payment;
mod personal;
mod preparation;
mod rationale;
mod refund;
mod restaurant;
mod saga;
mod step;
mod zone_report;

pub use event::{Event, EventKind};
pub use handover::{DeliveryProof, Handover, LastSeen, random_pin};
pub use hours::Hours;
pub use menu::{ChosenOption, Dish, MAX_OPTIONS, check_menu, check_price};
pub use order::{Alert, Delivery, Line, Order, Reason, State};
pub use order_id::OrderId;
pub use payment::{
    CallFault, Dispute, DisputeStatus, FailedCall, Intent, Payment, PaymentAction, PaymentStatus,
};
pub use personal::{Metadata, PersonalDetails};
pub use rationale::{Candidate, OfferMode, Rationale, Stop, StopKind, rounded};
pub use refund::{Refund, RefundOrigin, RefundStatus, ReportedRefund};
pub use restaurant::{Restaurant, RestaurantRecord};
pub use saga::Input;
pub use step::{ALARMING_FAILURES, ScheduledStep, Step, WorkerPool};
pub use zone_report::{Mode, ZoneReport};
