//! The commands that clients send on connecting.

use super::COMMANDS;
use crate::access::digest;
use crate::net::resp::error::{Error, Result, error, require};
use crate::net::resp::step::{Call, Step};
use crate::net::resp::words::{Words, quoted};

/// Clients choose their features by the server's version, and this one has all the commands here.
const REDIS_VERSION: &str = "7.2.0";
const MAX_LABEL_LEN: usize = 256;

pub fn ping(words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    call.reply(|out| match words.0.first() {
        Some(message) => out.bulk(message),
        None => out.simple("PONG"),
    })
}

pub fn quit(_: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    call.session.has_quit = true;
    call.reply(|out| out.simple("OK"))
}

pub fn select(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    require(
        words.integer()? == 0,
        "DB index is out of range: there is only 0, so use a key for each fleet",
    )?;
    call.reply(|out| out.simple("OK"))
}

pub fn auth(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let user = if words.0.len() == 2 { words.word()? } else { b"default" };
    sign_in(user, words.word()?, call)?;
    call.reply(|out| out.simple("OK"))
}

/// The user is `default`, or the token's name. A server without tokens takes any.
fn sign_in(user: &[u8], token: &[u8], call: &mut Call<'_>) -> Result<()> {
    let digest = digest(&String::from_utf8_lossy(token));
    let grant = call.node.tokens.authenticate(Some(&digest)).ok();
    let grant = grant.filter(|grant| {
        user == b"default" || grant.name.as_ref().is_none_or(|name| name.as_bytes() == user)
    });
    let Some(grant) = grant else {
        call.node.metrics.count_refusal(hexrank_protocol::Code::Unauthenticated);
        let message = "invalid username-password pair: the password is a token, and the user is its name or default";
        return Err(Error::new("WRONGPASS", message));
    };
    call.session.sign_in(digest, grant);
    Ok(())
}

pub fn hello(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let version = match words.0.is_empty() {
        true => 2 + i64::from(call.out.is_resp3),
        false => words
            .integer()
            .map_err(|_| error("Protocol version is not an integer or out of range"))?,
    };
    if !(2..=3).contains(&version) {
        return Err(Error::new("NOPROTO", "unsupported protocol version"));
    }
    let (mut credentials, mut name) = (None, None);
    while !words.0.is_empty() {
        match () {
            _ if words.flag("auth") => credentials = Some((words.word()?, words.word()?)),
            _ if words.flag("setname") => name = Some(words.word()?),
            _ => return Err(Error::syntax()),
        }
    }
    credentials.map_or(Ok(()), |(user, token)| sign_in(user, token, call))?;
    if !call.session.is_authenticated() {
        return Err(Error::new(
            "NOAUTH",
            "HELLO must be called with the client already authenticated, or with AUTH default TOKEN",
        ));
    }
    name.map_or(Ok(()), |name| set_label("name", name, call))?;

    let out = &mut *call.out;
    out.is_resp3 = version == 3;
    out.map(7);
    ["server", "hexrank", "version", REDIS_VERSION, "proto"].iter().for_each(|text| out.bulk(text));
    out.integer(version);
    out.bulk("id");
    out.integer(call.session.client_id);
    ["mode", "standalone", "role", "master", "modules"].iter().for_each(|text| out.bulk(text));
    call.reply(|out| out.array(0))
}

fn set_label(name: &'static str, value: &[u8], call: &mut Call<'_>) -> Result<()> {
    let is_plain = value.len() <= MAX_LABEL_LEN && value.iter().all(u8::is_ascii_graphic);
    require(
        is_plain,
        "Client names cannot contain spaces, newlines or special characters, or be over 256 bytes long.",
    )?;
    call.session.labels.insert(name, String::from_utf8_lossy(value).into_owned());
    Ok(())
}

pub fn client(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let (subcommand, session) = (words.word()?.to_ascii_lowercase(), &*call.session);
    match (&subcommand[..], words.0) {
        (b"setname", [name]) => set_label("name", name, call)?,
        (b"setinfo", [_, value]) if words.flag("lib-name") => set_label("lib-name", value, call)?,
        (b"setinfo", [_, value]) if words.flag("lib-ver") => set_label("lib-ver", value, call)?,
        (b"getname", []) => {
            let name = session.labels.get("name").filter(|name| !name.is_empty()).cloned();
            return call.reply(|out| match name {
                Some(name) => out.bulk(name),
                None => out.null(),
            });
        }
        (b"id", []) => {
            let client_id = session.client_id;
            return call.reply(|out| out.integer(client_id));
        }
        (b"info", []) => {
            let labels = String::from_iter(
                session.labels.iter().map(|(name, value)| format!(" {name}={value}")),
            );
            let text = format!("id={}{labels}\n", session.client_id);
            return call.reply(|out| out.verbatim(&text));
        }
        _ => {
            return Err(error(format_args!(
                "unknown subcommand {}. CLIENT has SETNAME, GETNAME, SETINFO, ID and INFO",
                quoted(&subcommand)
            )));
        }
    }
    call.reply(|out| out.simple("OK"))
}

/// Every node says that it is a master, since any takes writes and passes them on.
pub fn info(words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let server = format!(
        "redis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\nserver_name:hexrank\r\nhexrank_version:{}",
        env!("CARGO_PKG_VERSION")
    );
    let sections = [
        ("Server", &*server),
        ("Persistence", "loading:0"),
        ("Replication", "role:master"),
        ("Cluster", "cluster_enabled:0"),
    ];
    let is_asked =
        |name: &str| words.0.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let wants_all =
        words.0.is_empty() || ["all", "default", "everything"].into_iter().any(is_asked);
    let wanted = sections.iter().filter(|(name, _)| wants_all || is_asked(name));
    let text = Vec::from_iter(wanted.map(|(name, fields)| format!("# {name}\r\n{fields}\r\n")))
        .join("\r\n");
    call.reply(|out| out.verbatim(&text))
}

pub fn command(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    if words.flag("count") {
        return words.end().and_then(|()| call.reply(|out| out.integer(COMMANDS.len())));
    }
    // Without `COMMAND DOCS`, `valkey-cli` shows its own documentation.
    require(words.0.is_empty(), "unknown subcommand. COMMAND has only COUNT")?;
    call.out.array(COMMANDS.len());
    for (name, least, most, ..) in COMMANDS {
        call.out.array(6);
        call.out.bulk(name);
        call.out.integer((least as i64 + 1) * if least == most { 1 } else { -1 });
        // Neither flags nor the places of keys matter to a client of a single server.
        call.out.array(0);
        (0..3).for_each(|_| call.out.integer(0));
    }
    Ok(Step::Done)
}
