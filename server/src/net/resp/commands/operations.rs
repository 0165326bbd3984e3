//! `HX OPERATION [JSON [KEY]] [FLEET NAME]`, which performs any operation and answers with its JSON.

use hexrank_protocol::{Reply, Request};

use crate::input::{ping_from_json, read_operation};
use crate::net::resp::error::{Error, Result, error};
use crate::net::resp::step::{Ask, Call, Overlap, Step, Then};
use crate::net::resp::words::{Words, fleet_name};

pub fn hx(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    let name = String::from_utf8_lossy(words.word()?).to_ascii_lowercase();
    let has_fields = words.0.first().is_some_and(|word| !word.eq_ignore_ascii_case(b"fleet"));
    let fields = if has_fields { words.word()? } else { b"{}" };
    let mut key = (words.0.len() % 2 == 1).then(|| words.word()).transpose()?;
    let mut fleet = None;
    while !words.0.is_empty() {
        match () {
            _ if words.flag("fleet") => fleet = Some(fleet_name(words.word()?)?),
            _ if key.is_none() && words.flag("key") => key = Some(words.word()?),
            _ => return Err(Error::syntax()),
        }
    }
    let key = key
        .map(|key| {
            String::from_utf8(key.to_vec()).map_err(|_| error("an idempotency key must be UTF-8"))
        })
        .transpose()?;
    let request = match &*name {
        "ping" => ping_from_json(fields, |_| {}).map_err(|bad| error(bad.detail))?.into(),
        _ => read_operation(&name, fields).map_err(error)?,
    };
    let (request, overlap) = match (request, key) {
        (Request::Command(_, command), key) => {
            (Request::Command(key, command), Some(Overlap::Commands))
        }
        (_, Some(_)) => return Err(error("only a command takes an idempotency key")),
        (request @ Request::Ping(_), None) => (request, Some(Overlap::Pings)),
        (request, None) => (request, None),
    };
    let then: Then = Box::new(|mut replies, call| match replies.remove(0) {
        Reply::Refused(refusal) => Err(refusal.into()),
        reply => {
            call.reply(|out| out.bulk(serde_json::to_vec(&reply).expect("a reply's keys are text")))
        }
    });
    Ok(Step::Ask(Ask { fleet, requests: vec![request], overlap, then }))
}
