//! A Parquet file's rows as JSON values, leaving out the row groups and columns that are not needed.

use super::values::Converter;
use super::{ParquetFile, damaged, statistics};
use crate::lake::Result;
use crate::query::external::{Extent, Filter, Vector, Wanted};
use crate::query::{Object, Text};

/// Some rows, as their number and their top-level fields in the file's order.
pub type Columns = (usize, Vec<(Text, Vector)>);

impl ParquetFile {
    /// The row groups whose statistics let a row pass `filter`. Every row also has the `given` fields.
    pub fn row_groups(&self, filter: &Filter, given: &Object) -> Vec<usize> {
        let may_match = |group: &parquet::file::metadata::RowGroupMetaData| {
            let extent = |path: &[Text]| match path.first() {
                Some(name) if given.get(name).is_some() => Extent::Unknown,
                _ => statistics::extent(&self.0.root, path, group),
            };
            group.num_rows() > 0 && filter.may_match(&extent)
        };
        (0..)
            .zip(self.metadata().row_groups())
            .filter(|(_, group)| may_match(group))
            .map(|(number, _)| number)
            .collect()
    }

    /// What is wanted of a row group's rows.
    pub fn columns(
        &self,
        group: usize,
        wanted: &Wanted,
    ) -> Result<impl Iterator<Item = Result<Columns>> + Send + use<>> {
        let mut leaves = Vec::new();
        self.0.root.add_leaves(wanted, &mut Vec::new(), &mut leaves);
        let (file, mut converter) = (self.clone(), Converter::default());
        Ok(self.read(&self.0.coded, group, &leaves)?.map(move |batch| {
            let batch = batch?;
            let fields =
                converter.batch(&batch, &file.0.root).map_err(|cause| damaged(&file.0.source, cause))?;
            Ok((batch.num_rows(), fields))
        }))
    }
}
