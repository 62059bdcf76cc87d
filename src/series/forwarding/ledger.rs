//! What a store keeps about forwarding: a follower of `readings`, whose note is the upstream, and its side table.
//!
//! | Row | Holds |
//! |---|---|
//! | `s` | The [`State`] |
//! | `b` or `d`, and a key | Why upstream refused that bucket or device document |
//! | `c` and a key | A copy of a refused bucket that will expire |
//! | `u` and a key | What upstream was last known to hold of a large bucket, or agreed on of a device |
//!
//! Rows are written before the checkpoint that they go with. A repair empties the table, and the refusals with it,
//! so the checkpoint counts only while the state is there.

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use settee_storage::{
    Bytes, Changes, Collection, Commit, Cursor, Error, Follower, KeyRange, Result, SideRows, SideTable,
    Snapshot,
};

pub(crate) const FOLLOWER: &str = "forward";
const STATE: &[u8] = b"s";
pub(crate) const COPY: &[u8] = b"c";
pub(crate) const KNOWN: &[u8] = b"u";

/// Held while a ledger is changed, so that a forwarder's progress is never credited to another upstream.
static TURN: Mutex<()> = Mutex::new(());

/// What is forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bucket,
    Device,
}

impl Kind {
    /// What the rows of its refusals start with.
    pub fn refusals(self) -> &'static [u8] {
        match self {
            Self::Bucket => b"b",
            Self::Device => b"d",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    /// The Unix time at which forwarding to this upstream began.
    pub started: u32,
    pub readings_sent: u64,
    pub last_success: Option<Timestamp>,
    pub last_error: Option<(Timestamp, String)>,
    pub failing: bool,
    /// No refused version has a lower sequence number.
    pub refused_from: u64,
    /// The place in the changes of `devices`.
    pub devices: Cursor,
}

/// All of that at one moment.
pub(crate) struct Ledger {
    pub readings: Collection,
    pub follower: Follower,
    pub upstream: String,
    pub cursor: Cursor,
    pub state: State,
    snapshot: Snapshot,
    /// `None` if it has been emptied or damaged.
    table: Option<SideTable>,
}

impl Ledger {
    pub fn read(readings: &Collection) -> Result<Option<Self>> {
        let follower = readings.follower(FOLLOWER)?;
        // In this order, the rows are no older than the checkpoint.
        let (checkpoint, snapshot) = (follower.checkpoint()?, readings.stale_snapshot());
        let Some((upstream, table)) = follower.unseen_note(snapshot.catalog()) else { return Ok(None) };
        let row = match table.filter(|table| !table.is_damaged(&snapshot)).map(|it| it.get(&snapshot, STATE))
        {
            None | Some(Err(Error::Damaged { .. })) => None,
            Some(row) => row?,
        };
        let state: Option<State> = row.and_then(|row| serde_json::from_slice(&row.value).ok());
        let (table, cursor) = (table.filter(|_| state.is_some()), checkpoint.filter(|_| state.is_some()));
        let (readings, cursor, state) =
            (readings.clone(), cursor.unwrap_or_default(), state.unwrap_or_default());
        Ok(Some(Self { readings, follower, upstream, cursor, state, snapshot, table }))
    }

    /// Goes back to the beginning, unless there is a whole ledger for this upstream.
    pub fn start(readings: &Collection, upstream: &str) -> Result<Self> {
        let _turn = TURN.lock();
        let whole = match Self::read(readings)?.filter(|ledger| ledger.table.is_some()) {
            Some(ledger) if ledger.upstream == upstream => return Ok(ledger),
            other => other,
        };
        let (store, follower) = (readings.store(), readings.follower(FOLLOWER)?);
        // The old checkpoint must be gone for good before anything can be taken for the new upstream's.
        if follower.checkpoint()?.is_some() {
            follower.remove()?;
        }
        if let Some(ledger) = &whole {
            ledger.write(
                &State { started: ledger.snapshot.second(), ..State::default() },
                SideRows::default(),
            )?;
        }
        store.sync()?;
        follower.keep_unseen(Some(upstream))?;
        if whole.is_none() {
            let old = follower.unseen_note(&store.catalog()).and_then(|(_, table)| table);
            let (table, snapshot) = (follower.renew_side_table(old)?, readings.stale_snapshot());
            let state = State { started: snapshot.second(), ..State::default() };
            write(table, &snapshot, &state, SideRows::default())?;
        }
        Self::read(readings)?.ok_or(STOPPED)
    }

    pub fn remove(readings: &Collection) -> Result<bool> {
        let _turn = TURN.lock();
        let follower = readings.follower(FOLLOWER)?;
        let was_forwarded = follower.unseen_note(&readings.store().catalog()).is_some();
        if was_forwarded {
            follower.remove()?;
            follower.keep_unseen(None)?;
        }
        Ok(was_forwarded)
    }

    /// Calls `change` with the ledger as it is now. `None` if it has been moved on or begun again since this was read.
    pub fn change<T>(&self, change: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        let _turn = TURN.lock();
        let is_same = |now: &Self| {
            (&now.upstream, &now.cursor, now.table) == (&self.upstream, &self.cursor, self.table)
        };
        Self::read(&self.readings)?.filter(is_same).map(|now| change(&now)).transpose()
    }

    /// The Unix time at which it was read.
    pub fn second(&self) -> u32 {
        self.snapshot.second()
    }

    pub fn is_whole(&self) -> bool {
        self.table.is_some()
    }

    /// The changes to `readings` since the checkpoint.
    pub fn changes(&self) -> Changes {
        self.follower.changes(self.cursor.clone())
    }

    pub fn row(&self, start: &[u8], key: &[u8]) -> Result<Option<Bytes>> {
        let row = self.table.map(|table| table.get(&self.snapshot, &[start, key].concat()));
        Ok(row.transpose()?.flatten().map(|row| row.value))
    }

    /// Those that come after the key `after`.
    pub fn refused_keys(
        &self,
        kind: Kind,
        after: &[u8],
    ) -> Result<impl Iterator<Item = Result<Bytes>> + use<>> {
        let start = kind.refusals();
        let range = KeyRange::prefix(start).after([start, after].concat());
        let keys = self.table.map(|table| table.keys(&self.snapshot, range)).transpose()?;
        Ok(keys.into_iter().flatten().map(move |key| Ok(key?.slice(start.len()..))))
    }

    /// Like the checkpoint, these cost no sync of their own: if a crash takes them back, the work is done again.
    pub fn write(&self, state: &State, rows: SideRows) -> Result<()> {
        write(self.table, &self.snapshot, state, rows)
    }

    pub fn save(&self, cursor: &Cursor) -> Result<()> {
        self.readings
            .store()
            .transact(Commit::Derived, |transaction| transaction.save(&self.follower, cursor))
    }
}

const STOPPED: Error = Error::InvalidArgument("forwarding has been stopped meanwhile");

fn write(table: Option<SideTable>, snapshot: &Snapshot, state: &State, mut rows: SideRows) -> Result<()> {
    let state = serde_json::to_vec(state).map_err(|_| Error::InvalidArgument("an unprintable state"))?;
    rows.put(&[STATE], &state, 0);
    table.ok_or(STOPPED)?.write(snapshot, &rows)
}
