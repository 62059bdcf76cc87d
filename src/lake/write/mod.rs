//! Writing Parquet, for the archive and for `COPY`.

mod chunk;
mod rows;

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

pub(super) use self::chunk::{Cells, Encoder, MAX_ROWS};
pub use self::rows::ParquetWriter;

pub(super) const ZSTD_LEVEL: i32 = 3;
/// A row group with about this much text takes no more rows.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 20;

/// A column that may hold nulls.
pub(super) fn column(name: &str, (physical, logical): (Physical, Option<LogicalType>)) -> Result<Type> {
    Type::primitive_type_builder(name, physical)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(logical)
        .build()
}

pub(super) fn schema(columns: impl Iterator<Item = Result<Type>>) -> Result<TypePtr> {
    let columns = columns.map(|column| column.map(Arc::new)).collect::<Result<_>>()?;
    Type::group_type_builder("schema").with_fields(columns).build().map(Arc::new)
}
