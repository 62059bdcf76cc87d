//! Window functions. The rows are sorted once for all calls that share a partitioning and an order, and are then worked
//! on a partition at a time.

use std::mem::take;
use std::ops::Range;

use super::feed::{Feed, HELPER_BYTES, Keyed, Made};
use super::{ENOUGH, Flow, MORE, Next, Runner, go_on};
use crate::budget::with_stack;
use crate::functions::window::{self, Partition, Spec};
use crate::plan::{Block, Slot, WindowCall, Windows};
use crate::spill::{Sorter, key};
use crate::{Result, Value};

/// What working on a partition takes for each row, besides its copy and its results.
const ROW_BYTES: usize = 64;

/// Partitions are gathered into pieces of at least this many rows.
const PIECE_ROWS: usize = 2_048;

/// Calls that share a sort.
type Pass<'p> = Vec<&'p (Slot, WindowCall)>;

/// What a pass sorts. A row is the length of its partition's key, its place, and then these.
struct Columns<'p> {
    /// The slots that it came with.
    carried: Vec<Slot>,
    order: Range<usize>,
    /// Each call's arguments are followed by the result of its FILTER, if it has one.
    calls: Vec<(&'p (Slot, WindowCall), Range<usize>, Spec)>,
    width: usize,
}

/// Whole partitions, in order.
#[derive(Default)]
struct Piece {
    rows: Vec<Value>,
    /// Where in `rows` each ends.
    ends: Vec<usize>,
}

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
        let mut passes: Vec<Pass> = Vec::new();
        for named @ (_, call) in &windows.calls {
            let shares = |pass: &Pass| pass[0].1.partition == call.partition && pass[0].1.order == call.order;
            let mut pass =
                passes.iter().position(shares).map(|index| passes.remove(index)).unwrap_or_default();
            pass.push(named);
            passes.push(pass);
        }
        self.passes(block, &windows.row, &passes, feed)
    }

    fn passes(
        &mut self,
        block: &Block,
        slots: &[Slot],
        passes: &[Pass],
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        let Some((pass, earlier)) = passes.split_last() else {
            return self.before_windows(block, None, feed);
        };
        let (shared, mut sorter) = (&pass[0].1, Sorter::new(self.context));
        let directions = self.directions(&shared.order)?;
        let carried = slots.iter().copied().chain(earlier.iter().flatten().map(|(slot, _)| *slot)).collect();
        let columns =
            self.columns(pass, carried, directions.first().is_some_and(|first| first.descending))?;
        let make = |runner: &mut Self, made: &mut Keyed| {
            let (place, start, Keyed { keys: key, values: row, .. }) =
                (runner.place, made.keys.len(), &mut *made);
            for term in &shared.partition {
                key::write(&runner.variable(term)?, key);
            }
            row.extend([(key.len() - start).into(), place.into()]);
            row.extend(columns.carried.iter().map(|&slot| runner.frame.slots[slot].clone()));
            for (term, &direction) in shared.order.iter().zip(&directions) {
                row.push(runner.variable(&term.value)?);
                key::write_directed(&row[row.len() - 1], direction, key);
            }
            if !earlier.is_empty() {
                // Ties stay in the source's order, whatever other windows there are.
                key.extend(place.to_be_bytes());
            }
            for (_, call) in pass {
                for expr in call.arguments.iter().chain(&call.filter) {
                    row.push(runner.evaluate(expr)?);
                }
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
        let _ = with_stack(|| self.passes(block, slots, earlier, &mut gather))?;
        self.partitions(&columns, sorter, feed)
    }

    fn partitions(
        &mut self,
        columns: &Columns,
        sorter: Sorter<'a>,
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        let spread = |runner: &mut Self, pieces: &mut dyn Iterator<Item = &mut Piece>, next: Next<'_, 'a>| {
            for Piece { rows, ends } in pieces {
                for (start, &end) in [0].into_iter().chain(ends.iter().copied()).zip(&*ends) {
                    go_on!(runner.partition(columns, &rows[start..end], next));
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

    fn columns<'p>(&mut self, pass: &Pass<'p>, carried: Vec<Slot>, descending: bool) -> Result<Columns<'p>> {
        let order = CARRIED + carried.len()..CARRIED + carried.len() + pass[0].1.order.len();
        let mut columns = Columns { width: order.end, carried, order, calls: Vec::new() };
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
    fn partition(&mut self, columns: &Columns, rows: &[Value], next: Next<'_, 'a>) -> Flow {
        if rows.is_empty() {
            return MORE;
        }
        let part =
            |range: &Range<usize>| Vec::from_iter(rows.chunks(columns.width).map(|row| &row[range.clone()]));
        let (order, mut results, mut memory) =
            (part(&columns.order), Vec::new(), self.budget().reservation());
        let bytes = order.len() * (ROW_BYTES + (columns.width + columns.calls.len()) * size_of::<Value>());
        if self.is_helper && bytes > HELPER_BYTES {
            return ENOUGH;
        }
        memory.grow(bytes)?;
        for ((slot, call), arguments, spec) in &columns.calls {
            let is_included = |row: &[Value]| call.filter.is_none() || row[arguments.end].is_true();
            let included = Vec::from_iter(rows.chunks(columns.width).map(is_included));
            let partition = Partition { order: &order, arguments: &part(arguments), included: &included };
            let values = window::evaluate(spec, &partition, self.budget())?;
            // Neighbours often share one array.
            for alike in values.chunk_by(Value::is_identical).filter(|alike| alike[0].as_array().is_some()) {
                memory.hold(&alike[..1])?;
            }
            results.push((*slot, values));
        }
        for (number, row) in rows.chunks(columns.width).enumerate() {
            self.tick()?;
            self.drawn.clear();
            self.frame.restore(columns.carried.iter().copied(), &row[CARRIED..]);
            results.iter_mut().for_each(|(slot, values)| self.frame.slots[*slot] = take(&mut values[number]));
            self.place = row[PLACE].as_i64().unwrap_or_default();
            go_on!(next(self));
        }
        MORE
    }
}
