//! Rebuilds a memtable's index from the operations in its log.

use super::{Memtable, NO_NODE, Node, op};
use crate::catalog::CollectionId;
use crate::codec::Reader;
use crate::delta::Delta;
use crate::item::Traits;

impl Memtable {
    /// `None` if the operations make no sense.
    pub fn replay(first_seq: u64, ops: Vec<u8>) -> Option<Self> {
        let mut table = Self::new(first_seq);
        let mut reader = Reader::new(&ops);
        while !reader.is_done() {
            match reader.byte()? {
                op::CLOCK => table.next_cas = table.next_cas.wrapping_add(reader.varint()?),
                op::SHAPE => table.rows.replay_shape(&mut reader)?,
                op::TRAITS => _ = table.add_traits(Traits::decode(&mut reader)?),
                code @ ..64 => table.replay_change(code, &mut reader)?,
                _ => return None,
            }
        }
        table.ops = ops;
        Some(table)
    }

    fn replay_change(&mut self, code: u8, reader: &mut Reader<'_>) -> Option<()> {
        let entry = if code & op::NEW_KEY == 0 {
            self.entries.len().checked_sub(reader.count()? + 1)? as u32
        } else {
            let collection = CollectionId(reader.small()?);
            let (last, prefix, suffix) = (self.last_key(), reader.byte()?.into(), reader.byte()?.into());
            let key =
                [last.get(..prefix)?, reader.sized()?, &last[last.len().checked_sub(suffix)?..]].concat();
            let base = if op::needs_base(code) { reader.varint()? } else { 0 };
            (key.len() <= u8::MAX.into()).then(|| self.add_entry(collection, &key, base))?
        };
        let previous = self.entries[entry as usize].newest;
        let last = (previous != NO_NODE).then(|| self.nodes[previous as usize]);
        let size =
            u32::try_from(reader.signed()?.checked_add(last.map_or(0, |last| last.size.into()))?).ok()?;
        let (rev, expiry, traits) = match code & op::INHERITS {
            0 => (
                reader.varint()?,
                reader.small()?,
                reader.count().filter(|&number| number < self.traits.len())?,
            ),
            _ => last.map(|last| (last.rev.wrapping_add(1), last.expiry, last.traits()))?,
        };
        let payload = reader.at;
        match code & op::CODE {
            op::PUT => _ = reader.bytes(size as usize)?,
            op::PATCH => _ = Delta::decode(reader)?,
            op::TOUCH => {}
            kind @ (op::PUT_ARRAY | op::APPEND) => {
                let rows = element_count(code, reader)? + usize::from(kind == op::PUT_ARRAY);
                (0..rows).try_for_each(|_| self.rows.replay_row(reader))?;
            }
            _ => return None,
        }
        let (cas, traits_and_code) = (self.next_cas, Node::pack(traits, code));
        let node = Node { cas, rev, entry, previous, payload: payload as u32, size, expiry, traits_and_code };
        self.link(node, reader.at - payload);
        Some(())
    }
}

#[inline]
pub(super) fn element_count(code: u8, reader: &mut Reader<'_>) -> Option<usize> {
    if code & op::ONE_ROW == 0 { reader.count() } else { Some(1) }
}
