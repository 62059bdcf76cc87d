//! The statements in hand: how many may run at once, and the watch on their clients.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Order;
use super::errors::{stopped, timed_out};
use crate::Timestamp;
use crate::query::{Result, Text, Value, without_password};
use crate::server::Shared;
use crate::server::access::{Login, Permission, Resource};
use crate::server::http::Wire;

const MAX_RUNNING: usize = 64;
/// How often a statement's client, and whether a statement that waits is to stop, are looked at.
pub const GLANCE: Duration = Duration::from_millis(100);
const MAX_SHOWN_CHARACTERS: usize = 4_096;

#[derive(Default)]
pub struct Active {
    table: Mutex<Table>,
    one_ended: Condvar,
}

#[derive(Default)]
struct Table {
    by_id: BTreeMap<Text, Entry>,
    running: usize,
    is_watched: bool,
}

struct Entry {
    user: Text,
    statement: String,
    prepared: Option<Text>,
    client_id: Option<Text>,
    arrived: Instant,
    is_running: bool,
    stop: Arc<AtomicBool>,
    client: Arc<TcpStream>,
}

/// A statement's place among the active ones, until it is dropped.
pub struct Turn<'a> {
    active: &'a Active,
    id: Text,
}

impl Active {
    /// Waits until the statement may run.
    pub(super) fn enter<'a>(
        shared: &'a Arc<Shared>,
        order: &Order,
        arrived: Instant,
        wire: &Wire,
    ) -> Result<Turn<'a>> {
        let (active, request) = (&shared.statements, &order.request);
        let entry = Entry {
            user: request.authority.as_ref().map(|authority| authority.user()).unwrap_or_default(),
            statement: request.statement.chars().take(MAX_SHOWN_CHARACTERS).collect(),
            prepared: request.prepared.clone(),
            client_id: order.client_id.clone(),
            arrived,
            is_running: false,
            stop: request.stop.clone(),
            client: wire.connection.shared_stream(),
        };
        let turn = Turn { active, id: request.id.clone() };
        let mut table = active.table.lock();
        table.by_id.insert(turn.id.clone(), entry);
        if !std::mem::replace(&mut table.is_watched, true) {
            let shared = Arc::downgrade(shared);
            wire.runtime.spawn(async move {
                tokio::time::sleep(GLANCE).await;
                while shared.upgrade().is_some_and(|shared| shared.statements.stop_the_deserted()) {
                    tokio::time::sleep(GLANCE).await;
                }
            });
        }
        while table.running >= MAX_RUNNING {
            active.one_ended.wait_for(&mut table, GLANCE);
            order.check(arrived)?;
        }
        table.running += 1;
        table.by_id.entry(turn.id.clone()).and_modify(|entry| entry.is_running = true);
        Ok(turn)
    }

    /// Returns whether there are statements left to watch.
    fn stop_the_deserted(&self) -> bool {
        let mut table = self.table.lock();
        let slow = table.by_id.values().filter(|entry| entry.arrived.elapsed() >= GLANCE);
        slow.filter(|entry| has_left(&entry.client))
            .for_each(|entry| entry.stop.store(true, Ordering::Relaxed));
        table.is_watched = !table.by_id.is_empty();
        table.is_watched
    }

    /// Whether any statement is waiting for its turn.
    pub(super) fn is_crowded(&self) -> bool {
        self.table.lock().by_id.len() > MAX_RUNNING
    }

    /// The requests that a user may see, by id.
    pub(super) fn describe(&self, login: &Login) -> Vec<(Text, Value)> {
        let (sees_all, table) =
            (login.may(Permission::ReadSystemCatalog, Resource::Store), self.table.lock());
        let visible = table.by_id.iter().filter(|(_, entry)| sees_all || entry.user == login.name());
        visible.map(|(id, entry)| (id.clone(), entry.describe(id))).collect()
    }

    /// Returns whether there is such a request that the user may stop.
    pub(super) fn stop(&self, login: &Login, id: &str) -> bool {
        let (stops_all, table) = (login.may(Permission::ManageCluster, Resource::Store), self.table.lock());
        let entry = table.by_id.get(id).filter(|entry| stops_all || entry.user == login.name());
        entry.map(|entry| entry.stop.store(true, Ordering::Relaxed)).is_some()
    }
}

impl Order {
    /// Fails if a statement that is waiting, for its turn or for its client, is to end.
    pub(super) fn check(&self, arrived: Instant) -> Result<()> {
        match self.request.timeout {
            _ if self.request.stop.load(Ordering::Relaxed) => Err(stopped("the statement was stopped")),
            Some(timeout) if arrived.elapsed() >= timeout => Err(timed_out(timeout)),
            _ => Ok(()),
        }
    }
}

impl Entry {
    fn describe(&self, id: &Text) -> Value {
        let elapsed = self.arrived.elapsed();
        let optional = |text: &Option<Text>| text.clone().map_or(Value::Missing, Value::from);
        Value::object([
            ("requestId", id.clone().into()),
            ("clientContextID", optional(&self.client_id)),
            ("statement", without_password(&self.statement).into()),
            ("preparedName", optional(&self.prepared)),
            ("users", self.user.clone().into()),
            ("state", if self.is_running { "running" } else { "submitted" }.into()),
            ("requestTime", format!("{:.3}", Timestamp::now() - elapsed).into()),
            ("elapsedTime", format!("{elapsed:?}").into()),
        ])
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut table = self.active.table.lock();
        if table.by_id.remove(&self.id).is_some_and(|entry| entry.is_running) {
            table.running -= 1;
            self.active.one_ended.notify_one();
        }
    }
}

/// Whether the client has closed its end, even if there are bytes to read first, as there are under TLS.
#[cfg(target_os = "linux")]
fn has_left(client: &TcpStream) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(&mut [PollFd::new(client, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
}

/// The socket does not block.
#[cfg(not(target_os = "linux"))]
fn has_left(client: &TcpStream) -> bool {
    client
        .peek(&mut [0])
        .map_or_else(|error| error.kind() != std::io::ErrorKind::WouldBlock, |read| read == 0)
}
