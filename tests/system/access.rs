//! Tokens, roles, TLS, other origins, and users' text in logs and metrics.

use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use hexrank_client::codec::Decoder;
use hexrank_client::wire::{FrameReader, FrameWriter, Hello, Version, Welcome, read_handshake};
use hexrank_client::{
    Area, Client, Code, EventFilter, ListCounters, Notice, Options, Outline, PutAreas, Reply,
    Request, SetCounter, Tls, Token,
};
use rustix::process::Signal;

use crate::client::proxy;
use crate::sockets::{exchange, replies, replies_in};
use crate::{Served, hexrank, id, ping_in_lot, put_in_lot, run, text};

const ROLES: [&str; 5] = ["metrics", "read", "ingest", "dispatch", "admin"];

pub fn add_token(config: &Path, name: &str, role: &str) -> String {
    let made = run(&["token", name, "--role", role, "--config", text(config)], "");
    assert!(made.succeeded, "{}", made.err);
    made.out.trim().to_owned()
}

/// Starts a server that has a token for each role and logs all that it can, and returns the tokens.
fn server_with_tokens(more: &str) -> (Served, [String; 5]) {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("hexrank.toml");
    std::fs::write(&config, format!("[log]\nlevel = 'trace'\n{more}")).unwrap();
    let tokens = ROLES.map(|role| add_token(&config, role, role));
    assert!(!std::fs::read_to_string(&config).unwrap().contains(&tokens[0][4..]));
    (Served::start_in(folder, ""), tokens)
}

pub fn with_token(token: &str) -> Options {
    let mut options = Options::default();
    options.token = Token::new(token).ok();
    options
}

/// The TLS settings of an HTTP client that trusts only this certificate.
pub fn https_trusting(pem: &str) -> ureq::tls::TlsConfig {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; see docs/guides/access.md"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let certificate = ureq::tls::Certificate::from_pem(pem.as_bytes()).unwrap();
    ureq::tls::TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider.into())
        .root_certs([certificate].into())
        .build()
}

fn hello(token: &str) -> FrameWriter {
    hello_in(Version::V1, token)
}

pub fn hello_in(version: Version, token: &str) -> FrameWriter {
    let mut hello = Hello::offering(version..=version, 0);
    hello.token = Token::new(token).ok();
    FrameWriter::after_handshake(&hello)
}

/// Every request that has a golden vector, by name.
pub fn every_request(version: Version) -> Vec<(String, Request)> {
    let vectors = match version {
        Version::V1 => include_str!("../../protocol/tests/vectors.txt"),
        _ => include_str!("../../protocol/tests/vectors-2.txt"),
    };
    let decode = |bytes: &[u8]| match version {
        Version::V1 => borsh::from_slice::<Request>(bytes).ok(),
        _ => Decoder::strict(bytes).read_whole().ok(),
    };
    let ping = ("Ping".to_owned(), ping_in_lot(id("a")).into());
    let requests = vectors.split("\n\n").skip(1).filter_map(|vector| {
        let (value, digits) = vector.split_once('\n')?;
        let request = decode(&hex::decode(digits.trim()).unwrap())?;
        Some((value.split_once(' ')?.0.to_owned(), request))
    });
    requests.filter(|(_, request)| !matches!(request, Request::Ping(_))).chain([ping]).collect()
}

#[test]
fn each_role_may_do_just_what_the_manual_says() {
    [Version::V1, Version::V2].into_iter().for_each(check_roles);
}

fn check_roles(version: Version) {
    let for_admin = "ReadBackup PutAreas DeleteArea BlockCourier UnblockCourier RemoveMember MoveMember PauseArea \
                     SetQueue Reinstate TryAreas ResumeArea GrantPass RevokePass FreezeExpiry ThawExpiry AddNode RemoveNode TransferLeader \
                     PutFleet DeleteFleet RestoreFleet EraseCourier";
    let ((server, tokens), requests) = (server_with_tokens(""), every_request(version));
    assert!(requests.len() >= 59);
    for (role, token) in ROLES.iter().zip(&tokens) {
        let mut writer = hello_in(version, token);
        for (number, (_, request)) in (0..).zip(&requests) {
            writer.push_request(version, 0, number, request).unwrap();
        }
        let replies = replies_in(version, &exchange(&server, writer.unsent(), 1 << 20));
        for (number, (name, request)) in (0..).zip(&requests) {
            let allowed: &[&str] = match request {
                _ if for_admin.split(' ').any(|operation| operation == name) => &["admin"],
                Request::Ping(_) => &["ingest", "admin"],
                _ if request.is_read() => &["read", "dispatch", "admin"],
                _ => &["dispatch", "admin"],
            };
            let is_forbidden = replies.iter().any(|reply| matches!(reply, (to, Reply::Refused(refusal)) if (*to, refusal.code) == (number, Code::Forbidden)));
            assert_eq!(is_forbidden, !allowed.contains(role), "{name} for {role} in {version:?}");
        }
    }
}

#[test]
fn a_stranger_gets_nothing_on_either_port_and_no_token_is_logged() {
    let (server, [metrics, read, ingest, dispatch, admin]) = server_with_tokens("");
    let near_miss = admin[..admin.len() - 1].to_owned();
    for token in ["", &near_miss] {
        let mut writer = hello(token);
        writer
            .push(0, 1, &Request::from(SetCounter::builder().counter_id(id("c")).limit(1).build()))
            .unwrap();
        let answer = exchange(&server, writer.unsent(), 1000);
        let mut rest = &answer[..];
        let welcome: Welcome = read_handshake(&mut rest).unwrap().unwrap();
        assert_eq!(welcome.refusal.unwrap().code, Code::Unauthenticated);
        assert!(FrameReader::default().next_item(&mut rest).unwrap().is_none());
    }
    server.run("counter list").assert_failed_with("the server needs a token (unauthenticated)");
    server
        .run(&format!("counter set c 1 --token {read}"))
        .assert_failed_with("the role dispatch (forbidden)");
    // A long request is refused on its header, and the connection goes on after it.
    let mut writer = hello(&dispatch);
    writer.push(0, 1, &vec![0u8; 2 << 20]).unwrap();
    writer.push(0, 2, &Request::from(ListCounters::builder().build())).unwrap();
    for (len, count) in [(1000, 1), (writer.unsent_len(), 2)] {
        let replies = replies(&exchange(&server, &writer.unsent()[..len], 1 << 20));
        assert!(
            matches!(&replies[0], (1, Reply::Refused(refusal)) if refusal.code == Code::TooLarge)
        );
        assert!(
            replies.len() == count
                && replies[1..].iter().all(|reply| matches!(reply, (2, Reply::CounterPage(_))))
        );
    }
    let listed = hexrank()
        .args(["counter", "list", "--server", &server.listen])
        .env("HEXRANK_TOKEN", &read)
        .output()
        .unwrap();
    assert!(String::from_utf8(listed.stdout).unwrap().contains("no items"));
    let help = hexrank().arg("--help").env("HEXRANK_TOKEN", &read).output().unwrap();
    assert!(!String::from_utf8(help.stdout).unwrap().contains(&read));

    let status = |method: &str, path: &str, token: &str| {
        server.request(method, path, &[("authorization", &format!("bearer {token}"))], "[]").0
    };
    let paths = server.get("/openapi.json").1["paths"].clone();
    for (path, methods) in paths.as_object().unwrap() {
        let expected =
            if ["/healthz", "/readyz", "/openapi.json"].contains(&&**path) { 200 } else { 401 };
        for method in methods.as_object().unwrap().keys() {
            assert_eq!(
                status(&method.to_uppercase(), &path.replace(['{', '}'], ""), &near_miss),
                expected,
                "{path}"
            );
        }
    }
    assert_eq!(server.get("/v1/counters").1["code"], "unauthenticated");
    for (method, path, expected) in [
        ("GET", "/metrics", [200, 403, 200, 200]),
        ("GET", "/v1/counters", [200, 403, 200, 200]),
        ("GET", "/v1/events?after=999", [422, 403, 422, 422]),
        ("GET", "/v1/couriers/a/positions", [404, 403, 404, 404]),
        ("POST", "/v1/pings", [403, 200, 403, 200]),
        ("POST", "/v1/pickup-areas", [403, 403, 403, 400]),
    ] {
        assert_eq!(
            [&read, &ingest, &dispatch, &admin].map(|token| status(method, path, token)),
            expected,
            "{path}"
        );
    }
    for (path, methods) in
        paths.as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/"))
    {
        for method in methods.as_object().unwrap().keys() {
            let got = status(&method.to_uppercase(), &path.replace(['{', '}'], ""), &metrics);
            assert_ne!(got, 200, "{method} {path}");
        }
    }
    assert_eq!(
        ["/metrics", "/console/session"].map(|path| status("GET", path, &metrics)),
        [200, 403]
    );
    let log = server.whole_log();
    assert!(log.contains("does not know the token") && !log.contains("hxr_"), "{log}");
}

#[tokio::test]
async fn a_token_that_is_taken_out_of_the_config_ends_calls_and_subscriptions() {
    let (mut server, [.., admin]) = server_with_tokens("");
    let (retarget, target) = tokio::sync::watch::channel(server.listen.clone());
    let client =
        Client::connect_with(proxy(target, u64::MAX).await.0, with_token(&admin)).await.unwrap();
    let mut notices = client.subscribe(EventFilter::default(), None).await.unwrap();
    assert!(!format!("{client:?}").contains(&admin));

    let config = server.folder.path().join("hexrank.toml");
    run(&["token", "admin", "--role", "read", "--config", text(&config)], "")
        .assert_failed_with("has \"admin\" twice");
    std::fs::remove_file(&config).unwrap();
    add_token(&config, "successor", "admin");
    server.stop(Signal::KILL);
    server.resume().unwrap();
    retarget.send(server.listen.clone()).unwrap();
    assert_eq!(client.courier(id("a")).await.unwrap_err().code(), Some(Code::Unauthenticated));
    assert_eq!(notices.next().await.unwrap().unwrap_err().code(), Some(Code::Unauthenticated));
}

#[tokio::test]
async fn both_ports_the_client_and_the_command_line_speak_tls() {
    let folder = tempfile::tempdir().unwrap();
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let write = |name: &str, pem: String| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (certificate, key) =
        (write("own.pem", own.cert.pem()), write("own.key", own.signing_key.serialize_pem()));
    let (other_certificate, wrong_key) = (
        write("other.pem", other.cert.pem()),
        write("other.key", other.signing_key.serialize_pem()),
    );
    let (server, [.., admin]) =
        server_with_tokens(&format!("[tls]\ncertificate = '{certificate}'\nkey = '{key}'"));
    let by_name = |address: &str| address.replace("127.0.0.1", "localhost");

    let mut options = with_token(&admin);
    (options.tls, options.timeout) =
        (Tls::trusting(own.cert.pem().as_bytes()).ok(), Duration::from_secs(60));
    let client = Client::connect_with(by_name(&server.listen), options).await.unwrap();
    let mut notices = client.subscribe(EventFilter::default(), None).await.unwrap();
    put_in_lot(&client, 0..50_000).await;
    assert!(matches!(notices.next().await, Some(Ok(Notice::Event(_)))));
    // Megabytes each way fill the sockets, so that TLS has to hold bytes back.
    let outline = Outline::Circle { lat: 0.0, lng: 0.0, radius_m: 1.0 };
    let area =
        |n: u64| Area::builder().area_id(n).name("n".repeat(1000)).outline(outline.clone()).build();
    client
        .call(PutAreas::builder().areas(Vec::from_iter((0..12_000).map(area))).build())
        .await
        .unwrap();
    assert!(client.backup().await.unwrap().len() > 12_000_000);

    let call = |address: &str, more: &[&str]| {
        run(&[&["counter", "list", "--token", &admin, "--server", address], more].concat(), "")
    };
    assert!(call(&by_name(&server.listen), &["--tls-ca", &certificate]).succeeded);
    call(&by_name(&server.listen), &["--tls-ca", &other_certificate])
        .assert_failed_with("invalid peer certificate");
    call(&server.listen, &["--tls-ca", &certificate]).assert_failed_with("not valid for name");
    call(&server.listen, &[]).assert_failed_with("it uses TLS, and the client does not");
    call(&Served::start().listen, &["--tls-ca", &key])
        .assert_failed_with("own.key: found no certificate");
    let plain = Served::start();
    call(&plain.listen, &["--tls-ca", &certificate]).assert_failed_with("does the server use TLS?");

    let tls = https_trusting(&own.cert.pem());
    let agent: ureq::Agent =
        ureq::Agent::config_builder().tls_config(tls).proxy(None).build().into();
    let get = |scheme| {
        agent
            .get(format!("{scheme}://{}/v1/couriers/7", by_name(&server.http)))
            .header("authorization", format!("Bearer {admin}"))
            .call()
    };
    assert!(get("https").unwrap().body_mut().read_to_string().unwrap().contains("available"));
    assert!(get("http").is_err());

    let serve = |more: &[&str]| {
        run(
            &[
                &["serve", "--data-dir", text(folder.path()), "--tls-certificate", &certificate],
                more,
            ]
            .concat(),
            "",
        )
    };
    serve(&[]).assert_failed_with("TLS needs both a certificate and a key");
    let pasted = serve(&[&format!("--tls-key={}", own.signing_key.serialize_pem())]);
    assert_eq!(
        pasted.err,
        "error: TLS takes the paths of a certificate and a key, not their text\n"
    );
    serve(&["--tls-key", &wrong_key]).assert_failed_with("cannot use");
    serve(&["--tls-key", &certificate])
        .assert_failed_with("own.pem: it holds no unencrypted private key");
}

#[test]
fn beyond_loopback_it_needs_tokens_or_leave_to_go_without() {
    let folder = tempfile::tempdir().unwrap();
    let start = |listen: &str, http: &str, more: &str| {
        let mut config = hexrank_server::Config::from_toml(&format!(
            "listen = '{listen}:0'\nhttp = '{http}:0'\n{more}"
        ))
        .unwrap();
        config.data_dir = folder.path().join("data");
        hexrank_server::Server::start(config).map(drop).map_err(|error| error.to_string())
    };
    for (listen, http) in [("0.0.0.0", "localhost"), ("127.0.0.1", "0.0.0.0")] {
        assert!(
            start(listen, http, "")
                .unwrap_err()
                .contains("is not loopback, and there are no tokens")
        );
    }
    assert!(!folder.path().join("data").exists());
    let (_, grant) = hexrank_server::new_token(id("ops"), vec![hexrank_server::Role::Admin]);
    assert_eq!(
        [
            start("0.0.0.0", "0.0.0.0", &grant),
            start("0.0.0.0", "0.0.0.0", "access.allow_no_tokens = true")
        ],
        [Ok(()), Ok(())]
    );
}

#[test]
fn without_tokens_a_page_of_another_origin_can_neither_change_nor_read() {
    let server = Served::start();
    let own = format!("http://{}", server.http);
    let statuses = |headers: &[(&str, &str)]| {
        let change = server.request("PUT", "/v1/counters/c", headers, r#"{"limit":1}"#).0;
        [
            change,
            server.request("GET", "/v1/counters", headers, "").0,
            server.request("GET", "/metrics", headers, "").0,
        ]
    };
    for foreign in [
        &[("origin", "https://example.com")][..],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[("sec-fetch-site", "cross-site")],
        &[("sec-fetch-site", "same-site")],
        // A page whose name has been pointed at loopback is of the same origin to the browser.
        &[("host", "example.com:7441"), ("origin", "http://example.com:7441")],
        &[("host", "localhost.example.com")],
        &[("host", "127.0.0.1.example.com")],
    ] {
        assert_eq!(statuses(foreign), [403; 3], "{foreign:?}");
    }
    // A form can post to the binary port too, with frames in its body.
    let mut frames = hello("");
    frames
        .push(0, 1, &Request::from(SetCounter::builder().counter_id(id("c")).limit(1).build()))
        .unwrap();
    assert_eq!(
        exchange(&server, &[b"POST / HTTP/1.1\r\n\r\n", frames.unsent()].concat(), 1000),
        b""
    );
    assert_eq!(server.get("/v1/counters/c").0, 404);

    for welcome in [
        &[("origin", &*own), ("sec-fetch-site", "same-origin")][..],
        &[("host", "localhost:7441")],
        &[("host", "[::1]:7441")],
    ] {
        assert_eq!(statuses(welcome), [200; 3], "{welcome:?}");
    }
}

#[test]
fn an_id_reaches_no_log_or_metric_and_no_terminal_unescaped() {
    let server = Served::configured("[log]\nlevel = 'trace'");
    let hostile = "x\"}\nforged\u{1b}[2J\u{9b}1m\u{202e}\u{7f}";
    for line in [
        "ping ID 1 1 --tags ID",
        "counter set ID 1",
        "offer make ID --job ID",
        "offer make ID --job ID",
        "events",
        "nearby 1 1 --status offered",
    ] {
        for json in ["", " --json"] {
            let ran = server.run(&(line.replace("ID", hostile) + json));
            let printed = ran.out + &ran.err;
            assert!(
                printed.is_ascii()
                    && !printed.contains(['\u{1b}', '\u{7f}'])
                    && !printed.contains("\nforged"),
                "{printed}"
            );
        }
    }
    assert_eq!(server.json("job list")["items"][0]["job_id"], hostile);
    assert!(!server.request("GET", "/metrics", &[], "").2.contains("forged"));
    assert!(!server.whole_log().contains("forged"));
}
