//! Commands with `--server`, from a folder other than the server's.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Child;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use settee::server::Remote;

use crate::support::{EXAMPLE, Ran, Scratch};

struct Served {
    home: Scratch,
    process: Child,
    ready: Value,
}

impl Served {
    fn start(home: Scratch, options: &str) -> Self {
        let mut process = home.spawn(&format!("serve --port 0 --json {options}"));
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { home, process, ready: serde_json::from_str(&line).unwrap() }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ready["mgmt"])
    }

    fn run(&self, client: &Scratch, line: &str) -> Ran {
        client.run(&format!("{line} --server {}", self.url()))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn commands_use_the_served_store_and_create_no_other() {
    let (server, client) = (Served::start(Scratch::new(), "--temp"), Scratch::new());
    let value = "7".repeat(3 << 20);
    client.feed(&format!("put c k --server {}", server.url()), &value).ok();
    let by_variable =
        |line| Ran::wait(client.command(line).env("SETTEE_SERVER", server.url()).spawn().unwrap());
    assert!(by_variable("get c k").ok().text() == value);
    by_variable("get c k --data elsewhere").ends(1, "elsewhere");
    server.run(&client, "get c missing").ends(1, "missing");
    server.run(&client, "get c k --data elsewhere").ends(2, "one of");
    let stored = client.run_words(&["ingest", EXAMPLE, "--json", "--server", &server.url()]).ok().row();
    assert_eq!(stored["readings"], server.run(&client, "read").ok().rows().len());
    assert!(client.is_empty());
}

#[test]
fn the_files_named_are_the_clients() {
    let (server, client) = (Served::start(Scratch::new(), ""), Scratch::new());
    server.home.write("in.jsonl", "{\"id\":\"server\"}\n");
    server.run(&client, "import json -f lines -g %id% -d in.jsonl").ends(1, "in.jsonl");
    client.write("in.jsonl", "{\"id\":\"client\"}\n{\"no\":1}\n");
    server.run(&client, "import json -f lines -g %id% -d in.jsonl -e bad.txt").ends(1, "Imported 1");
    client
        .feed(&format!("import json -f lines -g %id% -d - --server {}", server.url()), "{\"id\":\"piped\"}")
        .ok();
    assert!(fs::read_to_string(client.path("bad.txt")).unwrap().contains("\"no\""));

    server.run(&client, "export json -f list -o out.json").ok();
    let exported: Value = serde_json::from_slice(&fs::read(client.path("out.json")).unwrap()).unwrap();
    assert_eq!(exported, json!([{"id": "client"}, {"id": "piped"}]));
    server.run(&client, "export json -f list -o no/out.json").ends(1, "no/out.json");
    server.run(&client, "export json -f list -o never.json -b nothing").ends(1, "nothing");

    server.run(&client, "backup copy").ok();
    server.run(&client, "backup copy").ends(1, "empty");
    client.run("check --data copy").ok();
    assert_eq!(client.run("keys _default --data copy").ok().text(), "client\npiped\n");
    assert!(!client.path("never.json").exists());
    assert_eq!(server.home.path("").read_dir().unwrap().count(), 2);
}

/// Here the client does not look at its own files first, so only the server stands in the way.
#[test]
fn the_server_opens_no_path_that_a_client_names() {
    let server = Served::start(Scratch::new(), "");
    server.home.write("private.jsonl", "{\"id\":\"private\",\"ts\":\"2026-12-01T00:00:00Z\"}\n");
    let (user, password) = ("Administrator".into(), "password".into());
    let remote = Remote { url: server.url().parse().unwrap(), user, password, certificates: None };
    let [private, made] = ["private.jsonl", "made"].map(|name| server.home.path(name).display().to_string());
    for line in [
        format!("import json -f lines -g %id% -d {private} -e {made}"),
        format!("ingest {private}"),
        format!("export json -f lines -o {made}"),
        format!("backup {made}"),
        format!("bench --from {private} --report {made}"),
    ] {
        let words = Vec::from_iter(format!("settee {line}").split(' ').map(std::ffi::OsString::from));
        let here = server.home.path("").into_os_string();
        let request = json!({"words": words, "data": here, "working_dir": here, "process": 1, "stdin_is_terminal": false});
        let request = request.to_string();
        let (command, end_of_input) = ([2], [3, 0, 0, 0, 0]);
        let frames = [&command[..], &(request.len() as u32).to_le_bytes(), request.as_bytes(), &end_of_input];
        let (mut stream, mut said) = (remote.connect().unwrap(), Vec::new());
        stream.write_all(&frames.concat()).unwrap();
        let _ = stream.read_to_end(&mut said);
        let exit = [9, 1, 0, 0, 0];
        assert!(said[..said.len() - 1].ends_with(&exit), "{line} did not run");
    }
    assert!(!server.home.path("made").exists());
    assert_eq!(server.home.run("stats").ok().column("items"), json!([0]));
}

#[test]
fn a_command_ends_when_its_user_loses_the_role() {
    let (server, client) = (Served::start(Scratch::new(), "--temp"), Scratch::new());
    let set_roles = |roles: &str| {
        let login = BASE64_STANDARD.encode("Administrator:password");
        let request = format!(
            "PUT /settings/rbac/users/local/ann?password=secret&roles={roles} HTTP/1.0\r\n\
             Host: localhost\r\nAuthorization: Basic {login}\r\n\r\n"
        );
        let mut stream = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        assert!(std::io::read_to_string(stream).unwrap().contains("200 OK"));
    };
    set_roles("admin");
    let line = format!("import json -f lines -g %id% -d - -u ann -p secret --server {}", server.url());
    let mut import = client.spawn(&line);
    // More than a pipe holds, so the command has started when this returns.
    let mut input = import.stdin.take().unwrap();
    input.write_all(format!("{{\"id\":\"{}\"}}\n", "k".repeat(200)).repeat(2000).as_bytes()).unwrap();
    set_roles("ro_admin");
    Ran::wait(import).ends(1, "ended");
    server.run(&client, "stats -u ann -p secret").ends(1, "Forbidden");
}

#[test]
fn the_login_is_checked() {
    let (home, client) = (Scratch::new(), Scratch::new());
    home.write("password", "my-own\n");
    let server = Served::start(home, "--temp --user root --password-file password");
    server.run(&client, "stats").ends(1, "password is missing or wrong");
    server.run(&client, "stats --user root --password my-own").ok();
    client.run("stats --server ftp://127.0.0.1").ends(2, "management port");
    let kv = format!("stats --server 127.0.0.1:{}", server.ready["kv"]);
    client.run(&kv).ends(1, "management port");
}

#[test]
fn https_verifies_a_generated_or_a_given_certificate() {
    let (generated, client) = (Served::start(Scratch::new(), "--tls"), Scratch::new());
    let (authority, key) =
        ["ca.pem", "ca.key"].map(|name| generated.home.path("settee-data/tls").join(name)).into();
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    fs::copy(authority, client.path("generated.pem")).unwrap();

    let (home, own) = (Scratch::new(), rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    [&home, &client].iter().for_each(|folder| folder.write("given.pem", own.cert.pem()));
    home.write("key.pem", own.signing_key.serialize_pem());
    home.run("serve --temp --port 0 --tls-cert given.pem --tls-key given.pem").ends(1, "given.pem");
    let given = Served::start(home, "--temp --tls-cert given.pem --tls-key key.pem");

    for (server, right, wrong) in [(generated, "generated", "given"), (given, "given", "generated")] {
        let stats = format!("stats --server https://localhost:{}", server.ready["tls"]["mgmt"]);
        client.run(&format!("{stats} --cacert {right}.pem")).ok();
        client.run(&format!("{stats} --cacert {wrong}.pem")).ends(1, "certificate");
        client.run(&stats).ends(1, "--cacert");
    }
}
