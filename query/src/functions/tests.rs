use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::operators::like;
use super::*;
use crate::budget::Budget;

const MEMORY: usize = 1 << 16;

fn facts() -> Facts {
    Facts {
        budget: Budget::new(None, MEMORY, Default::default()),
        now: jiff::Timestamp::UNIX_EPOCH,
        store: settee_storage::Store::temp().unwrap(),
        user: None,
        warnings: Default::default(),
    }
}

const STRINGS: &[&str] = &[
    "",
    " ",
    "a",
    "é",
    "日本語",
    "a.b[0]",
    "a[-1:]",
    "%",
    "_%\\",
    "(a)|$1",
    "a{2}[",
    r"\Qé",
    "\\",
    "end",
    "source",
    "field",
    "eJw=",
    "[1]",
    "-1.5",
    "2024-02-29",
    "9999-12-31T23:59:59.999999999-23:59",
    "-9999-01-01 00:00:00+23:59",
    "2011-12-31T12:00:00Z",
    "23:59",
    "YYYY-MM-DD HH:MI:SS.s TZN",
    "Mon Jan _2 15:04:05.000 2006 MST",
    "%s",
    "%@ %-99j %G%V%u %^Z %f%",
    "%C%y%q",
    "1h30m",
    "9999999:59:59.5",
    "interval",
    "UTC",
    "+23:59",
    "Pacific/Apia",
    "millennium",
    "quarter",
    "calendar_month",
    "iso_week",
    "day",
    "hour",
    "millisecond",
    "crc32",
];
const OPTIONS: &[&str] = &[
    "a",
    "b",
    "pattern",
    "exact",
    "regex",
    "name",
    "omit",
    "exclude",
    "mask",
    "anchor",
    "length",
    "hole",
    "inject",
    "composites",
    "algorithm",
    "polynomial",
    "specials",
    "ts_start",
    "ts_end",
    "ts_interval",
    "ts_data",
    "ts_ranges",
    "ts_project",
];
const INTEGERS: &[i64] =
    &[0, 1, -1, 2, -3, 7, 64, 400, 1 << 31, 1 << 53, 253_402_300_799_999, i64::MAX, i64::MIN];
const FLOATS: &[f64] =
    &[0.5, -0.0, 3.0, 1e-320, 1e19, f64::MAX, f64::MIN, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn arbitrary(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..if depth == 0 { 13 } else { 17 }) {
        0 => pick(rng, &[&Value::Missing, &Value::Null, &Value::from(bytes::Bytes::from_static(b"\xff"))])
            .clone(),
        1 => rng.bool().into(),
        2..5 => pick(rng, INTEGERS).into(),
        5 => pick(rng, FLOATS).into(),
        6..12 => pick(rng, STRINGS).into(),
        12 => {
            let start: String = pick(rng, STRINGS).chars().take(rng.usize(..24)).collect();
            (start + pick(rng, STRINGS)).into()
        }
        13 | 14 => (0..rng.u8(..4)).map(|_| arbitrary(rng, depth - 1)).collect(),
        _ => Value::object((0..rng.u8(..9)).map(|_| (pick(rng, OPTIONS), arbitrary(rng, depth - 1)))),
    }
}

/// Arguments that get a result are kept and varied, so that most calls get past the checks of their types.
#[test]
fn no_arguments_cause_a_panic_or_a_huge_result() {
    let (facts, mut rng) = (facts(), Rng::with_seed(6));
    let mut env = Env::new(&facts);
    for function in all() {
        let (least, most) = (*function.arity.start(), *function.arity.end().min(&4));
        let mut arguments = Vec::new();
        for _ in 0..1500 {
            let mut varied = arguments.clone();
            varied.resize_with(rng.usize(least..=most), || arbitrary(&mut rng, 2));
            if !varied.is_empty() {
                let index = rng.usize(..varied.len());
                varied[index] = arbitrary(&mut rng, 2);
            }
            let result = catch_unwind(AssertUnwindSafe(|| function.call(&varied, &mut env)));
            if let Ok(value) = result.unwrap_or_else(|_| panic!("{function:?} panicked on {varied:?}")) {
                assert!(
                    value.measure(&mut (4 * MEMORY), 16).is_some(),
                    "{function:?} of {varied:?} is too large"
                );
                if value.is_valued() {
                    arguments = varied;
                }
            }
        }
    }
}

#[test]
fn each_name_has_one_meaning() {
    let mut seen = HashSet::new();
    for name in names().chain(window::names()).chain(REFUSED.iter().flat_map(|entry| entry.1.split(' '))) {
        assert!(seen.insert(name) && name == name.to_uppercase(), "{name}");
    }
}

#[test]
fn the_documentation_names_every_function() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md")).unwrap();
    let words: HashSet<&str> =
        page.split(|next: char| !next.is_ascii_alphanumeric() && next != '_').collect();
    let absent: Vec<_> = all()
        .map(|function| function.name)
        .chain(window::names())
        .filter(|name| !words.contains(name))
        .collect();
    assert!(absent.is_empty(), "{absent:?}");
}

#[test]
fn like_agrees_with_backtracking() {
    fn model(text: &[char], pattern: &[char]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            (['%', rest @ ..], _) => (0..=text.len()).any(|skip| model(&text[skip..], rest)),
            (['\\', wanted, rest @ ..], [next, text @ ..]) => wanted == next && model(text, rest),
            ([wanted, rest @ ..], [next, text @ ..]) => {
                (*wanted == '_' || wanted == next) && model(text, rest)
            }
            _ => false,
        }
    }
    let (facts, mut rng) = (facts(), Rng::with_seed(7));
    let mut env = Env::new(&facts);
    for _ in 0..300 {
        let pattern: String =
            (0..rng.u8(..6)).map(|_| pick(&mut rng, &["a", "é", "%", "%", "_", "\\%"])).collect();
        for _ in 0..30 {
            let text: Vec<char> =
                (0..rng.u8(..6)).map(|_| pick(&mut rng, &['a', 'a', 'é', '%', '\n'])).collect();
            let found =
                like(&String::from_iter(&text).into(), &pattern.as_str().into(), None, &mut env).unwrap();
            assert_eq!(
                found,
                model(&text, &Vec::from_iter(pattern.chars())).into(),
                "{text:?} LIKE {pattern}"
            );
        }
    }
}
