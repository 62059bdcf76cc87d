//! `settee serve`, as a user starts and stops it.

use std::io::{BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use settee::server::access::{Access, Administrator};
use tempfile::TempDir;

use crate::support::*;

fn settee(dir: &TempDir, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_settee"));
    command.args(line.split(' ')).current_dir(dir).env_clear();
    command
}

/// Its exit status, and all that it printed.
fn run(dir: &TempDir, line: &str) -> (i32, String) {
    let output = settee(dir, line).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn write(dir: &TempDir, name: &str, content: &str) {
    let path = dir.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, content)).unwrap();
}

struct Serving {
    child: Child,
    ready: Value,
}

impl Serving {
    fn start(dir: &TempDir, options: &str) -> Self {
        let mut command = settee(dir, &format!("serve --port 0 --json {options}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, ready: serde_json::from_str(&line.unwrap().unwrap()).unwrap() }
    }

    fn client(&self) -> Client {
        let port = self.ready["kv"].as_u64().unwrap() as u16;
        Client::connect((Ipv4Addr::LOCALHOST, port).into()).open("Administrator", "password")
    }

    fn terminate(mut self) {
        assert!(Command::new("kill").arg(self.child.id().to_string()).status().unwrap().success());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn profile_fails_a_job_for_amplification_for_no_traffic_and_for_no_server() {
    let dir = TempDir::new().unwrap();
    let server = Serving::start(&dir, "--data db");
    let by_url = format!("profile --server http://127.0.0.1:{} --max-amplification", server.ready["mgmt"]);
    let expect = |line: &str, status, words: &str| {
        let (got, text) = run(&dir, line);
        assert!(got == status && text.contains(words), "{line}: {got} {text}");
        text
    };
    expect("profile --data db", 0, "no writes yet");
    expect(&format!("{by_url} 5"), 1, "no writes");

    let mut client = server.client();
    client.ok(set("user::1", "{}"));
    (1..=19).for_each(|count| _ = client.ok(set("device::1", "x".repeat(count))));
    expect(
        "profile --data db",
        0,
        r#""pattern":"device::*","mutations":19,"changed_bytes":19,"item_bytes":190,"#,
    );
    expect(&format!("{by_url} 10"), 0, "user::*");
    let complaints =
        expect(&format!("{by_url} 9.5 --reset"), 1, "error: device::* in default._default._default");
    assert!(!complaints.contains("error: user"));
    expect("profile --data db", 0, "no writes yet");
    expect(&format!("{by_url} NaN"), 2, "1 or more");
    server.terminate();
    expect("profile --data db", 1, "db is not being served");
}

#[test]
fn a_temporary_store_is_ready_with_its_keyspaces_and_goes_at_sigterm() {
    let dir = TempDir::new().unwrap();
    for name in
        ["seed/a.json", "seed/b/k.json", "seed/b/s/c/k.1.json", "seed/b.s.d/k.json", "seed/.git/x.json"]
    {
        write(&dir, name, "{\"n\": 1}\n");
    }
    let serving = Serving::start(&dir, "--temp --bucket plain --bucket travel.inventory.hotels --seed seed");
    assert_eq!(serving.ready["connection_string"], format!("couchbase://127.0.0.1:{}", serving.ready["kv"]));
    let mut client = serving.client();
    let found = client.ok(get("a"));
    assert_eq!((found.text(), number(&found.extras)), ("{\"n\": 1}", 0x0200_0000));
    client.ok(command(0x89, "plain", ""));
    let data = serving.ready["data"].as_str().unwrap().to_owned();
    assert_eq!(std::fs::metadata(&data).unwrap().mode() & 0o777, 0o700);
    for (name, keys) in [
        ("b._default._default", "k\n"),
        ("b.s.c", "k.1\n"),
        ("b.s.d", "k\n"),
        ("travel.inventory.hotels", ""),
    ] {
        assert_eq!(run(&dir, &format!("--data {data} keys {name}")), (0, keys.into()));
    }
    serving.terminate();
    assert!(client.is_ended() && !Path::new(&data).exists() && !dir.path().join("settee-data").exists());
}

#[test]
fn a_line_or_the_end_of_standard_input_stops_a_server_that_asks_for_that() {
    let dir = TempDir::new().unwrap();
    for line in [Some("\n"), None] {
        let mut serving = Serving::start(&dir, "--temp --stop-on-stdin");
        serving.client().ok(set("k", "1"));
        match line {
            Some(line) => serving.child.stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap(),
            None => drop(serving.child.stdin.take()),
        }
        // `wait` would close the pipe.
        let _held = serving.child.stdin.take();
        assert!(serving.child.wait().unwrap().success());
        assert!(!Path::new(serving.ready["data"].as_str().unwrap()).exists());
    }

    let mut serving = Serving::start(&dir, "--temp");
    drop(serving.child.stdin.take());
    serving.client().ok(set("k", "1"));
    serving.terminate();
}

#[test]
fn a_folder_keeps_what_was_acknowledged_and_a_seed_does_not_undo_it() {
    let dir = TempDir::new().unwrap();
    write(&dir, "seed/k.json", "1");
    let serving = Serving::start(&dir, "--seed seed --sync 1h");
    let token = serving.client().ok(set("k", "2")).extras;
    assert_eq!(run(&dir, "put _default typed 3").0, 0);
    let (status, message) = run(&dir, "serve --port 0");
    assert!(status == 1 && message.contains("open in another process"), "{message}");
    let (status, message) = run(&dir, &format!("serve --data other --port 0,kv={}", serving.ready["kv"]));
    assert!(
        status == 1 && message.contains("cannot listen") && !dir.path().join("other").exists(),
        "{message}"
    );
    drop(serving);

    let serving = Serving::start(&dir, "--seed seed");
    let mut client = serving.client();
    assert_eq!((client.ok(get("k")).text(), client.ok(get("typed")).text()), ("2", "3"));
    assert_eq!(client.ok(set("k", "4")).extras[..8], token[..8]);
    serving.terminate();
    assert_eq!(run(&dir, "get _default k"), (0, "4".into()));
}

#[test]
fn mistakes_are_named_before_it_is_ready() {
    let dir = TempDir::new().unwrap();
    write(&dir, "bad/k.json", "{\"a\":");
    write(&dir, "shallow/b/s/k.json", "1");
    for (options, status, words) in [
        ("--seed bad", 1, "k.json: it is not JSON"),
        ("--seed shallow", 1, "BUCKET/SCOPE/COLLECTION"),
        ("--seed missing", 1, "missing"),
        ("--bucket b._s.c", 2, "scope name"),
        ("--advertise host:1", 2, "kv=31210"),
        ("--port views=1", 2, "not a service"),
    ] {
        let ran = run(&dir, &format!("serve --temp --port 0 {options}"));
        assert!(ran.0 == status && ran.1.contains(words) && !ran.1.contains("Ready"), "{options}: {ran:?}");
    }
}

#[test]
fn a_name_alone_never_brings_back_the_default_password() {
    let dir = TempDir::new().unwrap();
    let (status, text) = run(&dir, "serve --data db --port 0 --user ops");
    assert!(status == 2 && text.contains("needs a password"), "{status} {text}");
    let store = settee::Store::open(dir.path().join("db")).unwrap();
    let access = Access::open(&store, &Administrator::Stored, false).unwrap();
    access.set_password("Administrator", "my-own").unwrap();
    drop((access, store));
    let server = Serving::start(&dir, "--data db --user Administrator");
    let profile = format!("profile --server http://127.0.0.1:{} --password", server.ready["mgmt"]);
    assert_eq!(run(&dir, &format!("{profile} my-own")).0, 0);
    assert_ne!(run(&dir, &format!("{profile} password")).0, 0);
}

#[test]
fn a_new_store_and_its_backup_are_for_their_owner_alone() {
    let dir = TempDir::new().unwrap();
    Serving::start(&dir, "--data parent/db").terminate();
    assert_eq!(run(&dir, "backup copy --data parent/db").0, 0);
    std::fs::create_dir(dir.path().join("usual")).unwrap();
    let mode = |name| dir.path().join(name).metadata().unwrap().mode() & 0o777;
    assert_eq!(["parent/db", "copy", "parent"].map(mode), [0o700, 0o700, mode("usual")]);
}
