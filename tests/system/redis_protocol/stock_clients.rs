//! Other people's clients, with their default settings.

use std::process::Command;
use std::time::Duration;

use hexrank_client::Client;

use super::RESP;
use crate::access::{add_token, with_token};
use crate::counterparts::{PYTHON_TOOLS, SCRIPTS, output_of};
use crate::{Served, load_lot};

/// Starts a server that wants a token and has the area `lot`, and returns its URL with the token.
async fn guarded_server() -> (Served, String) {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("hexrank.toml");
    std::fs::write(&config, RESP).unwrap();
    let (token, server) = (add_token(&config, "ops", "admin"), Served::start_in(folder, ""));
    let client = Client::connect_with(&server.listen, with_token(&token)).await.unwrap();
    load_lot(&client, Duration::from_secs(600)).await;
    let url = format!("redis://default:{token}@{}/0", server.resp);
    (server, url)
}

fn valkey_cli(server: &Served, url: &str, line: &str, input: &str) -> String {
    let (peer, path) =
        (std::env::var("HEXRANK_TEST_PEER").unwrap(), server.folder.path().join("input"));
    std::fs::write(&path, input).unwrap();
    let mut command = Command::new(std::path::Path::new(&peer).with_file_name("valkey-cli"));
    command.args(["--no-auth-warning", "-u", url]).args(line.split_whitespace());
    output_of(command.stdin(std::fs::File::open(path).unwrap()))
}

async fn run_script(program: &str, script: &str) {
    for protocol in ["2", "3"] {
        let (_server, url) = guarded_server().await;
        let printed =
            output_of(Command::new(program).args([script, &url, protocol]).current_dir(SCRIPTS));
        assert_eq!(printed, "done\n");
    }
}

#[tokio::test]
#[ignore = "it needs redis-py"]
async fn redis_py_works() {
    run_script(&format!("{PYTHON_TOOLS}/python"), "redis_client.py").await;
}

#[tokio::test]
#[ignore = "it needs ioredis"]
async fn ioredis_works() {
    run_script("node", "redis_client.js").await;
}

#[tokio::test]
#[ignore = "it needs valkey-cli, beside the server program in HEXRANK_TEST_PEER"]
async fn valkey_cli_works() {
    let (server, url) = guarded_server().await;
    let cli = |line, input: &str| valkey_cli(&server, &url, line, input);
    assert_eq!(cli("GEOADD default -122.386 37.616 ana", ""), "1\n");
    assert_eq!(cli("-3 --json GEOPOS default ana bo", ""), "[[-122.386,37.616],null]\n");
    let typed = "ZRANGE queue:lot 0 -1\nHX reserve_next '{\"area_id\": \"lot\"}'\n";
    assert!(cli("", typed).starts_with("ana\n{\"area_id\":\"lot\""));
    let import =
        String::from_iter((0..500).map(|number| format!("GEOADD oslo 10.7 59.9 c{number}\r\n")));
    assert!(cli("--pipe", &import).contains("errors: 0, replies: 500"));
    assert_eq!(cli("ZCARD oslo", ""), "500\n");
}

/// In the guide a command follows `> `, and the next line is its reply, or three dots for any but an error.
#[test]
#[ignore = "it needs valkey-cli, beside the server program in HEXRANK_TEST_PEER"]
fn the_guides_commands_get_its_replies() {
    let server = Served::configured(RESP);
    server.json(&format!("areas load {}", crate::example("areas.geojson")));
    let guide = Vec::from_iter(include_str!("../../../docs/guides/from-redis.md").lines());
    let steps = Vec::from_iter(
        guide.windows(2).filter_map(|pair| Some((pair[0].strip_prefix("> ")?, pair[1]))),
    );
    assert!(steps.len() > 5);
    for (command, expected) in steps {
        let reply = valkey_cli(&server, &format!("redis://{}", server.resp), "-2 --json", command);
        assert!(
            reply.trim() == expected || (expected == "..." && !reply.starts_with("error")),
            "{command}: {reply}"
        );
    }
}
