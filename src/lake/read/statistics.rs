//! What a row group's statistics say of a field.

use arrow_schema::DataType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::scalars;
use super::schema::{Meaning, Node};
use crate::query::external::Extent;
use crate::query::{Text, Value};

/// Of what is at `path` within `node`.
pub fn extent(node: &Node, path: &[Text], group: &RowGroupMetaData) -> Extent {
    match path {
        [] if node.children.is_empty() && node.meaning == Meaning::Plain => {
            of_column(node, group).unwrap_or(Extent::Unknown)
        }
        [name, rest @ ..] if node.is_struct() => {
            node.child(name).map_or(Extent::Nothing, |child| extent(child, rest, group))
        }
        _ => Extent::Unknown,
    }
}

fn of_column(node: &Node, group: &RowGroupMetaData) -> Option<Extent> {
    let statistics = group.columns().get(node.leaves.start)?.statistics()?;
    if statistics.null_count_opt() == u64::try_from(group.num_rows()).ok() {
        return Some(Extent::Nothing);
    }
    // Old writers compared all bytes and numbers as signed.
    let is_old = statistics.is_min_max_deprecated();
    let kind = node.field.data_type();
    match (statistics, kind) {
        (Statistics::Boolean(it), _) => between(it, |&value| Some(value.into())),
        (Statistics::Int32(it), _) if kind.is_signed_integer() => between(it, |&value| Some(value.into())),
        (Statistics::Int64(it), DataType::Int64) => between(it, |&value| Some(value.into())),
        (Statistics::Int32(it), _) if kind.is_unsigned_integer() && !is_old => {
            between(it, |&it| Some((it as u32).into()))
        }
        (Statistics::Int64(it), DataType::UInt64) if !is_old => {
            between(it, |&value| Some((value as u64).into()))
        }
        (Statistics::Float(it), _) => between(it, |&value| Some(scalars::float(scalars::single(value)))),
        (Statistics::Double(it), _) => between(it, |&value| Some(scalars::float(value))),
        (Statistics::Int32(it), &DataType::Decimal128(_, scale)) => {
            between(it, |it| Some(scalars::decimal(it, scale)))
        }
        (Statistics::Int64(it), &DataType::Decimal128(_, scale)) => {
            between(it, |it| Some(scalars::decimal(it, scale)))
        }
        (Statistics::FixedLenByteArray(it), &DataType::Decimal128(_, scale)) if !is_old => {
            between(it, |bytes| Some(scalars::decimal(signed(bytes.data())?, scale)))
        }
        (Statistics::Int32(it), DataType::Date32) => {
            between(it, |&days| Some(scalars::day(days)).filter(|day| day.as_str().is_some()))
        }
        (Statistics::Int64(it), &DataType::Timestamp(unit, _)) => {
            let second = |count: &i64| count.div_euclid(scalars::per_second(unit));
            Some(Extent::Seconds(second(it.min_opt()?), second(it.max_opt()?)))
        }
        (Statistics::ByteArray(it), DataType::Utf8) if !is_old => {
            between(it, |text| text.as_utf8().ok().map(Value::from))
        }
        _ => None,
    }
}

/// Some writers let a NaN into the statistics, which then say nothing.
fn between<T>(statistics: &ValueStatistics<T>, value: impl Fn(&T) -> Option<Value>) -> Option<Extent> {
    let [first, last] =
        [statistics.min_opt(), statistics.max_opt()].map(|end| value(end?).filter(Value::is_valued));
    first.zip(last).filter(|(first, last)| first <= last).map(|(first, last)| Extent::Between(first, last))
}

/// A big-endian number in two's complement.
fn signed(bytes: &[u8]) -> Option<i128> {
    let mut all = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 16];
    all[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(all))
}
