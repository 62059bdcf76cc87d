//! Chooses how a join reads its source, by what each way is expected to cost.

use std::sync::Arc;

use super::candidates::{Candidate, Count};
use super::estimate::{
    ENTRY, FETCHED, KEY_ON_VECTORS, ON_VECTORS, OTHER_SHARE, ROW, SCAN, SCANNED, SEEK, UNKNOWN_LENGTH,
};
use super::{
    Access, Block, Estimate, Expr, IndexScan, Join, Layout, Part, Scan, Slots, SortKey, Source, access,
};
use crate::context::Context;
use crate::execute::Runner;
use crate::index::{Index, Reading};

/// A range of keys is counted up to this many.
const MAX_PROBED_KEYS: f64 = 50_000.0;
/// The memory for an entry that is sorted, or whose document must not be read twice.
const BYTES_PER_KEPT_ENTRY: f64 = 200.0;

pub(super) struct Planner<'a, 'l> {
    pub context: &'a Context<'a>,
    pub layout: &'l mut Layout,
    /// The indexes that the statement has opened, or tried to.
    pub readings: Vec<(Arc<Index>, Option<Arc<Reading>>)>,
}

/// ORDER BY with a LIMIT.
pub(super) struct Wish {
    /// Its first keys, each with whether it descends.
    pub keys: Vec<(Expr, bool)>,
    pub is_whole: bool,
    pub rows: usize,
}

impl Wish {
    pub fn of(block: &Block) -> Option<Self> {
        let count = |count: &Expr| match count {
            Expr::Constant(value) => usize::try_from(value.as_i64()?).ok(),
            _ => None,
        };
        let rows =
            count(block.limit.as_ref()?)?.checked_add(block.offset.as_ref().map_or(Some(0), count)?)?;
        let key = |SortKey { value, direction, nulls }: &SortKey| {
            let is = |word: &Option<Expr>, one: &str| *word == Some(Expr::Constant(one.into()));
            let descends = is(direction, "desc");
            let is_plain = (descends || direction.is_none() || is(direction, "asc"))
                && (nulls.is_none() || is(nulls, if descends { "last" } else { "first" }));
            let alias = block.aliases.iter().find(|(slot, _)| *value == Expr::Variable(*slot));
            is_plain.then(|| (alias.map_or(value, |(_, value)| value).clone(), descends))
        };
        let keys: Vec<_> = block.order.iter().map_while(key).collect();
        (block.group.is_none() && block.windows.is_none() && !block.distinct).then_some(Self {
            is_whole: keys.len() == block.order.len(),
            keys,
            rows,
        })
    }
}

/// Where a join stands.
#[derive(Clone, Copy)]
pub(super) struct Place<'p> {
    /// The slots that it and later steps set.
    pub unset: &'p Slots,
    pub is_first: bool,
    /// How many times it is run, and the size of the source before it.
    pub runs: f64,
    pub outer_size: f64,
    /// Whether it is the first source of a SELECT, and whether that builds only a few of the documents that match.
    pub may_vectorize: bool,
    pub builds_few: bool,
    /// Whether its estimate is wanted even if there is nothing to choose.
    pub is_followed: bool,
}

pub(super) struct Request<'r> {
    pub join: &'r Join,
    pub scan: &'r Scan,
    pub conditions: Vec<&'r Expr>,
    pub wish: Option<&'r Wish>,
}

/// One way to read a source.
pub(super) struct Choice {
    /// None to leave it as it is.
    pub access: Option<Access>,
    /// Of all runs.
    pub cost: f64,
    /// What it would save if the index covered the statement.
    pub saved_by_cover: f64,
    pub is_covered: bool,
    pub is_on_vectors: bool,
    pub is_hinted: bool,
    pub estimate: Option<Estimate>,
}

impl Choice {
    fn plain(access: Option<Access>, cost: f64, estimate: Option<Estimate>) -> Self {
        Self {
            access,
            cost,
            saved_by_cover: 0.0,
            is_covered: false,
            is_on_vectors: false,
            is_hinted: false,
            estimate,
        }
    }

    pub fn best(choices: Vec<Self>) -> Option<Self> {
        let cost = |choice: &Self| choice.cost - if choice.is_covered { choice.saved_by_cover } else { 0.0 };
        choices.into_iter().min_by(|a, b| b.is_hinted.cmp(&a.is_hinted).then(cost(a).total_cmp(&cost(b))))
    }
}

impl Planner<'_, '_> {
    /// The ways to read a join's source. `conditions` hold for each row of it that leads to a result.
    pub(super) fn choices(
        &mut self,
        join: &Join,
        conditions: Vec<&Expr>,
        place: Place,
        wish: Option<&Wish>,
    ) -> Vec<Choice> {
        let scan = match &join.source {
            Source::Collection(scan) if matches!(scan.access, Access::Range(_)) => scan,
            _ => return vec![self.as_written(join, None, &conditions, place)],
        };
        let by_key = access::by_key(join, &conditions, place.unset);
        let is_by_cost = self.context.request.plans_by_cost;
        if !is_by_cost || matches!(by_key, Some(Access::KeySet(_))) && scan.hints.is_empty() {
            return vec![self.as_written(join, by_key, &conditions, place)];
        }
        let own: Slots = join.slots().collect();
        let is_hashable = conditions.iter().any(|&condition| {
            !access::is_no_join_key(condition)
                && access::equality(&mut condition.clone(), &own)
                    .is_some_and(|(_, mut theirs)| !theirs.inputs().is_empty())
        });
        let request = Request { join, scan, conditions, wish };
        let indexes = self.indexes(scan);
        let mut candidates = self.candidates(&request, &indexes, &|expr| {
            expr.inputs().is_disjoint(place.unset) && access::may_be_copied(expr)
        });
        if candidates.iter().any(|candidate| candidate.has_inputs) {
            let fixed = self.candidates(&request, &indexes, &|expr| {
                expr.inputs().is_empty() && access::may_be_copied(expr)
            });
            candidates.retain(|candidate| candidate.has_inputs);
            candidates.extend(fixed);
        }
        let is_paged = wish.is_some_and(|wish| {
            wish.keys
                .first()
                .is_none_or(|(key, descends)| !descends && Some(key) == join.meta.map(access::id_of).as_ref())
        });
        if candidates.is_empty()
            && !place.is_followed
            && (by_key.is_none() || is_paged || !place.may_vectorize)
        {
            return vec![Choice::plain(by_key, 0.0, None)];
        }

        let way = Way { request: &request, place, is_hashable };
        let mut choices: Vec<_> = candidates.into_iter().filter_map(|it| self.by_index(it, way)).collect();
        let has_indexes = !choices.is_empty();
        let has_range = by_key.is_some();
        choices.extend(by_key.map(|access| self.by_keys(access, way, is_paged)));
        // No scan can beat these, so what it would cost need not be worked out.
        if choices.iter().all(|choice| choice.cost > SCAN) {
            choices.push(self.by_scan(way, has_range));
        }
        if !has_indexes && self.sample(join).is_none() && !place.is_followed {
            choices.iter_mut().for_each(|choice| choice.estimate = None);
        }
        choices
    }

    /// Reading by listed keys, or from something that is no collection.
    fn as_written(&self, join: &Join, access: Option<Access>, conditions: &[&Expr], place: Place) -> Choice {
        if !place.is_followed {
            return Choice::plain(access, 0.0, None);
        }
        let length = |keys: &Expr| match keys {
            Expr::Constant(value) => value.as_array().map_or(1, |keys| keys.len()) as f64,
            Expr::Operation(super::Operator::Array, keys) => keys.len() as f64,
            Expr::Subquery(_) | Expr::Comprehension(_) => UNKNOWN_LENGTH,
            _ => 1.0,
        };
        let written = if let Source::Collection(scan) = &join.source { Some(&scan.access) } else { None };
        let (rows, cost) = match access.as_ref().or(written) {
            Some(Access::Keys(keys)) => (length(keys), place.runs * length(keys) * FETCHED),
            Some(Access::KeySet(lists)) => {
                let keys = lists.iter().map(length).sum::<f64>();
                (keys, place.runs * keys * FETCHED)
            }
            _ => {
                let rows = self.size(join) * self.share(join, conditions, place.outer_size);
                (rows, (self.size(join) + place.runs * rows.max(1.0)) * ROW)
            }
        };
        Choice::plain(access, cost, Some(Estimate { rows, entries: None, basis: "guess" }))
    }

    fn basis(&self, join: &Join) -> &'static str {
        if self.sample(join).is_some() { "sample" } else { "guess" }
    }

    fn by_scan(&self, way: Way, tests_keys: bool) -> Choice {
        let (Way { request, place, .. }, context) = (way, self.context);
        let size = self.size(request.join);
        let rows = size * self.share(request.join, &request.conditions, place.outer_size);
        let is_on_vectors = place.may_vectorize
            && !way.is_hashable
            && context.suits_vectors(&request.scan.collection).unwrap_or(false);
        let mut once = match (is_on_vectors, place.builds_few) {
            (false, _) => size * SCANNED,
            (true, builds_few) => {
                size * if tests_keys { KEY_ON_VECTORS } else { ON_VECTORS }
                    + if builds_few { 0.0 } else { rows * SCANNED }
            }
        };
        once *= way.share_wanted(rows);
        let estimate = Estimate { rows, entries: None, basis: self.basis(request.join) };
        Choice { is_on_vectors, ..Choice::plain(None, SCAN + way.total(once, size, false), Some(estimate)) }
    }

    fn by_keys(&self, mut access: Access, way: Way, is_paged: bool) -> Choice {
        let Way { request, place, .. } = way;
        let size = self.size(request.join);
        let (mut is_constant, mut has_inputs) = (true, false);
        access.parts(&mut |part| {
            is_constant &= matches!(part, Part::Expr(Expr::Constant(_)));
            has_inputs |= !part.inputs().is_empty();
        });
        let most = (size * KEY_ON_VECTORS / SCANNED + SCAN / SCANNED).min(MAX_PROBED_KEYS) as usize;
        let counted = is_constant.then(|| self.count_keys(request.scan, &access, most)).flatten();
        let (keys, basis) = match counted {
            Some(keys) if keys <= most => (keys as f64, "probe"),
            Some(_) => {
                let is_on_keys = |it: &&Expr| access::by_key(request.join, &[it], place.unset).is_some();
                let on_keys: Vec<_> = request.conditions.iter().copied().filter(is_on_keys).collect();
                let share = self
                    .sample(request.join)
                    .map_or(OTHER_SHARE, |_| self.share(request.join, &on_keys, 1.0));
                ((size * share).max(most as f64), self.basis(request.join))
            }
            None => (size.min(UNKNOWN_LENGTH), "guess"),
        };
        let read = request.wish.filter(|_| is_paged).map_or(keys, |wish| keys.min(wish.rows as f64));
        let rows = if place.is_followed {
            keys.min(size * self.share(request.join, &request.conditions, place.outer_size))
        } else {
            keys
        };
        let cost = way.total(SEEK + read * SCANNED, keys, has_inputs);
        Choice::plain(Some(access), cost, Some(Estimate { rows, entries: None, basis }))
    }

    /// Stops at one more than `most`.
    fn count_keys(&self, scan: &Scan, access: &Access, most: usize) -> Option<usize> {
        let mut count = 0;
        for range in Runner::new(self.context, &Layout::default()).key_ranges(access).ok()? {
            let mut keys = self.context.snapshot.keys(&scan.collection, range).ok()?;
            while count <= most && keys.next_key().ok()?.is_some() {
                count += 1;
            }
        }
        Some(count)
    }

    fn by_index(&self, mut candidate: Candidate, way: Way) -> Option<Choice> {
        let Way { request, place, .. } = way;
        let is_used = |condition: &&Expr| candidate.used.iter().any(|used| std::ptr::eq(*used, *condition));
        let others: Vec<_> = request.conditions.iter().copied().filter(|it| !is_used(it)).collect();
        let passing =
            if others.is_empty() { 1.0 } else { self.share(request.join, &others, place.outer_size) };
        // A hash table needs all of the rows.
        if way.is_hashable
            && !candidate.has_inputs
            && candidate.order.take().is_some_and(|it| it.then_missing.is_some())
        {
            return None;
        }
        let wanted = candidate.order.as_ref().map(|order| order.rows as f64 / passing);
        let is_stored = candidate.order.as_ref().is_some_and(|order| order.is_stored);
        let count = match wanted {
            Some(wanted) if is_stored && wanted * FETCHED < SCAN / 2.0 => {
                Count { ranges: 1.0, looked_at: wanted, selected: wanted, basis: "guess" }
            }
            _ => self.count(&mut candidate, request)?,
        };
        // Entries that are kept cannot spill to disk, as the rows of a scan can.
        let is_many = count.selected * BYTES_PER_KEPT_ENTRY > self.context.request.memory_limit as f64 / 4.0;
        let repeats = !matches!(&candidate.lookups[..], [only] if only.reading.index.array().is_none());
        if is_many
            && (repeats && !candidate.is_hinted
                || !is_stored && candidate.order.take().is_some_and(|it| it.then_missing.is_some()))
        {
            return None;
        }
        let rows = count.selected * passing;
        let (visited, looked_at) = match wanted.filter(|_| candidate.order.is_some()) {
            Some(wanted) => {
                let share = (wanted / count.selected.max(1.0)).min(1.0);
                (count.selected * share, count.looked_at * if is_stored { share } else { 1.0 })
            }
            None => (count.selected * way.share_wanted(rows), count.looked_at * way.share_wanted(rows)),
        };
        let total = |each: f64| {
            way.total(
                count.ranges * SEEK + looked_at * ENTRY + visited * each,
                count.selected,
                candidate.has_inputs,
            )
        };
        let (cost, if_covered) = (total(FETCHED), total(ROW));
        let scan = IndexScan { lookups: candidate.lookups, cover: None, order: candidate.order };
        Some(Choice {
            access: Some(Access::Index(Box::new(scan))),
            cost,
            saved_by_cover: cost - if_covered,
            is_covered: false,
            is_on_vectors: false,
            is_hinted: candidate.is_hinted,
            estimate: Some(Estimate { rows, entries: Some(count.selected), basis: count.basis }),
        })
    }
}

#[derive(Clone, Copy)]
struct Way<'w> {
    request: &'w Request<'w>,
    place: Place<'w>,
    /// Whether an equality ties the source's rows to something else's.
    is_hashable: bool,
}

impl Way<'_> {
    /// The cost of all runs, if reading the source's `rows` costs `once`.
    fn total(self, once: f64, rows: f64, has_inputs: bool) -> f64 {
        let runs = self.place.runs;
        match (has_inputs, self.is_hashable, self.place.is_first) {
            (false, true, _) => once + runs * ROW,
            (false, false, false) => once + runs * rows * ROW,
            _ => runs * once,
        }
    }

    /// How much is read before a LIMIT that has no ORDER BY is reached.
    fn share_wanted(self, rows: f64) -> f64 {
        let wish = self.request.wish.filter(|wish| wish.is_whole && wish.keys.is_empty());
        wish.map_or(1.0, |wish| (wish.rows as f64 / rows.max(1.0)).min(1.0))
    }
}
