//! Reading a source by way of indexes: the plan for that, and how EXPLAIN shows it.

use std::sync::Arc;

use super::{Expr, Layout};
use crate::index::{Comparison, Entries, Index, Reading, Span, Test};
use crate::{Text, Value};

#[derive(Clone)]
pub(crate) struct IndexScan {
    /// Several, for the sides of an OR.
    pub lookups: Vec<Lookup>,
    pub cover: Option<Cover>,
    pub order: Option<Order>,
}

#[derive(Clone)]
pub(crate) struct Lookup {
    pub reading: Arc<Reading>,
    pub spans: Vec<Span>,
    /// All of the entries, if the planner has read them to count them, and how many it looked at.
    pub found: Option<Arc<(Entries, usize)>>,
}

/// The entries have all that is used of the documents. In a document's place stands an object with these fields.
#[derive(Clone, Default)]
pub(crate) struct Cover {
    /// Each one's name, its position in an entry, and its expression, for the entries that do not hold it exactly.
    pub fields: Vec<(Text, usize, Expr)>,
    /// The statement's conditions that hold for every exact entry: the index's own, and one that its array answers.
    pub implied: Vec<Expr>,
}

/// The entries are taken in the order of ORDER BY, and only until LIMIT has its rows.
#[derive(Clone)]
pub(crate) struct Order {
    /// Positions in an entry, each with whether it is wanted the other way round.
    pub keys: Vec<(usize, bool)>,
    /// Whether the index gives them in that order. Otherwise the entries are sorted first.
    pub is_stored: bool,
    /// Whether ORDER BY has no further key, so that any of the rows that tie will do.
    pub is_whole: bool,
    pub rows: usize,
    /// If the entries run out, the documents for which this is MISSING come last, and only a scan finds them.
    pub then_missing: Option<Expr>,
}

/// What the planner expects of one reading of a source.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub rows: f64,
    pub entries: Option<f64>,
    /// `probe`, `sample` or `guess`.
    pub basis: &'static str,
}

impl IndexScan {
    pub fn operands(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.lookups.iter_mut().flat_map(|lookup| &mut lookup.spans).flatten().map(|test| &mut test.operand)
    }

    pub(super) fn explain(&self, layout: &Layout) -> Vec<(&'static str, Value)> {
        let about = |Lookup { reading, spans, .. }: &Lookup| {
            let span =
                |span: &Span| span.iter().map(|test| show(test, &reading.index, layout).into()).collect();
            [("index", reading.index.name.clone().into()), ("spans", spans.iter().map(span).collect())]
        };
        let mut fields = match &self.lookups[..] {
            [only] => about(only).to_vec(),
            all => vec![("union", all.iter().map(|lookup| Value::object(about(lookup))).collect())],
        };
        fields.push(("covering", self.cover.is_some().into()));
        if let Some(order) = &self.order {
            fields.push(("order", if order.is_stored { "index" } else { "sorted entries" }.into()));
            fields.push(("limit", order.rows.into()));
        }
        fields
    }
}

impl Estimate {
    pub(super) fn explain(self) -> Value {
        let count = |count: f64| Value::Int(count.round() as i64);
        let entries = self.entries.map_or(Value::Missing, count);
        Value::object([("rows", count(self.rows)), ("entries", entries), ("basis", self.basis.into())])
    }
}

fn show(Test { component, comparison, operand }: &Test, index: &Index, layout: &Layout) -> String {
    let with = |sign| format!("{sign} {}", layout.show(operand));
    let test = match comparison {
        Comparison::Equal => with("="),
        Comparison::NotEqual => with("!="),
        Comparison::In => with("IN"),
        Comparison::Less => with("<"),
        Comparison::AtMost => with("<="),
        Comparison::Greater => with(">"),
        Comparison::AtLeast => with(">="),
        Comparison::Like => with("LIKE"),
        Comparison::Null => "IS NULL".into(),
        Comparison::Missing => "IS MISSING".into(),
        Comparison::Valued => "IS VALUED".into(),
        Comparison::NotValued => "IS NOT VALUED".into(),
        Comparison::NotMissing | Comparison::Other => "IS NOT MISSING".into(),
    };
    format!("{} {test}", index.show(*component))
}
