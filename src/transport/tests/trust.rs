//! Which certificates each end accepts, and what it says about the others.

use std::path::Path;

use rcgen::{
    CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyUsagePurpose, NameConstraints,
};

use super::pki::{Ca, Identity, authority, expired, pem, subject};
use super::*;
use crate::transport::{ClientTlsOptions, OptionNames, TlsFiles};

/// Connects `device` to a broker that trusts `ca`.
fn present(device: Option<&Identity>, ca: &Ca, crl_file: Option<&Path>, require_client_cert: bool) -> Pair {
    let broker = ca.localhost();
    let files = TlsFiles { client_ca_file: Some(&ca.file), crl_file, require_client_cert, ..broker.files() };
    let client = device.map_or_else(|| ca.client(), |device| device.client(ca.trusted()));
    Pair::over_tls(&ServerTls::load(&files).unwrap(), &client, "localhost")
}

#[test]
fn a_client_certificate_gives_its_common_name() {
    let ca = Ca::new("ca");
    let intermediate = Ca::with(authority("intermediate", &[]), Some(&ca));
    let params = || subject("Zähler 7", &[]);
    for device in [ca.issue(params()), ca.issue_v1(params()), intermediate.issue(params()).append(&intermediate.pem)] {
        let pair = present(Some(&device), &ca, None, true);
        pair.assert_connected();
        assert!(pair.server.layers.has_client_certificate());
        assert_eq!(pair.server.layers.certificate_name().as_deref(), Some("Zähler 7"));
    }
    let pair = present(Some(&ca.issue(subject("admin\0.example.org", &[]))), &ca, None, true);
    assert_eq!((pair.server.layers.has_client_certificate(), pair.server.layers.certificate_name()), (true, None));
}

#[test]
fn a_client_certificate_is_optional_unless_required() {
    let ca = Ca::new("ca");
    let pair = present(None, &ca, None, false);
    pair.assert_connected();
    assert_eq!((pair.server.layers.has_client_certificate(), pair.server.layers.certificate_name()), (false, None));
    present(None, &ca, None, true).assert_refused("--cert and --key", "sent no certificate");
}

#[test]
fn a_bad_client_certificate_is_refused_even_when_optional() {
    let (ca, stranger, namesake) = (Ca::new("ca"), Ca::new("stranger"), Ca::new("ca"));
    let device = || subject("device", &[]);
    let mut for_servers = device();
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    for (identity, client_says, server_says) in [
        (stranger.issue(device()), "does not trust", "unknown CA; add its CA to tls.client_ca_file"),
        (stranger.issue_v1(device()), "rejected", "X.509 v1 and not signed directly"),
        (namesake.issue(device()), "rejected", "signature that does not verify"),
        (namesake.issue_v1(device()), "rejected", "signature that does not verify"),
        (ca.issue(expired(device())), "expired", "expired at 2001-02-03T00:00:00Z"),
        (ca.issue_v1(expired(device())), "expired", "expired at 2001-02-03T00:00:00Z"),
        (ca.issue(for_servers), "rejected", "extendedKeyUsage=clientAuth"),
    ] {
        let pair = present(Some(&identity), &ca, None, false);
        pair.assert_refused(client_says, server_says);
        assert_eq!(pair.server.layers.certificate_name(), None);
    }
}

#[test]
fn a_trusted_certificate_that_is_no_ca_stands_only_for_itself() {
    let (ca, is_ca) = (Ca::new("ca"), authority("", &[]).is_ca);
    let broker = ca.localhost();
    for (is_ca, key_usages, signs) in [
        (IsCa::ExplicitNoCa, vec![], false),
        (IsCa::NoCa, vec![], false),
        (is_ca, vec![KeyUsagePurpose::DigitalSignature], false),
        (is_ca, vec![KeyUsagePurpose::KeyCertSign], true),
    ] {
        let mut params = subject("plug", &[]);
        (params.is_ca, params.key_usages) = (is_ca, key_usages);
        let plug = Ca::with(params, None);
        for file in [plug.file.clone(), ca.write(ca.pem.clone() + &plug.pem)] {
            let tls = ServerTls::load(&TlsFiles { client_ca_file: Some(&file), ..broker.files() }).unwrap();
            let devices = [plug.itself(), plug.issue(subject("admin", &[])), plug.issue_v1(subject("admin", &[]))];
            let admitted = devices
                .map(|device| Pair::over_tls(&tls, &device.client(ca.trusted()), "localhost").server.plain == CONNECT);
            assert_eq!(admitted, [true, signs, signs]);
        }
        let believed = Pair::over_tls(&plug.localhost().server(), &plug.client(), "localhost").client.outcome.is_ok();
        assert_eq!(believed, signs);
    }
}

#[test]
fn a_ca_of_version_1_signs_if_it_is_its_own_issuer() {
    let ca = Ca::new("ca");
    let (broker, intermediate) = (ca.localhost(), Ca::with(authority("intermediate", &[]), Some(&ca)));
    let admitted = [&ca, &intermediate].map(|signer| {
        let file = signer.file_as_v1();
        let tls = ServerTls::load(&TlsFiles { client_ca_file: Some(&file), ..broker.files() }).unwrap();
        let device = signer.issue(subject("device", &[])).client(ca.trusted());
        Pair::over_tls(&tls, &device, "localhost").server.plain == CONNECT
    });
    assert_eq!(admitted, [true, false]);
}

#[test]
fn a_revoked_certificate_is_refused_in_either_version_of_list_and_certificate() {
    let ca = Ca::new("ca");
    let kept = ca.issue(subject("kept", &[]));
    for stolen in [ca.issue(subject("stolen", &[])), ca.issue_v1(subject("stolen", &[]))] {
        for list in [ca.revoke(&[&stolen]), ca.revoke_v1(&stolen)] {
            present(Some(&stolen), &ca, Some(&list), true).assert_refused("revoked", "revoked in tls.crl_file");
            present(Some(&kept), &ca, Some(&list), true).assert_connected();
        }
    }
    present(Some(&kept), &ca, Some(&ca.revoke(&[])), true).assert_connected();
}

#[test]
fn a_new_list_finds_the_connections_that_it_revokes() {
    let ca = Ca::new("ca");
    let (broker, stolen, kept) = (ca.localhost(), ca.issue(subject("stolen", &[])), ca.issue(subject("kept", &[])));
    let pairs = [Some(&stolen), Some(&kept), None].map(|device| present(device, &ca, None, false));
    let list = ca.revoke(&[&stolen]);
    let files = TlsFiles { client_ca_file: Some(&ca.file), crl_file: Some(&list), ..broker.files() };
    let reloaded = ServerTls::load(&files).unwrap();
    assert_eq!(pairs.map(|pair| pair.server.layers.is_revoked_by(&reloaded)), [true, false, false]);
}

#[test]
fn an_intermediate_ca_needs_a_list_and_can_itself_be_revoked() {
    let ca = Ca::new("ca");
    let mut params = authority("intermediate", &[]);
    params.serial_number = Some(77.into());
    let intermediate = Ca::with(params, Some(&ca));
    let device = intermediate.issue(subject("device", &[])).append(&intermediate.pem);
    let lists = |revoked| ca.write(pem("X509 CRL", &ca.list([revoked])) + &pem("X509 CRL", &intermediate.list([])));

    present(Some(&device), &ca, Some(&ca.revoke(&[])), true).server.assert_failed("has no list in tls.crl_file");
    present(Some(&device), &ca, Some(&lists(76)), true).assert_connected();
    present(Some(&device), &ca, Some(&lists(77)), true).server.assert_failed("revoked");
}

#[test]
fn the_server_certificates_that_people_have_are_accepted_for_their_own_name_only() {
    let ca = Ca::new("ca");
    let (self_signed, bare) = (Ca::with(authority("x", &["a.example.org"]), None), Ca::new("a.example.org"));
    for (identity, trusted) in [
        (ca.issue(subject("b.example.org", &["a.example.org"])), &ca),
        (ca.issue(subject("A.example.org", &[])), &ca),
        (ca.issue_v1(subject("a.example.org", &[])), &ca),
        (self_signed.itself(), &self_signed),
        (bare.itself(), &bare),
    ] {
        let (server, client) = (identity.server(), trusted.client());
        Pair::over_tls(&server, &client, "a.example.org").assert_connected();
        Pair::over_tls(&server, &client, "b.example.org")
            .assert_refused(".example.org\", not for b.example.org", "rejected");
    }
    let wildcard = ca.issue_v1(subject("*.example.org", &[])).server();
    Pair::over_tls(&wildcard, &ca.client(), "a.example.org").assert_connected();
    Pair::over_tls(&wildcard, &ca.client(), "a.b.example.org").client.assert_failed("not for a.b.example.org");
    Pair::over_tls(&ca.issue_v1(subject("127.0.0.1", &[])).server(), &ca.client(), "127.0.0.1").assert_connected();
}

#[test]
fn a_bad_server_certificate_is_explained_and_insecure_really_skips_the_check() {
    let (ca, stranger) = (Ca::new("ca"), Ca::new("localhost"));
    let intermediate = Ca::with(authority("intermediate", &[]), Some(&ca));
    let insecure = ClientTls::load(&ClientTlsOptions { insecure: true, ..ClientTlsOptions::default() }).unwrap();
    let localhost = || subject("localhost", &[]);
    for (identity, words) in [
        (stranger.localhost(), "unknown CA; name its CA with --cafile"),
        (stranger.issue_v1(localhost()), "X.509 v1"),
        (stranger.itself(), "name that very certificate with --cafile"),
        (ca.issue(expired(localhost())), "expired at"),
        (ca.issue(subject("localhost", &["example.org"])), "is for \"example.org\", not for localhost"),
        (intermediate.issue(localhost()).append(&intermediate.pem), "subjectAltName=DNS:localhost"),
    ] {
        Pair::over_tls(&identity.server(), &ca.client(), "localhost").assert_refused(words, "our certificate");
        Pair::over_tls(&identity.server(), &insecure, "localhost").assert_connected();
    }
}

#[test]
fn a_remedy_names_an_option_as_its_user_knows_it() {
    let (ca, stranger) = (Ca::new("ca"), Ca::new("stranger"));
    let (untrusted, misnamed) = (stranger.localhost().server(), ca.issue(subject("a", &["a.example"])).server());
    for (names, trust, ending) in [
        (&OptionNames::FLAGS, "its CA with --cafile,", "skip the check with --insecure"),
        (&OptionNames::BRIDGE, "its CA with ca_file,", "skip the check with check_hostname = false"),
        (&OptionNames::SETTINGS, "its CA with ca_file,", "subjectAltName=DNS:localhost) ...`"),
    ] {
        let client = ClientTls::load(&ClientTlsOptions { names: Some(names), ..ca.trusted() }).unwrap();

        Pair::over_tls(&untrusted, &client, "localhost").client.assert_failed(trust);
        assert!(Pair::over_tls(&misnamed, &client, "localhost").client.outcome.unwrap_err().ends_with(ending));
    }
}

#[test]
fn a_common_name_does_not_get_around_name_constraints() {
    let mut params = authority("constrained", &[]);
    let permitted_subtrees = vec![GeneralSubtree::DnsName("example.org".into())];
    params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    let ca = Ca::with(params, None);
    for identity in [ca.issue(subject("localhost", &[])), ca.issue_v1(subject("localhost", &[]))] {
        Pair::over_tls(&identity.server(), &ca.client(), "localhost").client.assert_failed("subjectAltName");
    }
}

#[test]
fn a_ca_directory_may_hold_other_files() {
    let ca = Ca::new("ca");
    let server = ca.localhost().server();
    ca.write([0xff, 0xfe]);
    let options = ClientTlsOptions { ca_path: ca.file.parent().map(Path::to_owned), ..ClientTlsOptions::default() };
    Pair::over_tls(&server, &ClientTls::load(&options).unwrap(), "localhost").assert_connected();
}

/// With a critical extension under 2.5.29.
fn with_critical(mut params: CertificateParams, id: u64, content: &[u8]) -> CertificateParams {
    let mut extension = CustomExtension::from_oid_content(&[2, 5, 29, id], content.into());
    extension.set_criticality(true);
    params.custom_extensions.push(extension);
    params
}

/// With the critical policy 1.2.3.
fn with_policy(params: CertificateParams) -> CertificateParams {
    with_critical(params, 32, b"\x30\x06\x30\x04\x06\x02\x2a\x03")
}

#[test]
fn a_certificate_may_be_marked_as_a_ca_or_have_critical_policies() {
    let ca = Ca::new("ca");
    let intermediate = Ca::with(with_policy(authority("intermediate", &[])), Some(&ca));
    let names = &["localhost"];
    for identity in [
        ca.issue(authority("device", names)),
        ca.issue(with_policy(subject("device", names))),
        intermediate.issue(subject("device", names)).append(&intermediate.pem),
        intermediate.issue(with_policy(authority("device", names))).append(&intermediate.pem),
    ] {
        let pair = present(Some(&identity), &ca, None, true);
        pair.assert_connected();
        assert_eq!(pair.server.layers.certificate_name().as_deref(), Some("device"));
        Pair::over_tls(&identity.server(), &ca.client(), "localhost").assert_connected();
        Pair::over_tls(&identity.server(), &ca.client(), "elsewhere").client.assert_failed("not for elsewhere");
    }
}

#[test]
fn such_a_certificate_is_checked_like_any_other() {
    let (ca, stranger, namesake) = (Ca::new("ca"), Ca::new("stranger"), Ca::new("ca"));
    let device = || with_policy(authority("device", &["device.example.org"]));
    let (mut for_servers, mut for_signing, mut constrained) = (device(), device(), authority("constrained", &[]));
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    for_signing.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let permitted_subtrees = vec![GeneralSubtree::DnsName("example.com".into())];
    constrained.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    let constrained = Ca::with(constrained, Some(&ca));
    let no_ca = Ca::with(with_policy(subject("plug", &[])), Some(&ca));
    let renamed = |der: &[u8]| {
        let (mut der, at) = (der.to_vec(), memchr::memmem::find(der, b"device").unwrap());
        der[at] ^= 1;
        der
    };
    for (identity, words) in [
        (stranger.issue(device()), "unknown CA"),
        (namesake.issue(device()), "signature that does not verify"),
        (ca.issue_for(device(), &rcgen::KeyPair::generate().unwrap(), renamed), "signature that does not verify"),
        (ca.issue(expired(device())), "expired at"),
        (ca.issue(for_servers), "extendedKeyUsage=clientAuth"),
        (ca.issue(for_signing), "is marked as a CA"),
        (ca.issue(with_critical(device(), 36, b"\x30\x03\x80\x01\0")), "critical extension"),
        (constrained.issue(device()).append(&constrained.pem), "NameConstraintViolation"),
        (no_ca.issue(device()).append(&no_ca.pem), "EndEntityUsedAsCa"),
    ] {
        present(Some(&identity), &ca, None, true).server.assert_failed(words);
    }
    let stolen = ca.issue(device());
    present(Some(&stolen), &ca, Some(&ca.revoke(&[&stolen])), true).server.assert_failed("revoked");
}

#[test]
fn a_chain_is_completed_from_the_ca_file_at_either_end() {
    let ca = Ca::new("ca");
    let upper = Ca::with(authority("upper", &[]), Some(&ca));
    let [namesake, lower] = [(); 2].map(|()| Ca::with(authority("lower", &[]), Some(&upper)));
    let bundle = ca.write([&ca, &namesake, &upper, &lower].map(|it| it.pem.as_str()).concat());
    let identity = lower.localhost();

    Pair::over_tls(&identity.server(), &ca.client(), "localhost").client.assert_failed("unknown CA");
    let completed = ServerTls::load(&TlsFiles { client_ca_file: Some(&bundle), ..identity.files() }).unwrap();
    Pair::over_tls(&completed, &ca.client(), "localhost").assert_connected();

    let broker = ca.localhost();
    let files = TlsFiles { client_ca_file: Some(&ca.file), require_client_cert: true, ..broker.files() };
    let device = identity.client(ClientTlsOptions { ca_file: Some(bundle.clone()), ..ClientTlsOptions::default() });
    Pair::over_tls(&ServerTls::load(&files).unwrap(), &device, "localhost").assert_connected();
}

#[test]
fn a_refused_certificate_is_named_in_one_line() {
    let ca = Ca::new("ca");
    let pair = present(Some(&ca.issue(expired(subject("meter\n7", &[])))), &ca, None, true);
    pair.server.assert_failed(r#"(subject "CN=meter\\0a7", serial 8000)"#);
    assert!(!present(None, &ca, None, true).server.outcome.unwrap_err().contains("subject"));
}
