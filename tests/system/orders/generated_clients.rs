//! Other people's tools validate both OpenAPI documents and make clients from them, and the clients work.

use std::process::Command;

use serde_json::{Value, json};

use super::shop::{ANA, DELI, KIM, Shop};
use crate::counterparts::{PYTHON_TOOLS, SCRIPTS, output_of};

async fn documents(shop: &Shop) -> [(&'static str, String); 2] {
    let fetch = async |address: &str| {
        shop.web
            .get(format!("http://{address}/openapi.json"))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    [("state", fetch(&shop.server.http).await), ("orders", fetch(&shop.instances[0].address).await)]
}

#[tokio::test]
async fn both_documents_name_each_operation_once_and_say_nothing_of_rust() {
    for (name, text) in documents(&Shop::open("").await).await {
        for trace in ["[`", "```", "::", "Rust"] {
            assert!(!text.contains(trace), "{name} has {trace}");
        }
        let (document, mut names) =
            (serde_json::from_str::<Value>(&text).unwrap(), std::collections::HashSet::new());
        let paths = document["paths"].as_object().unwrap().values();
        for operation in paths.flat_map(|methods| methods.as_object().unwrap().values()) {
            assert!(names.insert(operation["operationId"].as_str().unwrap()), "{operation}");
        }
    }
}

#[tokio::test]
#[ignore = "it needs openapi-spec-validator, openapi-python-client and openapi-typescript"]
async fn generated_clients_take_a_ride_and_an_order_to_their_ends() {
    let (shop, folder) = (Shop::open("").await, tempfile::tempdir().unwrap());
    crate::load_lot(&shop.server.client().await, std::time::Duration::from_secs(600)).await;
    let tokens =
        json!({ "customer": ANA.token(), "restaurant": DELI.token(), "courier": KIM.token() });
    let path =
        format!("{PYTHON_TOOLS}:{SCRIPTS}/node_modules/.bin:{}", std::env::var("PATH").unwrap());
    let run = |line: &str| {
        let mut command = Command::new("sh");
        command
            .args(["-c", line])
            .current_dir(&folder)
            .env("PATH", &path)
            .env("NO_PROXY", "127.0.0.1");
        command.env("STATE_URL", format!("http://{}", shop.server.http));
        command.env("ORDERS_URL", format!("http://{}", shop.instances[0].address));
        let printed = output_of(command.env("TOKENS", tokens.to_string()).env("SCRIPTS", SCRIPTS));
        assert!(
            !printed.to_lowercase().contains("warn") && !printed.contains('⚠'),
            "{line}: {printed}"
        );
        printed
    };
    for (name, text) in documents(&shop).await {
        std::fs::write(folder.path().join(format!("{name}.json")), text).unwrap();
        run(&format!("openapi-spec-validator {name}.json"));
        run(&format!(
            "openapi-python-client generate --path {name}.json --output-path {name} --meta none --fail-on-warning"
        ));
        run(&format!("openapi-typescript {name}.json --output {name}.d.ts"));
    }
    run(
        r#"cp "$SCRIPTS"/generated_clients.* "$SCRIPTS/package.json" . && ln -s "$SCRIPTS/node_modules" ."#,
    );
    assert_eq!(run("python generated_clients.py"), "done\n");
    run("tsc --strict --target es2022 --module nodenext --types node generated_clients.ts");
    assert_eq!(run("node generated_clients.js"), "done\n");
    shop.assert_settled().await;
}
