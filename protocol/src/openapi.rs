//! Prepares an OpenAPI document that was derived from Rust types for callers in other languages.

use serde_json::Value;

/// Rewrites the descriptions, which are doc comments, and takes the defaults out of the schemas.
///
/// The defaults are all empty, and generators of TypeScript take a field with a default for a required one.
pub fn for_other_languages(part: &mut Value) {
    match part {
        Value::Array(items) => items.iter_mut().for_each(for_other_languages),
        Value::Object(fields) => {
            if ["type", "oneOf", "$ref"]
                .iter()
                .any(|key| fields.get(*key).is_some_and(|value| !value.is_object()))
            {
                fields.remove("default");
            }
            for (key, value) in fields {
                match value {
                    Value::String(text) if key == "description" || key == "summary" => {
                        *text = without_rust(text)
                    }
                    _ => for_other_languages(value),
                }
            }
        }
        _ => {}
    }
}

/// Drops the example and each sentence that mentions Rust, and turns links into plain names.
fn without_rust(doc_comment: &str) -> String {
    let prose =
        doc_comment.split("```").next().unwrap_or_default().replace("[`", "`").replace("`]", "`");
    let paragraphs = prose.split("\n\n").map(|paragraph| {
        let line = paragraph.replace('\n', " ");
        String::from_iter(line.split_inclusive(". ").filter(|sentence| !sentence.contains("Rust")))
            .trim()
            .to_owned()
    });
    Vec::from_iter(paragraphs.filter(|paragraph| !paragraph.is_empty())).join("\n\n")
}
