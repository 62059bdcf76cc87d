//! The aggregate functions.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::named;
pub use super::sum::{Moments, Sum};
use crate::Value;
use crate::value::{EXACT, MAX_DEPTH};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    ArrayAgg,
    Avg,
    Count,
    CountNumbers,
    Max,
    Median,
    Min,
    Stddev,
    StddevPop,
    StddevSamp,
    Sum,
    Variance,
    VariancePop,
    VarianceSamp,
}

const NAMES: &[(&str, Aggregate)] = &[
    ("ARRAY_AGG", Aggregate::ArrayAgg),
    ("AVG", Aggregate::Avg),
    ("MEAN", Aggregate::Avg),
    ("COUNT", Aggregate::Count),
    ("COUNTN", Aggregate::CountNumbers),
    ("MAX", Aggregate::Max),
    ("MEDIAN", Aggregate::Median),
    ("MIN", Aggregate::Min),
    ("STDDEV", Aggregate::Stddev),
    ("STDDEV_POP", Aggregate::StddevPop),
    ("STDDEV_SAMP", Aggregate::StddevSamp),
    ("SUM", Aggregate::Sum),
    ("VARIANCE", Aggregate::Variance),
    ("VARIANCE_POP", Aggregate::VariancePop),
    ("VAR_POP", Aggregate::VariancePop),
    ("VARIANCE_SAMP", Aggregate::VarianceSamp),
    ("VAR_SAMP", Aggregate::VarianceSamp),
];

impl Aggregate {
    /// The aggregate with this name, in any case.
    pub fn find(name: &str) -> Option<Self> {
        named(NAMES, name)
    }

    pub fn is_of_moments(self) -> bool {
        matches!(Accumulator::new(self, false).state, State::Moments(_))
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|entry| entry.1 == self).map_or("", |entry| entry.0)
    }
}

/// Every name that [`Aggregate::find`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.iter().map(|entry| entry.0)
}

/// An aggregate of the values so far.
#[derive(Clone, Debug)]
pub struct Accumulator {
    aggregate: Aggregate,
    state: State,
}

#[derive(Clone, Debug)]
enum State {
    Count(u64),
    Sum(Sum),
    Moments(Moments),
    Extreme(Value),
    Values(Vec<Value>),
    Distinct(Box<Distinct>),
}

impl Accumulator {
    pub fn new(aggregate: Aggregate, distinct: bool) -> Self {
        let state = match aggregate {
            Aggregate::Min | Aggregate::Max => State::Extreme(Value::Null),
            _ if distinct => State::Distinct(Box::new(Distinct {
                seen: HashTable::new(),
                total: Self::new(aggregate, false),
            })),
            Aggregate::Count | Aggregate::CountNumbers => State::Count(0),
            Aggregate::Sum | Aggregate::Avg => State::Sum(Sum::default()),
            Aggregate::ArrayAgg | Aggregate::Median => State::Values(Vec::new()),
            _ => State::Moments(Moments::default()),
        };
        Self { aggregate, state }
    }

    /// Whether it grows with its input.
    pub fn keeps_values(&self) -> bool {
        matches!(self.state, State::Values(_) | State::Distinct(_))
    }

    /// Returns the number of bytes that it newly holds.
    #[inline]
    pub fn add(&mut self, value: &Value) -> usize {
        let counts = match self.aggregate {
            Aggregate::ArrayAgg => !value.is_missing(),
            Aggregate::Count | Aggregate::Min | Aggregate::Max => value.is_valued(),
            _ => value.as_f64().is_some(),
        };
        match &mut self.state {
            _ if !counts => {}
            State::Count(count) => *count += 1,
            State::Sum(sum) => sum.add(value),
            State::Moments(moments) => moments.add(value.as_f64().unwrap_or_default()),
            State::Extreme(best) => {
                let is_better = if self.aggregate == Aggregate::Max { value > best } else { value < best };
                if is_better || !best.is_valued() {
                    *best = value.clone();
                }
            }
            State::Values(values) => {
                values.push(value.clone());
                return size(value);
            }
            State::Distinct(distinct) => return distinct.add(HASHER.hash_one(value), value),
        }
        0
    }

    /// For COUNT without DISTINCT: takes in a number of values.
    pub fn add_count(&mut self, count: u64) {
        self.include(&Self { state: State::Count(count), ..*self });
    }

    /// For SUM and AVG without DISTINCT: takes in some numbers.
    pub fn add_sum(&mut self, sum: &Sum) {
        self.include(&Self { state: State::Sum(*sum), ..*self });
    }

    /// For a variance or a deviation without DISTINCT: takes in some numbers.
    pub fn add_moments(&mut self, moments: Moments) {
        self.include(&Self { state: State::Moments(moments), ..*self });
    }

    /// For MEDIAN without DISTINCT: as [`Self::add`] for each.
    pub fn add_numbers(&mut self, values: impl Iterator<Item = Value>) -> usize {
        let State::Values(all) = &mut self.state else { return 0 };
        let before = all.len();
        all.extend(values.filter(|value| value.as_f64().is_some()));
        size_of_val(&all[before..])
    }

    /// Takes in another accumulator of the same kind.
    pub fn merge(&mut self, mut other: Self) {
        match (&mut self.state, &mut other.state) {
            (State::Values(values), State::Values(other)) if values.is_empty() => {
                std::mem::swap(values, other)
            }
            (State::Values(values), State::Values(other)) => values.append(other),
            _ => self.include(&other),
        }
    }

    pub(super) fn include(&mut self, other: &Self) {
        match (&mut self.state, &other.state) {
            (State::Count(count), State::Count(other)) => *count += other,
            (State::Sum(sum), State::Sum(other)) => sum.merge(other),
            (State::Moments(moments), State::Moments(other)) => moments.merge(other),
            (State::Values(values), State::Values(other)) => values.extend_from_slice(other),
            (_, State::Extreme(best)) => _ = self.add(best),
            (State::Distinct(distinct), State::Distinct(other)) => {
                distinct.seen.reserve(other.seen.len(), |(hash, _)| *hash);
                other.seen.iter().for_each(|(hash, value)| _ = distinct.add(*hash, value));
            }
            _ => debug_assert!(false, "accumulators of different kinds"),
        }
    }

    /// The state, for [`Self::add_saved`].
    pub fn save(self) -> Value {
        match self.state {
            State::Count(count) => count.into(),
            State::Sum(sum) => Value::Array(sum.save().into()),
            State::Moments(moments) => Value::Array(moments.save().into()),
            State::Extreme(best) => best,
            State::Values(values) => values.into(),
            State::Distinct(distinct) => distinct.seen.into_iter().map(|(_, value)| value).collect(),
        }
    }

    /// Takes in the saved state of another of the same kind. Returns the number of bytes that it newly holds.
    pub fn add_saved(&mut self, saved: &Value) -> usize {
        let parts = saved.as_array().map_or(&[][..], |parts| parts);
        match &mut self.state {
            State::Count(count) => *count += saved.as_i64().unwrap_or_default() as u64,
            State::Sum(sum) => sum.merge(&Sum::restore(parts)),
            State::Moments(moments) => moments.merge(&Moments::restore(parts)),
            State::Extreme(_) => return self.add(saved),
            _ => return parts.iter().map(|value| self.add(value)).sum(),
        }
        0
    }

    pub fn finish(&self) -> Value {
        match &self.state {
            State::Count(count) => (*count).into(),
            State::Sum(sum) if self.aggregate == Aggregate::Sum && sum.count > 0 => sum.total(),
            State::Sum(sum) => sum.mean(),
            State::Moments(moments) => spread(self.aggregate, moments),
            State::Extreme(best) => best.clone(),
            State::Values(values) if values.is_empty() => Value::Null,
            State::Values(values) if self.aggregate == Aggregate::Median => median(values),
            State::Values(values) => {
                // Sorted, as in Couchbase, so that the order of a scan does not show.
                let mut array = crate::Array::from(values.as_slice());
                array.make_mut().sort();
                array.into()
            }
            State::Distinct(distinct) => distinct.total.finish(),
        }
    }
}

/// All sets share it, so that merging two hashes nothing again.
static HASHER: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);

/// The values seen, each with its hash, and the aggregate of one of each.
#[derive(Clone, Debug)]
struct Distinct {
    seen: HashTable<(u64, Value)>,
    total: Accumulator,
}

impl Distinct {
    fn add(&mut self, hash: u64, value: &Value) -> usize {
        let Entry::Vacant(entry) =
            self.seen.entry(hash, |other| other.0 == hash && other.1 == *value, |other| other.0)
        else {
            return 0;
        };
        entry.insert((hash, value.clone()));
        size_of::<u64>() + size(value) + self.total.add(value)
    }
}

fn size(value: &Value) -> usize {
    let mut room = usize::MAX;
    value.measure(&mut room, MAX_DEPTH);
    usize::MAX - room
}

fn median(numbers: &[Value]) -> Value {
    fn middle<T: Clone>(
        mut all: Vec<T>,
        order: impl Fn(&T, &T) -> Ordering + Copy,
        value: impl Fn(T) -> Value,
    ) -> Value {
        let count = all.len();
        let (lower, middle, _) = all.select_nth_unstable_by(count / 2, order);
        match lower.iter().max_by(|a, b| order(a, b)).filter(|_| count.is_multiple_of(2)) {
            Some(before) => Sum::from_iter(&[before, middle].map(|number| value(number.clone()))).mean(),
            None => value(middle.clone()),
        }
    }
    // Floats are quicker to compare, where they lose nothing.
    let floats: Vec<_> = numbers
        .iter()
        .map_while(|number| number.as_f64().filter(|number| number.abs() < EXACT as f64))
        .collect();
    if floats.len() == numbers.len() {
        middle(floats, f64::total_cmp, Value::from_float)
    } else {
        middle(numbers.to_vec(), Value::cmp, |number| number)
    }
}

fn spread(aggregate: Aggregate, moments: &Moments) -> Value {
    use Aggregate::*;
    let variance = match (aggregate, moments.count) {
        (_, 0) | (StddevSamp | VarianceSamp, 1) => return Value::Null,
        (_, 1) => 0.0,
        (StddevPop | VariancePop, count) => moments.squares / count as f64,
        (_, count) => moments.squares / (count - 1) as f64,
    };
    Value::Float(if matches!(aggregate, Stddev | StddevPop | StddevSamp) {
        variance.sqrt()
    } else {
        variance
    })
}
