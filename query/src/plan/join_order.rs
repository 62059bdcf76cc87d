//! Puts inner joins in the order that is expected to cost least.

use super::choose::{Choice, Place};
use super::estimate::{FETCHED, ON_VECTORS, ROW, SCAN};
use super::{Expr, Planner, Slots, Source, Step};

/// With more sources than this, only the first as written is tried first; and with more than that, nothing is moved.
const MAX_FIRSTS: usize = 6;
const MAX_SOURCES: usize = 16;
const MAX_STEPS: usize = 64;
/// Estimates are rough, so the written order stays unless another costs less than this share of it.
const WORTH_MOVING: f64 = 0.7;

/// A condition, and the slots that it reads.
pub(super) type Condition = (Slots, Expr);

/// The steps that may be moved.
struct Joins<'j> {
    steps: &'j [Step],
    /// For each, the slots that it reads from the others. Those that read none and are joins are the sources.
    inputs: Vec<Slots>,
    conditions: &'j [Condition],
    builds_few: bool,
}

/// Some of the steps, in an order.
#[derive(Clone)]
struct Path {
    order: Vec<usize>,
    unset: Slots,
    rows: f64,
    cost: f64,
    last_size: f64,
    is_on_vectors: bool,
}

impl Planner<'_, '_> {
    pub(super) fn order_joins(&mut self, steps: &mut Vec<Step>, conditions: &[Condition], builds_few: bool) {
        let is_join = |step: &Step| matches!(step, Step::Join(_));
        let may_be_source =
            |step: &&Step| matches!(step, Step::Join(join) if !matches!(join.source, Source::Unnest(_)));
        if steps.iter().filter(may_be_source).count() < 2
            || steps.len() > MAX_STEPS
            || !self.context.request.plans_by_cost
        {
            return;
        }
        let own: Slots = steps.iter().flat_map(Step::slots).collect();
        let inputs = steps.iter_mut().map_while(|step| {
            let (mut inputs, mut is_volatile) = (Slots::new(), false);
            step.parts(&mut |part| is_volatile |= part.is_volatile());
            step.parts(&mut |part| inputs.extend(part.inputs().intersection(&own)));
            (!is_volatile && !matches!(step, Step::Join(join) if join.outer || join.nest)).then_some(inputs)
        });
        let inputs: Vec<_> = inputs.collect();
        let joins = Joins { steps: &steps[..inputs.len()], inputs, conditions, builds_few };
        let count = joins.steps.len();
        let sources: Vec<_> =
            (0..count).filter(|&at| is_join(&steps[at]) && joins.inputs[at].is_empty()).collect();
        let size =
            |&at: &usize| if let Step::Join(join) = &steps[at] { self.size(join).max(1.0) } else { 1.0 };
        if !(2..=MAX_SOURCES).contains(&sources.len())
            || sources.iter().map(size).product::<f64>() * ROW < SCAN
        {
            return;
        }

        let start = Path {
            order: Vec::new(),
            unset: own,
            rows: 1.0,
            cost: 0.0,
            last_size: 1.0,
            is_on_vectors: false,
        };
        let written = (0..count).fold(start.clone(), |path, at| self.extend(&joins, path, at));
        let firsts = &sources[..if sources.len() <= MAX_FIRSTS { sources.len() } else { 1 }];
        let paths = firsts.iter().map(|&first| {
            let mut path = self.with_source(&joins, start.clone(), first);
            loop {
                let mut left: Vec<_> =
                    sources.iter().copied().filter(|at| !path.order.contains(at)).collect();
                if left.iter().any(|&at| joins.is_connected(&path, at)) {
                    left.retain(|&at| joins.is_connected(&path, at));
                }
                let longer = left.into_iter().map(|at| self.with_source(&joins, path.clone(), at));
                match longer.min_by(|a, b| a.cost.total_cmp(&b.cost)) {
                    Some(best) => path = best,
                    None => return path,
                }
            }
        });
        let best = paths.min_by(|a, b| a.cost.total_cmp(&b.cost));
        if let Some(best) = best.filter(|best| best.cost < written.cost * WORTH_MOVING) {
            let mut moved: Vec<_> = steps.drain(..count).map(Some).collect();
            steps.splice(0..0, best.order.iter().filter_map(|&at| moved[at].take()));
        }
    }

    /// Adds a source, and then each step that has been waiting for it.
    fn with_source(&mut self, joins: &Joins, path: Path, source: usize) -> Path {
        (0..joins.steps.len()).fold(self.extend(joins, path, source), |path, at| {
            let is_source = matches!(joins.steps[at], Step::Join(_)) && joins.inputs[at].is_empty();
            let is_due = !is_source && !path.order.contains(&at) && joins.inputs[at].is_disjoint(&path.unset);
            if is_due { self.extend(joins, path, at) } else { path }
        })
    }

    fn extend(&mut self, joins: &Joins, mut path: Path, at: usize) -> Path {
        if let Step::Join(join) = &joins.steps[at] {
            let is_first = path.order.is_empty();
            let place = Place {
                unset: &path.unset,
                is_first,
                runs: path.rows,
                outer_size: path.last_size,
                may_vectorize: is_first,
                builds_few: joins.builds_few,
                is_followed: true,
            };
            let conditions = joins.due(&path, at).map(|(_, condition)| condition).collect();
            if let Some(choice) = Choice::best(self.choices(join, conditions, place, None)) {
                let (matches, mut cost) =
                    (choice.estimate.map_or(1.0, |estimate| estimate.rows), choice.cost);
                path.rows = (path.rows * matches).max(1.0);
                // Unnesting costs much the same in any order, and how many rows it makes is only a guess.
                if !matches!(join.source, Source::Unnest(_)) {
                    // Rows stay on vectors while each has one match, and that is then looked up once for each value.
                    path.is_on_vectors &= matches < 2.0;
                    if path.is_on_vectors {
                        cost = cost.min(SCAN + self.size(join) * FETCHED);
                    }
                    path.is_on_vectors |= choice.is_on_vectors && joins.builds_few;
                    path.cost += cost + path.rows * if path.is_on_vectors { ON_VECTORS } else { ROW };
                }
            }
            if joins.inputs[at].is_empty() {
                path.last_size = self.size(join);
            }
        }
        joins.steps[at].slots().iter().for_each(|slot| _ = path.unset.remove(slot));
        path.order.push(at);
        path
    }
}

impl Joins<'_> {
    /// The conditions that can be tested once a step is added, and not before.
    fn due(&self, path: &Path, at: usize) -> impl Iterator<Item = &Condition> {
        let own = self.steps[at].slots();
        self.conditions.iter().filter(move |(inputs, _)| {
            inputs.iter().any(|slot| own.contains(slot))
                && inputs.intersection(&path.unset).all(|slot| own.contains(slot))
        })
    }

    /// Whether a condition ties a source to those before it.
    fn is_connected(&self, path: &Path, at: usize) -> bool {
        let is_earlier =
            |slot: &usize| path.order.iter().any(|&step| self.steps[step].slots().contains(slot));
        self.due(path, at).any(|(inputs, _)| inputs.iter().any(is_earlier))
    }
}
