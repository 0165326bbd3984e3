mod areas;
mod pings;

use super::read_script;

#[test]
fn a_script_is_sorted_by_time_and_a_bad_line_is_named() {
    let script = "\u{feff}{\"at\":9,\"get_expiry\":{}}\r\n\r\n{\"accept_offer\":{\"offer_id\":1},\"at\":\"8\"}";
    assert_eq!(
        read_script(script.as_bytes()).unwrap().iter().map(|step| step.line).collect::<Vec<_>>(),
        [3, 1]
    );
    for (line, cause) in [
        (r#"{"get_expiry":{}}"#, "it needs a time"),
        (r#"{"at":1}"#, "exactly one field"),
        (r#"{"at":1,"reserve":{}}"#, "no operation \"reserve\""),
        (r#"{"at":1,"reserve_next":{}}"#, "missing field `area_id`"),
        (r#"{"at":1,"get_place":{"courier":"a"}}"#, "unknown field `courier`"),
        ("[", "not one whole JSON object"),
    ] {
        let message = read_script(format!("\n{line}").as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with("line 2: ") && message.contains(cause), "{message}");
    }
}
