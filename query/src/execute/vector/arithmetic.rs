//! Sums, differences, products and quotients of several columns, worked out a stretch of rows at a time.

use settee_storage::columns::Level;

use super::Worker;
use super::batch::Batch;
use super::column::{Codes, Column, Domain, to_u64, with_codes};
use crate::plan::pipeline::Map;
use crate::plan::{Expr, Operator, Slot};
use crate::syntax::Binary;
use crate::value::EXACT;
use crate::{Result, Value};

/// How many rows go through each operator together.
const STRETCH: usize = 1_024;

impl Batch<'_> {
    pub fn arithmetic(&mut self, level: Level, map: &Map, worker: &mut Worker) -> Result<Column> {
        let inputs = map.inputs.iter().map(|&(slot, node)| Ok((slot, self.column_at(level, node, worker)?)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let rows = self.rows(level);
        let (mut codes, mut values) =
            (vec![0; self.outline.rows(level)], Vec::with_capacity(super::rows::count(&rows)));
        let (mut numbers, mut known) = ([0.0; STRETCH], 0..0);
        for row in super::rows::each(&rows).map(|row| row as usize) {
            if !known.contains(&row) {
                known = row..codes.len().min(row + STRETCH);
                evaluate(&map.expr, &inputs, row, &mut numbers[..known.len()]);
            }
            codes[row] = values.len() as u32;
            values.push(match numbers[row - known.start] {
                number if !number.is_nan() => Value::from_float(number),
                _ => {
                    inputs.iter().for_each(|(slot, column)| {
                        worker.runner.frame.slots[*slot] = column.value(row as u32).into_owned()
                    });
                    worker.runner.evaluate(&map.expr)?
                }
            });
        }
        Ok(Column::new(Codes::U32(codes), Domain::listed(values)))
    }
}

/// The values of such an expression for the rows from `start` on. A row gets NaN if floats might not give what the
/// operators give: where an operand is no number, a divisor is 0, or a whole number is too long to be exact.
fn evaluate(expr: &Expr, inputs: &[(Slot, Column)], start: usize, out: &mut [f64]) {
    match expr {
        Expr::Operation(Operator::Binary(operator), operands) => {
            let mut right = vec![0.0; out.len()];
            evaluate(&operands[0], inputs, start, out);
            evaluate(&operands[1], inputs, start, &mut right);
            let pairs = out.iter_mut().zip(right);
            match operator {
                Binary::Add => pairs.for_each(|(a, b)| *a += b),
                Binary::Subtract => pairs.for_each(|(a, b)| *a -= b),
                Binary::Multiply => pairs.for_each(|(a, b)| *a *= b),
                _ => pairs.for_each(|(a, b)| *a /= b),
            }
        }
        Expr::Variable(slot) if let Some((_, column)) = inputs.iter().find(|(other, _)| other == slot) => {
            with_codes!(column, |codes| {
                out.iter_mut()
                    .zip(&codes[start..])
                    .for_each(|(out, &code)| *out = column.domain.number(to_u64(code)));
            })
        }
        Expr::Constant(value) => out.fill(value.as_f64().unwrap_or(f64::NAN)),
        _ => out.fill(f64::NAN),
    }
    out.iter_mut().for_each(|number| *number = if number.abs() < EXACT as f64 { *number } else { f64::NAN });
}
