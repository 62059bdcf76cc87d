//! Cuts an expression into a pipeline's nodes.

use settee_storage::columns::Level;

use super::pipeline::{Map, Node, NodeId, NodeKind, Shortcut};
use super::shortcuts::{ArrayUse, array_use};
use super::{Body, Expr, Layout, Operator, Part, Slot, Step, shortcuts};
use crate::{Text, Value};

use super::vectorize::{MAX_NODES, Maker, path_from};

impl Maker<'_> {
    pub(super) fn add(&mut self, level: Level, kind: NodeKind) -> NodeId {
        self.pipeline.nodes.push(Node { level, kind });
        self.pipeline.nodes.len() - 1
    }

    pub(super) fn has_tried_enough(&self) -> bool {
        self.tries > 4 * MAX_NODES
    }

    /// None if the expression needs more of a row than columns hold.
    pub(super) fn node(&mut self, expr: &Expr) -> Option<NodeId> {
        self.tries += 1;
        if self.has_tried_enough() {
            return None;
        }
        let mut expr = self.with_joined(expr.clone());
        self.restate_loops(&mut expr);
        // Each copy of a subquery builds only the parts of its rows that are used where it stands.
        let (is_shared, expr) = (!expr.has_query(), &expr);
        if let Some((_, node)) = self.made.iter().find(|(other, _)| other == expr) {
            return Some(*node);
        }
        let node = match self.leaf(expr) {
            _ if self.pipeline.nodes.len() > MAX_NODES => None,
            Some(leaf) => leaf,
            None => crate::budget::with_stack(|| self.map(expr.clone(), Shortcut::None)),
        }?;
        self.made.extend(is_shared.then(|| (expr.clone(), node)));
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
        if let Some((path, index)) = self.indexed(expr) {
            return Some(Some(self.add(Level::Elements, indexed_column(path, Some(index), Level::Elements))));
        }
        if let Some(path) = path_from(expr, self.meta) {
            return Some((path == ["id"]).then(|| self.add(Level::Documents, NodeKind::Key)));
        }
        if let Some(probe) = self.probe_of(expr) {
            return Some(Some(
                self.add(self.pipeline.nodes[probe].level, NodeKind::Joined(probe, expr.clone())),
            ));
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
    pub(super) fn map(&mut self, mut expr: Expr, mut shortcut: Shortcut) -> Option<NodeId> {
        expr = self.with_joined(expr);
        let mut inputs: Vec<(Slot, NodeId)> = Vec::new();
        let is_constant = |expr: &Expr| expr.clone().inputs().is_disjoint(&self.own);
        let known = shortcuts::recognize(&expr, &is_constant);
        if let Some(known) = known {
            let operand = known.operand(&mut expr);
            let is_reduced = matches!(known.shortcut, Shortcut::Reduce(_));
            let mut node = if is_reduced && self.usual_layout().is_some() && self.is_the_array(operand) {
                let elements = self.add(Level::Elements, column(Vec::new(), Level::Elements));
                self.add(Level::Documents, NodeKind::Gather(elements, Vec::new()))
            } else {
                self.node(operand)?
            };
            if let Some(unit) = known.unit {
                node = self.add(self.pipeline.nodes[node].level, NodeKind::Coarse(node, unit));
            }
            inputs.push((self.layout.slot("input"), node));
            *known.operand(&mut expr) = Expr::Variable(inputs[0].0);
            shortcut = known.shortcut;
        } else {
            let (mut is_possible, is_costly) = (true, expr.has_query());
            let whole = self.leaves(&mut expr).len();
            let is_numeric = expr.is_arithmetic() || expr.is_numeric_comparison();
            expr.parts(&mut |part| {
                part.walk(&mut |inner| {
                    let is_cut = match self.is_leaf(inner) {
                        true => true,
                        false if is_costly || !self.stands_alone(inner) => false,
                        false => {
                            shortcuts::recognize(inner, &|expr| expr.clone().inputs().is_disjoint(&self.own))
                                .is_some()
                                || whole > 1
                                    && (self.leaves(inner).len() == 1 || inner.is_numeric_comparison())
                                    && !(is_numeric && inner.is_arithmetic())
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

    /// Makes an expression read joined rows straight from their matches, so that no column of whole rows is made.
    fn with_joined(&self, mut expr: Expr) -> Expr {
        expr.walk(&mut |inner| {
            let Expr::Variable(slot) = inner else { return !self.joined.is_empty() };
            self.joined.get(slot).into_iter().for_each(|place| *inner = place.clone());
            false
        });
        expr
    }

    fn node_if(&mut self, is_wanted: bool, expr: &Expr) -> Option<Option<NodeId>> {
        is_wanted.then(|| self.node(expr))
    }

    fn is_leaf(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Variable(slot) => self.own.contains(slot),
            _ if self.probe_of(expr).is_some() || self.indexed(expr).is_some() => true,
            _ if self.roots().any(|root| path_from(expr, root).is_some()) => true,
            _ => {
                array_use(expr).is_some_and(|(array, _)| path_from(array, self.document).is_some())
                    && self.stands_alone(&mut expr.clone())
            }
        }
    }

    /// The parts of a fixed place in one of an element's own arrays, such as `r.accel[2]`.
    fn indexed(&self, expr: &Expr) -> Option<(Vec<Text>, i64)> {
        let Expr::Operation(Operator::Element, operands) = expr else { return None };
        let [array, Expr::Constant(Value::Int(index))] = &operands[..] else { return None };
        Some((path_from(array, self.element?)?, *index))
    }

    /// The slots that columns are read for.
    pub(super) fn roots(&self) -> impl Iterator<Item = Slot> + Clone + use<> {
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
    indexed_column(path, None, level)
}

fn indexed_column(path: Vec<Text>, index: Option<i64>, level: Level) -> NodeKind {
    let steps = path.iter().cloned().map(Value::from).chain(index.map(Value::from));
    let name = [Value::from(level as u32)].into_iter().chain(steps).collect::<Value>();
    NodeKind::Column { path, index, name: name.to_json() }
}

/// Gives a copy of a query memos of its own, which depend on the slots that it now reads.
pub(super) fn renew_memos(part: Part, layout: &mut Layout) {
    match part {
        Part::Expr(expr) => {
            expr.parts(&mut |part| renew_memos(part, layout));
            let inputs = matches!(expr, Expr::Subquery(it) if it.memo.is_some()).then(|| expr.inputs());
            if let (Expr::Subquery(subquery), Some(inputs)) = (expr, inputs) {
                subquery.memo = Some((layout.memo(), inputs.into_iter().collect()));
            }
        }
        Part::Query(query) => {
            if Part::Query(query).inputs().is_empty() {
                return;
            }
            Part::Query(query).parts(&mut |part| renew_memos(part, layout));
            // Its pipeline has copies of its expressions as they were.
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
