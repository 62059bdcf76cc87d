//! The plan: a statement with its names resolved to slots of one frame, and its ways of reading chosen.
//!
//! `bind` makes the tree as the statement was written. [`optimize`] then edits it in place: it folds constants,
//! moves each condition to the earliest step that can test it, chooses how each source is read and joined, and
//! works out which parts of each document are used.

mod access;
mod archived;
mod best;
mod branches;
mod candidates;
mod carry;
mod change;
mod choose;
mod cover;
mod estimate;
mod explain;
mod expr;
mod join_order;
mod joins;
mod lookup;
mod loops;
mod matching;
mod merge;
mod needs;
mod nodes;
mod numeric;
mod optimize;
pub(crate) mod pipeline;
mod qualify;
mod repeats;
mod shortcuts;
mod show;
mod sorting;
mod vectorize;
mod walk;

pub(crate) use archived::{Relation, Spelling, TimeBound};
pub(crate) use change::*;
use choose::Planner;
pub(crate) use expr::*;
pub(crate) use lookup::*;
pub(crate) use numeric::Numeric;
pub(crate) use optimize::{optimize, optimize_for};
use settee_storage::{Collection, Keyspace};
pub(crate) use vectorize::path_from;
pub(crate) use walk::{Part, Slots};

use crate::functions::aggregates::Aggregate;
use crate::functions::window::WindowFunction;
use crate::syntax::{Frame, SetOperation};
use crate::value::Needs;
use crate::{Text, Value};

/// A variable's position in the frame.
pub(crate) type Slot = usize;
/// The position of something that a running statement remembers, such as a subquery's last result.
pub(crate) type MemoId = usize;

/// What a frame must hold to run something.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    /// Each slot's name.
    pub names: Vec<Text>,
    pub memos: usize,
}

impl Layout {
    pub fn slot(&mut self, name: impl Into<Text>) -> Slot {
        self.names.push(name.into());
        self.names.len() - 1
    }

    pub fn memo(&mut self) -> MemoId {
        self.memos += 1;
        self.memos - 1
    }
}

/// A whole statement, or a function's body.
pub(crate) struct Program {
    pub layout: Layout,
    pub work: Work,
}

pub(crate) enum Work {
    Query(Query),
    Change(Box<Change>),
    /// The first slots hold any arguments.
    Value(Expr),
}

#[derive(Clone)]
pub(crate) struct Query {
    /// The slots of its own variables.
    pub slots: std::ops::Range<Slot>,
    pub body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Block(Box<Block>),
    Combined(Box<Query>, Vec<(SetOperation, Query)>),
}

/// One SELECT. Its parts run in the order in which they stand here.
#[derive(Clone)]
pub(crate) struct Block {
    pub with: Vec<(Slot, Expr)>,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
    pub steps: Vec<Step>,
    pub group: Option<Group>,
    pub windows: Option<Windows>,
    /// The terms that `order` refers to by name.
    pub aliases: Vec<(Slot, Expr)>,
    pub order: Vec<SortKey>,
    pub result: Expr,
    pub distinct: bool,
    /// Whether its user takes like results as one, so that repeats may be dropped where that is quick.
    pub may_drop_repeats: bool,
    /// Whether its rows must stay in the order in which they are scanned, since that is what ORDER BY asked for.
    pub is_in_key_order: bool,
    /// Whether it reads one branch of a UNION ALL for the block that uses the union. Its groups are merged into that one's.
    pub is_branch: bool,
    /// Whether any thread can work out any of its rows, with no effect and nothing to build first.
    pub may_share: bool,
    /// Another way to run `steps`, and perhaps `group`.
    pub pipeline: Option<Box<pipeline::Pipeline>>,
}

impl Block {
    pub fn new(steps: Vec<Step>, result: Expr) -> Self {
        Self {
            with: Vec::new(),
            offset: None,
            limit: None,
            steps,
            group: None,
            windows: None,
            aliases: Vec::new(),
            order: Vec::new(),
            result,
            distinct: false,
            may_drop_repeats: false,
            is_in_key_order: false,
            is_branch: false,
            may_share: false,
            pipeline: None,
        }
    }

    /// What a term of ORDER BY stands for, if it is an alias, or else itself.
    pub fn unaliased<'e>(&'e self, term: &'e Expr) -> &'e Expr {
        self.aliases.iter().find(|(slot, _)| *term == Expr::Variable(*slot)).map_or(term, |(_, value)| value)
    }
}

/// Turns each row into any number of rows.
#[derive(Clone)]
pub(crate) enum Step {
    Let(Slot, Expr),
    Filter(Expr),
    /// The first term of FROM too, which is joined to one empty row.
    Join(Box<Join>),
}

#[derive(Clone)]
pub(crate) struct Join {
    pub source: Source,
    pub slot: Slot,
    /// Holds `META()` if the source's rows have one, or an unnested element's position.
    pub meta: Option<Slot>,
    /// Conditions that a match meets.
    pub on: Vec<Expr>,
    /// Keeps a row that has no match.
    pub outer: bool,
    /// Gathers the matches into one array.
    pub nest: bool,
    pub table: Option<Table>,
}

impl Join {
    pub fn inner(source: Source, slot: Slot) -> Self {
        Self { source, slot, meta: None, on: Vec::new(), outer: false, nest: false, table: None }
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        [self.slot].into_iter().chain(self.meta)
    }
}

/// A source that is read once into a hash table, and not for each row.
#[derive(Clone)]
pub(crate) struct Table {
    pub memo: MemoId,
    /// The table is built anew when one of these has changed.
    pub inputs: Vec<Slot>,
    /// Whether reading the source again might give other rows.
    pub is_volatile: bool,
    /// Conditions on the source alone.
    pub filters: Vec<Expr>,
    /// Pairs that must be equal: the first of the source's row, and the second of the row that it joins.
    pub keys: Vec<(Expr, Expr)>,
}

#[derive(Clone)]
pub(crate) enum Source {
    Collection(Box<Scan>),
    External(Box<ExternalScan>),
    /// The keys and documents of a `system:` keyspace, and any `USE KEYS`.
    System(Text, Vec<(Text, Value)>, Option<Expr>),
    /// An array's elements, or any other value but MISSING.
    Values(Expr),
    /// An array's elements.
    Unnest(Expr),
    /// One row for each.
    Rows(Vec<Expr>),
    Query(Query),
}

#[derive(Clone)]
pub(crate) struct Scan {
    pub collection: Collection,
    pub name: Keyspace,
    pub access: Access,
    /// What the statement uses of each document.
    pub reads: Reads,
    /// What the conditions use, if that is less: the rest is built only for documents that meet them.
    pub first_reads: Option<Reads>,
    /// The indexes that `USE INDEX` names.
    pub hints: Vec<Text>,
    /// Noted only if some of the collection's hours are in an archive.
    pub time_bounds: Vec<TimeBound>,
    pub estimate: Option<Estimate>,
}

#[derive(Clone)]
pub(crate) struct ExternalScan {
    pub name: Keyspace,
    pub collection: crate::external::External,
    pub reads: Reads,
}

/// The parts of a document and of its `META()` that are used, if any are.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reads {
    pub body: Option<Needs>,
    pub meta: Option<Needs>,
}

/// Which keys are read.
#[derive(Clone)]
pub(crate) enum Access {
    /// Those within all of these bounds.
    Range(Vec<(KeyBound, Expr)>),
    /// Those within any of these ranges, each once and in key order.
    Ranges(Vec<Vec<(KeyBound, Expr)>>),
    /// Those that indexes lead to.
    Index(Box<IndexScan>),
    /// A key or an array of keys, in that order.
    Keys(Expr),
    /// The keys in these arrays, each once and in key order.
    KeySet(Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyBound {
    AtLeast,
    AtMost,
    Like,
}

#[derive(Clone)]
pub(crate) struct Group {
    pub keys: Vec<(Slot, Expr)>,
    pub aggregates: Vec<(Slot, Aggregation)>,
    /// LETTING and HAVING.
    pub steps: Vec<Step>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Aggregation {
    pub function: Aggregate,
    pub distinct: bool,
    pub argument: Expr,
    pub filter: Option<Expr>,
}

#[derive(Clone)]
pub(crate) struct Windows {
    /// The slots that make up a row.
    pub row: Vec<Slot>,
    pub calls: Vec<(Slot, WindowCall)>,
    /// Conditions on the calls' results alone. A row that fails one would be refused later.
    pub conditions: Vec<Expr>,
}

/// Calls that share a sort.
pub(crate) type Pass<'p> = Vec<&'p (Slot, WindowCall)>;

impl Windows {
    /// In the order in which they run. The last has the last call.
    pub fn passes(&self) -> Vec<Pass<'_>> {
        let mut passes: Vec<Pass> = Vec::new();
        for named @ (_, call) in &self.calls {
            let shares = |pass: &Pass| pass[0].1.partition == call.partition && pass[0].1.order == call.order;
            let mut pass =
                passes.iter().position(shares).map(|index| passes.remove(index)).unwrap_or_default();
            pass.push(named);
            passes.push(pass);
        }
        passes
    }
}

#[derive(Clone)]
pub(crate) struct WindowCall {
    pub function: WindowFunction,
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub from_last: bool,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub frame: Option<Frame<Expr>>,
}

impl WindowCall {
    /// Its arguments, and then its FILTER.
    pub fn inputs(&self) -> impl Iterator<Item = &Expr> {
        self.arguments.iter().chain(&self.filter)
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct SortKey {
    pub value: Expr,
    pub direction: Option<Expr>,
    pub nulls: Option<Expr>,
}
