//! Makes a [`Pipeline`] of as much of a SELECT as can run on vectors.

use foldhash::HashMap;
use settee_storage::columns::{self, Level};
use settee_storage::{Collection, Snapshot};

use super::pipeline::{Grouping, Map, Node, NodeId, NodeKind, Pipeline, Shortcut, Test};
use super::shortcuts::{ArrayUse, array_use};
use super::{
    Access, Block, Body, Comprehension, Expr, Join, Layout, Operator, Part, Query, Slot, Slots, Source, Step,
    Subquery, shortcuts,
};
use crate::syntax::{ComprehensionKind, Unary};
use crate::{Text, Value};

/// A wider or longer statement gains little, and would take long to plan.
const MAX_NODES: usize = 512;

/// Gives a pipeline to each block in `part` that scans a whole collection.
pub(super) fn vectorize(part: Part, layout: &mut Layout, snapshot: &Snapshot) {
    let Part::Query(query) = part else { return part.parts(&mut |part| vectorize(part, layout, snapshot)) };
    Part::Query(query).parts(&mut |part| vectorize(part, layout, snapshot));
    if let Body::Block(block) = &mut query.body {
        block.pipeline = pipeline(block, layout, snapshot).map(Box::new);
    }
}

fn pipeline(block: &mut Block, layout: &mut Layout, snapshot: &Snapshot) -> Option<Pipeline> {
    let Some(Step::Join(scan)) = block.steps.first() else { return None };
    let Join { source: Source::Collection(source), table: None, meta: Some(meta), slot, on, .. } = &**scan
    else {
        return None;
    };
    if block.is_in_key_order || !matches!(&source.access, Access::Range(bounds) if bounds.is_empty()) {
        return None;
    }
    let (document, meta, on) = (*slot, *meta, on.clone());
    let collection = source.collection.clone();
    let mut is_volatile = false;
    let mut note = |part: Part| is_volatile |= part.is_volatile();
    block.steps.iter_mut().for_each(|step| step.parts(&mut note));
    block.group.iter_mut().for_each(|group| group.row_parts(&mut note));
    if is_volatile {
        return None;
    }

    let mut maker = Maker {
        layout,
        snapshot,
        collection,
        document,
        meta,
        own: block.steps.iter().flat_map(Step::slots).collect(),
        variables: HashMap::default(),
        element: None,
        made: Vec::new(),
        pipeline: Pipeline {
            nodes: Vec::new(),
            array: None,
            element: None,
            position: None,
            tests: Vec::new(),
            rest: Vec::new(),
            is_complete: true,
            outputs: None,
            is_distinct: false,
            grouping: None,
            sort_key: None,
        },
    };
    // If several arrays are used, one that is unnested matters most.
    for step in &block.steps {
        if let Step::Join(join) = step
            && let Source::Unnest(array) = &join.source
        {
            maker.is_the_array(array);
        }
    }
    on.into_iter().for_each(|condition| maker.test(condition));
    block.steps[1..].iter().for_each(|step| maker.step(step));
    maker.finish(block);
    let pipeline = maker.pipeline;
    // With nothing to gain, a scan gives its rows in key order, and the first of them at once.
    let gains = pipeline.is_distinct
        || !pipeline.tests.is_empty()
        || block.group.is_some()
        || pipeline.sort_key.is_some() && block.limit.is_some();
    (gains || pipeline.outputs.is_some() && (block.limit.is_none() || !block.order.is_empty()))
        .then_some(pipeline)
}

/// The fields that lead from a variable to `expr`.
fn path_from(expr: &Expr, root: Slot) -> Option<Vec<Text>> {
    match expr {
        Expr::Variable(slot) if *slot == root => Some(Vec::new()),
        Expr::Field(base, name) => Some([path_from(base, root)?, vec![name.clone()]].concat()),
        _ => None,
    }
}

/// Whether the path is spelled as a sub-document path by putting dots between.
fn is_plain(path: &[Text]) -> bool {
    !path.is_empty()
        && path.iter().all(|name| !name.is_empty() && !name.contains(['.', '[', ']', '`', '\\', '"']))
}

struct Maker<'a> {
    layout: &'a mut Layout,
    snapshot: &'a Snapshot,
    collection: Collection,
    document: Slot,
    meta: Slot,
    /// The slots that differ from row to row.
    own: Slots,
    /// Those that LETs and joins set, and that have nodes.
    variables: HashMap<Slot, NodeId>,
    /// The slot that stands for an element just now.
    element: Option<Slot>,
    /// What each node was made from, so that it is made once.
    made: Vec<(Expr, NodeId)>,
    pipeline: Pipeline,
}

impl Maker<'_> {
    fn step(&mut self, step: &Step) {
        match step {
            Step::Filter(condition) => return self.test(condition.clone()),
            Step::Let(slot, value) => {
                let node = self.attempt(|maker| maker.node(value));
                self.variables.extend(node.map(|node| (*slot, node)));
            }
            Step::Join(join) => {
                if let Source::Unnest(array) = &join.source
                    && self.element.is_none()
                    && self.pipeline.array.is_some()
                    && path_from(array, self.document) == self.pipeline.array
                {
                    (self.element, self.pipeline.element) = (Some(join.slot), Some(join.slot));
                    self.pipeline.position = join.meta;
                    return join.on.iter().for_each(|condition| self.test(condition.clone()));
                }
                self.pipeline.is_complete &= self.attempt(|maker| maker.lookup(join)).is_some();
            }
        }
        self.pipeline.rest.push(step.clone());
    }

    /// Leaves nothing behind if `make` fails.
    fn attempt<T>(&mut self, make: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (nodes, array) = (self.pipeline.nodes.len(), self.pipeline.array.clone());
        let made = make(self).filter(|_| self.pipeline.nodes.len() <= MAX_NODES);
        if made.is_none() {
            self.pipeline.nodes.truncate(nodes);
            self.pipeline.array = array;
            self.made.retain(|(_, node)| *node < nodes);
            self.variables.retain(|_, node| *node < nodes);
        }
        made
    }

    fn test(&mut self, condition: Expr) {
        let test = self
            .attempt(|maker| maker.any(&condition))
            .or_else(|| self.attempt(|maker| maker.node(&condition)).map(Test::Holds));
        match test {
            Some(test) => self.pipeline.tests.push(test),
            None => {
                self.pipeline.is_complete = false;
                self.pipeline.rest.push(Step::Filter(condition));
            }
        }
    }

    fn any(&mut self, condition: &Expr) -> Option<Test> {
        let Expr::Comprehension(it) = condition else { return None };
        (it.kind == ComprehensionKind::Any)
            .then(|| self.within(it, |maker| maker.conditions(it.condition.as_ref())))?
            .map(Test::Any)
    }

    /// Makes nodes in which the variable of a comprehension over the pipeline's array stands for the elements.
    fn within<T>(&mut self, it: &Comprehension, make: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let [binding] = &it.bindings[..] else { return None };
        let inputs = Expr::Comprehension(Box::new(it.clone())).inputs();
        let uses_outer = self.element.is_some_and(|element| inputs.contains(&element));
        if binding.within || binding.position.is_some() || uses_outer || !self.is_the_array(&binding.source) {
            return None;
        }
        let (outer, made, variables) =
            (self.element.replace(binding.variable), self.made.clone(), self.variables.clone());
        self.own.insert(binding.variable);
        self.variables.retain(|_, node| self.pipeline.nodes[*node].level == Level::Documents);
        self.made.retain(|(_, node)| self.pipeline.nodes[*node].level == Level::Documents);
        let nodes = make(self);
        self.own.remove(&binding.variable);
        (self.element, self.made, self.variables) = (outer, made, variables);
        nodes
    }

    /// Whether `expr` is the pipeline's array. If there is none yet it becomes that, unless the store splits another.
    fn is_the_array(&mut self, expr: &Expr) -> bool {
        let Some(path) = path_from(expr, self.document).filter(|path| is_plain(path)) else { return false };
        if self.pipeline.array.is_none() {
            let usual = self.snapshot.usual_layout(&self.collection).ok().flatten();
            let is_split = usual.is_none_or(|usual| usual == columns::Layout::Split(path.join(".").into()));
            self.pipeline.array = is_split.then(|| path.clone());
        }
        self.pipeline.array == Some(path)
    }

    fn conditions(&mut self, condition: Option<&Expr>) -> Option<Vec<NodeId>> {
        let mut parts = Vec::new();
        condition.into_iter().for_each(|condition| condition.clone().split_into(&mut parts));
        parts.iter().map(|part| self.node(part)).collect()
    }

    /// A join is a query for each different key, which is quick if few differ and each has at most one match.
    fn lookup(&mut self, join: &Join) -> Option<()> {
        if join.nest || matches!(join.source, Source::Unnest(_)) {
            return None;
        }
        let row = Expr::Operation(Operator::Array, join.slots().map(Expr::Variable).collect());
        let mut block = Block::new(vec![Step::Join(Box::new(Join { outer: false, ..join.clone() }))], row);
        block.limit = Some(Expr::Constant(2.into()));
        join.slots().for_each(|slot| _ = self.own.remove(&slot));
        let query = Query {
            slots: join.slot..join.meta.unwrap_or(join.slot) + 1,
            body: Body::Block(Box::new(block)),
        };
        let matches = Subquery { query, recursion: None, first_only: false, memo: None, text: String::new() };
        let node = self.map(Expr::Subquery(Box::new(matches)), Shortcut::Matches);
        self.own.extend(join.slots());
        let slot = self.layout.slot("matches");
        self.own.insert(slot);
        self.variables.insert(slot, node?);
        let element = |array, index: usize| {
            Expr::Operation(Operator::Element, vec![array, Expr::Constant(index.into())])
        };
        for (index, own) in join.slots().enumerate() {
            let node = self.node(&element(element(Expr::Variable(slot), 0), index))?;
            self.variables.insert(own, node);
        }
        if !join.outer {
            let exists =
                self.node(&Expr::Operation(Operator::Unary(Unary::Exists), vec![Expr::Variable(slot)]))?;
            self.pipeline.tests.push(Test::Holds(exists));
        } else {
            // This always holds, but it finds the rows that have several matches.
            let checked =
                self.node(&Expr::Operation(Operator::Unary(Unary::IsValued), vec![Expr::Variable(slot)]))?;
            self.pipeline.tests.push(Test::Holds(checked));
        }
        Some(())
    }

    fn finish(&mut self, block: &mut Block) {
        if let Some(group) = block.group.as_ref().filter(|_| self.pipeline.is_complete) {
            self.pipeline.grouping = self.attempt(|maker| {
                let keys: Vec<_> =
                    group.keys.iter().map(|(_, key)| maker.node(key)).collect::<Option<_>>()?;
                maker.own.extend(group.keys.iter().map(|(slot, _)| slot));
                maker.variables.extend(group.keys.iter().map(|(slot, _)| *slot).zip(keys.iter().copied()));
                let calls = group.aggregates.iter().map(|(_, call)| {
                    Some((maker.node(&call.argument)?, maker.conditions(call.filter.as_ref())?))
                });
                Some(Grouping { keys, aggregates: calls.collect::<Option<_>>()? })
            });
        }
        if let (Some(key), None, None) = (block.order.first(), &block.group, &block.windows)
            && self.pipeline.is_complete
            && !block.distinct
        {
            let alias = block.aliases.iter().find(|(slot, _)| key.value == Expr::Variable(*slot));
            let mut value = alias.map_or(&key.value, |(_, value)| value).clone();
            self.own.extend(block.aliases.iter().map(|(slot, _)| slot));
            if !Part::Expr(&mut value).is_volatile() {
                self.pipeline.sort_key = self.attempt(|maker| maker.node(&value));
            }
        }
        if self.pipeline.grouping.is_none() {
            let mut rest = std::mem::take(&mut self.pipeline.rest);
            self.pipeline.outputs = self.attempt(|maker| maker.outputs(&mut rest, block));
            let mut is_plain = block.distinct && block.group.is_none() && block.windows.is_none();
            let mut note = |mut part: Part| {
                is_plain &= !part.reborrow().is_volatile()
                    && self.pipeline.position.is_none_or(|slot| !part.inputs().contains(&slot))
            };
            rest.iter_mut().for_each(|step| step.parts(&mut note));
            block.parts_after_grouping(&mut note);
            (self.pipeline.rest, self.pipeline.is_distinct) =
                (rest, is_plain && self.pipeline.outputs.is_some());
        }
    }

    fn outputs(&mut self, rest: &mut [Step], block: &mut Block) -> Option<Vec<NodeId>> {
        let roots = self.roots();
        let mut used = Vec::new();
        let mut note = |part: Part| {
            part.walk(&mut |expr| {
                let is_path = roots.clone().any(|root| path_from(expr, root).is_some());
                used.extend(is_path.then(|| expr.clone()));
                !is_path
            });
        };
        rest.iter_mut().for_each(|step| step.parts(&mut note));
        block.group.iter_mut().for_each(|group| group.row_parts(&mut note));
        block.parts_after_grouping(&mut note);
        let mut nodes: Vec<_> = used.iter().map(|path| self.node(path)).collect::<Option<_>>()?;
        nodes.sort_unstable();
        nodes.dedup();
        // A whole element is as a rule an object, which is quicker to read from its text.
        let is_whole = |node: &NodeId| matches!(&self.pipeline.nodes[*node].kind, NodeKind::Column { path, .. } if path.is_empty());
        (!nodes.iter().any(is_whole)).then_some(nodes)
    }

    fn add(&mut self, level: Level, kind: NodeKind) -> NodeId {
        self.pipeline.nodes.push(Node { level, kind });
        self.pipeline.nodes.len() - 1
    }

    /// None if the expression needs more of a row than columns hold.
    fn node(&mut self, expr: &Expr) -> Option<NodeId> {
        if let Some((_, node)) = self.made.iter().find(|(other, _)| other == expr) {
            return Some(*node);
        }
        let node = match self.leaf(expr) {
            _ if self.pipeline.nodes.len() > MAX_NODES => None,
            Some(leaf) => leaf,
            None => crate::budget::with_stack(|| self.map(expr.clone(), Shortcut::None)),
        }?;
        self.made.push((expr.clone(), node));
        Some(node)
    }

    /// None if `expr` is not read but worked out; and within that, if it cannot be read from columns.
    fn leaf(&mut self, expr: &Expr) -> Option<Option<NodeId>> {
        if let Some(path) = path_from(expr, self.document) {
            let has_the_array =
                path.is_empty() || self.pipeline.array.as_ref().is_some_and(|array| array.starts_with(&path));
            return Some(
                (!has_the_array).then(|| self.add(Level::Documents, column(path, Level::Documents))),
            );
        }
        if let Some(path) = self.element.and_then(|element| path_from(expr, element)) {
            return Some(Some(self.add(Level::Elements, column(path, Level::Elements))));
        }
        if let Some(path) = path_from(expr, self.meta) {
            return Some((path == ["id"]).then(|| self.add(Level::Documents, NodeKind::Key)));
        }
        if let Expr::Variable(slot) = expr
            && self.own.contains(slot)
        {
            return Some(self.variables.get(slot).copied());
        }
        let (array, form) = array_use(expr)?;
        let kind = self.attempt(|maker| {
            maker.is_the_array(array).then_some(())?;
            let mut of_elements = |path| maker.add(Level::Elements, column(path, Level::Elements));
            Some(match form {
                ArrayUse::Length => NodeKind::Length,
                ArrayUse::Pick(index, path) => NodeKind::Pick(of_elements(path), index),
                ArrayUse::Star(name) => NodeKind::Star(of_elements(vec![name.clone()])),
                ArrayUse::Mapped(it) => maker.within(it, |maker| {
                    Some(NodeKind::Gather(
                        maker.node(&it.results[0])?,
                        maker.conditions(it.condition.as_ref())?,
                    ))
                })?,
            })
        })?;
        Some(Some(self.add(Level::Documents, kind)))
    }

    /// The node of an expression that is not a leaf. Its inputs are its leaves, and those of its parts that are better
    /// worked out by themselves.
    fn map(&mut self, mut expr: Expr, mut shortcut: Shortcut) -> Option<NodeId> {
        let mut inputs: Vec<(Slot, NodeId)> = Vec::new();
        let is_constant = |expr: &Expr| expr.clone().inputs().is_disjoint(&self.own);
        let known = shortcuts::recognize(&expr, &is_constant);
        if let Some(known) = known {
            let mut node = self.node(known.operand(&mut expr))?;
            if let Some(unit) = known.unit {
                node = self.add(self.pipeline.nodes[node].level, NodeKind::Coarse(node, unit));
            }
            inputs.push((self.layout.slot("input"), node));
            *known.operand(&mut expr) = Expr::Variable(inputs[0].0);
            shortcut = known.shortcut;
        } else {
            let (mut is_possible, is_costly) = (true, has_query(&mut expr));
            let (whole, is_arithmetic) = (self.leaves(&mut expr).len(), expr.is_arithmetic());
            expr.parts(&mut |part| {
                part.walk(&mut |inner| {
                    let is_cut = match self.is_leaf(inner) {
                        true => true,
                        false if is_costly || !self.stands_alone(inner) => false,
                        false => {
                            shortcuts::recognize(inner, &|expr| expr.clone().inputs().is_disjoint(&self.own))
                                .is_some()
                                || whole > 1
                                    && self.leaves(inner).len() == 1
                                    && !(is_arithmetic && inner.is_arithmetic())
                        }
                    };
                    match self.node_if(is_cut, inner) {
                        Some(Some(node)) => {
                            let known =
                                inputs.iter().find(|(_, other)| *other == node).map(|(slot, _)| *slot);
                            let slot = known.unwrap_or_else(|| self.layout.slot("input"));
                            inputs.extend(known.is_none().then_some((slot, node)));
                            *inner = Expr::Variable(slot);
                        }
                        Some(None) => is_possible = false,
                        None => {}
                    }
                    !is_cut && is_possible
                })
            });
            if !is_possible {
                return None;
            }
            if is_costly {
                renew_memos(Part::Expr(&mut expr), self.layout);
                shortcut = if matches!(shortcut, Shortcut::None) { Shortcut::Costly } else { shortcut };
            }
        }
        let has_elements = inputs.iter().any(|(_, node)| self.pipeline.nodes[*node].level == Level::Elements);
        let level = if has_elements { Level::Elements } else { Level::Documents };
        Some(self.add(level, NodeKind::Map(Box::new(Map { inputs, expr, shortcut }))))
    }

    fn node_if(&mut self, is_wanted: bool, expr: &Expr) -> Option<Option<NodeId>> {
        is_wanted.then(|| self.node(expr))
    }

    fn is_leaf(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Variable(slot) => self.own.contains(slot),
            _ if self.roots().any(|root| path_from(expr, root).is_some()) => true,
            _ => {
                array_use(expr).is_some_and(|(array, _)| path_from(array, self.document).is_some())
                    && self.stands_alone(&mut expr.clone())
            }
        }
    }

    /// The slots that columns are read for.
    fn roots(&self) -> impl Iterator<Item = Slot> + Clone + use<> {
        [self.document, self.meta].into_iter().chain(self.element)
    }

    /// Whether an expression uses the row, and no variable of a comprehension around it.
    fn stands_alone(&self, expr: &mut Expr) -> bool {
        let inputs = expr.inputs();
        !inputs.is_empty() && inputs.is_subset(&self.own)
    }

    /// The different leaves in an expression.
    fn leaves(&self, expr: &mut Expr) -> Vec<Expr> {
        let mut leaves = Vec::new();
        expr.walk(&mut |inner| {
            let is_leaf = self.is_leaf(inner);
            if is_leaf && leaves.len() < 2 && !leaves.contains(inner) {
                leaves.push(inner.clone());
            }
            !is_leaf
        });
        leaves
    }
}

fn column(path: Vec<Text>, level: Level) -> NodeKind {
    let name = [Value::from(level as u32)]
        .into_iter()
        .chain(path.iter().cloned().map(Value::from))
        .collect::<Value>();
    NodeKind::Column { path, name: name.to_json() }
}

fn has_query(expr: &mut Expr) -> bool {
    let mut found = false;
    expr.walk(&mut |inner| {
        found |= matches!(inner, Expr::Subquery(_));
        !found
    });
    found
}

/// Gives a copy of a query memos of its own, which depend on the slots that it now reads.
fn renew_memos(part: Part, layout: &mut Layout) {
    match part {
        Part::Expr(expr) => {
            expr.parts(&mut |part| renew_memos(part, layout));
            let inputs = matches!(expr, Expr::Subquery(it) if it.memo.is_some()).then(|| expr.inputs());
            if let (Expr::Subquery(subquery), Some(inputs)) = (expr, inputs) {
                subquery.memo = Some((layout.memo(), inputs.into_iter().collect()));
            }
        }
        Part::Query(query) => {
            Part::Query(query).parts(&mut |part| renew_memos(part, layout));
            // It would run in the frame of a thread that is already one of several.
            let Body::Block(block) = &mut query.body else { return };
            block.pipeline = None;
            for step in &mut block.steps {
                if let Step::Join(join) = step
                    && let Some(table) = &mut join.table
                {
                    (table.memo, table.inputs) = (layout.memo(), join.source.inputs().into_iter().collect());
                }
            }
        }
    }
}
