//! Binding expressions.

use super::{Binder, Kind, Variable, duplicate};
use crate::plan::{Binding, Comprehension, Expr, Operator, Slot, Subquery};
use crate::syntax::{self, Identifier};
use crate::{Error, Place, Result, Text, Value, code, functions};

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        crate::budget::with_stack(|| self.expr_within_stack(expr))
    }

    fn expr_within_stack(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        use syntax::Expr as E;
        let (operator, operands): (_, Vec<&E>) = match expr {
            E::Literal(value) => return Ok(Expr::Constant(value.clone())),
            E::Parameter(name, place) => return self.parameter(name, *place).map(Expr::Constant),
            E::Identifier(name) => return self.identifier(name),
            E::Document(place) => return Ok(Expr::Variable(self.only_row("SELF", *place)?.slot)),
            E::Field(base, name) => return Ok(field(self.expr(base)?, name)),
            E::Comprehension(it) => return self.comprehension(it),
            E::Call(call) => return self.call(call),
            E::Subquery(select) => return Ok(Expr::Subquery(Box::new(self.subquery(select)?))),
            E::Sequence { name, next } => {
                (Operator::Sequence { name: self.qualified(name), next: *next }, Vec::new())
            }
            E::ComputedField { base, name, ignore_case } => {
                (Operator::ComputedField { ignore_case: *ignore_case }, vec![base, name])
            }
            E::Element(base, index) => (Operator::Element, vec![base, index]),
            E::Slice { base, start, end } => (
                Operator::Slice { start: start.is_some(), end: end.is_some() },
                [base].into_iter().chain(start).chain(end).map(|operand| &**operand).collect(),
            ),
            E::Star(base) => {
                let star =
                    functions::find("array_star").ok_or_else(|| super::invalid("[*] is not available"))?;
                (Operator::Call(star), vec![base])
            }
            E::Array(elements) => (Operator::Array, elements.iter().collect()),
            E::Object(fields) => return self.object(fields),
            E::And(operands) => (Operator::And, operands.iter().collect()),
            E::Or(operands) => (Operator::Or, operands.iter().collect()),
            E::Unary(operator, operand) => (Operator::Unary(*operator), vec![operand]),
            E::Binary(operator, left, right) => (Operator::Binary(*operator), vec![left, right]),
            E::Between(operands) => (Operator::Between, operands.iter().collect()),
            E::Like { value, pattern, escape } => (
                Operator::Like,
                [value, pattern].into_iter().chain(escape).map(|operand| &**operand).collect(),
            ),
            E::Case { subject, branches, otherwise } => {
                let branches = branches.iter().flat_map(|(condition, result)| [condition, result]);
                let otherwise = otherwise.as_deref().unwrap_or(&E::Literal(Value::Null));
                let operands = subject.as_deref().into_iter().chain(branches).chain([otherwise]);
                (Operator::Case { subject: subject.is_some() }, operands.collect())
            }
        };
        Ok(Expr::Operation(operator, self.exprs(operands)?))
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e syntax::Expr>,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn optional(&mut self, expr: &Option<syntax::Expr>) -> Result<Option<Expr>> {
        expr.as_ref().map(|expr| self.expr(expr)).transpose()
    }

    pub(super) fn subquery(&mut self, select: &syntax::Select) -> Result<Subquery> {
        let query = self.select(select)?.0;
        Ok(Subquery::new(query, None, select.to_string()))
    }

    pub(super) fn parameter(&self, name: &str, place: Place) -> Result<Value> {
        let (kind, value) = match name.parse::<usize>() {
            Ok(number) => {
                ("positional", number.checked_sub(1).and_then(|index| self.around.positional.get(index)))
            }
            Err(_) => ("named", self.around.named.and_then(|named| named.get(name))),
        };
        value.cloned().ok_or_else(|| {
            let known = self.around.named.into_iter().flat_map(|named| named.keys());
            Error::evaluation(format!("No value for {kind} parameter ${name}"))
                .suggesting(name, known)
                .at(place)
        })
    }

    /// A function's or sequence's name that means the same outside this query context.
    pub(super) fn qualified(&self, name: &syntax::Name) -> syntax::Name {
        let mut name = name.clone();
        if let (None, [_], Some(within)) = (&name.namespace, &name.parts[..], self.around.scope) {
            name.parts.splice(0..0, [within.bucket.as_str().into(), within.scope.as_str().into()]);
        }
        name
    }

    fn identifier(&self, name: &Identifier) -> Result<Expr> {
        match self.find(&name.name, name.ignore_case) {
            Some(variable) => Ok(Expr::Variable(variable.slot)),
            None => Ok(field(Expr::Variable(self.only_row(&name.name, name.place)?.slot), name)),
        }
    }

    pub(super) fn only_row(&self, name: &str, place: Place) -> Result<&Variable> {
        self.level.only_row.as_ref().ok_or_else(|| {
            let rows = self.variables[self.level.first_variable..].iter();
            let message =
                match rows.clone().find(|it| matches!(it.kind, Kind::Keyspace | Kind::WithRow | Kind::Row)) {
                    Some(row) => format!(
                        "Ambiguous reference to field '{name}': say whose it is, as in {}.{name}",
                        row.name
                    ),
                    None => {
                        format!("Ambiguous reference to field '{name}': there is no FROM for it to come from")
                    }
                };
            let known = self.variables.iter().map(|variable| &variable.name);
            Error::new(code::AMBIGUOUS_REFERENCE, message).suggesting(name, known).at(place)
        })
    }

    fn object(&mut self, fields: &[(syntax::Expr, syntax::Expr)]) -> Result<Expr> {
        let name_of = |name: &syntax::Expr| match name {
            syntax::Expr::Literal(Value::String(name)) => Some(name.clone()),
            _ => None,
        };
        let names: Option<Vec<Text>> = fields.iter().map(|(name, _)| name_of(name)).collect();
        match names.filter(|names| foldhash::HashSet::from_iter(names).len() == names.len()) {
            Some(names) => {
                let values = self.exprs(fields.iter().map(|(_, value)| value))?;
                Ok(Expr::record(names.into_iter().zip(values).collect()))
            }
            None => Ok(Expr::Operation(
                Operator::Object,
                self.exprs(fields.iter().flat_map(|(name, value)| [name, value]))?,
            )),
        }
    }

    fn comprehension(&mut self, it: &syntax::Comprehension) -> Result<Expr> {
        self.with_locals(|binder| {
            let bindings = binder.bindings(&it.bindings)?;
            let (condition, results) = (binder.optional(&it.condition)?, binder.exprs(&it.results)?);
            Ok(Expr::Comprehension(Box::new(Comprehension { kind: it.kind, bindings, condition, results })))
        })
    }

    /// The variables of any [`Self::bindings`] in `bind` go out of scope after it.
    pub(super) fn with_locals<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = (self.variables.len(), self.locals_in_use);
        let bound = bind(self);
        self.variables.truncate(before.0);
        self.locals_in_use = before.1;
        bound
    }

    pub(super) fn bindings(&mut self, bindings: &[syntax::Binding]) -> Result<Vec<Binding>> {
        let sources = self.exprs(bindings.iter().map(|binding| &binding.source))?;
        let first = self.variables.len();
        let mut bind = |(binding, source): (&syntax::Binding, Expr)| {
            let position = binding.position.as_ref().map(|name| self.local(name, first)).transpose()?;
            Ok(Binding {
                position,
                variable: self.local(&binding.variable, first)?,
                within: binding.within,
                source,
            })
        };
        bindings.iter().zip(sources).map(&mut bind).collect()
    }

    fn local(&mut self, name: &Text, first_sibling: usize) -> Result<Slot> {
        let clashes = |(index, it): (usize, &Variable)| {
            it.name == *name && (it.kind == Kind::With || index >= first_sibling)
        };
        if self.variables.iter().enumerate().any(clashes) {
            return Err(duplicate(name));
        }
        if self.locals_in_use == self.locals.len() {
            self.locals.push(self.layout.slot(name.clone()));
        }
        let slot = self.locals[self.locals_in_use];
        self.locals_in_use += 1;
        self.variables.push(Variable {
            name: name.clone(),
            slot,
            meta: None,
            position: None,
            kind: Kind::Local,
        });
        Ok(slot)
    }
}

fn field(base: Expr, name: &Identifier) -> Expr {
    if name.ignore_case {
        Expr::Operation(
            Operator::ComputedField { ignore_case: true },
            vec![base, Expr::Constant(name.name.clone().into())],
        )
    } else {
        base.field(name.name.clone())
    }
}
