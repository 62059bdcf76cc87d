//! Keeps what is sorted for a window small. A row that carried its whole document would have it counted, and spilled, once
//! for each element.

use super::{Block, Expr, Layout, Part, Slots, Step, path_from};

/// Call it once the block has its pipeline.
pub(super) fn narrow_carried(block: &mut Block, layout: &mut Layout) {
    let Some(windows) = &block.windows else { return };
    let mut row = windows.row.clone();
    if block.group.is_none() && block.pipeline.as_ref().is_none_or(|pipeline| pipeline.outputs.is_none()) {
        let mut paths: Vec<(_, Expr)> = Vec::new();
        let mut take_path = |expr: &mut Expr| {
            if matches!(expr, Expr::Field(..)) && row.iter().any(|&root| path_from(expr, root).is_some()) {
                let known = paths.iter().find(|(_, path)| path == expr).map(|(slot, _)| *slot);
                let slot = known.unwrap_or_else(|| layout.slot(layout.show(expr)));
                let path = std::mem::replace(expr, Expr::Variable(slot));
                paths.extend(known.is_none().then_some((slot, path)));
            }
            // A subquery's plan is settled.
            !matches!(expr, Expr::Subquery(_))
        };
        block.parts_after_grouping(&mut |part| part.walk(&mut take_path));
        row.extend(paths.iter().map(|(slot, _)| slot));
        let steps = Vec::from_iter(paths.into_iter().map(|(slot, path)| Step::Let(slot, path)));
        block.pipeline.iter_mut().for_each(|pipeline| pipeline.rest.extend(steps.clone()));
        block.steps.extend(steps);
    }
    let used = block.inputs_after_first_sort();
    row.retain(|slot| used.contains(slot));
    block.windows.iter_mut().for_each(|windows| windows.row.clone_from(&row));
}

impl Block {
    /// The slots that are read after the first pass of its windows, or else after its ORDER BY.
    pub(super) fn inputs_after_first_sort(&self) -> Slots {
        let mut after = Block::new(Vec::new(), self.result.clone());
        after.aliases.clone_from(&self.aliases);
        let mut used = Slots::new();
        let mut note = |part: Part| used.extend(part.inputs());
        if let Some(windows) = &self.windows {
            after.order.clone_from(&self.order);
            windows.passes().iter().skip(1).flatten().for_each(|(_, call)| call.clone().parts(&mut note));
        }
        after.parts_after_grouping(&mut note);
        used
    }
}
