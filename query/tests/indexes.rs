//! The life of an index: what it reads, and how it fares when the store is changed under it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use settee_query::{Engine, Request, Scope, Value};
use settee_storage::{
    Collection, CollectionSettings, Cursor, Durability, ManualClock, Options, Partitioning, Store,
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SEVENS: &str = "SELECT RAW META().id FROM things WHERE n = 7 ORDER BY META().id";

struct Fixture {
    engine: Engine,
    things: Collection,
    store: Store,
    clock: Arc<ManualClock>,
}

impl Fixture {
    fn with(open: impl FnOnce(Options) -> settee_storage::Result<Store>) -> Self {
        let clock = Arc::new(ManualClock::at(Duration::from_secs(1_796_400_000)));
        let options =
            Options { clock: clock.clone(), durability: Durability::Interval(DAY), ..Options::default() };
        let store = open(options).unwrap();
        let things = store.ensure_collection("default._default.things").unwrap();
        Self { engine: Engine::new(store.clone()), things, store, clock }
    }

    fn at(folder: &Path) -> Self {
        Self::with(|options| Store::open_with(folder, options))
    }

    /// A hundred things, and an index.
    fn indexed(self) -> Self {
        self.fill(0..100);
        self.run("CREATE INDEX by_n ON things(n)");
        self
    }

    fn new() -> Self {
        Self::with(Store::temp_with).indexed()
    }

    fn fill(&self, numbers: std::ops::Range<u32>) {
        for number in numbers {
            let body = format!(r#"{{"n":{},"heat":{}}}"#, number % 50, number * 7919 % 1000);
            self.things.upsert(format!("k{number}"), body).unwrap();
        }
    }

    fn request(statement: &str) -> Request {
        Request {
            scope: Some(Scope { bucket: "default".into(), scope: "_default".into() }),
            ..Request::new(statement)
        }
    }

    fn run(&self, statement: &str) -> Value {
        self.engine.query(&Self::request(statement)).unwrap().into()
    }

    fn count(&self, statement: &str, counter: &str) -> i64 {
        let explained = self.run(&format!("EXPLAIN ANALYZE {statement}"));
        explained.as_array().unwrap()[0].field("profile").field(counter).as_i64().unwrap()
    }

    /// The rows, which must come from an index and be those that a scan gives.
    #[track_caller]
    fn by_index(&self, statement: &str) -> String {
        let scanned =
            self.engine.query(&Request { plans_by_cost: false, ..Self::request(statement) }).unwrap();
        let rows = self.run(statement);
        assert_eq!(rows, scanned.into());
        assert!(self.uses_index(statement));
        rows.to_string()
    }

    fn uses_index(&self, statement: &str) -> bool {
        self.run(&format!("EXPLAIN {statement}")).to_string().contains("IndexScan")
    }

    fn wait_for_index(&self, statement: &str) {
        let start = Instant::now();
        while !self.uses_index(statement) {
            assert!(start.elapsed() < Duration::from_secs(120), "the index was never filled");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

#[test]
fn the_top_fifty_examine_fifty_documents() {
    let it = Fixture::with(Store::temp_with);
    it.run("CREATE INDEX by_heat ON things(heat DESC)");
    it.fill(0..5_000);
    it.store.flush().unwrap();
    for rest in ["ORDER BY heat DESC", "WHERE heat > 100 ORDER BY heat DESC", "ORDER BY heat"] {
        let statement = format!("SELECT t.* FROM things t {rest} LIMIT 50");
        assert_eq!(it.count(&statement, "documents_examined"), 50, "{rest}");
        it.by_index(&format!("SELECT RAW heat FROM things {rest} LIMIT 50"));
    }
    assert_eq!(it.count("SELECT * FROM things ORDER BY heat DESC LIMIT 50", "index_entries"), 50);
    assert_eq!(it.count("SELECT heat, META().id FROM things WHERE heat = 919", "documents_examined"), 0);
}

#[test]
fn conditions_on_keys_read_only_their_devices_and_days() {
    let it = Fixture::with(Store::temp_with);
    let settings = CollectionSettings { partitioning: Partitioning::Day, ..CollectionSettings::default() };
    let hours = it.store.ensure_collection_with("default._default.hours", settings).unwrap();
    for number in 0..3 * 5 * 4 {
        hours.upsert(format!("r::d{}::2026120{}0{}", number % 3, number % 5 + 1, number % 4), "{}").unwrap();
    }
    it.store.flush().unwrap();
    for (condition, documents, segments) in [
        ("id LIKE 'r::d1::20261202%'", 4, 1),
        ("id BETWEEN 'r::d1::2026120202' AND 'r::d1::2026120301'", 4, 2),
        ("id LIKE 'r::d1::%' AND id >= 'r::d1::2026120500'", 4, 1),
        ("id LIKE 'r::d0::20261201%' OR id LIKE 'r::d2::20261204%'", 8, 2),
        ("id IN ['r::d0::2026120100', 'r::d2::2026120403', 'none']", 2, 0),
    ] {
        let statement = format!("SELECT * FROM hours WHERE {}", condition.replace("id ", "META().id "));
        let counts = ["documents_examined", "segments_read"].map(|counter| it.count(&statement, counter));
        assert_eq!(counts, [documents, segments], "{condition}");
    }
}

#[test]
fn entries_follow_expiry_bulk_expiry_and_clearing() {
    let it = Fixture::new();
    it.things.touch("k7", Duration::from_secs(10)).unwrap();
    assert_eq!(it.by_index(SEVENS), r#"["k57","k7"]"#);
    it.clock.advance(Duration::from_secs(10));
    assert_eq!(it.by_index(SEVENS), r#"["k57"]"#);
    it.things.expire(Duration::from_secs(10)).unwrap();
    assert_eq!(it.by_index(SEVENS), r#"["k57"]"#);
    it.things.touch("k57", DAY).unwrap();
    it.clock.advance(Duration::from_secs(20));
    it.store.compact().unwrap();
    assert_eq!(it.by_index(SEVENS), r#"["k57"]"#);
    it.things.clear().unwrap();
    assert_eq!(it.by_index(SEVENS), "[]");
}

#[test]
fn an_unread_index_holds_back_no_tombstone_and_still_learns_of_the_removal() {
    let it = Fixture::new();
    let seq = it.store.seq();
    it.things.remove("k7").unwrap();
    assert_eq!(it.store.seq(), seq + 1);
    it.clock.advance(4 * DAY);
    it.store.compact().unwrap();
    assert!(it.store.snapshot().unwrap().tombstone(&it.things, b"k7").unwrap().is_none());
    assert_eq!(it.by_index(SEVENS), r#"["k57"]"#);
}

#[test]
fn an_index_is_hidden_and_its_space_goes_with_it() {
    let it = Fixture::new();
    it.store.compact().unwrap();
    let stats = it.store.stats().unwrap();
    assert_eq!(stats.collections.len(), 2);
    let of_documents: u64 = stats.collections.iter().map(|collection| collection.segment_bytes).sum();
    assert!(stats.segment_bytes > of_documents);
    let mut changes = it.store.changes(Cursor::default()).unwrap();
    assert_eq!(std::iter::from_fn(|| changes.next_change().unwrap().map(drop)).count(), 100);
    it.run("DROP INDEX by_n ON things");
    assert_eq!(it.store.stats().unwrap().segment_bytes, of_documents);
    assert!(!it.uses_index(SEVENS));
}

#[test]
fn long_keys_long_values_and_values_that_fail_are_found() {
    let it = Fixture::new();
    let long = "x".repeat(240);
    for number in 0..4 {
        it.things
            .upsert(format!("{long}{number}"), format!(r#"{{"n":"{long}{long}{}"}}"#, 3 - number))
            .unwrap();
    }
    let found = it.by_index(&format!(
        "SELECT RAW SUBSTR(META().id, 240) FROM things WHERE n > '{long}{long}0' ORDER BY n LIMIT 2"
    ));
    assert_eq!(found, r#"["2","1"]"#);

    it.run("CREATE INDEX by_size ON things(heat, LENGTH(REPEAT('x', n * 1e12)))");
    assert_eq!(it.by_index("SELECT RAW META().id FROM things WHERE heat = 919"), r#"["k1"]"#);
}

#[test]
fn a_statement_does_not_wait_for_an_index_that_is_far_behind() {
    let it = Fixture::new();
    it.fill(100..9_000);
    let count = "SELECT RAW COUNT(*) FROM things WHERE n = 7";
    assert!(!it.uses_index(count));
    assert_eq!(it.run(count).to_string(), "[180]");
    it.wait_for_index(count);
    assert_eq!(it.by_index(count), "[180]");
}

#[test]
fn an_index_that_is_being_read_is_followed() {
    let it = Fixture::new();
    it.fill(100..200);
    it.by_index(SEVENS);
    let written = it.things.upsert("new", r#"{"n":7}"#).unwrap().seq;
    let start = Instant::now();
    while it.store.seq() == written {
        assert!(start.elapsed() < Duration::from_secs(60), "nothing was added to the index");
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(it.by_index(SEVENS), r#"["k107","k157","k57","k7","new"]"#);
}

#[test]
fn concurrent_statements_see_one_moment() {
    let it = Fixture::new();
    it.fill(100..200);
    let state = "SELECT RAW [(SELECT RAW META().id FROM things WHERE n = 7 ORDER BY META().id),
        (SELECT RAW META().id FROM things WHERE n + 0 = 7 ORDER BY META().id)]";
    assert!(it.uses_index(state));
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let (it, mut random) = (&it, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..100 {
                    it.things
                        .upsert(format!("k{}", random.u8(..10)), format!(r#"{{"n":{}}}"#, random.u8(7..9)))
                        .unwrap();
                    let rows = it.run(state);
                    let both = rows.as_array().unwrap()[0].as_array().unwrap();
                    assert_eq!(both[0], both[1]);
                }
            });
        }
    });
}

#[test]
fn a_restore_takes_the_index_back_too() {
    let it = Fixture::new();
    let before = it.store.checkpoint().unwrap();
    it.things.remove("k7").unwrap();
    let after = it.store.checkpoint().unwrap();
    for (checkpoint, expected) in [(&before, r#"["k57","k7"]"#), (&after, r#"["k57"]"#)].repeat(2) {
        it.store.restore(checkpoint).unwrap();
        assert_eq!(it.by_index(SEVENS), expected);
    }
}

#[test]
fn an_index_is_in_a_backup_and_outlasts_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let [store, backup, crashed] = ["store", "backup", "crashed"].map(|name| folder.path().join(name));
    let it = Fixture::at(&store).indexed();
    it.store.backup(&backup).unwrap();
    it.things.remove("k7").unwrap();
    it.by_index(SEVENS);
    // The files as they are now have the removal, but not what the index made of it.
    std::fs::create_dir(&crashed).unwrap();
    for file in store.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), crashed.join(file.file_name())).unwrap();
    }
    assert_eq!(Fixture::at(&crashed).by_index(SEVENS), r#"["k57"]"#);
    let copy = Fixture::at(&backup);
    let seq = copy.store.seq();
    assert_eq!(copy.by_index(SEVENS), r#"["k57","k7"]"#);
    assert_eq!(copy.store.seq(), seq);
}

#[test]
fn a_damaged_index_is_done_without_and_made_again() {
    for repairs in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let it = Fixture::at(folder.path());
        it.fill(0..100);
        it.store.flush().unwrap();
        it.run("CREATE INDEX by_n ON things(n)");
        it.store.flush().unwrap();
        drop(it);
        let files = folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
        let newest = files.filter(|path| path.extension().is_some_and(|it| it == "seg")).max().unwrap();
        let mut bytes = std::fs::read(&newest).unwrap();
        bytes.iter_mut().skip(32).step_by(64).for_each(|byte| *byte ^= 1);
        std::fs::write(&newest, bytes).unwrap();

        let it = Fixture::at(folder.path());
        if repairs {
            assert!(!it.store.repair().unwrap().damage.is_empty());
        }
        assert_eq!(it.uses_index(SEVENS), repairs);
        assert_eq!(it.run(SEVENS).to_string(), r#"["k57","k7"]"#);
        it.wait_for_index(SEVENS);
        assert_eq!(it.by_index(SEVENS), r#"["k57","k7"]"#);
        assert!(it.store.check().unwrap().damage.is_empty());
    }
}
