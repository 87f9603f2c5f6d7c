use std::fs;

use super::*;

fn clean_and_untidy(name: &str) -> [tempfile::TempPath; 3] {
    let text = fs::read_to_string(fixture(name)).unwrap();
    [file(&text), file(as_saved_on_windows(&text)), file(text.replace('\n', "\r"))]
}

#[test]
fn every_hash_that_mosquitto_writes_is_read() {
    for path in clean_and_untidy("mosquitto.passwd") {
        let broker = Broker::new(|config| config.auth.password_file = Some(path.to_path_buf()));
        for name in ["v16", "v20", "v20-sha512", "v21", "v21-sha512", "v21-argon2id"] {
            assert_eq!(broker.login(name, PASSWORD).unwrap().user(), Some(name));
            assert_eq!(broker.denial(name, "pässword: two"), Denial::WrongPassword, "{name}");
        }
    }
}

#[test]
fn the_hashes_of_home_assistant_and_other_tools_are_read() {
    for path in clean_and_untidy("others.passwd") {
        let broker = Broker::new(|config| config.auth.password_file = Some(path.to_path_buf()));
        for name in ["go-auth", "go-auth-sha256", "phc", "passlib", "passlib-sha1", "django", "bcrypt"] {
            assert_eq!(broker.denial(name, "pässword: two"), Denial::WrongPassword, "{name}");
            assert_eq!(broker.login(name, PASSWORD).unwrap().user(), Some(name));
        }
    }
}

#[test]
fn argon2_is_read_in_each_variant() {
    use argon2::{Algorithm, Argon2, Params, PasswordHasher, Version};
    for algorithm in [Algorithm::Argon2i, Algorithm::Argon2d] {
        let hasher = Argon2::new(algorithm, Version::V0x13, Params::new(8, 1, 1, None).unwrap());
        let path = file(format!("a:{}", hasher.hash_password(b"pw").unwrap()));
        let broker = Broker::new(|config| config.auth.password_file = Some(path.to_path_buf()));
        assert!(broker.login("a", "other").is_err() && broker.login("a", "pw").is_ok());
    }
}

#[test]
fn the_hash_of_an_empty_password_opens_nothing() {
    let path = file(format!("a:{}", crate::auth::password::make_pbkdf2(b"", 101.try_into().unwrap())));
    let broker = Broker::new(|config| config.auth.password_file = Some(path.to_path_buf()));
    assert_eq!(broker.denial("a", ""), Denial::NoPassword);
    assert_eq!(
        broker.present(&Credentials { password: None, ..credentials("a", "") }).unwrap_err(),
        Denial::NoPassword
    );
}

#[test]
fn an_acl_file_gives_the_verdicts_that_mosquitto_gave() {
    let verdicts = fs::read_to_string(fixture("mosquitto.acl.tsv")).unwrap();
    for path in clean_and_untidy("mosquitto.acl") {
        let broker = Broker::new(|config| {
            config.auth.allow_anonymous = Some(true);
            config.auth.users = ["alice", "bob smith", "carol"].map(user).into();
            config.auth.acl_file = Some(path.to_path_buf());
        });
        for line in verdicts.lines().skip(1) {
            let [name, client_id, topic, access] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let identity = broker.login(name.trim_matches('-'), "pw").unwrap();
            let may = broker.rules.permissions(&identity, client_id).unwrap();

            let expected = (access.contains('r'), access.contains('w'));
            assert_eq!((may.may_receive(topic), may.may_publish(topic)), expected, "{line}");
            assert!(may.may_subscribe("#"));
        }
    }
}

#[test]
fn a_bad_acl_line_is_named_with_its_remedy() {
    for (line, expected) in [
        ("topic", "the topic is empty"),
        ("user", "`user` has no name"),
        ("Topic a", "does not begin with"),
        ("topic\u{a0}a", "no-break space"),
        ("topic deny\u{a0}safe/#", "no-break space"),
        ("\u{a0} topic a", "no-break space"),
        ("topic living room", "needs the access word"),
        ("pattern read a/#/b", "# must be the last"),
        ("topic read a/b # the hall", "a line of its own"),
    ] {
        let path = file(format!("user a\n\n{line}\n"));
        let error = load_error(|auth| auth.acl_file = Some(path.to_path_buf()));
        assert!(error.starts_with(&format!("{}, line 3: ", path.display())) && error.contains(expected), "{error}");
    }
}

#[test]
fn a_bad_password_line_is_named_but_not_shown() {
    let hex = "a".repeat(64);
    let argon2 = |costs| format!("b:$argon2id$v=19${costs}$hunter2AAAAA$AAAAAAAAAAAAAAAAAAAAAA");
    for (line, expected) in [
        ("hunter2".into(), "not NAME:HASH"),
        (":hunter2".into(), "not NAME:HASH"),
        ("b:hunter2".into(), "passwd -U"),
        ("b:".into(), "set it again"),
        ("b:$2y$10$hunter2".into(), "damaged or incomplete bcrypt"),
        ("b:$9$hunter2".into(), "not a hash in a known format"),
        (format!("b:$2b$17${}", ".".repeat(53)), "cost above 16"),
        ("b:PBKDF2$sha512$1000$hunter2A$AAAA".into(), "damaged or incomplete PBKDF2"),
        (format!("b:PBKDF2$sha512$10000001$hunter2A${}", "A".repeat(32)), "iterations"),
        (format!("b:$1$hunter2${}", "A".repeat(22)), "not supported (MD5 crypt)"),
        (format!("b:{}", &hex[..32]), "--hex-is-plain"),
        ("b:$7$101$hunter2A$AAAA".into(), "damaged or incomplete $7$"),
        (format!("b:$7$10000001$hunter2A${}==", "A".repeat(86)), "iterations"),
        (argon2("m=4194304,t=1,p=1"), "more than 256 MiB"),
        (argon2("m=64,t=1000,p=1"), "64 passes"),
        (argon2("m=64,t=1,p=4294967295"), "damaged"),
        (argon2("m=64"), "damaged"),
        (format!("a:{hex}"), "already on line 1"),
        (format!("both:{hex}"), "also has a password"),
    ] {
        let path = file(format!("a:{hex}\n{line}"));
        let error = load_error(|auth| {
            auth.users = vec![user("both")];
            auth.password_file = Some(path.to_path_buf());
        });
        assert!(error.contains(", line 2: ") && error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_that_is_not_utf8_says_so() {
    let path = file(b"user j\xF6rg\n");
    assert!(load_error(|auth| auth.acl_file = Some(path.to_path_buf())).contains("not UTF-8"));
    assert!(load_error(|auth| auth.password_file = Some(path.to_path_buf())).contains("not UTF-8"));
}

#[test]
fn an_open_broker_and_readable_secrets_are_warned_of() {
    let mut config = Config::default();
    assert_eq!(Rules::warnings(&config), [""; 0]);
    config.startup.server.bind.push([0, 0, 0, 0].into());
    assert!(matches!(&Rules::warnings(&config)[..], [warning] if warning.contains("anyone who can reach 0.0.0.0")));

    let path = file("");
    config.auth.password_file = Some(path.to_path_buf());
    assert_eq!(Rules::warnings(&config), [""; 0]);
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    assert!(matches!(&Rules::warnings(&config)[..], [warning] if warning.contains("chmod o-r")));

    assert_eq!(Rules::settings_file_warning(&config, &path), None);
    config.auth.users.push(user("a"));
    assert!(Rules::settings_file_warning(&config, &path).is_some());

    let token = ["http.admin_token=0123456789abcdef0123456789abcdef".to_string()];
    for (text, holds_secrets) in [("", false), ("auth.users = [{ username = 'a', password = 'b' }]", true)] {
        fs::write(&path, text).unwrap();
        let config = crate::config::Source::new(Some(path.to_path_buf()), [], &token).unwrap().load().unwrap();
        assert_eq!(Rules::settings_file_warning(&config, &path).is_some(), holds_secrets, "{text}");
    }
}
