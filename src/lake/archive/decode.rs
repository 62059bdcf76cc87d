//! Gives a file's readings back, byte for byte.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType, TimestampMillisecondType};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use foldhash::HashMap;
use jiff::Timestamp;
use settee_storage::push_string;

use super::columns::{DEVICE, FORM, HOUR, Kind, NANOS, TIME};
use super::files::{FOOTER_KEY, FOOTER_VERSION, Footer};
use super::form::{self, Mark, unescaped};
use super::readings::Readings;
use crate::lake::{Entry, Error, Location, ParquetFile, Result};
use crate::series::hours;

/// One of the archive's files, with its footer read.
pub struct Stored {
    file: ParquetFile,
    url: String,
    pub footer: Footer,
}

impl Stored {
    pub fn open(location: &Location, entry: &Entry) -> Result<Self> {
        let (file, url) = (ParquetFile::open(location, entry)?, location.url_of(&entry.path));
        match file.note(FOOTER_KEY).and_then(|note| serde_json::from_str::<Footer>(note).ok()) {
            Some(footer) if footer.version == FOOTER_VERSION => Ok(Self { file, url, footer }),
            _ => Err(Error::content(url, "it is not an archive file that this release of Settee wrote")),
        }
    }

    pub fn rows(&self) -> u64 {
        self.file.metadata().file_metadata().num_rows() as u64
    }

    /// Calls `each` with the device, hour and readings of every bucket. If `devices` are given, in order, only theirs.
    pub fn buckets<E: From<Error>>(
        &self,
        devices: Option<&[String]>,
        mut each: impl FnMut(&str, i64, &Readings) -> Result<(), E>,
    ) -> Result<(), E> {
        let malformed = || Error::content(&self.url, "it is damaged: its columns do not make up readings");
        let has_any = |least: &[u8], most: &[u8]| {
            devices.is_none_or(|devices| {
                let first = devices.partition_point(|device| device.as_bytes() < least);
                devices.get(first).is_some_and(|device| device.as_bytes() <= most)
            })
        };
        let (mut bucket, mut readings) = ((String::new(), 0), Readings::default());
        for (number, group) in self.file.metadata().row_groups().iter().enumerate() {
            let statistics = group.columns().first().and_then(|devices| devices.statistics());
            let ends = statistics.and_then(|it| it.min_bytes_opt().zip(it.max_bytes_opt()));
            if ends.is_some_and(|(least, most)| !has_any(least, most)) {
                continue;
            }
            for batch in self.file.batches(number, None)? {
                let batch = batch?;
                let mut rows = Batch::new(&batch, &self.footer).ok_or_else(malformed)?;
                for row in 0..batch.num_rows() {
                    let device = rows.devices.value(row);
                    if !has_any(device.as_bytes(), device.as_bytes()) {
                        continue;
                    }
                    let time = rows.time(row).ok_or_else(malformed)?;
                    let stray = rows.strays.filter(|strays| strays.is_valid(row));
                    let hour = stray.map_or_else(|| hours::hour_of(time), |strays| strays.value(row));
                    if (&*bucket.0, bucket.1) != (device, hour) {
                        if !readings.is_empty() {
                            each(&bucket.0, bucket.1, &readings)?;
                            readings.clear();
                        }
                        device.clone_into(&mut bucket.0);
                        bucket.1 = hour;
                    }
                    readings.push_with(time, |out| rows.write(row, time, out)).ok_or_else(malformed)?;
                }
            }
        }
        if readings.is_empty() { Ok(()) } else { each(&bucket.0, bucket.1, &readings) }
    }
}

/// A mark, with its column.
#[derive(Clone, Copy)]
enum Source<'a> {
    Device,
    Time(u8),
    Number(&'a Float64Array, u8),
    Text(&'a StringArray),
    Boolean(&'a BooleanArray),
    Json(&'a StringArray),
}

/// A form's marks, each with the text before it; and the text after the last.
type Recipe<'a> = (Vec<(&'a str, Source<'a>)>, &'a str);

struct Batch<'a> {
    devices: &'a StringArray,
    times: &'a [i64],
    units_per_second: i64,
    nanos: Option<&'a Int64Array>,
    strays: Option<&'a Int64Array>,
    forms: &'a StringArray,
    fields: Vec<((&'a str, Kind), &'a ArrayRef)>,
    recipes: HashMap<&'a str, Recipe<'a>>,
}

impl<'a> Batch<'a> {
    fn new(batch: &'a RecordBatch, footer: &'a Footer) -> Option<Self> {
        let column = |name: &str| batch.column_by_name(name);
        let integers = |name| column(name).and_then(|column| column.as_primitive_opt::<Int64Type>());
        let (times, units_per_second) = match column(TIME)?.as_primitive_opt::<TimestampMillisecondType>() {
            Some(millis) => (&millis.values()[..], 1_000),
            None => (&column(TIME)?.as_primitive_opt::<TimestampMicrosecondType>()?.values()[..], 1_000_000),
        };
        let fields =
            footer.columns.iter().map(|it| Some(((&*it.field.name, it.field.kind), column(&it.name)?)));
        Some(Self {
            devices: column(DEVICE)?.as_string_opt()?,
            times,
            units_per_second,
            nanos: integers(NANOS),
            strays: integers(HOUR),
            forms: column(FORM)?.as_string_opt()?,
            fields: fields.collect::<Option<_>>()?,
            recipes: HashMap::default(),
        })
    }

    fn time(&self, row: usize) -> Option<Timestamp> {
        let (time, unit) = (self.times[row], self.units_per_second);
        let more = self.nanos.map_or(0, |nanos| nanos.value(row));
        let nanos = (time.rem_euclid(unit) * (1_000_000_000 / unit)).checked_add(more)?;
        Timestamp::new(time.div_euclid(unit), nanos.try_into().ok()?).ok()
    }

    fn recipe(&self, form: &'a str) -> Option<Recipe<'a>> {
        let (pieces, end) = form::pieces(form)?;
        let source = |piece: form::Piece<'a>| {
            let column = || {
                let (name, kind) = (unescaped(piece.name.as_bytes())?, piece.mark.kind()?);
                self.fields.iter().find(|(field, _)| *field == (&*name, kind)).map(|(_, column)| *column)
            };
            let source = match piece.mark {
                Mark::Device => Source::Device,
                Mark::Time(places) => Source::Time(places),
                Mark::Number(places) => Source::Number(column()?.as_primitive_opt::<Float64Type>()?, places),
                Mark::Text => Source::Text(column()?.as_string_opt()?),
                Mark::Boolean => Source::Boolean(column()?.as_boolean_opt()?),
                Mark::Json => Source::Json(column()?.as_string_opt()?),
            };
            Some((piece.before, source))
        };
        Some((pieces.into_iter().map(source).collect::<Option<_>>()?, end))
    }

    fn write(&mut self, row: usize, time: Timestamp, out: &mut Vec<u8>) -> Option<()> {
        let form = self.forms.value(row);
        let (sources, end) = match self.recipes.get(form) {
            Some(recipe) => recipe,
            None => {
                let recipe = self.recipe(form)?;
                &*self.recipes.entry(form).or_insert(recipe)
            }
        };
        for &(before, source) in sources {
            out.extend_from_slice(before.as_bytes());
            match source {
                Source::Device => push_string(out, self.devices.value(row)),
                Source::Time(places) => form::write_time(time, places, out),
                Source::Number(column, places) if column.is_valid(row) => {
                    form::write_number(column.value(row), places, out)
                }
                Source::Text(column) if column.is_valid(row) => push_string(out, column.value(row)),
                Source::Boolean(column) if column.is_valid(row) => {
                    out.extend_from_slice(if column.value(row) { b"true" } else { b"false" })
                }
                Source::Json(column) if column.is_valid(row) => {
                    out.extend_from_slice(column.value(row).as_bytes())
                }
                _ => return None,
            }
        }
        out.extend_from_slice(end.as_bytes());
        Some(())
    }
}
