use fastrand::Rng;

use super::*;
use crate::functions::aggregates::Accumulator;
use crate::syntax::Exclusion;

fn bound(rng: &mut Rng, unbounded: FrameBound<Value>) -> FrameBound<Value> {
    let offset = Value::from(rng.choice([0, 1, 3, 40, i64::MAX]).unwrap());
    rng.choice([
        unbounded,
        FrameBound::Preceding(offset.clone()),
        FrameBound::CurrentRow,
        FrameBound::Following(offset),
    ])
    .unwrap()
}

/// Whether `other` is in the frame of `row`, straight from the definition.
fn is_in_frame(frame: &Frame<Value>, keys: &[i64], groups: &[i64], row: usize, other: usize) -> bool {
    let distance = match frame.unit {
        FrameUnit::Rows => other as i64 - row as i64,
        FrameUnit::Range => keys[other] - keys[row],
        FrameUnit::Groups => groups[other] - groups[row],
    };
    let limit = |bound: &FrameBound<Value>| match bound {
        FrameBound::UnboundedPreceding => i64::MIN,
        FrameBound::Preceding(offset) => -offset.as_i64().unwrap(),
        FrameBound::CurrentRow => 0,
        FrameBound::Following(offset) => offset.as_i64().unwrap(),
        FrameBound::UnboundedFollowing => i64::MAX,
    };
    let is_excluded = match frame.exclusion {
        Exclusion::NoOthers => false,
        Exclusion::CurrentRow => other == row,
        Exclusion::Group => keys[other] == keys[row],
        Exclusion::Ties => keys[other] == keys[row] && other != row,
    };
    (limit(&frame.start)..=limit(&frame.end)).contains(&distance) && !is_excluded
}

#[test]
fn aggregates_over_frames_agree_with_the_definition() {
    let (mut rng, budget) = (Rng::with_seed(8), Budget::new(None, 1 << 30, Default::default()));
    for _ in 0..600 {
        let mut keys: Vec<i64> = (0..rng.usize(1..110)).map(|_| rng.i64(0..70)).collect();
        keys.sort();
        let groups: Vec<i64> =
            (0..keys.len()).map(|row| keys[..=row].chunk_by(i64::eq).count() as i64).collect();
        let aggregate = Aggregate::find(rng.choice(Vec::from_iter(aggregates::names())).unwrap()).unwrap();
        let frame = Frame {
            unit: rng.choice([FrameUnit::Rows, FrameUnit::Range, FrameUnit::Groups]).unwrap(),
            start: bound(&mut rng, FrameBound::UnboundedPreceding),
            end: bound(&mut rng, FrameBound::UnboundedFollowing),
            exclusion: rng
                .choice([Exclusion::NoOthers, Exclusion::CurrentRow, Exclusion::Group, Exclusion::Ties])
                .unwrap(),
        };
        let spec = Spec {
            function: WindowFunction::Aggregate(aggregate),
            distinct: rng.u8(..4) == 0,
            ignore_nulls: false,
            from_last: false,
            descending: rng.bool(),
            frame: Some(frame.clone()),
        };
        let order =
            Vec::from_iter(keys.iter().map(|&key| vec![if spec.descending { -key } else { key }.into()]));
        let arguments = Vec::from_iter(
            keys.iter().map(|_| vec![if rng.u8(..8) == 0 { Value::Null } else { rng.i64(-9..50).into() }]),
        );
        let included = Vec::from_iter(keys.iter().map(|_| rng.u8(..8) > 0));
        let [order, arguments] =
            [&order, &arguments].map(|rows| Vec::from_iter(rows.iter().map(Vec::as_slice)));
        let partition = Partition { order: &order, arguments: &arguments, included: &included };
        for (row, found) in evaluate(&spec, &partition, &budget).unwrap().into_iter().enumerate() {
            let mut model = Accumulator::new(aggregate, spec.distinct);
            for other in (0..keys.len())
                .filter(|&other| included[other] && is_in_frame(&frame, &keys, &groups, row, other))
            {
                model.add(&arguments[other][0]);
            }
            let expected = model.finish();
            let is_near = found.as_f64().zip(expected.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 1e-9);
            assert!(found == expected || is_near, "{spec:?}, row {row}: {found}, not {expected}");
        }
    }
}
