//! Window functions. The rows are sorted once for all calls that share a partitioning and an order, and are then worked
//! on a partition at a time.

use std::mem::take;
use std::ops::Range;

use super::{Flow, MORE, Next, Runner, go_on};
use crate::budget::with_stack;
use crate::functions::window::{self, Partition, Spec};
use crate::plan::{Slot, WindowCall, Windows};
use crate::spill::{Sorter, key};
use crate::{Result, Value};

/// What working on a partition takes for each row, besides its copy and its results.
const ROW_BYTES: usize = 64;

/// Gives rows to what comes next.
type Source<'s, 'a> = &'s dyn Fn(&mut Runner<'a>, Next<'_, 'a>) -> Flow;
/// Is given each row, which is in the frame, with its place among the source's rows.
type Placed<'n, 'a> = &'n mut dyn FnMut(&mut Runner<'a>, i64) -> Flow;

/// Calls that share a sort.
type Pass<'p> = Vec<&'p (Slot, WindowCall)>;

/// What a pass sorts. A row is the length of its partition's key, its place, and then these.
struct Columns<'p> {
    /// The slots that it came with.
    carried: Vec<Slot>,
    order: Range<usize>,
    /// Each call's arguments are followed by the result of its FILTER, if it has one.
    calls: Vec<(&'p (Slot, WindowCall), Range<usize>, Spec)>,
    width: usize,
}

const KEY_LENGTH: usize = 0;
const PLACE: usize = 1;
const CARRIED: usize = 2;

impl<'a> Runner<'a> {
    /// The rows come out in the order of the last window.
    pub(super) fn windows(&mut self, windows: &Windows, source: Source<'_, 'a>, next: Next<'_, 'a>) -> Flow {
        let mut passes: Vec<Pass> = Vec::new();
        for named @ (_, call) in &windows.calls {
            let shares = |pass: &Pass| pass[0].1.partition == call.partition && pass[0].1.order == call.order;
            let mut pass =
                passes.iter().position(shares).map(|index| passes.remove(index)).unwrap_or_default();
            pass.push(named);
            passes.push(pass);
        }
        self.passes(&windows.row, &passes, source, &mut |runner, _| next(runner))
    }

    fn passes(
        &mut self,
        slots: &[Slot],
        passes: &[Pass],
        source: Source<'_, 'a>,
        next: Placed<'_, 'a>,
    ) -> Flow {
        let Some((pass, earlier)) = passes.split_last() else {
            let mut count = 0;
            return source(self, &mut |runner| {
                count += 1;
                next(runner, count)
            });
        };
        let (shared, mut sorter) = (&pass[0].1, Sorter::new(self.context));
        let directions = self.directions(&shared.order)?;
        let carried = slots.iter().copied().chain(earlier.iter().flatten().map(|(slot, _)| *slot)).collect();
        let columns =
            self.columns(pass, carried, directions.first().is_some_and(|first| first.descending))?;
        let (mut key, mut row) = (Vec::new(), Vec::new());
        let mut gather = |runner: &mut Self, place: i64| {
            key.clear();
            for term in &shared.partition {
                key::write(&runner.variable(term)?, &mut key);
            }
            row.extend([key.len().into(), place.into()]);
            row.extend(columns.carried.iter().map(|&slot| runner.frame.slots[slot].clone()));
            for (term, &direction) in shared.order.iter().zip(&directions) {
                row.push(runner.variable(&term.value)?);
                key::write_directed(&row[row.len() - 1], direction, &mut key);
            }
            if !earlier.is_empty() {
                // Ties stay in the source's order, whatever other windows there are.
                key.extend(place.to_be_bytes());
            }
            for (_, call) in pass {
                for expr in call.arguments.iter().chain(&call.filter) {
                    row.push(runner.evaluate(expr)?);
                }
            }
            sorter.add(&key, row.drain(..)).and(MORE)
        };
        let _ = with_stack(|| self.passes(slots, earlier, source, &mut gather))?;

        let (mut rows, mut memory) = (Vec::new(), self.budget().reservation());
        let has_spilled = sorter.has_spilled();
        go_on!(sorter.finish(&mut |own, row| {
            let own = &own[..row[KEY_LENGTH].as_i64().unwrap_or_default() as usize];
            if key != own {
                go_on!(self.partition(&columns, &mut rows, next));
                own.clone_into(&mut key);
                memory = self.budget().reservation();
            }
            if has_spilled {
                memory.hold(row)?;
            }
            rows.extend(row.iter_mut().map(take));
            MORE
        }));
        self.partition(&columns, &mut rows, next)
    }

    fn columns<'p>(&mut self, pass: &Pass<'p>, carried: Vec<Slot>, descending: bool) -> Result<Columns<'p>> {
        let order = CARRIED + carried.len()..CARRIED + carried.len() + pass[0].1.order.len();
        let mut columns = Columns { width: order.end, carried, order, calls: Vec::new() };
        for &named @ (_, call) in pass {
            let &WindowCall { function, distinct, ignore_nulls, from_last, .. } = call;
            let frame =
                call.frame.as_ref().map(|frame| frame.try_map(|offset| self.evaluate(offset))).transpose()?;
            let arguments = columns.width..columns.width + call.arguments.len();
            columns.width = arguments.end + usize::from(call.filter.is_some());
            let spec = Spec { function, distinct, ignore_nulls, from_last, descending, frame };
            columns.calls.push((named, arguments, spec));
        }
        Ok(columns)
    }

    /// Works out the calls for the rows of one partition, and passes those on.
    fn partition(&mut self, columns: &Columns, rows: &mut Vec<Value>, next: Placed<'_, 'a>) -> Flow {
        if rows.is_empty() {
            return MORE;
        }
        let part =
            |range: &Range<usize>| Vec::from_iter(rows.chunks(columns.width).map(|row| &row[range.clone()]));
        let (order, mut results, mut memory) =
            (part(&columns.order), Vec::new(), self.budget().reservation());
        memory
            .grow(order.len() * (ROW_BYTES + (columns.width + columns.calls.len()) * size_of::<Value>()))?;
        for ((slot, call), arguments, spec) in &columns.calls {
            let is_included = |row: &[Value]| call.filter.is_none() || row[arguments.end].is_true();
            let included = Vec::from_iter(rows.chunks(columns.width).map(is_included));
            let partition = Partition { order: &order, arguments: &part(arguments), included: &included };
            let values = window::evaluate(spec, &partition, self.budget())?;
            // Neighbours often share one array.
            for alike in values.chunk_by(Value::is_identical).filter(|alike| alike[0].as_array().is_some()) {
                memory.hold(&alike[..1])?;
            }
            results.push((*slot, values));
        }
        for (number, row) in rows.chunks_mut(columns.width).enumerate() {
            self.tick()?;
            self.drawn.clear();
            self.frame.take_in(columns.carried.iter().copied(), &mut row[CARRIED..]);
            results.iter_mut().for_each(|(slot, values)| self.frame.slots[*slot] = take(&mut values[number]));
            go_on!(next(self, row[PLACE].as_i64().unwrap_or_default()));
        }
        rows.clear();
        MORE
    }
}
