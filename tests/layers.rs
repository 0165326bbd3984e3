//! Checks that each crate's top-level modules import one way only, as ARCHITECTURE.md draws them.

use std::fs;
use std::path::{Path, PathBuf};

/// A crate's top-level modules, a layer to a row, from the top down. A module may import only those
/// that stand after it, in its own row or in a lower one.
type Layers = &'static [&'static [&'static str]];

const SERVER: Layers = &[
    // These two hold only tests.
    &["scenarios", "simulation"],
    &["server", "replay"],
    &["net", "http"],
    &["router"],
    &["cluster", "writer", "feed", "scanner", "maintenance"],
    &["storage"],
    &["node", "handoff", "admission", "recorder", "metrics"],
    &["config", "input", "validation", "access"],
    &["positions", "geofence"],
    &["limits", "error", "sphere", "clock", "sync", "cache", "fatal"],
];

const ORDERS: Layers = &[
    &["service"],
    &["http", "worker", "retention"],
    &["dispatch", "payments", "tracking", "shipping", "ordering", "catalog"],
    &["store", "state_server", "auth"],
    &["model", "routing", "zones"],
    &["config", "support", "error"],
];

#[test]
fn the_server_keeps_to_its_layers() {
    assert_layers("server/src", SERVER);
}

#[test]
fn the_order_api_keeps_to_its_layers() {
    assert_layers("orders/src", ORDERS);
}

fn assert_layers(source: &str, layers: Layers) {
    let faults = faults(&Path::new(env!("CARGO_MANIFEST_DIR")).join(source), layers);
    assert!(faults.is_empty(), "in {source}:\n{}", faults.join("\n"));
}

/// Describes each import against the order, and each module that the source or the table lacks.
fn faults(source: &Path, layers: Layers) -> Vec<String> {
    let modules = layers.concat();
    let rank = |name: &str| modules.iter().position(|module| *module == name);
    let (mut faults, mut missing) = (Vec::new(), modules.clone());
    for path in source_files(source) {
        let file = path.strip_prefix(source).unwrap();
        let module = file.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if module == "lib" {
            continue;
        }
        missing.retain(|listed| *listed != module);
        let Some(own_rank) = rank(module) else {
            faults.push(format!("{}: {module} is in no layer", file.display()));
            continue;
        };
        let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
        for import in imports(&fs::read_to_string(&path).unwrap(), depth) {
            let fault = match rank(&import) {
                Some(rank) if rank >= own_rank => continue,
                Some(_) => "which stands above it",
                None => "which is in no layer; name the module that defines it",
            };
            faults.push(format!("{}: imports {import}, {fault}", file.display()));
        }
    }
    faults.extend(missing.iter().map(|module| format!("{module} is in a layer, but has no file")));
    faults
}

/// Lists the Rust files under a folder. Unit tests are left out, since they may drive any layer.
fn source_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        match entry.unwrap().path() {
            path if path.ends_with("tests") || path.ends_with("tests.rs") => {}
            path if path.is_dir() => files.extend(source_files(&path)),
            path if path.extension() == Some("rs".as_ref()) => files.push(path),
            _ => {}
        }
    }
    files.sort();
    files
}

/// Returns the first name of each path that starts at the crate's root: after `crate::`, or after as
/// many `super::` as the file's module is deep. Comments and blocks of tests are left out.
fn imports(text: &str, depth: usize) -> Vec<String> {
    let (mut code, mut previous_line, mut is_in_tests) = (String::new(), "", false);
    for line in text.lines() {
        is_in_tests |= previous_line.starts_with("#[cfg(test)]") && line.ends_with('{');
        previous_line = line;
        if !is_in_tests && !line.trim_start().starts_with("//") {
            code.push_str(line);
            code.push(' ');
        }
        is_in_tests &= line != "}";
    }
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let paths = code.match_indices("crate::").filter(|(at, _)| !code[..*at].ends_with(is_in_name));
    paths.flat_map(|(at, root)| first_names(&code[at + root.len()..])).collect()
}

/// Returns the name that `path` starts with, or that of each member if it starts with a `{` group.
fn first_names(path: &str) -> Vec<String> {
    let first_name = |path: &str| {
        String::from_iter(
            path.trim_start().chars().take_while(|letter| is_in_name(*letter) || *letter == '*'),
        )
    };
    if !path.starts_with('{') {
        return vec![first_name(path)];
    }
    let (mut names, mut nesting) = (Vec::new(), 0);
    for (at, letter) in path.char_indices() {
        nesting += i32::from(letter == '{') - i32::from(letter == '}');
        match (nesting, letter) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first_name(&path[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

#[test]
fn every_kind_of_fault_is_found() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("low")).unwrap();
    for (file, text) in [
        ("lib.rs", "pub use crate::high::Thing;"),
        ("high.rs", "use crate::{\n    low::{a, b},\n    Thing,\n};"),
        ("low/mod.rs", "#[cfg(test)]\nmod tests {\n    use crate::high;\n}\nuse super::high;"),
        ("low/c.rs", "// crate::high"),
        ("low/a.rs", "use crate::{low::{b, c}, high::Thing};\nuse super::b;"),
        ("low/b.rs", "fn b() { crate::high::call(); other_crate::high::call() }"),
        ("low/tests.rs", "use crate::high;"),
        ("stray.rs", ""),
    ] {
        fs::write(source.path().join(file), text).unwrap();
    }
    assert_eq!(
        faults(source.path(), &[&["high"], &["low", "gone"]]),
        [
            "high.rs: imports Thing, which is in no layer; name the module that defines it",
            "low/a.rs: imports high, which stands above it",
            "low/b.rs: imports high, which stands above it",
            "low/mod.rs: imports high, which stands above it",
            "stray.rs: stray is in no layer",
            "gone is in a layer, but has no file",
        ]
    );
}
