//! The ways in which a collection's indexes could serve a join, and how many entries each would read.

use std::ops::ControlFlow;
use std::sync::Arc;

use settee_storage::SideTable;

use super::choose::{Request, Wish};
use super::estimate::{EQUAL_SHARE, OTHER_SHARE, UNKNOWN_LENGTH};
use super::matching::{IsKnown, Matcher};
use super::{Expr, Lookup, Operator, Order, Planner, Scan};
use crate::context::path_of;
use crate::execute::MORE;
use crate::index::{Comparison, Entries, Index, Ranges, Reading, Span};
use crate::value::sortable::components;
use crate::{Privilege, definitions};

/// A probe reads this share of the collection's size in entries, within these limits. Past that an index seldom pays.
const PROBED_SHARE: f64 = 1.0 / 64.0;
const PROBED: std::ops::RangeInclusive<usize> = 512..=8192;
/// How many entries are read to see how many share a value.
const PROBED_FOR_REPEATS: usize = 256;
/// An OR with more sides than this is not split among indexes.
const MAX_UNION: usize = 8;

pub(super) type Indexes = Vec<(Arc<Index>, Option<SideTable>)>;

pub(super) struct Candidate<'c> {
    pub lookups: Vec<Lookup>,
    pub order: Option<Order>,
    /// The conditions that the entries are selected by.
    pub used: Vec<&'c Expr>,
    /// Whether its spans depend on variables.
    pub has_inputs: bool,
    pub is_hinted: bool,
}

/// What one run of a candidate reads.
#[derive(Default)]
pub(super) struct Count {
    pub ranges: f64,
    pub looked_at: f64,
    pub selected: f64,
    pub basis: &'static str,
}

impl Planner<'_, '_> {
    pub(super) fn indexes(&self, scan: &Scan) -> Indexes {
        let may_see = |index: &Index| {
            !index.has_system_xattrs() || self.context.allows(Privilege::SystemXattrs, &path_of(&scan.name))
        };
        definitions::built_indexes(self.context, &scan.collection)
            .filter(|(index, _)| may_see(index))
            .collect()
    }

    pub(super) fn candidates<'c>(
        &mut self,
        request: &Request<'c>,
        indexes: &Indexes,
        is_known: IsKnown,
    ) -> Vec<Candidate<'c>> {
        let single = |planner: &mut Self, conditions: &[&'c Expr], wish| -> Vec<_> {
            indexes
                .iter()
                .filter_map(|index| planner.candidate(request, index, conditions, wish, is_known))
                .collect()
        };
        let mut all = single(self, &request.conditions, request.wish);
        for &condition in &request.conditions {
            let Expr::Operation(Operator::Or, sides) = condition else { continue };
            let is_used = all.iter().flat_map(|it| &it.used).any(|used| std::ptr::eq(*used, condition));
            if is_used || sides.len() > MAX_UNION {
                continue;
            }
            let best = sides.iter().map(|side| {
                let conditions: Vec<_> = request.conditions.iter().copied().chain([side]).collect();
                let fitting = single(self, &conditions, None).into_iter();
                let fitting = fitting.filter(|it| it.used.iter().any(|used| std::ptr::eq(*used, side)));
                fitting.max_by_key(|it| (it.is_hinted, it.lookups[0].spans[0].len()))
            });
            let parts: Option<Vec<_>> = best.collect();
            all.extend(parts.map(|parts| Candidate {
                order: None,
                used: vec![condition],
                has_inputs: parts.iter().any(|part| part.has_inputs),
                is_hinted: parts.iter().all(|part| part.is_hinted),
                lookups: parts.into_iter().flat_map(|part| part.lookups).collect(),
            }));
        }
        all
    }

    fn candidate<'c>(
        &mut self,
        request: &Request,
        (index, table): &(Arc<Index>, Option<SideTable>),
        conditions: &[&'c Expr],
        wish: Option<&Wish>,
        is_known: IsKnown,
    ) -> Option<Candidate<'c>> {
        let mut matcher = Matcher::new(index, request.join);
        if !index.conditions.iter().all(|ours| matcher.is_implied(ours, conditions)) {
            return None;
        }
        let (mut spans, mut used) = matcher.spans(conditions, is_known);
        let mut order = wish.and_then(|wish| order(index, &spans, wish, &mut matcher));
        let is_hinted = request.scan.hints.contains(&index.name);
        let all_spans = |fits: &dyn Fn(Comparison) -> bool| {
            spans.iter().all(|span| span.iter().any(|test| test.component == 0 && fits(test.comparison)))
        };
        let lacks_none = index.has_missing || all_spans(&|it| !it.admits_missing());
        let is_narrowed =
            lacks_none && all_spans(&|_| true) || !index.conditions.is_empty() && index.array().is_none();
        if !is_narrowed
            && !is_hinted
            && order.as_ref().is_none_or(|order| order.keys.first().is_none_or(|key| key.0 > 0))
        {
            return None;
        }
        let reading = self.reading(index, *table, is_hinted)?;
        if !lacks_none && reading.lacks_missing() {
            let (order, (first, is_descending)) = (order.as_mut()?, wish?.keys.first()?);
            let is_first_key = index.keys[0].depth == 0 && matcher.same(&index.keys[0].value, first);
            order.then_missing = Some(Some(first.clone()).filter(|_| is_first_key && *is_descending)?);
        }
        used.extend(
            conditions.iter().filter(|theirs| index.conditions.iter().any(|ours| matcher.same(ours, theirs))),
        );
        let has_inputs = spans.iter_mut().flatten().any(|test| !test.operand.inputs().is_empty());
        Some(Candidate {
            lookups: vec![Lookup { reading, spans, found: None }],
            order,
            used,
            has_inputs,
            is_hinted,
        })
    }

    fn reading(&mut self, index: &Arc<Index>, table: Option<SideTable>, waits: bool) -> Option<Arc<Reading>> {
        let known = self.readings.iter().rfind(|(other, _)| Arc::ptr_eq(other, index));
        if let Some((_, reading)) = known.filter(|(_, reading)| reading.is_some() || !waits) {
            return reading.clone();
        }
        let reading = Reading::open(index.clone(), table, self.context, waits).map(Arc::new);
        self.readings.push((index.clone(), reading.clone()));
        reading
    }

    pub(super) fn count(&self, candidate: &mut Candidate, request: &Request) -> Option<Count> {
        let mut total = Count::default();
        for lookup in &mut candidate.lookups {
            let count = self.count_one(lookup, &candidate.used, request)?;
            total.ranges += count.ranges;
            total.looked_at += count.looked_at;
            total.selected += count.selected;
            total.basis = count.basis;
        }
        Some(total)
    }

    fn count_one(&self, lookup: &mut Lookup, used: &[&Expr], request: &Request) -> Option<Count> {
        let Lookup { reading, spans, found } = lookup;
        if spans.iter().flatten().any(|test| !matches!(test.operand, Expr::Constant(_))) {
            let selected =
                spans.iter().map(|span| entries_for_any_value(reading, span)).sum::<Option<f64>>()?;
            return Some(Count { ranges: spans.len() as f64, looked_at: selected, selected, basis: "guess" });
        }
        let constant =
            |operand: &Expr| if let Expr::Constant(value) = operand { Some(value.clone()) } else { None };
        let ranges = Ranges::new(spans, &reading.index.descending, constant);
        let (mut entries, mut looked_at, mut most) = (Entries::default(), 0, *PROBED.start());
        let flow = reading.scan(&ranges, &mut |entry| {
            looked_at += 1;
            entry.into_iter().for_each(|entry| entries.push(entry));
            if looked_at == *PROBED.start() {
                most = ((self.size(request.join) * PROBED_SHARE) as usize).clamp(most, *PROBED.end());
            }
            if looked_at > most { Ok(ControlFlow::Break(())) } else { MORE }
        });
        let (ranges, selected) = (ranges.count() as f64, entries.len() as f64);
        if flow.ok()?.is_continue() {
            *found = Some(Arc::new((entries, looked_at)));
            return Some(Count { ranges, looked_at: looked_at as f64, selected, basis: "probe" });
        }
        let (all, admitted) = (reading.rough_count() as f64, selected.max(1.0) / looked_at as f64);
        let (guess, basis) = match self.sample(request.join) {
            _ if spans.iter().any(Vec::is_empty) => (all * admitted, "guess"),
            Some(_) => (self.size(request.join) * self.share(request.join, used, 1.0), "sample"),
            None => (all * OTHER_SHARE * admitted, "guess"),
        };
        let selected = guess.max(selected * 2.0);
        Some(Count { ranges, looked_at: selected / admitted, selected, basis })
    }
}

/// How many entries a span whose operands are not known yet is likely to have, going by the index's first ones.
fn entries_for_any_value(reading: &Reading, span: &Span) -> Option<f64> {
    let (descending, all) = (&reading.index.descending, reading.rough_count() as f64);
    let on =
        |component| span.iter().filter(move |test| test.component == component).map(|test| test.comparison);
    let is_listed = |component: &usize| on(*component).any(|it| it.fixes() || it == Comparison::In);
    let listed = (0..descending.len()).take_while(is_listed).count();
    let lists = (0..listed).filter(|&component| !on(component).any(Comparison::fixes)).count();
    let rest = OTHER_SHARE.powi(span.iter().filter(|test| test.component >= listed).count() as i32);
    if listed == 0 {
        return Some(all * rest);
    }
    let (mut last, mut values, mut seen) = (Vec::new(), 0.0_f64, 0);
    let flow = reading.scan(&Ranges::new(&[Span::new()], descending, |_| None), &mut |entry| {
        let values_of = entry.map_or(&[][..], |entry| entry.values);
        let prefix = &values_of[..components(values_of, descending).take(listed).map(<[u8]>::len).sum()];
        if prefix != last || prefix.is_empty() {
            prefix.clone_into(&mut last);
            values += 1.0;
        }
        seen += 1;
        if seen == PROBED_FOR_REPEATS { Ok(ControlFlow::Break(())) } else { MORE }
    });
    let each = seen as f64 / values.max(1.0);
    let each = if flow.ok()?.is_break() && values < 2.0 { each.max(all * EQUAL_SHARE) } else { each };
    Some((each * UNKNOWN_LENGTH.powi(lists as i32)).min(all) * rest)
}

/// As many of the first keys of ORDER BY as the index has.
fn order(index: &Index, spans: &[Span], wish: &Wish, matcher: &mut Matcher) -> Option<Order> {
    let is_fixed = |component: usize| matches!(spans, [only] if only.iter().any(|test| test.component == component && test.comparison.fixes()));
    let (mut keys, mut matched) = (Vec::new(), 0);
    for (value, is_descending) in &wish.keys {
        let Some(key) = index.scalars().find(|key| matcher.same(&key.value, value)) else { break };
        keys.push((key.component, *is_descending != index.descending[key.component]));
        matched += 1;
    }
    let is_whole = wish.is_whole && matched == wish.keys.len();
    if keys.is_empty() {
        return None;
    }
    let mut free = (0..index.descending.len()).filter(|&component| !is_fixed(component));
    let is_stored =
        keys.iter().filter(|key| !is_fixed(key.0)).all(|&key| free.next().map(|it| (it, false)) == Some(key));
    Some(Order { keys, is_stored, is_whole, rows: wish.rows, then_missing: None })
}
