//! The part of a SELECT that can run on vectors: what it computes from columns, and what is left for rows.
//!
//! No expression has a second meaning here. A [`Node`] is an ordinary expression whose inputs are columns, and it is
//! worked out by the ordinary evaluator, once for each different combination of their values.

use settee_storage::columns::Level;

use super::{Block, Expr, Join, Slot, Step};
use crate::Text;

pub(crate) type NodeId = usize;

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub nodes: Vec<Node>,
    /// The path of the array whose elements are the rows at [`Level::Elements`].
    pub array: Option<Vec<Text>>,
    /// The slot of those elements, if the array is unnested.
    pub element: Option<Slot>,
    /// The slot of their positions in the array.
    pub position: Option<Slot>,
    pub tests: Vec<Test>,
    pub builds: Vec<Build>,
    /// The steps that each row still goes through, once its document and element are in their slots.
    pub rest: Vec<Step>,
    /// Whether `rest` turns each row into exactly one.
    pub is_complete: bool,
    /// The columns that hold all that is used of a row after the tests, if there are such.
    pub outputs: Option<Vec<Output>>,
    /// Whether rows that have the same outputs are as good as one.
    pub is_distinct: bool,
    pub grouping: Option<Grouping>,
    /// The first key of ORDER BY, if rows can be ruled out by it.
    pub sort_key: Option<NodeId>,
    pub sorting: Option<Sorting>,
}

/// The first sort of all of the rows: that of a window's pass, or else of ORDER BY.
#[derive(Clone, Default)]
pub(crate) struct Sorting {
    pub terms: Vec<NodeId>,
    /// How many of the first terms are those of PARTITION BY.
    pub partition_terms: usize,
    /// The inputs of each of the pass's calls.
    pub arguments: Vec<NodeId>,
    /// The outputs that are used after it.
    pub outputs: Vec<(Slot, NodeId)>,
}

/// How the table of a [`NodeKind::Probe`] is filled.
#[derive(Clone)]
pub(crate) struct Build {
    pub probe: NodeId,
    /// Its aliases are a row's keys, and then its fields.
    pub source: Block,
    /// The [`NodeKind::Joined`] that reads each field.
    pub fields: Vec<NodeId>,
}

/// A path in a row, or a summary of its array, which what follows the pipeline reads from a slot of its own.
#[derive(Clone)]
pub(crate) struct Output {
    pub slot: Slot,
    pub node: NodeId,
    pub path: Expr,
}

/// A value for each document or for each element.
#[derive(Clone)]
pub(crate) struct Node {
    pub level: Level,
    pub kind: NodeKind,
}

#[derive(Clone)]
pub(crate) enum NodeKind {
    /// What is at a path of fields, and then at `index` in that. `name` is what the column is kept under.
    Column {
        path: Vec<Text>,
        index: Option<i64>,
        name: Vec<u8>,
    },
    /// `META().id`.
    Key,
    /// The length of the pipeline's array.
    Length,
    /// An element's value, for each document's element at an index.
    Pick(NodeId, i64),
    /// For each document, the array of a value of those of its elements that meet some conditions.
    Gather(NodeId, Vec<NodeId>),
    /// As `array[*].field`: that keeps MISSING in its array, and is MISSING if that is all there is.
    Star(NodeId),
    /// Times or numbers rounded down to a multiple of so many milliseconds or units, where that is quick to do. Its
    /// user gives the same result either way.
    Coarse(NodeId, i64),
    /// The number of the row that has these keys in a join's table, or 0.
    Probe(Vec<NodeId>, Box<Join>),
    /// A path in the row that a probe has found.
    Joined(NodeId, Expr),
    Map(Box<Map>),
}

#[derive(Clone)]
pub(crate) struct Map {
    /// Each goes into a slot that `expr` reads.
    pub inputs: Vec<(Slot, NodeId)>,
    pub expr: Expr,
    pub shortcut: Shortcut,
}

/// What is known of a [`Map`]'s expression.
#[derive(Clone)]
pub(crate) enum Shortcut {
    None,
    /// It holds if its one input is within these bounds, each with whether it is included.
    Within(Option<(Expr, bool)>, Option<(Expr, bool)>),
    /// It is `STR_TO_MILLIS` of its one input.
    Millis,
    /// It makes one number of its one input, if that is an array.
    Reduce(Reduction),
    /// It is its one input's item at this index.
    Item(i64),
    /// It runs a query, so its results are worth keeping from block to block.
    Costly,
    /// Likewise, and it gives a join's matches. Only rows with at most one can stay on vectors.
    Matches,
}

#[derive(Clone, Copy)]
pub(crate) enum Reduction {
    Length,
    Sum,
    Mean,
    Least,
    Most,
}

#[derive(Clone)]
pub(crate) enum Test {
    Holds(NodeId),
    /// Some element of the document meets all of these.
    Any(Vec<NodeId>),
    /// Each of its elements does.
    Every(Vec<NodeId>),
    /// Of the rows that are alike in these keys, only those matter that are best in one of these ways.
    Best(Vec<NodeId>, Vec<Best>),
}

/// A node's greatest value, or its least.
#[derive(Clone, Copy)]
pub(crate) struct Best {
    pub node: NodeId,
    pub is_most: bool,
}

#[derive(Clone)]
pub(crate) struct Grouping {
    pub keys: Vec<NodeId>,
    pub aggregates: Vec<Aggregated>,
}

#[derive(Clone)]
pub(crate) struct Aggregated {
    pub argument: NodeId,
    /// Those of its FILTER.
    pub conditions: Vec<NodeId>,
    /// For `MAX([a, …])` or `MIN([a, …])`: only the rows with the best `a` need be made.
    pub leading: Option<Best>,
}

impl Test {
    /// Those that some value must meet for a document to pass.
    pub fn conditions(&self) -> &[NodeId] {
        match self {
            Self::Holds(node) => std::slice::from_ref(node),
            Self::Any(nodes) => nodes,
            Self::Every(_) | Self::Best(..) => &[],
        }
    }
}

impl Pipeline {
    /// The level of the rows that come out.
    pub fn level(&self) -> Level {
        if self.element.is_some() { Level::Elements } else { Level::Documents }
    }

    /// The paths of the columns that are read at a level.
    pub fn paths(&self, level: Level) -> impl Iterator<Item = &[Text]> {
        self.nodes.iter().filter(move |node| node.level == level).filter_map(|node| match &node.kind {
            NodeKind::Column { path, .. } => Some(&path[..]),
            _ => None,
        })
    }
}
