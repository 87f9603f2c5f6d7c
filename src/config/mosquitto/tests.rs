use std::fs;
use std::path::Path;
use std::time::Duration;

use super::keys::{ALIASES, KEYS, Treatment};
use crate::config::{Bridge, Config, ConfigError, Source, WillOnTakeover};

const BRIDGE: &str = "connection c\naddress h\ntopic t\n";

fn source(ports: &[u16]) -> Source {
    Source::new(Some("m.conf".into()), [], &[]).unwrap().read_as_mosquitto(ports.into(), None)
}

fn try_load(text: &str) -> Result<Config, ConfigError> {
    source(&[]).parse(text)
}

#[track_caller]
fn load(text: &str) -> Config {
    try_load(text).unwrap()
}

/// Each listener as `URL`, then `open` if anonymous clients get in, then its password and ACL files.
#[track_caller]
fn doors(config: &Config) -> Vec<String> {
    let door = |listener: &crate::config::Listener| {
        let auth = listener.policy.as_ref().map_or(&config.auth, |name| &config.policy[name]);
        let files = [&auth.password_file, &auth.acl_file].into_iter().flatten().map(|it| it.display().to_string());
        let open = auth.allow_anonymous.unwrap().then(|| "open".to_owned());
        Vec::from_iter([listener.url.to_string()].into_iter().chain(open).chain(files)).join(" ")
    };
    config.listeners().iter().map(door).collect()
}

#[test]
fn listeners_and_their_guards_are_where_mosquitto_has_them() {
    let tls = "certfile /c\nkeyfile /k\n";
    let plugins = "plugin_load p /lib/mosquitto_password_file.so\nplugin_opt_password_file /p\n\
        global_plugin /lib/mosquitto_acl_file.so\nplugin_opt_acl_file /a\nlistener 1\nplugin_use p\nlistener 2";
    for (text, expected) in [
        ("", &["mqtt://localhost:1883 open"][..]),
        ("allow_anonymous false\nmax_connections 5", &["mqtt://localhost:1883"]),
        ("per_listener_settings true\nacl_file /a", &["mqtt://localhost:1883 open /a"]),
        ("port 1", &["mqtt://*:1"]),
        ("bind_address ::1\nallow_anonymous 1", &["mqtt://[::1]:1883 open"]),
        ("listener 1 # a comment\nsocket_domain ipv4\nprotocol websockets", &["ws://0.0.0.0:1"]),
        ("listener 0 /run/m.sock\nlistener 2 nas.local", &["unix:///run/m.sock", "mqtt://nas.local:2"]),
        (&format!("port 1\n{tls}listener 2\n{tls}protocol websockets"), &["mqtts://*:1", "wss://*:2"]),
        ("max_connections 5\nlistener 2", &["mqtt://*:1883", "mqtt://*:2"]),
        ("max_connections -1\nprotocol mqtt\nlistener 1883", &["mqtt://*:1883"]),
        (
            "listener 1\nallow_anonymous true\nlistener 2\npassword_file /p",
            &["mqtt://*:1 open /p", "mqtt://*:2 open /p"],
        ),
        (
            "acl_file /a\nlistener 1\nlistener_allow_anonymous true\nlistener 2",
            &["mqtt://*:1 open /a", "mqtt://*:2 /a"],
        ),
        (
            "per_listener_settings true\nallow_anonymous true\nlistener 1\npassword_file /p\nlistener 2\nallow_anonymous true",
            &["mqtt://*:1 /p", "mqtt://*:2 open"],
        ),
        (plugins, &["mqtt://*:1 /p /a", "mqtt://*:2 /a"]),
    ] {
        assert_eq!(doors(&load(text)), expected, "{text}");
    }
}

#[test]
fn the_ports_of_the_command_line_count_only_without_a_listener() {
    assert_eq!(doors(&source(&[1, 2]).parse("").unwrap()), ["mqtt://localhost:1 open", "mqtt://localhost:2 open"]);
    let config = source(&[1]).parse("listener 2").unwrap();
    assert_eq!(doors(&config), ["mqtt://*:2"]);
    assert!(config.notes[0].starts_with("-p 1 is ignored"));
}

#[test]
fn listeners_with_one_password_file_have_the_same_users() {
    let config = load(
        "per_listener_settings true\nlistener 1\npassword_file /p\nlistener 2\npassword_file /p\nlistener 3\npassword_file /q",
    );
    let namespaces = ["port-1", "port-2", "port-3"].map(|name| config.policy[name].namespace.as_deref());
    assert_eq!(namespaces, [Some("/p"), Some("/p"), None]);
}

#[test]
fn a_username_is_believed_only_where_no_password_file_is_and_a_name_has_a_use() {
    let texts = ["", "acl_file /a", "use_username_as_clientid true", "acl_file /a\npassword_file /p"];
    let trusts = texts.map(|text| load(&format!("listener 1\nallow_anonymous true\n{text}")).auth.trust_usernames);
    assert_eq!(trusts, [false, true, true, false]);
}

#[test]
fn the_defaults_are_mosquittos() {
    let Config { server, limits, startup, auth, .. } = load("");
    assert_eq!((limits.max_queued_messages, auth.check_retain_source), (Some(1000), true));
    assert_eq!((server.will_on_takeover, server.allow_dollar_topics), (WillOnTakeover::UnlessResumed, true));
    assert_eq!((limits.receive_maximum, limits.send_maximum, limits.topic_alias_maximum), (20, 20, 10));
    assert!(!startup.persistence.enabled && startup.logging.enable_terminal);
}

#[test]
fn values_keep_their_meaning() {
    let Config { limits, startup, logging, sys, .. } = load(
        "persistent_client_expiration 2m\nmessage_size_limit 0x10\nmax_inflight_messages 0\nglobal_max_clients -1\n\
         sys_interval 0\nlog_type all\nlog_type none\nlog_type warning\nlog_type error\n\
         log_dest stderr\nlog_dest none\nlog_dest file /var/my log\nlog_dest syslog\nlog_facility 5\n\
         retained_persistence true\npersistence_location /var/lib/m/\npersistence_file a.db",
    );
    assert_eq!(limits.max_session_expiry, Some(Duration::from_secs(60 * 86_400)));
    assert_eq!((limits.max_payload_size, limits.send_maximum, limits.max_sessions), (Some(16), 65_535, None));
    assert_eq!((sys.enabled, logging.level.to_string()), (false, "warn".into()));
    let (outputs, store) = (startup.logging, startup.persistence);
    assert_eq!((outputs.enable_terminal, outputs.path, outputs.syslog), (false, Some("/var/my log".into()), Some(21)));
    assert_eq!((store.import, store.dir), (Some("/var/lib/m/a.db".into()), "/var/lib/m/a.db.rusquitto".into()));
}

#[test]
fn included_files_are_read_in_order_and_each_begins_outside_any_listener() {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in [("b.conf", "listener 3"), ("A.conf", "listener 1"), ("a.conf", "listener 2"), ("c.conf~", "?")]
    {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let main = format!("listener 9\ninclude_dir {}\nprotocol websockets", dir.path().display());
    assert_eq!(doors(&load(&main)), ["ws://*:9", "mqtt://*:1", "mqtt://*:2", "mqtt://*:3"]);

    fs::write(dir.path().join("d.conf"), "\nmount_point a/#").unwrap();
    let error = try_load(&main).unwrap_err().to_string();
    assert!(error.starts_with(&format!("{}/d.conf, line 2: listener.mount_point", dir.path().display())), "{error}");
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let clean = "# ours\nlistener 1 127.0.0.1\nallow_anonymous true\npassword_file /my passwords\nuser root\n";
    for saved in [clean.replace('\n', " \t\r\n  "), clean.replace('\n', "\r"), clean.replacen(' ', "\t ", 5)] {
        assert_eq!(load(&saved), load(clean), "{saved:?}");
    }
}

#[test]
fn a_refusal_names_the_option_and_its_line() {
    for (text, expected) in [
        ("\nlistner 1883", "line 2: listner is not an option of Mosquitto 2.0 or 2.1\n  did you mean listener?"),
        ("[server]", "line 1: this is a line of TOML"),
        ("listener\u{a0}1883", "invisible character"),
        ("listener 65536", "line 1: listener cannot be \"65536\""),
        ("listener 0", "has no path"),
        ("listener 1\nlistener 1 127.0.0.1", "line 2: the listener \"mqtt://127.0.0.1:1\" listens where"),
        ("allow_anonymous", "allow_anonymous has no value"),
        ("password_file /p\nper_listener_settings true", "line 2: per_listener_settings comes after"),
        ("per_listener_settings true\nacl_file /a\nlistener 1", "line 2: acl_file guards no listener"),
        ("listener 1\ncafile /ca", "line 2: cafile is for TLS"),
        ("listener 1\ncertfile /c\nkeyfile /k\nrequire_certificate true", "line 4: the listener"),
        ("listener 1\nrequire_certificate true\nuse_identity_as_username true", "line 2: the listener"),
        ("listener 1\nproxy_protocol_v2_require_tls true", "line 2: the listener"),
        ("listener 1\nenable_proxy_protocol 2\nuse_subject_as_username true", "line 3: use_subject_as_username cannot"),
        ("listener 1\npsk_hint x", "line 2: psk_hint is not supported"),
        ("auth_plugin /go-auth.so", "auth_plugin \"/go-auth.so\" is not supported"),
        ("plugin /mosquitto_acl_file.so", "this plugin has no file"),
        ("listener 1\nprotocol http_api", "line 2: protocol http_api is not supported"),
        ("topic # out", "no connection is above it"),
        ("connection c\ntopic a", "line 1: the connection \"c\" has no address"),
        ("connection c\naddress h", "line 1: the connection \"c\" has no topic"),
        ("connection c\ntopic a\naddress h:0", "line 3: address is not a list of hosts"),
        ("connection c\ntopic a\naddress mqtt://h:1", "line 3: address is not a list of hosts"),
        (&format!("{BRIDGE}addresses other"), "line 4: the connection has an address already"),
        (&format!("{BRIDGE}{BRIDGE}"), "line 4: the bridge \"c\" has the name of another"),
        (&format!("{BRIDGE}bridge_psk 00"), "line 4: bridge_psk is not supported"),
        (&format!("{BRIDGE}bridge_identity me"), "line 4: bridge_identity is not supported"),
        (&format!("{BRIDGE}bridge_require_ocsp true"), "line 4: bridge_require_ocsp is not supported"),
        (&format!("{BRIDGE}bridge_certfile /c\nbridge_keyfile /k"), "would be in plain text"),
        (&format!("{BRIDGE}bridge_cafile /a\nbridge_keyfile /k"), "line 5: a client certificate needs both"),
        (&format!("{BRIDGE}restart_timeout 10 5"), "line 4: restart_timeout cannot be \"5\""),
        (&format!("{BRIDGE}topic a sideways"), "line 4: the direction of a topic cannot be"),
        (&format!("{BRIDGE}topic # both here/ there/"), "line 4: the QoS of a topic cannot be"),
        (&format!("{BRIDGE}topic \"a b"), "line 4: topic has no closing quote"),
        (&format!("{BRIDGE}topic # out 0 here"), "line 4: the bridge \"c\" has the topic \"here#\""),
        ("include_dir /no/such/directory", "line 1: cannot read the include_dir"),
    ] {
        let error = try_load(text).unwrap_err().to_string();
        assert!(error.starts_with("m.conf, line ") && error.contains(expected), "{text}\ngave: {error}");
    }
}

#[test]
fn no_refusal_shows_a_secret() {
    for text in ["sam:$7$hunter2", "remote_pasword hunter2", "remote_password hunter2", "auth_opt_pass hunter2"] {
        assert!(!try_load(text).unwrap_err().to_string().contains("hunter2"), "{text}");
    }
    for line in ["address mqtt://me:hunter2@h", "address me:hunter2@h:1", "address h\nbridge_psk hunter2"] {
        let error = try_load(&format!("connection c\ntopic t\n{line}")).unwrap_err().to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

/// Values of which each option that is not a bridge's takes at least one.
const VALUES: [&str; 14] =
    ["true", "false", "1", "4", "30", "/x", "1d", "stdout", "error", "websockets", "ipv6", "tlsv1.3", "engine", "0"];

#[test]
fn every_option_changes_the_settings_or_is_named_and_is_documented() {
    let manual = include_str!("../../../docs/migrating-from-mosquitto.md");
    let base = "user root\npersistence true\nlog_dest syslog\nlistener 9\ncertfile /c\nkeyfile /k\ncafile /a\nrequire_certificate true\n";
    let keys =
        KEYS.iter().filter(|(treatment, _)| *treatment != Treatment::Bridge).flat_map(|(_, keys)| keys.split(' '));
    for key in keys.chain(ALIASES.map(|(alias, _)| alias)) {
        let base = if key.starts_with("proxy_") { "listener 9\nenable_proxy_protocol 2\n" } else { base };
        let shows = |value| match try_load(&format!("{base}{key} {value}")) {
            Ok(config) => config != load(base),
            Err(error) => {
                error.to_string().contains("not supported")
                    || ["include_dir", "plugin_"].iter().any(|it| key.starts_with(it))
                    || key == "connection"
            }
        };
        assert!(VALUES.into_iter().any(shows), "{key} does nothing, in silence");
        assert!(manual.contains(&format!("`{key}")), "{key} is not documented");
    }
}

/// The bridges that our own settings describe.
#[track_caller]
fn bridges_of(toml: &str) -> Vec<Bridge> {
    Source::new(Some("b.toml".into()), [], &[]).unwrap().parse(toml).unwrap().bridge
}

#[test]
fn a_connection_has_mosquittos_defaults() {
    let expected = "[[bridge]]\nname = 'c'\nurl = 'mqtt://h:1883'\nclient_id = 'e'\nlocal_client_id = 'local.e'\n\
        protocol = '3.1.1'\nround_robin = false\nsession_expiry = 0\nreceive_maximum = 20\nmax_in_flight = 20\n\
        topic_alias_maximum = 10\nattempt_unsubscribe = true\nmin_backoff = 5\nmax_backoff = 30\nlazy_reload = true\n\
        topics = [{ filter = 't', direction = 'out', qos = 0 }]";
    assert_eq!(load(&format!("{BRIDGE}clientid e")).bridge, bridges_of(expected));

    let unnamed = &load(BRIDGE).bridge[0];
    assert_eq!(unnamed.session_id(), format!("local.{}", unnamed.remote_client_id()));
}

#[test]
fn a_connection_in_a_cluster_needs_an_id_that_is_the_same_on_every_node() {
    let in_cluster = ["cluster.nats=['nats://127.0.0.1:4222']".to_owned()];
    let node = Source::new(Some("m.conf".into()), [], &in_cluster).unwrap().read_as_mosquitto([].into(), None);
    let line = format!("remote_clientid {}", load(BRIDGE).bridge[0].remote_client_id());

    assert!(format!("{:?}", node.parse(BRIDGE).unwrap_err()).contains(&line));
    assert_eq!(
        node.parse(&format!("{BRIDGE}{line}")).unwrap().bridge[0].session_id(),
        load(BRIDGE).bridge[0].session_id()
    );
}

#[test]
fn a_connections_values_keep_their_meaning() {
    let given = "max_inflight_messages 0\nconnection c # ours\naddresses a ::1:2 [::2]:3 b:4 # spare\nusername me\n\
        remote_password two # words\nlocal_clientid here\nbridge_protocol_version mqttv50\nkeepalive_interval 1\n\
        bridge_tls_use_os_certs true\nbridge_insecure true\nbridge_session_expiry_interval 0xFFFFFFFF\n\
        restart_timeout 0 9999 5\nnotifications_local_only true\nbridge_reload_type immediate\nround_robin true\n\
        topic # BOTH 2 \"\" there/ # all\ntopic \"a b/#\" in 1 here/\ntopic \"\" out 1 one other\ntopic +\t# the top";
    let expected = "[[bridge]]\nname = 'c'\nusername = 'me'\npassword = 'two # words'\nlocal_client_id = 'here'\n\
        url = ['mqtts://a:1883', 'mqtts://[::1]:2', 'mqtts://[::2]:3', 'mqtts://b:4']\nkeep_alive = 5\n\
        system_roots = true\ncheck_hostname = false\nreceive_maximum = 65535\ntopic_alias_maximum = 10\n\
        attempt_unsubscribe = true\nmin_backoff = 1\nmax_backoff = 7200\nnotifications = 'local'\ntopics = [\n\
        { filter = '#', direction = 'both', qos = 2, remote_prefix = 'there/' },\n\
        { filter = 'a b/#', direction = 'in', local_prefix = 'here/' },\n\
        { local_prefix = 'one', remote_prefix = 'other' }, { filter = '+', qos = 0 }]";
    assert_eq!(load(given).bridge, bridges_of(expected));

    let constant = &load(&format!("{BRIDGE}restart_timeout 90 # seconds")).bridge[0];
    assert_eq!([constant.min_backoff, constant.max_backoff], [Duration::from_secs(90); 2]);
}

#[test]
fn every_option_of_a_connection_changes_the_settings_or_is_named_and_is_documented() {
    let manual = include_str!("../../../docs/bridges.md");
    let base = format!("{BRIDGE}username me\nbridge_cafile /a\nbridge_certfile /c\nbridge_keyfile /k\n");
    let (_, keys) = KEYS.iter().find(|(treatment, _)| *treatment == Treatment::Bridge).unwrap();
    for key in keys.split(' ') {
        let shows = |value| match try_load(&format!("{base}{key} {value}")) {
            Ok(config) => config != load(&base),
            Err(error) => error.to_string().contains("not supported") || key.starts_with("address"),
        };
        let mut values = VALUES.into_iter().chain(["mqttv50", "immediate", "lazy", "127.0.0.1"]);
        assert!(values.any(shows), "{key} does nothing, in silence");
        assert!(manual.contains(&format!("`{key}")), "{key} is not documented");
    }
}

#[test]
fn fuzz_mosquitto_conf() {
    let samples = [
        "per_listener_settings true\nlistener 1 ::\npassword_file /p\nmount_point a/\nlistener 0 s\nallow_anonymous true\nacl_file a\n",
        "port 8\ncertfile c\nkeyfile k\ncafile a\nrequire_certificate true\nuse_subject_as_username true\ntls_version tlsv1.3\n",
        "persistence true\npersistent_client_expiration 1y\nlog_dest file l\nlog_type all\nmemory_limit 9\nmessage_size_limit 7\n",
        "plugin_load p mosquitto_acl_file.so\nplugin_opt_acl_file a\nlistener 2\nplugin_use p\naccept_protocol_versions 4, 5\n",
        "listener 3 host\nenable_proxy_protocol 2\nwebsockets_origin o\nconnection c\naddress a:1\ntopic # both 1\n",
        "connection c\naddresses ::1:1 b\nbridge_cafile a\nrestart_timeout 1 2 3\nclientid e\ntopic \"a b\" in 2 \"\" r/\n",
    ];
    // A damaged `include_dir` would have the test read this machine's directories.
    let keys = KEYS.iter().flat_map(|(_, keys)| keys.split(' ')).filter(|key| *key != "include_dir");
    let lines = Vec::from_iter(keys.flat_map(|key| ["true", "1"].map(|value| format!("\n{key} {value}\n"))));
    let marks = ["\n", "\r", "\t", "#", "\"", "'''", "\\", "-", "é", "9223372036854775807", "\u{1b}", "0x", "]\n["];
    let words = Vec::from_iter(lines.iter().map(String::as_str).chain([marks; 16].concat()));
    crate::fuzz::fuzz(samples, &words, |input| {
        let text = String::from_utf8_lossy(input);
        let translation = super::translate(Path::new("m.conf"), &text, &Default::default());
        assert!(translation.is_err() || translation.is_ok_and(|it| it.text.parse::<toml::Table>().is_ok()), "not TOML");
        let message = format!("{:#}", try_load(&text).err()?);
        assert!(message.starts_with("m.conf, line ") && !message.contains(char::is_control), "{message:?}");
        Some(crate::fuzz::gist(&message))
    });
}
