//! Each kind of damage to each file, against a model.

use std::fs;

use settee_storage::*;

use crate::fixture::{DAYS, Fixture, Name, get, name_of, open};
use crate::support::{ITEMS, contents, files};

/// Whether a report warns that this key may be missing or older.
fn covers(report: &Report, (name, key): &Name) -> bool {
    report.damage.iter().any(|damage| match &damage.loss {
        Loss::Changes { .. } => true,
        Loss::Keys { collection, keys, .. } => collection == name && keys.contains(key),
        Loss::Range { collection, day, after, before, .. } => {
            collection == name
                && day.is_none_or(|day| key.ends_with(&day.to_string()))
                && after.as_ref().is_none_or(|after| after < key)
                && before.as_ref().is_none_or(|before| key < before)
        }
        _ => false,
    })
}

/// Every read gives the right answer, or an error that names `file`. Returns the keys that are readable.
fn assert_never_wrong<'a>(fixture: &'a Fixture, store: &Store, file: &str) -> Vec<&'a Name> {
    let assert_named = |error: Error| {
        let text = error.to_string();
        assert!(matches!(error, Error::Damaged { .. }) && text.contains(file), "{text}");
        assert!(text.contains("settee check"), "{text}");
    };
    for collection in [ITEMS, DAYS] {
        let names = fixture.history.keys().filter(|name| name.0 == collection);
        let expected =
            Vec::from_iter(names.filter_map(|name| Some((name.1.clone().into(), fixture.newest(name)?))));
        match contents(&store.collection(collection).unwrap()) {
            Ok(found) => assert_eq!(found, expected),
            Err(error) => assert_named(error),
        }
    }
    let is_readable = |name: &&Name| {
        get(store, name)
            .map(|found| assert_eq!(found, fixture.newest(name), "{name:?}"))
            .map_err(assert_named)
            .is_ok()
    };
    let readable = Vec::from_iter(fixture.history.keys().filter(is_readable));
    let live = readable.iter().filter(|name| name.0 == ITEMS && fixture.newest(name).is_some());
    let scanned = store.collection(ITEMS).unwrap().scan_undamaged(KeyRange::all()).unwrap();
    assert!(scanned.map(|item| item.unwrap().key).eq(live.map(|name| name.1.as_str())));
    readable
}

/// Puts `bytes` in place of a file, or removes it, and goes through all that a user would then do.
fn survive(fixture: &Fixture, file: &str, bytes: Option<&[u8]>) {
    let copy = fixture.copy();
    let path = copy.path().join(file);
    bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
    let store = open(copy.path());
    let readable = assert_never_wrong(fixture, &store, file);
    if file.starts_with("MANIFEST") {
        assert_eq!(readable.len(), fixture.history.len());
    }
    let found = store.check().unwrap();
    assert!(found.damage.iter().any(|damage| damage.file == file), "{found:?}");

    let later = [(ITEMS, "k33".to_owned()), (ITEMS, "k60".into()), (DAYS, "reading::b::20260101".into())];
    for (collection, key) in &later {
        let made = store.collection(collection).unwrap().upsert(key, "later").unwrap();
        assert!(made.cas > fixture.last.cas && made.seq > fixture.last.seq);
    }
    store.compact().unwrap();
    drop(store);
    let store = open(copy.path());
    let expected =
        |name: &Name| if later.contains(name) { Some("later".into()) } else { fixture.newest(name) };
    let assert_kept = |store: &Store| {
        for name in readable.iter().copied().chain(&later) {
            assert_eq!(get(store, name).unwrap(), expected(name), "{name:?}");
        }
    };
    assert_kept(&store);

    let repaired = store.repair().unwrap();
    drop(store);
    let store = open(copy.path());
    assert_eq!((store.check().unwrap().damage, store.known_damage()), (vec![], vec![]));
    assert_kept(&store);
    for collection in [ITEMS, DAYS] {
        contents(&store.collection(collection).unwrap()).unwrap();
    }
    for (name, versions) in &fixture.history {
        let value = get(&store, name).unwrap();
        if value != expected(name) {
            assert!(
                covers(&found, name) && covers(&repaired, name),
                "{name:?} is not in {found:?} {repaired:?}"
            );
            let intact = versions.iter().rposition(|version| version.files.iter().all(|other| other != file));
            assert!(intact.is_none_or(|intact| intact + 1 < versions.len()), "{name:?} was intact");
            let is_allowed = versions[intact.unwrap_or(0)..].iter().any(|version| version.value == value);
            assert!(is_allowed || intact.is_none() && value.is_none(), "{name:?} is {value:?}");
        }
    }
    // A merge may have replaced a file whose damage was in no item's way.
    if repaired.damage.is_empty() {
        assert!(found.damage.iter().all(|damage| damage.loss == Loss::Nothing), "{found:?}");
    } else {
        assert_eq!(fs::read(copy.path().join("damaged").join(file)).ok().as_deref(), bytes);
    }
}

fn each_file(test: impl Fn(&Fixture, &str, Vec<u8>)) {
    let fixture = Fixture::new();
    let paths = files(fixture.folder.path(), "");
    assert_eq!(paths.len(), 7, "the lock, two manifests, three segment files and a log");
    for path in paths.iter().filter(|path| !path.ends_with("LOCK")) {
        test(&fixture, &name_of(path), fs::read(path).unwrap());
    }
}

/// About `count` of a file's offsets, or all of them if `SETTEE_EVERY_BYTE` is set. Of the padding in a log's
/// first page a few bytes stand for the rest, and that in its last page means nothing.
fn offsets(file: &str, bytes: &[u8], count: usize) -> Vec<usize> {
    let end = bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1;
    let is_skipped = |at: &usize| file.ends_with(".log") && ((160..4090).contains(at) || *at >= end);
    let all = Vec::from_iter((0..bytes.len()).filter(|at| !is_skipped(at)));
    let step = if std::env::var_os("SETTEE_EVERY_BYTE").is_some() { 1 } else { all.len() / count };
    all.into_iter().rev().step_by(step).collect()
}

#[test]
fn a_flipped_byte() {
    each_file(|fixture, file, intact| {
        for at in offsets(file, &intact, if file.starts_with("MANIFEST") { 2 } else { 12 }) {
            println!("{file}, byte {at}");
            let mut bytes = intact.clone();
            bytes[at] ^= 1 << (at % 8);
            survive(fixture, file, Some(&bytes));
        }
    });
}

#[test]
fn a_zeroed_or_cut_tail() {
    each_file(|fixture, file, intact| {
        for at in offsets(file, &intact, if file.starts_with("MANIFEST") { 1 } else { 4 }) {
            println!("{file}, from byte {at}");
            let mut bytes = intact[..at].to_vec();
            survive(fixture, file, Some(&bytes));
            bytes.resize(intact.len(), 0);
            if bytes != intact {
                survive(fixture, file, Some(&bytes));
            }
        }
    });
}

#[test]
fn a_zeroed_empty_or_missing_file() {
    each_file(|fixture, file, intact| {
        for bytes in [Some(&vec![0; intact.len()][..]), Some(&[]), None] {
            println!("{file}, {:?} zeros", bytes.map(<[u8]>::len));
            survive(fixture, file, bytes);
        }
    });
}
