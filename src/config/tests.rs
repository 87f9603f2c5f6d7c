use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::{GIB, MIB};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::packet::QoS;

fn load_with(text: &str, environment: &[(&str, &str)], assignments: &[&str]) -> Result<Config, ConfigError> {
    let environment = environment.iter().map(|(name, value)| (name.into(), value.into()));
    let assignments: Vec<_> = assignments.iter().map(|text| text.to_string()).collect();
    Source::new(Some("conf/broker.toml".into()), environment, &assignments)?.parse(text)
}

#[track_caller]
fn load(text: &str) -> Config {
    load_with(text, &[], &[]).unwrap()
}

#[track_caller]
fn refusal(text: &str) -> String {
    load_with(text, &[], &[]).unwrap_err().to_string()
}

#[track_caller]
fn assert_refusals(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let refusal = refusal(text);
        assert!(refusal.contains(expected), "{text}\ngave: {refusal}\nwithout: {expected}");
    }
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// The printed settings, with the examples that are commented out switched on.
fn every_example() -> String {
    let lines = default_settings().lines().skip_while(|line| !line.starts_with('['));
    lines.map(|line| format!("{}\n", line.strip_prefix("# ").unwrap_or(line))).collect()
}

#[test]
fn the_printed_settings_are_the_defaults() {
    let source = Source::new(None, [], &[]).unwrap();
    assert_eq!(source.parse(default_settings()).unwrap(), Config::default());
    assert_eq!(source.load().unwrap(), Config::default());
}

#[test]
fn every_key_is_printed_with_a_comment_and_documented() {
    let (examples, manual) = (every_example(), include_str!("../../docs/configuration.md"));
    let manual = [manual, include_str!("../../docs/bridges.md"), include_str!("../../docs/cluster.md")].concat();
    let is_table = |key: &str| ["topics", "users", "jwt", "http", "realms", "management_tokens"].contains(&key);
    for (header, keys) in
        Config::outline().tables().filter(|(header, _)| !header.is_empty() && !header.contains("NAME"))
    {
        let section = examples.split("\n\n").find(|section| section.starts_with(header)).expect(header);
        for key in keys.iter().filter(|key| !is_table(key)) {
            let line = section.lines().find(|line| line.starts_with(&format!("{key} = ")));
            assert!(line.is_some_and(|line| line.contains("  # ")), "{header} {key} is not printed with a comment");
            assert!(manual.contains(&format!("`{key}`")), "{header} {key} is not documented");
        }
    }
}

#[test]
fn the_printed_examples_are_valid() {
    let examples = every_example().replace("\npassword = ", "\n#").replace("\nsecret = ", "\n#");
    let examples = examples.replace("\npublic_key_file = ", "\n#").replace("\njwks_file = ", "\n#");
    let alone = examples.replace("\nnats = ", "\n#");
    assert_eq!(load(&alone).auth.users[0].publish, Some(vec!["sensors/%u/#".into()]));
    let node = examples.replace("\nimport = ", "\n#").replace("\nreset_file = ", "\n#");
    assert!(load(&node).startup.cluster.is_on());
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let file = "[limits]\nmax_qos = 0\nreceive_maximum = 1\ntopic_alias_maximum = 1";
    let environment = [("RUSQUITTO__LIMITS__MAX_QOS", "2"), ("RUSQUITTO__LIMITS__RECEIVE_MAXIMUM", "2"), ("HOME", "/")];
    let limits = load_with(file, &environment, &["limits.max_qos=0", "limits.max_qos = 1"]).unwrap().limits;
    assert_eq!((limits.max_qos, limits.receive_maximum, limits.topic_alias_maximum), (QoS::AtLeastOnce, 2, 1));
}

#[test]
fn an_override_is_read_as_its_key_expects() {
    let assignments = [
        "http.admin_token=12345",
        "server.bind=[127.0.0.1, ::1]",
        "auth.anonymous_publish=a/#,b",
        "auth.anonymous_subscribe=[]",
        "limits.max_packet_size=1 MiB",
        "limits.realms.org:vip.messages_per_second=7",
        "limits.realms.\"a.b=c\".messages_per_second=8",
        "limits={max_subscriptions_per_socket=9}",
        "auth.users.1={username='bob', password='x'}",
    ];
    let file = "limits.max_subscriptions_per_client = 1\n[[auth.users]]\nusername = 'ann'";
    let config = load_with(file, &[("RUSQUITTO__AUTH__USERS__0__PASSWORD", "a=b #c")], &assignments).unwrap();
    assert_eq!(config.http.admin_token, Some("12345".into()));
    assert_eq!(config.startup.server.bind, [ip("127.0.0.1"), ip("::1")]);
    assert_eq!(config.startup.tls.bind, config.startup.server.bind);
    assert_eq!(config.auth.anonymous_publish, Some(vec!["a/#".into(), "b".into()]));
    assert_eq!(config.auth.anonymous_subscribe, Some(vec![]));
    assert_eq!(config.limits.max_packet_size, Some(MIB));
    assert_eq!(config.limits.in_realm("org:vip").messages_per_second, Some(7));
    assert_eq!(config.limits.in_realm("a.b=c").messages_per_second, Some(8));
    assert_eq!(config.limits.max_subscriptions_per_client, Some(9));
    assert_eq!(config.auth.users[0].password, Some("a=b #c".into()));
    assert_eq!(config.auth.users[1].username, "bob");
}

#[test]
fn a_bad_override_is_named() {
    let flag = load_with("", &[], &["server.prot=1"]).unwrap_err().to_string();
    assert_eq!(flag, "--set server.prot: server.prot is an unknown key\n  did you mean port?");
    let variable = load_with("", &[("RUSQUITTO__SERVER__PORT", "x")], &[]).unwrap_err().to_string();
    assert!(variable.starts_with("RUSQUITTO__SERVER__PORT: server.port must be a whole number"), "{variable}");
}

#[test]
fn paths_are_relative_to_the_file_that_holds_them() {
    let file = "[auth]\npassword_file = 'passwd'\nacl_file = '/etc/acl'\n[tls]\ncert_file = 'unused.pem'";
    let config = load_with(file, &[], &["auth.jwt.public_key_file=jwt.pem"]).unwrap();
    assert_eq!(config.files(), ["conf/passwd", "/etc/acl", "jwt.pem"].map(PathBuf::from));
    assert_eq!(config.startup.persistence.dir, PathBuf::from("conf/data"));
}

#[test]
fn sizes_durations_and_zeros_are_resolved() {
    let Config { limits, overload, .. } = load(
        "[limits]\nmax_packet_size = '1 GiB'\nmax_connect_size = 4_096\nmax_retained_bytes = '1.5kB'\n\
         max_queued_bytes = -1\nmax_retained_messages = 0\nreceive_maximum = 0\ntopic_alias_maximum = 0\n\
         max_session_expiry = '7d'\nconnect_timeout = 0.5\ndefault_ttl = '0s'\n\
         [overload]\nstall_warn_ms = 0\nshed_delay_ms = 250\nadmission_delay_ms = '1s'",
    );
    assert_eq!(limits.max_packet_size, Some(crate::packet::MAX_PACKET_SIZE as u64));
    assert_eq!((limits.max_connect_size, limits.max_retained_bytes), (Some(4096), Some(1500)));
    assert_eq!((limits.max_queued_bytes, limits.max_retained_messages), (None, None));
    assert_eq!((limits.receive_maximum, limits.topic_alias_maximum), (65_535, 0));
    assert_eq!(limits.max_session_expiry, Some(Duration::from_secs(7 * 86_400)));
    assert_eq!((limits.connect_timeout, limits.default_ttl), (Some(Duration::from_millis(500)), None));
    assert_eq!((overload.stall_warn_ms, overload.shed_delay_ms), (None, Some(Duration::from_millis(250))));
    assert_eq!(overload.admission_delay_ms, Some(Duration::from_secs(1)));
}

#[test]
fn a_realm_overrides_inherits_or_lifts_each_limit() {
    let limits = load(
        "[limits]\nmessages_per_second = 10\nmessage_burst = 15\nbytes_per_second = 100\nmax_queued_per_realm = 5\n\
         [limits.realms.vip]\nmessages_per_second = 200\nbytes_burst = 999\nmax_queued_per_realm = 0\n\
         [limits.realms.free]\nmessages_per_second = -1\nmax_subscriptions_per_socket = 3",
    )
    .limits;
    let summary = |realm| {
        let own = limits.in_realm(realm);
        [own.messages_per_second, own.message_burst, own.bytes_burst, own.max_queued_per_realm]
    };
    assert_eq!(summary("default"), [Some(10), Some(15), Some(200), Some(5)]);
    assert_eq!(summary("vip"), [Some(200), Some(600), Some(999), None]);
    assert_eq!(summary("free"), [None, None, Some(200), Some(5)]);
    assert_eq!(limits.in_realm("free").max_subscriptions_per_client, Some(3));
}

#[test]
fn an_unknown_key_gets_its_line_and_the_nearest_known_one() {
    assert_eq!(
        refusal("# ours\n[limits]\n\nmax_pakcet_size = 100\naaa = 1"),
        "conf/broker.toml, line 4: limits.max_pakcet_size is an unknown key\n  did you mean max_packet_size?"
    );
    assert_refusals(&[
        ("[limit]", "did you mean limits?"),
        ("[Server]", "did you mean server?"),
        ("[limits]\nmax-qos = 1", "did you mean max_qos?"),
        ("[server]\nmax_qos = 1", "max_qos belongs under [limits]"),
        ("[server]\nalow_anonymous = true", "did you mean allow_anonymous, under [auth]?"),
        ("port = 1", "port belongs under [server] or [tls] or [http]"),
        ("[tls]\ncert = 'a'", "did you mean cert_file?"),
        ("[tls]\nenable = true", "did you mean enabled?"),
        ("[[auth.user]]", "did you mean users?"),
        ("[[users]]", "users belongs under [auth]"),
        ("[server.limits]", "did you mean the section [limits]?"),
        ("[limits.realms.'a:b']\nmax_qos = 1", "limits.realms.\"a:b\".max_qos is an unknown key"),
        ("[[rule]]", "no key resembles it"),
        ("[[plugin]]", "no key resembles it"),
        ("[auth]\nldap = 1", "no key resembles it"),
        ("[sys]\nzzz = 1", "`rusquitto config` prints them all"),
    ]);
}

#[test]
fn a_bad_value_gets_its_range() {
    assert_refusals(&[
        ("server.port = 65536", "server.port cannot be 65536\n  give a number from 0 to 65535"),
        ("server.tcp = 'yes'", "must be true or false, not text"),
        ("server.bind = '0.0.0.0:1883'", "which has a port"),
        ("server.bind = []", "holds 0 addresses"),
        ("server = 1", "under the line [server]"),
        ("limits.max_qos = 3", "from 0 to 2"),
        ("limits.receive_maximum = 65536", "at most 65535"),
        ("limits.max_keep_alive = '1d'", "up to 65535"),
        ("limits.max_packet_size = 4", "\"4 MiB\""),
        ("limits.max_queued_bytes = '99999 PiB'", "is too large"),
        ("limits.max_queued_bytes = 'lots'", "is not a size: \"lots\""),
        ("limits.messages_per_second = 9223372036854775807", "at most 4294967295"),
        ("limits.connect_timeout = nan", "out of range"),
        ("limits.connect_timeout = '1000y'", "out of range"),
        ("limits.trust_proxy = ['10.0.0.0/33']", "not a network"),
        ("limits.max_subscriptions_per_client = 1\nlimits.max_subscriptions_per_socket = 2", "another spelling"),
        ("runtime.io = 'kqueue'", "choose one of \"auto\", \"uring\", \"epoll\""),
        ("sys.interval = 0", "sys.enabled = false"),
        ("logging.file = '/var/log/x'", "logging.dir"),
        ("http.admin_token = ''", "is empty"),
        ("[auth]\nanonymous_publish = [\n'a',\n'a/#/b']", "line 4: auth.anonymous_publish holds \"a/#/b\""),
        ("[auth.users]\nusername = 'a'", "begin each with [[auth.users]]"),
    ]);
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    assert_refusals(&[
        ("[server]\nwebsocket = false\ntcp = false", "line 3: every MQTT listener is turned off"),
        ("[server]\nport = 1884", "line 2: server.port and server.websocket_port are both 1884"),
        ("server.bind = '0.0.0.0'\n[http]\nenabled = true\nport = 1883", "line 4: server.port and http.port"),
        ("server.bind = ['0.0.0.0', '127.0.0.1']", "which overlap"),
        ("[tls]\nenabled = true", "line 2: tls.enabled needs tls.cert_file"),
        ("[http]\nenabled = true\ntls = true", "http.tls needs tls.cert_file"),
        ("tls = {enabled = true, cert_file = 'c', key_file = 'k', crl_file = 'r'}", "needs tls.client_ca_file"),
        ("[[auth.users]]\npassword = 'a'", "a user has no username"),
        ("[[auth.users]]\nusername = 'a'", "has no way to log in"),
        (&"[[auth.users]]\nusername = 'a'\npassword = 'b'\n".repeat(2), "line 4: the user \"a\" is given twice"),
        ("[auth.jwt]\nissuer = 'a'", "auth.jwt has no key"),
        ("[auth.jwt]\njwks_file = 'a'\njwks_url = 'https://a'", "auth.jwt has two keys"),
        ("[auth.jwt]\njwks_url = 'http://a'\nca_file = 'a'", "needs a jwks_url that begins with https://"),
        ("[auth.jwt]\njwks_url = 'https://a'\njwks_refresh = 0", "is out of range"),
        ("[policy.a.http]\ntimeout = 1", "policy.a.http has no url"),
        ("[auth.http]\nurl = 'http://a'\nca_file = 'a'", "has keys for TLS and a url without"),
        ("[auth.http]\nurl = 'https://a'\ncache = '1y'", "is too long"),
        ("[http]\nadmin_token = 'a'\n[[http.management_tokens]]\ntoken = 'a'", "line 3: this management token"),
        ("logging.file = 'rusquitto.error.log'", "are the same"),
    ]);
    load("[server]\nport = 0\nwebsocket_port = 0\nbind = ['0.0.0.0', '::']");
    load("[http]\nenabled = true\nbind = '127.0.0.2'\nport = 1883");
}

#[test]
fn a_listener_inherits_what_it_does_not_give() {
    let listeners = load(
        "server.proxy_protocol = true\n[tls]\ncert_file = 'c'\nkey_file = 'k'\nclient_ca_file = 'a'\nrequire_client_cert = true\n\
         [[listener]]\nurl = 'wss://[::]'\nkey_file = 'own'\n[[listener]]\nurl = 'mqtt://0.0.0.0:443/'\nproxy_protocol = false",
    )
    .listeners();
    let summary = |it: &Listener| (it.name.clone(), it.expects_proxy(), it.requires_certificate(), it.key_file.clone());
    assert_eq!(summary(&listeners[0]), ("wss://[::]:443".into(), true, true, Some("conf/own".into())));
    assert_eq!(summary(&listeners[1]), ("mqtt://0.0.0.0:443".into(), false, false, None));
    assert!(listeners[0].ipv6_only);
}

#[test]
fn a_listener_that_could_not_do_what_it_says_is_refused() {
    let with = |keys: &str| format!("[[listener]]\nurl = 'mqtt://*:1'\n{keys}");
    assert_refusals(&[
        ("[[listener]]\nname = 'a'", "line 1: a listener has no url"),
        ("[[listener]]\nurl = '0.0.0.0:1883'", "has no scheme"),
        ("[[listener]]\nurl = 'mqtt://::1:1883'", "[brackets]"),
        ("[[listener]]\nurl = 'ws://a:1/mqtt'", "serves every path"),
        ("[[listener]]\nurl = 'mqtts://a'", "needs cert_file"),
        (&with("[[listener]]\nurl = 'ws://127.0.0.1:1'"), "line 4: the listener \"ws://127.0.0.1:1\" listens where"),
        (&with("name = 'a'\n[[listener]]\nname = 'a'\nurl = 'ws://*:2'"), "is given twice"),
        (&with("policy = 'devices'"), "line 3: the listener \"mqtt://*:1\" has the policy \"devices\", which does not"),
        (&with("require_client_cert = true"), "needs TLS, or a proxy"),
        (&with("cert_file = 'c'"), "needs a url with TLS"),
        (&with("mount_point = '$SYS/'"), "the broker's own"),
        (&with("protocols = [6]"), "no version of MQTT"),
        ("[policy.'a/b']", "a policy cannot be called"),
        ("[[policy.a.users]]\nusername = 'a'", "line 1: the user \"a\" has no way to log in"),
        (
            "[policy.a]\npassword_file = 'p'\ntrust_usernames = true",
            "line 3: policy.a.trust_usernames would let anyone",
        ),
    ]);
}

#[test]
fn a_file_that_is_not_toml_is_explained() {
    assert_refusals(&[
        ("# Mosquitto\n\nlistener 1883\nallow_anonymous true", "line 3: this is a line of a mosquitto.conf"),
        ("persistence true", "docs/migrating-from-mosquitto.md"),
        ("password_file /etc/mosquitto/passwd", "docs/migrating-from-mosquitto.md"),
        ("[server]\nbind = 0.0.0.0", "line 2: not valid TOML"),
        ("[server]\nbind = “::”", "curly quotes"),
        ("[server]\nport\u{a0}= 1", "no-break space"),
        ("[server]\n[server]", "once"),
        (&format!("a = {}", "[".repeat(100_000)), "not valid TOML"),
        (&format!("{}a = 1", "a.".repeat(100_000)), "not valid TOML"),
    ]);
}

#[test]
fn no_error_and_no_debug_output_shows_a_secret() {
    let user = "[[auth.users]]\nusername = 'a'\n";
    for line in [
        "password = hunter2",
        "password = \"hunter2",
        "password = \"hunter2\\q\"",
        "password = ['hunter2']",
        "pasword = 'hunter2'",
        "password_hash = 'hunter2'",
        "password = 'hunter2'\npassword = 'hunter2'",
        "password = 'hunter2'\npassword_hash = '$hunter2'",
    ] {
        assert!(!refusal(&format!("{user}{line}")).contains("hunter2"), "{line}");
    }
    for assignment in ["http.admin_token:hunter2", "http.admin_tokn=hunter2", "auth.users=hunter2", "auth.jwt=hunter2"]
    {
        assert!(!load_with("", &[], &[assignment]).unwrap_err().to_string().contains("hunter2"), "{assignment}");
    }
    let config =
        load(&format!("http.admin_token = 'hunter2'\nauth.jwt.secret = 'hunter2'\n{user}password = 'hunter2'"));
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let dir = tempfile::tempdir().unwrap();
    let load = |text: String| {
        fs::write(dir.path().join("a.toml"), text).unwrap();
        Source::new(Some(dir.path().join("a.toml")), [], &[]).unwrap().load().unwrap()
    };
    let clean = default_settings().replace("1883", "1999");
    assert_eq!(load(format!("\u{feff}{}", clean.replace('\n', " \t\r\n\r\n"))), load(clean));
}

#[test]
fn a_file_that_cannot_be_read_as_text_says_why() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    let error = |path: &Path| read_text(path).unwrap_err().to_string();
    assert!(error(&path).contains("file: no such file"));
    assert!(error(dir.path()).contains("this is a directory"));
    fs::write(&path, b"# fine\n# caf\xe9\n").unwrap();
    assert!(error(&path).contains("file, line 2: the file is not UTF-8"));
    fs::write(&path, b"a\0=\x001\0").unwrap();
    assert!(error(&path).contains("not UTF-8"));
    fs::File::create(&path).unwrap().set_len(text::MAX_TEXT_SIZE + 1).unwrap();
    assert!(error(&path).contains("larger than 64 MiB"));
}

#[test]
fn only_what_is_fixed_at_start_up_needs_a_restart() {
    let new =
        load("server.bind = '::1'\nruntime.cores = 2\nlogging.level = 'warn'\nlimits.max_qos = 0\nsys.interval = 1");
    assert_eq!(load("").startup.keys_needing_restart(&new.startup), ["server.bind", "runtime.cores"]);

    let tls = |keys| load(&format!("[tls]\nenabled = true\ncert_file = 'c'\nkey_file = 'k'\n{keys}")).startup;
    assert_eq!(tls("").keys_needing_restart(&tls("port = 1\nclient_ca_file = 'a'")), ["tls.port"]);
    assert_eq!(load("").startup.keys_needing_restart(&tls("port = 1")), ["tls.enabled"]);
}

#[test]
fn only_the_budgets_that_are_not_given_shrink_under_a_memory_cap() {
    let budgets = |cap, text| {
        let limits = Source::new(None, [], &[]).unwrap().with_memory_cap(Some(cap)).parse(text).unwrap().limits;
        [limits.max_queued_bytes, limits.max_retained_bytes, limits.max_incoming_bytes].map(|it| Some(it? / MIB))
    };
    for (cap, mebibytes) in [
        (0, [1, 1, 1]),
        (64 * MIB, [8, 4, 4]),
        (512 * MIB, [112, 56, 56]),
        (2 * GIB, [496, 248, 248]),
        (8 * GIB + 64 * MIB, [1024; 3]),
        (u64::MAX, [1024; 3]),
    ] {
        assert_eq!(budgets(cap, ""), mebibytes.map(Some), "{cap}");
        assert_eq!(budgets(cap, default_settings()), mebibytes.map(Some), "{cap}, with the printed settings");
    }
    let given = "[limits]\nmax_queued_bytes = '1 GiB'\nmax_incoming_bytes = 0";
    assert_eq!(budgets(512 * MIB, given), [Some(1024), Some(56), None]);
}

#[test]
fn a_client_cannot_forge_its_address_past_listed_proxies() {
    let client = |setting: &str, peer, header| {
        load(&format!("limits.trust_proxy = {setting}")).limits.trust_proxy.client_address(ip(peer), header)
    };
    let (listed, chain) = ("['10.0.0.0/8', '::1']", Some("192.0.2.66, 198.51.100.7:4000, 10.1.1.1"));
    assert_eq!(client("false", "10.0.0.1", chain), ip("10.0.0.1"));
    assert_eq!(client("true", "10.0.0.1", chain), ip("192.0.2.66"));
    assert_eq!(client("true", "10.0.0.1", Some("unknown")), ip("10.0.0.1"));
    assert_eq!(client(listed, "::ffff:10.0.0.1", chain), ip("198.51.100.7"));
    assert_eq!(client(listed, "203.0.113.9", chain), ip("203.0.113.9"));
    assert_eq!(client(listed, "::1", Some("[2001:db8::1]")), ip("2001:db8::1"));
    assert_eq!(client(listed, "::1", Some("192.0.2.66, junk")), ip("::1"));
    assert_eq!(client(listed, "::1", None), ip("::1"));
}

#[test]
fn no_extreme_value_of_any_key_panics() {
    let values = r#"0 -1 1e308 -inf 0.0000001 0xffffffffffffffffffffffffffffffffff 2024-01-01 "" "é" [] [[]] {} [{}]
        "18446744073709551615s" "18446744073709551615s1000000000ns" "99999999999999999999EiB" "1.e" "\u0000""#;
    let mut accepted = 0;
    for (header, keys) in Config::outline().tables() {
        for (key, value) in keys.iter().flat_map(|key| values.split_whitespace().map(move |value| (key, value))) {
            let config = load_with(&format!("{header}\n{key} = {value}"), &[], &[]);
            accepted += config.map(|config| config.limits.in_realm("NAME")).iter().count();
        }
    }
    assert!(accepted > 100);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_loads_or_gets_a_located_two_line_error(at in 0..8000_usize, cut in 0..20_usize, junk in ".{0,6}") {
        let mut text = default_settings().to_owned();
        let at = at % (text.len() - cut);
        text.replace_range(at..at + cut, &junk);
        if let Err(error) = load_with(&text, &[], &[]).map_err(|error| error.to_string()) {
            prop_assert!(error.starts_with("conf/broker.toml, line ") && error.lines().count() == 2, "{error}");
        }
    }
}

#[test]
fn fuzz_settings() {
    let all = default_settings().replace("\n# ", "\n");
    let sections = all.split("\n\n").skip(1).map(|section| {
        String::from_iter(section.lines().map(|line| line.split("  #").next().unwrap().trim().to_owned() + "\n"))
    });
    let words =
        ["\n", "\"", "[", "]", "{}", ".", "=", "-", "\\n", "\\u001b", "9223372036854775807", "1e308", "nan", "é"];
    crate::fuzz::fuzz(sections, &words, |input| {
        let message = format!("{:#}", load_with(&String::from_utf8_lossy(input), &[], &[]).err()?);
        assert!(message.starts_with("conf/broker.toml") && !message.contains(char::is_control), "{message:?}");
        Some(crate::fuzz::gist(&message))
    });
}
