//! The rows that are in each row's window frame.

use std::ops::Range;

use super::{Spec, WindowFunction};
use crate::functions::arguments::whole;
use crate::syntax::{Exclusion, Frame, FrameBound, FrameUnit};
use crate::{Error, Result, Value};

/// A frame: runs of rows in order, with what is excluded between them. Any may be empty.
pub type Parts = [Range<usize>; 3];

pub struct Frames<'a> {
    frame: Frame<Value>,
    order: &'a [&'a [Value]],
    descending: bool,
    /// Each row's group of peers.
    groups: Vec<usize>,
    /// Each group's first row, and then the number of rows.
    starts: Vec<usize>,
    /// The rows whose first ORDER BY term is a number.
    numbers: Range<usize>,
}

impl<'a> Frames<'a> {
    pub fn new(spec: &Spec, order: &'a [&'a [Value]]) -> Result<Self> {
        let frame = spec.frame.clone().unwrap_or(Frame {
            unit: FrameUnit::Range,
            start: FrameBound::UnboundedPreceding,
            end: match spec.function {
                WindowFunction::RatioToReport => FrameBound::UnboundedFollowing,
                _ => FrameBound::CurrentRow,
            },
            exclusion: Exclusion::NoOthers,
        });
        for bound in [&frame.start, &frame.end] {
            if let FrameBound::Preceding(offset) | FrameBound::Following(offset) = bound {
                check_offset(frame.unit, offset)?;
            }
        }
        let (mut groups, mut starts) = (Vec::with_capacity(order.len()), vec![0]);
        for (group, peers) in order.chunk_by(|a, b| a == b).enumerate() {
            groups.resize(groups.len() + peers.len(), group);
            starts.push(groups.len());
        }
        let is_number = |terms: &&[Value]| terms.first().and_then(Value::as_f64).is_some();
        let numbers = order.iter().position(is_number).unwrap_or(0)
            ..order.iter().rposition(is_number).map_or(0, |row| row + 1);
        Ok(Self { frame, order, descending: spec.descending, groups, starts, numbers })
    }

    pub fn group(&self, row: usize) -> usize {
        self.groups[row]
    }

    pub fn peers(&self, row: usize) -> Range<usize> {
        self.starts[self.groups[row]]..self.starts[self.groups[row] + 1]
    }

    /// Whether each row's frame is one run from the first row.
    pub fn are_running(&self) -> bool {
        self.frame.start == FrameBound::UnboundedPreceding && self.frame.exclusion == Exclusion::NoOthers
    }

    pub fn of(&self, row: usize) -> Parts {
        let (start, end) =
            match (self.edge(&self.frame.start, row, false), self.edge(&self.frame.end, row, true)) {
                (Some(start), Some(end)) if start < end => (start, end),
                _ => (0, 0),
            };
        let (excluded, kept) = match self.frame.exclusion {
            Exclusion::NoOthers => return [start..end, 0..0, 0..0],
            Exclusion::CurrentRow => (row..row + 1, 0..0),
            Exclusion::Group => (self.peers(row), 0..0),
            Exclusion::Ties => (self.peers(row), row..row + 1),
        };
        [start..excluded.start, kept, excluded.end..end]
            .map(|part| part.start.clamp(start, end)..part.end.clamp(start, end))
    }

    /// The frame's first row or, if `is_end`, the row after its last. A RANGE around a string or the like has none.
    fn edge(&self, bound: &FrameBound<Value>, row: usize, is_end: bool) -> Option<usize> {
        // An offset from MISSING or NULL leads nowhere else.
        let stays =
            *bound == FrameBound::CurrentRow || !self.order[row].first().is_some_and(Value::is_valued);
        let (offset, is_forward) = match bound {
            FrameBound::UnboundedPreceding => return Some(0),
            FrameBound::UnboundedFollowing => return Some(self.order.len()),
            _ if stays && self.frame.unit == FrameUnit::Range => {
                return Some(self.starts[self.groups[row] + usize::from(is_end)]);
            }
            FrameBound::CurrentRow => (&Value::Int(0), true),
            FrameBound::Preceding(offset) => (offset, false),
            FrameBound::Following(offset) => (offset, true),
        };
        let step = |from: usize, limit: usize| {
            let (from, steps) =
                (from + usize::from(is_end), usize::try_from(whole(offset)?).unwrap_or(usize::MAX));
            Some(if is_forward { from.saturating_add(steps).min(limit) } else { from.saturating_sub(steps) })
        };
        match self.frame.unit {
            FrameUnit::Rows => step(row, self.order.len()),
            FrameUnit::Groups => Some(self.starts[step(self.groups[row], self.starts.len() - 1)?]),
            FrameUnit::Range => {
                let limit = moved(self.order[row].first()?, offset, is_forward != self.descending)?;
                let is_before = |terms: &&[Value]| {
                    let order = if self.descending { limit.cmp(&terms[0]) } else { terms[0].cmp(&limit) };
                    order.is_lt() || is_end && order.is_eq()
                };
                Some(self.numbers.start + self.order[self.numbers.clone()].partition_point(is_before))
            }
        }
    }
}

fn moved(from: &Value, offset: &Value, is_up: bool) -> Option<Value> {
    let sign = if is_up { 1 } else { -1 };
    match (from, offset) {
        (Value::Int(from), Value::Int(offset)) if from.checked_add(sign * offset).is_some() => {
            Some(Value::Int(from + sign * offset))
        }
        _ => Some(Value::Float(from.as_f64()? + sign as f64 * offset.as_f64()?)),
    }
}

fn check_offset(unit: FrameUnit, offset: &Value) -> Result<()> {
    let kind = if unit == FrameUnit::Range { "number" } else { "whole number" };
    match offset.as_f64() {
        Some(number) if number >= 0.0 && (unit == FrameUnit::Range || whole(offset).is_some()) => Ok(()),
        _ => Err(Error::evaluation(format!(
            "a window frame's offset must be a {kind} from 0 up, not {offset}"
        ))),
    }
}
