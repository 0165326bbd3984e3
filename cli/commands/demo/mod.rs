mod narration;

use std::io::{self, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use hexrank_client::{Client, Id, Millis, Token};
use hexrank_loadgen::{Airport, City};
use hexrank_orders::{Role, Service};
use hexrank_server::{Config, Error, Server};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::remote::Remote;
use crate::{output, runtime};

const TOKEN_LIFE: Duration = Duration::from_secs(7 * 86_400);

#[derive(clap::Args)]
pub struct Demo {
    /// Stop after this long, instead of at Ctrl-C
    #[arg(long, value_name = "SECONDS")]
    duration_s: Option<Millis>,
    /// The same seed gives the same city
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// The state server and the order API, on their usual ports where those are free.
struct Servers {
    server: Server,
    orders: Service,
    jwt_secret: String,
}

impl Demo {
    pub fn run(self, remote: &Remote) -> Result<()> {
        runtime::raise_descriptor_limit();
        runtime::block_on_all_cores(async {
            let (stop, folder) = (runtime::stop_signal()?, tempfile::tempdir()?);
            let mut terminal_closed = signal(SignalKind::hangup())?;
            let servers = Servers::start(folder.path()).await?;
            let outcome = tokio::select! {
                outcome = self.run_city(&servers, remote.json) => outcome,
                () = tokio::time::sleep(self.duration_s.map_or(Duration::MAX, Into::into)) => Ok(()),
                () = stop => Ok(()),
                _ = terminal_closed.recv() => Ok(()),
            };
            servers.orders.shut_down().await;
            servers.server.shut_down()?;
            outcome
        })
    }

    async fn run_city(&self, servers: &Servers, json: bool) -> Result<()> {
        let client = Client::connect(servers.server.listen_address().to_string()).await?;
        let airport = Airport::open(client.clone(), self.seed).await?;
        let city =
            City::open(&servers.orders.address().to_string(), &servers.jwt_secret, self.seed)
                .await?;
        servers.print_introduction(json)?;
        tokio::select! {
            Err(error) = airport.run() => Err(error.into()),
            outcome = narration::narrate(&client, &city, json) => outcome,
        }
    }
}

impl Servers {
    async fn start(folder: &Path) -> Result<Self> {
        let mut orders = hexrank_orders::Config::from_toml(City::SETTINGS)?;
        // Each server is told the other's address, so this port is chosen before either starts.
        let port =
            TcpListener::bind(&orders.listen).or_else(|_| TcpListener::bind("127.0.0.1:0"))?;
        orders.listen = port.local_addr()?.to_string();
        let jwt_secret = format!("{:032x}", rand::random::<u128>());
        let operator =
            hexrank_orders::token(&jwt_secret, Role::Operator, Id::new("console")?, TOKEN_LIFE)?;

        let settings = format!(
            "pings.max_speed_mps = {}\nrecord = {{ file_kb = 16384, files = 2 }}",
            Airport::MAX_SPEED_MPS
        );
        let mut on_free_ports = Config::from_toml(&settings)?;
        (on_free_ports.listen, on_free_ports.http) =
            ("127.0.0.1:0".to_owned(), "127.0.0.1:0".to_owned());
        (on_free_ports.data_dir, on_free_ports.record.folder) =
            (folder.join("state"), Some(folder.join("pings")));
        on_free_ports.console.orders_url = Some(format!("http://{}", orders.listen));
        on_free_ports.console.orders_token = Some(Token::new(operator)?);
        let (mut usual, defaults) = (on_free_ports.clone(), Config::default());
        (usual.listen, usual.http) = (defaults.listen, defaults.http);
        let server = match Server::start(usual) {
            Err(Error::Listen { .. }) => Server::start(on_free_ports),
            started => started,
        }?;

        orders.databases = vec![folder.join("orders.db").display().to_string()];
        (orders.server, orders.jwt_secret) =
            (server.listen_address().to_string(), jwt_secret.clone());
        drop(port);
        Ok(Self { server, orders: Service::start(orders).await?, jwt_secret })
    }

    fn print_introduction(&self, json: bool) -> Result<()> {
        let (listen, http) = (self.server.listen_address().to_string(), self.server.http_address());
        let (api, secret) = (self.orders.address().to_string(), &self.jwt_secret);
        if json {
            let started = json!({ "type": "started", "listen": listen, "http": http, "orders": api, "jwt_secret": secret });
            return output::print(&started, true);
        }
        let program = std::env::args().next().unwrap_or_else(|| "hexrank".to_owned());
        let unless_usual = |flag, address: &str, usual: String| {
            if address == usual { String::new() } else { format!(" --{flag} {address}") }
        };
        let at_server = unless_usual("server", &listen, Config::default().listen);
        let at_api = unless_usual("api", &api, hexrank_orders::Config::default().listen);
        let (area, lot) = (Airport::AREA, Airport::position());
        Ok(writeln!(
            io::stdout(),
            "Open the console at http://{http}/

A simulated city orders meals, with a dinner peak soon, and cabs queue at its airport.
The state server is on {listen}, and the order API on {api}. In another terminal, try:

  {program} queue {area}{at_server}
  {program} nearby {} {}{at_server}
  {program} history courier cab_01{at_server}
  curl http://{http}/v1/pickup-areas/{area}/queue
  HEXRANK_JWT_SECRET={secret} {program} routing overrides list{at_api}

Ctrl-C stops it and deletes its data.
",
            lot.lat,
            lot.lng,
        )?)
    }
}
