//! Binding calls: of scalar, aggregate, window and users' functions.

use super::{Binder, Phase, invalid};
use crate::functions::aggregates::{self, Aggregate};
use crate::functions::window::{self, WindowFunction};
use crate::plan::{Aggregation, Callee, Expr, Operator, Part, Slot, SortKey, WindowCall};
use crate::syntax::{self, Call, Frame, FrameBound, SortTerm};
use crate::{Error, Result, Value, code, definitions, functions};

/// The functions that need more than their arguments' values.
const SPECIAL: [&str; 4] = ["META", "UNNEST_POS", "EVALUATE", "RECURSIVE_CTE"];

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Result<Expr> {
        self.unplaced_call(call).map_err(|error| error.at(call.name.place))
    }

    fn unplaced_call(&mut self, call: &Call) -> Result<Expr> {
        let name = match (&call.name.namespace, &call.name.parts[..]) {
            (None, [name]) => name.to_ascii_uppercase(),
            _ => Default::default(),
        };
        if let Some(window) = &call.over {
            let function = WindowFunction::find(&name)
                .ok_or_else(|| invalid(format!("{} is not a window function", call.name)))?;
            return self.window_call(function, call, window);
        }
        if call.ignore_nulls.is_some() || call.from_last.is_some() {
            return Err(invalid(format!("{} needs an OVER clause to say how it treats nulls", call.name)));
        }
        if let Some(function) = Aggregate::find(&name) {
            return self.aggregate(function, &name, call);
        }
        if call.star || call.distinct || call.filter.is_some() {
            let error =
                invalid(format!("{} is not an aggregate, so it takes no *, DISTINCT or FILTER", call.name));
            return Err(error.suggesting(&name, aggregates::names()));
        }
        let count = call.arguments.len();
        let operator = match (name.as_str(), functions::find(&name)) {
            ("META", _) => return self.meta(call).map(|meta| meta.map_or(Expr::MISSING, Expr::Variable)),
            ("UNNEST_POS" | "UNNEST_POSITION", _) => return self.unnest_position(call),
            ("EVALUATE", _) if (1..=2).contains(&count) => Operator::Evaluate(self.around.scope.cloned()),
            ("RECURSIVE_CTE", _) if (2..=3).contains(&count) => {
                Operator::RecursiveCte(self.around.scope.cloned())
            }
            ("EVALUATE" | "RECURSIVE_CTE", _) => {
                return Err(invalid(format!("{name} cannot take {count} arguments")));
            }
            (_, Some(function)) => function.check_arity(count).map(|()| Operator::Call(function))?,
            _ => Operator::UserCall(self.callee(&call.name, &name, count)?),
        };
        if !matches!(operator, Operator::Call(_)) {
            // What it reads is known only once it runs.
            self.context.freshness.require_all()?;
        }
        Ok(Expr::Operation(operator, self.exprs(&call.arguments)?))
    }

    /// The user's function with this name: the query context's, or else the global one.
    fn callee(&self, name: &syntax::Name, capitals: &str, count: usize) -> Result<Callee> {
        let found = match definitions::function(self.context, &self.qualified(name))? {
            None => definitions::function(
                self.context,
                &syntax::Name {
                    namespace: name.namespace.clone().or(Some("default".into())),
                    ..name.clone()
                },
            )?,
            found => found,
        };
        let Some(function) = found else {
            if WindowFunction::find(capitals).is_some() {
                return Err(invalid(format!("{name} needs an OVER clause")));
            }
            let built_in =
                functions::names().chain(aggregates::names()).chain(window::names()).chain(SPECIAL);
            let unknown = || {
                Error::new(code::SYNTAX, format!("Invalid function {name}")).suggesting(capitals, built_in)
            };
            return Err(functions::refusal(capitals).unwrap_or_else(unknown));
        };
        match &function.parameters {
            Some(parameters) if parameters.len() != count => {
                let message = format!("{name} takes {} arguments, and is given {count}", parameters.len());
                Err(Error::new(code::FUNCTION_ARGUMENTS, message))
            }
            _ => Ok(Callee(name.to_string().into(), function)),
        }
    }

    fn meta(&self, call: &Call) -> Result<Option<Slot>> {
        match &call.arguments[..] {
            [] | [syntax::Expr::Document(_)] => Ok(self.only_row("META()", call.name.place)?.meta),
            [syntax::Expr::Identifier(alias)] => match self.find(&alias.name, alias.ignore_case) {
                Some(variable) => Ok(variable.meta),
                // An index's document has no alias, so there any name stands for it.
                None => self
                    .only_row(&alias.name, alias.place)
                    .map(|row| row.meta.filter(|_| row.name.is_empty())),
            },
            [_] => Ok(None),
            _ => Err(invalid("META takes one alias of a keyspace")),
        }
    }

    fn unnest_position(&self, call: &Call) -> Result<Expr> {
        let variable = match &call.arguments[..] {
            [syntax::Expr::Identifier(alias)] => self.find(&alias.name, alias.ignore_case),
            _ => None,
        };
        let position = variable.and_then(|variable| variable.position);
        position.map(Expr::Variable).ok_or_else(|| invalid("UNNEST_POS takes the alias of an UNNEST"))
    }

    fn aggregate(&mut self, function: Aggregate, name: &str, call: &Call) -> Result<Expr> {
        if self.level.phase < Phase::Groups {
            return Err(invalid(format!(
                "Aggregates such as {name} are not allowed here: only in SELECT, LETTING, HAVING and ORDER BY"
            )));
        }
        let (arguments, filter) = self.in_phase(Phase::Rows, |binder| binder.arguments(name, call))?;
        let Ok([argument]) = <[Expr; 1]>::try_from(arguments) else {
            return Err(invalid(format!("{name} takes one argument")));
        };
        let mut aggregation = Aggregation { function, distinct: call.distinct, argument, filter };
        for expr in [&mut aggregation.argument].into_iter().chain(&mut aggregation.filter) {
            self.check_no_locals(Part::Expr(expr), name)?;
        }
        if let Some((slot, _)) = self.level.aggregates.iter().find(|(_, other)| *other == aggregation) {
            return Ok(Expr::Variable(*slot));
        }
        let slot = self.layout.slot(syntax::Expr::Call(Box::new(call.clone())).to_string());
        self.level.aggregates.push((slot, aggregation));
        Ok(Expr::Variable(slot))
    }

    /// The arguments and the FILTER of an aggregate or a window function.
    fn arguments(&mut self, name: &str, call: &Call) -> Result<(Vec<Expr>, Option<Expr>)> {
        if call.star && (call.distinct || !name.eq_ignore_ascii_case("count")) {
            return Err(invalid("only COUNT takes *, and not with DISTINCT"));
        }
        let mut arguments = self.exprs(&call.arguments)?;
        if call.star && arguments.is_empty() {
            arguments.push(Expr::Constant(Value::Bool(true)));
        }
        Ok((arguments, self.optional(&call.filter)?))
    }

    fn check_no_locals(&self, part: Part, name: &str) -> Result<()> {
        let locals = &self.locals[self.level.first_local..self.locals_in_use];
        if !locals.is_empty() && part.inputs().iter().any(|slot| locals.contains(slot)) {
            return Err(invalid(format!(
                "{name} works across rows, so it cannot use the variable of a FOR or an IN around it"
            )));
        }
        Ok(())
    }

    fn window_call(
        &mut self,
        function: WindowFunction,
        call: &Call,
        window: &syntax::Window,
    ) -> Result<Expr> {
        let name = &call.name.parts[0];
        if self.level.phase < Phase::Results {
            return Err(invalid(format!(
                "Window functions such as {name} are allowed only in SELECT and ORDER BY, and do not nest"
            )));
        }
        let window = self.extended(window, self.level.named_windows.len())?;
        window::check(function, call, &window)?;
        let mut bound = self.in_phase(Phase::Groups, |binder| {
            let (arguments, filter) = binder.arguments(name, call)?;
            Ok(WindowCall {
                function,
                distinct: call.distinct,
                ignore_nulls: call.ignore_nulls == Some(true),
                from_last: call.from_last == Some(true),
                arguments,
                filter,
                partition: binder.exprs(&window.partition)?,
                order: binder.sort_keys(&window.order)?,
                frame: window.frame.as_ref().map(|frame| binder.frame(frame)).transpose()?,
            })
        })?;
        let mut checked = Ok(());
        bound.parts(&mut |part| checked = checked.clone().and(self.check_no_locals(part, name)));
        checked?;
        let slot = self.layout.slot(syntax::Expr::Call(Box::new(call.clone())).to_string());
        self.level.windows.push((slot, bound));
        Ok(Expr::Variable(slot))
    }

    /// A window with what it takes from the named one that it extends, which may in turn extend `depth` others.
    fn extended(&self, window: &syntax::Window, depth: usize) -> Result<syntax::Window> {
        let Some(name) = &window.base else { return Ok(window.clone()) };
        let named = &self.level.named_windows;
        let Some((_, base)) = named.iter().find(|(other, _)| other.name == name.name) else {
            let known = named.iter().map(|(other, _)| &other.name);
            return Err(invalid(format!("there is no window {}", name.name))
                .suggesting(&name.name, known)
                .at(name.place));
        };
        let depth =
            depth.checked_sub(1).ok_or_else(|| invalid(format!("window {} extends itself", name.name)))?;
        let base = crate::budget::with_stack(|| self.extended(base, depth))?;
        let adds = !window.order.is_empty() || window.frame.is_some();
        if !window.partition.is_empty()
            || !window.order.is_empty() && !base.order.is_empty()
            || adds && base.frame.is_some()
        {
            return Err(invalid(format!(
                "a window can add only an ORDER BY or a frame to {}, and replace neither",
                name.name
            )));
        }
        let order = if window.order.is_empty() { base.order } else { window.order.clone() };
        Ok(syntax::Window {
            base: None,
            partition: base.partition,
            order,
            frame: window.frame.clone().or(base.frame),
        })
    }

    fn frame(&mut self, frame: &Frame<syntax::Expr>) -> Result<Frame<Expr>> {
        frame.try_map(|offset| {
            let mut offset = self.expr(offset)?;
            let mut own =
                self.variables[self.level.first_variable..].iter().filter(|it| it.kind != super::Kind::With);
            let inputs = offset.inputs();
            if own.any(|it| inputs.contains(&it.slot)) {
                return Err(invalid("the bounds of a window's frame cannot depend on the row"));
            }
            Ok(offset)
        })
    }

    pub(super) fn sort_keys(&mut self, terms: &[SortTerm]) -> Result<Vec<SortKey>> {
        let mut bind = |term: &SortTerm| {
            let value = self.expr(&term.value)?;
            Ok(SortKey {
                value,
                direction: self.sort_option(&term.direction)?,
                nulls: self.sort_option(&term.nulls)?,
            })
        };
        terms.iter().map(&mut bind).collect()
    }

    fn sort_option(&mut self, option: &Option<syntax::Expr>) -> Result<Option<Expr>> {
        match option {
            Some(syntax::Expr::Identifier(word))
                if self.find(&word.name, false).is_none_or(|it| it.kind != super::Kind::Argument) =>
            {
                let error = Error::new(
                    code::SYNTAX,
                    format!("{} is not ASC, DESC, FIRST, LAST or a parameter", word.name),
                );
                Err(error
                    .suggesting(&word.name, ["ASC", "DESC", "FIRST", "LAST", "LIMIT", "OFFSET"])
                    .at(word.place))
            }
            _ => self.optional(option),
        }
    }
}

impl<Offset> Frame<Offset> {
    /// The same frame with its offsets converted.
    pub(crate) fn try_map<T>(&self, mut convert: impl FnMut(&Offset) -> Result<T>) -> Result<Frame<T>> {
        let mut bound = |bound: &FrameBound<Offset>| -> Result<_> {
            Ok(match bound {
                FrameBound::UnboundedPreceding => FrameBound::UnboundedPreceding,
                FrameBound::Preceding(offset) => FrameBound::Preceding(convert(offset)?),
                FrameBound::CurrentRow => FrameBound::CurrentRow,
                FrameBound::Following(offset) => FrameBound::Following(convert(offset)?),
                FrameBound::UnboundedFollowing => FrameBound::UnboundedFollowing,
            })
        };
        Ok(Frame {
            unit: self.unit,
            start: bound(&self.start)?,
            end: bound(&self.end)?,
            exclusion: self.exclusion,
        })
    }
}
