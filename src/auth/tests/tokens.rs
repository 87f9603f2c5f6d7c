use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::KeyPair;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jsonwebtoken::Algorithm;

use super::*;

fn broker() -> Broker {
    Broker::new(|config| config.auth.jwt = shared_secret())
}

fn public_key_in(path: &Path) -> Option<config::Jwt> {
    Some(config::Jwt { public_key_file: Some(path.into()), ..Default::default() })
}

#[test]
fn a_token_names_the_user_the_realm_and_the_lists() {
    let broker = broker();
    let token = token(SECRET, json!({"realm": "acme", "publish": ["by/%u"], "subscribe": [], "aud": "other"}));
    for username in ["", "ignored"] {
        let sam = broker.login(username, &token).unwrap();
        assert_eq!((sam.user(), &*sam.realm().name, sam.expires_at()), (Some("sam"), "acme", Some(IN_AN_HOUR * 1000)));
        let may = broker.permissions(&sam);
        assert!(may.may_publish("by/sam") && !may.may_publish("by/ignored") && !may.may_subscribe("by/sam"));
    }
    assert_eq!((broker.denial("", ""), broker.denial("sam", "pw")), (Denial::Anonymous, Denial::NotAToken));
}

#[test]
fn each_flaw_in_a_token_has_its_reason() {
    let mut broker = broker();
    let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let unsigned = format!("{}.{}.", part(json!({"alg": "none"})), part(json!({"sub": "sam", "exp": IN_AN_HOUR})));
    for (token, expected) in [
        (token("another secret", json!({})), "wrong signature"),
        (unsigned, "not signed with the algorithm of the key"),
        (token(SECRET, json!({"exp": NOW / 1000})), "has expired"),
        (token(SECRET, json!({"exp": null})), "no exp"),
        (token(SECRET, json!({"nbf": IN_AN_HOUR})), "not valid yet"),
        (token(SECRET, json!({"sub": null})), "no usable sub"),
        (token(SECRET, json!({"sub": "a\0null"})), "no usable sub"),
        (token(SECRET, json!({"realm": ""})), "realm claim"),
        (token(SECRET, json!({"publish": "a"})), "wrong type"),
        (token(SECRET, json!({"publish": ["a#"]})), "invalid"),
        (token(SECRET, json!({"subscribe": vec!["a"; 257]})), "more than 256"),
    ] {
        let denial = broker.denial("", &token).to_string();
        assert!(denial.contains(expected), "{denial}");
    }

    broker.reload(|config| {
        let jwt = config.auth.jwt.as_mut().unwrap();
        (jwt.issuer, jwt.audience) = (Some("us".into()), Some("mqtt".into()));
    });
    assert!(broker.login("", &token(SECRET, json!({"iss": "us", "aud": ["web", "mqtt"]}))).is_ok());
    for (claims, expected) in [
        (json!({"aud": "mqtt"}), "has no iss claim"),
        (json!({"iss": "us"}), "has no aud claim"),
        (json!({"iss": "them", "aud": "mqtt"}), "is from another issuer"),
        (json!({"iss": "us", "aud": "web"}), "is for another audience"),
    ] {
        assert_eq!(broker.denial("", &token(SECRET, claims)), Denial::Token(expected));
    }
}

#[test]
fn a_public_key_fixes_the_algorithm() {
    let pem = |label, der: &[u8]| format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(der));
    let rsa = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let rsa_private = EncodingKey::from_rsa_pem(pem("PRIVATE KEY", rsa.as_der().unwrap().as_ref()).as_bytes()).unwrap();
    let ec = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let ec_private = EncodingKey::from_ec_pem(ec.serialize_pem().as_bytes()).unwrap();
    for (algorithm, private, public) in [
        (Algorithm::RS256, &rsa_private, pem("PUBLIC KEY", rsa.public_key().as_der().unwrap().as_ref())),
        (Algorithm::RS256, &rsa_private, pem("RSA PUBLIC KEY", rsa.public_key().as_ref())),
        (Algorithm::ES256, &ec_private, ec.public_key_pem()),
        (Algorithm::ES256, &ec_private, ec.public_key_pem().replace('\n', " ")),
        (Algorithm::ES256, &ec_private, rcgen::CertificateParams::default().self_signed(&ec).unwrap().pem()),
    ] {
        let signed = jsonwebtoken::encode(&Header::new(algorithm), &json!({"sub": "sam", "exp": IN_AN_HOUR}), private);
        for path in [file(&public), file(as_saved_on_windows(&public))] {
            let broker = Broker::new(|config| config.auth.jwt = public_key_in(&path));
            assert_eq!(broker.login("", signed.as_ref().unwrap()).unwrap().user(), Some("sam"));
            assert!(broker.denial("", &token(&public, json!({}))).to_string().contains("algorithm"));
        }
    }
}

#[test]
fn an_unusable_key_file_stops_the_start() {
    let p384 = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    for (text, expected) in
        [(p384.serialize_pem(), "a private key"), (p384.public_key_pem(), "no RSA or P-256"), (String::new(), "no RSA")]
    {
        let path = file(text);
        let error = load_error(|auth| auth.jwt = public_key_in(&path));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_token_for_a_configured_user_is_that_user_and_can_only_narrow_its_lists() {
    let sam = config::User { realm: Some("acme".into()), publish: list(&["a", "b"]), ..user("sam") };
    let broker = Broker::new(|config| (config.auth.jwt, config.auth.users) = (shared_secret(), vec![sam]));
    let by_token = broker.login("sam", &token(SECRET, json!({"publish": ["b", "c"]}))).unwrap();
    let by_password = broker.login("sam", "pw").unwrap();

    assert_eq!((by_token.owner(), by_token.realm().id), (by_password.owner(), by_password.realm().id));
    assert_eq!(["a", "b", "c"].map(|topic| broker.permissions(&by_token).may_publish(topic)), [false, true, false]);
}

#[test]
fn a_password_with_two_dots_is_not_taken_for_a_token() {
    for password in ["eye.of.newt", "ewok.village.7", "a.b.c"] {
        let sam = config::User { password: Some(password.into()), ..user("sam") };
        let broker = Broker::new(|config| (config.auth.jwt, config.auth.users) = (shared_secret(), vec![sam]));
        assert_eq!(broker.login("sam", password).unwrap().user(), Some("sam"));
    }
}

#[test]
fn a_new_key_ends_the_logins_of_the_old() {
    let mut broker = broker();
    let sam = broker.login("", &token(SECRET, json!({}))).unwrap();
    broker.reload(|_| {});
    assert!(broker.rules.still_allows(&sam));
    broker.reload(|config| config.auth.jwt.as_mut().unwrap().secret = Some("another".into()));
    assert!(!broker.rules.still_allows(&sam) && broker.rules.is_user(sam.owner().unwrap()));
}

#[test]
fn a_stored_will_keeps_its_tokens_publish_claim() {
    let broker = broker();
    let sam = broker.login("", &token(SECRET, json!({"publish": ["gone/%u"]}))).unwrap();
    let [with_claim, bare] =
        [sam.record().as_deref(), sam.owner()].map(|stored| Identity::restored(sam.realm().clone(), stored));

    assert_eq!((with_claim.owner(), with_claim.expires_at()), (sam.owner(), None));
    assert_eq!(["gone/sam", "other"].map(|topic| broker.permissions(&with_claim).may_publish(topic)), [true, false]);
    assert!(!broker.permissions(&bare).may_publish("gone/sam"));
}

#[test]
fn every_key_in_the_file_works_and_only_a_removed_one_ends_its_logins() {
    let [old, new, stranger] = [(); 3].map(|()| rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let signed_by = |key: &rcgen::KeyPair| {
        let key = EncodingKey::from_ec_pem(key.serialize_pem().as_bytes()).unwrap();
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), &json!({"sub": "sam", "exp": IN_AN_HOUR}), &key).unwrap()
    };
    let path = file(old.public_key_pem());
    let mut broker = Broker::new(|config| config.auth.jwt = public_key_in(&path));
    let early = broker.login("", &signed_by(&old)).unwrap();

    let both = format!("{}# the next one\n{}", old.public_key_pem(), new.public_key_pem());
    broker.reload(|_| std::fs::write(&path, as_saved_on_windows(&both)).unwrap());
    let late = broker.login("", &signed_by(&new)).unwrap();
    assert!(broker.rules.still_allows(&early) && broker.login("", &signed_by(&old)).is_ok());
    assert_eq!(broker.denial("", &signed_by(&stranger)), Denial::Token("has a wrong signature"));

    broker.reload(|_| std::fs::write(&path, new.public_key_pem()).unwrap());
    assert_eq!([early, late].map(|identity| broker.rules.still_allows(&identity)), [false, true]);

    for (text, expected) in [
        (old.public_key_pem() + &new.serialize_pem(), "line 5: "),
        (old.public_key_pem().repeat(17), "more than 16 keys"),
    ] {
        let path = file(text);
        let error = load_error(|auth| auth.jwt = public_key_in(&path));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_names_of_claims_can_be_set() {
    let mut broker = broker();
    let before = broker.login("", &token(SECRET, json!({}))).unwrap();
    broker.reload(|config| {
        let jwt = config.auth.jwt.as_mut().unwrap();
        (jwt.audience, jwt.audience_claim) = (Some("mqtt".into()), "client_id".into());
        (jwt.subject_claim, jwt.realm_claim) = ("username".into(), "https://example.com/tenant".into());
        (jwt.publish_claim, jwt.subscribe_claim) = ("publ".into(), "subs".into());
    });
    let claims = json!({
        "client_id": "mqtt", "username": "ann", "https://example.com/tenant": "acme", "publ": ["a"], "subs": ["b"],
        "realm": {"of": "the issuer"}, "publish": true,
    });

    let ann = broker.login("", &token(SECRET, claims)).unwrap();
    let may = broker.permissions(&ann);
    assert_eq!((ann.user(), &*ann.realm().name), (Some("ann"), "acme"));
    assert_eq!(
        ["a", "b"].map(|topic| (may.may_publish(topic), may.may_subscribe(topic))),
        [(true, false), (false, true)]
    );
    assert!(!broker.rules.still_allows(&before));
    for (claims, expected) in [
        (json!({"aud": "mqtt", "username": "ann"}), "audience_claim"),
        (json!({"client_id": "web", "username": "ann"}), "another audience"),
        (json!({"client_id": "mqtt"}), "subject_claim"),
    ] {
        assert!(broker.denial("", &token(SECRET, claims)).to_string().contains(expected), "{expected}");
    }

    broker.reload(|config| {
        config.auth.jwt = Some(config::Jwt { realm_claim: String::new(), ..shared_secret().unwrap() })
    });
    let sam = broker.login("", &token(SECRET, json!({"realm": "/employees", "": "acme"}))).unwrap();
    assert_eq!(&*sam.realm().name, "default");
}

#[test]
fn a_missing_audience_is_warned_of() {
    let mut config = broker().config;
    assert!(matches!(&Rules::warnings(&config)[..], [warning] if warning.contains("auth.jwt.audience is not set")));
    config.auth.jwt.as_mut().unwrap().audience = Some("mqtt".into());
    assert_eq!(Rules::warnings(&config), [""; 0]);
}
