//! The rows that have the greatest or least value of their class.

use settee_storage::columns::Level;

use super::Worker;
use super::batch::Batch;
use super::column::{to_u64, with_codes};
use super::rows::{self, Rows, Span};
use crate::Result;
use crate::plan::pipeline::{Best, NodeId};

impl Batch<'_> {
    /// Among rows that are alike in `keys`, keeps at least those that are best in one of some ways.
    pub fn keep_best(&mut self, keys: &[NodeId], bests: &[Best], worker: &mut Worker) -> Result<()> {
        let level = self.pipeline.level();
        if self.documents.is_empty() {
            return Ok(());
        }
        let (classes, mut kept) = (self.classes(level, keys, true, worker)?.0, Vec::new());
        for &best in bests {
            match self.best_rows(level, best, &classes.spans, classes.examples.len(), worker)? {
                Some(spans) => kept.extend(spans),
                None => return Ok(()),
            }
        }
        kept.sort_unstable_by_key(|span| span.start);
        self.keep(level, rows_of(&kept));
        Ok(())
    }

    /// Each as a span of one row. MISSING ties with NULL. None if the column is not ordered.
    pub fn best_rows(
        &mut self,
        level: Level,
        Best { node, is_most }: Best,
        spans: &[Span],
        classes: usize,
        worker: &mut Worker,
    ) -> Result<Option<Vec<Span>>> {
        let column = self.column_at(level, node, worker)?;
        if !column.domain.is_ordered {
            return Ok(None);
        }
        let (unvalued, flip) =
            (column.domain.first_valued().saturating_sub(1), if is_most { 0 } else { u64::MAX });
        let (mut best, mut found) = (vec![0; classes], Vec::new());
        with_codes!(column, |codes| {
            let ranks =
                |span: &Span| codes[span.range()].iter().map(|&code| to_u64(code).max(unvalued) ^ flip);
            for span in spans {
                best[span.class as usize] = ranks(span).fold(best[span.class as usize], u64::max);
            }
            for span in spans {
                let rows =
                    (span.start..).zip(ranks(span)).filter(|(_, rank)| *rank == best[span.class as usize]);
                found.extend(rows.map(|(row, _)| Span { start: row, end: row + 1, class: span.class }));
            }
        });
        Ok(Some(found))
    }
}

/// The spans are in order.
pub(super) fn rows_of(spans: &[Span]) -> Rows {
    rows::collect(spans.iter().map(|span| span.start..span.end))
}
