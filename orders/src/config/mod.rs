//! The order API's settings. `examples/orders.toml` explains each one.

use hexrank_client::{Millis, Options};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// Declares a section of the settings, with a default for each field. It does not derive `Debug`,
/// since settings hold secrets.
macro_rules! section {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $kind:ty = $default:expr,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        $visibility struct $name {
            $($(#[$field_meta])* $field_visibility $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

mod checks;
mod dispatch;
mod fees;

pub(crate) use checks::is_http_url;
use checks::{above_zero, seconds, within};
pub(crate) use dispatch::{
    DispatchSettings, MAX_BUNDLE, MAX_CANDIDATES, MAX_COURIER_TAGS, MAX_VEHICLES, ModeChoice,
    NamedZone, Vehicle,
};
use fees::FeesByCurrency;
pub(crate) use fees::ZoneFees;

section! {
    /// How to run the order API. A setting that has no public field is set through
    /// [`Config::from_toml`].
    pub struct Config {
        /// Each entry is a SQLite file or a PostgreSQL URL. With several, orders are sharded by
        /// customer, and the list must always be in the same order.
        pub databases: Vec<String> = vec!["hexrank-orders.db".to_owned()],
        /// The address of the API.
        pub listen: String = "127.0.0.1:7442".to_owned(),
        /// The address of the state server's binary port.
        #[serde(skip)]
        pub server: String = "127.0.0.1:7440".to_owned(),
        /// How to connect to the state server. Its token needs the roles `dispatch` and `ingest`.
        #[serde(skip)]
        pub server_options: Options = Options::default(),
        /// The key that callers' tokens are signed with.
        #[serde(skip)]
        pub jwt_secret: String = String::new(),
        /// A second key that tokens may be signed with, while the first is being replaced.
        #[serde(skip)]
        pub previous_jwt_secret: Option<String> = None,
        /// The key that notifications are signed with.
        #[serde(skip)]
        pub webhook_secret: Option<String> = None,
        /// Stripe's secret key.
        #[serde(skip)]
        pub stripe_key: Option<String> = None,
        /// The signing secret of the Stripe webhook endpoint.
        #[serde(skip)]
        pub stripe_webhook_secret: Option<String> = None,
        pub(crate) webhooks: Vec<String> = Vec::new(),
        pub(crate) auth: AuthSettings = AuthSettings::default(),
        pub(crate) payments: PaymentSettings = PaymentSettings::default(),
        pub(crate) saga: SagaSettings = SagaSettings::default(),
        pub(crate) admission: AdmissionSettings = AdmissionSettings::default(),
        pub(crate) dispatch: DispatchSettings = DispatchSettings::default(),
        pub(crate) zones: Vec<NamedZone> = Vec::new(),
        pub(crate) tracking: TrackingSettings = TrackingSettings::default(),
        pub(crate) routing: RoutingSettings = RoutingSettings::default(),
        pub(crate) retention: RetentionSettings = RetentionSettings::default(),
        pub(crate) limits: LimitSettings = LimitSettings::default(),
    }
}

section! {
    pub(crate) struct AuthSettings {
        pub jwks_url: Option<String> = None,
        pub issuer: Option<String> = None,
        pub audience: Option<String> = None,
        pub role_claim: String = "role".to_owned(),
        pub leeway_s: Millis = Millis::from_secs(10),
        pub refresh_s: Millis = Millis::from_secs(300),
    }
}

/// What amounts of money are counted in.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum MinorUnit {
    #[serde(rename = "iso_4217")]
    Iso4217,
    /// Amounts go to the payment provider as they are, as they did in the first release.
    #[serde(rename = "provider")]
    Provider,
}

impl MinorUnit {
    /// Returns the amount of which a charge in this currency must be a multiple.
    pub fn step_minor(self, currency: &str) -> u32 {
        match (self, currency) {
            (Self::Iso4217, "MGA") => 100,
            (Self::Iso4217, "BHD" | "JOD" | "KWD" | "OMR" | "TND") => 10,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ProviderName {
    Sandbox,
    Stripe,
}

section! {
    pub(crate) struct PaymentSettings {
        pub provider: ProviderName = ProviderName::Sandbox,
        pub stripe_url: String = "https://api.stripe.com".to_owned(),
        pub return_url: Option<String> = None,
        pub use_stripe_sdk: bool = true,
        pub requests_per_s: f64 = 20.0,
        pub minor_unit: Option<MinorUnit> = None,
        pub check_pending_s: Millis = Millis::from_secs(10),
        pub check_held_s: Millis = Millis::from_secs(900),
    }
}

section! {
    pub(crate) struct SagaSettings {
        pub payment_s: Millis = Millis::from_secs(600),
        pub payment_unknown_s: Millis = Millis::from_secs(120),
        pub restaurant_s: Millis = Millis::from_secs(180),
        pub courier_s: Millis = Millis::from_secs(900),
        pub overdue_s: Millis = Millis::from_secs(1800),
        pub far_m: f64 = 500.0,
        pub step_s: Millis = Millis::from_secs(30),
        pub first_retry_s: Millis = Millis::new(500),
    }
}

section! {
    pub(crate) struct AdmissionSettings {
        pub max_open_orders: u32 = 100,
        pub max_open_per_customer: u32 = 50,
        pub max_unpaid_per_customer: u32 = 10,
        pub zone_resolution: u8 = 6,
        pub zone_floor: u32 = 200,
        pub orders_per_courier: f64 = 3.0,
        pub count_couriers_s: Millis = Millis::from_secs(5),
        pub prep_minutes: u32 = 15,
        pub slack_minutes: u32 = 10,
        pub busy_minutes: u32 = 20,
        pub fee_minor: u32 = 0,
        pub busy_fee_minor: u32 = 300,
        pub fees: FeesByCurrency = FeesByCurrency::new(),
        pub cancellation_fee_percent: u8 = 0,
        pub requires_pin: bool = false,
        pub reconcile_s: Millis = Millis::from_secs(60),
    }
}

section! {
    pub(crate) struct TrackingSettings {
        pub position_s: Millis = Millis::from_secs(10),
    }
}

section! {
    pub(crate) struct RoutingSettings {
        pub late_penalty_minor: u32 = 2000,
        pub min_on_time: f64 = 0.85,
        pub hold_s: Millis = Millis::from_secs(1800),
        pub state_s: Millis = Millis::new(60),
        pub refresh_s: Millis = Millis::from_secs(2),
        pub plan_s: Millis = Millis::from_secs(300),
        #[serde(deserialize_with = "time_zone")]
        pub time_zone: TimeZone = TimeZone::UTC,
        #[serde(deserialize_with = "currency")]
        pub currency: Option<String> = None,
        pub aim_on_time: f64 = 0.955,
        pub max_late_penalty_minor: u32 = 10_000,
        pub max_price_minor: u32 = 5000,
    }
}

fn currency<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    let code = String::deserialize(source)?.to_ascii_uppercase();
    match code.len() == 3 && code.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        true => Ok(Some(code)),
        false => Err(serde::de::Error::custom("a currency must be three letters, such as EUR")),
    }
}

fn time_zone<'de, D: serde::Deserializer<'de>>(source: D) -> Result<TimeZone, D::Error> {
    TimeZone::get(&String::deserialize(source)?).map_err(serde::de::Error::custom)
}

section! {
    /// The default of a time that is not given depends on the age of the database.
    pub(crate) struct RetentionSettings {
        pub personal_details_s: Option<Millis> = None,
        pub routing_decisions_s: Option<Millis> = None,
        pub check_s: Millis = Millis::from_secs(60),
    }
}

section! {
    pub(crate) struct LimitSettings {
        pub connections: u32 = 100_000,
        pub requests_per_s: u32 = 100,
        pub burst: u32 = 500,
        pub streams_per_caller: u32 = 32,
        pub database_s: Millis = Millis::from_secs(5),
    }
}

impl Config {
    /// Reads and checks the text of a config file. An unknown key is an error.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        // The line is not quoted, since a database's URL may hold a password.
        let unreadable = |error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::Config(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
        };
        let mut config: Self = toml::from_str(text).map_err(unreadable)?;
        dispatch::inherit(&mut config.zones, text).map_err(unreadable)?;
        config.check().map(|()| config).map_err(Error::Config)
    }

    fn check(&self) -> Result<(), String> {
        let Self { auth, payments, saga, admission, tracking, routing, limits, .. } = self;
        above_zero(&[
            ("auth.refresh_s", seconds(auth.refresh_s)),
            ("saga.payment_unknown_s", seconds(saga.payment_unknown_s)),
            ("payments.check_pending_s", seconds(payments.check_pending_s)),
            ("payments.check_held_s", seconds(payments.check_held_s)),
            ("saga.payment_s", seconds(saga.payment_s)),
            ("saga.restaurant_s", seconds(saga.restaurant_s)),
            ("saga.courier_s", seconds(saga.courier_s)),
            ("saga.far_m", saga.far_m),
            ("retention.check_s", seconds(self.retention.check_s)),
            ("saga.step_s", seconds(saga.step_s)),
            ("saga.first_retry_s", seconds(saga.first_retry_s)),
            ("admission.orders_per_courier", admission.orders_per_courier),
            ("admission.count_couriers_s", seconds(admission.count_couriers_s)),
            ("admission.reconcile_s", seconds(admission.reconcile_s)),
            ("tracking.position_s", seconds(tracking.position_s)),
            ("routing.hold_s", seconds(routing.hold_s)),
            ("routing.state_s", seconds(routing.state_s)),
            ("routing.plan_s", seconds(routing.plan_s)),
            ("routing.max_price_minor", routing.max_price_minor.into()),
            ("limits.connections", limits.connections.into()),
            ("limits.requests_per_s", limits.requests_per_s.into()),
            ("admission.max_open_per_customer", admission.max_open_per_customer.into()),
            ("admission.max_unpaid_per_customer", admission.max_unpaid_per_customer.into()),
            ("limits.burst", limits.burst.into()),
            ("limits.streams_per_caller", limits.streams_per_caller.into()),
        ])?;
        within(
            "routing",
            &[
                ("min_on_time", routing.min_on_time, 0.0, 1.0),
                ("aim_on_time", routing.aim_on_time, 0.0, 1.0),
                ("refresh_s", seconds(routing.refresh_s), 0.01, 30.0),
                (
                    "late_penalty_minor",
                    routing.late_penalty_minor.into(),
                    0.0,
                    routing.max_late_penalty_minor.into(),
                ),
            ],
        )?;
        within(
            "admission",
            &[("cancellation_fee_percent", admission.cancellation_fee_percent.into(), 0.0, 100.0)],
        )?;
        within("limits", &[("database_s", seconds(limits.database_s), 0.1, 100.0)])?;
        within("auth", &[("leeway_s", seconds(auth.leeway_s), 0.0, 600.0)])?;
        within("payments", &[("requests_per_s", payments.requests_per_s, 1.0, 100_000.0)])?;
        if auth.jwks_url.as_deref().is_some_and(|url| !is_http_url(url)) {
            return Err("auth.jwks_url is not an http or https URL".to_owned());
        }
        fees::check_currencies(&admission.fees)?;
        self.dispatch.check()?;
        dispatch::check_zones(&self.zones)?;
        if admission.zone_resolution > 15 {
            return Err("admission.zone_resolution must be from 0 to 15".to_owned());
        }
        match self.webhooks.iter().position(|url| !is_http_url(url)) {
            Some(at) => Err(format!("webhooks: number {} is not an http or https URL", at + 1)),
            None => Ok(()),
        }
    }
}
