//! The faults that a test has asked for, and which request gets which.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::Keyspace;

pub const MAX_FAULTS: usize = 256;

/// The operations that read an item, and those that change or lock one, by the SDKs' names.
pub const READS: [&str; 4] = ["get", "get_replica", "exists", "lookup_in"];
pub const WRITES: [&str; 13] = [
    "upsert",
    "insert",
    "replace",
    "remove",
    "increment",
    "decrement",
    "append",
    "prepend",
    "touch",
    "get_and_touch",
    "get_and_lock",
    "unlock",
    "mutate_in",
];

/// What happens to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    TemporaryFailure,
    /// It is carried out this much later.
    Latency(Duration),
    /// Its connection ends in its place.
    Disconnect,
    CasConflict,
    /// It is carried out, and gets no reply.
    LostAck,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub effect: Effect,
    pub operations: Vec<&'static str>,
    pub prefix: String,
    /// Any, if there is none. It need not exist yet.
    pub collection: Option<Keyspace>,
    /// How many requests it is for, unless it lasts until it is cleared.
    pub count: Option<u64>,
}

/// A fault that has been added.
#[derive(Clone, Debug)]
pub struct Armed {
    pub id: u64,
    pub fault: Fault,
    /// How many requests it has met.
    pub hits: u64,
}

/// A request, as far as faults look at it.
pub struct Subject<'a> {
    pub operation: &'static str,
    pub collection: &'a Keyspace,
    pub key: &'a [u8],
    pub checks_cas: bool,
    pub was_delayed: bool,
}

#[derive(Default)]
pub struct Faults {
    /// Whether any has requests left, so that no request need take the lock otherwise.
    any_live: AtomicBool,
    table: Mutex<Table>,
    cleared: Condvar,
}

#[derive(Default)]
struct Table {
    /// Oldest first. Spent ones stay, to show their hits, until their room is needed.
    armed: Vec<Armed>,
    last_id: u64,
}

impl Armed {
    pub fn remaining(&self) -> Option<u64> {
        self.fault.count.map(|count| count - self.hits)
    }

    fn is_live(&self) -> bool {
        self.remaining() != Some(0)
    }

    fn meets(&self, subject: &Subject<'_>) -> bool {
        let Fault { effect, operations, prefix, collection, .. } = &self.fault;
        let can_happen = match effect {
            Effect::CasConflict => subject.checks_cas,
            Effect::Latency(_) => !subject.was_delayed,
            _ => true,
        };
        can_happen
            && self.is_live()
            && subject.key.starts_with(prefix.as_bytes())
            && operations.contains(&subject.operation)
            && collection.as_ref().is_none_or(|name| name == subject.collection)
    }
}

impl Faults {
    #[inline]
    pub fn any_live(&self) -> bool {
        self.any_live.load(Ordering::Acquire)
    }

    /// `None` if there is no room.
    pub fn add(&self, fault: Fault) -> Option<Armed> {
        self.change(|table| {
            if table.armed.len() >= MAX_FAULTS {
                table.armed.remove(table.armed.iter().position(|armed| !armed.is_live())?);
            }
            table.last_id += 1;
            table.armed.push(Armed { id: table.last_id, fault, hits: 0 });
            table.armed.last().cloned()
        })
    }

    pub fn list(&self) -> Vec<Armed> {
        self.table.lock().armed.clone()
    }

    pub fn remove(&self, id: u64) -> Option<Armed> {
        self.change(|table| table.armed.extract_if(.., |armed| armed.id == id).next())
    }

    /// Removes them all, and ends every [`Self::wait_until`].
    pub fn clear(&self) {
        self.change(|table| table.armed.clear());
        self.cleared.notify_all();
    }

    /// The effect of the oldest fault that meets the request, which counts as a hit.
    pub fn strike(&self, subject: &Subject<'_>) -> Option<Effect> {
        self.change(|table| {
            let armed = table.armed.iter_mut().find(|armed| armed.meets(subject))?;
            armed.hits += 1;
            Some(armed.fault.effect)
        })
    }

    pub fn wait_until(&self, due: Instant) {
        self.cleared.wait_while_until(&mut self.table.lock(), |table| !table.armed.is_empty(), due);
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.table.lock();
        let result = edit(&mut table);
        self.any_live.store(table.armed.iter().any(Armed::is_live), Ordering::Release);
        result
    }
}
