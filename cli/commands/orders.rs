use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::{Id, Millis};
use hexrank_orders::{Config, ExtraClaims, ImportDefaults, Role, Service, token_with_claims};
use hexrank_server::{LogFormat, Logging};
use serde_json::json;

use super::order_support::OrderSupport;
use crate::remote::{Remote, jwt_secret};
use crate::{files, output, runtime};

#[derive(clap::Subcommand)]
pub enum Orders {
    /// Run the order API; tokens are signed with HEXRANK_JWT_SECRET
    Serve {
        #[command(flatten)]
        settings: Settings,
        /// The address of the API [default: 127.0.0.1:7442]
        #[arg(long, value_name = "HOST:PORT")]
        listen: Option<String>,
    },
    /// Bring the databases' tables up to this release, for a service whose own role may not
    Migrate {
        #[command(flatten)]
        settings: Settings,
    },
    /// Print a bearer token, signed with HEXRANK_JWT_SECRET
    Token {
        /// customer, restaurant, courier, shipper, operator or metrics
        #[arg(long)]
        role: Role,
        /// The id of whoever it is for
        #[arg(long, value_name = "ID")]
        subject: Id,
        /// Its life
        #[arg(long, default_value = "86400", value_name = "SECONDS")]
        ttl_s: Millis,
        /// Confine a shipper to this shop's shipments
        #[arg(long, value_name = "NAME")]
        shop: Option<Id>,
        /// The customer's own Customer at Stripe, whose saved payment methods they may use
        #[arg(long, value_name = "ID")]
        stripe_customer: Option<Id>,
    },
    /// Create or replace the restaurants of a JSON Lines, CSV, JSON or GeoJSON file, all or none
    Import {
        /// `-` is standard input
        file: PathBuf,
        #[command(flatten)]
        settings: Settings,
        /// For restaurants without one
        #[arg(long, value_name = "CODE")]
        currency: Option<String>,
        /// For restaurants without one, such as Europe/Copenhagen
        #[arg(long, value_name = "NAME")]
        time_zone: Option<String>,
        /// For restaurants without one
        #[arg(long, value_name = "METRES")]
        delivery_radius_m: Option<f64>,
        /// Leave out the restaurants that are not sound, and import the rest
        #[arg(long)]
        skip_invalid: bool,
        /// Let a known restaurant keep its menu if the file has no dishes for it
        #[arg(long)]
        keep_menus: bool,
    },
    #[command(flatten)]
    Support(OrderSupport),
}

#[derive(clap::Args)]
pub struct Settings {
    /// A SQLite file or a PostgreSQL URL; repeat it to shard by customer [default: hexrank-orders.db]
    #[arg(long = "database", value_name = "URL")]
    databases: Vec<String>,
    /// A TOML file of settings; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Settings {
    fn read(self) -> Result<Config> {
        let mut config = files::config(self.config.as_deref(), Config::from_toml)?;
        if !self.databases.is_empty() {
            config.databases = self.databases;
        }
        Ok(config)
    }
}

impl Orders {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Serve { settings, listen } => {
                let mut config = settings.read()?;
                config.listen = listen.unwrap_or(config.listen);
                serve(config, remote)
            }
            Self::Migrate { settings } => {
                let databases = settings.read()?.databases;
                runtime::block_on(async { Ok(hexrank_orders::migrate(&databases).await?) })?;
                output::print(&json!({ "databases": databases.len() }), remote.json)
            }
            Self::Support(command) => command.run(remote),
            Self::Token { role, subject, ttl_s, shop, stripe_customer } => {
                let mut extra = ExtraClaims::default();
                (extra.shop, extra.stripe_customer) = (shop, stripe_customer);
                let token = token_with_claims(&jwt_secret(), role, subject, ttl_s.into(), &extra)?;
                match remote.json {
                    true => output::print(&json!({ "token": token }), true),
                    false => Ok(writeln!(io::stdout(), "{token}")?),
                }
            }
            Self::Import {
                file,
                settings,
                currency,
                time_zone,
                delivery_radius_m,
                skip_invalid,
                keep_menus,
            } => {
                let (config, mut defaults) = (settings.read()?, ImportDefaults::default());
                (defaults.currency, defaults.time_zone) = (currency, time_zone);
                defaults.delivery_radius_m = delivery_radius_m;
                (defaults.skip_invalid, defaults.keep_menus) = (skip_invalid, keep_menus);
                let import =
                    hexrank_orders::import(&config.databases, files::open(&file)?, &defaults);
                let imported =
                    runtime::block_on(async { import.await.with_context(|| files::label(&file)) })?;
                imported
                    .skipped
                    .iter()
                    .for_each(|cause| output::note(format_args!("skipped {cause}")));
                imported.warnings.iter().for_each(output::note);
                let mut report = json!(imported);
                report["skipped"] = imported.skipped.len().into();
                output::print(&report, remote.json)
            }
        }
    }
}

fn serve(mut config: Config, remote: &Remote) -> Result<()> {
    (config.server, config.server_options) = (remote.server.clone(), remote.options()?);
    config.jwt_secret = jwt_secret();
    config.previous_jwt_secret = std::env::var("HEXRANK_JWT_SECRET_PREVIOUS").ok();
    [config.webhook_secret, config.stripe_key, config.stripe_webhook_secret] =
        ["HEXRANK_WEBHOOK_SECRET", "STRIPE_SECRET_KEY", "STRIPE_WEBHOOK_SECRET"]
            .map(|name| std::env::var(name).ok());
    let mut logging = Logging::default();
    logging.format = if remote.json { LogFormat::Json } else { LogFormat::Text };
    runtime::start_logging(&logging);
    runtime::raise_descriptor_limit();
    runtime::use_small_pages();
    runtime::block_on_all_cores(async {
        let signals = runtime::ServerSignals::catch()?;
        let service = Service::start(config).await?;
        let reload = || {
            service.reload_keys();
            Ok(())
        };
        signals.until_stopped(reload).await;
        service.shut_down().await;
        Ok(())
    })
}
