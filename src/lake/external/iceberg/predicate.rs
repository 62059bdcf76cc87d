//! A statement's conditions in Iceberg's terms, by which manifests and files are passed over.

use std::ops::{Bound, RangeInclusive};

use iceberg::expr::{Predicate, Reference};
use iceberg::spec::{Datum, PrimitiveType, Schema, TableMetadata, Type};

use crate::lake::read::scalars;
use crate::query::external::{Extent, Filter, Vector};
use crate::query::{Text, Value};

const MICROS: i128 = 1_000_000;
const DAY_SECONDS: i64 = 86_400;

pub struct Translator<'a> {
    pub metadata: &'a TableMetadata,
    /// The names that the statement uses.
    pub schema: &'a Schema,
    /// The names that the snapshot was written with.
    pub written: &'a Schema,
}

impl Translator<'_> {
    /// Every row that passes the filter meets the result.
    pub fn predicate(&self, filter: &Filter) -> Predicate {
        match filter {
            Filter::All(parts) => self.joined(parts, Predicate::AlwaysTrue, Predicate::and),
            Filter::Any(parts) => self.joined(parts, Predicate::AlwaysFalse, Predicate::or),
            Filter::Within { path, .. } => {
                let within = self.field(path).and_then(|(name, kind)| within(filter, name, kind));
                within.unwrap_or(Predicate::AlwaysTrue)
            }
        }
    }

    /// A balanced tree, since the crate walks it by recursion.
    fn joined(
        &self,
        parts: &[Filter],
        none: Predicate,
        join: fn(Predicate, Predicate) -> Predicate,
    ) -> Predicate {
        itertools::Itertools::tree_reduce(parts.iter().map(|part| self.predicate(part)), join).unwrap_or(none)
    }

    /// Bounds that were written before a field's type was widened cannot be compared with the new type.
    fn field(&self, path: &[Text]) -> Option<(Reference, &PrimitiveType)> {
        let (first, rest) = path.split_first()?;
        let mut field = self.schema.as_struct().field_by_name(first)?;
        for name in rest {
            let Type::Struct(inner) = &*field.field_type else { return None };
            field = inner.field_by_name(name)?;
        }
        let mut versions = self.metadata.schemas_iter().filter_map(|schema| schema.field_by_id(field.id));
        let name = self.written.name_by_field_id(field.id)?;
        let is_steady = versions.all(|other| other.field_type == field.field_type)
            && self.written.field_id_by_name(name) == Some(field.id);
        Some((Reference::new(name), field.field_type.as_primitive_type().filter(|_| is_steady)?))
    }
}

fn within(filter: &Filter, name: Reference, kind: &PrimitiveType) -> Option<Predicate> {
    let between = |value: fn(i128) -> Value| move |a, b| Extent::Between(value(a), value(b));
    let wide = |range: RangeInclusive<i64>| i128::from(*range.start())..=i128::from(*range.end());
    let (first, last) = (*Vector::SECONDS.start(), *Vector::SECONDS.end());
    let ends = match kind {
        PrimitiveType::Int => {
            let all = wide(i32::MIN.into()..=i32::MAX.into());
            ends(filter, all, between(|it| (it as i64).into()), |it, _| Some(Datum::int(it as i32)))
        }
        PrimitiveType::Long => {
            let all = wide(i64::MIN..=i64::MAX);
            ends(filter, all, between(|it| (it as i64).into()), |it, _| Some(Datum::long(it as i64)))
        }
        PrimitiveType::Double => {
            let most = i128::from(f64::INFINITY.to_bits());
            ends(filter, -most..=most, between(|it| scalars::float(double(it))), |it, outward| {
                Some(Datum::double(double(it + outward)))
            })
        }
        PrimitiveType::Float => {
            let (most, value) =
                (i128::from(f32::INFINITY.to_bits()), |it| scalars::float(scalars::single(single(it))));
            ends(filter, -most..=most, between(value), |it, outward| Some(Datum::float(single(it + outward))))
        }
        PrimitiveType::Date => {
            let all = wide(first / DAY_SECONDS..=last / DAY_SECONDS);
            ends(filter, all, between(|it| scalars::day(it as i32)), |it, _| Some(Datum::date(it as i32)))
        }
        PrimitiveType::Timestamp | PrimitiveType::Timestamptz => ends(
            filter,
            wide(first..=last),
            |a, b| Extent::Seconds(a as i64, b as i64),
            |second, outward| {
                let micros = (second * MICROS + if outward > 0 { MICROS - 1 } else { 0 }) as i64;
                Datum::try_from_bytes(&micros.to_le_bytes(), kind.clone()).ok()
            },
        ),
        PrimitiveType::String => {
            let Filter::Within { in_millis: false, bounds: (low, high), .. } = filter else { return None };
            Some([low, high].map(|bound| match bound {
                Bound::Included(limit) | Bound::Excluded(limit) => limit.as_str().map(Datum::string),
                Bound::Unbounded => None,
            }))
        }
        _ => None,
    };
    Some(match ends? {
        // Only equality picks a bucket.
        [Some(low), Some(high)] if low == high => name.equal_to(low),
        [low, high] => {
            let low = low.map_or(Predicate::AlwaysTrue, |low| name.clone().greater_than_or_equal_to(low));
            low.and(high.map_or(Predicate::AlwaysTrue, |high| name.less_than_or_equal_to(high)))
        }
    })
}

/// The least and the greatest of a type's values, numbered in order as `all`, that the filter lets pass. They are
/// searched for, so that SQL++'s comparisons are not written a second time. `datum` is told which way is outward.
fn ends(
    filter: &Filter,
    all: RangeInclusive<i128>,
    extent: impl Fn(i128, i128) -> Extent,
    datum: impl Fn(i128, i128) -> Option<Datum>,
) -> Option<[Option<Datum>; 2]> {
    let (first, last) = all.into_inner();
    let passes = |from, to| filter.may_match(&|_| extent(from, to));
    let low = first_of(first, last, |it| passes(first, it))?;
    let high = first_of(first, last, |it| !passes(it, last)).map_or(last, |after| after - 1);
    Some([(low > first).then(|| datum(low, -1)).flatten(), (high < last).then(|| datum(high, 1)).flatten()])
}

/// Where `holds` starts to be true, as it then stays.
fn first_of(mut low: i128, mut high: i128, holds: impl Fn(i128) -> bool) -> Option<i128> {
    while low < high {
        let middle = low + (high - low) / 2;
        (low, high) = if holds(middle) { (low, middle) } else { (middle + 1, high) };
    }
    holds(low).then_some(low)
}

/// Floats in order. An end goes one further, since the crate tells -0 from 0.
fn double(number: i128) -> f64 {
    f64::from_bits(number.unsigned_abs() as u64).copysign(number as f64)
}

fn single(number: i128) -> f32 {
    f32::from_bits(number.unsigned_abs() as u32).copysign(number as f32)
}
