//! `check`, `backup`, and the other commands on a damaged store.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::Scratch;

fn reading(device: &str, minute: u32) -> String {
    format!("{{\"device\":\"{device}\",\"ts\":\"2026-12-01T08:{minute:02}:00Z\",\"v\":{minute}}}\n")
}

fn with_readings() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("first.jsonl", [reading("a", 1), reading("b", 2)].concat());
    scratch.write("later.jsonl", [reading("a", 3), reading("c", 4)].concat());
    scratch.run("ingest first.jsonl --device device").ok();
    scratch.run("compact").ok();
    scratch.run("put things k 1").ok();
    scratch
}

fn file(scratch: &Scratch, ending: &str) -> (PathBuf, String) {
    let names = fs::read_dir(scratch.path("settee-data")).unwrap().map(|entry| entry.unwrap().file_name());
    let name =
        names.map(|name| name.into_string().unwrap()).filter(|name| name.ends_with(ending)).min().unwrap();
    (scratch.path("settee-data").join(&name), name)
}

#[test]
fn readings_go_in_and_come_back_whichever_file_is_missing() {
    for (ending, kept) in [(".log", json!([1, 3, 2, 4])), (".seg", json!([3, 4]))] {
        let scratch = with_readings();
        assert_eq!(scratch.run("check").ok().row()["sound"], true);
        let (path, name) = file(&scratch, ending);
        fs::remove_file(path).unwrap();
        scratch.run("read b").ends(1, &format!("{name} is damaged: it is missing; run `settee check`"));
        scratch
            .run("ingest later.jsonl --device device")
            .ends(0, &format!("warning: the store has damage in {name}"));
        assert!(scratch.run("get readings reading::c::2026120108").ok().text().contains(r#""v":4"#));
        // They are printed, but the lost file may have held others.
        assert_eq!(scratch.run("read c").ends(1, &name).column("v"), json!([4]));

        let found = scratch.run("check --json").ends(1, "check --repair").row();
        assert_eq!((&found["sound"], &found["damage"][0]["file"]), (&json!(false), &json!(name)));
        scratch.run("check --repair").ends(0, "may be missing or older");
        assert_eq!(scratch.run("read").ok().column("v"), kept);
        scratch.run("check").ends(0, "No damage");
        // What is lost can be ingested again.
        assert!(!scratch.run("ingest first.jsonl --device device").ok().stderr.contains("damage"));
        assert_eq!(scratch.run("read").ok().column("v"), json!([1, 3, 2, 4]));
        assert_eq!(scratch.run("keys devices").ok().text().lines().count(), 3);
    }
}

#[test]
fn a_store_outlives_its_manifest() {
    let scratch = with_readings();
    scratch.write("settee-data/MANIFEST", "");
    scratch.run("get things k").ends(0, "damage in MANIFEST");
    for name in ["MANIFEST", "MANIFEST.copy"] {
        fs::remove_file(scratch.path("settee-data").join(name)).unwrap();
    }
    for command in ["put things k 2", "check"] {
        scratch.run(command).ends(1, "settee check --repair");
    }
    scratch.run("check --repair").ends(0, "both copies");
    assert_eq!(scratch.run("get things k").ok().text(), "1");
    assert_eq!(scratch.run("read").ok().column("v"), json!([1, 2]));
}

#[test]
fn a_backup_is_a_store() {
    let scratch = with_readings();
    scratch.run("backup copies/monday").ok();
    scratch.run("backup copies/monday").ends(1, "is not empty");
    scratch.run("put things k 2").ok();
    assert_eq!(scratch.run("get things k --data copies/monday").ok().text(), "1");
    assert_eq!(scratch.run("read --data copies/monday").ok().column("v"), json!([1, 2]));
    scratch.run("check --data copies/monday").ok();
}

#[test]
fn another_folder_and_a_newer_format_are_named_and_left_alone() {
    let scratch = with_readings();
    let newer = b"SETTEE-M\x63\0\0\0\xdc\x89\xe2\x4d";
    scratch.write("settee-data/MANIFEST", newer);
    for command in ["read", "put things k 2", "check", "check --repair", "backup copy"] {
        scratch.run(command).ends(1, "has format version 99");
        scratch.run(&format!("{command} --data .")).ends(1, "is not a Settee store");
    }
    assert_eq!(fs::read(scratch.path("settee-data/MANIFEST")).unwrap(), newer);
}
