//! Calls that run other SQL++: users' functions, and statements given as text.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Emit, Flow, Frame, MORE, Runner};
use crate::bind::{self, Surroundings};
use crate::budget::with_stack;
use crate::plan::{Callee, Program, Work};
use crate::syntax::{self, Select, Statement};
use crate::{Error, Result, Scope, Value, code};

/// How deeply such calls may nest.
const MAX_CALL_DEPTH: usize = 128;

/// The functions that a statement has called so far.
#[derive(Default)]
pub(super) struct Functions<'a> {
    /// Each with the frames that are not in use, which keep what their subqueries and joins remember.
    known: Vec<(Callee, Rc<Program>, Vec<Frame<'a>>)>,
    depth: usize,
}

impl<'a> Runner<'a> {
    pub(super) fn call(&mut self, callee: &Callee, mut arguments: Vec<Value>) -> Result<Value> {
        let function = &callee.1;
        let index = match self.functions.known.iter().position(|(other, ..)| other == callee) {
            Some(index) => index,
            None => {
                let program = bind::function(function, self.context)?;
                self.functions.known.push((callee.clone(), program.into(), Vec::new()));
                self.functions.known.len() - 1
            }
        };
        if function.parameters.is_none() {
            arguments = vec![arguments.into()];
        }
        let (_, program, idle) = &mut self.functions.known[index];
        let (program, mut frame) =
            (program.clone(), idle.pop().unwrap_or_else(|| Frame::new(&program.layout)));
        for (slot, argument) in frame.slots.iter_mut().zip(arguments) {
            *slot = self.admit(argument)?;
        }
        let Work::Value(body) = &program.work else { return Ok(Value::Missing) };
        let result = self.in_frame(&mut frame, |runner| runner.variable(body));
        self.functions.known[index].2.push(frame);
        result
    }

    fn in_frame<T>(&mut self, frame: &mut Frame<'a>, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.functions.depth == MAX_CALL_DEPTH {
            return Err(Error::new(
                code::CALLS_TOO_DEEP,
                format!("functions call each other more than {MAX_CALL_DEPTH} deep"),
            ));
        }
        self.tick()?;
        self.functions.depth += 1;
        std::mem::swap(&mut self.frame, frame);
        let result = with_stack(|| run(self));
        std::mem::swap(&mut self.frame, frame);
        self.functions.depth -= 1;
        result
    }

    /// Plans and runs a query that was given as text. `arguments` is an array or an object of its parameters.
    pub(super) fn run_text(
        &mut self,
        select: &Select,
        arguments: &Value,
        anchor: Option<Value>,
        scope: Option<&Scope>,
        emit: Emit<'_, 'a>,
    ) -> Flow {
        let fields = arguments.as_object().into_iter().flat_map(|object| object.iter());
        let mut named: HashMap<_, _> =
            fields.map(|(name, value)| (name.trim_start_matches('$').into(), value.clone())).collect();
        named.extend(anchor.map(|rows| ("anchor".into(), rows)));
        let positional = arguments.as_array().map_or(&[][..], |array| array);
        let (program, _) =
            bind::query(select, Surroundings { named: Some(&named), positional, scope }, self.context)?;
        let Work::Query(query) = &program.work else { return MORE };
        self.in_frame(&mut Frame::new(&program.layout), |runner| runner.query(query, emit))
    }

    pub(super) fn evaluate_statement(&mut self, arguments: &[Value], scope: Option<&Scope>) -> Result<Value> {
        let Some(text) = arguments[0].as_str() else {
            return Ok(if arguments[0].is_missing() { Value::Missing } else { Value::Null });
        };
        let (mut rows, mut memory) = (Vec::new(), self.budget().reservation());
        let parameters = arguments.get(1).unwrap_or(&Value::Missing);
        let _ = self.run_text(&parse_query(text)?, parameters, None, scope, &mut |_, row| {
            memory.hold(std::slice::from_ref(&row))?;
            rows.push(row);
            MORE
        })?;
        Ok(rows.into())
    }
}

pub(super) fn parse_query(text: &str) -> Result<Select> {
    match syntax::parse(text)? {
        Statement::Select(select) => Ok(*select),
        _ => Err(Error::evaluation("a statement that a function runs must be a SELECT")),
    }
}
