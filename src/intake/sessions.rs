//! What is kept of each MQTT client between its connections: whether it has a session, and its receipts.
//!
//! A reading with a time of its own needs no receipt: sent again, it is an exact repeat. One that was given its
//! arrival time at QoS 2 does. A receipt is written in its reading's transaction, so after a crash there are both or
//! neither. QoS 1 has none, since its retry cannot be told from a like message that was lost on the way.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use crate::{Owner, Result, SideRows, SideTable, Store};

const KIND: &str = "mqtt";
const NAME: &str = "sessions";

/// The side table of sessions. A row is the session's end, and then each receipt's id and hash.
#[derive(Clone, Copy)]
pub(crate) struct Sessions(pub SideTable);

#[derive(Default)]
pub(crate) struct Session {
    /// `None` for a client without a name, of which nothing is kept.
    key: Option<[u8; 16]>,
    /// The Unix time at which the session ends: 0 if it ends with its connection, and the most while that is open.
    ends: u32,
    /// The hashes of the messages whose ids the client has yet to release.
    receipts: BTreeMap<u16, u32>,
    is_stored: bool,
    is_changed: bool,
    is_abandoned: bool,
}

impl Sessions {
    /// The table, which is created if there is none.
    pub fn of(store: &Store) -> Result<Self> {
        loop {
            if let Some(table) = store.catalog().side_table(KIND, &Owner::Store, NAME) {
                return Ok(Self(table));
            }
            store.define(KIND, Owner::Store, NAME, |_| Ok::<_, crate::Error>(Some(String::new())))?;
            store.renew_side_table(KIND, &Owner::Store, NAME, None)?;
        }
    }

    /// The client id that this store has at brokers. It is made once.
    pub fn client_id(store: &Store) -> Result<String> {
        const NAME: &str = "client-id";
        if let Some(id) = store.catalog().definition(KIND, &Owner::Store, NAME) {
            return Ok(id.into());
        }
        // Every broker must take 23 letters and digits.
        let id = format!("settee{:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
        store.define(KIND, Owner::Store, NAME, |_| Ok(Some(id.clone()))).map(|()| id)
    }
}

impl Session {
    pub const FOREVER: u32 = u32::MAX;

    pub fn key_of(name: &[&str]) -> [u8; 16] {
        xxh3_128(name.join("\0").as_bytes()).to_be_bytes()
    }

    /// What is stored under the key. What cannot be read is taken to be absent, which may cost a repeat.
    pub fn load(store: &Store, key: Option<[u8; 16]>) -> Self {
        let stored = || {
            let table = store.catalog().side_table(KIND, &Owner::Store, NAME)?;
            let item = table.get(&store.snapshot_for(|_| false).ok()?, &key?).ok()??;
            let (ends, receipts) = item.value.split_first_chunk()?;
            let receipt = |&[a, b, c, d, e, f]: &[u8; 6]| {
                (u16::from_le_bytes([a, b]), u32::from_le_bytes([c, d, e, f]))
            };
            let receipts = receipts.as_chunks().0.iter().map(receipt).collect();
            Some(Self { ends: u32::from_le_bytes(*ends), receipts, is_stored: true, ..Self::default() })
        };
        Self { key, ..stored().unwrap_or_default() }
    }

    pub fn key(&self) -> Option<[u8; 16]> {
        self.key
    }

    pub fn is_present(&self, unix_now: u32) -> bool {
        self.ends > unix_now
    }

    pub fn end_at(&mut self, unix_time: u32) {
        self.is_changed |= std::mem::replace(&mut self.ends, unix_time) != unix_time;
    }

    /// For a clean start, after which the old ids mean nothing.
    pub fn start_afresh(&mut self) {
        self.is_changed |= !std::mem::take(&mut self.receipts).is_empty();
    }

    /// Notes a message that is being stored.
    pub fn note(&mut self, id: u16, topic: &str, payload: &[u8]) {
        self.receipts.insert(id, hash(topic, payload));
        self.is_changed = true;
    }

    /// Whether this message has been stored already. A client that has lost its state may use the id for another.
    pub fn has_had(&self, id: u16, topic: &str, payload: &[u8]) -> bool {
        self.receipts.get(&id).is_some_and(|&noted| noted == hash(topic, payload))
    }

    pub fn release(&mut self, id: u16) {
        self.is_changed |= self.receipts.remove(&id).is_some();
    }

    /// For a connection that ends with its changes not stored.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    /// Whether it has anything to write.
    pub fn has_changed(&self) -> bool {
        self.is_changed && (self.ends != 0 || self.is_stored) && self.key.is_some() && !self.is_abandoned
    }

    /// Adds its changes to `rows`. Call [`Self::saved`] once they are stored.
    pub fn write(&self, rows: &mut SideRows) {
        let Some(key) = self.key.filter(|_| self.has_changed()) else { return };
        if self.ends == 0 {
            return rows.remove(&[&key]);
        }
        let mut row = self.ends.to_le_bytes().to_vec();
        for (id, hash) in &self.receipts {
            row.extend(id.to_le_bytes().into_iter().chain(hash.to_le_bytes()));
        }
        rows.put(&[&key], &row, if self.ends == Self::FOREVER { 0 } else { self.ends });
    }

    pub fn saved(&mut self) {
        (self.is_changed, self.is_stored) = (false, self.ends != 0);
    }
}

fn hash(topic: &str, payload: &[u8]) -> u32 {
    xxh3_64_with_seed(payload, xxh3_64(topic.as_bytes())) as u32
}
