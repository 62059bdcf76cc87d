//! GROUP BY on a block's vectors.

use std::iter::Enumerate;
use std::vec::IntoIter;

use super::Worker;
use super::batch::Batch;
use super::best::rows_of;
use super::column::{Code, Column, Unit, to_u64, with_codes};
use super::compute::Examples;
use super::rows::{self, Span};
use crate::execute::group::Groups;
use crate::functions::aggregates::{Accumulator, Aggregate, Moments, Sum};
use crate::plan::Aggregation;
use crate::plan::pipeline::{Aggregated, Grouping, NodeKind, Pipeline};
use crate::value::EXACT;
use crate::{Result, Value};

/// All that a block adds to the groups. Working it out may fail and change nothing.
pub(super) struct Share {
    spans: Vec<Span>,
    classes: usize,
    /// Each key's column, and a row of it for each class.
    keys: Vec<Examples>,
    /// Each aggregate's argument, and its own rows if it has a FILTER.
    arguments: Vec<(Argument, Option<Vec<Span>>)>,
}

enum Argument {
    Same(Value),
    Column(Column),
}

impl Share {
    pub fn of(
        batch: &mut Batch,
        pipeline: &Pipeline,
        grouping: &Grouping,
        worker: &mut Worker,
    ) -> Result<Self> {
        let level = pipeline.level();
        let (classes, keys) = batch.classes(level, &grouping.keys, true, worker)?;
        let mut arguments = Vec::new();
        for Aggregated { argument: node, conditions, leading } in &grouping.aggregates {
            let mut own: Option<Vec<Span>> = None;
            for &condition in conditions {
                let mut passing = batch.passing(condition, worker)?;
                if pipeline.nodes[condition].level != level {
                    passing = rows::elements_of(&passing, &batch.outline.element_starts);
                }
                own = Some(rows::intersect(own.as_ref().unwrap_or(&classes.spans), &passing));
            }
            let argument = match &pipeline.nodes[*node].kind {
                NodeKind::Map(map) if map.inputs.is_empty() => {
                    Argument::Same(worker.runner.variable(&map.expr)?)
                }
                _ if let Some(leading) = *leading
                    && let spans = own.as_ref().unwrap_or(&classes.spans)
                    && let Some(best) =
                        batch.best_rows(level, leading, spans, classes.examples.len(), worker)? =>
                {
                    Argument::Column(batch.column_of_few(level, rows_of(own.insert(best)), *node, worker)?)
                }
                _ => Argument::Column(batch.column_at(level, *node, worker)?),
            };
            arguments.push((argument, own));
        }

        Ok(Self { classes: classes.examples.len(), spans: classes.spans, keys, arguments })
    }

    pub fn add_to(self, groups: &mut Groups) -> Result<()> {
        let mut keys = Vec::new();
        let mut number_of = |class: usize| {
            keys.clear();
            keys.extend(
                self.keys.iter().map(|(column, examples)| column.value(examples[class]).into_owned()),
            );
            groups.find(&keys)
        };
        let numbers = (0..self.classes).map(&mut number_of).collect::<Result<Vec<_>>>()?;
        for (index, (argument, own)) in self.arguments.iter().enumerate() {
            let (call, spans) = (&groups.plan.aggregates[index].1, own.as_ref().unwrap_or(&self.spans));
            let mut target = Target { groups, numbers: &numbers, index, bytes: 0 };
            match argument {
                Argument::Same(value) => target.add_same(call, value, spans),
                Argument::Column(column) => target.add_column(call, column, spans),
            }
            let bytes = target.bytes;
            groups.grow(bytes)?;
        }
        groups.make_room()
    }
}

/// One aggregate's accumulators, by class.
struct Target<'t, 'p, 'a> {
    groups: &'t mut Groups<'p, 'a>,
    numbers: &'t [usize],
    index: usize,
    bytes: usize,
}

impl Target<'_, '_, '_> {
    #[inline]
    fn accumulator(&mut self, class: usize) -> &mut Accumulator {
        self.groups.accumulator(self.numbers[class], self.index)
    }

    #[inline]
    fn add(&mut self, class: usize, value: &Value) {
        self.bytes += self.accumulator(class).add(value);
    }

    /// One total for each class, from its spans.
    #[inline(always)]
    fn totals<T: Copy>(&self, spans: &[Span], zero: T, add: impl Fn(&mut T, Span)) -> Enumerate<IntoIter<T>> {
        let mut totals = vec![zero; self.numbers.len()];
        spans.iter().for_each(|&span| add(&mut totals[span.class as usize], span));
        totals.into_iter().enumerate()
    }

    fn add_same(&mut self, call: &Aggregation, value: &Value, spans: &[Span]) {
        for (class, count) in self.totals(spans, 0, |count, span| *count += span.range().len() as u64) {
            match call.function {
                Aggregate::Count if !call.distinct => {
                    self.accumulator(class).add_count(count * u64::from(value.is_valued()))
                }
                _ => (0..count).for_each(|_| self.add(class, value)),
            }
        }
    }

    fn add_column(&mut self, call: &Aggregation, column: &Column, spans: &[Span]) {
        with_codes!(column, |codes| self.add_codes(call, column, codes, spans));
    }

    fn add_codes<C: Code>(&mut self, call: &Aggregation, column: &Column, codes: &[C], spans: &[Span]) {
        let domain = &*column.domain;
        let valued = domain.first_valued();
        match call.function {
            _ if domain.is_ordered && valued == domain.len() && call.function != Aggregate::ArrayAgg => {}
            Aggregate::Count if domain.is_ordered && !call.distinct => {
                let count = |span: Span| {
                    if valued == 0 {
                        span.range().len()
                    } else {
                        codes[span.range()].iter().filter(|&&code| code >= C::of(valued)).count()
                    }
                };
                for (class, count) in self.totals(spans, 0, |total, span| *total += count(span) as u64) {
                    self.accumulator(class).add_count(count);
                }
            }
            Aggregate::Max if domain.is_ordered => {
                let most = |most: &mut Option<C>, span: Span| {
                    *most = (*most).max(Some(
                        codes[span.range()].iter().fold(C::default(), |most, &code| most.max(code)),
                    ))
                };
                for (class, most) in self.totals(spans, None, most) {
                    most.into_iter().for_each(|code| self.add(class, &domain.value(to_u64(code))));
                }
            }
            Aggregate::Min if domain.is_ordered => {
                // Subtracting wraps MISSING and NULL round to the top.
                let (shift, top) = (C::of(valued), C::of(u64::MAX));
                let least = |least: &mut Option<C>, span: Span| {
                    *least = Some(
                        codes[span.range()]
                            .iter()
                            .fold(least.unwrap_or(top), |least, &code| least.min(code.minus(shift))),
                    )
                };
                for (class, least) in self.totals(spans, None, least) {
                    least.into_iter().for_each(|code| {
                        self.add(class, &domain.value(to_u64(code.minus(C::default().minus(shift)))))
                    });
                }
            }
            Aggregate::Sum | Aggregate::Avg
                if !call.distinct && self.add_decimals(column, codes, spans).is_some() => {}
            Aggregate::Sum | Aggregate::Avg if !call.distinct => {
                let add = |sum: &mut Sum, span: Span| {
                    for (row, &code) in span.range().zip(&codes[span.range()]) {
                        column.look_past(row);
                        match domain.number(to_u64(code)) {
                            number if Sum::is_small(number) => sum.add(&Value::Float(number)),
                            _ => sum.add(&domain.value(to_u64(code))),
                        }
                    }
                };
                self.totals(spans, Sum::default(), add)
                    .for_each(|(class, sum)| self.accumulator(class).add_sum(&sum));
            }
            function if function.is_of_moments() && !call.distinct && domain.is_ordered => {
                let numbers = |span: Span| {
                    codes[span.range()]
                        .iter()
                        .map(|&code| domain.number(to_u64(code)))
                        .filter(|number| !number.is_nan())
                };
                let add = |(count, sum): &mut (u64, f64), span| {
                    (*count, *sum) =
                        numbers(span).fold((*count, *sum), |(count, sum), number| (count + 1, sum + number))
                };
                let means: Vec<_> = self
                    .totals(spans, (0, 0.0), add)
                    .map(|(_, (count, sum))| (count, sum / count as f64))
                    .collect();
                let add = |squares: &mut f64, span: Span| {
                    *squares += numbers(span)
                        .map(|number| (number - means[span.class as usize].1).powi(2))
                        .sum::<f64>()
                };
                for (class, squares) in self.totals(spans, 0.0, add).filter(|(class, _)| means[*class].0 > 0)
                {
                    self.accumulator(class).add_moments(Moments {
                        count: means[class].0,
                        mean: means[class].1,
                        squares,
                    });
                }
            }
            Aggregate::Median if !call.distinct => {
                for span in spans {
                    let values = codes[span.range()].iter().map(|&code| match domain.number(to_u64(code)) {
                        number if number.abs() < EXACT as f64 => Value::Float(number),
                        _ => domain.value(to_u64(code)).into_owned(),
                    });
                    self.bytes += self.accumulator(span.class as usize).add_numbers(values);
                }
            }
            _ => {
                for span in spans {
                    let mut row = span.start as usize;
                    for alike in codes[span.range()].chunk_by(|a, b| a == b) {
                        column.look_past(row);
                        row += alike.len();
                        let value = domain.value(to_u64(alike[0]));
                        (0..if call.distinct { 1 } else { alike.len() })
                            .for_each(|_| self.add(span.class as usize, &value));
                    }
                }
            }
        }
    }

    /// Sums the codes, if each of the column's numbers is a simple function of its code.
    fn add_decimals<C: Code>(&mut self, column: &Column, codes: &[C], spans: &[Span]) -> Option<()> {
        let domain = &*column.domain;
        let run = domain.run.filter(|run| run.count <= 1 << 32)?;
        let Unit::Decimal(scale) = run.unit else { return None };
        let largest = [run.first, run.at(run.count - 1)]
            .map(|end| run.unit.value(end).as_f64().unwrap_or_default().abs());
        let is_all_numbers = domain.low.is_empty() && domain.high.is_empty();
        if !Sum::takes_decimals(scale, largest[0].max(largest[1]))
            || domain.low.iter().chain(&domain.high).any(|value| value.as_f64().is_some())
        {
            return None;
        }
        let (first, reach) = (C::of(domain.low.len() as u64), C::of(run.count - 1));
        let totals = self.totals(spans, (0_u64, 0_u64), |(count, sum), span| {
            let codes = &codes[span.range()];
            if is_all_numbers {
                *count += codes.len() as u64;
                *sum += codes.iter().map(|&code| to_u64(code)).sum::<u64>();
            } else {
                for index in codes.iter().map(|code| code.minus(first)) {
                    *count += u64::from(index <= reach);
                    *sum += if index <= reach { to_u64(index) } else { 0 };
                }
            }
        });
        for (class, (count, sum)) in totals {
            let digits = i128::from(count) * i128::from(run.first) + i128::from(sum) * i128::from(run.step);
            self.accumulator(class).add_sum(&Sum::of_decimals(count, digits, scale));
        }
        Some(())
    }
}
