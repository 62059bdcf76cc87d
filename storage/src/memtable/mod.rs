//! The memtable: recent changes, held as the very bytes that the log stores, with an index over them.
//!
//! Each change is one *operation* in `ops` and one [`Node`], and its sequence number is the node's
//! position. A key's nodes form a chain from newest to oldest, so a snapshot just starts further down.

mod cells;
mod foresee;
mod order;
mod read;
mod recycle;
mod replay;
mod texts;
mod warm;
mod write;

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use parking_lot::Mutex;

pub use foresee::FORESEEN_KEYS;
pub(crate) use order::Run;
pub(crate) use read::{Chain, Collapsed};
pub(crate) use warm::Warmer;
pub(crate) use write::{Change, Payload};

use self::cells::RowStore;
use self::order::Order;
use crate::catalog::CollectionId;
use crate::codec::same_bytes;
use crate::expiries::Expiries;
use crate::item::Traits;
use crate::{Cas, Meta};

const NO_NODE: u32 = u32::MAX;

/// The first byte of an operation. A change's code may have the three flags added.
mod op {
    /// The value as it is; empty for a tombstone.
    pub const PUT: u8 = 0;
    /// An envelope row and its element rows.
    pub const PUT_ARRAY: u8 = 1;
    /// Element rows.
    pub const APPEND: u8 = 2;
    /// A delta.
    pub const PATCH: u8 = 3;
    /// Only the metadata changes.
    pub const TOUCH: u8 = 4;
    /// Not changes: the CAS of the next change, and things that later changes name by number.
    pub const CLOCK: u8 = 5;
    pub const SHAPE: u8 = 6;
    pub const TRAITS: u8 = 7;
    pub const CODE: u8 = 7;

    /// The key follows, rather than its number.
    pub const NEW_KEY: u8 = 8;
    /// The expiry and traits are those of the key's last change, and the revision is one more.
    pub const INHERITS: u8 = 16;
    /// There is one element row, so no count follows.
    pub const ONE_ROW: u8 = 32;

    pub fn needs_base(code: u8) -> bool {
        code & CODE >= APPEND
    }
}

/// A key's number in one memtable.
pub(crate) type EntryId = u32;

struct Entry {
    collection: CollectionId,
    key_start: u32,
    newest: u32,
    /// What reading the patches since the last whole value costs, in bytes of value.
    patch_weight: u32,
    /// The CAS of the older layer's version, if the first change here needs one.
    base: u64,
    key_len: u8,
}

#[derive(Clone, Copy)]
struct Node {
    cas: u64,
    rev: u64,
    entry: EntryId,
    previous: u32,
    /// Where the operation's payload starts.
    payload: u32,
    size: u32,
    expiry: u32,
    /// The number of the traits, above the operation's first byte.
    traits_and_code: u32,
}

impl Node {
    #[inline]
    fn traits(&self) -> usize {
        (self.traits_and_code >> 6) as usize
    }

    #[inline]
    fn code(&self) -> u8 {
        self.traits_and_code as u8 & 63
    }
}

#[derive(Default)]
pub(crate) struct Memtable {
    first_seq: u64,
    ops: Vec<u8>,
    nodes: Vec<Node>,
    entries: Vec<Entry>,
    keys: Vec<u8>,
    index: HashTable<EntryId>,
    hasher: foldhash::fast::RandomState,
    traits: Vec<Arc<Traits>>,
    traits_memory: usize,
    rows: RowStore,
    /// The CAS that the next change has unless a `CLOCK` says otherwise.
    next_cas: u64,
    expiries: Expiries,
    order: Mutex<Order>,
}

/// A version in a memtable. No two have one CAS, so it cannot be taken for another after a seal or a rollback.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tip {
    pub cas: Cas,
    pub entry: EntryId,
    node: u32,
}

impl Tip {
    /// A version that no memtable will find.
    pub fn elsewhere(cas: Cas) -> Self {
        Self { cas, entry: EntryId::MAX, node: NO_NODE }
    }
}

pub(crate) struct AtTip<'a> {
    pub collection: CollectionId,
    pub size: usize,
    pub expiry: u32,
    pub traits: &'a Traits,
}

/// How much a memtable held at some moment, so that it can be taken back there.
#[derive(Clone, Copy)]
pub(crate) struct Savepoint {
    ops: usize,
    nodes: usize,
    traits: usize,
    rows: cells::Savepoint,
    next_cas: u64,
}

impl Memtable {
    pub fn new(first_seq: u64) -> Self {
        Self { first_seq, ..Self::default() }
    }

    pub fn first_seq(&self) -> u64 {
        self.first_seq
    }

    /// The sequence number that the next change will have.
    #[inline]
    pub fn next_seq(&self) -> u64 {
        self.first_seq + self.nodes.len() as u64
    }

    pub fn last_cas(&self) -> u64 {
        self.next_cas.saturating_sub(1)
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn ops(&self) -> &[u8] {
        &self.ops
    }

    pub fn expiries(&self) -> Expiries {
        self.expiries
    }

    /// Roughly the heap in use.
    #[inline]
    pub fn memory(&self) -> usize {
        let entries = self.entries.len() * (size_of::<Entry>() + 12) + self.keys.len();
        self.ops.len() + size_of_val(&self.nodes[..]) + entries + self.traits_memory + self.rows.memory()
    }

    pub fn has_collection(&self, id: CollectionId) -> bool {
        self.entries.iter().any(|entry| entry.collection == id)
    }

    /// The keys that it has versions of in a collection.
    pub fn keys_in(&self, id: CollectionId) -> impl Iterator<Item = &[u8]> {
        let keys = (0..self.entries.len()).map(|entry| self.key(entry as EntryId));
        keys.filter(move |(collection, _)| *collection == id).map(|(_, key)| key)
    }

    #[inline]
    pub fn key(&self, entry: EntryId) -> (CollectionId, &[u8]) {
        let entry = &self.entries[entry as usize];
        (entry.collection, &self.keys[entry.key_start as usize..][..entry.key_len.into()])
    }

    #[inline]
    fn hash(&self, (collection, key): (CollectionId, &[u8])) -> u64 {
        self.hasher.hash_one(key) ^ u64::from(collection.0)
    }

    #[inline]
    pub fn find(&self, collection: CollectionId, key: &[u8]) -> Option<EntryId> {
        if self.entries.is_empty() {
            return None;
        }
        let is_key = |&entry: &EntryId| {
            let found = self.key(entry);
            found.0 == collection && same_bytes(found.1, key)
        };
        self.index.find(self.hash((collection, key)), is_key).copied()
    }

    /// The entry's newest change up to `seq`.
    #[inline]
    fn node_at(&self, entry: EntryId, seq: u64) -> Option<u32> {
        let mut node = self.entries[entry as usize].newest;
        while node != NO_NODE && self.first_seq + u64::from(node) > seq {
            node = self.nodes[node as usize].previous;
        }
        (node != NO_NODE).then_some(node)
    }

    /// The metadata of the entry's newest version up to `seq`.
    #[inline]
    pub fn meta(&self, entry: EntryId, seq: u64) -> Option<Meta> {
        self.node_at(entry, seq).map(|node| self.meta_of(node))
    }

    #[inline]
    fn meta_of(&self, index: u32) -> Meta {
        let node @ &Node { cas, rev, size, expiry, .. } = &self.nodes[index as usize];
        let (seq, traits) = (self.first_seq + u64::from(index), self.traits[node.traits()].clone());
        Meta { cas: Cas(cas), rev, seq, size, expiry, traits }
    }

    pub fn patch_weight(&self, entry: EntryId) -> usize {
        self.entries[entry as usize].patch_weight as usize
    }

    /// The entry's newest version.
    #[inline]
    pub fn tip(&self, entry: EntryId) -> Tip {
        let node = self.entries[entry as usize].newest;
        Tip { cas: Cas(self.nodes[node as usize].cas), entry, node }
    }

    /// What an append needs to know of a version, if it is here and is still its item's newest.
    #[inline]
    pub fn at_tip(&self, tip: Tip) -> Option<AtTip<'_>> {
        let (entry, node) = (self.entries.get(tip.entry as usize)?, self.nodes.get(tip.node as usize)?);
        (entry.newest == tip.node && node.cas == tip.cas.0).then(|| AtTip {
            collection: entry.collection,
            size: node.size as usize,
            expiry: node.expiry,
            traits: &self.traits[node.traits()],
        })
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        let (ops, nodes, traits) = (self.ops.len(), self.nodes.len(), self.traits.len());
        Savepoint { ops, nodes, traits, rows: self.rows.savepoint(), next_cas: self.next_cas }
    }

    pub fn roll_back(&mut self, to: Savepoint) {
        while self.nodes.len() > to.nodes
            && let Some(node) = self.nodes.pop()
        {
            let entry = &mut self.entries[node.entry as usize];
            entry.newest = node.previous;
            if node.previous == NO_NODE {
                let key_start = entry.key_start as usize;
                if let Ok(slot) =
                    self.index.find_entry(self.hash(self.key(node.entry)), |&other| other == node.entry)
                {
                    slot.remove();
                }
                self.entries.pop();
                self.keys.truncate(key_start);
            }
        }
        self.rows.roll_back(to.rows, &self.ops);
        self.ops.truncate(to.ops);
        self.traits_memory -= self.traits.drain(to.traits..).map(|traits| memory_of(&traits)).sum::<usize>();
        self.next_cas = to.next_cas;
    }

    fn add_traits(&mut self, traits: Traits) -> usize {
        self.traits_memory += memory_of(&traits);
        self.traits.push(Arc::new(traits));
        self.traits.len() - 1
    }

    /// Adds a key, whose first node must follow.
    fn add_entry(&mut self, collection: CollectionId, key: &[u8], base: u64) -> EntryId {
        let id = self.entries.len() as EntryId;
        let (key_start, key_len) = (self.keys.len() as u32, key.len() as u8);
        self.entries.push(Entry { collection, key_start, key_len, newest: NO_NODE, patch_weight: 0, base });
        self.keys.extend_from_slice(key);
        let mut index = std::mem::take(&mut self.index);
        index.insert_unique(self.hash((collection, key)), id, |&other| self.hash(self.key(other)));
        self.index = index;
        id
    }

    /// Makes `node`, whose payload has `payload_len` bytes, its entry's newest.
    #[inline]
    fn link(&mut self, node: Node, payload_len: usize) {
        /// What following one more patch costs a reader, beyond its bytes.
        const PATCH_OVERHEAD: usize = 256;
        let entry = &mut self.entries[node.entry as usize];
        entry.patch_weight = match node.code() & op::CODE {
            op::APPEND => entry.patch_weight,
            op::PATCH | op::TOUCH => entry.patch_weight.saturating_add((payload_len + PATCH_OVERHEAD) as u32),
            _ => 0,
        };
        entry.newest = self.nodes.len() as u32;
        self.nodes.push(node);
        self.expiries.add(node.expiry);
        self.next_cas = node.cas.wrapping_add(1);
    }
}

fn memory_of(traits: &Traits) -> usize {
    size_of::<Traits>() + 64 + traits.xattrs.stored().len()
}
