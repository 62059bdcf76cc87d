//! Plans a block's first sort, for a window or for ORDER BY, to be done on columns.

use super::pipeline::{NodeId, Sorting};
use super::vectorize::Maker;
use super::{Block, Expr};

impl Maker<'_> {
    /// Its outputs are left to [`Self::choose_sorted_outputs`].
    pub(super) fn sorting(&mut self, block: &Block) -> Option<Sorting> {
        let suits = block.may_share && block.group.is_none() && self.pipeline.is_complete;
        self.pipeline.outputs.as_ref().filter(|_| suits)?;
        let Some(windows) = &block.windows else {
            let sorts_all = !block.order.is_empty() && block.limit.is_none() && !block.distinct;
            sorts_all.then_some(())?;
            let terms = self.nodes(block.order.iter().map(|key| block.unaliased(&key.value)))?;
            return Some(Sorting { terms, ..Sorting::default() });
        };
        let pass = windows.passes().into_iter().next()?;
        let (_, shared) = pass[0];
        Some(Sorting {
            terms: self.nodes(shared.partition.iter().chain(shared.order.iter().map(|key| &key.value)))?,
            partition_terms: shared.partition.len(),
            arguments: self.nodes(pass.iter().flat_map(|(_, call)| call.inputs()))?,
            outputs: Vec::new(),
        })
    }

    pub(super) fn nodes<'e>(&mut self, exprs: impl Iterator<Item = &'e Expr>) -> Option<Vec<NodeId>> {
        exprs.map(|expr| self.node(expr)).collect()
    }

    /// Leaves out those that only the sort uses, once all that follows reads the outputs' slots.
    pub(super) fn choose_sorted_outputs(&mut self, block: &Block) {
        let Some(sorting) = &mut self.pipeline.sorting else { return };
        let mut used = block.inputs_after_first_sort();
        self.pipeline.rest.iter_mut().for_each(|step| step.parts(&mut |part| used.extend(part.inputs())));
        let outputs = self.pipeline.outputs.iter().flatten().filter(|output| used.contains(&output.slot));
        sorting.outputs = outputs.map(|output| (output.slot, output.node)).collect();
    }
}
