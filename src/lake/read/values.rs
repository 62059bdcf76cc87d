//! Arrow's arrays as the query engine's vectors.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, OffsetSizeTrait, RecordBatch};
use arrow_schema::{DataType, TimeUnit};

use super::scalars;
use super::schema::{Meaning, Node};
use crate::query::external::{Dictionary, Gaps, Vector};
use crate::query::{Object, Text, Value};

/// Why a column cannot be read.
type Result<T> = std::result::Result<T, String>;

/// Turns the arrays of one row group into vectors.
#[derive(Clone)]
pub(in crate::lake) struct Converter {
    /// What a top-level field has where its column is null.
    gap: Value,
    /// What ends a timestamp that the file does not say is in UTC.
    local_zone: &'static str,
    /// The last dictionary of each column that has one.
    dictionaries: Vec<(usize, ArrayRef, Dictionary)>,
}

impl Default for Converter {
    fn default() -> Self {
        Self { gap: Value::Null, local_zone: "Z", dictionaries: Vec::new() }
    }
}

impl Converter {
    /// Leaves nulls out, and gives a time that has no zone none, so that the user can say which it is in.
    pub fn for_readings() -> Self {
        Self { gap: Value::Missing, local_zone: "", dictionaries: Vec::new() }
    }

    /// The top-level fields of a batch, which may lack some of those of `root`.
    pub fn batch(&mut self, batch: &RecordBatch, root: &Node) -> Result<Vec<(Text, Vector)>> {
        let mut nodes = root.children.iter();
        let field = |(field, array): (&arrow_schema::FieldRef, _)| {
            let (name, gap) = (field.name(), self.gap.clone());
            let node =
                nodes.find(|node| node.name() == name).ok_or("its columns are not those of its schema")?;
            Ok((
                name.as_str().into(),
                self.vector(array, node, gap).map_err(|cause| format!("column {name}: {cause}"))?,
            ))
        };
        batch.schema_ref().fields().iter().zip(batch.columns()).map(field).collect()
    }

    fn vector(&mut self, array: &ArrayRef, node: &Node, gap: Value) -> Result<Vector> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let rows = nulls.map(|nulls| (!nulls.inner()).set_indices().map(|row| row as u32).collect());
        let gaps = Gaps { rows: rows.unwrap_or_default(), value: gap };
        if gaps.rows.len() == array.len() {
            return Ok(Vector::same(gaps.value));
        }
        match self.packed(array, node, &gaps)? {
            Some(vector) => Ok(vector),
            None => {
                let mut values = self.values(array, node, &gaps)?;
                gaps.rows.iter().for_each(|&row| values[row as usize] = gaps.value.clone());
                Ok(Vector::values(values))
            }
        }
    }

    /// The vector, if it needs no value for each row.
    fn packed(&mut self, array: &ArrayRef, node: &Node, gaps: &Gaps) -> Result<Option<Vector>> {
        Ok(match array.data_type() {
            DataType::Int8 => Vector::decimals(slice::<Int8Type>(array), 0, gaps),
            DataType::Int16 => Vector::decimals(slice::<Int16Type>(array), 0, gaps),
            DataType::Int32 => Vector::decimals(slice::<Int32Type>(array), 0, gaps),
            DataType::Int64 => Vector::decimals(slice::<Int64Type>(array), 0, gaps),
            DataType::UInt8 => Vector::decimals(slice::<UInt8Type>(array), 0, gaps),
            DataType::UInt16 => Vector::decimals(slice::<UInt16Type>(array), 0, gaps),
            DataType::UInt32 => Vector::decimals(slice::<UInt32Type>(array), 0, gaps),
            DataType::Float64 => Some(Vector::floats(slice::<Float64Type>(array), gaps)),
            DataType::Float32 => {
                let floats: Vec<_> =
                    slice::<Float32Type>(array).iter().map(|&it| scalars::single(it)).collect();
                Some(Vector::floats(&floats, gaps))
            }
            &DataType::Decimal128(_, scale @ 0..) => {
                let digits = slice::<Decimal128Type>(array).iter().map(|&digits| i64::try_from(digits).ok());
                digits
                    .collect::<Option<Vec<_>>>()
                    .and_then(|digits| Vector::decimals(&digits, scale as u32, gaps))
            }
            DataType::Timestamp(unit, zone) if zone.is_some() || self.local_zone == "Z" => {
                Vector::times(counts(array, *unit), scalars::per_second(*unit).ilog10() as u8, gaps)
            }
            DataType::Boolean => {
                let positions: Vec<_> = array.as_boolean().values().iter().map(i32::from).collect();
                let both = Dictionary::new(vec![false.into(), true.into()], gaps.value.clone());
                Some(Vector::coded(&positions, &both, gaps))
            }
            DataType::Date32 => {
                let days = slice::<Date32Type>(array);
                let (first, last) =
                    days.iter().fold((i32::MAX, i32::MIN), |(a, b), &day| (a.min(day), b.max(day)));
                (first.abs_diff(last) as usize <= days.len()).then(|| {
                    let all = Dictionary::new((first..=last).map(scalars::day).collect(), gaps.value.clone());
                    Vector::coded(&Vec::from_iter(days.iter().map(|day| day - first)), &all, gaps)
                })
            }
            DataType::Dictionary(..) if let Some(array) = array.as_dictionary_opt::<Int32Type>() => Some(
                Vector::coded(array.keys().values(), &self.dictionary(array.values(), node, gaps)?, gaps),
            ),
            DataType::Struct(_) if gaps.rows.is_empty() => Some(self.record(array, node)?),
            _ => None,
        })
    }

    fn dictionary(&mut self, values: &ArrayRef, node: &Node, gaps: &Gaps) -> Result<Dictionary> {
        let column = node.leaves.start;
        self.dictionaries
            .retain(|(other, last, _)| *other != column || last.to_data().ptr_eq(&values.to_data()));
        if let Some((.., known)) = self.dictionaries.iter().find(|(other, ..)| *other == column) {
            return Ok(known.clone());
        }
        let dictionary = Dictionary::new(self.values(values, node, &Gaps::default())?, gaps.value.clone());
        self.dictionaries.push((column, values.clone(), dictionary.clone()));
        Ok(dictionary)
    }

    fn record(&mut self, array: &ArrayRef, node: &Node) -> Result<Vector> {
        let array = array.as_struct();
        let field = |(field, column): (&arrow_schema::FieldRef, _)| {
            let child = node.child(field.name()).ok_or("its parts are not those of its schema")?;
            Ok((field.name().as_str().into(), self.vector(column, child, Value::Null)?))
        };
        array.fields().iter().zip(array.columns()).map(field).collect::<Result<_>>().map(Vector::record)
    }

    /// A value for each row, of which those for gaps mean nothing.
    fn values(&mut self, array: &ArrayRef, node: &Node, gaps: &Gaps) -> Result<Vec<Value>> {
        let text = |text: Option<&str>| match (text, node.meaning) {
            (Some(json), Meaning::Json) if !json.is_empty() => {
                Value::from_json(json).map_err(|it| it.to_string())
            }
            (text, _) => Ok(text.unwrap_or_default().into()),
        };
        let bytes = |bytes: Option<&[u8]>| match uuid::Uuid::from_slice(bytes.unwrap_or_default()) {
            Ok(id) if node.meaning == Meaning::Uuid => id.to_string().into(),
            _ => scalars::bytes(bytes.unwrap_or_default()),
        };
        let inner = || node.children.first().ok_or("its parts are not those of its schema");
        Ok(match array.data_type() {
            DataType::Utf8 => array.as_string::<i32>().iter().map(text).collect::<Result<_>>()?,
            DataType::LargeUtf8 => array.as_string::<i64>().iter().map(text).collect::<Result<_>>()?,
            DataType::Utf8View => array.as_string_view().iter().map(text).collect::<Result<_>>()?,
            DataType::Binary => array.as_binary::<i32>().iter().map(bytes).collect(),
            DataType::LargeBinary => array.as_binary::<i64>().iter().map(bytes).collect(),
            DataType::FixedSizeBinary(_) => array.as_fixed_size_binary().iter().map(bytes).collect(),
            DataType::Int64 => each::<Int64Type>(array, Value::from),
            DataType::UInt64 => each::<UInt64Type>(array, Value::from),
            DataType::Float16 => each::<Float16Type>(array, scalars::float),
            &DataType::Decimal128(_, scale) => {
                each::<Decimal128Type>(array, |it| scalars::decimal(it, scale))
            }
            &DataType::Decimal256(_, scale) => {
                each::<Decimal256Type>(array, |it| scalars::decimal(it, scale))
            }
            DataType::Date32 => each::<Date32Type>(array, scalars::day),
            &DataType::Time32(unit @ TimeUnit::Millisecond) => {
                each::<Time32MillisecondType>(array, |count| scalars::time_of_day(count.into(), unit))
            }
            &DataType::Time64(unit @ TimeUnit::Microsecond) => {
                each::<Time64MicrosecondType>(array, |count| scalars::time_of_day(count, unit))
            }
            &DataType::Time64(unit) => {
                each::<Time64NanosecondType>(array, |count| scalars::time_of_day(count, unit))
            }
            DataType::Timestamp(unit, zone) => {
                let zone = if zone.is_some() { "Z" } else { self.local_zone };
                counts(array, *unit).iter().map(|&count| scalars::timestamp(count, *unit, zone)).collect()
            }
            DataType::Struct(_) => {
                self.record(array, node).map(|it| (0..array.len()).map(|row| it.value(row)).collect())?
            }
            DataType::List(_) => self.lists::<i32>(array, inner()?)?,
            DataType::LargeList(_) => self.lists::<i64>(array, inner()?)?,
            DataType::Map(..) => self.maps(array, inner()?)?,
            DataType::RunEndEncoded(..) if let Some(runs) = array.as_run_opt::<Int32Type>() => {
                let values = self.vector(runs.values(), node, gaps.value.clone())?;
                (0..runs.len()).map(|row| values.value(runs.get_physical_index(row))).collect()
            }
            other => {
                return Err(format!(
                    "Settee cannot read the type {other}; name the other fields in place of *"
                ));
            }
        })
    }

    fn lists<Offset: OffsetSizeTrait>(&mut self, array: &ArrayRef, inner: &Node) -> Result<Vec<Value>> {
        let lists = array.as_list::<Offset>();
        let elements = self.vector(lists.values(), inner, Value::Null)?;
        let list =
            |ends: &[Offset]| (ends[0].as_usize()..ends[1].as_usize()).map(|at| elements.value(at)).collect();
        Ok(lists.value_offsets().windows(2).map(list).collect())
    }

    /// A key that is no string is named by its JSON.
    fn maps(&mut self, array: &ArrayRef, entries: &Node) -> Result<Vec<Value>> {
        let (maps, [of_keys, of_values]) = (array.as_map(), &entries.children[..]) else {
            return Err("a map has no values".into());
        };
        let keys = self.vector(maps.keys(), of_keys, Value::Null)?;
        let values = self.vector(maps.values(), of_values, Value::Null)?;
        let name =
            |key: Value| if let Value::String(name) = key { name } else { Text::from(key.to_string()) };
        let entry = |at: i32| (name(keys.value(at as usize)), values.value(at as usize));
        Ok(maps
            .value_offsets()
            .windows(2)
            .map(|ends| Object::from_iter((ends[0]..ends[1]).map(entry)).into())
            .collect())
    }
}

fn slice<T: ArrowPrimitiveType>(array: &ArrayRef) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

fn each<T: ArrowPrimitiveType>(array: &ArrayRef, value: impl Fn(T::Native) -> Value) -> Vec<Value> {
    slice::<T>(array).iter().copied().map(value).collect()
}

pub(super) fn counts(timestamps: &ArrayRef, unit: TimeUnit) -> &[i64] {
    match unit {
        TimeUnit::Second => slice::<TimestampSecondType>(timestamps),
        TimeUnit::Millisecond => slice::<TimestampMillisecondType>(timestamps),
        TimeUnit::Microsecond => slice::<TimestampMicrosecondType>(timestamps),
        TimeUnit::Nanosecond => slice::<TimestampNanosecondType>(timestamps),
    }
}
