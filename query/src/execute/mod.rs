//! Runs a plan. Rows are pushed: each step sets its slots of the frame and calls what comes next.

mod archived;
mod block;
mod calls;
mod change;
mod combine;
mod comprehension;
mod edit;
mod evaluate;
mod exclude;
mod external;
mod feed;
mod group;
mod index_scan;
mod join;
mod pruning;
mod recursion;
mod scan;
mod sort;
mod vector;
mod window;

use std::ops::ControlFlow;
use std::rc::Rc;

#[cfg(test)]
pub(crate) use self::sort::compare;
pub use self::vector::{Dictionary, Gaps, Vector};
use crate::budget::{Budget, Reservation};
use crate::context::Context;
use crate::functions::Env;
use crate::plan::{Layout, Program, Slot, Work};
use crate::spill::Lookup;
use crate::syntax::Name;
use crate::{Result, Value};

/// How many rows or elements are handled between looks at the clock.
const TICKS_PER_CHECK: u32 = 128;

/// Whether more rows are wanted.
pub(crate) type Flow = Result<ControlFlow<()>>;
pub(crate) const MORE: Flow = Ok(ControlFlow::Continue(()));
pub(crate) const ENOUGH: Flow = Ok(ControlFlow::Break(()));

/// Is given each row, which is in the frame.
type Next<'n, 'a> = &'n mut dyn FnMut(&mut Runner<'a>) -> Flow;
/// Is given each result.
type Emit<'e, 'a> = &'e mut dyn FnMut(&mut Runner<'a>, Value) -> Flow;

/// Returns from the function on an error, or if no more rows are wanted.
macro_rules! go_on {
    ($flow:expr) => {
        if $flow?.is_break() {
            return $crate::execute::ENOUGH;
        }
    };
}
pub(crate) use go_on;

/// The state of one thread of a running statement.
// Written for each row, so it shares no cache line with what helpers read.
#[repr(align(128))]
pub(crate) struct Runner<'a> {
    pub context: &'a Context<'a>,
    env: Env<'a>,
    frame: Frame<'a>,
    /// The arguments of the calls under way.
    arguments: Vec<Value>,
    functions: calls::Functions<'a>,
    /// The numbers that the row has drawn from sequences. It draws from each only once.
    drawn: Vec<(Name, Value)>,
    /// The place among its source's rows of the row that a window has just given.
    place: i64,
    ticks: u32,
    /// Whether it works for another runner, and so starts no threads of its own.
    is_helper: bool,
}

/// The variables of a statement or of one call of a function, and what it remembers.
struct Frame<'a> {
    slots: Vec<Value>,
    memos: Vec<Option<Memo<'a>>>,
}

/// Something that holds for as long as its inputs are the same.
struct Memo<'a> {
    inputs: Vec<Value>,
    kept: Kept<'a>,
    _memory: Reservation<'a>,
}

enum Kept<'a> {
    /// Only that it has been asked for once.
    Nothing,
    Value(Value),
    Set(evaluate::Members),
    Table(Rc<Lookup<'a>>),
}

impl<'a> Frame<'a> {
    fn new(layout: &Layout) -> Self {
        Self {
            slots: vec![Value::Missing; layout.names.len()],
            memos: (0..layout.memos).map(|_| None).collect(),
        }
    }

    fn values(&self, slots: &[Slot]) -> Vec<Value> {
        slots.iter().map(|&slot| self.slots[slot].clone()).collect()
    }

    fn restore(&mut self, slots: impl IntoIterator<Item = Slot>, values: &[Value]) {
        slots.into_iter().zip(values).for_each(|(slot, value)| self.slots[slot].clone_from(value));
    }

    fn recall(&self, memo: usize, inputs: &[Slot]) -> Option<&Kept<'a>> {
        let memo = self.memos[memo].as_ref()?;
        inputs
            .iter()
            .zip(&memo.inputs)
            .all(|(&slot, then)| self.slots[slot].is_identical(then))
            .then_some(&memo.kept)
    }
}

impl<'a> Runner<'a> {
    pub fn new(context: &'a Context<'a>, layout: &Layout) -> Self {
        let (env, frame) = (Env::new(context.facts), Frame::new(layout));
        Self {
            context,
            env,
            frame,
            arguments: Vec::new(),
            functions: calls::Functions::default(),
            drawn: Vec::new(),
            place: 0,
            ticks: 0,
            is_helper: false,
        }
    }

    /// Makes, on another thread, a runner that sees the same variables.
    fn helper(&self) -> impl FnOnce() -> Self + Send + use<'a> {
        let (context, slots, memos) = (self.context, self.frame.slots.clone(), self.frame.memos.len());
        move || {
            let frame = Frame { slots, memos: (0..memos).map(|_| None).collect() };
            Self { frame, is_helper: true, ..Self::new(context, &Layout::default()) }
        }
    }

    /// Runs the program that the runner was made for.
    pub fn run(&mut self, program: &Program, row: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        match &program.work {
            Work::Query(query) => {
                self.query(query, &mut |runner, value| row(runner.printable(value)?).and(MORE)).map(drop)
            }
            Work::Change(change) => self.change(change, row),
            Work::Value(expr) => self.evaluate(expr).and_then(|value| row(self.printable(value)?)),
        }
    }

    /// The variable that was added first.
    #[inline]
    pub fn first_slot(&mut self) -> &mut Value {
        &mut self.frame.slots[0]
    }

    /// Sets a variable.
    #[inline]
    pub fn put(&mut self, slot: Slot, value: Value) {
        self.frame.slots[slot] = value;
    }

    fn budget(&self) -> &'a Budget {
        &self.context.facts.budget
    }

    /// A value that is safe to build on: however much of it is shared, it is neither too large nor too deep.
    #[inline]
    pub fn admit(&self, value: Value) -> Result<Value> {
        if matches!(value, Value::Array(_) | Value::Object(_)) {
            self.budget().admit(&value)?;
        }
        Ok(value)
    }

    fn printable(&self, value: Value) -> Result<Value> {
        self.admit(if value.is_missing() { Value::Null } else { value })
    }

    #[inline]
    fn tick(&mut self) -> Result<()> {
        self.ticks = self.ticks.wrapping_add(1);
        if self.ticks.is_multiple_of(TICKS_PER_CHECK) { self.budget().check_time() } else { Ok(()) }
    }

    fn remember(&mut self, memo: usize, inputs: &[Slot], kept: Kept<'a>, memory: Reservation<'a>) {
        self.frame.memos[memo] = Some(Memo { inputs: self.frame.values(inputs), kept, _memory: memory });
    }
}
