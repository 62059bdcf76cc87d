//! Window functions, over one sorted partition at a time.

mod frames;
mod sliding;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use frames::Frames;

use super::aggregates::{self, Aggregate};
use super::arguments::whole;
use super::operators::binary;
use super::{check_arity, named};
use crate::budget::Budget;
use crate::syntax::{self, Binary, Frame, FrameBound, FrameUnit};
use crate::{Error, Result, Value, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    Aggregate(Aggregate),
    CumeDist,
    DenseRank,
    FirstValue,
    Lag,
    LastValue,
    Lead,
    NthValue,
    Ntile,
    PercentRank,
    Rank,
    RatioToReport,
    RowNumber,
}

use WindowFunction::{
    CumeDist, DenseRank, FirstValue, Lag, LastValue, Lead, NthValue, Ntile, PercentRank, Rank, RatioToReport,
    RowNumber,
};

const NAMES: &[(&str, WindowFunction)] = &[
    ("CUME_DIST", CumeDist),
    ("DENSE_RANK", DenseRank),
    ("FIRST_VALUE", FirstValue),
    ("LAG", Lag),
    ("LAST_VALUE", LastValue),
    ("LEAD", Lead),
    ("NTH_VALUE", NthValue),
    ("NTILE", Ntile),
    ("PERCENT_RANK", PercentRank),
    ("RANK", Rank),
    ("RATIO_TO_REPORT", RatioToReport),
    ("ROW_NUMBER", RowNumber),
];

impl WindowFunction {
    /// The window function or aggregate with this name, in any case.
    pub fn find(name: &str) -> Option<Self> {
        named(NAMES, name).or_else(|| Aggregate::find(name).map(Self::Aggregate))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Aggregate(aggregate) => aggregate.name(),
            _ => NAMES.iter().find(|entry| entry.1 == self).map_or("", |entry| entry.0),
        }
    }

    /// Whether it counts from 1, by nothing but the rows that come before.
    pub fn is_rank(self) -> bool {
        matches!(self, DenseRank | Rank | RowNumber)
    }

    fn arity(self) -> RangeInclusive<usize> {
        match self {
            CumeDist | DenseRank | PercentRank | Rank | RowNumber => 0..=0,
            Lag | Lead => 1..=3,
            NthValue => 2..=2,
            _ => 1..=1,
        }
    }
}

/// Every name that [`WindowFunction::find`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.iter().map(|entry| entry.0).chain(aggregates::names())
}

/// Fails if a call has a clause that its function does not allow, or lacks one that it needs.
pub fn check(function: WindowFunction, call: &syntax::Call, window: &syntax::Window) -> Result<()> {
    use FrameBound::*;
    let name = function.name();
    if !call.star {
        check_arity(name, &function.arity(), call.arguments.len())?;
    }
    let is_aggregate = matches!(function, WindowFunction::Aggregate(_));
    let picks = matches!(function, FirstValue | LastValue | NthValue);
    let shifts = matches!(function, Lag | Lead);
    let ranks = matches!(function, CumeDist | DenseRank | Ntile | PercentRank | Rank);
    let fault = match &window.frame {
        _ if call.star && function != WindowFunction::Aggregate(Aggregate::Count) => "cannot take *",
        _ if call.distinct && !is_aggregate => "cannot have DISTINCT",
        _ if call.filter.is_some() && !is_aggregate => "cannot have FILTER",
        _ if call.ignore_nulls.is_some() && !picks && !shifts => "cannot have RESPECT NULLS or IGNORE NULLS",
        _ if call.from_last.is_some() && function != NthValue => "cannot have FROM FIRST or FROM LAST",
        _ if window.order.is_empty() && (ranks || shifts) => "needs ORDER BY in its window",
        None => return Ok(()),
        Some(_) if !is_aggregate && !picks && function != RatioToReport => "cannot have a window frame",
        Some(_) if window.order.is_empty() => "cannot have a window frame without ORDER BY",
        Some(Frame { unit, start, end, .. }) => match (start, end) {
            (UnboundedFollowing, _)
            | (_, UnboundedPreceding)
            | (CurrentRow | Following(_), Preceding(_))
            | (Following(_), CurrentRow) => "has a window frame that ends before it starts",
            (Preceding(_) | Following(_), _) | (_, Preceding(_) | Following(_))
                if *unit == FrameUnit::Range && window.order.len() > 1 =>
            {
                "must have one ORDER BY term for a RANGE with an offset"
            }
            _ => return Ok(()),
        },
    };
    Err(Error::new(code::SEMANTICS, format!("the window function {name} {fault}")))
}

/// A call that has passed [`check`].
#[derive(Clone, Debug)]
pub struct Spec {
    pub function: WindowFunction,
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub from_last: bool,
    /// Of the first ORDER BY term.
    pub descending: bool,
    pub frame: Option<Frame<Value>>,
}

impl Spec {
    pub fn has_range_with_offset(&self) -> bool {
        let is_offset =
            |bound: &FrameBound<Value>| matches!(bound, FrameBound::Preceding(_) | FrameBound::Following(_));
        self.frame
            .as_ref()
            .is_some_and(|it| it.unit == FrameUnit::Range && (is_offset(&it.start) || is_offset(&it.end)))
    }
}

/// Rows in the window's order. Each field has an entry for every row.
pub struct Partition<'a> {
    pub order: &'a [&'a [Value]],
    pub arguments: &'a [&'a [Value]],
    /// FILTER's result.
    pub included: &'a [bool],
}

/// The function's value for each row.
pub fn evaluate(spec: &Spec, partition: &Partition, budget: &Budget) -> Result<Vec<Value>> {
    let count = partition.order.len();
    let frames = Frames::new(spec, partition.order)?;
    let rows = 0..count;
    Ok(match spec.function {
        _ if count == 0 => Vec::new(),
        RowNumber => rows.map(|row| (row + 1).into()).collect(),
        Rank => rows.map(|row| (frames.peers(row).start + 1).into()).collect(),
        DenseRank => rows.map(|row| (frames.group(row) + 1).into()).collect(),
        PercentRank => {
            rows.map(|row| (frames.peers(row).start as f64 / (count - 1).max(1) as f64).into()).collect()
        }
        CumeDist => rows.map(|row| (frames.peers(row).end as f64 / count as f64).into()).collect(),
        Ntile => {
            let tiles = positive(
                spec,
                &partition.arguments[0][0].as_f64().map_or(Value::Null, |n| n.trunc().into()),
            )?;
            let (size, larger) = (count / tiles, count % tiles);
            let tile = |row| if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size };
            rows.map(|row| (tile(row) + 1).into()).collect()
        }
        Lag | Lead => shifted(spec, partition.arguments)?,
        FirstValue | LastValue | NthValue => picked(spec, partition, &frames)?,
        WindowFunction::Aggregate(aggregate) => {
            sliding::aggregate(aggregate, spec.distinct, partition, &frames, budget)?
        }
        RatioToReport => {
            let sums = sliding::aggregate(Aggregate::Sum, false, partition, &frames, budget)?;
            let ratio = |(row, sum): (&&[Value], &Value)| {
                binary(Binary::Divide, &row[0], sum, budget).map(|ratio| ratio.max(Value::Null))
            };
            partition.arguments.iter().zip(&sums).map(ratio).collect::<Result<_>>()?
        }
    })
}

fn positive(spec: &Spec, value: &Value) -> Result<usize> {
    whole(value).and_then(|number| usize::try_from(number).ok()).filter(|&number| number > 0).ok_or_else(
        || Error::evaluation(format!("{} needs a positive whole number, not {value}", spec.function.name())),
    )
}

/// LAG and LEAD.
fn shifted(spec: &Spec, arguments: &[&[Value]]) -> Result<Vec<Value>> {
    let candidates: Vec<usize> =
        (0..arguments.len()).filter(|&row| !spec.ignore_nulls || arguments[row][0].is_valued()).collect();
    let shift = |(row, own): (usize, &&[Value])| {
        let offset = own.get(1).map_or(Ok(1), |offset| positive(spec, offset))?;
        let index = match spec.function {
            Lag => candidates.partition_point(|&other| other < row).checked_sub(offset),
            _ => candidates.partition_point(|&other| other <= row).checked_add(offset - 1),
        };
        let found = index.and_then(|index| candidates.get(index)).map(|&other| &arguments[other][0]);
        Ok(found.or(own.get(2)).cloned().unwrap_or(Value::Null))
    };
    arguments.iter().enumerate().map(shift).collect()
}

/// FIRST_VALUE, LAST_VALUE and NTH_VALUE.
fn picked(spec: &Spec, partition: &Partition, frames: &Frames) -> Result<Vec<Value>> {
    let Partition { order, arguments, .. } = partition;
    // Where a frame takes peers together, they count in order of value.
    let mut rows: Vec<usize> = (0..order.len()).collect();
    if !order[0].is_empty() && spec.frame.as_ref().is_none_or(|frame| frame.unit != FrameUnit::Rows) {
        rows.sort_by_key(|&row| (frames.group(row), &arguments[row][0]));
    }
    let value = |place: usize| &arguments[rows[place]][0];
    let candidates: Vec<usize> =
        (0..rows.len()).filter(|&place| !spec.ignore_nulls || value(place).is_valued()).collect();
    let before = |place: usize| candidates.partition_point(|&other| other < place);
    let mut results = vec![Value::Null; rows.len()];
    for (place, &row) in rows.iter().enumerate() {
        let skipped = arguments[row].get(1).map_or(Ok(1), |nth| positive(spec, nth))? - 1;
        let mut frame = frames.of(place).into_iter().flat_map(|part| before(part.start)..before(part.end));
        let found = if spec.from_last || spec.function == LastValue {
            frame.nth_back(skipped)
        } else {
            frame.nth(skipped)
        };
        if let Some(index) = found {
            results[row] = value(candidates[index]).clone();
        }
    }
    Ok(results)
}
