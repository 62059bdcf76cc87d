//! Makes a [`Pipeline`] of as much of a SELECT as can run on vectors.

use foldhash::HashMap;
use settee_storage::columns::{self, Level};
use settee_storage::{Collection, Snapshot};

use super::nodes::renew_memos;
use super::pipeline::{Aggregated, Grouping, NodeId, Output, Pipeline, Test};
use super::{
    Access, Aggregation, Block, Body, Change, Comprehension, Expr, Join, Layout, Part, Slot, Slots, Source,
    Step,
};
use crate::Text;
use crate::functions::aggregates::Aggregate;
use crate::functions::window::WindowFunction;
use crate::syntax::ComprehensionKind;

/// A wider or longer statement gains little, and would take long to plan.
pub(super) const MAX_NODES: usize = 512;

/// Gives a pipeline to each block in `part` that scans a whole collection.
pub(super) fn vectorize(part: Part, layout: &mut Layout, snapshot: &Snapshot) {
    let Part::Query(query) = part else { return part.parts(&mut |part| vectorize(part, layout, snapshot)) };
    Part::Query(query).parts(&mut |part| vectorize(part, layout, snapshot));
    if let Body::Block(block) = &mut query.body {
        block.may_share = may_share(block);
        block.pipeline = pipeline(block, layout, snapshot).map(Box::new);
        super::carry::narrow_carried(block, layout);
    }
}

/// Has vectors test the conditions of an UPDATE or a DELETE, so that only the documents that pass are read.
pub(super) fn vectorize_change(change: &mut Change, layout: &mut Layout, snapshot: &Snapshot) {
    if matches!(&change.rows.steps[..], [Step::Join(join), ..] if join.slot == change.slot) {
        let mut is_light = true;
        change.parts_after_steps(&mut |part| is_light &= part.is_light());
        // OFFSET counts rows as they are made, which must then be in order.
        change.rows.may_share = is_light && change.offset.is_none() && may_share(&mut change.rows);
        change.rows.pipeline = pipeline(&mut change.rows, layout, snapshot).map(Box::new);
    }
}

fn may_share(block: &mut Block) -> bool {
    let is_joined =
        |step: &Step| matches!(step, Step::Join(join) if !matches!(join.source, Source::Unnest(_)));
    // One partition's arrays may take most of the memory.
    let mut calls = block.windows.iter().flat_map(|windows| &windows.calls);
    let mut is_light = calls.all(|(_, call)| call.function != WindowFunction::Aggregate(Aggregate::ArrayAgg));
    let mut note = |part: Part| is_light &= part.is_light();
    block.parts_after_grouping(&mut note);
    if block.group.is_some() {
        return is_light;
    }
    block.steps.iter_mut().for_each(|step| step.parts(&mut note));
    is_light && !block.steps.iter().skip(1).any(is_joined)
}

pub(super) fn pipeline(block: &mut Block, layout: &mut Layout, snapshot: &Snapshot) -> Option<Pipeline> {
    let Some(Step::Join(scan)) = block.steps.first() else { return None };
    let Join { source, table: None, meta: Some(meta), slot, on, .. } = &**scan else { return None };
    let collection = match source {
        Source::External(_) => None,
        Source::Collection(scan)
            if !block.is_in_key_order
                && matches!(&scan.access, Access::Range(bounds) if bounds.is_empty()) =>
        {
            Some(scan.collection.clone())
        }
        _ => return None,
    };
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
        snapshot,
        collection,
        document,
        meta,
        own: block.steps.iter().flat_map(Step::slots).collect(),
        variables: HashMap::default(),
        joined: HashMap::default(),
        element: None,
        made: Vec::new(),
        tries: 0,
        pipeline: Pipeline {
            nodes: Vec::new(),
            array: None,
            element: None,
            position: None,
            tests: Vec::new(),
            builds: Vec::new(),
            rest: Vec::new(),
            is_complete: true,
            outputs: None,
            is_distinct: false,
            grouping: None,
            sort_key: None,
            sorting: None,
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
    let pipeline = &maker.pipeline;
    // With nothing to gain, a scan gives its rows in key order, and the first of them at once.
    let gains = pipeline.is_distinct
        || !pipeline.tests.is_empty()
        || block.group.is_some()
        || pipeline.sort_key.is_some() && block.limit.is_some();
    if !gains && (pipeline.outputs.is_none() || block.limit.is_some() && block.order.is_empty()) {
        return None;
    }
    maker.read_outputs(block);
    maker.choose_sorted_outputs(block);
    maker.plan_builds();
    Some(maker.pipeline)
}

/// The fields that lead from a variable to `expr`.
pub(crate) fn path_from(expr: &Expr, root: Slot) -> Option<Vec<Text>> {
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

pub(super) struct Maker<'a> {
    pub layout: &'a mut Layout,
    pub snapshot: &'a Snapshot,
    /// None for an external one, whose arrays are not split into elements.
    pub collection: Option<Collection>,
    pub document: Slot,
    pub meta: Slot,
    /// The slots that differ from row to row.
    pub own: Slots,
    /// Those that LETs and joins set, and that have nodes.
    pub variables: HashMap<Slot, NodeId>,
    /// For the slots of such a join, where in its matches they are.
    pub joined: HashMap<Slot, Expr>,
    /// The slot that stands for an element just now.
    pub element: Option<Slot>,
    /// What each node was made from, so that it is made once.
    pub made: Vec<(Expr, NodeId)>,
    /// How often a node has been asked for. Failures are tried again in other ways, which could go on for long.
    pub tries: usize,
    pub pipeline: Pipeline,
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
                self.pipeline.is_complete &= self.join(join).is_some();
            }
        }
        self.pipeline.rest.push(step.clone());
    }

    /// Leaves nothing behind if `make` fails.
    pub(super) fn attempt<T>(&mut self, make: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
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
            .attempt(|maker| maker.quantified(&condition))
            .or_else(|| self.attempt(|maker| maker.node(&condition)).map(Test::Holds));
        match test {
            Some(test) => self.pipeline.tests.push(test),
            None => {
                self.pipeline.is_complete = false;
                self.pipeline.rest.push(Step::Filter(condition));
            }
        }
    }

    fn quantified(&mut self, condition: &Expr) -> Option<Test> {
        let Expr::Comprehension(it) = condition else { return None };
        // A document on vectors has at least one element.
        let test = match it.kind {
            ComprehensionKind::Any => Test::Any,
            ComprehensionKind::Every | ComprehensionKind::AnyAndEvery => Test::Every,
            _ => return None,
        };
        self.within(it, |maker| maker.conditions(it.condition.as_ref())).map(test)
    }

    /// Makes nodes in which the variable of a comprehension over the pipeline's array stands for the elements.
    pub(super) fn within<T>(
        &mut self,
        it: &Comprehension,
        make: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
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
    pub(super) fn is_the_array(&mut self, expr: &Expr) -> bool {
        let Some(path) = path_from(expr, self.document).filter(|path| is_plain(path)) else { return false };
        if self.pipeline.array.is_none() && self.collection.is_some() {
            let usual = self.usual_layout();
            let is_split = usual.is_none_or(|usual| usual == columns::Layout::Split(path.join(".").into()));
            self.pipeline.array = is_split.then(|| path.clone());
        }
        self.pipeline.array == Some(path)
    }

    pub(super) fn usual_layout(&self) -> Option<columns::Layout> {
        self.snapshot.usual_layout(self.collection.as_ref()?).ok().flatten()
    }

    pub(super) fn conditions(&mut self, condition: Option<&Expr>) -> Option<Vec<NodeId>> {
        let mut parts = Vec::new();
        condition.into_iter().for_each(|condition| condition.clone().split_into(&mut parts));
        parts.iter().map(|part| self.node(part)).collect()
    }

    fn aggregated(&mut self, call: &Aggregation) -> Option<Aggregated> {
        let leading = self.attempt(|maker| maker.leading(call));
        let (argument, conditions) = (self.node(&call.argument)?, self.conditions(call.filter.as_ref())?);
        Some(Aggregated { argument, conditions, leading })
    }

    fn finish(&mut self, block: &mut Block) {
        let keeps_best = self.keep_best(block);
        if let Some(group) = block.group.as_ref().filter(|_| self.pipeline.is_complete && !keeps_best) {
            self.pipeline.grouping = self.attempt(|maker| {
                let keys: Vec<_> =
                    group.keys.iter().map(|(_, key)| maker.node(key)).collect::<Option<_>>()?;
                maker.own.extend(group.keys.iter().map(|(slot, _)| slot));
                maker.variables.extend(group.keys.iter().map(|(slot, _)| *slot).zip(keys.iter().copied()));
                let calls = group.aggregates.iter().map(|(_, call)| maker.aggregated(call));
                Some(Grouping { keys, aggregates: calls.collect::<Option<_>>()? })
            });
        }
        self.own.extend(block.aliases.iter().map(|(slot, _)| slot));
        if let (Some(key), None, None) = (block.order.first(), &block.group, &block.windows)
            && self.pipeline.is_complete
            && !block.distinct
        {
            let mut value = block.unaliased(&key.value).clone();
            if !Part::Expr(&mut value).is_volatile() {
                self.pipeline.sort_key = self.attempt(|maker| maker.node(&value));
            }
        }
        if self.pipeline.grouping.is_none() {
            let mut rest = std::mem::take(&mut self.pipeline.rest);
            self.pipeline.outputs = self.attempt(|maker| maker.outputs(&mut rest, block));
            let mut is_plain = (block.distinct || block.may_drop_repeats)
                && block.group.is_none()
                && block.windows.is_none();
            let mut note = |mut part: Part| {
                is_plain &= !part.reborrow().is_volatile()
                    && self.pipeline.position.is_none_or(|slot| !part.inputs().contains(&slot))
            };
            rest.iter_mut().for_each(|step| step.parts(&mut note));
            block.parts_after_grouping(&mut note);
            (self.pipeline.rest, self.pipeline.is_distinct) =
                (rest, is_plain && self.pipeline.outputs.is_some());
            self.pipeline.sorting = self.attempt(|maker| maker.sorting(block));
        }
    }

    fn outputs(&mut self, rest: &mut [Step], block: &mut Block) -> Option<Vec<Output>> {
        let (roots, mut paths) = (self.roots(), Vec::new());
        parts_after_tests(rest, block, &mut |part| {
            part.walk(&mut |expr| {
                let is_output =
                    roots.clone().any(|root| path_from(expr, root).is_some()) || self.is_summary(expr);
                if is_output && paths.len() <= MAX_NODES && !paths.contains(expr) {
                    paths.push(expr.clone());
                }
                !is_output
            });
        });
        // A whole element is as a rule an object, which is quicker to read from its text.
        if paths.len() > MAX_NODES || paths.iter().any(|path| matches!(path, Expr::Variable(_))) {
            return None;
        }
        let output = |path: Expr| {
            Some(Output { node: self.node(&path)?, slot: self.layout.slot(self.layout.show(&path)), path })
        };
        paths.into_iter().map(output).collect()
    }

    /// Makes all that follows the tests read the outputs' slots, so that no object is built only to be taken apart.
    fn read_outputs(&mut self, block: &mut Block) {
        let roots: Slots = self.roots().collect();
        let Some(outputs) = &self.pipeline.outputs else { return };
        parts_after_tests(&mut self.pipeline.rest, block, &mut |mut part| {
            part.reborrow().walk(&mut |expr| {
                let Some(output) = outputs.iter().find(|output| output.path == *expr) else { return true };
                *expr = Expr::Variable(output.slot);
                false
            });
            renew_memos(part, self.layout);
        });
        block.steps.extend(outputs.iter().map(|output| Step::Let(output.slot, output.path.clone())));
        if let (Some(windows), None) = (&mut block.windows, &block.group) {
            windows.row.retain(|slot| !roots.contains(slot));
            windows.row.extend(outputs.iter().map(|output| output.slot));
        }
    }
}

fn parts_after_tests(rest: &mut [Step], block: &mut Block, visit: &mut dyn FnMut(Part)) {
    rest.iter_mut().for_each(|step| step.parts(visit));
    block.group.iter_mut().for_each(|group| group.row_parts(visit));
    block.parts_after_grouping(visit);
}
