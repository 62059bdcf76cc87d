//! Each operator that can go to disk does so, gives the same rows, and keeps the real heap within the quota.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use settee_query::{Engine, Request, Result, Sink, Value, code};
use settee_storage::{Options, Store};

const QUOTA: usize = 1 << 20;
/// 15,000 small objects, which take no memory until they are kept.
const ROWS: &str = "ARRAY_RANGE(0, 100) a UNNEST ARRAY_RANGE(0, 150) b \
    LET r = {'n': (a * 150 + b) * 7919 % 10007, 'name': 'a name that is not short ' || TO_STRING(b), 'at': [a, b / 3]}";

static HEAP: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
/// The heap is the whole process's, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());

struct Counting;

/// A block, with what a usual allocator adds to it.
fn taken(size: usize) -> usize {
    (size + 8).next_multiple_of(16)
}

// SAFETY: every call is passed on, unchanged, to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HEAP.fetch_add(taken(layout.size()), Relaxed) + taken(layout.size()), Relaxed);
        // SAFETY: the caller has promised the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        HEAP.fetch_sub(taken(layout.size()), Relaxed);
        PEAK.fetch_max(HEAP.fetch_add(taken(size), Relaxed) + taken(size), Relaxed);
        // SAFETY: the caller has promised the same.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP.fetch_sub(taken(layout.size()), Relaxed);
        // SAFETY: the caller has promised the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Keeps no rows, but tells their number and order.
#[derive(Default)]
struct Digest(usize, DefaultHasher);

impl Sink for Digest {
    fn row(&mut self, row: Value) -> Result<()> {
        self.0 += 1;
        row.hash(&mut self.1);
        Ok(())
    }
}

fn engine() -> Engine {
    Engine::new(Store::temp_with(Options { background_threads: false, ..Options::default() }).unwrap())
}

fn limited(statement: &str) -> Request {
    Request { memory_limit: QUOTA, ..Request::new(statement.replace("ROWS_", ROWS)) }
}

/// The rows' number and digest, and the most heap that the statement took.
fn run(engine: &Engine, request: &Request) -> ((usize, u64), usize) {
    let (mut digest, before) = (Digest::default(), HEAP.load(Relaxed));
    PEAK.store(before, Relaxed);
    let errors = engine.run(request, &mut digest).errors;
    assert!(errors.is_empty(), "{}: {errors:?}", request.statement);
    ((digest.0, digest.1.finish()), PEAK.load(Relaxed) - before)
}

#[test]
fn operators_keep_within_the_quota() {
    let (_turn, engine) = (TURN.lock(), engine());
    for statement in [
        "SELECT RAW r FROM ROWS_ ORDER BY r.n % 100 DESC",
        "SELECT RAW r FROM ROWS_ ORDER BY r.name, r.n LIMIT 4000 OFFSET 10",
        "SELECT DISTINCT RAW [r.n, r.at[0] % 2] FROM ROWS_",
        "SELECT DISTINCT RAW [r.n] FROM ROWS_ ORDER BY r.name",
        "SELECT r.n, COUNT(*) c, SUM(b / 4) s, MAX(r.name) m, VAR_POP(a) > 99 v FROM ROWS_ GROUP BY r.n ORDER BY r.n",
        "SELECT b, ARRAY_AGG(r) rs, MEDIAN(r.n) m, COUNT(DISTINCT r.n) c FROM ROWS_ GROUP BY b",
        "SELECT r, RANK() OVER (PARTITION BY b ORDER BY r.n) k, LAG(r.n) OVER (PARTITION BY a ORDER BY b % 5) l FROM ROWS_",
        "SELECT n, j FROM ARRAY_RANGE(0, 3000) n LEFT JOIN (SELECT RAW r FROM ROWS_) j ON j.n = n * 4",
        "SELECT RAW [r.n] FROM ROWS_ UNION SELECT RAW [r.n + 5000] FROM ROWS_",
        "SELECT RAW [r.n % 9000] FROM ROWS_ INTERSECT ALL SELECT RAW [r.n + 500] FROM ROWS_",
        "SELECT RAW [r.n % 9000] FROM ROWS_ EXCEPT ALL SELECT RAW [r.n + 500] FROM ROWS_",
    ] {
        let (expected, unlimited) = run(&engine, &Request { memory_limit: 1 << 30, ..limited(statement) });
        let (found, peak) = run(&engine, &limited(statement));
        println!("{unlimited} bytes fell to {peak}: {statement}");
        assert!(found == expected && found.0 > 100, "{statement}: {found:?}, not {expected:?}");
        assert!(peak <= QUOTA && unlimited > QUOTA, "{statement}: {unlimited} bytes fell to {peak}");
    }
}

#[test]
fn the_disk_is_counted_and_bounded() {
    let (_turn, engine) = (TURN.lock(), engine());
    let request = limited("EXPLAIN ANALYZE SELECT RAW r FROM ROWS_ ORDER BY r.n");
    let spilled = |request: &Request| {
        engine
            .query(request)
            .map(|rows| rows[0].field("profile").field("bytes_spilled").as_i64().unwrap() as u64)
    };
    let bytes = spilled(&request).unwrap();
    assert!((15_000 * 30..15_000 * 80).contains(&bytes), "{bytes}");
    assert_eq!(spilled(&Request { memory_limit: 1 << 30, ..request.clone() }).unwrap(), 0);
    assert_eq!(spilled(&Request { spill_limit: bytes, ..request.clone() }).unwrap(), bytes);
    assert_eq!(
        spilled(&Request { spill_limit: bytes - 1, ..request }).unwrap_err().code(),
        code::SPILL_QUOTA
    );
}

#[test]
fn one_thing_that_is_too_large_is_an_error() {
    let (_turn, engine) = (TURN.lock(), engine());
    for statement in [
        "SELECT ARRAY_AGG(r) FROM ROWS_",
        "SELECT ARRAY_LENGTH(ARRAY_AGG(r)) FROM ROWS_ GROUP BY a % 2",
        "SELECT RAW ARRAY_LENGTH((SELECT RAW r FROM ROWS_))",
        "SELECT r, CUME_DIST() OVER (ORDER BY r.n) FROM ROWS_",
    ] {
        assert_eq!(engine.query(&limited(statement)).unwrap_err().code(), code::MEMORY, "{statement}");
    }
}
