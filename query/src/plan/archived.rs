//! What a statement's conditions say of the hours that it needs, in a collection with hours in an archive.

use settee_storage::{Archived, Catalog};

use super::access::may_be_copied;
use super::{Expr, Join, Operator, Slot, Slots, Source, Step};
use crate::syntax::{Binary, ComprehensionKind};

/// A bound on a time in each document that matters.
#[derive(Clone)]
pub(crate) struct TimeBound {
    /// The time of some element of the document's array, and not the start of its hour.
    pub of_element: bool,
    pub spelling: Spelling,
    pub relation: Relation,
    /// This depends on no row.
    pub limit: Expr,
}

#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    /// This many of the text's first characters.
    Text(usize),
    Millis,
}

#[derive(Clone, Copy)]
pub(crate) enum Relation {
    Above,
    AtLeast,
    Below,
    AtMost,
    Like,
}

/// Gives each scan of such a collection its bounds. Every row meets `conditions`; the slots in `fixed` do not change.
pub(super) fn note_bounds(
    steps: &mut [Step],
    conditions: &[(Slots, Expr)],
    fixed: &Slots,
    catalog: &Catalog,
) {
    for at in 0..steps.len() {
        let [Step::Join(join), later @ ..] = &mut steps[at..] else { continue };
        let Join { source: Source::Collection(scan), slot, on, nest, .. } = &mut **join else { continue };
        let Some(archived) =
            catalog.archived(scan.collection.id()).max_by_key(|it| it.element_time.is_some())
        else {
            continue;
        };
        let mut finder = Finder { archived, document: *slot, elements: Vec::new(), fixed, found: Vec::new() };
        let unnested = later.iter().filter_map(|step| match step {
            Step::Join(join) if matches!(&join.source, Source::Unnest(array) if finder.is_the_array(array)) => {
                Some(join.slot)
            }
            _ => None,
        });
        finder.elements = unnested.collect();
        // A row that an outer join keeps for want of a match has no time, so it meets no bound either.
        let of_rows = conditions.iter().map(|(_, condition)| condition).filter(|_| !*nest);
        on.iter().chain(of_rows).for_each(|condition| finder.condition(condition));
        scan.time_bounds = finder.found;
    }
}

struct Finder<'a> {
    archived: &'a Archived,
    document: Slot,
    elements: Vec<Slot>,
    fixed: &'a Slots,
    found: Vec<TimeBound>,
}

impl Finder<'_> {
    fn condition(&mut self, condition: &Expr) {
        use Relation::{Above, AtLeast, AtMost, Below, Like};
        match condition {
            Expr::Operation(Operator::And, parts) => parts.iter().for_each(|part| self.condition(part)),
            Expr::Operation(Operator::Binary(order), sides) if let [left, right] = &sides[..] => {
                let relations: &[_] = match order {
                    Binary::Equal => &[(AtLeast, AtMost), (AtMost, AtLeast)],
                    Binary::Greater => &[(Above, Below)],
                    Binary::GreaterOrEqual => &[(AtLeast, AtMost)],
                    Binary::Less => &[(Below, Above)],
                    Binary::LessOrEqual => &[(AtMost, AtLeast)],
                    _ => &[],
                };
                for &(relation, mirrored) in relations {
                    self.bound(left, relation, right);
                    self.bound(right, mirrored, left);
                }
            }
            Expr::Operation(Operator::Between, operands) if let [time, low, high] = &operands[..] => {
                self.bound(time, AtLeast, low);
                self.bound(time, AtMost, high);
            }
            Expr::Operation(Operator::Like, operands) if let [time, pattern] = &operands[..] => {
                self.bound(time, Like, pattern)
            }
            Expr::Comprehension(any)
                if matches!(any.kind, ComprehensionKind::Any | ComprehensionKind::AnyAndEvery)
                    && let [binding] = &any.bindings[..]
                    && !binding.within
                    && self.is_the_array(&binding.source) =>
            {
                self.elements.push(binding.variable);
                any.condition.iter().for_each(|condition| self.condition(condition));
                self.elements.pop();
            }
            _ => {}
        }
    }

    fn bound(&mut self, time: &Expr, relation: Relation, limit: &Expr) {
        let whole = |expr: &Expr| if let Expr::Constant(value) = expr { value.as_i64() } else { None };
        let (time, spelling) = match time {
            Expr::Operation(Operator::Call(function), operands) => match (function.name, &operands[..]) {
                ("STR_TO_MILLIS" | "MILLIS", [time]) => (time, Spelling::Millis),
                ("SUBSTR" | "SUBSTR0", [time, start, length])
                    if let (Some(0), Some(length @ 0..)) = (whole(start), whole(length)) =>
                {
                    (time, Spelling::Text(length as usize))
                }
                _ => return,
            },
            _ => (time, Spelling::Text(usize::MAX)),
        };
        let is_of_element =
            |(_, field): &(_, String)| self.elements.iter().any(|&it| is_field(time, it, field));
        let of_element = self.archived.element_time.as_ref().is_some_and(is_of_element);
        let mut limit = limit.clone();
        if (of_element || is_field(time, self.document, &self.archived.start_field))
            && limit.inputs().is_subset(self.fixed)
            && may_be_copied(&mut limit)
        {
            self.found.push(TimeBound { of_element, spelling, relation, limit });
        }
    }

    fn is_the_array(&self, expr: &Expr) -> bool {
        self.archived.element_time.as_ref().is_some_and(|(array, _)| is_field(expr, self.document, array))
    }
}

fn is_field(expr: &Expr, slot: Slot, name: &str) -> bool {
    matches!(expr, Expr::Field(base, field) if **base == Expr::Variable(slot) && field.as_str() == name)
}
