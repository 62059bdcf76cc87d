//! Window functions. The rows are sorted once for all calls that share a partitioning and an order, and are then worked
//! on a partition at a time.

use std::mem::take;
use std::ops::Range;

use super::feed::{Feed, HELPER_BYTES, Keyed, Made, PIECE_ROWS};
use super::vector::Sorted;
use super::{ENOUGH, Flow, MORE, Next, Runner, go_on};
use crate::budget::{Reservation, with_stack};
use crate::functions::window::{self, Partition, Spec};
use crate::plan::{Block, Expr, Pass, Slot, WindowCall, Windows};
use crate::spill::{Sorter, key};
use crate::{Result, Value};

/// What working on a partition takes for each row, besides its copy and its results.
const ROW_BYTES: usize = 64;

/// Where the inputs of a pass's calls are in each of a partition's rows.
struct Columns<'p> {
    order: Range<usize>,
    /// Each call's arguments are followed by the result of its FILTER, if it has one.
    calls: Vec<(&'p (Slot, WindowCall), Range<usize>, Spec)>,
    width: usize,
    /// What a row must meet to be passed on.
    conditions: &'p [Expr],
}

/// Each call's value for each row of a partition.
struct Results<'a> {
    of_calls: Vec<Vec<Value>>,
    _memory: Reservation<'a>,
}

/// Whole partitions, in order.
#[derive(Default)]
struct Piece {
    rows: Vec<Value>,
    /// Where in `rows` each ends.
    ends: Vec<usize>,
}

// A row in the sorter has the length of its partition's key, its place, the slots that it came with, and its columns.
const KEY_LENGTH: usize = 0;
const PLACE: usize = 1;
const CARRIED: usize = 2;

impl<'a> Runner<'a> {
    /// The rows come out in the order of the last window.
    pub(super) fn windows(
        &mut self,
        block: &Block,
        windows: &Windows,
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        self.passes(block, &windows.row, &windows.passes(), &windows.conditions, feed)
    }

    fn passes(
        &mut self,
        block: &Block,
        slots: &[Slot],
        passes: &[Pass],
        conditions: &[Expr],
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        let Some((pass, earlier)) = passes.split_last() else {
            return self.before_windows(block, None, feed);
        };
        let (shared, mut sorter) = (&pass[0].1, Sorter::new(self.context));
        let directions = self.directions(&shared.order)?;
        let carried =
            Vec::from_iter(slots.iter().copied().chain(earlier.iter().flatten().map(|(slot, _)| *slot)));
        let descending = directions.first().is_some_and(|first| first.descending);
        let first = CARRIED + carried.len();
        let columns = self.columns(pass, conditions, first..first + shared.order.len(), descending)?;
        let make = |runner: &mut Self, made: &mut Keyed| {
            let (place, start, Keyed { keys: key, values: row, .. }) =
                (runner.place, made.keys.len(), &mut *made);
            for term in &shared.partition {
                key::write(&runner.variable(term)?, key);
            }
            row.extend([(key.len() - start).into(), place.into()]);
            row.extend(carried.iter().map(|&slot| runner.frame.slots[slot].clone()));
            for (term, &direction) in shared.order.iter().zip(&directions) {
                row.push(runner.variable(&term.value)?);
                key::write_directed(&row[row.len() - 1], direction, key);
            }
            if !earlier.is_empty() {
                // Ties stay in the source's order, whatever other windows there are.
                key.extend(place.to_be_bytes());
            }
            for expr in pass.iter().flat_map(|(_, call)| call.inputs()) {
                row.push(runner.evaluate(expr)?);
            }
            made.end_row();
            Ok(())
        };
        let mut count = 0_i64;
        let mut gather = |_: &mut Self, made: &mut Keyed| {
            made.drain(|key, row| {
                if earlier.is_empty() {
                    count += 1;
                    row[PLACE] = count.into();
                }
                sorter.add(key, row.iter_mut().map(take))
            })
        };
        let mut gather = Feed::new(self, block.may_share, &make, &mut gather);
        match self.job(block)?.filter(|job| job.can_sort() && earlier.is_empty()) {
            Some(job) => {
                if let Some(sorted) = self.vector_sort(job, &directions, &mut gather)? {
                    let columns = self.columns(pass, conditions, 0..shared.order.len().min(1), descending)?;
                    return self.partitions_on_vectors(&columns, &sorted, feed);
                }
            }
            None => _ = with_stack(|| self.passes(block, slots, earlier, &[], &mut gather))?,
        }
        self.partitions(&columns, &carried, sorter, feed)
    }

    fn partitions_on_vectors(
        &mut self,
        columns: &Columns,
        sorted: &Sorted<'_, 'a>,
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        // Other frames ask only which rows are peers.
        let needs_order = columns.calls.iter().any(|(.., spec)| spec.has_range_with_offset());
        let order =
            |place| if needs_order { sorted.last_term(place) } else { Some(sorted.class(place).into()) };
        let pieces = sorted.partitions.chunk_by(|a, b| a.start / PIECE_ROWS == b.start / PIECE_ROWS);
        feed.pieces(self, &mut Vec::from_iter(pieces), &|runner, pieces, next| {
            let mut rows = Vec::new();
            for partitions in pieces {
                let largest = partitions.iter().map(Range::len).max().unwrap_or(0);
                let Some(_memory) = runner.room_for(columns, largest)? else { return ENOUGH };
                for places in *partitions {
                    rows.clear();
                    for place in places.clone() {
                        sorted.look_ahead(place, columns.conditions.is_empty());
                        rows.extend((!columns.order.is_empty()).then(|| order(place).unwrap_or_default()));
                        rows.extend(sorted.arguments(place));
                    }
                    let mut results = runner.window_results(columns, &rows, places.len())?;
                    for (number, place) in places.clone().enumerate() {
                        if runner.put_results(columns, &mut results, number)? {
                            runner.place = sorted.number(place) as i64 + 1;
                            go_on!(sorted.row(runner, place, next));
                        }
                    }
                }
            }
            MORE
        })
    }

    fn partitions(
        &mut self,
        columns: &Columns,
        carried: &[Slot],
        sorter: Sorter<'a>,
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        let spread = |runner: &mut Self, pieces: &mut dyn Iterator<Item = &mut Piece>, next: Next<'_, 'a>| {
            for Piece { rows, ends } in pieces {
                for (start, &end) in [0].into_iter().chain(ends.iter().copied()).zip(&*ends) {
                    go_on!(runner.partition(columns, carried, &rows[start..end], next));
                }
                rows.clear();
            }
            MORE
        };
        let (mut pieces, mut piece, mut key) = (Vec::new(), Piece::default(), Vec::new());
        let (has_spilled, mut memory, mut waiting) = (sorter.has_spilled(), self.budget().reservation(), 0);
        go_on!(sorter.finish(&mut |own, row| {
            let own = &own[..row[KEY_LENGTH].as_i64().unwrap_or_default() as usize];
            if key != own {
                own.clone_into(&mut key);
                piece.ends.push(piece.rows.len());
                // Rows that have come back from disk count against the budget again, so they do not wait.
                let is_alone = has_spilled || feed.appetite() == 1;
                if is_alone || waiting >= feed.appetite() * PIECE_ROWS {
                    pieces.push(take(&mut piece));
                    go_on!(feed.pieces(self, &mut pieces, &spread));
                    piece.rows = pieces.pop().unwrap_or_default().rows;
                    pieces.clear();
                    (memory, waiting) = (self.budget().reservation(), 0);
                } else if piece.rows.len() >= PIECE_ROWS * columns.width {
                    pieces.push(take(&mut piece));
                }
            }
            if has_spilled {
                memory.hold(row)?;
            }
            piece.rows.extend(row.iter_mut().map(take));
            waiting += 1;
            MORE
        }));
        piece.ends.push(piece.rows.len());
        pieces.push(piece);
        feed.pieces(self, &mut pieces, &spread)
    }

    fn columns<'p>(
        &mut self,
        pass: &Pass<'p>,
        conditions: &'p [Expr],
        order: Range<usize>,
        descending: bool,
    ) -> Result<Columns<'p>> {
        let mut columns = Columns { width: order.end, order, calls: Vec::new(), conditions };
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
    fn partition(&mut self, columns: &Columns, carried: &[Slot], rows: &[Value], next: Next<'_, 'a>) -> Flow {
        let count = rows.len() / columns.width;
        if count == 0 {
            return MORE;
        }
        let Some(_memory) = self.room_for(columns, count)? else { return ENOUGH };
        let mut results = self.window_results(columns, rows, count)?;
        for (number, row) in rows.chunks(columns.width).enumerate() {
            self.tick()?;
            self.drawn.clear();
            self.frame.restore(carried.iter().copied(), &row[CARRIED..]);
            self.place = row[PLACE].as_i64().unwrap_or_default();
            if self.put_results(columns, &mut results, number)? {
                go_on!(next(self));
            }
        }
        MORE
    }

    /// The memory for working on a partition. None if this is a helper, and should leave so large a one.
    fn room_for(&self, columns: &Columns, count: usize) -> Result<Option<Reservation<'a>>> {
        let bytes = count * (ROW_BYTES + (columns.width + columns.calls.len()) * size_of::<Value>());
        if self.is_helper && bytes > HELPER_BYTES {
            return Ok(None);
        }
        let mut memory = self.budget().reservation();
        memory.grow(bytes).map(|()| Some(memory))
    }

    /// Works out the calls for a partition's `count` rows.
    fn window_results(&self, columns: &Columns, rows: &[Value], count: usize) -> Result<Results<'a>> {
        let mut memory = self.budget().reservation();
        let rows = (0..count).map(|row| &rows[row * columns.width..]);
        let part = |range: &Range<usize>| Vec::from_iter(rows.clone().map(|row| &row[range.clone()]));
        let (order, mut results) = (part(&columns.order), Vec::new());
        for ((_, call), arguments, spec) in &columns.calls {
            let is_included = |row: &[Value]| call.filter.is_none() || row[arguments.end].is_true();
            let included = Vec::from_iter(rows.clone().map(is_included));
            let partition = Partition { order: &order, arguments: &part(arguments), included: &included };
            let values = window::evaluate(spec, &partition, self.budget())?;
            // Neighbours often share one array.
            for alike in values.chunk_by(Value::is_identical).filter(|alike| alike[0].as_array().is_some()) {
                memory.hold(&alike[..1])?;
            }
            results.push(values);
        }
        Ok(Results { of_calls: results, _memory: memory })
    }

    /// Returns whether the row is wanted.
    #[inline]
    fn put_results(&mut self, columns: &Columns, results: &mut Results, number: usize) -> Result<bool> {
        for (((slot, _), ..), values) in columns.calls.iter().zip(&mut results.of_calls) {
            self.frame.slots[*slot] = take(&mut values[number]);
        }
        self.all_hold(columns.conditions)
    }
}
