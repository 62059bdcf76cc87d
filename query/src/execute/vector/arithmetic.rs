//! Sums, differences, products and quotients of several columns, worked out a stretch of rows at a time.

use settee_storage::columns::Level;

use super::Worker;
use super::batch::Batch;
use super::column::{Codes, Column, Domain, with_codes};
use crate::Result;
use crate::plan::pipeline::Map;
use crate::plan::{Expr, Operator, Slot};
use crate::syntax::Binary;
use crate::value::EXACT;

/// How many rows go through each operator together.
const STRETCH: usize = 1_024;

impl Batch<'_> {
    pub fn arithmetic(&mut self, level: Level, map: &Map, worker: &mut Worker) -> Result<Column> {
        let inputs = map.inputs.iter().map(|&(slot, node)| Ok((slot, self.column_at(level, node, worker)?)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let count = self.outline.rows(level);
        // Each row's code is its own number, unless it has a value that is no plain float.
        let (mut codes, mut floats, mut high) =
            (Vec::from_iter(0..count as u32), vec![0.0; count], Vec::new());
        let mut known = 0;
        for range in self.rows(level).into_iter().map(|range| range.start as usize..range.end as usize) {
            while known < range.end {
                let start = known.max(range.start);
                known = count.min(start + STRETCH);
                evaluate(&map.expr, &inputs, start, &mut floats[start..known]);
            }
            if floats[range.clone()].iter().fold(false, |any, number| any | number.is_nan()) {
                for row in range.filter(|&row| floats[row].is_nan()) {
                    inputs.iter().for_each(|(slot, column)| {
                        worker.runner.frame.slots[*slot] = column.value(row as u32).into_owned()
                    });
                    codes[row] = (count + high.len()) as u32;
                    high.push(worker.runner.evaluate(&map.expr)?);
                }
            }
        }
        Ok(Column::new(Codes::U32(codes), Domain { floats, high, ..Domain::default() }))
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
            with_codes!(column, |codes| column.domain.numbers(&codes[start..], out));
        }
        Expr::Constant(value) => out.fill(value.as_f64().unwrap_or(f64::NAN)),
        _ => out.fill(f64::NAN),
    }
    out.iter_mut().for_each(|number| *number = if number.abs() < EXACT as f64 { *number } else { f64::NAN });
}
