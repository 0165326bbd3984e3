//! What only PostgreSQL does: failovers, locked rows, poolers and roles.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use reqwest::Url;
use tokio::sync::watch;

use super::shop::{ANA, DELI, KIM, Shop, basket, connect, execute};
use crate::running::Running;
use crate::{Served, eventually, run};

async fn shop_on_postgres(settings: &str) -> (Shop, Url) {
    let shop = Shop::prepare(Served::start(), settings, 1).await;
    let url = Url::parse(&shop.databases[0]).unwrap();
    assert_eq!(url.scheme(), "postgres", "`.ci/with-postgres` provides the database");
    (shop, url)
}

fn at_port(url: &Url, port: u16) -> String {
    let mut url = url.clone();
    url.set_port(Some(port)).unwrap();
    url.into()
}

async fn end_sessions(url: &Url) {
    let sql = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity \
               WHERE datname = current_database() AND pid <> pg_backend_pid()";
    execute(url.as_str(), sql).await;
}

/// Passes connections on to the database. A message on the returned channel makes those that are
/// open fall silent at both ends, without closing them.
async fn proxy(database: &Url) -> (String, watch::Sender<()>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, silence) =
        (at_port(database, listener.local_addr().unwrap().port()), watch::Sender::new(()));
    let (address, silencer) = (database.socket_addrs(|| None).unwrap()[0], silence.clone());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut silence = silence.subscribe();
            tokio::spawn(async move {
                let mut server = tokio::net::TcpStream::connect(address).await.unwrap();
                client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                    _ = silence.changed() => std::future::pending().await,
                }
            });
        }
    });
    (url, silencer)
}

struct PgBouncer {
    _process: Running,
    url: String,
    _folder: tempfile::TempDir,
}

impl PgBouncer {
    /// All settings but the address and the accounts are PgBouncer's defaults, unless `settings` has them.
    async fn start(database: &Url, settings: &str) -> Self {
        let (folder, upstream) = (tempfile::tempdir().unwrap(), database.port().unwrap());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={upstream} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\n{settings}\n"
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), config).unwrap();
        let mut command = Command::new("/usr/sbin/pgbouncer");
        // It refuses to run as root.
        command.args(["--user", "postgres"].iter().filter(|_| rustix::process::getuid().is_root()));
        command.arg("pgbouncer.ini").current_dir(folder.path()).stderr(Stdio::null());
        let _process = Running::start(&mut command);
        eventually(async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
        Self { _process, url: at_port(database, port), _folder: folder }
    }
}

impl Shop {
    async fn deliver_one(&self) {
        let order = self.on_its_way("pm_card_visa").await;
        self.act(KIM, &order, "deliver").await.ok();
        self.until(&order, "/payment/status", "captured").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn after_a_failover_that_leaves_connections_silent_orders_are_dispatched_again() {
    let (mut shop, database) =
        shop_on_postgres("limits.database_s = 5\ndispatch.offer_s = 60").await;
    let silence;
    (shop.databases[0], silence) = proxy(&database).await;
    let shop = shop.with_deli().await;
    let order = shop.accepted("pm_card_visa").await;

    silence.send_replace(());
    let began = std::time::Instant::now();
    eventually(async || {
        shop.ping(KIM, 0).await;
        let offers = shop.call(KIM, "GET /v1/courier/offers", Default::default()).await;
        offers.json["offers"][0]["stops"][0].is_object()
    })
    .await;
    eventually(async || shop.try_place(ANA, basket("pm_card_declined")).await.status < 300).await;
    println!("dispatch and ordering work again after {:?}", began.elapsed());
    shop.answer_offer(KIM, "accept").await.ok();
    shop.act(KIM, &order, "pickup").await.ok();
    eventually(async || shop.is_ready().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn after_its_sessions_are_killed_no_placement_fails() {
    let (shop, database) = shop_on_postgres("").await;
    let shop = shop.with_deli().await;
    for _ in 0..3 {
        futures_util::future::join_all([(); 8].map(|()| shop.place("pm_card_visa"))).await;
        end_sessions(&database).await;
    }
    shop.place("pm_card_visa").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_that_somebody_has_locked_holds_up_only_its_own_order() {
    let (shop, database) = shop_on_postgres("").await;
    let shop = shop.with_deli().await;
    let locked = shop.place("pm_card_visa").await;
    shop.until(&locked, "/state", "awaiting_restaurant").await;
    let mut session = connect(database.as_str()).await;
    sqlx::raw_sql("BEGIN; SELECT 1 FROM orders FOR UPDATE").execute(&mut session).await.unwrap();

    let (waiting, ()) = tokio::join!(shop.act(DELI, &locked, "accept"), shop.deliver_one());
    assert_eq!(waiting.refusal(), (503, "unavailable"));
    assert!(shop.is_ready().await);
    sqlx::raw_sql("COMMIT").execute(&mut session).await.unwrap();
    shop.act(DELI, &locked, "accept").await.ok();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_a_read_only_database_the_instance_is_not_ready() {
    let (shop, database) = shop_on_postgres("").await;
    let (shop, name) = (shop.with_deli().await, &database.path()[1..]);
    let server = std::env::var("HEXRANK_TEST_POSTGRES").unwrap();
    let set = |value| format!("ALTER DATABASE {name} SET default_transaction_read_only = {value}");
    execute(&server, &set("on")).await;
    end_sessions(&database).await;
    shop.until_stalled("checking the databases").await;

    // The sessions that are open stay read-only, as those of a former primary do.
    execute(&server, &set("off")).await;
    eventually(async || shop.is_ready().await).await;
    shop.deliver_one().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn pgbouncer_serves_in_session_mode_and_is_refused_in_transaction_mode() {
    let (mut shop, database) = shop_on_postgres("").await;
    let sharing = PgBouncer::start(&database, "pool_mode = transaction").await;
    shop.databases[0].clone_from(&sharing.url);
    let refusal = shop.spawn().err().unwrap();
    assert!(refusal.contains("pool_mode = transaction"), "{refusal}");

    let as_it_comes = PgBouncer::start(&database, "").await;
    shop.databases[0].clone_from(&as_it_comes.url);
    shop.with_deli().await.deliver_one().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_may_not_create_tables_runs_once_their_owner_has_migrated() {
    let (mut shop, owner) = shop_on_postgres("").await;
    let (role, mut limited) = (&owner.path()[1..], owner.clone());
    let create = format!("CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    execute(owner.as_str(), &create).await;
    limited.set_username(role).unwrap();
    shop.databases[0] = limited.into();
    let refusal = shop.spawn().err().unwrap();
    assert!(refusal.contains("hexrank orders migrate"), "{refusal}");

    run(&["orders", "migrate", "--json", "--database", owner.as_str()], "").lines();
    let grant =
        format!("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}");
    execute(owner.as_str(), &grant).await;
    shop.with_deli().await.deliver_one().await;
}
