//! Edits a plan so that it gives the same rows with less work.

use super::{Body, Expr, Layout, Operator, Part, Program, Slots, Step, Work, access, needs};
use crate::context::Context;
use crate::execute::Runner;
use crate::syntax::{Binary, Unary};

pub(crate) fn optimize(program: &mut Program, context: &Context) {
    let mut optimizer =
        Optimizer { layout: &mut program.layout, runner: Runner::new(context, &Layout::default()) };
    program.work.parts(&mut |part| optimizer.part(part));
    if let Work::Change(change) = &mut program.work {
        arrange(&mut change.steps, &mut program.layout);
    }
    needs::narrow_reads(program);
    program.work.parts(&mut |part| super::vectorize::vectorize(part, &mut program.layout));
}

struct Optimizer<'a, 'l> {
    layout: &'l mut Layout,
    runner: Runner<'a>,
}

impl Optimizer<'_, '_> {
    fn part(&mut self, part: Part) {
        match part {
            Part::Expr(expr) => {
                expr.parts(&mut |part| self.part(part));
                self.simplify(expr);
            }
            Part::Query(query) => {
                Part::Query(query).parts(&mut |part| self.part(part));
                if let Body::Block(block) = &mut query.body {
                    arrange(&mut block.steps, self.layout);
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
            Expr::Operation(operator @ Operator::Binary(Binary::In), _) => {
                *operator = Operator::InSet(self.layout.memo())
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
                    subquery.memo = Some((self.layout.memo(), inputs.into_iter().collect()));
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

/// Moves each condition to just after the last step that it depends on, and chooses how to do each join.
fn arrange(steps: &mut Vec<Step>, layout: &mut Layout) {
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

    let own: Slots = steps.iter().flat_map(Step::slots).collect();
    let mut unset = own.clone();
    let mut ready = |unset: &Slots| -> Vec<Expr> {
        conditions
            .extract_if(.., |(inputs, _)| inputs.is_disjoint(unset))
            .map(|(_, condition)| condition)
            .collect()
    };
    let mut arranged = Vec::from_iter(ready(&unset).into_iter().map(Step::Filter));
    for (index, mut step) in std::mem::take(steps).into_iter().enumerate() {
        for slot in step.slots() {
            unset.remove(&slot);
        }
        let mut after = ready(&unset);
        if let Step::Join(join) = &mut step {
            if !join.outer && !join.nest {
                join.on.append(&mut after);
            }
            access::choose(join, &own, index == 0, layout);
        }
        arranged.push(step);
        arranged.extend(after.into_iter().map(Step::Filter));
    }
    *steps = arranged;
    steps.append(&mut last);
}
