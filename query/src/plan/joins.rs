//! Joins in a pipeline. Only rows with at most one match stay on vectors.

use settee_storage::columns::Level;

use super::pipeline::{Build, Map, NodeId, NodeKind, Shortcut, Test};
use super::vectorize::{Maker, pipeline};
use super::{Block, Body, Expr, Join, Operator, Query, Source, Step, Subquery};
use crate::Value;
use crate::syntax::Unary;

impl Maker<'_> {
    pub(super) fn join(&mut self, join: &Join) -> Option<()> {
        if join.nest || matches!(join.source, Source::Unnest(_)) {
            return None;
        }
        self.attempt(|maker| maker.probe(join)).or_else(|| self.attempt(|maker| maker.lookup(join)))
    }

    /// A join on equal values looks its keys up in a table. An inner one may then test the elements against their matches.
    fn probe(&mut self, join: &Join) -> Option<()> {
        let table =
            join.table.as_ref().filter(|table| (join.on.is_empty() || !join.outer) && !table.is_volatile)?;
        let keys: Vec<_> = table.keys.iter().map(|(_, theirs)| self.node(theirs)).collect::<Option<_>>()?;
        let has_elements = keys.iter().any(|&key| self.pipeline.nodes[key].level == Level::Elements);
        let level = if has_elements { Level::Elements } else { Level::Documents };
        let probe = self.add(level, NodeKind::Probe(keys, Box::new(join.clone())));
        self.variables.extend(join.slots().map(|slot| (slot, probe)));
        let conditions = self.nodes(join.on.iter())?;
        // Other conditions may pick one of several matches, which a lookup can do.
        let is_of_elements = |&node: &NodeId| self.pipeline.nodes[node].level == Level::Elements;
        (conditions.is_empty() || conditions.iter().any(is_of_elements)).then_some(())?;
        // For an outer join the test only finds the rows that have several matches.
        let test = if join.outer {
            let slot = self.layout.slot("match");
            let is_valued = Expr::Operation(Operator::Unary(Unary::IsValued), vec![Expr::Variable(slot)]);
            let map =
                Map { inputs: vec![(slot, probe)], expr: is_valued, shortcut: Shortcut::Within(None, None) };
            self.add(level, NodeKind::Map(Box::new(map)))
        } else {
            probe
        };
        self.pipeline.tests.extend([test].into_iter().chain(conditions).map(Test::Holds));
        Some(())
    }

    /// The probe that finds the row in which `expr` is a path.
    pub(super) fn probe_of(&self, expr: &Expr) -> Option<NodeId> {
        match expr {
            Expr::Field(base, _) => self.probe_of(base),
            Expr::Variable(slot) => (self.variables.get(slot).copied())
                .filter(|&node| matches!(self.pipeline.nodes[node].kind, NodeKind::Probe(..))),
            _ => None,
        }
    }

    /// Plans the reading of each probe's table, now that it is known which fields are used.
    pub(super) fn plan_builds(&mut self) {
        for (probe, node) in self.pipeline.nodes.iter().enumerate() {
            let NodeKind::Probe(_, join) = &node.kind else { continue };
            let Some(table) = &join.table else { continue };
            let (fields, paths): (Vec<_>, Vec<_>) = (self.pipeline.nodes.iter().enumerate())
                .filter_map(|(field, node)| match &node.kind {
                    NodeKind::Joined(of, path) if *of == probe => Some((field, path.clone())),
                    _ => None,
                })
                .unzip();
            let scan = Join { on: table.filters.clone(), outer: false, table: None, ..Join::clone(join) };
            let mut source = Block::new(vec![Step::Join(Box::new(scan))], Expr::Constant(Value::Null));
            let values = table.keys.iter().map(|(ours, _)| ours.clone()).chain(paths);
            source.aliases = values.map(|value| (self.layout.slot("field"), value)).collect();
            source.pipeline = pipeline(&mut source, self.layout, self.snapshot).map(Box::new);
            self.pipeline.builds.push(Build { probe, source, fields });
        }
    }

    /// Any other join is a query for each different key, which is quick if few differ.
    fn lookup(&mut self, join: &Join) -> Option<()> {
        let row = Expr::Operation(Operator::Array, join.slots().map(Expr::Variable).collect());
        let mut block = Block::new(vec![Step::Join(Box::new(Join { outer: false, ..join.clone() }))], row);
        block.limit = Some(Expr::Constant(2.into()));
        join.slots().for_each(|slot| _ = self.own.remove(&slot));
        let query = Query {
            slots: join.slot..join.meta.unwrap_or(join.slot) + 1,
            body: Body::Block(Box::new(block)),
        };
        let matches = Subquery::new(query, None, String::new());
        let node = self.map(Expr::Subquery(Box::new(matches)), Shortcut::Matches);
        self.own.extend(join.slots());
        let slot = self.layout.slot("matches");
        self.own.insert(slot);
        self.variables.insert(slot, node?);
        let element = |array, index: usize| {
            Expr::Operation(Operator::Element, vec![array, Expr::Constant(index.into())])
        };
        for (index, own) in join.slots().enumerate() {
            self.joined.insert(own, element(element(Expr::Variable(slot), 0), index));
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
}
