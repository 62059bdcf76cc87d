//! A field over time, cut down to what a plot can show.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use settee_query::{Expression, Expressions, Value};

use crate::series::{Result, Series, SeriesError};

/// The readings of one slice of time that have a number in the field.
#[derive(Clone, Debug)]
pub struct Column {
    /// The time of the first.
    pub first: Timestamp,
    /// The time of the last.
    pub last: Timestamp,
    /// How many there are.
    pub count: u64,
    /// The least number.
    pub min: Value,
    /// The greatest number.
    pub max: Value,
    /// Their mean.
    pub mean: f64,
}

impl Series {
    /// Cuts `times` into `slices` equal parts, and sums up a device's `field`, a SQL++ path, in each that has any.
    pub fn outline(
        &self,
        device: &str,
        field: &str,
        times: RangeInclusive<Timestamp>,
        slices: u32,
    ) -> Result<Vec<Column>> {
        let refusal = |cause: String| SeriesError::Setting {
            action: "plot",
            text: field.chars().take(200).collect(),
            cause,
        };
        let failure = |cause: settee_query::Error| refusal(cause.to_string());
        let expression = Expression::parse(field).map_err(failure)?;
        expression.path().ok_or_else(|| refusal("it is not a path".into()))?;
        let store = self.readings.store();
        let expressions = Expressions::compile(store, &[expression]).map_err(failure)?;
        let start = times.start().as_nanosecond();
        let length = times.end().as_nanosecond() - start + 1;
        let readings = self.read(device, times)?;
        let work = |evaluator: &mut settee_query::Evaluator| {
            let (mut columns, mut slice_in_hand) = (Vec::<Column>::new(), None);
            for reading in readings {
                let reading = reading?;
                let value =
                    evaluator.load(reading.json()).and_then(|()| evaluator.value(0)).unwrap_or_default();
                let Some(number) = value.as_f64().filter(|number| number.is_finite()) else { continue };
                let time = reading.time();
                let slice = Some((time.as_nanosecond() - start) * i128::from(slices) / length.max(1));
                match columns.last_mut().filter(|_| slice == slice_in_hand) {
                    Some(column) => column.add(time, value, number),
                    None => {
                        let (min, max) = (value.clone(), value);
                        columns.push(Column { first: time, last: time, count: 1, min, max, mean: number });
                    }
                }
                slice_in_hand = slice;
            }
            Ok(columns)
        };
        expressions.with_evaluator(store, work).map_err(failure)?
    }
}

impl Column {
    fn add(&mut self, time: Timestamp, value: Value, number: f64) {
        self.last = time;
        self.count += 1;
        // Divided first, so that the largest numbers do not overflow.
        self.mean += number / self.count as f64 - self.mean / self.count as f64;
        if value < self.min {
            self.min = value;
        } else if value > self.max {
            self.max = value;
        }
    }
}
