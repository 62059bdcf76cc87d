//! WITH RECURSIVE, and the function that does the same.

use foldhash::HashSet;

use super::calls::parse_query;
use super::{ENOUGH, Emit, Flow, MORE, Runner};
use crate::budget::Reservation;
use crate::plan::RecursionLimits;
use crate::{Array, Error, Result, Scope, Text, Value, bind, code, syntax};

/// With no limit of its own, a recursion that goes deeper is taken for a runaway.
const MAX_LEVELS: u64 = 1_000;

/// Given the rows of one level as an array, finds those of the next.
type NextLevel<'s, 'a> = &'s mut dyn FnMut(&mut Runner<'a>, Value, Emit<'_, 'a>) -> Flow;

struct Found<'l> {
    limits: &'l RecursionLimits,
    rows: Array,
    seen: HashSet<Value>,
    visited: HashSet<Vec<Value>>,
}

impl Found<'_> {
    fn add(&mut self, row: Value) -> Flow {
        if self.is_full() {
            return ENOUGH;
        }
        let at = |path: &Vec<Text>| path.iter().fold(&row, |value, name| value.field(name)).clone();
        let is_new = (self.limits.cycle.is_empty()
            || self.visited.insert(self.limits.cycle.iter().map(at).collect()))
            && (!self.limits.distinct || self.seen.insert(row.clone()));
        if is_new {
            self.rows.push(row);
        }
        MORE
    }

    fn is_full(&self) -> bool {
        self.limits.documents.is_some_and(|most| self.rows.len() as u64 >= most)
    }
}

impl<'a> Runner<'a> {
    pub(super) fn recurse(
        &mut self,
        anchor: Array,
        limits: &RecursionLimits,
        memory: &mut Reservation<'a>,
        next_level: NextLevel<'_, 'a>,
    ) -> Result<Array> {
        let mut found =
            Found { limits, rows: Array::new(), seen: HashSet::default(), visited: HashSet::default() };
        anchor.into_iter().try_for_each(|row| found.add(row).map(drop))?;
        let (mut level, mut first) = (0, 0);
        while (first < found.rows.len() || limits.is_plain_union)
            && !found.is_full()
            && limits.levels != Some(level)
        {
            if level > MAX_LEVELS && limits.levels.is_none() && limits.documents.is_none() {
                let message = format!(
                    "the recursion passed {MAX_LEVELS} levels; end it with a condition, CYCLE or OPTIONS {{\"levels\": N}}"
                );
                return Err(Error::new(code::RECURSION_LIMIT, message));
            }
            self.tick()?;
            let last = Value::Array(found.rows[first..].into());
            (level, first) = (level + 1, found.rows.len());
            let _ = next_level(self, last, &mut |_, row| {
                memory.hold(std::slice::from_ref(&row)).and_then(|()| found.add(row))
            })?;
        }
        Ok(found.rows)
    }

    pub(super) fn recursive_cte(&mut self, arguments: &[Value], scope: Option<&Scope>) -> Result<Value> {
        let (Some(_), Some(step)) = (arguments[0].as_str(), arguments[1].as_str()) else {
            return Ok(if arguments.iter().any(Value::is_missing) { Value::Missing } else { Value::Null });
        };
        let options = arguments.get(2).unwrap_or(&Value::Missing);
        let cycle = options.field("cycle").as_array().into_iter().flatten();
        let cycle = cycle
            .map(|path| syntax::parse_expression(path.as_str().unwrap_or_default()))
            .collect::<Result<Vec<_>>>()?;
        let limits = bind::recursion_limits(options, &["arguments", "cycle", "explain", "log"], &cycle)?;
        let (step, parameters) = (parse_query(step)?, options.field("arguments"));
        let anchor = self.evaluate_statement(&[arguments[0].clone(), parameters.clone()], scope)?;
        let (anchor, mut memory) =
            (anchor.as_array().cloned().unwrap_or_default(), self.budget().reservation());
        let rows = self.recurse(anchor, &limits, &mut memory, &mut |runner, level, emit| {
            runner.run_text(&step, parameters, Some(level), scope, emit)
        })?;
        Ok(rows.into())
    }
}
