//! Arithmetic on several columns, and comparisons of it, worked out in floats a stretch of rows at a time.

use settee_storage::columns::Level;

use super::Worker;
use super::batch::Batch;
use super::column::{Codes, Column, Domain, Run, Unit, to_u64, with_codes};
use super::rows::{self, Rows};
use crate::plan::pipeline::Map;
use crate::plan::{Expr, Numeric, Slot};
use crate::syntax::Binary;
use crate::value::{EXACT, POWERS_OF_TEN};
use crate::{Result, Value};

/// How many rows go through each operator together.
const STRETCH: usize = 1_024;
/// Results are coded as decimals if they have at most this many places, and there are this many rows for each code.
const MAX_PLACES: usize = 4;
const ROWS_PER_DECIMAL: usize = 4;
/// What a comparison can give, in order. Its code is its place here.
const TRUTHS: [Value; 4] = [Value::Missing, Value::Null, Value::Bool(false), Value::Bool(true)];
const FALSE: u8 = 2;

/// The rows that floats cannot work out, with their values.
type Others = Vec<(usize, Value)>;

struct Inputs {
    columns: Vec<(Slot, Column)>,
    /// The number in each slot, for those that are the same for all rows.
    fixed: Vec<f64>,
}

impl Batch<'_> {
    /// None unless the expression is of that kind, and its inputs have numbers in too many combinations to take each once.
    pub fn arithmetic(&mut self, level: Level, map: &Map, worker: &mut Worker) -> Result<Option<Column>> {
        let is_comparison = map.expr.is_numeric_comparison();
        if !is_comparison && !map.expr.is_arithmetic() {
            return Ok(None);
        }
        // Floats that have been worked out count double, since each row has its own.
        let mut numbers = 0;
        for &(_, node) in &map.inputs {
            match &*self.column(node, worker)?.domain {
                domain if domain.has_numbers() => numbers += if domain.floats.is_empty() { 1 } else { 2 },
                // It may be a condition of a CASE.
                domain if domain.len() <= TRUTHS.len() as u64 => {}
                _ => return Ok(None),
            }
        }
        if numbers < 2 {
            return Ok(None);
        }
        let inputs = map.inputs.iter().map(|&(slot, node)| Ok((slot, self.column_at(level, node, worker)?)));
        let columns = inputs.collect::<Result<_>>()?;
        let fixed =
            worker.runner.frame.slots.iter().map(|value| value.as_f64().unwrap_or(f64::NAN)).collect();
        let inputs = Inputs { columns, fixed };
        let (floats, others) = self.floats(level, &map.expr, &inputs, worker)?;
        if is_comparison {
            let mut codes = Vec::from_iter(floats.iter().map(|&truth| FALSE + u8::from(truth == 1.0)));
            for (row, value) in others {
                codes[row] = TRUTHS.iter().position(|truth| *truth == value).unwrap_or(0) as u8;
            }
            let domain = Domain { is_ordered: true, ..Domain::listed(TRUTHS.into()) };
            return Ok(Some(Column::new(Codes::U8(codes), domain)));
        }
        let (mut codes, mut domain) = match as_decimals(&floats, &self.rows(level)) {
            Some((codes, run)) => {
                (codes, Domain { run: Some(run), is_ordered: others.is_empty(), ..Domain::default() })
            }
            // Each row's code is its own number.
            None => (Vec::from_iter(0..floats.len() as u32), Domain { floats, ..Domain::default() }),
        };
        for (row, value) in others {
            codes[row] = domain.len() as u32;
            domain.high.push(value);
        }
        Ok(Some(Column::new(Codes::U32(codes), domain)))
    }

    /// A float for each row that is left.
    fn floats(
        &self,
        level: Level,
        expr: &Expr,
        inputs: &Inputs,
        worker: &mut Worker,
    ) -> Result<(Vec<f64>, Others)> {
        let count = self.outline.rows(level);
        let (mut floats, mut others, mut known) = (vec![0.0; count], Vec::new(), 0);
        for range in self.rows(level).into_iter().map(|range| range.start as usize..range.end as usize) {
            while known < range.end {
                let start = known.max(range.start);
                known = count.min(start + STRETCH);
                inputs.evaluate(expr, start, &mut floats[start..known]);
            }
            if floats[range.clone()].iter().fold(false, |any, number| any | number.is_nan()) {
                for row in range.filter(|&row| floats[row].is_nan()) {
                    for (slot, column) in &inputs.columns {
                        column.put(row as u32, &mut worker.runner.frame.slots[*slot]);
                    }
                    others.push((row, worker.runner.evaluate(expr)?));
                }
            }
        }
        Ok((floats, others))
    }
}

impl Inputs {
    /// The values of an expression for the rows from `start` on, with 1 and 0 for truths. A row gets NaN if floats might not
    /// give what the operators give: where an operand is no number, a divisor is 0, or a whole number is too long to be exact.
    fn evaluate(&self, expr: &Expr, start: usize, out: &mut [f64]) {
        match expr {
            Expr::Operation(operator, operands) if let Some(operator) = Numeric::of(operator) => {
                match operator {
                    Numeric::Case => self.case(operands, start, out),
                    _ => self.apply(operator, operands, start, out),
                }
            }
            _ if let Some(column) = self.column(expr) => {
                with_codes!(column, |codes| column.domain.numbers(&codes[start..], out));
            }
            Expr::Variable(slot) => out.fill(self.fixed[*slot]),
            Expr::Constant(value) => out.fill(value.as_f64().unwrap_or(f64::NAN)),
            _ => out.fill(f64::NAN),
        }
        out.iter_mut()
            .for_each(|number| *number = if number.abs() < EXACT as f64 { *number } else { f64::NAN });
    }

    fn column(&self, expr: &Expr) -> Option<&Column> {
        self.columns.iter().find(|(slot, _)| *expr == Expr::Variable(*slot)).map(|(_, column)| column)
    }

    fn case(&self, operands: &[Expr], start: usize, out: &mut [f64]) {
        let (branches, otherwise) = operands.as_chunks();
        self.evaluate(otherwise.first().unwrap_or(&Expr::MISSING), start, out);
        let mut results = vec![0.0; out.len()];
        for [condition, result] in branches.iter().rev() {
            let Some(column) = self.column(condition) else { return out.fill(f64::NAN) };
            self.evaluate(result, start, &mut results);
            with_codes!(column, |codes| {
                for ((out, &result), &code) in out.iter_mut().zip(&results).zip(&codes[start..]) {
                    *out = if column.domain.value(to_u64(code)).is_true() { result } else { *out };
                }
            });
        }
    }

    fn apply(&self, operator: Numeric, operands: &[Expr], start: usize, out: &mut [f64]) {
        self.evaluate(&operands[0], start, out);
        let count = out.len();
        let mut others = operands[1..].iter().map(|operand| {
            let mut floats = vec![0.0; count];
            self.evaluate(operand, start, &mut floats);
            floats
        });
        match operator {
            Numeric::First | Numeric::Case => {}
            Numeric::Negate => out.iter_mut().for_each(|a| *a = -*a),
            Numeric::Call(function) => match others.next() {
                None => function(out, 0.0),
                Some(seconds) if seconds.iter().all(|second| *second == seconds[0]) => {
                    function(out, seconds[0])
                }
                Some(_) => out.fill(f64::NAN),
            },
            Numeric::Add => fold(out, others, |a, b| a + b),
            Numeric::Subtract => fold(out, others, |a, b| a - b),
            Numeric::Multiply => fold(out, others, |a, b| a * b),
            Numeric::Divide => fold(out, others, |a, b| a / b),
            // NaN to the power of 0 would be 1.
            Numeric::Power => fold(out, others, |a, b| if (a + b).is_nan() { f64::NAN } else { a.powf(b) }),
            Numeric::Greatest => fold(out, others, |a, b| choose(a > b, a <= b, a, b)),
            Numeric::Least => fold(out, others, |a, b| choose(a < b, a >= b, a, b)),
            Numeric::Compare(Binary::Less) => fold(out, others, |a, b| truth(a < b, a >= b)),
            Numeric::Compare(Binary::LessOrEqual) => fold(out, others, |a, b| truth(a <= b, a > b)),
            Numeric::Compare(Binary::Greater) => fold(out, others, |a, b| truth(a > b, a <= b)),
            Numeric::Compare(Binary::GreaterOrEqual) => fold(out, others, |a, b| truth(a >= b, a < b)),
            Numeric::Compare(_) => fold(out, others, |a, b| truth(a == b, (a - b).abs() > 0.0)),
            Numeric::Between => {
                let ends = Vec::from_iter(others);
                for ((a, &low), &high) in out.iter_mut().zip(&ends[0]).zip(&ends[1]) {
                    *a = truth(*a >= low, *a < low) * truth(*a <= high, *a > high);
                }
            }
        }
    }
}

/// Codes that equal numbers share, if those of `rows` have few places and lie close together, as rounded ones do.
fn as_decimals(floats: &[f64], rows: &Rows) -> Option<(Vec<u32>, Run)> {
    let numbers = || rows::each(rows).map(|row| floats[row as usize]).filter(|number| !number.is_nan());
    let digits =
        |number: f64, scale: usize| (number * POWERS_OF_TEN[scale] + 0.5_f64.copysign(number)) as i64;
    let most_apart = (rows::count(rows) / ROWS_PER_DECIMAL).max(256) as i64;
    let (scale, (first, last)) = (0..=MAX_PLACES).find_map(|scale| {
        let ends = numbers().try_fold((i64::MAX, i64::MIN), |(first, last), number| {
            let digits = digits(number, scale);
            let is_exact = digits.unsigned_abs() < EXACT && digits as f64 / POWERS_OF_TEN[scale] == number;
            let (first, last) = (first.min(digits), last.max(digits));
            (is_exact && last - first < most_apart).then_some((first, last))
        });
        Some((scale, ends.filter(|(first, last)| first <= last)?))
    })?;
    // The rows that are not left may hold anything.
    let codes = floats.iter().map(|&number| (digits(number, scale).clamp(first, last) - first) as u32);
    let count = (last - first + 1) as u64;
    Some((codes.collect(), Run { unit: Unit::Decimal(scale as u32), first, step: 1, count }))
}

#[inline(always)]
fn fold(out: &mut [f64], others: impl Iterator<Item = Vec<f64>>, combine: impl Fn(f64, f64) -> f64) {
    others.for_each(|other| out.iter_mut().zip(other).for_each(|(a, b)| *a = combine(*a, b)));
}

/// With a NaN, neither a comparison nor its opposite holds.
#[inline(always)]
fn choose(holds: bool, opposite_holds: bool, then: f64, otherwise: f64) -> f64 {
    let otherwise = if opposite_holds { otherwise } else { f64::NAN };
    if holds { then } else { otherwise }
}

#[inline(always)]
fn truth(holds: bool, opposite_holds: bool) -> f64 {
    choose(holds, opposite_holds, 1.0, 0.0)
}
