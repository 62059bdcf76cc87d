//! The memory that open transactions hold, each and together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, Result, code};

/// What all of an engine's transactions may hold.
const MAX_BYTES: usize = 1 << 30;

/// One transaction's count, and that of them all.
#[derive(Clone, Default)]
pub(super) struct Account {
    own: Arc<AtomicUsize>,
    all: Arc<AtomicUsize>,
}

/// Bytes that count until this is dropped.
pub(super) struct Charge {
    account: Account,
    bytes: usize,
}

impl Account {
    /// The account of another transaction of the same engine.
    pub fn another(&self) -> Self {
        Self { own: Arc::default(), all: self.all.clone() }
    }

    pub fn charge(&self, bytes: usize, own_limit: usize) -> Result<Charge> {
        let [own, all] =
            [&self.own, &self.all].map(|count| count.fetch_add(bytes, Ordering::Relaxed) + bytes);
        let charge = Charge { account: self.clone(), bytes };
        let message = if own > own_limit {
            format!("the transaction needs more than its memory quota of {} MiB", own_limit >> 20)
        } else if all > MAX_BYTES {
            format!("the open transactions need more than {} MiB together", MAX_BYTES >> 20)
        } else {
            return Ok(charge);
        };
        Err(Error::new(code::TRANSACTION_MEMORY, message))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        for count in [&self.account.own, &self.account.all] {
            count.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transactions_share_one_bound() {
        let first = Account::default();
        let (second, most) = (first.another(), MAX_BYTES / 4 * 3);
        assert!(first.charge(most, most - 1).is_err());
        let held = first.charge(most, usize::MAX).unwrap();
        assert!(second.charge(most, usize::MAX).is_err());
        drop(held);
        assert!(second.charge(most, most).is_ok());
    }
}
