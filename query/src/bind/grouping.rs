//! Binding GROUP BY, after which an expression may use a row only by way of a key or an aggregate.

use super::{Binder, Kind, Phase};
use crate::functions::aggregates::Aggregate;
use crate::plan::{Aggregation, Block, Expr, Group, Slot, Slots, Step};
use crate::syntax::Grouping;
use crate::{Error, Result, code};

impl Binder<'_> {
    pub(super) fn grouping(&mut self, grouping: &Grouping) -> Result<Group> {
        let values = self.exprs(grouping.keys.iter().map(|(value, _)| value))?;
        let rows = self.variables[self.level.first_variable..].iter().filter(|it| it.kind != Kind::With);
        let whole_row = Expr::record(rows.map(|row| (row.name.clone(), Expr::Variable(row.slot))).collect());
        let mut keys = Vec::new();
        for ((text, alias), value) in grouping.keys.iter().zip(values) {
            let slot = match alias {
                Some(alias) => self.declare(&alias.name, alias.place, Kind::Let)?,
                None => self.layout.slot(text.to_string()),
            };
            keys.push((slot, value));
        }
        if let Some(name) = &grouping.group_as {
            let members = Aggregation {
                function: Aggregate::ArrayAgg,
                distinct: false,
                argument: whole_row,
                filter: None,
            };
            let slot = self.declare(&name.name, name.place, Kind::Grouped)?;
            self.level.aggregates.push((slot, members));
        }
        self.level.phase = Phase::Groups;
        let mut steps = self.lets(&grouping.letting, Kind::Grouped)?;
        steps.extend(self.optional(&grouping.having)?.map(Step::Filter));
        Ok(Group { keys, aggregates: Vec::new(), steps })
    }

    /// If the block groups, makes what follows read the keys' slots in place of the rows'.
    pub(super) fn finish_grouping(&mut self, block: &mut Block) -> Result<()> {
        let aggregates = std::mem::take(&mut self.level.aggregates);
        if block.group.is_none() && aggregates.is_empty() {
            return Ok(());
        }
        let group =
            block.group.get_or_insert(Group { keys: Vec::new(), aggregates: Vec::new(), steps: Vec::new() });
        group.aggregates = aggregates;
        let steps = std::mem::take(&mut block.steps);
        let mut rewriter =
            Rewriter { keys: group.keys.clone(), steps: &steps, ungrouped: None, lets: Slots::new() };
        block.parts_after_grouping(&mut |part| part.walk(&mut |expr| rewriter.rewrite(expr)));
        // A LET that is used is worked out again, from the keys. It can use only earlier ones.
        for step in steps.iter().rev() {
            if let (Step::Let(slot, value), Some(group)) = (step, &mut block.group)
                && rewriter.lets.contains(slot)
            {
                let mut value = value.clone();
                value.walk(&mut |expr| rewriter.rewrite(expr));
                group.steps.insert(0, Step::Let(*slot, value));
            }
        }
        let ungrouped = rewriter.ungrouped;
        block.steps = steps;
        let Some(path) = ungrouped else { return Ok(()) };
        let message =
            format!("Expression {} must depend only on group keys or aggregates", self.layout.show(&path));
        Err(Error::new(code::NOT_GROUPED, message))
    }
}

struct Rewriter<'a> {
    keys: Vec<(Slot, Expr)>,
    steps: &'a [Step],
    ungrouped: Option<Expr>,
    /// The slots of the LETs that have been met.
    lets: Slots,
}

impl Rewriter<'_> {
    /// Returns whether the expression's parts are still to be looked at.
    fn rewrite(&mut self, expr: &mut Expr) -> bool {
        if let Some((slot, _)) = self.keys.iter().find(|(_, key)| key == expr) {
            *expr = Expr::Variable(*slot);
            return false;
        }
        match expr {
            _ if self.ungrouped.is_some() => false,
            Expr::Field(base, name) => {
                base.walk(&mut |base| self.rewrite(base));
                self.ungrouped = self.ungrouped.take().map(|path| path.field(name.clone()));
                false
            }
            Expr::Variable(slot) => {
                match self.steps.iter().find(|step| step.slots().contains(slot)) {
                    Some(Step::Let(..)) => _ = self.lets.insert(*slot),
                    Some(_) => self.ungrouped = Some(expr.clone()),
                    None => {}
                }
                false
            }
            _ => true,
        }
    }
}
