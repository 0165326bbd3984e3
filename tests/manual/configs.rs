//! The example configs have every setting.

/// The keys that a section takes, as the error for an unknown one lists them.
fn keys(refuse: fn(&str) -> String, section: &str) -> Vec<String> {
    let message = refuse(&format!("{section}\nunknown = 0"));
    let (_, listed) = message.split_once("expected").expect(&message);
    listed.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

fn missing_from(example: &str, refuse: fn(&str) -> String) -> Vec<String> {
    let lines = Vec::from_iter(example.lines().map(|line| line.trim_start_matches("# ")));
    let mut missing = Vec::new();
    for part in lines.chunk_by(|_, next| !next.starts_with('[')) {
        let section = part[0].split(' ').next().filter(|word| word.starts_with('[')).unwrap_or("");
        for key in keys(refuse, section) {
            let is_set = part.iter().any(|line| line.starts_with(&format!("{key} = ")));
            let is_section =
                lines.iter().any(|line| line.starts_with('[') && line.contains(&format!("{key}]")));
            missing.extend((!is_set && !is_section).then(|| format!("{section} {key}")));
        }
    }
    missing
}

#[test]
fn the_example_configs_have_every_setting() {
    let server = include_str!("../../examples/hexrank.toml");
    let refuse = |text: &str| hexrank_server::Config::from_toml(text).unwrap_err().to_string();
    crate::assert_none(missing_from(server, refuse));
    assert_eq!(missing_from(&server.replace("idle_s", "idle"), refuse), ["[limits] idle_s"]);

    let refuse = |text: &str| hexrank_orders::Config::from_toml(text).err().unwrap().to_string();
    crate::assert_none(missing_from(include_str!("../../examples/orders.toml"), refuse));
}
