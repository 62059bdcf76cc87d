use bytes::Bytes;
use fastrand::Rng;

use super::encoding::{Encoder, read};
use super::key::{self, Direction};
use super::order::Keys;
use crate::budget::Budget;
use crate::execute::compare;
use crate::{Value, code};

const INTEGERS: [i64; 9] = [0, 1, -1, 300, 1 << 53, (1 << 53) + 1, i64::MAX, i64::MAX - 1, i64::MIN];
const FLOATS: [f64; 10] =
    [0.0, -0.0, 1.0, -1.5, 5e-324, f64::NAN, f64::INFINITY, -1e300, (1_u64 << 53) as f64, i64::MAX as f64];

fn text(rng: &mut Rng) -> String {
    let long = "a".repeat(110);
    (0..rng.u8(..3)).map(|_| rng.choice(["\0", "a", "\u{10ffff}", &long]).unwrap()).collect()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 7 } else { 9 }) {
        0 => Value::Missing,
        1 => Value::Null,
        2 => rng.bool().into(),
        3 => rng.choice(INTEGERS).unwrap().into(),
        4 => rng.choice(FLOATS).unwrap().into(),
        5 => text(rng).into(),
        6 => Bytes::from_iter((0..rng.u8(..3)).map(|_| rng.choice([0, 1, 255]).unwrap())).into(),
        7 => (0..rng.u8(..3)).map(|_| value(rng, depth - 1)).collect(),
        _ => Value::object((0..rng.u8(..3)).map(|_| (text(rng), value(rng, depth - 1)))),
    }
}

#[test]
fn values_come_back_exactly() {
    let (mut rng, mut encoder, mut bytes) = (Rng::with_seed(1), Encoder::default(), Vec::new());
    let many_names = Value::object((0..300).map(|number| (format!("n{number}"), number.into())));
    let values = Vec::from_iter((0..2_000).map(|_| value(&mut rng, 3)).chain([many_names]));
    values.iter().for_each(|value| encoder.write(value, &mut bytes));
    let mut rest = &bytes[..];
    for value in values {
        assert_eq!(format!("{:?}", read(&mut rest, &encoder.names).unwrap()), format!("{value:?}"));
    }
    assert!(rest.is_empty());
}

#[test]
fn keys_sort_as_their_values_do() {
    let (mut rng, budget) = (Rng::with_seed(2), Budget::new(None, 1 << 30, Default::default()));
    for count in [0, 1, 40_000].into_iter().chain([500; 20]) {
        let directions = [(); 2].map(|()| Direction { descending: rng.bool(), nulls_first: rng.bool() });
        let rows = Vec::from_iter((0..count).map(|_| [(); 2].map(|()| value(&mut rng, 2))));
        let mut keys = Keys::default();
        for row in &rows {
            let mut key = Vec::new();
            row.iter().zip(directions).for_each(|(term, way)| key::write_directed(term, way, &mut key));
            keys.push(&key);
        }
        let mut expected = Vec::from_iter(0..count);
        expected.sort_by(|&a, &b| compare(&directions, &rows[a], &rows[b]));
        assert!(keys.order(&budget).unwrap().eq(expected));
    }
}

#[test]
fn a_long_sort_notices_a_timeout() {
    let mut keys = Keys::default();
    (1..100_000_u32).for_each(|number| keys.push(&number.to_le_bytes()));
    let budget = Budget::new(Some(std::time::Duration::ZERO), 1 << 30, Default::default());
    assert_eq!(keys.order(&budget).err().map(|error| error.code()), Some(code::TIMEOUT));
}
