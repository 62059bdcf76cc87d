//! Reading a collection's documents into the frame.

use std::ops::Bound;

use settee_storage::{Collection, KeyRange};

use super::{Flow, MORE, Next, Runner, go_on};
use crate::context::path_of;
use crate::counters::Count;
use crate::document::{Document, id};
use crate::functions::operators;
use crate::plan::{Access, Expr, Join, KeyBound, Reads, Scan};
use crate::value::Needs;
use crate::{Privilege, Result, Value};

impl<'a> Runner<'a> {
    /// Calls `next` for each document that meets `conditions`.
    pub(super) fn scan(&mut self, join: &Join, scan: &Scan, conditions: &[Expr], next: Next<'_, 'a>) -> Flow {
        let (snapshot, collection) = (&self.context.snapshot, &scan.collection);
        let sees_system_xattrs = self.context.allows(Privilege::SystemXattrs, &path_of(&scan.name));
        let mut visit = |runner: &mut Self, document: Document| {
            runner.visit(join, scan, conditions, document, sees_system_xattrs, next)
        };
        let ranges = match &scan.access {
            Access::Index(plan) => return self.index_scan(join, scan, plan, conditions, next),
            access @ (Access::Range(_) | Access::Ranges(_)) => self.key_ranges(access)?,
            access => {
                for key in self.listed_keys(access)?.iter().filter_map(Value::as_str) {
                    self.tick()?;
                    snapshot.catalog().check_key_is_local(collection.id(), key.as_bytes())?;
                    if let Some(version) = self.context.version(collection, key.as_bytes())? {
                        go_on!(visit(self, version.document()));
                    }
                }
                return MORE;
            }
        };
        for range in &ranges {
            let (opened, skipped) = snapshot.segments_for(collection, range)?;
            self.context.counters.add(Count::SegmentsRead, opened);
            self.context.counters.add(Count::SegmentsSkipped, skipped);
        }
        let only_id = Needs::ALL.in_field("id".into());
        if self.context.staged.is_some()
            || scan.reads.body.is_some()
            || scan.reads.meta.as_ref().is_some_and(|needs| *needs != only_id)
        {
            return self.documents(collection, ranges, &mut visit);
        }
        for range in ranges {
            let mut keys = snapshot.keys(collection, range)?;
            while let Some(key) = keys.next_key()? {
                self.tick()?;
                if let Some(slot) = join.meta.filter(|_| scan.reads.meta.is_some()) {
                    self.frame.slots[slot] = Value::object([("id", id(key))]);
                }
                if self.all_hold(conditions)? {
                    go_on!(next(self));
                }
            }
        }
        MORE
    }

    /// Calls `visit` for each document in `ranges`, and for each that the statement's transaction has written.
    pub(super) fn documents(
        &mut self,
        collection: &Collection,
        ranges: Vec<KeyRange>,
        visit: &mut impl FnMut(&mut Self, Document) -> Flow,
    ) -> Flow {
        let overlay =
            self.context.staged.map_or(Ok(None), |staging| staging.overlay(self.context, collection))?;
        let staged = overlay.as_deref();
        for range in ranges {
            let (mut items, mut slot) = (self.context.snapshot.scan(collection, range)?, None);
            while let Some(item) = items.next_into(&mut slot).map(|()| slot.as_ref())? {
                if staged.is_none_or(|staged| !staged.contains_key(item.key())) {
                    go_on!(visit(self, Document::stored(item.key(), item.value(), item.meta())));
                }
            }
        }
        // The conditions that gave the ranges are still tested, so these need not be within them.
        for version in staged.into_iter().flat_map(|staged| staged.values()).flatten() {
            go_on!(visit(self, version.document()));
        }
        MORE
    }

    /// Calls `next` with a document in the frame, if it meets `conditions`.
    pub(super) fn visit(
        &mut self,
        join: &Join,
        scan: &Scan,
        conditions: &[Expr],
        document: Document,
        sees_system_xattrs: bool,
        next: Next<'_, 'a>,
    ) -> Flow {
        self.tick()?;
        self.context.counters.add(Count::DocumentsExamined, 1);
        self.load(join, scan.first_reads.as_ref().unwrap_or(&scan.reads), document, sees_system_xattrs)?;
        if !self.all_hold(conditions)? {
            return MORE;
        }
        if scan.first_reads.is_some() {
            self.load(join, &scan.reads, document, sees_system_xattrs)?;
        }
        next(self)
    }

    pub fn load(
        &mut self,
        join: &Join,
        reads: &Reads,
        document: Document,
        sees_system_xattrs: bool,
    ) -> Result<()> {
        if let Some(needs) = &reads.body {
            self.frame.slots[join.slot] = document.body(needs)?;
        }
        if let (Some(slot), Some(needs)) = (join.meta, &reads.meta) {
            self.frame.slots[slot] = document.meta(needs, sees_system_xattrs);
        }
        Ok(())
    }

    fn listed_keys(&mut self, access: &Access) -> Result<Vec<Value>> {
        Ok(match access {
            Access::Keys(keys) => one_or_many(self.evaluate(keys)?),
            Access::KeySet(lists) => {
                let mut keys: Vec<_> = self.evaluate_all(lists)?.into_iter().flat_map(one_or_many).collect();
                keys.sort_unstable();
                keys.dedup();
                keys
            }
            _ => Vec::new(),
        })
    }

    /// In order, and apart.
    pub fn key_ranges(&mut self, access: &Access) -> Result<Vec<KeyRange>> {
        let all = match access {
            Access::Range(bounds) => std::slice::from_ref(bounds),
            Access::Ranges(all) => all,
            _ => &[],
        };
        let mut ranges = all.iter().map(|bounds| self.key_range(bounds)).collect::<Result<Vec<_>>>()?;
        ranges.retain(|(first, last)| last.as_ref().is_none_or(|last| first <= last));
        ranges.sort_unstable();
        ranges.dedup_by(|(first, last), (_, so_far)| {
            let overlaps = so_far.as_ref().is_none_or(|so_far| *first <= *so_far);
            if overlaps {
                *so_far = so_far.take().zip(last.take()).map(|(a, b)| a.max(b));
            }
            overlaps
        });
        let range = |(first, last): (_, Option<_>)| {
            KeyRange::new::<Vec<u8>>((Bound::Included(first), last.map_or(Bound::Unbounded, Bound::Included)))
        };
        Ok(ranges.into_iter().map(range).collect())
    }

    /// The first key, and any last one.
    fn key_range(&mut self, bounds: &[(KeyBound, Expr)]) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        let (mut start, mut end) = (Vec::new(), None::<Vec<u8>>);
        for (bound, expr) in bounds {
            let Value::String(text) = self.evaluate(expr)? else { continue };
            let (low, high) = match bound {
                KeyBound::AtLeast => (text.as_bytes().to_vec(), None),
                KeyBound::AtMost => (Vec::new(), Some(text.as_bytes().to_vec())),
                KeyBound::Like => {
                    let prefix = operators::like_prefix(&text, '\\').into_bytes();
                    // No text has this byte, so it comes after every key with the prefix.
                    (prefix.clone(), Some([&prefix[..], &[u8::MAX]].concat()).filter(|_| !prefix.is_empty()))
                }
            };
            start = start.max(low);
            end = end.into_iter().chain(high).min();
        }
        Ok((start, end))
    }
}

pub(super) fn one_or_many(value: Value) -> Vec<Value> {
    match value {
        Value::Missing => Vec::new(),
        Value::Array(values) => values.to_vec(),
        value => vec![value],
    }
}
