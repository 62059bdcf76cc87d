//! Collapses a key's chain of changes into the one version that they add up to.

use std::borrow::Cow;

use super::cells::Cells;
use super::replay::element_count;
use super::{EntryId, Memtable, NO_NODE, Node, op};
use crate::Cas;
use crate::codec::Reader;
use crate::delta::Delta;
use crate::row::Row;
use crate::version::{Form, Head, RowSink, TextSink};

/// A key's changes back to its last whole value here, oldest first; and room for reading them.
#[derive(Default)]
pub(crate) struct Chain {
    nodes: Vec<Node>,
    cells: Cells,
}

/// What a chain adds up to.
pub(crate) enum Collapsed<'a> {
    /// An array or a fragment, whose rows [`Memtable::visit`] gives.
    Rows,
    /// A whole value or an encoded delta.
    Text(Cow<'a, [u8]>),
}

impl Memtable {
    /// The entry's version as of `seq`, which it must have. `None` if its changes do not fit together.
    pub fn collapse(&self, entry: EntryId, seq: u64, chain: &mut Chain) -> Option<(Head, Collapsed<'_>)> {
        let mut index = self.node_at(entry, seq)?;
        let meta = self.meta_of(index);
        let (traits, tail) = (self.nodes[index as usize].traits(), meta.traits.tail());
        let mut only_rows = tail > 0;
        chain.nodes.clear();
        let needs_base = loop {
            let node = self.nodes[index as usize];
            chain.nodes.push(node);
            only_rows &= match node.code() & op::CODE {
                op::PUT_ARRAY | op::APPEND => {
                    node.traits() == traits || self.traits[node.traits()].tail() == tail
                }
                kind => kind == op::TOUCH,
            };
            if !op::needs_base(node.code()) || node.previous == NO_NODE {
                break op::needs_base(node.code());
            }
            index = node.previous;
        };
        chain.nodes.reverse();
        let base = Cas(if needs_base { self.entries[entry as usize].base } else { 0 });
        let (form, body) = match (needs_base, only_rows) {
            (false, true) => (Form::Array, Collapsed::Rows),
            (true, true) => (Form::Fragment, Collapsed::Rows),
            (false, false) => (Form::Whole, Collapsed::Text(self.value(chain)?)),
            (true, false) => {
                let mut encoded = Vec::new();
                self.delta(&chain.nodes, meta.size as usize, &mut chain.cells)?.encode(&mut encoded);
                (Form::Patch, Collapsed::Text(encoded.into()))
            }
        };
        Some((Head { meta, form, base }, body))
    }

    /// Gives `sink` the rows of a chain that collapsed to [`Collapsed::Rows`].
    #[inline]
    pub fn visit(&self, chain: &mut Chain, sink: &mut impl RowSink) -> Option<()> {
        self.visit_nodes(&chain.nodes, &mut chain.cells, sink)
    }

    #[inline]
    fn visit_nodes(&self, nodes: &[Node], cells: &mut Cells, sink: &mut impl RowSink) -> Option<()> {
        if op::needs_base(nodes.first()?.code()) {
            Row::with_unsplit(&[], |row| sink.envelope(row));
        }
        for node in nodes.iter().filter(|node| node.code() & op::CODE != op::TOUCH) {
            let mut reader = Reader { source: &self.ops, at: node.payload as usize };
            let elements = element_count(node.code(), &mut reader)?;
            let envelopes = usize::from(node.code() & op::CODE == op::PUT_ARRAY);
            for index in 0..envelopes + elements {
                let row = self.rows.unpack(&mut reader, cells)?;
                if index < envelopes { sink.envelope(row) } else { sink.element(row) }
            }
        }
        Some(())
    }

    /// The value of a chain that starts with a whole one.
    fn value(&self, chain: &mut Chain) -> Option<Cow<'_, [u8]>> {
        let (first, changes) = chain.nodes.split_first()?;
        let base = match first.code() & op::CODE {
            op::PUT => Cow::Borrowed(&self.ops[first.payload as usize..][..first.size as usize]),
            _ => Cow::Owned(
                self.print(&[*first], Form::Array, &mut chain.cells, &mut TextSink::default())?.to_vec(),
            ),
        };
        let Some(last) = changes.last() else { return Some(base) };
        self.delta(changes, last.size as usize, &mut chain.cells)?.apply(&base).map(Cow::Owned)
    }

    /// One delta for `changes`, which leave a value of `size` bytes.
    fn delta(&self, changes: &[Node], size: usize, cells: &mut Cells) -> Option<Delta> {
        let is_append = |node: &Node| node.code() & op::CODE == op::APPEND;
        let same_append = |a: &Node, b: &Node| is_append(a) && is_append(b) && a.traits() == b.traits();
        let (mut deltas, mut text) = (Vec::new(), TextSink::default());
        for run in changes.chunk_by(same_append) {
            let last = run.last()?;
            match last.code() & op::CODE {
                op::APPEND => {
                    let added = self.print(run, Form::Fragment, cells, &mut text)?;
                    deltas.push(Delta::before_tail(
                        last.size as usize,
                        self.traits[last.traits()].tail(),
                        added,
                    )?);
                }
                op::PATCH => {
                    deltas.push(Delta::decode(&mut Reader { source: &self.ops, at: last.payload as usize })?)
                }
                _ => {}
            }
        }
        if deltas.is_empty() { Delta::splice(size, 0..0, &[]) } else { Delta::chain(&mut deltas) }
    }

    fn print<'t>(
        &self,
        nodes: &[Node],
        form: Form,
        cells: &mut Cells,
        text: &'t mut TextSink,
    ) -> Option<&'t [u8]> {
        let tail = self.traits[nodes.first()?.traits()].tail();
        text.clear();
        text.print(form, tail, |sink| self.visit_nodes(nodes, cells, sink))
    }
}
