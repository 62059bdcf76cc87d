//! Works out which parts of each document a statement uses, by following its expressions from last to first.

use super::{Block, Body, Expr, Join, Operator, Part, Program, Query, Reads, Slot, Source, Step, Work};
use crate::Text;
use crate::budget::with_stack;
use crate::syntax::{ComprehensionKind, Unary};
use crate::value::{MAX_DEPTH, Needs};

/// Of a value with more wanted parts, all is read.
const MAX_NEEDS: usize = 4_096;

pub(super) fn narrow_reads(program: &mut Program) {
    let mut demands = Demands(vec![None; program.layout.names.len()]);
    match &mut program.work {
        Work::Change(change) => {
            change.parts_after_steps(&mut |part| demands.part(part));
            change.returned_meta = demands.of(change.meta);
            if change.actions.iter().any(|(_, action)| matches!(action, super::Action::Update(_))) {
                demands.slot(change.slot, Needs::ALL);
            }
            // The change itself finds the document by its key and CAS.
            for name in ["id", "cas"] {
                demands.slot(change.meta, Needs::ALL.in_field(name.into()));
            }
            demands.steps(&mut change.rows.steps);
        }
        work => work.parts(&mut |part| demands.part(part)),
    }
}

/// Has a join read only what some expressions use.
pub(super) fn narrow_to(join: &mut Join, exprs: &mut [Expr], slots: usize) {
    let mut demands = Demands(vec![None; slots]);
    exprs.iter_mut().for_each(|expr| demands.expr(expr, Needs::ALL));
    demands.join(join);
}

/// For each slot, what is used of it.
struct Demands(Vec<Option<Needs>>);

impl Demands {
    fn slot(&mut self, slot: Slot, needs: Needs) {
        // A long chain of LETs or joins could otherwise make a tree of any size.
        let needs = if needs.depth() > MAX_DEPTH || needs.size() > MAX_NEEDS { Needs::ALL } else { needs };
        self.0[slot].get_or_insert_default().add(needs);
    }

    fn of(&self, slot: Slot) -> Needs {
        self.0[slot].clone().unwrap_or_default()
    }

    fn part(&mut self, part: Part) {
        match part {
            Part::Expr(expr) => self.expr(expr, Needs::ALL),
            Part::Query(query) => self.query(query, Needs::ALL),
        }
    }

    fn expr(&mut self, expr: &mut Expr, needs: Needs) {
        match expr {
            Expr::Variable(slot) => self.slot(*slot, needs),
            Expr::Field(base, name) => match &mut **base {
                Expr::Operation(Operator::Call(function), array) if function.name == "ARRAY_STAR" => {
                    self.expr(&mut array[0], Needs::ALL.in_field(name.clone()).in_elements());
                }
                base => self.expr(base, needs.in_field(name.clone())),
            },
            Expr::Operation(Operator::Element, operands) => {
                self.expr(&mut operands[0], needs.in_elements());
                self.expr(&mut operands[1], Needs::ALL);
            }
            Expr::Operation(
                Operator::Unary(Unary::IsMissing | Unary::IsNull | Unary::IsValued | Unary::Exists),
                operands,
            ) => {
                self.expr(&mut operands[0], Needs::TYPE);
            }
            Expr::Operation(Operator::Call(function), operands)
                if function.name.eq_ignore_ascii_case("array_length") =>
            {
                self.expr(&mut operands[0], Needs::TYPE);
            }
            Expr::Operation(Operator::Record(names), operands) => {
                let of_field = |name: &Text| needs.of_field(name).cloned().unwrap_or_default();
                names.iter().zip(operands).for_each(|(name, operand)| self.expr(operand, of_field(name)));
            }
            Expr::Comprehension(it) => {
                let of_results = match it.kind {
                    ComprehensionKind::Array => needs.of_elements().cloned().unwrap_or_default(),
                    ComprehensionKind::First => needs,
                    _ => Needs::ALL,
                };
                it.results.iter_mut().for_each(|result| self.expr(result, of_results.clone()));
                it.condition.iter_mut().for_each(|condition| self.expr(condition, Needs::ALL));
                // Taken before any source is followed, because a comprehension in one has the same slots.
                let of_variables: Vec<_> =
                    it.bindings.iter().map(|binding| self.0[binding.variable].take()).collect();
                for (binding, needs) in it.bindings.iter_mut().zip(of_variables) {
                    let is_plain = !binding.within && binding.position.is_none();
                    self.expr(
                        &mut binding.source,
                        if is_plain { needs.unwrap_or_default().in_elements() } else { Needs::ALL },
                    );
                }
            }
            Expr::Subquery(subquery) if subquery.recursion.is_none() => {
                self.query(&mut subquery.query, needs.of_elements().cloned().unwrap_or_default());
            }
            _ => expr.parts(&mut |part| self.part(part)),
        }
    }

    /// `needs` is what is used of each of the query's rows.
    fn query(&mut self, query: &mut Query, needs: Needs) {
        with_stack(|| match &mut query.body {
            Body::Block(block) => self.block(block, needs),
            Body::Combined(..) => match query.branches() {
                Some(branches) => branches.into_iter().for_each(|branch| self.query(branch, needs.clone())),
                None => query.parts(&mut |part| self.part(part)),
            },
        });
    }

    fn block(&mut self, block: &mut Block, needs: Needs) {
        let mut result = block.result.take();
        self.expr(&mut result, if block.distinct { Needs::ALL } else { needs });
        block.parts_after_grouping(&mut |part| self.part(part));
        block.result = result;
        if let Some(group) = &mut block.group {
            let calls = group
                .aggregates
                .iter_mut()
                .flat_map(|(_, call)| [&mut call.argument].into_iter().chain(&mut call.filter));
            group
                .keys
                .iter_mut()
                .map(|(_, key)| key)
                .chain(calls)
                .for_each(|expr| self.expr(expr, Needs::ALL));
        }
        self.steps(&mut block.steps);
        block.offset.iter_mut().chain(&mut block.limit).for_each(|count| self.expr(count, Needs::ALL));
        block.with.iter_mut().rev().for_each(|(slot, value)| self.expr(value, self.of(*slot)));
    }

    fn steps(&mut self, steps: &mut [Step]) {
        for step in steps.iter_mut().rev() {
            match step {
                Step::Let(slot, value) => self.expr(value, self.of(*slot)),
                Step::Filter(condition) => self.expr(condition, Needs::ALL),
                Step::Join(join) => self.join(join),
            }
        }
    }

    fn join(&mut self, join: &mut Join) {
        let mut later = self.take_reads(join);
        if join.nest {
            later.body = Some(later.body.and_then(|array| array.of_elements().cloned()).unwrap_or_default());
        }
        join.conditions().for_each(|condition| self.expr(condition, Needs::ALL));
        let first = self.take_reads(join);
        let mut reads = first.clone();
        for (all, more) in [(&mut reads.body, later.body), (&mut reads.meta, later.meta)] {
            more.into_iter().for_each(|more| all.get_or_insert_default().add(more));
        }
        let of_row = reads.body.clone().unwrap_or_default();
        match &mut join.source {
            Source::Collection(scan) => {
                let is_much_less = reads.body.as_ref().is_some_and(|needs| needs.all)
                    && first.body.as_ref().is_none_or(|needs| !needs.all);
                scan.first_reads =
                    Some(first).filter(|_| is_much_less && !join.on.is_empty() && join.table.is_none());
                scan.reads = reads;
                join.source.parts(&mut |part| self.part(part));
            }
            Source::External(scan) => scan.reads = reads,
            Source::System(..) | Source::Rows(_) => join.source.parts(&mut |part| self.part(part)),
            Source::Unnest(array) => self.expr(array, of_row.in_elements()),
            Source::Values(value) => {
                let mut either = of_row.clone().in_elements();
                either.add(of_row);
                self.expr(value, either);
            }
            Source::Query(query) => self.query(query, of_row),
        }
    }

    fn take_reads(&mut self, join: &Join) -> Reads {
        Reads { body: self.0[join.slot].take(), meta: join.meta.and_then(|meta| self.0[meta].take()) }
    }
}
