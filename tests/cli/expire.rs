//! `expire`.

use crate::support::Scratch;

#[test]
fn expire_sets_changes_and_clears() {
    let scratch = Scratch::new();
    for line in ["put things a::1 1", "put things a::2 2 --ttl 1h", "put things b::1 3"] {
        scratch.run(line).ok();
    }
    let count = |options: &str| {
        scratch.run(&format!("expire things --ttl 1s --dry-run {options}")).ok().row()["items"].take()
    };
    assert_eq!([count("--json"), count("--prefix a::"), count("--prefix a:: --only-unset")], [3, 2, 1]);
    assert_eq!(scratch.meta("things a::1")["expiration"], 0);

    let cas = scratch.run("expire things --ttl 2h --prefix a:: --only-unset").ok().row()["cas"].take();
    assert_eq!(scratch.meta("things a::1")["cas"], cas);
    scratch.assert_expires_in("things a::1", 7200);
    scratch.assert_expires_in("things a::2", 3600);
    assert_eq!(scratch.meta("things b::1")["rev"], 1);

    scratch.run("expire things --ttl never").ok();
    assert_eq!(count("--only-unset"), 3);
}

#[test]
fn expire_creates_nothing() {
    let scratch = Scratch::new();
    scratch.run("expire things").ends(2, "--ttl");
    scratch.run("expire things --ttl 1h").ends(1, "store");
    assert!(scratch.is_empty());
}
