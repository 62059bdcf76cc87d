//! `put`, `get`, `delete` and `touch`.

use serde_json::json;

use crate::support::Scratch;

#[test]
fn values_come_back_byte_for_byte() {
    let scratch = Scratch::new();
    let values: [(&[u8], &str); 4] = [
        (b" {\"a\": 1.0}\n", "json"),
        (b"\xff\x00\x1b[2J", "binary"),
        (b"", "binary"),
        (b"{\"a\":", "binary"),
    ];
    for (value, kind) in values {
        scratch.feed("put things a", value).ok();
        assert_eq!(scratch.run("get things a").ok().stdout, value);
        assert_eq!(scratch.meta("things a")["type"], kind);
    }
    scratch.run("put things a -1.5").ok();
    assert_eq!(scratch.run("get things a").text(), "-1.5");
    scratch.feed("put things a -", "piped").ok();
    assert_eq!(scratch.run("get things a").text(), "piped");
}

#[test]
fn meta_has_the_cas_as_a_string() {
    let scratch = Scratch::new();
    let cas = scratch.run("put things a {} --flags 0x02000000").ok().row()["cas"].take();
    assert!(cas.as_str().unwrap().parse::<u64>().unwrap() > 1 << 53);
    assert_eq!(
        scratch.run("get things a --meta").ok().row(),
        json!({"meta": {"id": "a", "rev": 1, "cas": cas, "expiration": 0, "flags": 0x0200_0000, "type": "json"}, "xattrs": {}})
    );
}

#[test]
fn a_cas_or_new_guards_a_write() {
    let scratch = Scratch::new();
    let cas_of = |line: &str| scratch.run(line).ok().row()["cas"].as_str().unwrap().to_owned();
    let old = cas_of("put things a 1 --new");
    scratch.run("put things a 9 --new").ends(1, "already exists");
    let new = cas_of(&format!("put things a 2 --cas {old}"));
    scratch.run(&format!("put things a 3 --cas {old}")).ends(1, "the CAS does not match");
    scratch.run(&format!("put things b 3 --cas {new}")).ends(1, "b: no item has that key");
    scratch.run(&format!("delete things a --cas {old}")).ends(1, "the CAS does not match");
    assert_eq!(scratch.run("get things a").text(), "2");

    scratch.run(&format!("delete things a --cas {new}")).ok();
    for line in ["get things a", "get things a --meta", "delete things a", "touch things a --ttl 1h"] {
        assert!(scratch.run(line).ends(1, "a: no item has that key").stdout.is_empty());
    }
}

#[test]
fn a_ttl_counts_from_now_however_long_it_is() {
    let scratch = Scratch::new();
    for (ttl, seconds) in [("90s", 90), ("15m", 900), ("1h30m", 5_400), ("3600", 3_600), ("45d", 45 * 86_400)]
    {
        scratch.run(&format!("put things a 1 --ttl {ttl}")).ok();
        scratch.assert_expires_in("things a", seconds);
    }
    scratch.run("touch things a --ttl 24h").ok();
    scratch.run("put things a 2 --preserve-expiry").ok();
    scratch.assert_expires_in("things a", 86_400);
    scratch.run("touch things a --ttl never").ok();
    assert_eq!(scratch.meta("things a")["expiration"], 0);
    scratch.run("touch things a --ttl 99999d").ends(1, "2106");
}

#[test]
fn a_refusal_names_the_limit_and_changes_nothing() {
    let scratch = Scratch::new();
    let largest = vec![b'x'; 20 << 20];
    scratch.feed("put things a", &largest).ok();
    let before = scratch.meta("things a");
    scratch.feed("put things a", [&largest[..], b"x"].concat()).ends(1, "20 MiB");
    scratch.run(&format!("put things {} 1", "k".repeat(247))).ends(1, "246");
    assert_eq!(scratch.meta("things a"), before);
}
