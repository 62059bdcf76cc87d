//! Features, logins, roles, configs and collection ids.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac, pbkdf2};
use serde_json::json;
use settee::Store;
use settee::server::access::{Access, Administrator, Domain, Grant, User};
use settee::server::{Address, Config, Server, Service};

use crate::support::*;

type Mechanism = (&'static str, pbkdf2::Algorithm, hmac::Algorithm);

/// Logs in as RFC 5802 says. Returns the last reply, and the one that a server with the password would give.
fn scram(
    client: &mut Client,
    (name, stretching, signing): Mechanism,
    user: &str,
    password: &str,
) -> (Reply, String) {
    let first = format!("n={user},r=nonce");
    let challenge = client.expect(0x21, command(0x21, name, format!("n,,{first}")));
    let [nonce, salt, count] =
        Vec::from_iter(challenge.text().split(',').map(|part| &part[2..])).try_into().unwrap();
    assert!(nonce.starts_with("nonce") && nonce.len() > 20);
    let mut salted = vec![0; signing.digest_algorithm().output_len()];
    let salt = BASE64_STANDARD.decode(salt).unwrap();
    pbkdf2::derive(stretching, count.parse().unwrap(), &salt, password.as_bytes(), &mut salted);
    let sign =
        |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(signing, key), text.as_bytes()).as_ref().to_vec();
    let (key, last) = (sign(&salted, "Client Key"), format!("c=biws,r={nonce}"));
    let signed = format!("{first},{},{last}", challenge.text());
    let signature = sign(digest::digest(signing.digest_algorithm(), &key).as_ref(), &signed);
    let proof = BASE64_STANDARD.encode(Vec::from_iter(key.iter().zip(signature).map(|(a, b)| a ^ b)));
    let reply = client.call(command(0x22, name, format!("{last},p={proof}")));
    (reply, format!("v={}", BASE64_STANDARD.encode(sign(&sign(&salted, "Server Key"), &signed))))
}

#[test]
fn each_scram_mechanism_proves_both_sides() {
    let fixture = Fixture::new();
    for mechanism in [
        ("SCRAM-SHA512", pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
        ("SCRAM-SHA256", pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
        ("SCRAM-SHA1", pbkdf2::PBKDF2_HMAC_SHA1, hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
    ] {
        let mut client = fixture.stranger();
        assert!(client.ok(command(0x20, "", "")).text().contains(mechanism.0));
        let (reply, signature) = scram(&mut client, mechanism, "Administrator", "password");
        assert_eq!((reply.status, reply.text()), (0, &*signature));
        client.ok(command(0x89, "default", ""));
        for (user, password) in [("Administrator", "wrong"), ("nobody", "password")] {
            assert_eq!(scram(&mut client, mechanism, user, password).0.status, 0x20);
            client.expect(0x24, get("k"));
        }
    }
}

#[test]
fn a_stranger_gets_only_the_handshake_and_few_tries() {
    let fixture = Fixture::new();
    let mut client = fixture.stranger();
    assert_eq!(
        client.ok(command(0x1f, "", [0, 0x0a, 0, 0x12, 0x77, 0x77, 0, 0x07])).value,
        [0, 0x12, 0, 0x07]
    );
    assert_eq!(client.ok(command(0xfe, "", [0, 2])).json()["errors"]["9"]["name"], "LOCKED");
    for opcode in [0x00, 0x01, 0x89, 0x91, 0xb5, 0xba, 0xbb, 0xda, 0xdb] {
        client.expect(0x24, item(opcode, "default"));
    }
    for message in ["", "\0Administrator\0", "\0Administrator\0passwore", "other\0Administrator\0password"] {
        client.expect(0x20, command(0x21, "PLAIN", message));
    }
    client.expect(0x20, command(0x22, "SCRAM-SHA1", "c=biws,r=x,p=AA=="));
    assert!(client.is_ended());
}

#[test]
fn what_is_not_served_is_refused_at_once() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    assert!(client.expect(0x81, command(0x50, "dcp", "")).text().contains("0x50"));
    client.expect(0x80, get("k").framing(b"\x41u"));
    client.expect(0xa0, set("k", "1").framing(&[0x11, 4]));
    let mut compressed = set("k", "1").encode();
    compressed[5] = 0x02;
    client.send(&compressed);
    assert_eq!(client.receive().status, 0x04);
    client.expect(0x01, get("k"));
}

#[test]
fn roles_are_checked_for_each_request() {
    let fixture = Fixture::prepared(|store| {
        store.ensure_collection("default.s.c").and(store.ensure_collection("other.s.c")).unwrap();
        let grants = ["data_reader[default:_default:_default]", "data_writer[default:s]"];
        let grants = grants.map(|text| Grant::parse(text, &store.catalog()).unwrap()).into();
        let access = Access::open(store, &Administrator::Stored, false).unwrap();
        access.set_user(Domain::Local, "app", User { grants, ..User::default() }, Some("secret")).unwrap();
    });
    fixture.client().ok(mutate("k", &[(0xc8, 4, "_s", "1"), (0xc8, 4, "u", "1")]).extras(&[1]));
    let mut client = fixture.stranger().open("app", "secret");
    let id = [client.ok(command(0xbb, "", "s.c")).extras[11]];
    client.ok(set("k", "{}").collection(&id));
    assert_eq!(client.ok(lookup("k", &[(0xc5, 4, "$XTOC")])).paths(), [(0, r#"["u"]"#)]);
    let refused = client.pipeline([
        set("k", "1"),
        item(0x04, "k"),
        item(0x1d, "k").words(&[1]),
        lookup("k", &[(0xc5, 4, "_s")]),
        get("k").collection(&id),
        item(0x1d, "k").words(&[1]).collection(&id),
        item(0x94, "k").collection(&id),
        mutate("k", &[(0xc8, 4, "_s", "1")]).collection(&id),
        mutate("k", &[(0xcf, 0, "n", "1")]).collection(&id),
        command(
            0xda,
            "",
            json!({"collection": format!("{:x}", id[0]), "sampling": {"samples": 1}}).to_string(),
        ),
        command(0x89, "other", ""),
        command(0x89, "missing", ""),
    ]);
    assert_eq!(Vec::from_iter(refused.iter().map(|reply| reply.status)), [0x24; 12]);
}

#[test]
fn collections_are_found_only_in_their_own_bucket_and_while_they_last() {
    let fixture = Fixture::new();
    let (mut client, store) = (fixture.client(), fixture.server.store());
    let rev = client.ok(command(0xb5, "", "")).json()["rev"].as_u64();
    assert!(client.expect(0x8c, command(0xbb, "", "s.c")).json()["manifest_uid"].is_string());
    assert!(store.ensure_collection("default._s.c").is_err());
    store.ensure_collection("default.s.c").and(store.ensure_collection("other.s.c")).unwrap();
    assert!(client.ok(command(0xb5, "", "")).json()["rev"].as_u64() > rev);
    client.expect(0x88, command(0xbb, "", "s.d"));
    let id = client.ok(command(0xbb, "", "s.c")).extras[11];
    assert_eq!(
        client.ok(command(0xba, "", "")).json()["scopes"][1]["collections"][0]["uid"],
        format!("{id:x}")
    );
    client.ok(set("k", "1").collection(&[id]));
    client.expect(0x01, get("k"));

    let mut other = fixture.client();
    other.ok(command(0x89, "other", ""));
    other.expect(0x88, get("k").collection(&[id]));
    store.drop_collection("default.s.c").and(store.drop_bucket("other")).unwrap();
    store.ensure_collection("other.s.c").unwrap();
    client.expect(0x88, get("k").collection(&[id]));
    other.send(&get("k").encode());
    assert!(other.is_ended());
}

#[test]
fn a_config_names_the_advertised_address() {
    let advertise = Address { host: Some("::1".into()), ports: [(Service::Kv.plain(), 31210)].into() };
    let server =
        Server::start(Store::temp().unwrap(), Config { advertise, ..Config::on_free_ports() }).unwrap();
    assert_eq!(server.connection_string(), "couchbase://[::1]:31210");
    let config = Client::connect(kv_address(&server))
        .open("Administrator", "password")
        .ok(command(0xb5, "", ""))
        .json();
    assert_eq!(config["vBucketServerMap"]["serverList"], json!(["[::1]:31210"]));
    let services = &config["nodesExt"][0]["services"];
    assert_eq!(
        (&services["kv"], &services["mgmt"]),
        (&31210.into(), &server.ports()[&Service::Mgmt.plain()].into())
    );
}
