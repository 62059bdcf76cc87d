//! Random indexes, and statements that they can serve.

use fastrand::Rng;
use settee_query::{Engine, Request, Value};

use crate::data::{DAYS, DEVICES, Data};
use crate::statements::{self, Statement};
use crate::{ROUNDS, STATEMENTS_PER_ROUND, is_close, plain, rows, seeds, show};

/// `LONG` stands for a text that makes a value too long for an entry.
const INDEXES: &[&str] = &[
    "readings(serial, `start`)",
    "readings(serial DESC, `start` DESC, at.level)",
    "readings(`start`)",
    "readings(`start` DESC, serial)",
    "readings(at.level INCLUDE MISSING DESC, serial)",
    "readings(at, tags)",
    "readings(readings[0].t DESC)",
    "readings(readings[0].t, META().id)",
    "readings(UPPER(serial), SUBSTR(`start`, 0, 10))",
    "readings(LONG || `start`, serial)",
    "readings(serial, `start` || LONG DESC)",
    "readings(META().expiration, serial)",
    "readings(META().id DESC, at.level)",
    "readings(`start`) WHERE at.level > 0",
    "readings(at.level) WHERE serial = 'd1'",
    "readings(serial) WHERE serial IN ['d1', 'd2'] OR at.level < 0",
    "readings(ALL tags)",
    "readings(DISTINCT ARRAY r.t FOR r IN readings END)",
    "readings(serial, ALL ARRAY r.ts FOR r IN readings END DESC)",
    "readings(DISTINCT ARRAY r.n FOR r IN readings WHEN r.status = 'fault' END, serial)",
    "readings(DISTINCT ARRAY FLATTEN_KEYS(r.status INCLUDE MISSING, r.t DESC) FOR r IN readings END)",
    "readings(ALL ARRAY (DISTINCT ARRAY r.n FOR r IN l END) FOR l IN longer END)",
    "devices(serial, site)",
    "devices(site, floor)",
];
const VALUES: &[&str] = &[
    "b.serial",
    "b.`start`",
    "b.at.level",
    "b.at",
    "b.readings[0].t",
    "META(b).id",
    "META(b).expiration",
    "UPPER(b.serial)",
    "LONG || b.`start`",
    "b.`start` || LONG",
];

fn pick<'c>(random: &mut Rng, choices: &[&'c str]) -> &'c str {
    choices[random.usize(..choices.len())]
}

fn lengthen(text: &str) -> String {
    text.replace("LONG", &format!("'{}'", "x".repeat(150)))
}

fn run(engine: &Engine, statement: &str) {
    let outcome = engine.run(&Request { statement: lengthen(statement), ..plain() }, &mut Vec::new());
    assert!(outcome.errors.is_empty() && outcome.warnings.is_empty(), "{statement}: {:?}", outcome.errors);
}

fn create_some(engine: &Engine, random: &mut Rng) {
    for _ in 0..5 {
        let number = random.usize(..INDEXES.len());
        run(engine, &format!("CREATE INDEX i{number} IF NOT EXISTS ON {}", INDEXES[number]));
    }
}

fn of_element(random: &mut Rng, r: &str) -> String {
    let sign = pick(random, &["=", "<", ">=", ">", "!="]);
    match random.u8(..6) {
        0 => format!(
            "{r}.t {sign} {}",
            pick(random, &["20", "39.5", "-4.9", "'a'", "[1]", "9007199254740992"])
        ),
        1 => format!("{r}.ts {sign} '2026-12-02T{:02}'", random.u8(..24)),
        2 => format!("{r}.n {sign} 4000 AND {r}.status = 'fault'"),
        3 => format!(
            "{r}.status {} AND {r}.t {sign} 30",
            pick(random, &["= 'low'", "IS MISSING", "LIKE 'f%'"])
        ),
        4 => format!("({r}.t < -4 OR {r}.t > 39)"),
        _ => format!("{r}.t BETWEEN b.at.level AND 5"),
    }
}

fn condition(random: &mut Rng) -> String {
    let sign = pick(random, &["=", "=", "=", "<", "<=", ">", ">=", "!="]);
    let (device, day) = (random.u32(..=DEVICES), random.u32(1..=DAYS));
    let start = format!("2026-12-0{day}T{:02}:00:00Z", random.u8(..24));
    match random.u8(..20) {
        0..=2 => format!("b.serial {sign} 'd{device}'"),
        3 => format!("b.serial IN ['d1', null, 'd{device}']"),
        4 | 5 => format!("'{start}' {sign} b.`start`"),
        6 => format!("b.`start` LIKE '2026-12-0{day}T1{}'", pick(random, &["%", "_:%", "2:00:00Z"])),
        7 => format!("b.at.level {sign} {}", random.i8(-3..4)),
        8 => format!("b.readings[0].t {sign} {}", pick(random, &["20", "35.5", "true", "'hot'", "{'c': 1}"])),
        9 => format!(
            "({}) IS {}",
            pick(random, VALUES),
            pick(random, &["MISSING", "NULL", "NOT VALUED", "NOT NULL"])
        ),
        10 => format!("UPPER(b.serial) = 'D{device}' AND SUBSTR(b.`start`, 0, 10) {sign} '2026-12-0{day}'"),
        11 => format!("LONG || b.`start` {sign} LONG || '{start}'"),
        12 => format!("b.`start` || LONG {sign} '{start}' || LONG"),
        13 => format!("'t{}' IN b.tags", random.i8(-1..2)),
        14 | 15 => format!("ANY e IN b.readings SATISFIES {} END", of_element(random, "e")),
        16 => format!("ANY l IN b.longer SATISFIES ANY e IN l SATISFIES e.n {sign} 1000 END END"),
        17 => format!(
            "(META(b).id LIKE 'reading::d{device}::%' OR META(b).id {sign} 'reading::d1::2026120{day}10')"
        ),
        18 => format!("META(b).expiration {sign} 0"),
        _ => format!("({} OR {})", condition(random), condition(random)),
    }
}

fn statement(random: &mut Rng) -> Statement {
    let hints: Vec<_> =
        (0..random.usize(..3) * 4).map(|_| format!("i{}", random.usize(..INDEXES.len()))).collect();
    let hint = if hints.is_empty() { String::new() } else { format!("USE INDEX ({})", hints.join(", ")) };
    let mut conditions: Vec<_> = (0..random.u8(..4)).map(|_| condition(random)).collect();
    let from = match random.u8(..14) {
        6 | 7 => {
            conditions = vec![format!("ANY e IN b.readings SATISFIES {} END", of_element(random, "e"))];
            format!("readings b {hint}")
        }
        0 | 1 => {
            conditions.push(of_element(random, "r"));
            format!("readings b {hint} UNNEST b.readings r")
        }
        2 => format!("devices d JOIN readings b {hint} ON b.serial = d.serial AND d.floor < 4"),
        3 => {
            format!("devices d LEFT JOIN readings b {hint} ON b.serial = d.serial AND {}", condition(random))
        }
        4 => {
            conditions.push("b.serial = d.serial AND d.site = e.site AND e.floor = 2".into());
            format!("readings b {hint}, devices e, devices d")
        }
        5 => {
            let inner = "SELECT RAW COUNT(*) FROM devices d WHERE d.site = 's' || TOSTRING(b.at.level) AND d.floor > 2";
            conditions.push(format!("({inner})[0] != 1"));
            format!("readings b {hint}")
        }
        _ => format!("readings b {hint}"),
    };
    let filter =
        if conditions.is_empty() { String::new() } else { format!("WHERE {}", conditions.join(" AND ")) };
    let [first, second] = [(); 2].map(|()| pick(random, VALUES));
    let [way, other_way] = [(); 2].map(|()| pick(random, &["", "DESC", "DESC", "NULLS LAST"]));
    let most = if random.u8(..6) == 0 { 600 } else { 20 };
    let page = format!("LIMIT {} OFFSET {}", random.u16(1..most), random.u8(..3));
    let (text, is_ordered) = match random.u8(..6) {
        0 => (format!("SELECT RAW [{first}, {second}] FROM {from} {filter}"), false),
        1 => (format!("SELECT RAW META(b).id FROM {from} {filter}"), false),
        2 => (format!("SELECT RAW [{first}, COUNT(*)] FROM {from} {filter} GROUP BY {first}"), false),
        3 => (format!("SELECT RAW [{first}] FROM {from} {filter} ORDER BY {first} {way} {page}"), true),
        _ => {
            let order = format!("ORDER BY {first} {way}, {second} {other_way}");
            (format!("SELECT RAW [{first}, {second}] FROM {from} {filter} {order} {page}"), true)
        }
    };
    Statement { text: lengthen(&text), is_ordered }
}

/// Starts a transaction that has changed some documents.
fn transaction(engine: &Engine, random: &mut Rng) -> Request {
    let begun = engine.query(&Request::new("BEGIN WORK")).unwrap();
    let within = Request { transaction: begun[0].field("txid").as_str().map(Into::into), ..plain() };
    let mut range = || format!("META().id LIKE 'reading::d{}::202612020%'", random.u32(..DEVICES));
    for statement in [
        format!("UPDATE readings SET serial = 'd1', at.level = 3, readings[0].t = 39.9 WHERE {}", range()),
        format!("DELETE FROM readings WHERE {}", range()),
        "INSERT INTO readings VALUES ('new', {'start': '2026-12-02T05:00:00Z', 'tags': ['t0']})".into(),
    ] {
        engine.query(&Request { statement, ..within.clone() }).unwrap();
    }
    within
}

#[test]
fn indexes_give_what_scans_give() {
    let (mut served, mut asked) = (0, 0);
    for seed in seeds() {
        let mut data = Data::prepared(seed, |store, random| create_some(&Engine::new(store.clone()), random));
        let engine = Engine::new(data.store.clone());
        for round in 0..ROUNDS {
            create_some(&engine, &mut data.random);
            data.change();
            match data.random.u8(..4) {
                0 => run(&engine, "ANALYZE readings WITH {'sample_size': 60}"),
                1 => run(&engine, "UPDATE STATISTICS FOR readings DELETE ALL"),
                _ => run(
                    &engine,
                    &format!("DROP INDEX i{} IF EXISTS ON readings", data.random.usize(..INDEXES.len())),
                ),
            }
            let plain = if round == ROUNDS - 1 { transaction(&engine, &mut data.random) } else { plain() };
            for _ in 0..STATEMENTS_PER_ROUND {
                if plain.transaction.is_none() {
                    data.change_a_little();
                }
                let make = if data.random.u8(..5) == 0 { statements::random } else { statement };
                let statement = make(&mut data.random);
                let min_items_for_vectors = if data.random.u8(..4) == 0 { 0 } else { usize::MAX };
                let planned = Request { plans_by_cost: true, min_items_for_vectors, ..plain.clone() };
                let plan = check(&engine, &statement, &plain, planned, seed);
                asked += 1;
                served += usize::from(!plan.contains(r#""index_entries":0"#));
            }
        }
    }
    assert!(served * 4 > asked, "indexes served {served} of {asked} statements");
}

#[test]
fn each_way_to_use_an_index_gives_what_a_scan_gives() {
    let ways = [
        ("b.`start` FROM readings b WHERE b.serial = 'd1'", r#""covering""#),
        ("META(b).id FROM readings b WHERE ANY r IN b.readings SATISFIES r.t > 38 END", r#""covering""#),
        ("b.at FROM readings b WHERE b.serial = 'd2' ORDER BY b.`start`, b.at LIMIT 9", r#""order":"index""#),
        ("b.`start` FROM readings b WHERE b.serial < 'd3' ORDER BY b.`start` DESC LIMIT 9", "sorted entries"),
        ("b.at FROM readings b WHERE b.serial = 'd1' OR ANY r IN b.readings SATISFIES r.t > 39 END", "union"),
        ("b.at FROM readings b WHERE META(b).id LIKE 'reading::d1%' OR META(b).id > 'reading::d7'", "ranges"),
        (
            "b.at FROM devices d JOIN readings b ON b.serial = d.serial WHERE d.floor = 2",
            "serial = (d.serial)",
        ),
    ];
    for seed in seeds() {
        let mut data = Data::new(seed);
        let engine = Engine::new(data.store.clone());
        run(&engine, "CREATE INDEX by_serial ON readings(serial, `start`)");
        run(&engine, "CREATE INDEX by_t ON readings(DISTINCT ARRAY r.t FOR r IN readings END)");
        data.change();
        for (text, feature) in ways {
            let statement =
                Statement { text: format!("SELECT RAW {text}"), is_ordered: text.contains("ORDER") };
            let plan = check(&engine, &statement, &plain(), Request { plans_by_cost: true, ..plain() }, seed);
            assert!(plan.contains(feature), "seed {seed}: {plan}");
        }
    }
}

/// Runs a statement both ways, and returns what EXPLAIN ANALYZE says of the second.
fn check(engine: &Engine, statement: &Statement, plain: &Request, planned: Request, seed: u64) -> String {
    let [expected, found] = [plain, &planned].map(|request| rows(engine, statement, request.clone()));
    let explain = Request { statement: format!("EXPLAIN ANALYZE {}", statement.text), ..planned };
    let explained =
        Value::from(engine.query(&explain).unwrap_or_else(|error| panic!("{}: {error}", statement.text)));
    let plan = explained.to_string();
    assert!(
        matches!((&expected, &found), (Ok(expected), Ok(found)) if is_close(expected, found)),
        "seed {seed}: {plan}\nexpected {}\n   found {}",
        show(&expected),
        show(&found)
    );
    plan
}
