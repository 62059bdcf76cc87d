//! A plan as EXPLAIN shows it: a sequence of operators, each an object.

use super::{
    Access, Action, Block, Body, Change, Expr, Join, KeyBound, Layout, Program, Query, Reads, Slot, SortKey,
    Source, Step, Work,
};
use crate::Value;
use crate::budget::with_stack;

impl Program {
    pub fn explain(&self) -> Value {
        let layout = &self.layout;
        match &self.work {
            Work::Query(query) => layout.query(query),
            Work::Change(change) => layout.change(change),
            Work::Value(value) => layout.with_expr("Evaluate", None, value),
        }
    }
}

fn operator<'f>(name: &str, fields: impl IntoIterator<Item = (&'f str, Value)>) -> Value {
    let is_telling = |(_, value): &(&str, Value)| {
        !matches!(value, Value::Bool(false)) && value.as_array().is_none_or(|all| !all.is_empty())
    };
    Value::object([("#operator", name.into())].into_iter().chain(fields.into_iter().filter(is_telling)))
}

fn sequence(children: Vec<Value>) -> Value {
    operator("Sequence", [("~children", children.into())])
}

impl Layout {
    fn text(&self, expr: &Expr) -> Value {
        self.show(expr).into()
    }

    fn texts<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Value {
        exprs.into_iter().map(|expr| self.text(expr)).collect()
    }

    fn name(&self, slot: Slot) -> Value {
        self.names[slot].clone().into()
    }

    /// The plans of the subqueries in some expressions.
    fn subqueries<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> (&'static str, Value) {
        let mut plans = Vec::new();
        for mut expr in exprs.into_iter().cloned() {
            expr.walk(&mut |expr| {
                let Expr::Subquery(subquery) = expr else { return true };
                plans.push(self.query(&subquery.query));
                plans.extend(
                    subquery
                        .recursion
                        .iter()
                        .map(|it| operator("Recursion", [("~child", self.query(&it.step))])),
                );
                false
            });
        }
        ("~subqueries", plans.into())
    }

    fn with_expr(&self, name: &str, slot: Option<Slot>, expr: &Expr) -> Value {
        operator(
            name,
            [
                ("as", slot.map_or(Value::Missing, |slot| self.name(slot))),
                ("expr", self.text(expr)),
                self.subqueries([expr]),
            ],
        )
    }

    fn query(&self, query: &Query) -> Value {
        with_stack(|| match &query.body {
            Body::Block(block) => self.block(block),
            Body::Combined(first, others) => {
                let others = others.iter().map(|(operation, query)| {
                    operator(
                        &format!("{:?}", operation.operator),
                        [("all", operation.all.into()), ("~child", self.query(query))],
                    )
                });
                sequence([self.query(first)].into_iter().chain(others).collect())
            }
        })
    }

    fn block(&self, block: &Block) -> Value {
        let mut all: Vec<_> =
            block.with.iter().map(|(slot, value)| self.with_expr("With", Some(*slot), value)).collect();
        let outputs =
            block.pipeline.iter().flat_map(|pipeline| &pipeline.outputs).map(Vec::len).sum::<usize>();
        all.extend(block.steps[..block.steps.len() - outputs].iter().map(|step| self.step(step)));
        if let Some(group) = &block.group {
            let aggregates = group.aggregates.iter().map(|(slot, _)| self.name(*slot)).collect();
            all.push(operator(
                "Group",
                [("keys", self.texts(group.keys.iter().map(|(_, key)| key))), ("aggregates", aggregates)],
            ));
            all.extend(group.steps.iter().map(|step| self.step(step)));
        }
        let windows = block.windows.iter().flat_map(|windows| &windows.calls);
        all.extend(windows.map(|(slot, _)| operator("Window", [("expr", self.name(*slot))])));
        all.extend(block.aliases.iter().map(|(slot, value)| self.with_expr("Let", Some(*slot), value)));
        all.push(self.with_expr(
            if block.distinct { "ProjectDistinct" } else { "Project" },
            None,
            &block.result,
        ));
        if !block.order.is_empty() {
            all.push(operator(
                "Order",
                [("keys", block.order.iter().map(|key| self.sort_key(key)).collect())],
            ));
        }
        all.extend(self.page(&block.offset, &block.limit));
        operator("Sequence", [("on_vectors", stages_on_vectors(block)), ("~children", all.into())])
    }

    fn page(&self, offset: &Option<Expr>, limit: &Option<Expr>) -> Vec<Value> {
        let both = [("Offset", offset), ("Limit", limit)];
        both.into_iter()
            .filter_map(|(name, count)| Some(self.with_expr(name, None, count.as_ref()?)))
            .collect()
    }

    fn sort_key(&self, key: &SortKey) -> Value {
        let words =
            [&key.value].into_iter().chain(&key.direction).chain(&key.nulls).map(|expr| self.show(expr));
        words.collect::<Vec<_>>().join(" ").into()
    }

    fn step(&self, step: &Step) -> Value {
        match step {
            Step::Let(slot, value) => self.with_expr("Let", Some(*slot), value),
            Step::Filter(condition) => self.with_expr("Filter", None, condition),
            Step::Join(join) => self.join(join),
        }
    }

    fn join(&self, join: &Join) -> Value {
        let (name, mut fields) = match &join.source {
            Source::Collection(scan) => {
                let mut fields = vec![
                    ("keyspace", scan.name.to_string().into()),
                    ("reads", self.reads(join, &scan.reads)),
                ];
                match &scan.access {
                    Access::Keys(keys) => fields.push(("keys", self.texts([keys]))),
                    Access::KeySet(lists) => fields.push(("keys", self.texts(lists))),
                    Access::Range(bounds) => fields
                        .push(("range", bounds.iter().map(|(bound, key)| self.bound(*bound, key)).collect())),
                    Access::Ranges(ranges) => {
                        let range = |bounds: &Vec<_>| {
                            bounds.iter().map(|(bound, key)| self.bound(*bound, key)).collect()
                        };
                        fields.push(("ranges", ranges.iter().map(range).collect()));
                    }
                    Access::Index(indexes) => fields.extend(indexes.explain(self)),
                }
                fields.extend(scan.estimate.map(|estimate| ("estimate", estimate.explain())));
                let name = match scan.access {
                    Access::Range(_) | Access::Ranges(_) => "Scan",
                    Access::Index(_) => "IndexScan",
                    Access::Keys(_) | Access::KeySet(_) => "KeyScan",
                };
                (name, fields)
            }
            Source::External(scan) => (
                "ExternalScan",
                vec![("keyspace", scan.name.to_string().into()), ("reads", self.reads(join, &scan.reads))],
            ),
            Source::System(name, ..) => ("Scan", vec![("keyspace", format!("system:{name}").into())]),
            Source::Values(value) => ("ExpressionScan", vec![("expr", self.text(value))]),
            Source::Rows(rows) => ("ValueScan", vec![("rows", self.texts(rows))]),
            Source::Unnest(array) => ("Unnest", vec![("expr", self.text(array))]),
            Source::Query(query) => ("Subquery", vec![("~child", self.query(query))]),
        };
        let filters = join.table.iter().flat_map(|table| &table.filters).chain(&join.on);
        let keys = join.table.iter().flat_map(|table| &table.keys);
        fields.extend([
            ("as", self.name(join.slot)),
            ("filter", self.texts(filters.clone())),
            (
                "hash_on",
                keys.map(|(ours, theirs)| format!("{} = {}", self.show(ours), self.show(theirs)).into())
                    .collect(),
            ),
            ("outer", join.outer.into()),
            ("nest", join.nest.into()),
            self.subqueries(filters),
        ]);
        operator(name, fields)
    }

    fn bound(&self, bound: KeyBound, key: &Expr) -> Value {
        let sign = match bound {
            KeyBound::AtLeast => ">=",
            KeyBound::AtMost => "<=",
            KeyBound::Like => "LIKE",
        };
        format!("{sign} {}", self.show(key)).into()
    }

    fn reads(&self, join: &Join, reads: &Reads) -> Value {
        let both = [(Some(join.slot), &reads.body), (join.meta, &reads.meta)];
        let paths =
            both.into_iter().filter_map(|(slot, needs)| Some(needs.as_ref()?.paths(&self.names[slot?])));
        paths.flatten().map(Value::from).collect()
    }

    fn change(&self, change: &Change) -> Value {
        let mut all: Vec<_> = change.rows.steps.iter().map(|step| self.step(step)).collect();
        all.extend(self.page(&change.offset, &change.limit));
        for (condition, action) in &change.actions {
            let (name, paths) = match action {
                Action::Insert { upsert, .. } => (if *upsert { "Upsert" } else { "Insert" }, Value::Missing),
                Action::Update(edits) => ("Update", self.texts(edits.iter().map(|edit| &edit.path))),
                Action::Delete => ("Delete", Value::Missing),
            };
            all.push(operator(
                name,
                [
                    ("keyspace", change.name.to_string().into()),
                    ("paths", paths),
                    ("filter", self.texts(condition)),
                ],
            ));
        }
        all.extend(change.returning.iter().map(|result| self.with_expr("Project", None, result)));
        operator("Sequence", [("on_vectors", stages_on_vectors(&change.rows)), ("~children", all.into())])
    }
}

fn stages_on_vectors(block: &Block) -> Value {
    block.pipeline.as_ref().map_or(Value::Missing, |pipeline| {
        let stages = [
            ("Scan", true),
            ("Unnest", pipeline.element.is_some()),
            ("Filter", !pipeline.tests.is_empty()),
            ("Group", pipeline.grouping.is_some()),
            ("Distinct", pipeline.is_distinct),
            ("Order", pipeline.sort_key.is_some() && block.limit.is_some() || pipeline.sorting.is_some()),
        ];
        stages.into_iter().filter(|(_, is_there)| *is_there).map(|(name, _)| Value::from(name)).collect()
    })
}
