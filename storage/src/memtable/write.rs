//! Encodes a change as an operation, and indexes it. `replay` is the other half.

use super::{EntryId, Memtable, NO_NODE, Node, op};
use crate::catalog::CollectionId;
use crate::codec::{common_prefix_len, common_suffix_len, put_signed, put_sized, put_varint};
use crate::delta::Delta;
use crate::item::Traits;
use crate::row::Row;
use crate::{Cas, Meta};

/// How many of the latest traits are searched before one is defined again.
const RECENT_TRAITS: usize = 8;

/// A new version of an item.
pub(crate) struct Change<'a> {
    pub collection: CollectionId,
    pub key: &'a [u8],
    /// The item's newest version so far, in any layer.
    pub previous: Option<&'a Meta>,
    pub cas: Cas,
    pub size: usize,
    pub expiry: u32,
    pub traits: &'a Traits,
}

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Put(&'a [u8]),
    PutArray { envelope: Row<'a>, elements: &'a [Row<'a>] },
    Append(&'a [Row<'a>]),
    Patch(&'a Delta),
    Touch,
}

impl Memtable {
    pub fn write(&mut self, change: &Change<'_>, payload: Payload<'_>) -> EntryId {
        let (code, envelope, elements) = match payload {
            Payload::Put(_) => (op::PUT, None, &[][..]),
            Payload::PutArray { envelope, elements } => (op::PUT_ARRAY, Some(envelope), elements),
            Payload::Append(elements) => (op::APPEND, None, elements),
            Payload::Patch(_) => (op::PATCH, None, &[][..]),
            Payload::Touch => (op::TOUCH, None, &[][..]),
        };
        let rows = || envelope.iter().chain(elements);
        rows().for_each(|&row| _ = self.rows.define_shape(row, &mut self.ops));
        let mut node = self.begin(change, code | if elements.len() == 1 { op::ONE_ROW } else { 0 });
        node.payload = self.ops.len() as u32;
        match payload {
            Payload::Put(value) => self.ops.extend_from_slice(value),
            Payload::Patch(delta) => delta.encode(&mut self.ops),
            Payload::Touch => {}
            Payload::PutArray { .. } | Payload::Append(_) => {
                if elements.len() != 1 {
                    put_varint(&mut self.ops, elements.len() as u64);
                }
                for &row in rows() {
                    let shape = self.rows.define_shape(row, &mut self.ops);
                    self.rows.pack(row, shape, &mut self.ops);
                }
            }
        }
        self.link(node, self.ops.len() - node.payload as usize);
        node.entry
    }

    /// Appends one element of `len` bytes and changes nothing else: what nearly every reading does.
    #[inline]
    pub fn append_row(&mut self, entry: EntryId, cas: Cas, row: Row<'_>, len: usize) {
        let shape = self.rows.define_shape(row, &mut self.ops);
        self.set_clock(cas);
        let previous = self.entries[entry as usize].newest;
        let last = self.nodes[previous as usize];
        let (code, size) = (op::APPEND | op::INHERITS | op::ONE_ROW, last.size + 1 + len as u32);
        self.put_known_key(code, entry, size, last.size);
        let (payload, traits_and_code) = (self.ops.len() as u32, Node::pack(last.traits(), code));
        self.rows.pack(row, shape, &mut self.ops);
        self.link(
            Node { cas: cas.0, rev: last.rev + 1, previous, payload, size, traits_and_code, ..last },
            0,
        );
    }

    /// Writes all of a change that comes before its payload.
    fn begin(&mut self, change: &Change<'_>, mut code: u8) -> Node {
        let known = change.previous.and_then(|_| self.find(change.collection, change.key));
        let previous = known.map_or(NO_NODE, |entry| self.entries[entry as usize].newest);
        let last = self.nodes.get(previous as usize).copied();
        let (rev, size) = (change.previous.map_or(1, |meta| meta.rev + 1), change.size as u32);
        let traits = self.traits_number(change.traits, last.map(|last| last.traits()));
        self.set_clock(change.cas);

        let inherits = last
            .is_some_and(|last| (last.rev + 1, last.expiry, last.traits()) == (rev, change.expiry, traits));
        code |= if inherits { op::INHERITS } else { 0 };
        let entry = match known.zip(last) {
            Some((entry, last)) => {
                self.put_known_key(code, entry, size, last.size);
                entry
            }
            None => self.put_new_key(code, change),
        };
        if !inherits {
            for field in [rev, change.expiry.into(), traits as u64] {
                put_varint(&mut self.ops, field);
            }
        }
        let (cas, expiry, traits_and_code) = (change.cas.0, change.expiry, Node::pack(traits, code));
        Node { cas, rev, entry, previous, payload: 0, size, expiry, traits_and_code }
    }

    #[inline]
    fn put_known_key(&mut self, code: u8, entry: EntryId, size: u32, last_size: u32) {
        self.ops.push(code);
        // Counted back from the newest key, since changes cluster on recent ones.
        put_varint(&mut self.ops, self.entries.len() as u64 - 1 - u64::from(entry));
        put_signed(&mut self.ops, i64::from(size) - i64::from(last_size));
    }

    /// A key is written as what it shares with the last new one at each end, and the rest.
    fn put_new_key(&mut self, code: u8, change: &Change<'_>) -> EntryId {
        let (key, last) = (change.key, self.last_key());
        let prefix = common_prefix_len(key, last);
        let suffix = common_suffix_len(&key[prefix..], last);
        self.ops.push(code | op::NEW_KEY);
        put_varint(&mut self.ops, change.collection.0.into());
        self.ops.extend_from_slice(&[prefix as u8, suffix as u8]);
        put_sized(&mut self.ops, &key[prefix..key.len() - suffix]);
        let base = change.previous.filter(|_| op::needs_base(code)).map(|meta| meta.cas.0);
        base.inspect(|&base| put_varint(&mut self.ops, base));
        put_signed(&mut self.ops, change.size as i64);
        self.add_entry(change.collection, key, base.unwrap_or(0))
    }

    pub(super) fn last_key(&self) -> &[u8] {
        self.entries.last().map_or(&[], |entry| &self.keys[entry.key_start as usize..])
    }

    #[inline]
    fn set_clock(&mut self, cas: Cas) {
        if cas.0 != self.next_cas {
            self.ops.push(op::CLOCK);
            put_varint(&mut self.ops, cas.0.wrapping_sub(self.next_cas));
        }
    }

    fn traits_number(&mut self, traits: &Traits, likely: Option<usize>) -> usize {
        let recent = (0..self.traits.len()).rev().take(RECENT_TRAITS);
        likely.into_iter().chain(recent).find(|&number| *self.traits[number] == *traits).unwrap_or_else(
            || {
                self.ops.push(op::TRAITS);
                traits.encode(&mut self.ops);
                self.add_traits(traits.clone())
            },
        )
    }
}

impl Node {
    #[inline]
    pub(super) fn pack(traits: usize, code: u8) -> u32 {
        (traits as u32) << 6 | u32::from(code)
    }
}
