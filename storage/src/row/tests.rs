use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::json::is_json;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// JSON scalars in every spelling that cells treat differently.
pub(crate) fn scalar() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => "-?(0|[1-9][0-9]{0,3})(\\.[0-9]{1,3})?",
        1 => "-?(0|[1-9][0-9]{0,20})(\\.[0-9]{1,20})?([eE][+-]?[0-9]{1,2})?",
        2 => "\"(0000|1677|1969|2026|2262|9999)-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:[0-6]0(\\.[01]{1,10})?Z\"",
        2 => "\"([a-c é]|\\\\n|\\\\\"|\\\\u00e9){0,40}\"",
        1 => "true|false|null",
    ]
}

pub(crate) fn json() -> impl Strategy<Value = String> {
    scalar().prop_recursive(3, 24, 6, |inner| {
        let key = "ts|[ab]|a key that is too long to compare in one step[12]";
        prop_oneof![
            (prop::collection::vec(inner.clone(), 0..6), ", ?")
                .prop_map(|(all, comma)| format!("[{}]", all.join(&comma))),
            prop::collection::vec((key, ": ?", inner), 0..5).prop_map(|members| {
                let members: Vec<_> =
                    members.iter().map(|(key, colon, value)| format!("\"{key}\"{colon}{value}")).collect();
                format!("{{{}}}", members.join(","))
            }),
        ]
    })
}

fn printed(row: Row<'_>) -> Vec<u8> {
    let mut printer = Printer::default();
    printer.row(row);
    printer.text().to_vec()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_row_prints_the_text_that_it_was_split_from(texts in prop::collection::vec(json(), 1..8)) {
        let mut rows = Rows::default();
        for text in &texts {
            let row = rows.push(text.as_bytes()).unwrap();
            prop_assert!(!Arc::ptr_eq(row.shape, Shape::unsplit()));
        }
        for (index, text) in texts.iter().enumerate() {
            prop_assert_eq!(printed(rows.row(index)), text.as_bytes());
        }
    }

    #[test]
    fn a_known_shape_accepts_only_valid_json(text in json(), at: prop::sample::Index, byte in "[\\x00-\\x7f]|[-.e0\"\\\\]") {
        let mut rows = Rows::default();
        rows.push(text.as_bytes()).unwrap();
        let mut changed = text.into_bytes();
        *at.get_mut(&mut changed) = byte.as_bytes()[0];
        prop_assert_eq!(rows.push(&changed).map(printed), is_json(&changed).then_some(changed));
    }
}

#[test]
fn fields_are_found_by_their_place() {
    let mut rows = Rows::default();
    let row = rows.push(br#"{"a":{"ts":1,"id":"x"},"id":7,"ts":"1969-12-31T23:59:59.25Z","ts":0}"#).unwrap();
    assert_eq!(row.time(), Some((-1, 250_000_000)));
    assert_eq!(row.plain_string(Field::at(["a", "id"])), Some(&b"x"[..]));
    assert_eq!(row.integer(Field::at(["id"])), Some(7));
    assert_eq!(row.plain_string(Field::at(["id"])), None);
}

#[test]
fn a_value_with_very_many_scalars_is_kept_whole() {
    let text = format!("[{}1]", "1,".repeat(5000));
    let mut rows = Rows::default();
    let row = rows.push(text.as_bytes()).unwrap();
    assert_eq!((row.tags.len(), printed(row)), (1, text.into_bytes()));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_stencil_prints_what_the_rows_would(
        digits in 0..=7_usize,
        day in -700_000..2_900_000_i64,
        scale in 0..=4_u8,
        trim in prop::sample::select(vec![0, tag::TRIM_TO_ONE, tag::TRIM_ALL]),
        cells in prop::array::uniform8((prop_oneof![0..86_400_i64, 0..2_i64, Just(86_399)], any::<u32>(), -999_999..999_999_i64)),
    ) {
        let unit = tag::POWERS_OF_TEN[digits];
        let time = |(second, fraction, _)| (day * 86_400 + second) * unit + [0, unit - 1, i64::from(fraction) % unit][fraction as usize % 3];
        let shape = Arc::new(Shape::new(b"{\"ts\":\0,\"a key that is too long for one step of a stencil\":\0,\"ok\":\0}"));
        let tags = [tag::TIME + digits as u8, scale | trim, tag::BOOL];
        let columns = [cells.map(time), cells.map(|(.., number)| number), [1; 8]];
        let mut spelled = [0, 1, 2].map(|slot| ([tags[slot]; 8], columns[slot]));
        spell_decimals(tags[1], &mut spelled[1].0, &mut spelled[1].1);

        let mut stencil = Stencil::<8>::default();
        stencil.cut(&shape, spelled.iter().map(|(tags, values)| (tags, values)), 8, &[]).unwrap();
        for at in 0..8 {
            let values = columns.map(|column| column[at]);
            let row = Row { shape: &shape, tags: &tags, values: &values, texts: &[], has_lasting_spans: false };
            let mut printer = Printer::default();
            stencil.print(at, &mut printer);
            prop_assert_eq!(printer.text(), printed(row));
        }
    }
}
