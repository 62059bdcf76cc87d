//! A table as a Parquet file.

use parquet::basic::{LogicalType, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{KeyValue, SortingColumn};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::columns::{DEVICE, FORM, HOUR, Kind, NANOS, TIME};
use super::files::{FOOTER_KEY, Footer};
use super::table::{Head, Table};
use crate::lake::write::{Cells, Encoder, MAX_ROWS, MAX_TEXT_BYTES, column, schema};
use crate::series::hours;

const TEXT: (Physical, Option<LogicalType>) = (Physical::BYTE_ARRAY, Some(LogicalType::String));
const INTEGER: (Physical, Option<LogicalType>) = (Physical::INT64, None);
/// The device's and the time's come before the fields'.
const LEADING_COLUMNS: usize = 2;

/// The footer's columns are those of the table's fields.
pub fn encode(mut table: Table, footer: &Footer) -> Result<Vec<u8>> {
    table.sort();
    let has_fraction = |unit: i32| table.heads.iter().any(|head| head.time.subsec_nanosecond() % unit != 0);
    let has_micros = has_fraction(1_000_000);
    let has_nanos = has_micros && has_fraction(1_000);
    let is_stray = |head: &Head| hours::hour_of(head.time) != i64::from(head.bucket.hour);
    let has_strays = table.heads.iter().any(is_stray);

    let (unit, nanos_per_unit) =
        if has_micros { (TimeUnit::MICROS, 1_000) } else { (TimeUnit::MILLIS, 1_000_000) };
    let time = (Physical::INT64, Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: true, unit }));
    let mut columns = vec![(DEVICE, TEXT), (TIME, time)];
    columns.extend(footer.columns.iter().map(|column| (&*column.name, parquet_type(column.field.kind))));
    let mut add = |name, kind| {
        columns.push((name, kind));
        columns.len() - 1
    };
    let forms = add(FORM, TEXT);
    let (nanos, strays) = (has_nanos.then(|| add(NANOS, INTEGER)), has_strays.then(|| add(HOUR, INTEGER)));

    let ascending = |column_idx| SortingColumn { column_idx, descending: false, nulls_first: false };
    let footer = serde_json::to_string(footer).map_err(|cause| ParquetError::External(cause.into()))?;
    let properties = WriterProperties::builder()
        .set_sorting_columns(Some((0..if has_strays { 1 } else { 2 }).map(ascending).collect()))
        .set_key_value_metadata(Some(vec![KeyValue::new(FOOTER_KEY.into(), footer)]))
        .build();
    let mut cells = vec![Cells::default(); columns.len()];
    let schema = schema(columns.into_iter().map(|(name, kind)| column(name, kind)))?;
    let mut file = SerializedFileWriter::new(Vec::new(), schema, properties.into())?;
    let (descriptions, mut encoder) = (file.schema_descr().columns().to_vec(), Encoder::new()?);

    for heads in row_groups(&table.heads) {
        cells.iter_mut().for_each(|cells| cells.start(heads.len()));
        for (row, head) in heads.iter().enumerate() {
            let fraction = i64::from(head.time.subsec_nanosecond());
            let (units, rest) = (fraction.div_euclid(nanos_per_unit), fraction.rem_euclid(nanos_per_unit));
            cells[0].set(row, head.bucket.device.into());
            cells[1].set(row, (head.time.as_second() * (1_000_000_000 / nanos_per_unit) + units) as u64);
            let fields = &table.form_fields[head.form as usize];
            for (&field, &cell) in fields.iter().zip(&table.cells[head.first_cell..]) {
                cells[LEADING_COLUMNS + field as usize].set(row, cell);
            }
            cells[forms].set(row, head.form.into());
            if let Some(nanos) = nanos {
                cells[nanos].set(row, rest as u64);
            }
            if let Some(strays) = strays.filter(|_| is_stray(head)) {
                cells[strays].set(row, i64::from(head.bucket.hour) as u64);
            }
        }
        let mut group = file.next_row_group()?;
        for (at, (description, cells)) in descriptions.iter().zip(&cells).enumerate() {
            let texts = match at {
                0 => &table.devices,
                _ if at == forms => &table.forms,
                _ => &table.texts,
            };
            let (bytes, chunk) = encoder.chunk(description.clone(), cells, heads.len(), texts)?;
            group.append_column(&bytes, chunk)?;
        }
        group.close()?;
    }
    file.into_inner()
}

fn parquet_type(kind: Kind) -> (Physical, Option<LogicalType>) {
    match kind {
        Kind::Number => (Physical::DOUBLE, None),
        Kind::Text => TEXT,
        Kind::Boolean => (Physical::BOOLEAN, None),
        Kind::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
    }
}

/// Of even size, unless they have much text.
fn row_groups(mut heads: &[Head]) -> impl Iterator<Item = &[Head]> {
    std::iter::from_fn(move || {
        let rows = heads.len().div_ceil(heads.len().div_ceil(MAX_ROWS).max(1));
        let mut text_bytes = 0;
        let has_room = |head: &&Head| {
            let before = text_bytes;
            text_bytes += head.text_bytes as usize;
            before < MAX_TEXT_BYTES
        };
        let rows = heads[..rows].iter().take_while(has_room).count();
        heads.split_off(..rows).filter(|group| !group.is_empty())
    })
}
