//! Which key fills which field, and how it is read.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::limits::RealmOverrides;
use super::node::{Node, Problem, Value};
use super::values::*;
use super::{
    Auth, Config, Http, Io, Jwt, Limits, LogFormat, Logging, ManagementToken, Overload, Persistence, Placement,
    Runtime, Server, Sys, Tls, User, WhenFull,
};
use crate::packet::QoS;

/// Another spelling, and the key that it stands for.
const ALIAS: (&str, &str) = ("max_subscriptions_per_socket", "max_subscriptions_per_client");

/// A table of the settings. Reading changes only the keys that are given, so overrides go on top of the file.
pub(super) trait Section: Default {
    /// As its header is written in a file.
    const HEADER: &str;
    const KEYS: &[&str];

    /// `None` for an unknown key.
    fn set<'a>(&mut self, key: &str, node: &Node<'a>) -> Option<Read<'a, ()>>;
}

/// `key: reader` stores what the reader returns. `key => merger`, after the semicolon, hands over the field.
macro_rules! sections {
    ($($section:ident $header:literal { $($key:ident: $read:expr),* $(; $($table:ident => $merge:expr),*)? })*) => {
        $(impl Section for $section {
            const HEADER: &str = $header;
            const KEYS: &[&str] = &[$(stringify!($key),)* $($(stringify!($table),)*)?];

            fn set<'a>(&mut self, key: &str, node: &Node<'a>) -> Option<Read<'a, ()>> {
                // Naming every field makes one that has no key a compile error.
                let Self { $($key,)* $($($table,)*)? } = self;
                match key {
                    $(stringify!($key) => Some(store($key, node, $read)),)*
                    $($(stringify!($table) => Some($merge($table, node)),)*)?
                    _ => None,
                }
            }
        })*

        /// Each table's header and keys.
        pub(super) const SECTIONS: &[(&str, &[&str])] = &[$(($header, $section::KEYS)),*];
    };
}

sections! {
    Config "" {;
        server => table,
        tls => table,
        runtime => table,
        logging => table,
        auth => table,
        limits => table,
        overload => table,
        persistence => table,
        sys => table,
        http => table
    }
    Server "[server]" {
        bind: addresses,
        tcp: flag,
        port: self::port,
        websocket: flag,
        websocket_port: self::port,
        websocket_origins: origins,
        listen_backlog: |node| number(node, 1..=i32::MAX),
        proxy_protocol: flag,
        will_on_takeover: flag
    }
    Tls "[tls]" {
        enabled: flag,
        bind: addresses,
        port: self::port,
        websocket: flag,
        websocket_port: self::port,
        cert_file: path,
        key_file: path,
        client_ca_file: path,
        crl_file: path,
        require_client_cert: flag,
        cert_cn_as_username: flag
    }
    Runtime "[runtime]" {
        cores: |node| number(node, 0..=256_usize).map(|cores| (cores > 0).then_some(cores)),
        placement: |node| choice(node, PLACEMENTS),
        mesh_capacity: |node| number(node, 1..=65_536_usize),
        io: |node| choice(node, &[("auto", Io::Auto), ("uring", Io::Uring), ("epoll", Io::Epoll)])
    }
    Logging "[logging]" {
        level: |node| choice(node, LEVELS),
        enable_terminal: flag,
        format: |node| choice(node, &[("pretty", LogFormat::Pretty), ("json", LogFormat::Json)]),
        dir: path,
        file: file_name,
        error_file: file_name,
        max_files: count
    }
    Auth "[auth]" {
        allow_anonymous: flag,
        anonymous_publish: filters,
        anonymous_subscribe: filters,
        password_file: path,
        acl_file: path;
        users => tables,
        jwt => optional_table
    }
    User "[[auth.users]]" {
        username: text,
        password: secret,
        password_hash: self::password_hash,
        realm: text,
        publish: filters,
        subscribe: filters
    }
    Jwt "[auth.jwt]" {
        secret: self::secret,
        public_key_file: path,
        issuer: text,
        audience: text
    }
    Limits "[limits]" {
        max_packet_size: packet_size,
        max_connect_size: packet_size,
        max_qos: qos,
        retain_available: flag,
        receive_maximum: |node| up_to(node, u16::MAX.into()).map(|most| most.map_or(u16::MAX, |most| most as u16)),
        topic_alias_maximum: aliases,
        max_keep_alive: |node| whole_seconds(node, u16::MAX.into()),
        connect_timeout: duration,
        max_session_expiry: |node| whole_seconds(node, u32::MAX),
        max_subscriptions_per_client: count,
        max_retained_messages: count,
        max_retained_bytes: size,
        max_queued_bytes_per_client: size,
        max_queued_bytes: size,
        max_incoming_bytes: size,
        pause_publishers: flag,
        max_connections_per_shard: count,
        default_ttl: |node| whole_seconds(node, u32::MAX),
        max_message_rate: count,
        messages_per_second: count,
        message_burst: count,
        bytes_per_second: size,
        bytes_burst: size,
        max_connections_per_ip: count,
        connections_per_minute_per_ip: count,
        max_pending_authorization_requests: count,
        max_registrations_per_socket: count,
        max_registrations_per_realm: count,
        max_subscriptions_per_realm: count,
        max_queued_per_realm: count,
        realms_per_hour_per_ip: count,
        trust_proxy: self::trust_proxy;
        realms => named_tables
    }
    RealmOverrides "[limits.realms.\"NAME\"]" {
        max_subscriptions_per_client: count,
        max_message_rate: count,
        messages_per_second: count,
        message_burst: count,
        bytes_per_second: size,
        bytes_burst: size,
        max_registrations_per_socket: count,
        max_registrations_per_realm: count,
        max_subscriptions_per_realm: count,
        max_queued_per_realm: count
    }
    Overload "[overload]" {
        stall_warn_ms: milliseconds,
        admission_delay_ms: milliseconds,
        shed_delay_ms: milliseconds,
        shed_batch: |node| number(node, 1..=1_000_000_usize)
    }
    Persistence "[persistence]" {
        enabled: flag,
        dir: path,
        snapshot_interval: duration,
        max_size: size,
        max_queued_bytes_per_client: size,
        when_full: |node| choice(node, &[("drop-oldest", WhenFull::DropOldest), ("refuse", WhenFull::Refuse)]),
        will_grace: duration
    }
    Sys "[sys]" {
        enabled: flag,
        interval: sys_interval
    }
    Http "[http]" {
        enabled: flag,
        bind: addresses,
        port: self::port,
        tls: flag,
        admin_token: secret;
        management_tokens => tables
    }
    ManagementToken "[[http.management_tokens]]" {
        token: secret,
        realm_prefix: maybe_empty_text,
        ephemeral_only: flag,
        max_ttl: duration
    }
}

const PLACEMENTS: &[(&str, Placement)] =
    &[("max-spread", Placement::MaxSpread), ("max-pack", Placement::MaxPack), ("unbound", Placement::Unbound)];

const LEVELS: &[(&str, LevelFilter)] = &[
    ("off", LevelFilter::OFF),
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];

fn qos<'a>(node: &Node<'a>) -> Read<'a, QoS> {
    Ok([QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce][number(node, 0..=2_usize)?])
}

fn aliases<'a>(node: &Node<'a>) -> Read<'a, u16> {
    if number(node, i64::MIN..=-1).is_ok() { Ok(u16::MAX) } else { number(node, 0..=u16::MAX) }
}

fn sys_interval<'a>(node: &Node<'a>) -> Read<'a, Duration> {
    duration(node)?
        .filter(|interval| *interval >= Duration::from_millis(100))
        .ok_or_else(|| node.problem("is too short", "give at least \"100ms\", or set sys.enabled = false"))
}

/// The conversion wraps the value of an optional key in `Some`.
fn store<'a, T: From<V>, V>(field: &mut T, node: &Node<'a>, read: impl Fn(&Node<'a>) -> Read<'a, V>) -> Read<'a, ()> {
    *field = read(node)?.into();
    Ok(())
}

pub(super) fn table<'a, S: Section>(section: &mut S, node: &Node<'a>) -> Read<'a, ()> {
    let Value::Table(entries) = &node.value else {
        return Err(node.wrong_kind("a table", &format!("put its keys under the line {}", S::HEADER)));
    };
    if let (Some(alias), Some(_)) = (node.find(ALIAS.0), node.find(ALIAS.1)) {
        return Err(alias.problem(format!("is another spelling of {}", ALIAS.1), "give only one").within(ALIAS.0));
    }
    entries.iter().try_for_each(|(name, node)| {
        let key = if name == ALIAS.0 { ALIAS.1 } else { name };
        section.set(key, node).unwrap_or_else(|| Err(unknown::<S>(key, node))).map_err(|problem| problem.within(name))
    })
}

fn optional_table<'a, S: Section>(section: &mut Option<S>, node: &Node<'a>) -> Read<'a, ()> {
    table(section.get_or_insert_default(), node)
}

fn named_tables<'a, S: Section>(sections: &mut BTreeMap<String, S>, node: &Node<'a>) -> Read<'a, ()> {
    let Value::Table(entries) = &node.value else {
        return Err(node.wrong_kind("a table", &format!("put its keys under the line {}", S::HEADER)));
    };
    entries.iter().try_for_each(|(name, node)| {
        table(sections.entry(name.clone()).or_default(), node).map_err(|problem| problem.within(name))
    })
}

/// A list replaces the tables. A position, as in `auth.users.0.password`, changes one or adds the next.
fn tables<'a, S: Section>(sections: &mut Vec<S>, node: &Node<'a>) -> Read<'a, ()> {
    match &node.value {
        Value::List(items) => {
            *sections = items.iter().map(|_| S::default()).collect();
            sections.iter_mut().zip(items).try_for_each(|(section, node)| table(section, node))
        }
        Value::Table(entries) if !entries.is_empty() => entries.iter().try_for_each(|(name, item)| {
            let next = sections.len();
            let Some(position) = name.parse::<usize>().ok().filter(|position| *position <= next) else {
                let remedy = format!("begin each with {}; in an override, give a position up to {next}", S::HEADER);
                return Err(node.problem("is a list of tables", remedy));
            };
            if position == next {
                sections.push(S::default());
            }
            table(&mut sections[position], item).map_err(|problem| problem.within(name))
        }),
        _ => Err(node.wrong_kind("a list of tables", &format!("begin each with the line {}", S::HEADER))),
    }
}

/// Suggests a near spelling in the same table, or else the nearest key anywhere, with its table.
fn unknown<'a, S: Section>(key: &str, node: &Node<'a>) -> Problem<'a> {
    let key: String = key.chars().take(64).map(|c| if c == '-' { '_' } else { c.to_ascii_lowercase() }).collect();
    let likeness = |known: &str| {
        let contained = key.len() > 2 && (known.contains(&key) || key.starts_with(known));
        strsim::normalized_damerau_levenshtein(&key, known).midpoint(strsim::jaro_winkler(&key, known))
            + if contained && key != known { 0.05 } else { 0.0 }
    };
    let nearest = |keys: &[&'static str]| {
        keys.iter().map(|known| (likeness(known), *known)).fold((0.0, ""), |a, b| if b.0 > a.0 { b } else { a })
    };
    let homes: Vec<_> = SECTIONS.iter().filter(|(_, keys)| keys.contains(&&*key)).map(|(header, _)| *header).collect();
    let (near, here) = nearest(S::KEYS);
    let (far, elsewhere, header) = SECTIONS.iter().fold((0.0, "", ""), |best, (header, keys)| match nearest(keys) {
        (score, known) if score > best.0 => (score, known, header),
        _ => best,
    });
    let remedy = if near >= 0.85 || (homes.is_empty() && near >= 0.65 && near + 0.1 >= far) {
        format!("did you mean {here}?")
    } else if homes == [Config::HEADER] {
        format!("did you mean the section [{key}]?")
    } else if !homes.is_empty() {
        let homes: Vec<_> = homes.into_iter().filter(|header| !header.is_empty()).collect();
        format!("{key} belongs under {}", homes.join(" or "))
    } else if far >= 0.65 && !header.is_empty() {
        format!("did you mean {elsewhere}, under {header}?")
    } else {
        format!(
            "the nearest is {}; `rusquitto config` prints them all",
            if here.is_empty() { S::KEYS[0] } else { here }
        )
    };
    node.problem("is an unknown key", remedy)
}
