//! Lets a SELECT take its values from an index's entries, if they are all that it uses of the documents.

use super::matching::Matcher;
use super::{Block, Cover, Expr, Join, Layout, Lookup, Part, Slot, Step};
use crate::Text;

/// A SELECT whose steps have been taken out of it.
pub(super) struct Users<'u> {
    pub steps: &'u mut [Step],
    pub block: &'u mut Block,
}

impl Users<'_> {
    /// Whether a lookup covers the join at `position`.
    pub fn are_covered(&mut self, position: usize, lookup: &Lookup) -> bool {
        self.visit(position, lookup, |_, _| {}).is_some_and(|(is_covered, implied)| {
            self.join(position).into_iter().for_each(|join| _ = join.on.splice(0..0, implied.clone()));
            is_covered
        })
    }

    /// Has each use of the index's keys read a field instead.
    pub fn cover(&mut self, position: usize, lookup: &Lookup, layout: &Layout) -> Option<Cover> {
        let (slot, mut fields) = (self.join(position)?.slot, Vec::<(Text, usize, Expr)>::new());
        let (_, implied) = self.visit(position, lookup, |component, expr| {
            let known = fields.iter().find(|field| field.1 == component).map(|field| field.0.clone());
            let name = known.unwrap_or_else(|| {
                let mut name = path(expr, slot).unwrap_or_else(|| layout.show(expr).into());
                while fields.iter().any(|field| field.0 == name) {
                    name.push('\'');
                }
                fields.push((name.clone(), component, expr.clone()));
                name
            });
            *expr = Expr::Variable(slot).field(name);
        })?;
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Some(Cover { fields, implied })
    }

    fn join(&mut self, position: usize) -> Option<&mut Join> {
        if let Step::Join(join) = &mut self.steps[position] { Some(join) } else { None }
    }

    /// Takes out the conditions that every entry meets, and calls `each` for every other use of one of its keys.
    /// Returns whether nothing else is used, and those conditions.
    fn visit(
        &mut self,
        position: usize,
        lookup: &Lookup,
        mut each: impl FnMut(usize, &mut Expr),
    ) -> Option<(bool, Vec<Expr>)> {
        let index = &lookup.reading.index;
        let join = self.join(position).filter(|join| !join.nest)?;
        let (mut matcher, slot, meta, is_outer) =
            (Matcher::new(index, join), join.slot, join.meta?, join.outer);
        let is_implied = |theirs: &mut Expr| {
            index.conditions.iter().any(|ours| matcher.same(ours, theirs))
                || matches!(&lookup.spans[..], [span] if matcher.is_answered(theirs, span))
        };
        let implied = join.on.extract_if(.., is_implied).collect();
        let mut is_covered = true;
        let mut visit = |part: Part| {
            part.walk(&mut |expr| {
                if !is_covered || matches!(expr, Expr::Field(base, name) if **base == Expr::Variable(meta) && name == "id") {
                    return false;
                }
                // Where there is no match, a field is MISSING, as any other expression need not be.
                let key = index.scalars().find(|key| matcher.same(&key.value, expr));
                if let Some(key) = key.filter(|_| !is_outer || path(expr, slot).is_some()) {
                    each(key.component, expr);
                    return false;
                }
                is_covered = !matches!(expr, Expr::Variable(used) if [slot, meta].contains(used));
                true
            });
        };
        self.steps[position..].iter_mut().for_each(|step| step.parts(&mut visit));
        self.block.group.iter_mut().for_each(|group| group.row_parts(&mut visit));
        self.block.parts_after_grouping(&mut visit);
        Some((is_covered, implied))
    }
}

/// The fields that lead from a variable to `expr`, with dots between.
fn path(expr: &Expr, root: Slot) -> Option<Text> {
    match expr {
        Expr::Field(base, name) if **base == Expr::Variable(root) => Some(name.clone()),
        Expr::Field(base, name) => Some(format!("{}.{name}", path(base, root)?).into()),
        _ => None,
    }
}
