//! Makes a [`Pipeline`] of as much of a SELECT as can run on vectors.

use foldhash::HashMap;
use settee_storage::columns::Level;

use super::pipeline::{Grouping, Map, Node, NodeId, NodeKind, Pipeline, Shortcut, Test};
use super::{
    Access, Block, Body, Expr, Join, Layout, Operator, Part, Query, Slot, Slots, Source, Step, Subquery,
    shortcuts,
};
use crate::syntax::{ComprehensionKind, Unary};
use crate::{Text, Value};

/// A wider or longer statement gains little, and would take long to plan.
const MAX_NODES: usize = 512;

/// Gives a pipeline to each block in `part` that scans a whole collection.
pub(super) fn vectorize(part: Part, layout: &mut Layout) {
    let Part::Query(query) = part else { return part.parts(&mut |part| vectorize(part, layout)) };
    Part::Query(query).parts(&mut |part| vectorize(part, layout));
    if let Body::Block(block) = &mut query.body {
        block.pipeline = pipeline(block, layout).map(Box::new);
    }
}

fn pipeline(block: &mut Block, layout: &mut Layout) -> Option<Pipeline> {
    let Some(Step::Join(scan)) = block.steps.first() else { return None };
    let Join { source: Source::Collection(source), table: None, meta: Some(meta), slot, on, .. } = &**scan
    else {
        return None;
    };
    if block.is_in_key_order || !matches!(&source.access, Access::Range(bounds) if bounds.is_empty()) {
        return None;
    }
    let (document, meta, on) = (*slot, *meta, on.clone());
    let mut is_volatile = false;
    let mut note = |part: Part| is_volatile |= part.is_volatile();
    block.steps.iter_mut().for_each(|step| step.parts(&mut note));
    block.group.iter_mut().for_each(|group| group.row_parts(&mut note));
    if is_volatile {
        return None;
    }

    let mut maker = Maker {
        layout,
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
            grouping: None,
            sort_key: None,
        },
    };
    let unnested = |step: &Step| match step {
        Step::Join(join) if let Source::Unnest(array) = &join.source => path_from(array, document),
        _ => None,
    };
    maker.pipeline.array = block.steps.iter().find_map(unnested).filter(|path| is_plain(path));
    on.into_iter().for_each(|condition| maker.test(condition));
    block.steps[1..].iter().for_each(|step| maker.step(step));
    maker.finish(block);
    let pipeline = maker.pipeline;
    // With nothing to gain, a scan gives its rows in key order, and the first of them at once.
    let gains = !pipeline.tests.is_empty()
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
        let ([binding], ComprehensionKind::Any) = (&it.bindings[..], it.kind) else { return None };
        let mut condition = it.condition.clone()?;
        let uses_unnested = self.element.is_some_and(|element| condition.inputs().contains(&element));
        if binding.within
            || binding.position.is_some()
            || uses_unnested
            || !self.is_the_array(&binding.source)
        {
            return None;
        }
        let (outer, made, variables) =
            (self.element.replace(binding.variable), self.made.len(), self.variables.clone());
        self.own.insert(binding.variable);
        self.variables.retain(|_, node| self.pipeline.nodes[*node].level == Level::Documents);
        let nodes = self.conditions(Some(&condition));
        self.own.remove(&binding.variable);
        // What was worked out for the elements that passed is of no use for others.
        self.made.truncate(made);
        (self.element, self.variables) = (outer, variables);
        nodes.map(Test::Any)
    }

    /// Whether `expr` is the pipeline's array, which it becomes if there is none yet.
    fn is_the_array(&mut self, expr: &Expr) -> bool {
        let path = path_from(expr, self.document).filter(|path| is_plain(path));
        path.is_some_and(|path| *self.pipeline.array.get_or_insert_with(|| path.clone()) == path)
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
            self.pipeline.rest = rest;
        }
    }

    fn outputs(&mut self, rest: &mut [Step], block: &mut Block) -> Option<Vec<NodeId>> {
        let roots = [Some(self.document), Some(self.meta), self.element];
        let mut used = Vec::new();
        let mut note = |part: Part| {
            part.walk(&mut |expr| {
                let is_path = roots.iter().flatten().any(|&root| path_from(expr, root).is_some());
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
        let column = |path: Vec<Text>, level: Level| {
            let name = [Value::from(level as u32)]
                .into_iter()
                .chain(path.iter().cloned().map(Value::from))
                .collect::<Value>();
            NodeKind::Column { path, name: name.to_json() }
        };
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
        match expr {
            Expr::Variable(slot) if self.own.contains(slot) => Some(self.variables.get(slot).copied()),
            Expr::Operation(Operator::Call(function), array)
                if function.name == "ARRAY_LENGTH" && self.is_the_array(&array[0]) =>
            {
                Some(Some(self.add(Level::Documents, NodeKind::Length)))
            }
            _ => None,
        }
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
            let whole = self.leaves(&mut expr).len();
            expr.parts(&mut |part| {
                part.walk(&mut |inner| {
                    let is_cut = match self.is_leaf(inner) {
                        true => true,
                        false if is_costly || !self.stands_alone(inner) => false,
                        false => {
                            shortcuts::recognize(inner, &|expr| expr.clone().inputs().is_disjoint(&self.own))
                                .is_some()
                                || whole > 1 && self.leaves(inner).len() == 1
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
            Expr::Field(..) => [Some(self.document), Some(self.meta), self.element]
                .into_iter()
                .flatten()
                .any(|root| path_from(expr, root).is_some()),
            Expr::Operation(Operator::Call(function), array) => {
                function.name == "ARRAY_LENGTH" && path_from(&array[0], self.document).is_some()
            }
            _ => false,
        }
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
