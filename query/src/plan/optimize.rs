//! Edits a plan so that it gives the same rows with less work.

use super::choose::{Choice, Place, Wish};
use super::cover::Users;
use super::estimate::UNKNOWN_ROWS;
use super::{
    Access, Binding, Block, Body, Comprehension, Expr, Join, Layout, Operator, Part, Planner, Program, Slots,
    Source, Step, Work, access, needs, repeats,
};
use crate::context::Context;
use crate::execute::Runner;
use crate::syntax::{Binary, ComprehensionKind, Unary};

/// How many steps after a join are searched for conditions on its arrays' elements.
const MAX_UNNESTED: usize = 16;

pub(crate) fn optimize(program: &mut Program, context: &Context) {
    let mut optimizer = Optimizer::new(&mut program.layout, context);
    program.work.parts(&mut |part| optimizer.part(part));
    if let Work::Change(change) = &mut program.work {
        optimizer.planner.arrange(&mut change.rows.steps, None);
    }
    needs::narrow_reads(program);
    program.work.parts(&mut |part| super::vectorize::vectorize(part, &mut program.layout, &context.snapshot));
    if let Work::Change(change) = &mut program.work {
        super::vectorize::vectorize_change(change, &mut program.layout, &context.snapshot);
    }
}

/// Likewise for expressions that are worked out for each document of a join.
pub(crate) fn optimize_for(join: &mut Join, exprs: &mut [Expr], layout: &mut Layout, context: &Context) {
    let mut optimizer = Optimizer::new(layout, context);
    exprs.iter_mut().for_each(|expr| optimizer.part(Part::Expr(expr)));
    needs::narrow_to(join, exprs, layout.names.len());
}

struct Optimizer<'a, 'l> {
    planner: Planner<'a, 'l>,
    runner: Runner<'a>,
}

impl<'a, 'l> Optimizer<'a, 'l> {
    fn new(layout: &'l mut Layout, context: &'a Context<'a>) -> Self {
        Self {
            planner: Planner { context, layout, readings: Vec::new() },
            runner: Runner::new(context, &Layout::default()),
        }
    }

    fn part(&mut self, part: Part) {
        match part {
            Part::Expr(expr) => {
                expr.parts(&mut |part| self.part(part));
                self.simplify(expr);
            }
            Part::Query(query) => {
                if self.runner.context.request.plans_by_cost {
                    super::merge::merge_sources(query, self.planner.layout);
                }
                Part::Query(query).parts(&mut |part| self.part(part));
                repeats::note_ignored(query, false);
                if let Body::Block(block) = &mut query.body {
                    let mut steps = std::mem::take(&mut block.steps);
                    self.planner.arrange(&mut steps, Some(block));
                    block.steps = steps;
                    if access::is_in_key_order(block) && self.runner.context.staged.is_none() {
                        (block.order, block.is_in_key_order) = (Vec::new(), true);
                    }
                }
            }
        }
    }

    fn simplify(&mut self, expr: &mut Expr) {
        let is_constant = |expr: &Expr| matches!(expr, Expr::Constant(_));
        match expr {
            Expr::Field(base, _) if is_constant(base) => self.fold(expr),
            Expr::Operation(operator, operands)
                if !operator.is_volatile() && operands.iter().all(is_constant) =>
            {
                self.fold(expr);
            }
            Expr::Operation(operator @ Operator::Binary(Binary::In), operands) => {
                if let [_, Expr::Subquery(subquery)] = &mut operands[..] {
                    repeats::note_ignored(&mut subquery.query, subquery.recursion.is_none());
                }
                *operator = Operator::InSet(self.planner.layout.memo())
            }
            Expr::Operation(Operator::Unary(Unary::Exists), operands) => {
                if let [Expr::Subquery(subquery)] = &mut operands[..] {
                    subquery.first_only = true;
                }
            }
            Expr::Subquery(_) => {
                let inputs = expr.inputs();
                // As in Couchbase, one that is not correlated runs once, whatever it calls.
                if (inputs.is_empty() || !Part::Expr(expr).is_volatile())
                    && let Expr::Subquery(subquery) = expr
                {
                    subquery.memo = Some((self.planner.layout.memo(), inputs.into_iter().collect()));
                }
            }
            _ => {}
        }
    }

    /// An error is left for when the expression is reached, which may be never.
    fn fold(&mut self, expr: &mut Expr) {
        if let Ok(value) = self.runner.evaluate(expr).and_then(|value| self.runner.admit(value)) {
            *expr = Expr::Constant(value);
        }
    }
}

impl Planner<'_, '_> {
    /// Orders the joins, moves each condition to just after the last step that it depends on, and chooses how to do each
    /// join. `block` is the rest of the SELECT, if it is one.
    fn arrange(&mut self, steps: &mut Vec<Step>, block: Option<&mut Block>) {
        let (mut conditions, mut last) = (Vec::new(), Vec::new());
        steps.retain_mut(|step| {
            let mut found = Vec::new();
            match step {
                Step::Filter(condition) => condition.take().split_into(&mut found),
                Step::Join(join) => {
                    std::mem::take(&mut join.on)
                        .into_iter()
                        .for_each(|condition| condition.split_into(&mut found));
                    if join.outer || join.nest {
                        std::mem::swap(&mut join.on, &mut found);
                    }
                }
                Step::Let(..) => {}
            }
            for mut condition in found {
                // A condition such as RANDOM() < 0.1 is to be tested for each row of the place where it was written.
                match (Part::Expr(&mut condition).is_volatile(), &mut *step) {
                    (true, Step::Join(join)) => join.on.push(condition),
                    (true, _) => last.push(Step::Filter(condition)),
                    (false, _) => conditions.push((condition.inputs(), condition)),
                }
            }
            !matches!(step, Step::Filter(_))
        });

        let fixed = block.iter().flat_map(|block| &block.with).map(|(slot, _)| *slot).collect();
        super::archived::note_bounds(steps, &conditions, &fixed, self.context.catalog());
        let builds_few =
            block.as_ref().is_some_and(|it| it.group.is_some() || it.limit.is_some() && !it.order.is_empty());
        self.order_joins(steps, &conditions, builds_few);
        let own: Slots = steps.iter().flat_map(Step::slots).collect();
        let is_correlated = conditions.iter().any(|(inputs, _)| !inputs.is_subset(&own));
        let mut unset = own.clone();
        let mut ready = |unset: &Slots| -> Vec<Expr> {
            conditions
                .extract_if(.., |(inputs, _)| inputs.is_disjoint(unset))
                .map(|(_, condition)| condition)
                .collect()
        };
        let mut arranged = Vec::from_iter(ready(&unset).into_iter().map(Step::Filter));
        for mut step in std::mem::take(steps) {
            for slot in step.slots() {
                unset.remove(&slot);
            }
            let mut after = ready(&unset);
            if let Step::Join(join) = &mut step
                && !join.outer
                && !join.nest
            {
                join.on.append(&mut after);
                if self.context.request.plans_by_cost {
                    super::qualify::qualify(join);
                }
            }
            arranged.push(step);
            arranged.extend(after.into_iter().map(Step::Filter));
        }
        *steps = arranged;
        steps.append(&mut last);
        let place = Place {
            unset: &own,
            is_first: true,
            runs: if is_correlated { UNKNOWN_ROWS } else { 1.0 },
            outer_size: f64::MAX,
            may_vectorize: block.as_deref().is_some_and(|block| may_vectorize(steps, block)),
            builds_few,
            is_followed: false,
        };
        self.choose_all(steps, block, place);
    }

    /// `first` is the place of the first join.
    fn choose_all(&mut self, steps: &mut [Step], mut block: Option<&mut Block>, first: Place) {
        let (mut unset, mut place) = (first.unset.clone(), first);
        // Only a join that an index could serve has a choice that depends on how many rows come before it.
        let has_choice = |step: &Step| matches!(step, Step::Join(join) if matches!(&join.source, Source::Collection(scan) if !self.indexes(scan).is_empty()));
        let last_choice = (1..steps.len()).rfind(|&at| has_choice(&steps[at])).unwrap_or(0);
        for at in 0..steps.len() {
            if let Step::Join(join) = &steps[at] {
                let wish = block.as_deref().filter(|_| at == 0).and_then(Wish::of);
                let is_inner = !join.outer && !join.nest;
                let unnested = if is_inner && matches!(join.source, Source::Collection(_)) {
                    unnested(&steps[at + 1..steps.len().min(at + MAX_UNNESTED)], join.slot)
                } else {
                    Vec::new()
                };
                let here = Place {
                    unset: &unset,
                    may_vectorize: place.may_vectorize && at == 0,
                    is_followed: at < last_choice,
                    ..place
                };
                let mut choices =
                    self.choices(join, join.on.iter().chain(&unnested).collect(), here, wish.as_ref());
                let size = (here.is_followed && matches!(join.source, Source::Collection(_)))
                    .then(|| self.size(join));
                let mut users = block.as_deref_mut().map(|block| Users { steps, block });
                let mut cover = |choice: &Choice| match (&choice.access, &mut users) {
                    (Some(Access::Index(scan)), Some(users)) if scan.lookups.len() == 1 => {
                        users.are_covered(at, &scan.lookups[0])
                    }
                    _ => false,
                };
                choices.iter_mut().for_each(|choice| choice.is_covered = cover(choice));
                let Some(Choice { mut access, estimate, is_covered, .. }) = Choice::best(choices) else {
                    continue;
                };
                if let (Some(Access::Index(scan)), Some(users), true) = (&mut access, &mut users, is_covered)
                {
                    scan.cover = users.cover(at, &scan.lookups[0], self.layout);
                }
                let Step::Join(join) = &mut steps[at] else { continue };
                if let Source::Collection(scan) = &mut join.source {
                    access.into_iter().for_each(|access| scan.access = access);
                    scan.estimate = estimate;
                }
                access::add_table(join, first.unset, place.is_first, self.layout);
                let rows =
                    estimate.map_or(1.0, |estimate| estimate.rows).max(if is_inner { 0.0 } else { 1.0 });
                place.runs = (place.runs * if join.nest { 1.0 } else { rows }).max(1.0);
                (place.is_first, place.outer_size) = (false, size.unwrap_or(place.outer_size));
            }
            steps[at].slots().iter().for_each(|slot| _ = unset.remove(slot));
        }
    }
}

/// Whether a scan of the first source would run on vectors, if it is large enough.
fn may_vectorize(steps: &mut [Step], block: &Block) -> bool {
    let mut is_volatile = false;
    steps.iter_mut().for_each(|step| step.parts(&mut |part| is_volatile |= part.is_volatile()));
    !is_volatile && matches!(steps, [Step::Join(join), ..] if !access::sorts_by_key(block, join))
}

/// For each UNNEST among `steps` of an array within `slot`, the condition that some element meets all of its own.
fn unnested(steps: &[Step], slot: usize) -> Vec<Expr> {
    let any = |(at, step): (usize, &Step)| {
        let Step::Join(join) = step else { return None };
        let Join { source: Source::Unnest(array), outer: false, .. } = &**join else { return None };
        let mut source = array.clone();
        if source.inputs() != [slot].into() {
            return None;
        }
        let all: Vec<_> = join.on.iter().cloned().chain(unnested(&steps[at + 1..], join.slot)).collect();
        let condition = Some(Expr::Operation(Operator::And, Some(all).filter(|all| !all.is_empty())?));
        let bindings = vec![Binding { position: None, variable: join.slot, within: false, source }];
        Some(Expr::Comprehension(Box::new(Comprehension {
            kind: ComprehensionKind::Any,
            bindings,
            condition,
            results: Vec::new(),
        })))
    };
    steps.iter().enumerate().filter_map(any).collect()
}
