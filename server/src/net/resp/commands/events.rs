//! A fleet's events as a stream. An entry's id is its event's `seq`, followed by `-0`.

use hexrank_engine::checks::MAX_LIST_LEN;
use hexrank_engine::{Tick, ticks};
use hexrank_protocol::{AwaitEvents, EventBatch, Id, Millis, Reply};
use serde_json::{Value, json};

use crate::limits::MAX_WAIT;
use crate::net::resp::error::{Error, Result, error, require};
use crate::net::resp::output::Output;
use crate::net::resp::step::{Ask, Call, Step, Then, found};
use crate::net::resp::words::{Key, Words, parse};

struct Read {
    key: Vec<u8>,
    fleet: Option<Id>,
    /// `None` stands for the latest event.
    after: Option<u64>,
    limit: u32,
    /// The server's uptime at which the wait ends.
    until: Tick,
}

pub fn xread(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let (mut limit, mut wait_ms) = (MAX_LIST_LEN as i64, 0);
    while !words.flag("streams") {
        match () {
            _ if words.flag("count") => {
                limit = Some(words.integer()?)
                    .filter(|count| *count > 0)
                    .map_or(limit, |count| count.min(limit))
            }
            _ if words.flag("block") => {
                let given = words.integer()?;
                require(given >= 0, "timeout is negative")?;
                wait_ms = if given == 0 { Tick::MAX } else { given };
            }
            _ => return Err(Error::syntax()),
        }
    }
    let &[key, last_id] = words.0 else {
        return Err(error(
            "XREAD takes one key and its id: read each fleet's events on a connection of its own",
        ));
    };
    let fleet = match Key::new(key)? {
        Key::Events { fleet } => fleet,
        other => return Err(other.wrong_type()),
    };
    let mut numbers = last_id.splitn(2, |byte| *byte == b'-').map(parse::<u64>);
    let after = match (last_id, numbers.next(), numbers.next()) {
        (b"$", ..) => None,
        (_, Some(Some(seq)), None | Some(Some(_))) => Some(seq),
        _ => return Err(error("Invalid stream ID specified as stream command argument")),
    };
    let until = call.node.clock.uptime().saturating_add(wait_ms);
    Read { key: key.to_vec(), fleet, after, limit: limit as u32, until }.wait(call)
}

impl Read {
    fn wait(self, call: &mut Call<'_>) -> Result<Step> {
        // A read from `$` first learns where that is, so that it can go on from there after a failover.
        let left_ms = self
            .after
            .map_or(0, |_| (self.until - call.node.clock.uptime()).clamp(0, ticks(MAX_WAIT)));
        let query = AwaitEvents::builder()
            .maybe_after(self.after)
            .limit(self.limit)
            .wait(Millis::new(left_ms as u64));
        let fleet = self.fleet.clone();
        let then: Then = Box::new(move |mut replies, call| self.take(replies.remove(0), call));
        Ok(Step::Ask(Ask { fleet, requests: vec![query.build().into()], overlap: None, then }))
    }

    fn take(self, reply: Reply, call: &mut Call<'_>) -> Result<Step> {
        if matches!(&reply, Reply::Refused(refusal) if refusal.code.wants_leader())
            && !call.node.is_leading()
        {
            return self.wait(call);
        }
        let batch = found::<EventBatch>(reply)?.ok_or_else(|| error("there is no such fleet"))?;
        // One who reads from the start has missed nothing that it knew of.
        let missed = self
            .after
            .filter(|after| *after > 0 && batch.missed > 0)
            .map(|after| (after + batch.missed, json!({ "type": "gap", "missed": batch.missed })));
        let events = batch.events.iter().map(|event| (event.seq, json!(event)));
        let entries = Vec::from_iter(missed.into_iter().chain(events).take(self.limit as usize));
        match entries.is_empty() {
            true if call.node.clock.uptime() < self.until => {
                Self { after: Some(batch.cursor), ..self }.wait(call)
            }
            true => call.reply(Output::null_array),
            false => call.reply(|out| self.write(out, &entries)),
        }
    }

    fn write(&self, out: &mut Output, entries: &[(u64, Value)]) {
        if !out.is_resp3 {
            out.array(1);
        }
        out.map(1);
        out.bulk(&self.key);
        out.array(entries.len());
        for (seq, event) in entries {
            let fields = event.as_object().expect("an event is an object");
            out.array(2);
            out.shown(format_args!("{seq}-0"));
            out.array(2 * fields.len());
            for (name, value) in fields {
                out.bulk(name);
                out.bulk(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            }
        }
    }
}
