//! Takes a block's rows to what uses them, in order, with other threads making some of them ahead.
//!
//! Using a row has two steps. The first *makes* something of it, such as a result, a sort key or a write, and has no
//! other effect. The second *takes* what was made. A source whose rows come in pieces offers several at once: the
//! statement's own thread works through them from the front, and helpers from the back. A helper that meets an error or
//! runs out of room leaves its piece to that thread, so the rows and errors are the same as with no helper.

use std::mem::take;

use parking_lot::Mutex;

use super::{ENOUGH, Flow, MORE, Next, Runner, go_on};
use crate::budget::{Spillable, with_stack};
use crate::{Result, Value};

/// Most statements end before they have had this many rows, and never wake another thread.
const ROWS_ALONE: usize = 1_024;
/// One thread takes everything, so more would wait for it.
const MAX_HELPERS: usize = 3;
/// With this many at once, little time is lost waiting for the last.
const PIECES_PER_THREAD: usize = 8;
/// About how many rows a piece should have.
pub(super) const PIECE_ROWS: usize = 2_048;
/// What a helper may make before it is taken.
pub(super) const HELPER_BYTES: usize = 16 << 20;

/// What has been made of some rows.
pub(super) trait Made: Default + Send {
    /// Takes the size of the last row's part from `room`. None if that runs out.
    fn measure_last(&self, room: &mut usize) -> Option<()>;
}

impl Made for () {
    fn measure_last(&self, _: &mut usize) -> Option<()> {
        Some(())
    }
}

impl Made for Vec<Value> {
    #[inline]
    fn measure_last(&self, room: &mut usize) -> Option<()> {
        self.last()?.measure(room, usize::MAX)
    }
}

/// Rows for a sort, which all have as many values.
#[derive(Default)]
pub(super) struct Keyed {
    pub keys: Vec<u8>,
    pub values: Vec<Value>,
    key_ends: Vec<usize>,
}

impl Keyed {
    /// Ends the row whose key and values have been added.
    #[inline]
    pub fn end_row(&mut self) {
        self.key_ends.push(self.keys.len());
    }

    /// Empties it into `visit`, which may take the values.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8], &mut [Value]) -> Result<()>) -> Flow {
        let (width, mut start) = (self.width(), 0);
        for (&end, values) in self.key_ends.iter().zip(self.values.chunks_mut(width)) {
            visit(&self.keys[std::mem::replace(&mut start, end)..end], values)?;
        }
        self.keys.clear();
        self.values.clear();
        self.key_ends.clear();
        MORE
    }

    #[inline]
    fn width(&self) -> usize {
        (self.values.len() / self.key_ends.len().max(1)).max(1)
    }
}

impl Made for Keyed {
    #[inline]
    fn measure_last(&self, room: &mut usize) -> Option<()> {
        let start = self.key_ends.iter().nth_back(1).unwrap_or(&0);
        *room = room.checked_sub(self.keys.len() - start + size_of::<usize>())?;
        self.values.iter().rev().take(self.width()).try_for_each(|value| value.measure(room, usize::MAX))
    }
}

/// Adds to what has been made, for the row that is in the frame.
pub(super) type Make<'m, 'a, M> = &'m (dyn Fn(&mut Runner<'a>, &mut M) -> Result<()> + Sync);
/// Empties what has been made.
pub(super) type Take<'t, 'a, M> = &'t mut dyn FnMut(&mut Runner<'a>, &mut M) -> Flow;
/// Puts each row of some pieces into the frame. It leaves a piece fit for another go, unless it reaches its end.
type Spread<'s, 'a, Piece> =
    &'s (dyn Fn(&mut Runner<'a>, &mut dyn Iterator<Item = &mut Piece>, Next<'_, 'a>) -> Flow + Sync);

// Written for each row, so it shares no cache line with what helpers read.
#[repr(align(128))]
pub(super) struct Feed<'f, 'a, M> {
    make: Make<'f, 'a, M>,
    take: Take<'f, 'a, M>,
    made: M,
    rows: usize,
    may_share: bool,
}

/// A piece that a helper took, and what it made of it if it reached its end.
struct Helped<'p, 'a, Piece, M> {
    place: usize,
    piece: &'p mut Piece,
    made: Option<M>,
    _memory: Spillable<'a>,
}

impl<'f, 'a, M: Made> Feed<'f, 'a, M> {
    pub fn new(runner: &Runner, may_share: bool, make: Make<'f, 'a, M>, take: Take<'f, 'a, M>) -> Self {
        let has_room = runner.context.request.memory_limit >= 4 * MAX_HELPERS * HELPER_BYTES;
        Self { may_share: may_share && has_room && !runner.is_helper, ..Self::in_frame(make, take) }
    }

    /// One that takes each row while it is still in the frame.
    pub fn in_frame(make: Make<'f, 'a, M>, take: Take<'f, 'a, M>) -> Self {
        Self { make, take, made: M::default(), rows: 0, may_share: false }
    }

    /// Uses the row that is in the frame.
    #[inline]
    pub fn row(&mut self, runner: &mut Runner<'a>) -> Flow {
        self.rows += 1;
        (self.make)(runner, &mut self.made)?;
        (self.take)(runner, &mut self.made)
    }

    /// How many pieces it can work on at once.
    pub fn appetite(&self) -> usize {
        match self.helpers() {
            0 => 1,
            helpers => PIECES_PER_THREAD * (1 + helpers),
        }
    }

    fn helpers(&self) -> usize {
        let has_many = self.may_share && self.rows >= ROWS_ALONE;
        if has_many { MAX_HELPERS.min(rayon::current_num_threads() - 1) } else { 0 }
    }

    /// Uses the rows of some pieces.
    pub fn pieces<Piece: Send>(
        &mut self,
        runner: &mut Runner<'a>,
        mut pieces: &mut [Piece],
        spread: Spread<'_, 'a, Piece>,
    ) -> Flow {
        while !pieces.is_empty() {
            let count = if self.may_share { self.appetite().min(pieces.len()) } else { pieces.len() };
            let now;
            (now, pieces) = take(&mut pieces).split_at_mut(count);
            go_on!(self.wave(runner, now, spread));
        }
        MORE
    }

    fn wave<Piece: Send>(
        &mut self,
        runner: &mut Runner<'a>,
        pieces: &mut [Piece],
        spread: Spread<'_, 'a, Piece>,
    ) -> Flow {
        let (helpers, make) = (self.helpers().min(pieces.len() - 1), self.make);
        if helpers == 0 {
            return spread(runner, &mut pieces.iter_mut(), &mut |runner| self.row(runner));
        }
        let (left, helped) = (Mutex::new(pieces.iter_mut().enumerate()), Mutex::new(Vec::new()));
        let help = |runner: &mut Runner<'a>| {
            let mut room = HELPER_BYTES;
            for (place, piece) in std::iter::from_fn(|| left.lock().next_back()) {
                let (mut made, mut memory, before) = (M::default(), runner.budget().spillable(), room);
                let flow = spread(runner, &mut std::iter::once(&mut *piece), &mut |runner| {
                    make(runner, &mut made)?;
                    made.measure_last(&mut room).map_or(ENOUGH, |()| MORE)
                });
                let made = flow.is_ok_and(|flow| flow.is_continue()).then_some(made);
                let has_failed = made.is_none();
                memory.grow(if has_failed { 0 } else { before - room });
                helped.lock().push(Helped { place, piece, made, _memory: memory });
                if has_failed || room < HELPER_BYTES / 2 {
                    return;
                }
            }
        };
        go_on!(rayon::in_place_scope(|scope| {
            for _ in 0..helpers {
                let (helper, help) = (runner.helper(), &help);
                scope.spawn(move |_| with_stack(|| help(&mut helper())));
            }
            let mut front = std::iter::from_fn(|| Some(left.lock().next()?.1));
            let flow = spread(runner, &mut front, &mut |runner| self.row(runner));
            // If it has ended early, the helpers need start no more.
            front.for_each(drop);
            flow
        }));
        let mut helped = helped.into_inner();
        helped.sort_unstable_by_key(|helped| helped.place);
        for Helped { piece, made, _memory, .. } in helped {
            self.may_share &= made.is_some();
            go_on!(match made {
                Some(mut made) => (self.take)(runner, &mut made),
                None => spread(runner, &mut std::iter::once(piece), &mut |runner| self.row(runner)),
            });
        }
        MORE
    }
}
