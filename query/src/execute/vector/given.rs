//! Columns that come from outside the store, in the form that a pipeline runs on.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::column::{Code, Codes, Column, Domain, Run, Unit};
use super::ranks::{Spelling, per_second};
use crate::value::{EXACT, POWERS_OF_TEN};
use crate::{Object, Text, Value};

/// Sorting a longer dictionary costs more than its order saves.
const MAX_SORTED: usize = 1 << 14;
/// Floats that are decimals of up to this many places are held as their digits.
const MAX_PLACES: usize = 6;

/// A value for each of some rows.
#[derive(Clone)]
pub struct Vector(Form);

#[derive(Clone)]
enum Form {
    Same(Value),
    Column(Column),
    /// In order of name.
    Record(Vec<(Text, Vector)>),
}

/// The rows that have no value. What a slice holds for them is ignored.
#[derive(Clone, Default)]
pub struct Gaps {
    /// In order.
    pub rows: Vec<u32>,
    /// What they have instead: MISSING or NULL.
    pub value: Value,
}

/// Values that many rows share.
#[derive(Clone)]
pub struct Dictionary {
    domain: Arc<Domain>,
    /// For each value as it was given. Code 0 is that of gaps.
    codes: Vec<u32>,
}

impl Dictionary {
    /// `gap` is what rows with no value have.
    pub fn new(values: Vec<Value>, gap: Value) -> Self {
        let is_plain = |value: &Value| matches!(value, Value::String(_));
        if values.len() > MAX_SORTED || !values.iter().all(is_plain) {
            let codes = (1..=values.len() as u32).collect();
            return Self {
                domain: Arc::new(Domain::listed([gap].into_iter().chain(values).collect())),
                codes,
            };
        }
        let (mut low, mut codes) = (vec![gap], vec![0; values.len()]);
        let mut numbered: Vec<_> = values.into_iter().zip(0..).collect();
        numbered.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (value, position) in numbered {
            if low.last() != Some(&value) {
                low.push(value);
            }
            codes[position] = low.len() as u32 - 1;
        }
        Self { domain: Arc::new(Domain { is_ordered: true, ..Domain::listed(low) }), codes }
    }
}

impl Vector {
    /// The Unix seconds that can be spelled as times: from the year 1 to two days before the end of 9999.
    pub const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_127_999;

    /// One of [`Self::SECONDS`], as in `2026-12-01T08:15:00Z`.
    pub fn time(second: i64) -> Value {
        Unit::Time(0).value(second)
    }

    /// A float as a document's number would be: whole if it can be. JSON has no NaN, which becomes NULL.
    pub fn number(number: f64) -> Value {
        if number.is_nan() { Value::Null } else { Value::from_float(number) }
    }

    /// One value for all rows.
    pub fn same(value: Value) -> Self {
        Self(Form::Same(value))
    }

    /// Any values.
    pub fn values(values: Vec<Value>) -> Self {
        let count = values.len() as u64;
        Self(Form::Column(Column::new(Codes::collect(count, 0..count), Domain::listed(values))))
    }

    /// An object for each row. Of fields with one name the last counts.
    pub fn record(mut fields: Vec<(Text, Self)>) -> Self {
        fields.reverse();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        fields.dedup_by(|a, b| a.0 == b.0);
        Self(Form::Record(fields))
    }

    /// Each row's position among a dictionary's values.
    pub fn coded(positions: &[i32], dictionary: &Dictionary, gaps: &Gaps) -> Self {
        let code = |&position: &i32| dictionary.codes.get(position as usize).map_or(0, |&code| code.into());
        let codes = with_gaps(Codes::collect(dictionary.domain.len(), positions.iter().map(code)), gaps);
        Self(Form::Column(Column { codes: Arc::new(codes), domain: dictionary.domain.clone() }))
    }

    /// Numbers with the last `scale` of their digits after the point. None if they are too long or far apart.
    pub fn decimals<T: Copy + Ord + Into<i64>>(digits: &[T], scale: u32, gaps: &Gaps) -> Option<Self> {
        let limit = if scale == 0 { i64::MAX } else { EXACT as i64 - 1 };
        Self::run(digits, Unit::Decimal(scale), -limit..=limit, gaps).filter(|_| scale < 16)
    }

    /// Times whose seconds have 0, 3, 6 or 9 `places`. Each is spelled with the fewest of those that are exact.
    /// None if one is out of range.
    pub fn times(counts: &[i64], mut places: u8, gaps: &Gaps) -> Option<Self> {
        let mut counts = filled(counts, gaps);
        while places > 0 && counts.iter().all(|count| count % 1_000 == 0) {
            counts.to_mut().iter_mut().for_each(|count| *count /= 1_000);
            places -= 3;
        }
        // A constant divisor compiles to a multiplication.
        fn ranks<const PLACES: u8>(counts: &[i64]) -> Vec<i64> {
            counts.iter().map(|&count| Spelling::of(count, PLACES).trimmed::<3>(0).rank(PLACES)).collect()
        }
        let ranks = match places {
            0 => return Self::run(&counts, Unit::Time(0), Self::SECONDS, gaps),
            3 => ranks::<3>(&counts),
            6 => ranks::<6>(&counts),
            _ => ranks::<9>(&counts),
        };
        let [first, last] =
            [Self::SECONDS.start(), Self::SECONDS.end()].map(|it| it.saturating_mul(per_second(places)));
        Self::run(&ranks, Unit::Ranked(places), first..=last - 1, gaps)
    }

    /// Numbers, as [`Self::number`] gives them.
    pub fn floats(floats: &[f64], gaps: &Gaps) -> Self {
        let filled = filled(floats, gaps);
        if let Some(decimals) =
            as_decimals(&filled).and_then(|(digits, scale)| Self::decimals(&digits, scale, gaps))
        {
            return decimals;
        }
        let code = |(float, row): (&f64, u64)| if float.is_nan() { 1 } else { row };
        let codes = Codes::collect(floats.len() as u64 + 2, floats.iter().zip(2..).map(code));
        let floats = floats.iter().map(|&float| if float.is_nan() { 0.0 } else { float }).collect();
        let domain = Domain { floats, ..Domain::listed(vec![gaps.value.clone(), Value::Null]) };
        Self(Form::Column(Column::new(with_gaps(codes, gaps), domain)))
    }

    fn run<T: Copy + Ord + Into<i64>>(
        values: &[T],
        unit: Unit,
        range: RangeInclusive<i64>,
        gaps: &Gaps,
    ) -> Option<Self> {
        if gaps.rows.len() == values.len() {
            return Some(Self::same(gaps.value.clone()));
        }
        let values = filled(values, gaps);
        let (least, most) = values
            .iter()
            .fold((values[0], values[0]), |(least, most), &value| (least.min(value), most.max(value)));
        let (first, last): (i64, i64) = (least.into(), most.into());
        let spread = last.checked_sub(first).filter(|spread| *spread < 1 << 62)?;
        if !range.contains(&first) || !range.contains(&last) {
            return None;
        }
        let low = Vec::from_iter((!gaps.rows.is_empty()).then(|| gaps.value.clone()));
        let shift = (low.len() as i64).wrapping_sub(first);
        let run = Some(Run { unit, first, step: 1, count: spread as u64 + 1 });
        let domain = Domain { run, is_ordered: true, ..Domain::listed(low) };
        let codes =
            Codes::collect(domain.len(), values.iter().map(|&value| value.into().wrapping_add(shift) as u64));
        Some(Self(Form::Column(Column::new(with_gaps(codes, gaps), domain))))
    }

    /// One row's value.
    pub fn value(&self, row: usize) -> Value {
        match &self.0 {
            Form::Same(value) => value.clone(),
            Form::Column(column) => column.value(row as u32).into_owned(),
            Form::Record(fields) => {
                let mut object = ecow::EcoVec::with_capacity(fields.len());
                for (name, vector) in fields {
                    match vector.value(row) {
                        Value::Missing => {}
                        value => object.push((name.clone(), value)),
                    }
                }
                Object::from_sorted(object).into()
            }
        }
    }

    /// The column of what `count` rows have at a path.
    pub(super) fn column(&self, path: &[Text], count: usize) -> Column {
        let within = |value: &Value| path.iter().fold(value, |value, name| value.field(name)).clone();
        match (&self.0, path) {
            (Form::Same(value), _) => {
                let value = within(value);
                let is_ordered = !matches!(value, Value::Array(_) | Value::Object(_));
                Column::new(Codes::U8(vec![0; count]), Domain { is_ordered, ..Domain::listed(vec![value]) })
            }
            (Form::Column(column), []) => column.clone(),
            (Form::Column(column), _) if column.domain.run_codes().is_empty() => {
                let domain = Domain::listed(column.domain.low.iter().map(within).collect());
                Column { codes: column.codes.clone(), domain: Arc::new(domain) }
            }
            (Form::Record(_), []) => {
                Self::values((0..count).map(|row| self.value(row)).collect()).column(&[], count)
            }
            (Form::Record(fields), [name, rest @ ..])
                if let Some((_, field)) = fields.iter().find(|(other, _)| other == name) =>
            {
                field.column(rest, count)
            }
            _ => Self::same(Value::Missing).column(&[], count),
        }
    }
}

/// The values with one of the others in each gap, so that gaps change neither their range nor their form.
fn filled<'a, T: Copy>(values: &'a [T], gaps: &Gaps) -> std::borrow::Cow<'a, [T]> {
    let mut filled = std::borrow::Cow::from(values);
    let leading = gaps.rows.iter().zip(0..).take_while(|&(&row, position)| row == position).count();
    if let Some(&value) = values.get(leading) {
        gaps.rows.iter().for_each(|&row| filled.to_mut()[row as usize] = value);
    }
    filled
}

fn with_gaps(mut codes: Codes, gaps: &Gaps) -> Codes {
    fn clear<C: Code>(codes: &mut [C], gaps: &Gaps) {
        gaps.rows.iter().for_each(|&row| codes[row as usize] = C::default());
    }
    match &mut codes {
        Codes::U8(codes) => clear(codes, gaps),
        Codes::U16(codes) => clear(codes, gaps),
        Codes::U32(codes) => clear(codes, gaps),
        Codes::U64(codes) => clear(codes, gaps),
    }
    codes
}

/// Sensors report short decimals, which files hold as floats. As digits they are ordered, and quick to sum exactly.
fn as_decimals(floats: &[f64]) -> Option<(Vec<i32>, u32)> {
    // Adding this rounds a small float to a whole number, which is then in the sum's low bits.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    let digits_of = |float: f64, power: f64| (float * power + ROUNDER).to_bits() as i32;
    let is_exact = |float: f64, digits: i32, power: f64| f64::from(digits) / power == float;
    let (mut digits, mut scale, mut odd) = (vec![0; floats.len()], 0, floats);
    loop {
        let fits = |scale: &usize| {
            let power = POWERS_OF_TEN[*scale];
            odd.iter().take(64).all(|&float| is_exact(float, digits_of(float, power), power))
        };
        scale = (scale..=MAX_PLACES).find(fits)?;
        let power = POWERS_OF_TEN[scale];
        let failed = floats.chunks(64).zip(digits.chunks_mut(64)).position(|(floats, digits)| {
            !floats.iter().zip(digits).fold(true, |all, (&float, digits)| {
                *digits = digits_of(float, power);
                all & is_exact(float, *digits, power)
            })
        });
        let Some(lane) = failed else { return Some((digits, scale as u32)) };
        (odd, scale) = (&floats[64 * lane..], scale + 1);
    }
}
