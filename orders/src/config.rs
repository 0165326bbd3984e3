//! The tier's settings. `examples/orders.toml` explains each one.

use hexrank_client::{Millis, Options};
use serde::Deserialize;

use crate::Error;

/// As the state server's, but without `Debug`, since these hold secrets.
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

section! {
    /// How to run the order API. What has no public field is set through [`Config::from_toml`].
    pub struct Config {
        /// A SQLite file or a PostgreSQL URL; or several, always in the same order, to shard by customer.
        pub databases: Vec<String> = vec!["hexrank-orders.db".to_owned()],
        /// The address of the API.
        pub listen: String = "127.0.0.1:7442".to_owned(),
        /// The state server's binary port.
        #[serde(skip)]
        pub server: String = "127.0.0.1:7440".to_owned(),
        /// How to reach it. A token needs the roles `dispatch` and `ingest`.
        #[serde(skip)]
        pub server_options: Options = Options::default(),
        /// The key that callers' tokens are signed with.
        #[serde(skip)]
        pub jwt_secret: String = String::new(),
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
        pub(crate) payments: Payments = Payments::default(),
        pub(crate) saga: Saga = Saga::default(),
        pub(crate) admission: Admission = Admission::default(),
        pub(crate) dispatch: Dispatch = Dispatch::default(),
        pub(crate) limits: Limits = Limits::default(),
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ProviderName {
    Sandbox,
    Stripe,
}

section! {
    pub(crate) struct Payments {
        pub provider: ProviderName = ProviderName::Sandbox,
        pub stripe_url: String = "https://api.stripe.com".to_owned(),
        pub return_url: Option<String> = None,
        pub check_pending_s: Millis = Millis::from_secs(10),
        pub check_held_s: Millis = Millis::from_secs(900),
    }
}

section! {
    pub(crate) struct Saga {
        pub payment_s: Millis = Millis::from_secs(600),
        pub restaurant_s: Millis = Millis::from_secs(180),
        pub courier_s: Millis = Millis::from_secs(900),
        pub step_s: Millis = Millis::from_secs(30),
        pub first_retry_s: Millis = Millis::new(500),
    }
}

section! {
    pub(crate) struct Admission {
        pub max_open_orders: u32 = 100,
        pub zone_resolution: u8 = 6,
        pub zone_floor: u32 = 200,
        pub orders_per_courier: f64 = 3.0,
        pub count_couriers_s: Millis = Millis::from_secs(5),
        pub prep_minutes: u32 = 15,
        pub busy_minutes: u32 = 20,
        pub fee_minor: u32 = 0,
        pub busy_fee_minor: u32 = 300,
        pub reconcile_s: Millis = Millis::from_secs(60),
    }
}

section! {
    pub(crate) struct Dispatch {
        pub radius_m: f64 = 8000.0,
        pub offer_s: Millis = Millis::from_secs(15),
        pub search_again_s: Millis = Millis::from_secs(2),
        pub offer_again_s: Millis = Millis::from_secs(120),
        pub check_s: Millis = Millis::from_secs(60),
        pub speed_kmh: f64 = 14.0,
        pub track_s: Millis = Millis::from_secs(10),
    }
}

section! {
    pub(crate) struct Limits {
        pub connections: u32 = 100_000,
        pub requests_per_s: u32 = 100,
        pub burst: u32 = 500,
        pub streams_per_caller: u32 = 32,
    }
}

impl Config {
    /// Reads and checks the text of a config file. An unknown key is an error.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        // The line is not quoted, since a database's URL may hold a password.
        let config: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::Config(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
        })?;
        config.check().map(|()| config).map_err(Error::Config)
    }

    fn check(&self) -> Result<(), String> {
        let Self { payments, saga, admission, dispatch, limits, .. } = self;
        let seconds = |duration: Millis| duration.get() as f64 / 1e3;
        let amounts = [
            ("payments.check_pending_s", seconds(payments.check_pending_s)),
            ("payments.check_held_s", seconds(payments.check_held_s)),
            ("saga.payment_s", seconds(saga.payment_s)),
            ("saga.restaurant_s", seconds(saga.restaurant_s)),
            ("saga.courier_s", seconds(saga.courier_s)),
            ("saga.step_s", seconds(saga.step_s)),
            ("saga.first_retry_s", seconds(saga.first_retry_s)),
            ("admission.orders_per_courier", admission.orders_per_courier),
            ("admission.count_couriers_s", seconds(admission.count_couriers_s)),
            ("admission.reconcile_s", seconds(admission.reconcile_s)),
            ("dispatch.radius_m", dispatch.radius_m),
            ("dispatch.offer_s", seconds(dispatch.offer_s)),
            ("dispatch.search_again_s", seconds(dispatch.search_again_s)),
            ("dispatch.offer_again_s", seconds(dispatch.offer_again_s)),
            ("dispatch.check_s", seconds(dispatch.check_s)),
            ("dispatch.speed_kmh", dispatch.speed_kmh),
            ("dispatch.track_s", seconds(dispatch.track_s)),
            ("limits.connections", limits.connections.into()),
            ("limits.requests_per_s", limits.requests_per_s.into()),
            ("limits.burst", limits.burst.into()),
            ("limits.streams_per_caller", limits.streams_per_caller.into()),
        ];
        if let Some((name, _)) = amounts.iter().find(|(_, it)| !(*it > 0.0 && *it <= 1e7)) {
            return Err(format!("{name} must be above 0, and at most 10000000"));
        }
        if admission.zone_resolution > 15 {
            return Err("admission.zone_resolution must be from 0 to 15".to_owned());
        }
        let is_web = |url: &String| {
            reqwest::Url::parse(url).is_ok_and(|it| ["http", "https"].contains(&it.scheme()))
        };
        match self.webhooks.iter().position(|url| !is_web(url)) {
            Some(at) => Err(format!("webhooks: number {} is not an http or https URL", at + 1)),
            None => Ok(()),
        }
    }
}
