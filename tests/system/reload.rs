//! SIGHUP, and the tickets with which a browser opens a stream.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use futures_util::StreamExt;
use hexrank_client::wire::{FrameWriter, Version};
use hexrank_client::{Client, Code, EventFilter, ListCounters, Request, Tls};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::access::{hello_in, with_token};
use crate::fleets::{add_confined_token, fill, server_with_north};
use crate::sockets::replies_in;
use crate::{Served, eventually, id};

impl Served {
    /// Sends SIGHUP, and waits until the log has one more of these words.
    pub async fn reload(&self, outcome: &str) {
        let count = || self.log_so_far().matches(outcome).count();
        let before = count();
        self.signal(Signal::HUP);
        eventually(async || count() > before).await;
    }

    /// Opens a stream, and returns the head of its reply and the socket.
    fn open_stream(&self, url: &str, header: &str) -> (String, BufReader<TcpStream>) {
        let mut socket = connect(&self.http);
        write!(
            socket,
            "GET {url} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{header}\r\n\r\n"
        )
        .unwrap();
        let mut reader = BufReader::new(socket);
        let lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        (Vec::from_iter(lines).join("\n"), reader)
    }

    fn ticket(&self, token: &str, request: Value) -> String {
        let (status, text) = self.request_as(token, "", "POST", "/v1/stream-tickets", &request);
        assert_eq!(status, 200, "{text}");
        serde_json::from_str::<Value>(&text).unwrap()["url"].as_str().unwrap().to_owned()
    }

    fn edit_config(&self, edit: impl Fn(&str) -> String) {
        let config = self.folder.path().join("hexrank.toml");
        std::fs::write(&config, edit(&std::fs::read_to_string(&config).unwrap())).unwrap();
    }
}

fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket
}

/// Waits until the server has closed the connection, and returns what it sent before that.
fn rest_of(mut socket: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    bytes
}

fn without_token(config: &str, name: &str) -> String {
    let tables = config
        .split("[[access.tokens]]")
        .filter(|table| !table.contains(&format!("name = \"{name}\"")));
    Vec::from_iter(tables).join("[[access.tokens]]")
}

#[tokio::test]
async fn sighup_ends_what_a_revoked_token_has_open_and_nothing_else() {
    let (server, [root, north]) = server_with_north("");
    let client = Client::connect_with(&server.listen, with_token(&north)).await.unwrap();
    fill(&client, "own").await;
    let mut notices = client.subscribe(EventFilter::default(), None).await.unwrap();
    let bearer = format!("authorization: Bearer {north}");
    let streams = [
        server.open_stream("/v1/events", &bearer),
        server.open_stream("/v1/couriers/own/positions?interval_s=3600", &bearer),
        server
            .open_stream(&server.ticket(&north, json!({ "stream": "/v1/events" })), "accept: */*"),
    ];
    // These sockets do not reconnect, as the client crate would.
    let [mut kept, revoked] = [&root, &north].map(|token| {
        let mut socket = connect(&server.listen);
        socket.write_all(hello_in(Version::V2, token).unsent()).unwrap();
        socket.peek(&mut [0]).unwrap();
        socket
    });

    let successor = add_confined_token(
        &server.folder.path().join("hexrank.toml"),
        "successor",
        "read",
        &["north"],
    );
    assert_eq!(server.request_as(&successor, "", "GET", "/v1/counters", &json!({})).0, 401);
    server.edit_config(|config| without_token(config, "of-north"));
    server.reload("reloaded tokens").await;

    server.get_as(&successor, "", "/v1/counters/own");
    assert_eq!(notices.next().await.unwrap().unwrap_err().code(), Some(Code::Unauthenticated));
    assert_eq!(client.courier(id("own")).await.unwrap_err().code(), Some(Code::Unauthenticated));
    for (head, stream) in streams {
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        rest_of(stream);
    }
    let last_words = format!("{:?}", replies_in(Version::V2, &rest_of(revoked)));
    assert!(last_words.contains("does not know the token"), "{last_words}");

    let mut writer = FrameWriter::default();
    writer
        .push_request(Version::V2, 0, 1, &Request::from(ListCounters::builder().build()))
        .unwrap();
    kept.write_all(writer.unsent()).unwrap();
    kept.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(format!("{:?}", replies_in(Version::V2, &rest_of(kept))).contains("CounterPage"));
    let log = server.whole_log();
    assert!(
        log.contains(r#""command":"BlockCourier","fleet":"north","token":"of-north""#),
        "{log}"
    );
}

#[tokio::test]
async fn a_token_that_gains_a_fleet_keeps_its_streams_and_one_that_loses_a_role_does_not() {
    let (server, [_, north]) = server_with_north("");
    let client = Client::connect_with(&server.listen, with_token(&north)).await.unwrap();
    let (_, mut stream) =
        server.open_stream("/v1/events", &format!("authorization: Bearer {north}"));
    server.edit_config(|config| config.replace(r#"["north"]"#, r#"["north", "south"]"#));
    server.reload("reloaded tokens").await;
    fill(&client, "own").await;
    assert!(stream.by_ref().lines().any(|line| line.unwrap().contains(r#""area_id":"own""#)));

    server.edit_config(|config| config.replace("\"admin\"", "\"ingest\""));
    server.reload("reloaded tokens").await;
    rest_of(stream);
    assert_eq!(client.courier(id("own")).await.unwrap_err().code(), Some(Code::Forbidden));
}

#[tokio::test]
async fn a_ticket_does_not_follow_its_token_into_another_fleet() {
    let (server, [root, _]) = server_with_north("");
    let url = server.ticket(&root, json!({ "stream": "/v1/events" }));
    server.edit_config(|config| {
        config.replace("name = \"root\"", "name = \"root\"\nfleets = [\"north\"]")
    });
    server.reload("reloaded tokens").await;
    assert!(server.open_stream(&url, "accept: */*").0.starts_with("HTTP/1.1 403"));
}

#[tokio::test]
async fn sighup_replaces_the_certificate_and_a_bad_file_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_owned();
    let [old, new] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let write = |name: &str, text: String| std::fs::write(path.join(name), text).unwrap();
    write("hexrank.toml", "[tls]\ncertificate = 'own.pem'\nkey = 'own.key'\n".to_owned());
    write("own.pem", old.cert.pem());
    write("own.key", old.signing_key.serialize_pem());
    let token = add_confined_token(&path.join("hexrank.toml"), "root", "admin", &[]);
    let (server, good) =
        (Served::start_in(folder, ""), std::fs::read_to_string(path.join("hexrank.toml")).unwrap());
    let connect = async |trusted: &rcgen::Certificate| {
        let mut options = with_token(&token);
        options.tls = Tls::trusting(trusted.pem().as_bytes()).ok();
        Client::connect_with(&server.listen, options).await
    };
    let earlier = connect(&old.cert).await.unwrap();

    for (config, cause) in [
        (format!("{good}roles = "), "line "),
        (without_token(&good, "root"), "letting anybody in takes a restart"),
        (
            good.replace("[tls]\ncertificate = 'own.pem'\nkey = 'own.key'", ""),
            "TLS on or off takes a restart",
        ),
    ] {
        write("hexrank.toml", config);
        server.reload("the old settings stay").await;
        assert!(server.log_so_far().contains(cause), "{cause}");
    }
    // The new certificate is there, and its key is not yet.
    write("hexrank.toml", good);
    write("own.pem", new.cert.pem());
    server.reload("the old settings stay").await;
    connect(&old.cert).await.unwrap();

    write("own.key", new.signing_key.serialize_pem());
    server.reload("reloaded tokens").await;
    assert!(connect(&new.cert).await.is_ok() && connect(&old.cert).await.is_err());
    // It trusts only the old certificate, and so could not have connected again.
    earlier.call(ListCounters::builder().build()).await.unwrap();
}

#[tokio::test]
async fn a_ticket_opens_one_stream_of_one_fleet_until_it_expires() {
    let (server, [root, north]) = server_with_north("");
    fill(&Client::connect_with(&server.listen, with_token(&north)).await.unwrap(), "own").await;
    let url = server.ticket(&north, json!({ "stream": "/v1/events?after=0&area_id=own" }));
    assert!(!url.contains(&north[4..]));
    let (head, stream) = server.open_stream(&url, "origin: https://shop.example");
    assert!(head.contains("access-control-allow-origin: *"), "{head}");
    assert!(stream.lines().any(|line| line.unwrap().contains(r#""token":"of-north""#)));
    // A ticket's fleet cannot be changed by a header.
    let (_, stream) = server.open_stream(&url, "hexrank-fleet: default");
    assert!(stream.lines().any(|line| line.unwrap().contains(r#""area_id":"own""#)));

    let ticket = url.rsplit_once('&').unwrap().1;
    let other_fleet = ticket.replace(&hex::encode("\x05north"), &hex::encode("\x07default"));
    for other in [
        format!("/v1/events?after=0&{ticket}"),
        format!("/v1/events?after=0&area_id=own&area_id=more&{ticket}"),
        format!("/v1/couriers/own/positions?after=0&area_id=own&{ticket}"),
        format!("/v1/counters?{ticket}"),
        format!("/v1/events?after=0&area_id=own&{other_fleet}"),
        "/v1/events?ticket=".to_owned(),
    ] {
        assert_eq!(server.request("GET", &other, &[], "").0, 401, "{other}");
    }
    for wrong in
        [json!({ "stream": "/v1/counters" }), json!({ "stream": "/v1/events", "ttl_s": 90_000 })]
    {
        assert_eq!(server.request_as(&root, "", "POST", "/v1/stream-tickets", &wrong).0, 422);
    }

    let brief =
        server.ticket(&north, json!({ "stream": "/v1/couriers/own/positions", "ttl_s": 1 }));
    rest_of(server.open_stream(&brief, "accept: */*").1);
    eventually(async || server.request("GET", &brief, &[], "").2.contains("has expired")).await;
}
