//! Window functions: gathers the rows, and sorts and partitions them for each call.

use super::sort::compare;
use super::{Flow, MORE, Next, Runner, go_on};
use crate::functions::window::{self, Partition, Spec};
use crate::plan::{WindowCall, Windows};
use crate::{Result, Value};

/// What one call uses of one row.
#[derive(Default)]
struct Input {
    partition: Vec<Value>,
    order: Vec<Value>,
    arguments: Vec<Value>,
    included: bool,
}

impl<'a> Runner<'a> {
    /// The rows come out in the order of the last window.
    pub(super) fn windows(
        &mut self,
        windows: &Windows,
        source: &dyn Fn(&mut Self, Next<'_, 'a>) -> Flow,
        next: Next<'_, 'a>,
    ) -> Flow {
        let (mut rows, mut memory) = (Vec::new(), self.budget().reservation());
        let _ = source(self, &mut |runner| {
            let mut row = runner.frame.values(&windows.row);
            row.resize(row.len() + windows.calls.len(), Value::Missing);
            memory.hold(&row)?;
            rows.push(row);
            MORE
        })?;
        let mut sequence = Vec::new();
        for (column, (_, call)) in (windows.row.len()..).zip(&windows.calls) {
            let (mut inputs, mut working) = (Vec::with_capacity(rows.len()), self.budget().reservation());
            for row in &rows {
                self.tick()?;
                self.frame.restore(windows.row.iter().copied(), row);
                let input = Input {
                    partition: self.evaluate_all(&call.partition)?,
                    order: self.evaluate_all(call.order.iter().map(|key| &key.value))?,
                    arguments: self.evaluate_all(&call.arguments)?,
                    included: self.all_hold(&call.filter)?,
                };
                [&input.partition, &input.order, &input.arguments]
                    .into_iter()
                    .try_for_each(|values| working.hold(values))?;
                inputs.push(input);
            }
            sequence = self.window(call, inputs, &mut |row, value| {
                memory.hold(std::slice::from_ref(&value)).map(|()| rows[row][column] = value)
            })?;
        }
        for row in sequence {
            self.tick()?;
            self.drawn.clear();
            self.frame.restore(
                windows.row.iter().copied().chain(windows.calls.iter().map(|(slot, _)| *slot)),
                &rows[row],
            );
            go_on!(next(self));
        }
        MORE
    }

    /// Gives `set` each row's value, and returns the rows' numbers in the window's order.
    fn window(
        &mut self,
        call: &WindowCall,
        mut inputs: Vec<Input>,
        set: &mut dyn FnMut(usize, Value) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let directions = self.directions(&call.order)?;
        let spec = Spec {
            function: call.function,
            distinct: call.distinct,
            ignore_nulls: call.ignore_nulls,
            from_last: call.from_last,
            descending: directions.first().is_some_and(|direction| direction.descending),
            frame: call
                .frame
                .as_ref()
                .map(|frame| frame.try_map(|offset| self.evaluate(offset)))
                .transpose()?,
        };
        let mut sequence = Vec::from_iter(0..inputs.len());
        sequence.sort_by(|&a, &b| {
            inputs[a]
                .partition
                .cmp(&inputs[b].partition)
                .then_with(|| compare(&directions, &inputs[a].order, &inputs[b].order))
        });
        let partitions: Vec<_> =
            sequence.chunk_by(|&a, &b| inputs[a].partition == inputs[b].partition).collect();
        for rows in partitions {
            self.tick()?;
            let taken = rows.iter().map(|&row| std::mem::take(&mut inputs[row]));
            let (order, arguments, included): (Vec<_>, Vec<_>, Vec<_>) =
                taken.map(|input| (input.order, input.arguments, input.included)).collect();
            let partition = Partition { order: &order, arguments: &arguments, included: &included };
            let values = window::evaluate(&spec, &partition, self.budget())?;
            rows.iter().zip(values).try_for_each(|(&row, value)| set(row, value))?;
        }
        Ok(sequence)
    }
}
