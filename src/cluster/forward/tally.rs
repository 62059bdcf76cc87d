//! Counts what is sent, and adds that to the store's figures now and then rather than with every batch.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;
use settee_storage::{Result, SideRows};

use crate::series::forwarding::ledger::{Kind, Ledger, State};

const WRITE_INTERVAL: Duration = Duration::from_secs(5);

/// What one forwarder has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sent {
    /// The readings that upstream lacked, and acknowledged.
    pub readings: u64,
    /// The versions of buckets that upstream is now known to have, whether or not it lacked any of their readings.
    pub buckets: u64,
    /// Likewise, of device documents.
    pub devices: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    pub sent: Sent,
    unwritten_readings: u64,
    unwritten_success: Option<Timestamp>,
    written_at: Option<Instant>,
}

impl Tally {
    pub fn add(&mut self, kind: Kind, items: u64, readings: u64, ledger: &Ledger) {
        *(if kind == Kind::Bucket { &mut self.sent.buckets } else { &mut self.sent.devices }) += items;
        self.sent.readings += readings;
        self.unwritten_readings += readings;
        if items + readings > 0 {
            self.unwritten_success = Timestamp::from_second(ledger.second().into()).ok();
        }
    }

    pub fn has_unwritten(&self) -> bool {
        self.unwritten_success.is_some()
    }

    pub fn is_due(&self) -> bool {
        self.has_unwritten() && self.written_at.is_none_or(|then| then.elapsed() >= WRITE_INTERVAL)
    }

    pub fn write(&mut self, ledger: &Ledger, mut state: State, rows: SideRows) -> Result<()> {
        state.readings_sent += self.unwritten_readings;
        state.last_success = self.unwritten_success.or(state.last_success);
        ledger.write(&state, rows)?;
        *self = Self { sent: self.sent, written_at: Some(Instant::now()), ..Self::default() };
        Ok(())
    }
}
