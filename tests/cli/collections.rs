//! `collection` and `keys`.

use serde_json::json;

use crate::support::Scratch;

#[test]
fn a_collection_is_created_changed_and_dropped() {
    let scratch = Scratch::new();
    scratch.run("collection create fleet.north.jobs --max-ttl 1h").ok();
    scratch.run("collection create jobs --scope fleet.north").ends(1, "already exists");
    scratch.run("collection create _jobs").ends(2, "not a valid collection name");
    assert_eq!(
        scratch.run("collection list --csv").ok().text(),
        "collection,max_ttl\nfleet._default._default,\nfleet.north.jobs,3600\n"
    );
    scratch.run("put fleet.north.jobs a 1 --ttl 30d").ok();
    scratch.assert_expires_in("fleet.north.jobs a", 3_600);

    assert_eq!(
        scratch.run("collection set fleet.north.jobs --max-ttl never").ok().row()["max_ttl"],
        json!(null)
    );
    scratch.run("put fleet.north.jobs a 1").ok();
    assert_eq!(scratch.meta("fleet.north.jobs a")["expiration"], 0);
    scratch.run("collection set fleet.north.jobs --max-ttl 99999d").ends(1, "at most");

    scratch.run("collection drop fleet.north.jobs").ends(0, "Dropped fleet.north.jobs");
    scratch.run("get fleet.north.jobs a").ends(1, "there is no collection");
}

#[test]
fn keys_are_listed_in_order_and_in_pages() {
    let scratch = Scratch::new();
    ["b2", "a", "b1", "c", "b3"].iter().for_each(|key| drop(scratch.run(&format!("put c {key} 1")).ok()));
    scratch.run("delete c c").ok();
    assert_eq!(scratch.run("keys c").ok().text(), "a\nb1\nb2\nb3\n");
    assert_eq!(scratch.run("keys c --prefix b --limit 2").ok().text(), "b1\nb2\n");
    assert_eq!(scratch.run("keys c --prefix b --after b2").ok().text(), "b3\n");
    assert_eq!(scratch.run("keys c --prefix a --after b").ok().text(), "");
    assert_eq!(scratch.run("keys c --limit 1 --json").ok().text(), "{\"id\":\"a\"}\n");
}

#[cfg(unix)]
#[test]
fn a_key_of_any_bytes_takes_one_line() {
    use std::os::unix::ffi::OsStrExt;

    let scratch = Scratch::new();
    for key in [&b"a\nb\x1b"[..], b"\xff", "é b".as_bytes()] {
        let child = scratch.command("put c").arg(std::ffi::OsStr::from_bytes(key)).arg("1").spawn().unwrap();
        crate::support::Ran::wait(child).ok();
    }
    assert_eq!(scratch.run("keys c").ok().text(), "$'a\\nb\\x1b'\né b\n$'\\xff'\n");
    assert_eq!(scratch.run("keys c --json").ok().column("hex"), json!([null, null, "ff"]));
}
