//! Joins the versions that several segments have of one key.

use std::ops::Bound;
use std::sync::Arc;

use super::merge::Merge;
use crate::Result;
use crate::row::Row;
use crate::rules::Rules;
use crate::segment::{Segment, SegmentCursor, SegmentWriter};
use crate::version::{Assembly, Form, Head, RowSink};

impl Merge<SegmentCursor> {
    /// A partition's segments as one. The cursors are in the opposite order, newest first.
    pub fn of(segments: &[Arc<Segment>]) -> Result<Self> {
        let first = |segment| {
            SegmentCursor::from(segment, Bound::Unbounded)?.ok_or_else(|| segment.damage("it is empty"))
        };
        segments.iter().rev().map(first).collect::<Result<_>>().map(Self::new)
    }

    /// Gives the current key's versions, newest first, down to one that is whole.
    #[inline]
    pub fn heads(&mut self, heads: &mut Vec<Head>) -> Result<()> {
        heads.clear();
        for &cursor in &self.current {
            heads.push(self.cursors[cursor].head()?);
            if heads.last().is_some_and(|head| !head.form.needs_base()) {
                break;
            }
        }
        Ok(())
    }

    /// Writes one version with the effect of `heads`, which [`Self::heads`] gave.
    pub fn write_joined(
        &mut self,
        key: &[u8],
        heads: &[Head],
        rules: &Rules,
        writer: &mut SegmentWriter<'_, '_>,
    ) -> Result<()> {
        let (newest, oldest) = (&heads[0], &heads[heads.len() - 1]);
        let joined = Head { meta: newest.meta.clone(), form: oldest.form, base: oldest.base };
        let cursors = &self.current[..heads.len()];
        if join_as_rows(heads, rules) {
            writer.begin(key, &joined)?;
            self.cursors[cursors[heads.len() - 1]].visit(writer)?;
            let mut later = cursors.iter().rev().skip(1);
            return later.try_for_each(|&cursor| self.cursors[cursor].visit(&mut OnlyElements(writer)));
        }
        let mut assembly = Assembly::default();
        let segment = self.cursors[cursors[0]].segment().clone();
        let broken =
            || segment.damage(format!("the changes to \"{}\" do not fit their base", key.escape_ascii()));
        for (head, &cursor) in heads.iter().zip(cursors) {
            let text = self.cursors[cursor].text(head)?;
            if !head.form.needs_base() {
                let value = assembly.finish(&head.meta, text, rules).ok_or_else(broken)?;
                return writer.add_text(key, Head { form: Form::Whole, ..joined }, &value);
            }
            assembly.add_change(head, text, rules).ok_or_else(broken)?;
        }
        let mut delta = Vec::new();
        assembly.into_delta().ok_or_else(broken)?.encode(&mut delta);
        writer.add_text(key, Head { form: Form::Patch, ..joined }, &delta)
    }
}

/// Whether each version only adds elements to the one after it, so that none need be printed.
pub(crate) fn join_as_rows(heads: &[Head], rules: &Rules) -> bool {
    heads.array_windows().all(|[newer, older]| {
        newer.form == Form::Fragment
            && matches!(older.form, Form::Array | Form::Fragment)
            && rules.is_base(newer.base, &older.meta)
            && newer.meta.traits.tail() == older.meta.traits.tail()
    })
}

struct OnlyElements<'a, S>(&'a mut S);

impl<S: RowSink> RowSink for OnlyElements<'_, S> {
    fn envelope(&mut self, _: Row<'_>) {}

    fn element(&mut self, row: Row<'_>) {
        self.0.element(row);
    }
}
