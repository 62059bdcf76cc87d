//! Turns a syntax tree into a plan: resolves every name, checks what the grammar cannot, and checks permissions.

mod call;
mod change;
mod expr;
mod from;
mod grouping;
mod projection;
mod select;
mod with;

use std::collections::HashMap;

pub(crate) use with::recursion_limits;

use crate::context::Context;
use crate::definitions::UserFunction;
use crate::plan::{self, Aggregation, Layout, Program, Slot, WindowCall, Work};
use crate::syntax::{self, Identifier};
use crate::{Columns, Error, Place, Result, Scope, Text, Value, code};

/// What a statement's parameters and one-part names stand for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Surroundings<'a> {
    pub named: Option<&'a HashMap<String, Value>>,
    pub positional: &'a [Value],
    pub scope: Option<&'a Scope>,
}

impl<'a> Surroundings<'a> {
    pub fn of(context: &Context<'a>) -> Self {
        let request = context.request;
        Self { named: Some(&request.named), positional: &request.positional, scope: request.scope.as_ref() }
    }
}

pub(crate) fn query(
    select: &syntax::Select,
    around: Surroundings,
    context: &Context,
) -> Result<(Program, Columns)> {
    let mut binder = Binder::new(around, context);
    let (query, columns) = binder.select(select)?;
    Ok((binder.finish(Work::Query(query)), columns))
}

pub(crate) fn change(change: &syntax::Change, context: &Context) -> Result<(Program, Columns)> {
    let mut binder = Binder::new(Surroundings::of(context), context);
    let (change, columns) = binder.change(change)?;
    Ok((binder.finish(Work::Change(Box::new(change))), columns))
}

/// An expression whose `parameters` take the first slots.
pub(crate) fn value(
    expr: &syntax::Expr,
    parameters: &[Text],
    around: Surroundings,
    context: &Context,
) -> Result<Program> {
    let mut binder = Binder::new(around, context);
    for name in parameters {
        binder.add(name.clone(), Kind::Argument);
    }
    let expr = binder.expr(expr)?;
    Ok(binder.finish(Work::Value(expr)))
}

/// Expressions whose bare fields are those of the value in the first slot.
pub(crate) fn on_row<'e>(
    exprs: impl Iterator<Item = &'e syntax::Expr>,
    context: &Context,
) -> Result<(Layout, Vec<plan::Expr>)> {
    let mut binder = Binder::new(Surroundings::default(), context);
    binder.add(Text::new(), Kind::Row);
    // It has no name, which could hide a field's.
    binder.level.only_row = binder.variables.pop();
    let exprs = exprs.map(|expr| binder.expr(expr)).collect::<Result<_>>()?;
    Ok((binder.layout, exprs))
}

/// Expressions whose bare fields are those of a collection's documents. The join has their slots, and what is read.
pub(crate) fn of_documents(
    exprs: &[syntax::Expr],
    collection: settee_storage::Collection,
    context: &Context,
) -> Result<(Layout, plan::Join, Vec<plan::Expr>)> {
    let mut binder = Binder::new(Surroundings::default(), context);
    let (slot, meta) = (binder.layout.slot("SELF"), Some(binder.layout.slot("META()")));
    binder.level.only_row = Some(Variable { name: Text::new(), slot, meta, position: None, kind: Kind::Row });
    let mut join = plan::Join { meta, ..plan::Join::inner(binder.scan(collection, None, &[])?, slot) };
    let mut exprs = binder.exprs(exprs)?;
    plan::optimize_for(&mut join, &mut exprs, &mut binder.layout, context);
    Ok((binder.layout, join, exprs))
}

pub(crate) fn function(function: &UserFunction, context: &Context) -> Result<Program> {
    let around = Surroundings { scope: function.scope.as_ref(), ..Surroundings::default() };
    value(&function.body, function.parameters.as_deref().unwrap_or(&["args".into()]), around, context)
}

struct Binder<'a> {
    context: &'a Context<'a>,
    around: Surroundings<'a>,
    layout: Layout,
    /// Those in scope, outermost first.
    variables: Vec<Variable>,
    /// The slots of comprehensions' variables, which are reused from one to the next.
    locals: Vec<Slot>,
    locals_in_use: usize,
    level: Level,
}

#[derive(Clone)]
struct Variable {
    name: Text,
    slot: Slot,
    meta: Option<Slot>,
    /// Of an unnested element in its array.
    position: Option<Slot>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Argument,
    With,
    /// A term of FROM that goes by its keyspace's name.
    Keyspace,
    /// A term of FROM that goes by the name of the WITH that it reads.
    WithRow,
    /// Any other term of FROM.
    Row,
    Let,
    Local,
    /// Named by LETTING or GROUP AS, and so unknown until the rows have been grouped.
    Grouped,
    /// A named term of the projection, which only ORDER BY sees.
    Output,
}

/// What belongs to the innermost SELECT.
#[derive(Default)]
struct Level {
    first_variable: usize,
    first_local: usize,
    /// What a bare field belongs to, if there is only one term in FROM.
    only_row: Option<Variable>,
    phase: Phase,
    aggregates: Vec<(Slot, Aggregation)>,
    windows: Vec<(Slot, WindowCall)>,
    named_windows: Vec<(Identifier, syntax::Window)>,
}

/// When an expression is worked out, which decides what it may use.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Phase {
    #[default]
    Rows,
    Groups,
    Results,
}

impl<'a> Binder<'a> {
    fn new(around: Surroundings<'a>, context: &'a Context<'a>) -> Self {
        let (layout, level) = Default::default();
        Self { context, around, layout, variables: Vec::new(), locals: Vec::new(), locals_in_use: 0, level }
    }

    fn finish(self, work: Work) -> Program {
        let mut program = Program { layout: self.layout, work };
        plan::optimize(&mut program, self.context);
        program
    }

    fn add(&mut self, name: Text, kind: Kind) -> Slot {
        let slot = self.layout.slot(name.clone());
        self.variables.push(Variable { name, slot, meta: None, position: None, kind });
        slot
    }

    /// As [`Self::add`], for a name that this SELECT must not have already, nor any WITH around it.
    fn declare(&mut self, name: &Text, place: Place, kind: Kind) -> Result<Slot> {
        let is_own = |index: usize| index >= self.level.first_variable;
        let clashes = |(index, other): (usize, &Variable)| {
            other.name == *name
                && if other.kind == Kind::With { kind != Kind::WithRow } else { is_own(index) }
        };
        if self.variables.iter().enumerate().any(clashes) {
            return Err(duplicate(name).at(place));
        }
        Ok(self.add(name.clone(), kind))
    }

    fn find(&self, name: &str, ignore_case: bool) -> Option<&Variable> {
        let is_known = |index: usize, kind: Kind| match kind {
            _ if index < self.level.first_variable => true,
            Kind::Grouped => self.level.phase >= Phase::Groups,
            Kind::Output => self.level.phase == Phase::Results,
            _ => true,
        };
        let fits = |&(index, it): &(usize, &Variable)| {
            (it.name == name || ignore_case && it.name.eq_ignore_ascii_case(name)) && is_known(index, it.kind)
        };
        self.variables.iter().enumerate().rfind(fits).map(|(_, variable)| variable)
    }

    /// Binds a SELECT, whose variables then go out of scope.
    fn in_new_level<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let level = Level {
            first_variable: self.variables.len(),
            first_local: self.locals_in_use,
            ..Level::default()
        };
        // What the phase hides must stay hidden from a subquery too.
        let hidden: Vec<_> = (self.level.first_variable..self.variables.len())
            .filter(|&index| match self.variables[index].kind {
                Kind::Grouped => self.level.phase < Phase::Groups,
                Kind::Output => self.level.phase < Phase::Results,
                _ => false,
            })
            .collect();
        let names: Vec<_> =
            hidden.iter().map(|&index| std::mem::take(&mut self.variables[index].name)).collect();
        let outer = std::mem::replace(&mut self.level, level);
        let bound = crate::budget::with_stack(|| bind(self));
        self.variables.truncate(self.level.first_variable);
        self.level = outer;
        hidden.into_iter().zip(names).for_each(|(index, name)| self.variables[index].name = name);
        bound
    }

    fn in_phase<T>(&mut self, phase: Phase, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.level.phase, phase);
        let bound = bind(self);
        self.level.phase = outer;
        bound
    }
}

fn duplicate(name: &str) -> Error {
    Error::new(
        code::DUPLICATE_ALIAS,
        format!("Duplicate alias {name}: give one of them another name with AS"),
    )
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(code::SEMANTICS, message)
}

/// The name that a term goes by if it is not given one.
fn implicit_name(expr: &syntax::Expr) -> Option<&Identifier> {
    match expr {
        syntax::Expr::Identifier(name) | syntax::Expr::Field(_, name) => Some(name),
        syntax::Expr::ComputedField { name, .. } => implicit_name(name),
        _ => None,
    }
}
