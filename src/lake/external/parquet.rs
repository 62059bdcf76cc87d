//! A Parquet file as pieces: one for each row group that may matter.

use std::sync::Arc;

use super::SomePieces;
use super::threads::lazily;
use crate::lake::ParquetFile;
use crate::lake::read::{Columns, Source};
use crate::query::external::{Chunk, Counted, Filter, Piece, Tally, Vector, Wanted};
use crate::query::{self, Object, Text};

pub fn pieces(source: Source, given: Object, wanted: &Wanted, filter: &Filter) -> query::Result<SomePieces> {
    let chunks = Chunks { name: source.url().into(), given, tally: source.reading.tally.clone() };
    let file = ParquetFile::open_with(&source.location, &source.entry, source.reading)?;
    let groups = file.row_groups(filter, &chunks.given);
    Ok(chunks.of_groups(file, groups, wanted.clone()))
}

/// Makes one file's chunks.
#[derive(Clone)]
pub struct Chunks {
    pub name: Text,
    /// Fields that every row has, in place of any of its own.
    pub given: Object,
    pub tally: Arc<Tally>,
}

impl Chunks {
    pub fn of(&self, (count, mut fields): Columns) -> Chunk {
        self.tally.add(Counted::RowsRead, count);
        fields.extend(self.given.iter().map(|(name, value)| (name.clone(), Vector::same(value.clone()))));
        Chunk { count, rows: Vector::record(fields), file: self.name.clone() }
    }

    pub fn of_groups(self, file: ParquetFile, groups: Vec<usize>, wanted: Wanted) -> SomePieces {
        self.pieces(&file.clone(), groups, move |chunks, group| {
            let (file, wanted) = (file.clone(), wanted.clone());
            lazily(move || Ok(file.columns(group, &wanted)?.map(move |columns| Ok(chunks.of(columns?)))))
        })
    }

    /// The `piece` of each of the groups, counted as it is taken.
    pub fn pieces(
        self,
        file: &ParquetFile,
        groups: Vec<usize>,
        piece: impl Fn(Self, usize) -> Piece + Send + 'static,
    ) -> SomePieces {
        self.tally.add(Counted::RowGroupsSkipped, file.metadata().num_row_groups() - groups.len());
        self.tally.add(Counted::FilesSkipped, groups.is_empty().into());
        Box::new(groups.into_iter().enumerate().map(move |(taken, group)| {
            self.tally.add(Counted::FilesRead, (taken == 0).into());
            self.tally.add(Counted::RowGroupsRead, 1);
            Ok(piece(self.clone(), group))
        }))
    }
}
