//! The table of commands, and what to say of those that are not in it.

mod client;
mod events;
mod keys;
pub mod moves;
mod operations;
mod positions;
mod queues;
mod searches;

use hexrank_protocol::{Code, Refusal};

use super::error::{Error, Result, error};
use super::step::{Call, Step};
use super::words::{Words, quoted};

type Begin = fn(Words<'_>, &mut Call<'_>) -> Result<Step>;

const ANY: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It needs no token.
    Open,
    /// It writes nothing as it begins, and so may begin before earlier commands are answered.
    Overlapping,
    Ordinary,
}

/// Each command's name, its least and its most arguments, its kind, and its first step. The frequent ones come first.
const COMMANDS: [(&str, usize, usize, Kind, Begin); 30] = [
    ("geoadd", 4, ANY, Kind::Overlapping, moves::geoadd),
    ("geosearch", 6, ANY, Kind::Ordinary, searches::geosearch),
    ("hx", 1, 6, Kind::Overlapping, operations::hx),
    ("georadius", 5, ANY, Kind::Ordinary, searches::georadius),
    ("georadius_ro", 5, ANY, Kind::Ordinary, searches::georadius),
    ("georadiusbymember", 4, ANY, Kind::Ordinary, searches::georadiusbymember),
    ("georadiusbymember_ro", 4, ANY, Kind::Ordinary, searches::georadiusbymember),
    ("geopos", 1, ANY, Kind::Ordinary, positions::geopos),
    ("geodist", 3, ANY, Kind::Ordinary, positions::geodist),
    ("geohash", 1, ANY, Kind::Ordinary, positions::geohash),
    ("zrem", 2, ANY, Kind::Overlapping, moves::zrem),
    ("zrange", 3, ANY, Kind::Ordinary, queues::zrange),
    ("zrevrange", 3, 4, Kind::Ordinary, queues::zrevrange),
    ("zrank", 2, 3, Kind::Ordinary, queues::zrank),
    ("zscore", 2, 2, Kind::Ordinary, keys::zscore),
    ("zcard", 1, 1, Kind::Ordinary, keys::zcard),
    ("zscan", 2, ANY, Kind::Ordinary, keys::zscan),
    ("exists", 1, ANY, Kind::Ordinary, keys::exists),
    ("type", 1, 1, Kind::Ordinary, keys::type_of),
    ("xread", 3, ANY, Kind::Ordinary, events::xread),
    ("ping", 0, 1, Kind::Ordinary, client::ping),
    ("echo", 1, 1, Kind::Ordinary, client::ping),
    ("auth", 1, 2, Kind::Open, client::auth),
    ("hello", 0, ANY, Kind::Open, client::hello),
    ("quit", 0, ANY, Kind::Open, client::quit),
    ("select", 1, 1, Kind::Ordinary, client::select),
    ("client", 1, ANY, Kind::Ordinary, client::client),
    ("info", 0, ANY, Kind::Ordinary, client::info),
    ("command", 0, ANY, Kind::Ordinary, client::command),
    ("multi", 0, 0, Kind::Ordinary, refuse_transaction),
];

/// Takes a command's first step, or returns `None` if it must wait for the earlier ones.
pub fn begin(name: &[u8], arguments: Words<'_>, call: &mut Call<'_>) -> Option<Result<Step>> {
    let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
    let command = COMMANDS.iter().find(|(known, ..)| is(known));
    let kind = command.map_or(Kind::Ordinary, |(_, _, _, kind, _)| *kind);
    if call.is_behind && kind != Kind::Overlapping {
        return None;
    }
    Some(match command {
        _ if call.session.is_in_refused_transaction && !is("quit") => {
            call.session.is_in_refused_transaction = !is("exec") && !is("discard");
            let message = format_args!("nothing from MULTI to EXEC is applied. {TRANSACTIONS}");
            match is("discard") {
                true => call.reply(|out| out.simple("OK")),
                false => Err(Error::new(if is("exec") { "EXECABORT" } else { "ERR" }, message)),
            }
        }
        None => Err(error(format_args!("unknown command {}. {}", quoted(name), advice(name)))),
        Some((name, least, most, ..)) if !(*least..=*most).contains(&arguments.0.len()) => {
            Err(error(format_args!("wrong number of arguments for '{name}' command")))
        }
        Some(_) if kind != Kind::Open && !call.session.is_authenticated() => {
            Err(Refusal::new(Code::Unauthenticated, "send AUTH and a token").into())
        }
        Some((.., begin)) => begin(arguments, call),
    })
}

const TRANSACTIONS: &str = "There are no transactions or scripts: use a plain pipeline, and HX offer_nearest, HX reserve_next or HX set_status to decide atomically";

/// It is the commands that get the errors. After one for `MULTI`, some clients would go on and others would
/// not, and the server could not tell which of the later commands belong to the transaction.
fn refuse_transaction(_: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    call.session.is_in_refused_transaction = true;
    call.reply(|out| out.simple("OK"))
}

fn advice(name: &[u8]) -> &'static str {
    match String::from_utf8_lossy(name).to_lowercase().as_str() {
        "exec" | "discard" | "watch" | "unwatch" | "eval" | "evalsha" | "script" | "fcall"
        | "function" => TRANSACTIONS,
        "set" | "setnx" | "setex" | "get" => {
            "There are no keys of your own: use HX make_offer or HX acquire_lease for a lock, and HX set_status for a status"
        }
        "incr" | "incrby" | "decr" | "decrby" => {
            "Use HX set_counter and HX place_hold for capacity"
        }
        "hset" | "hmset" | "hget" | "hmget" | "hgetall" => {
            "Use HX update_courier and HX get_courier for a courier's attributes"
        }
        "expire" | "pexpire" | "ttl" | "zremrangebyscore" => {
            "Positions expire by themselves, after pings.position_ttl_s"
        }
        "zadd" | "lpush" | "rpush" => {
            "Couriers join a queue by a GEOADD inside its area, and an operator uses HX move_member"
        }
        "zpopmin" | "bzpopmin" | "lpop" | "blpop" => {
            "Use HX reserve_next to take the head of a queue"
        }
        "del" | "unlink" | "flushdb" | "flushall" => {
            "Use ZREM for a courier, or HX delete_fleet for a whole key"
        }
        "keys" | "scan" | "dbsize" => {
            "Use HX list_fleets and HX list_areas to see what keys there are"
        }
        "subscribe" | "psubscribe" | "publish" | "xadd" | "xreadgroup" | "xrange" => {
            "Use XREAD on the key events, and keep the last id yourself"
        }
        "geosearchstore" => "Nothing can be stored: use GEOSEARCH",
        "cluster" | "readonly" | "sentinel" | "role" => {
            "Use a client for a single server, on any node; HX get_cluster shows the nodes"
        }
        _ => {
            "This is hexrank: use the GEO commands, ZRANGE for a queue, XREAD for events, or HX OPERATION JSON"
        }
    }
}
