//! Tokens, TLS and limits hold on this port as on the others.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustix::process::Signal;

use super::{RESP, Redis};
use crate::access::add_token;
use crate::{Served, eventually, run, text};

fn folder_with(settings: &str) -> (tempfile::TempDir, std::path::PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("hexrank.toml");
    std::fs::write(&config, format!("{RESP}{settings}")).unwrap();
    (folder, config)
}

#[tokio::test]
async fn a_token_gives_its_roles_in_its_fleets_until_it_is_revoked() {
    let (folder, config) = folder_with("");
    let [admin, ingest, read] =
        ["admin", "ingest", "read"].map(|role| add_token(&config, role, role));
    let without_city = std::fs::read_to_string(&config).unwrap();
    let made = run(
        &["token", "city", "--role", "admin", "--fleet", "oslo", "--config", text(&config)],
        "",
    );
    let (server, city) = (Served::start_in(folder, ""), made.out.trim());
    let mut redis = Redis::connect(&server.resp);
    redis.check(&format!(
        r#"GEOPOS default ana -> -NOAUTH ...
        GEOADD default 10 50 ana -> -NOAUTH ...
        HELLO 3 -> -NOAUTH ...
        AUTH guess -> -WRONGPASS ...
        AUTH read {admin} -> -WRONGPASS ...
        AUTH {ingest} -> OK
        GEOADD default 10 50 ana -> 1
        GEOADD oslo 10 50 ana -> -NOPERM ...
        GEOPOS default ana -> -NOPERM ...
        XREAD STREAMS events 0 -> -NOPERM ...
        AUTH read {read} -> OK
        GEOPOS default ana -> [[10 50]]
        GEOADD default 11 50 ana -> -NOPERM ...
        ZREM default ana -> -NOPERM ...
        HX set_counter {{"counter_id":"vans","limit":1}} -> -NOPERM ...
        HELLO 2 AUTH default {admin} -> [server hexrank ...
        GEOADD oslo 10 60 bo -> 1
        AUTH {city} -> OK
        GEOPOS oslo bo ana -> [[10 60] nil]
        GEOPOS default ana -> -NOPERM ...
        GEOADD default 11 50 ana -> -NOPERM ...
        ZSCAN default 0 -> -NOPERM ...
        EXISTS default -> -NOPERM ...
        ZRANGE default:queue:lot 0 -1 -> -NOPERM ...
        XREAD STREAMS default:events 0 -> -NOPERM ...
        HX get_courier {{"courier_id":"bo"}} -> {{"courier_id":"bo"..."#
    ));

    redis.send(&["XREAD BLOCK 0 STREAMS events $"]);
    std::fs::write(&config, without_city).unwrap();
    server.signal(Signal::HUP);
    assert!(redis.next().starts_with("-NOAUTH"));
    assert!(Redis::open(&format!("redis://:{city}@{}", server.resp)).is_err());
    assert!(Redis::open(&format!("redis://:{read}@{}?protocol=3", server.resp)).is_ok());
}

#[test]
fn with_a_certificate_the_port_speaks_only_tls() {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (folder, _) = folder_with("[tls]\ncertificate = 'own.pem'\nkey = 'own.key'");
    std::fs::write(folder.path().join("own.pem"), own.cert.pem()).unwrap();
    std::fs::write(folder.path().join("own.key"), own.signing_key.serialize_pem()).unwrap();
    let server = Served::start_in(folder, "");
    let plain = Redis::open(&format!("redis://{}", server.resp));
    assert!(plain.and_then(|mut plain| redis::cmd("PING").exec(&mut plain.0)).is_err());

    let mut roots = rustls::RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; see docs/guides/access.md"
    )]
    let settings =
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let session =
        rustls::ClientConnection::new(Arc::new(settings), "localhost".try_into().unwrap());
    let mut stream =
        rustls::StreamOwned::new(session.unwrap(), TcpStream::connect(&server.resp).unwrap());
    stream.write_all("GEOADD default 10 50 ana\r\n".repeat(2000).as_bytes()).unwrap();
    let replies = BufReader::new(stream).lines().take(2000).map(Result::unwrap);
    assert_eq!(replies.collect::<String>(), ":1".to_owned() + ":0".repeat(1999).as_str());
}

#[tokio::test]
async fn connections_couriers_and_requests_are_limited() {
    let server = Served::configured(&format!("{RESP}limits.connections = 1"));
    let mut redis = Redis::connect(&server.resp);
    redis.check(
        r#"HX put_fleet {"name":"small","settings":{"limits":{"couriers":1}}} -> {...
        HX put_fleet {"name":"slow","settings":{"limits":{"requests_per_s":5}}} -> {...
        GEOADD small 10 50 ana -> 1
        GEOADD small 10 50 bo -> -ERR the ping is refused..."#,
    );
    let replies = redis.pipeline(&["GEOADD slow 10 50 ana"; 100]);
    assert!(replies.iter().any(|reply| super::shown(reply).starts_with("-TRYAGAIN")));

    let ping = || redis::cmd("PING").exec(&mut Redis::open(&format!("redis://{}", server.resp))?.0);
    assert!(ping().is_err());
    drop(redis);
    eventually(async || ping().is_ok()).await;
}
