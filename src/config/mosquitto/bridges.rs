//! Each `connection` block as a `[[bridge]]`, with Mosquitto's defaults where they differ from ours.

use super::blocks::{Block, Blocks};
use super::document::{Document, Table};
use super::line::{Line, MAX_NUMBER, Options, Read};
use crate::config::parse::quoted;
use crate::config::schema::{MAX_IN_FLIGHT, default_remote_client_id, mosquitto_session_id};

const USUAL_PORT: u16 = 1883;
const MAX_U16: i64 = u16::MAX as i64;

/// Each reason, and the options that are ignored for it whatever their value.
const IGNORED: [(&str, &[&str]); 4] = [
    ("every cipher here has ECDHE and an AEAD", &["bridge_ciphers", "bridge_ciphers_tls1.3"]),
    ("a dead connection is noticed by keepalive_interval", &["bridge_tcp_keepalive", "bridge_tcp_user_timeout"]),
    (ALWAYS_CONNECTED, &["idle_timeout", "threshold"]),
    ("as in Mosquitto, no password file or ACL file binds a bridge", &["local_username", "local_password"]),
];
const ALWAYS_CONNECTED: &str = "a bridge here stays connected, and connects again after a failure";

pub(super) fn translate(blocks: &Blocks, document: &mut Document) -> Read<()> {
    for Block { start, options } in &blocks.connections {
        let mut table = Table::new("[[bridge]]", Some(start));
        table.set("name", start.word()?, None);
        let missing = |key: &str, example: &str| {
            let cause = format!("the connection {} has no {key}", quoted(start.words().next().unwrap_or_default()));
            start.error(cause, format!("add a line such as `{key} {example}` below it, in the same file"))
        };
        note_unsupported(options, document)?;
        let address = address(options)?.ok_or_else(|| missing("address", "example.com:1883"))?;
        options.get("topic").ok_or_else(|| missing("topic", "sensors/# out 1"))?;
        let scheme = if has_tls(options, document)? { "mqtts" } else { "mqtt" };
        table.set("url", urls(address, scheme)?, Some(address));
        if scheme == "mqtts" {
            write_tls(options, &mut table, document)?;
        }
        write_login(start.word()?, options, &mut table)?;
        write_protocol(options, &blocks.general, &mut table)?;
        write_upkeep(options, &mut table, document)?;
        document.add(table);
        for line in options.all("topic") {
            document.add(topic(line)?);
        }
    }
    Ok(())
}

/// The last line with any of an option's spellings.
fn spelled<'a>(options: &'a Options, keys: [&str; 2]) -> Option<&'a Line> {
    options.0.iter().rfind(|line| keys.contains(&&*line.key))
}

/// The words of a value up to its comment.
fn arguments(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '\t']).filter(|word| !word.is_empty()).take_while(|word| !word.starts_with('#'))
}

fn note_unsupported(options: &Options, document: &mut Document) -> Read<()> {
    if let Some(line) = spelled(options, ["bridge_psk", "bridge_identity"]) {
        let remedy = "TLS here needs certificates; use bridge_cafile, or a tunnel that speaks TLS-PSK";
        return Err(line.error(format!("{} is not supported", line.key), remedy));
    }
    if let Some(line) = options.enabled("bridge_require_ocsp")? {
        let remedy = "remove the line if the bridge may accept a certificate without asking whether it is revoked";
        return Err(line.error("bridge_require_ocsp is not supported", remedy));
    }
    if let Some(line) = options.get("start_type")
        && line.choice(&[("automatic", false), ("lazy", true), ("once", true)])?
    {
        document.ignore(line, ALWAYS_CONNECTED);
    }
    for line in &options.0 {
        if let Some((reason, _)) = IGNORED.iter().find(|(_, keys)| keys.contains(&&*line.key)) {
            document.ignore(line, reason);
        }
    }
    Ok(())
}

fn address(options: &Options) -> Read<Option<&Line>> {
    let mut lines = options.0.iter().filter(|line| matches!(&*line.key, "address" | "addresses"));
    match (lines.next(), lines.next()) {
        (_, Some(second)) => Err(second.error("the connection has an address already", "put them all on one line")),
        (only, None) => Ok(only),
    }
}

/// No error quotes an address, which by mistake may be a URL with a login.
fn urls(line: &Line, scheme: &str) -> Read<toml::Value> {
    let malformed = || {
        let remedy = "write HOST or HOST:PORT, with blanks between several; an IPv6 address needs its port";
        line.error(format!("{} is not a list of hosts and ports", line.key), remedy)
    };
    let url = |address: &str| {
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)?),
            None => (address, USUAL_PORT),
        };
        match host.trim_matches(['[', ']']) {
            host if host.parse::<std::net::Ipv6Addr>().is_ok() => Some(format!("{scheme}://[{host}]:{port}")),
            host if host.is_empty() || host.contains([':', '/', '@', '?', '#', '%']) => None,
            host => Some(format!("{scheme}://{host}:{port}")),
        }
    };
    match arguments(&line.value).map(url).collect::<Option<Vec<_>>>().ok_or_else(malformed)? {
        urls if urls.is_empty() => Err(malformed()),
        urls if urls.len() == 1 => Ok(urls[0].as_str().into()),
        urls => Ok(urls.into()),
    }
}

/// Only an authority to trust turns TLS on.
fn has_tls(options: &Options, document: &mut Document) -> Read<bool> {
    if spelled(options, ["bridge_cafile", "bridge_capath"]).or(options.enabled("bridge_tls_use_os_certs")?).is_some() {
        return Ok(true);
    }
    if let Some(line) = spelled(options, ["bridge_certfile", "bridge_keyfile"]) {
        let cause = format!("{} is for TLS, and this connection would be in plain text", line.key);
        return Err(line.error(cause, "add bridge_cafile or `bridge_tls_use_os_certs true`, or remove the line"));
    }
    let inert = [options.get("bridge_alpn"), options.get("bridge_tls_version"), options.enabled("bridge_insecure")?];
    for line in inert.into_iter().flatten() {
        document.ignore(line, "as in Mosquitto, a connection with no bridge_cafile or its like has no TLS");
    }
    Ok(false)
}

fn write_tls(options: &Options, table: &mut Table, document: &mut Document) -> Read<()> {
    if let (Some(line), None) | (None, Some(line)) = (options.get("bridge_certfile"), options.get("bridge_keyfile")) {
        return Err(line.error("a client certificate needs both bridge_certfile and bridge_keyfile", "give both"));
    }
    table.copy("ca_file", options.get("bridge_cafile"), Line::path)?;
    table.copy("ca_dir", options.get("bridge_capath"), Line::path)?;
    table.copy("system_roots", options.enabled("bridge_tls_use_os_certs")?, Line::flag)?;
    table.copy("cert_file", options.get("bridge_certfile"), Line::path)?;
    table.copy("key_file", options.get("bridge_keyfile"), Line::path)?;
    table.copy("alpn", options.get("bridge_alpn"), Line::text)?;
    table.copy("check_hostname", options.enabled("bridge_insecure")?, |_| Ok(false))?;
    if let Some(line) = options.get("bridge_tls_version") {
        match line.choice(&[("tlsv1.3", 3), ("tlsv1.2", 2), ("tlsv1.1", 1), ("tlsv1", 0)])? {
            3 => table.set("require_tls_1_3", true, Some(line)),
            2 => {}
            _ => document.ignore(line, "the other broker needs TLS 1.2 or later"),
        }
    }
    Ok(())
}

fn write_login(name: &str, options: &Options, table: &mut Table) -> Read<()> {
    let client_id = spelled(options, ["remote_clientid", "clientid"]);
    table.copy("client_id", client_id, Line::text)?;
    table.copy("username", spelled(options, ["remote_username", "username"]), Line::text)?;
    table.copy("password", spelled(options, ["remote_password", "password"]), Line::text)?;
    // A mosquitto.db holds the bridge's backlog under this id.
    let remote = client_id.map_or_else(|| Ok(default_remote_client_id(name)), Line::text)?;
    table.set("local_client_id", mosquitto_session_id(&remote), client_id);
    table.copy("local_client_id", options.get("local_clientid"), Line::text)?;
    table.copy("clean_start", options.get("cleansession"), Line::flag)?;
    table.copy("local_clean_start", options.get("local_cleansession"), Line::flag)
}

fn write_protocol(options: &Options, general: &Options, table: &mut Table) -> Read<()> {
    let versions = [("mqttv50", "5"), ("mqttv311", "3.1.1"), ("mqttv31", "3.1")];
    let version = options.read("bridge_protocol_version", |line| line.choice(&versions))?.unwrap_or("3.1.1");
    table.set("protocol", version, options.get("bridge_protocol_version"));
    table.copy("try_private", options.get("try_private"), Line::flag)?;
    table.copy("keep_alive", options.get("keepalive_interval"), |line| Ok(line.number(i64::MIN..=MAX_U16)?.max(5)))?;
    table.copy("max_packet_size", options.get("bridge_max_packet_size"), Line::limit)?;
    table.copy("outgoing_retain", options.get("bridge_outgoing_retain"), Line::flag)?;
    table.set("attempt_unsubscribe", true, None);
    table.copy("attempt_unsubscribe", options.get("bridge_attempt_unsubscribe"), Line::flag)?;

    let in_flight = super::general::in_flight(general)?;
    table.set("session_expiry", 0, None);
    table.copy("session_expiry", options.get("bridge_session_expiry_interval"), |it| it.number(0..=u32::MAX.into()))?;
    table.set("topic_alias_maximum", 10, None);
    table.copy("topic_alias_maximum", options.get("bridge_max_topic_alias"), |line| line.number(0..=MAX_U16))?;
    table.set("receive_maximum", if in_flight == 0 { MAX_U16 } else { in_flight }, None);
    table.copy("receive_maximum", options.get("bridge_receive_maximum"), |line| line.number(1..=MAX_U16))?;
    // On MQTT 5 the other broker's Receive Maximum takes the place of the default.
    if in_flight > 0 && (version != "5" || general.get("max_inflight_messages").is_some()) {
        table.set("max_in_flight", in_flight.min(MAX_IN_FLIGHT.into()), None);
    }
    Ok(())
}

/// How it connects again, and who hears of that.
fn write_upkeep(options: &Options, table: &mut Table, document: &mut Document) -> Read<()> {
    table.copy("bind", options.get("bridge_bind_address"), Line::text)?;
    table.set("round_robin", false, None);
    table.copy("round_robin", options.get("round_robin"), Line::flag)?;
    table.set("min_backoff", 5, None);
    if let Some(line) = options.get("restart_timeout") {
        let (base, count) = (line.number(i64::MIN..=MAX_NUMBER)?.clamp(1, 3600), arguments(&line.value).count());
        table.set("min_backoff", base, Some(line));
        let cap = if count > 1 { line.rest().number(base..=MAX_NUMBER)?.min(7200) } else { base };
        table.set("max_backoff", cap, Some(line));
        if count > 2 {
            let third = Line { key: "the third number of restart_timeout".into(), ..line.clone() };
            document.ignore(&third, "the pause starts afresh after a connection that has lasted 10 seconds");
        }
    }
    table.set("lazy_reload", true, None);
    table.copy("lazy_reload", options.get("bridge_reload_type"), |it| {
        it.choice(&[("lazy", true), ("immediate", false)])
    })?;
    table.copy("notifications", options.enabled("notifications_local_only")?, |_| Ok("local"))?;
    if options.read("notifications", Line::flag)? == Some(false) {
        table.set("notifications", "off", options.get("notifications"));
    }
    table.copy("notification_topic", options.get("notification_topic"), Line::text)
}

/// `PATTERN [DIRECTION [QOS [LOCAL_PREFIX [REMOTE_PREFIX]]]]`. The pattern may be in quotes, and `""` is nothing.
fn topic(line: &Line) -> Read<Table> {
    let text = line.text()?;
    let (filter, rest) = match text.strip_prefix('"') {
        Some(opened) => opened.split_once('"').ok_or_else(|| line.error("topic has no closing quote", "add one"))?,
        None => text.split_once([' ', '\t']).unwrap_or((&text, "")),
    };
    let (mut table, mut words) = (Table::new("[[bridge.topics]]", Some(line)), arguments(rest));
    let invalid = |part: &str, word: &str, choices: &str| {
        let remedy = format!("write `topic PATTERN DIRECTION QOS LOCAL_PREFIX REMOTE_PREFIX`, with {choices} there");
        line.error(format!("the {part} of a topic cannot be {}", quoted(word)), remedy)
    };
    table.set("filter", filter, None);
    match words.next().unwrap_or("out").to_ascii_lowercase() {
        direction if ["out", "in", "both"].contains(&&*direction) => table.set("direction", direction, None),
        other => return Err(invalid("direction", &other, "out, in or both")),
    }
    let qos = words.next().unwrap_or("0");
    table.set(
        "qos",
        qos.parse::<u8>().ok().filter(|&qos| qos <= 2).ok_or_else(|| invalid("QoS", qos, "0, 1 or 2"))?,
        None,
    );
    for (key, prefix) in ["local_prefix", "remote_prefix"].into_iter().zip(words).filter(|(_, it)| *it != "\"\"") {
        table.set(key, prefix, None);
    }
    Ok(table)
}
