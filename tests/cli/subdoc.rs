//! `lookup` and `mutate`.

use serde_json::json;

use crate::support::Scratch;

fn with_document(json: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.feed("put c k", json).ok();
    scratch
}

#[test]
fn lookup_answers_each_path_and_fails_in_part() {
    let scratch = with_document("{\"a\":[1.50,{\"b\":\nnull}],\"x.y\":\"z\"}");
    assert_eq!(
        scratch
            .run("lookup c k a[0] nope a[-1] `x.y`")
            .ends(1, r#"path "nope": the path does not exist"#)
            .text(),
        r#"{"path":"a[0]","value":1.50}
{"path":"nope","error":"the path does not exist"}
{"path":"a[-1]","value":{"b":null}}
{"path":"`x.y`","value":"z"}
"#
    );
    assert_eq!(scratch.run("lookup c k --exists a nope").ok().column("value"), json!([true, false]));
    assert_eq!(scratch.run("lookup c k --count a a[1]").ok().column("value"), json!([2, 1]));
    assert_eq!(scratch.run("lookup c k --xattr $document.flags").ok().column("value"), json!([0]));
}

#[test]
fn every_change_is_made_in_the_order_given() {
    let scratch = with_document(r#"{"old":0}"#);
    let changes = "--insert a [1] --append a -2,-3 --prepend a 0 --remove a[1] --append a 4 --array-insert a[1] -1e-3 \
                   --add-unique a \"x\" --replace a[0] -9 --counter n -5 --upsert n 10 --counter n -1 --remove old";
    assert_eq!(scratch.run(&format!("mutate c k {changes}")).ok().row()["counters"], json!({"n": 9}));
    assert_eq!(scratch.run("get c k").text(), r#"{"a":[-9,-1e-3,-2,-3,4,"x"],"n":9}"#);
    scratch.run("mutate c k --set-body [7]").ok();
    scratch.run_words(&["mutate", "c", "k", "--append", "", "8"]).ok();
    assert_eq!(scratch.run("get c k").text(), "[7,8]");
}

#[test]
fn changes_are_all_or_none() {
    let scratch = with_document(r#"{"a":1}"#);
    let before = scratch.meta("c k");
    scratch.run("mutate c k --upsert b 2 --insert a 3").ends(1, r#"path "a": it already exists"#);
    scratch.run("mutate c k --upsert site north").ends(1, "text needs its quotes");
    scratch.run("mutate c k --upsert b 2 --cas 1").ends(1, "the CAS does not match");
    assert_eq!(scratch.meta("c k"), before);
    scratch.run(&format!("mutate c k --upsert b 2 --cas {}", before["cas"].as_str().unwrap())).ok();
}

#[test]
fn parents_and_documents_are_created_only_when_asked_for() {
    let scratch = with_document("{}");
    scratch.run("mutate c k --append a.b 1").ends(1, "does not exist");
    scratch.run("mutate c k --append a.b 1 --create-parents").ok();
    scratch.run("mutate c new --append a.b 1").ends(1, "--create-document");
    scratch.run("mutate c new --append a.b 1 --create-document").ok();
    scratch.run("mutate c new --append a.b 1 --new").ends(1, "already exists");
    for key in ["k", "new"] {
        assert_eq!(scratch.run(&format!("get c {key}")).text(), r#"{"a":{"b":[1]}}"#);
    }
}

#[test]
fn xattrs_are_apart_from_the_body() {
    let scratch = with_document("{}");
    let changes =
        r#"--xattr --expand-macros --upsert by {"n":1} --upsert _cas "${Mutation.CAS}" --body --upsert a 1"#;
    scratch.run(&format!("mutate c k {changes}")).ok();
    assert_eq!(scratch.run("get c k").text(), r#"{"a":1}"#);
    let described = scratch.run("get c k --meta").row();
    let cas: u64 = described["meta"]["cas"].as_str().unwrap().parse().unwrap();
    assert_eq!(described["xattrs"], json!({"by": {"n": 1}, "_cas": format!("{:#018x}", cas.swap_bytes())}));
    assert_eq!(scratch.run("lookup c k --xattr by.n").ok().column("value"), json!([1]));

    scratch.run("mutate c k --body-from-xattr by").ok();
    assert_eq!(scratch.run("get c k").text(), r#"{"n":1}"#);
    scratch.run("mutate c k --xattr --upsert _why 1 --delete-document").ok();
    scratch.run("get c k").ends(1, "no item");
}

#[test]
fn a_change_clears_the_expiry_unless_told_not_to_and_says_so() {
    let scratch = with_document("{}");
    assert_eq!(scratch.run("mutate c k --counter n 1 --ttl 1h").ok().stderr, "");
    assert_eq!(scratch.run("mutate c k --counter n 1 --preserve-expiry").ok().stderr, "");
    scratch.assert_expires_in("c k", 3_600);
    scratch.run("mutate c k --counter n 1").ends(0, "no longer expires");
    assert_eq!(scratch.meta("c k")["expiration"], 0);
}
