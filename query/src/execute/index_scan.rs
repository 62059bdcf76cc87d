//! Reading a collection by way of its indexes.

use std::cell::Cell;

use ecow::EcoVec;
use foldhash::HashSet;
use settee_storage::KeyRange;

use super::{ENOUGH, Flow, MORE, Next, Runner, go_on};
use crate::budget::Reservation;
use crate::context::path_of;
use crate::counters::Count;
use crate::document::{Document, id};
use crate::index::{Entries, Entry, Index, Ranges};
use crate::plan::{Access, Block, Cover, Expr, IndexScan, Join, Lookup, Order, Scan, Source, Step};
use crate::value::sortable::{components, decode};
use crate::{Object, Privilege, Result, Value};

/// One run of an [`IndexScan`].
struct Run<'r, 'a> {
    join: &'r Join,
    scan: &'r Scan,
    cover: Option<&'r Cover>,
    conditions: &'r [Expr],
    sees_system_xattrs: bool,
    /// The documents that have been read, if several entries may lead to one.
    seen: Option<HashSet<Vec<u8>>>,
    memory: Reservation<'a>,
    next: Next<'r, 'a>,
}

/// Is given each entry.
type Each<'e, 'a> = &'e mut dyn FnMut(&mut Runner<'a>, Entry) -> Flow;

impl<'a> Runner<'a> {
    /// Calls `next` for each of a block's rows, or at least for those that sort first if an index tells which they are.
    pub(super) fn rows_of(&mut self, block: &Block, next: Next<'_, 'a>) -> Flow {
        if let [Step::Join(join), later @ ..] = &block.steps[..]
            && let Source::Collection(scan) = &join.source
            && let Access::Index(plan) = &scan.access
            && let Some(order) = &plan.order
        {
            self.check_is_local(join)?;
            let rows = Cell::new(0);
            let mut counted = |runner: &mut Self| {
                runner.drawn.clear();
                runner.steps(later, &mut |runner| {
                    rows.set(rows.get() + 1);
                    next(runner)
                })
            };
            return Run::new(self, join, scan, plan, &join.on, &mut counted).in_order(
                self,
                &plan.lookups[0],
                order,
                &rows,
            );
        }
        self.steps(&block.steps, next)
    }

    /// Calls `next` for each document that meets `conditions`.
    pub(super) fn index_scan(
        &mut self,
        join: &Join,
        scan: &Scan,
        plan: &IndexScan,
        conditions: &[Expr],
        next: Next<'_, 'a>,
    ) -> Flow {
        let mut run = Run::new(self, join, scan, plan, conditions, next);
        for lookup in &plan.lookups {
            let index = &lookup.reading.index;
            go_on!(lookup.reading.scan_failed(&mut |entry| run.entry(self, index, entry)));
            go_on!(self.entries(lookup, &mut |runner, entry| run.entry(runner, index, entry)));
        }
        MORE
    }

    fn entries(&mut self, Lookup { reading, spans, found }: &Lookup, each: Each<'_, 'a>) -> Flow {
        let counters = &self.context.counters;
        if let Some((entries, looked_at)) = found.as_deref() {
            counters.add(Count::IndexEntries, *looked_at);
            for entry in entries.iter() {
                go_on!(each(self, entry));
            }
            return MORE;
        }
        // An operand that fails does so again in its condition, if a document gets that far.
        let ranges = Ranges::new(spans, &reading.index.descending, |operand| self.evaluate(operand).ok());
        let mut looked_at = 0;
        let flow = reading.scan(&ranges, &mut |entry| {
            looked_at += 1;
            self.tick()?;
            entry.map_or(MORE, |entry| each(self, entry))
        });
        counters.add(Count::IndexEntries, looked_at);
        flow
    }
}

impl<'r, 'a> Run<'r, 'a> {
    fn new(
        runner: &Runner<'a>,
        join: &'r Join,
        scan: &'r Scan,
        plan: &'r IndexScan,
        conditions: &'r [Expr],
        next: Next<'r, 'a>,
    ) -> Self {
        let repeats = !matches!(&plan.lookups[..], [only] if only.reading.index.array().is_none());
        Self {
            join,
            scan,
            cover: plan.cover.as_ref(),
            conditions,
            sees_system_xattrs: runner.context.allows(Privilege::SystemXattrs, &path_of(&scan.name)),
            seen: repeats.then(HashSet::default),
            memory: runner.budget().reservation(),
            next,
        }
    }

    /// `rows` counts the rows that the documents have led to.
    fn in_order(
        &mut self,
        runner: &mut Runner<'a>,
        lookup: &Lookup,
        order: &Order,
        rows: &Cell<usize>,
    ) -> Flow {
        let index = &*lookup.reading.index;
        if order.then_missing.is_some() {
            self.seen.get_or_insert_default();
        }
        go_on!(lookup.reading.scan_failed(&mut |entry| self.entry(runner, index, entry)));
        let (mut gathered, mut places, mut memory) =
            (Entries::default(), Vec::new(), runner.budget().reservation());
        let mut sort_keys = Vec::new();
        if !order.is_stored {
            go_on!(runner.entries(lookup, &mut |runner, entry| {
                let start = sort_keys.len();
                if !add_sort_key(entry, index, order, &mut sort_keys) {
                    return self.entry(runner, index, entry);
                }
                places.push((start..sort_keys.len(), gathered.len()));
                gathered.push(entry);
                memory.grow(2 * entry.values.len() + entry.key.len() + 40).and(MORE)
            }));
        }
        // The rows so far are of documents whose place is not known, so they may not be among the first.
        rows.set(0);
        let (mut last, mut key, mut is_full) = (None::<Vec<u8>>, Vec::new(), false);
        let mut offer = |runner: &mut Runner<'a>, entry: Entry| {
            // Entries that are cut short within the sort key tie with each other for all that is known.
            let mut place = || {
                key.clear();
                let is_known = add_sort_key(entry, index, order, &mut key);
                (is_known, if is_known { key.clone() } else { entry.values.to_vec() })
            };
            if last.as_ref().is_some_and(|last| *last != place().1) {
                is_full = true;
                return ENOUGH;
            }
            go_on!(self.entry(runner, index, entry));
            if last.is_none() && rows.get() >= order.rows {
                let (is_known, place) = place();
                is_full = is_known && order.is_whole;
                last = Some(place);
            }
            if is_full { ENOUGH } else { MORE }
        };
        let flow = if order.is_stored {
            runner.entries(lookup, &mut offer)?
        } else {
            places
                .sort_unstable_by(|a, b| (&sort_keys[a.0.clone()], a.1).cmp(&(&sort_keys[b.0.clone()], b.1)));
            let mut flows = places.iter().map(|(_, at)| offer(runner, gathered.get(*at)));
            flows.find(|flow| !flow.as_ref().is_ok_and(|flow| flow.is_continue())).unwrap_or(MORE)?
        };
        match &order.then_missing {
            _ if flow.is_break() && !is_full => ENOUGH,
            Some(value) if rows.get() < order.rows => self.lacking(runner, index, value),
            _ => MORE,
        }
    }

    /// Goes through the documents for which `value` is MISSING.
    fn lacking(&mut self, runner: &mut Runner<'a>, index: &Index, value: &Expr) -> Flow {
        let (join, collection) = (self.join, &self.scan.collection);
        runner.documents(collection, vec![KeyRange::all()], &mut |runner, document| {
            runner.tick()?;
            runner.context.counters.add(Count::DocumentsExamined, 1);
            let is_new = self.seen.as_ref().is_none_or(|seen| !seen.contains(document.key));
            runner.load(join, &index.reads, document, self.sees_system_xattrs)?;
            if is_new && runner.evaluate(value)?.is_missing() {
                self.document(runner, index, document)
            } else {
                MORE
            }
        })
    }

    fn entry(&mut self, runner: &mut Runner<'a>, index: &Index, entry: Entry) -> Flow {
        if let Some(seen) = &mut self.seen {
            if seen.contains(entry.key) {
                return MORE;
            }
            self.memory.grow(size_of::<Vec<u8>>() + entry.key.len())?;
            seen.insert(entry.key.to_vec());
        }
        if let Some(cover) = self.cover.filter(|_| entry.is_exact) {
            let value = |component: usize| {
                let bytes = components(entry.values, &index.descending).nth(component);
                Ok(bytes.and_then(|bytes| decode(bytes, index.descending[component])).unwrap_or_default())
            };
            let fields = fields(cover.fields.iter().map(|(name, component, _)| (name, value(*component))))?;
            return self.covered(runner, fields, entry.key);
        }
        match runner.context.version(&self.scan.collection, entry.key)? {
            Some(version) => self.document(runner, index, version.document()),
            None => MORE,
        }
    }

    fn document(&mut self, runner: &mut Runner<'a>, index: &Index, document: Document) -> Flow {
        let Self { join, scan, conditions, sees_system_xattrs, .. } = *self;
        let Some(cover) = self.cover else {
            return runner.visit(join, scan, conditions, document, sees_system_xattrs, self.next);
        };
        runner.context.counters.add(Count::DocumentsExamined, 1);
        runner.load(join, &index.reads, document, sees_system_xattrs)?;
        if !runner.all_hold(&cover.implied)? {
            return MORE;
        }
        let fields = fields(cover.fields.iter().map(|(name, _, value)| (name, runner.evaluate(value))))?;
        self.covered(runner, fields, document.key)
    }

    fn covered(&mut self, runner: &mut Runner<'a>, fields: Value, key: &[u8]) -> Flow {
        runner.tick()?;
        runner.put(self.join.slot, fields);
        if let Some(slot) = self.join.meta.filter(|_| self.scan.reads.meta.is_some()) {
            runner.put(slot, Value::object([("id", id(key))]));
        }
        if runner.all_hold(self.conditions)? { (self.next)(runner) } else { MORE }
    }
}

/// The object of fields that come in order of name.
fn fields<'n>(named: impl ExactSizeIterator<Item = (&'n crate::Text, Result<Value>)>) -> Result<Value> {
    let mut fields = EcoVec::with_capacity(named.len());
    for (name, value) in named {
        fields.extend(Some((name.clone(), value?)).filter(|(_, value)| !value.is_missing()));
    }
    Ok(Object::from_sorted(fields).into())
}

/// Adds bytes that sort as ORDER BY does, and returns true, unless the entry is cut short of them.
fn add_sort_key(entry: Entry, index: &Index, order: &Order, out: &mut Vec<u8>) -> bool {
    order.keys.iter().all(|&(component, is_reversed)| {
        let bytes = components(entry.values, &index.descending).nth(component);
        bytes
            .map(|bytes| out.extend(bytes.iter().map(|byte| if is_reversed { !byte } else { *byte })))
            .is_some()
    })
}
