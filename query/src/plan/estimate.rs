//! How many rows conditions leave, and what each way of reading costs.

use foldhash::HashMap;

use super::{Expr, Join, Operator, Part, Planner, Slots, Source};
use crate::Value;
use crate::definitions::{self, Sample};
use crate::execute::Runner;
use crate::syntax::Binary;

// Costs are in nanoseconds, roughly.
/// Starting a scan. It is generous, since columns may first have to be decoded, and a small index scan never loses much.
pub(super) const SCAN: f64 = 500_000.0;
/// A document of a scan: on vectors, on vectors if its key is tested, and row by row.
pub(super) const ON_VECTORS: f64 = 10.0;
pub(super) const KEY_ON_VECTORS: f64 = 80.0;
pub(super) const SCANNED: f64 = 1_500.0;
/// A document that is read by its key.
pub(super) const FETCHED: f64 = 2_500.0;
/// Starting on a range of keys or entries.
pub(super) const SEEK: f64 = 3_000.0;
pub(super) const ENTRY: f64 = 60.0;
/// A row that is made from an entry, found in a hash table, or passed to the next step.
pub(super) const ROW: f64 = 200.0;

/// The share of rows that a condition is taken to leave, when nothing is known.
pub(super) const EQUAL_SHARE: f64 = 0.1;
pub(super) const OTHER_SHARE: f64 = 1.0 / 3.0;
/// The rows of a source that is no collection, and the runs of a correlated subquery.
pub(super) const UNKNOWN_ROWS: f64 = 100.0;
/// An external collection is as a rule history, and so the largest source: it is read once, and the others looked up.
const EXTERNAL_ROWS: f64 = 1e9;
/// The length of an array that is not known yet.
pub(super) const UNKNOWN_LENGTH: f64 = 10.0;

/// Whether the planner may work it out: it changes nothing, and has no subquery, whose plan is not finished.
fn is_plain(expr: &mut Expr) -> bool {
    Part::Expr(expr).is_light()
}

impl Planner<'_, '_> {
    /// Roughly how many rows a source has before any condition.
    pub(super) fn size(&self, join: &Join) -> f64 {
        match &join.source {
            Source::Collection(scan) => {
                self.context.snapshot.rough_count(&scan.collection).unwrap_or(0) as f64
            }
            Source::Values(Expr::Constant(value)) => value.as_array().map_or(1, |all| all.len()) as f64,
            Source::External(_) => EXTERNAL_ROWS,
            Source::System(_, rows, _) => rows.len() as f64,
            Source::Rows(rows) => rows.len() as f64,
            Source::Unnest(_) => UNKNOWN_LENGTH,
            Source::Values(_) | Source::Query(_) => UNKNOWN_ROWS,
        }
    }

    pub(super) fn sample(&self, join: &Join) -> Option<std::sync::Arc<Sample>> {
        let Source::Collection(scan) = &join.source else { return None };
        definitions::sample(self.context, &scan.collection)
    }

    /// Calls `each` with every document of a sample in the join's slots.
    fn try_on(&self, sample: &Sample, join: &Join, mut each: impl FnMut(&mut Runner)) {
        let warnings = self.context.facts.warnings.lock().len();
        let mut runner = Runner::new(self.context, self.layout);
        for row in sample {
            join.slots().zip(row).for_each(|(slot, value)| runner.put(slot, value.clone()));
            each(&mut runner);
        }
        self.context.facts.warnings.lock().truncate(warnings);
    }

    /// The share of a source's rows that meet the conditions, for one row of what it is joined to. That has
    /// `outer_size` rows before any condition.
    pub(super) fn share(&self, join: &Join, conditions: &[&Expr], outer_size: f64) -> f64 {
        let (own, sample): (Slots, _) = (join.slots().collect(), self.sample(join));
        let (mut share, mut tried) = (1.0, Vec::new());
        for &condition in conditions {
            let mut condition = condition.clone();
            let is_equality = matches!(condition, Expr::Operation(Operator::Binary(Binary::Equal), _));
            if !condition.inputs().is_subset(&own) {
                share *= match super::access::equality(&mut condition, &own) {
                    Some((ours, _)) => self.share_of_one_value(join, ours, sample.as_deref(), outer_size),
                    None => OTHER_SHARE,
                };
            } else if sample.is_some() && is_plain(&mut condition) {
                tried.push(condition);
            } else {
                share *= if is_equality { EQUAL_SHARE } else { OTHER_SHARE };
            }
        }
        let Some(sample) = sample.filter(|_| !tried.is_empty()) else { return share };
        let mut met = 0.0_f64;
        self.try_on(&sample, join, |runner| met += f64::from(runner.all_hold(&tried).unwrap_or(true)));
        share * met.max(0.5) / sample.len() as f64
    }

    /// The chance that two rows have the same value.
    fn share_of_one_value(
        &self,
        join: &Join,
        mut value: Expr,
        sample: Option<&Sample>,
        outer_size: f64,
    ) -> f64 {
        let size = self.size(join).max(1.0);
        let Some(sample) = sample.filter(|sample| sample.len() > 1 && is_plain(&mut value)) else {
            // As if each row of the larger side named one of the smaller.
            return 1.0 / size.min(outer_size).max(1.0);
        };
        let (mut counts, mut pairs) = (HashMap::<Value, f64>::default(), 0.0);
        self.try_on(sample, join, |runner| {
            if let Some(value) = runner.evaluate(&value).ok().filter(Value::is_valued) {
                let count = counts.entry(value).or_default();
                pairs += 2.0 * *count;
                *count += 1.0;
            }
        });
        pairs / (sample.len() * (sample.len() - 1)) as f64 + 1.0 / size
    }
}
