//! Columns of documents that are made from their elements' columns.

use settee_storage::columns::Level;

use super::batch::Batch;
use super::column::{Codes, Column, Domain};
use super::{Worker, rows};
use crate::plan::pipeline::NodeId;
use crate::{Array, Result, Value};

impl Batch<'_> {
    /// Each document's element at an index, which if negative counts from the end.
    pub fn pick(&mut self, node: NodeId, index: i64, worker: &mut Worker) -> Result<Column> {
        let input = self.column(node, worker)?;
        let mut domain = Domain::clone(&input.domain);
        let shift = u64::from(domain.low.first().is_none_or(|first| !first.is_missing()));
        domain.low.splice(..0, (0..shift).map(|_| Value::Missing));
        let code = |ends: &[u32]| {
            let element = index.saturating_add(ends[usize::from(index < 0)].into());
            if (ends[0].into()..ends[1].into()).contains(&element) {
                input.code(element as u32) + shift
            } else {
                0
            }
        };
        Ok(Column::new(
            Codes::collect(domain.len(), self.outline.element_starts.windows(2).map(code)),
            domain,
        ))
    }

    /// For each document, an array of the values of its elements that meet some conditions. As `[*]` does if `is_star`.
    pub fn gather(
        &mut self,
        node: NodeId,
        conditions: &[NodeId],
        is_star: bool,
        worker: &mut Worker,
    ) -> Result<Column> {
        let (input, elements) = self.on_all_elements(conditions, worker, |batch, worker| {
            Ok((batch.column_at(Level::Elements, node, worker)?, batch.rows(Level::Elements)))
        })?;
        let (starts, mut elements) = (&self.outline.element_starts, rows::each(&elements).peekable());
        let (mut codes, mut arrays) = (vec![0; self.outline.rows(Level::Documents)], Vec::new());
        for document in rows::each(&self.documents).map(|document| document as usize) {
            let mut array = Array::with_capacity((starts[document + 1] - starts[document]) as usize);
            while let Some(element) = elements.next_if(|&element| element < starts[document + 1]) {
                match input.value(element).into_owned() {
                    Value::Missing if !is_star => {}
                    value => array.push(value),
                }
            }
            codes[document] = arrays.len() as u32;
            arrays.push(if is_star && array.iter().all(Value::is_missing) {
                Value::Missing
            } else {
                array.into()
            });
        }
        Ok(Column::new(Codes::U32(codes), Domain::listed(arrays)))
    }
}
