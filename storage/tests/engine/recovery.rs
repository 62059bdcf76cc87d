//! Opening a folder that was not closed, that is damaged, or that is not ours.

use std::fs;
use std::path::Path;

use settee_storage::*;
use tempfile::TempDir;

use crate::items_support::{assert_fails, seconds};
use crate::support::{DAY, ITEMS, contents, copy_of, files, unsynced};

const PAGE: usize = 4096;
const HEADER: usize = 16;
const BATCHES: usize = 4;

type Contents = Vec<(Bytes, Bytes)>;

fn open(dir: &Path) -> Result<Collection> {
    Store::open_with(dir, unsynced())?.collection(ITEMS)
}

/// An open store, its log without the unused space, and the log's length and the items after each batch.
struct Logged {
    items: Collection,
    log: Vec<u8>,
    states: Vec<(usize, Contents)>,
    folder: TempDir,
}

impl Logged {
    fn new(durability: Durability) -> Self {
        let folder = TempDir::new().unwrap();
        let store = Store::open_with(folder.path(), Options { durability, ..Options::default() }).unwrap();
        let items = store.ensure_collection(ITEMS).unwrap();
        items.upsert("list", "[0]").unwrap();
        store.flush().unwrap();
        let mut states = vec![(0, contents(&items).unwrap())];
        for number in 0..BATCHES {
            let append = MutateSpec::array_append("", format!(r#"{{"n":{number},"s":"text"}}"#));
            let mut batch = Batch::new();
            // A record that ended in a zero would survive having its end zeroed.
            batch.mutate_in(&items, "list", &[append]).upsert(&items, format!("k{number}"), "value");
            store.apply(&batch).unwrap();
            states.push((store.stats().unwrap().log_bytes as usize, contents(&items).unwrap()));
        }
        let mut log = fs::read(&files(folder.path(), ".log")[0]).unwrap();
        log.truncate(states[BATCHES].0);
        Self { items, log, states, folder }
    }

    /// Opens a copy that has this log. Whatever is recovered must also last through a write and a close.
    fn recover(&self, log: &[u8]) -> Result<Contents> {
        let copy = copy_of(self.folder.path());
        fs::write(&files(copy.path(), ".log")[0], log).unwrap();
        let items = open(copy.path())?;
        let recovered = contents(&items)?;
        assert_eq!(items.store().check()?.damage, []);
        items.upsert("z", "later").unwrap();
        drop(items);
        let later = [&recovered[..], &[("z".into(), "later".into())]].concat();
        assert_eq!(contents(&open(copy.path()).unwrap()).unwrap(), later);
        Ok(recovered)
    }

    fn whole_batches_before(&self, at: usize) -> &Contents {
        &self.states.iter().rfind(|(end, _)| *end <= at).unwrap().1
    }

    /// Every offset in a record, and those next to one.
    fn offsets(&self) -> impl Iterator<Item = usize> {
        (PAGE..=self.log.len())
            .filter(|&at| self.log.iter().skip(at - 9).take(18).any(|&byte| byte != 0) || at % PAGE == 0)
    }
}

#[test]
fn a_log_cut_or_zeroed_from_any_byte_on_keeps_exactly_its_whole_batches() {
    for durability in [Durability::Always, Durability::Interval(seconds(DAY))] {
        let logged = Logged::new(durability);
        for at in logged.offsets() {
            let mut log = logged.log[..at].to_vec();
            assert_eq!(&logged.recover(&log).unwrap(), logged.whole_batches_before(at), "cut at {at}");
            log.resize(logged.log.len() + PAGE, 0);
            assert_eq!(&logged.recover(&log).unwrap(), logged.whole_batches_before(at), "zeroed at {at}");
        }
    }
}

#[test]
fn a_changed_byte_is_damage_if_a_later_record_says_that_it_was_synced() {
    let logged = Logged::new(Durability::Always);
    for (number, (end, _)) in logged.states.iter().enumerate().skip(1) {
        for at in end / PAGE * PAGE..*end {
            let mut log = logged.log.clone();
            log[at] ^= 0x55;
            if number == BATCHES {
                assert_eq!(logged.recover(&log).unwrap(), logged.states[number - 1].1);
            } else {
                assert_fails!(logged.recover(&log), Error::Damaged { .. });
            }
        }
    }
}

#[test]
fn a_hole_among_unsynced_records_ends_the_log() {
    let logged = Logged::new(Durability::Interval(seconds(DAY)));
    for at in PAGE..logged.log.len() {
        let mut log = logged.log.clone();
        log[at] ^= 0x55;
        assert_eq!(&logged.recover(&log).unwrap(), logged.whole_batches_before(at), "changed at {at}");
    }
}

#[test]
fn after_a_clean_close_anything_missing_is_damage() {
    let logged = Logged::new(Durability::Interval(seconds(DAY)));
    logged.items.store().close().unwrap();
    for at in (0..HEADER).chain(logged.offsets()).filter(|&at| at < logged.log.len()).step_by(3) {
        assert_fails!(logged.recover(&logged.log[..at]), Error::Damaged { .. });
    }
    assert_eq!(logged.recover(&logged.log).unwrap(), logged.states[BATCHES].1);
}

#[test]
fn deferred_transactions_last_from_the_next_durable_write() {
    let logged = Logged::new(Durability::Always);
    let (items, append) = (&logged.items, [MutateSpec::array_append("", "1")]);
    let defer = |transaction: &mut Transaction<'_, '_>| {
        transaction.mutate_in(items, b"list", &append, MutateOptions::default())
    };
    let after_a_crash = || contents(&open(copy_of(logged.folder.path()).path()).unwrap()).unwrap();
    items.store().transact(Commit::Deferred, defer).unwrap();
    assert_eq!(after_a_crash(), logged.states[BATCHES].1);
    items.upsert("other", "1").unwrap();
    assert_eq!(after_a_crash(), contents(items).unwrap());
    items.store().transact(Commit::Deferred, defer).unwrap();
    items.store().sync().unwrap();
    assert_eq!(after_a_crash(), contents(items).unwrap());
}

#[test]
fn a_newer_format_in_any_file_is_refused_by_name() {
    let logged = Logged::new(Durability::Always);
    for kind in ["MANIFEST", ".log", ".seg"] {
        let copy = copy_of(logged.folder.path());
        let newer = files(copy.path(), kind).remove(0);
        let mut bytes = fs::read(&newer).unwrap();
        bytes[8..12].copy_from_slice(&(FORMAT_VERSION + 1).to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..12]);
        bytes[12..HEADER].copy_from_slice(&checksum.to_le_bytes());
        fs::write(&newer, &bytes).unwrap();
        let Err(Error::NewerFormat { path, found, .. }) = open(copy.path()) else {
            panic!("{kind} was read")
        };
        assert_eq!((&path, found), (&newer, FORMAT_VERSION + 1));
        assert_eq!(fs::read(newer).unwrap(), bytes);
    }
}

#[test]
fn files_that_the_manifest_does_not_name_are_removed_only_if_they_are_ours() {
    let logged = Logged::new(Durability::Always);
    let copy = copy_of(logged.folder.path());
    let paths = ["00000099.seg", "00000098.log", "notes.log"].map(|name| copy.path().join(name));
    paths.iter().for_each(|path| fs::write(path, "half written").unwrap());
    assert_eq!(contents(&open(copy.path()).unwrap()).unwrap(), logged.states[BATCHES].1);
    assert_eq!(paths.map(|path| path.exists()), [false, false, true]);
}

#[test]
fn a_second_open_is_refused_until_the_first_closes() {
    let folder = TempDir::new().unwrap();
    let first = Store::open(folder.path()).unwrap();
    let items = first.ensure_collection(ITEMS).unwrap();
    assert_fails!(Store::open(folder.path()), Error::InUse(_));
    first.close().unwrap();
    assert_fails!(items.upsert("k", "1"), Error::Closed);
    assert!(Store::open(folder.path()).unwrap().collection(ITEMS).is_ok());
}

#[test]
fn a_folder_that_is_not_a_store_is_left_alone() {
    // The last three are what another database's folder may hold.
    for names in
        [&["notes.txt"][..], &["00000001.log"], &["LOCK", "000003.log"], &["MANIFEST"], &["LOCK", "MANIFEST"]]
    {
        let folder = TempDir::new().unwrap();
        names.iter().for_each(|name| fs::write(folder.path().join(name), "theirs").unwrap());
        assert_fails!(Store::open(folder.path()), Error::NotAStore(_));
        let left: Vec<_> = files(folder.path(), "").iter().map(|path| fs::read(path).unwrap()).collect();
        assert_eq!(left, vec![b"theirs"; names.len()]);
    }
}

#[test]
fn nothing_is_created_unless_that_is_allowed() {
    let folder = TempDir::new().unwrap();
    for dir in [folder.path(), &folder.path().join("missing")] {
        assert_fails!(Store::open_with(dir, Options { create: false, ..unsynced() }), Error::NoStore(_));
    }
    assert!(files(folder.path(), "").is_empty());
}
