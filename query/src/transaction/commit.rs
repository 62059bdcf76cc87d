//! Ending a transaction: all of its writes in one step of the store, or none.

use settee_storage::{Catalog, Commit, Error as StoreError, Store, Transaction as Writer};

use super::attempts::{LINK, Link};
use super::handover::newest;
use super::staging::Staged;
use super::{Ending, Transaction};
use crate::write::Write;
use crate::{Error, Result, Value, code};

impl Transaction {
    /// If it fails, the transaction has been rolled back.
    pub(super) fn commit(&self, store: &Store) -> Result<()> {
        if self.staging.earlier.is_empty() && self.handover.is_none() {
            return Ok(());
        }
        let (catalog, now) = (store.catalog(), store.now());
        let committed = all_or_nothing(store, |writer| {
            if let Some(handover) = &self.handover
                && !handover.attempt.entry_now(writer)?.is_pending()
            {
                return Err(
                    Ending::Expired.error(code::COMMIT, "the transaction has been cleaned up as lost")
                );
            }
            self.writes().try_for_each(|staged| self.apply(staged, writer, store, &catalog, now))?;
            self.handover.iter().try_for_each(|handover| handover.release(writer))
        });
        let failure = match committed {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if error.code() == code::COMMIT => error,
            Ok(Err(error)) => refusal(Ending::Failed, &error),
            // The writes may be in the log, though it could not be synced.
            Err(cause) => return Err(Ending::Unknown.error(code::COMMIT_UNKNOWN, cause.to_string())),
        };
        // What these cannot do, the SDKs' own cleanup does later.
        let _ = self.roll_back(store);
        let _ = all_or_nothing(store, |writer| self.finish_lost(writer, store, &catalog, now));
        Err(failure)
    }

    pub(super) fn roll_back(&self, store: &Store) -> Result<()> {
        self.handover
            .iter()
            .try_for_each(|handover| all_or_nothing(store, |writer| handover.release(writer))?)
    }

    fn writes(&self) -> impl Iterator<Item = &Staged> {
        let all = self.staging.earlier.values().flat_map(|writes| writes.values());
        all.map(|staged| &**staged).filter(|staged| staged.base.is_some() || staged.version.is_some())
    }

    fn apply(
        &self,
        staged: &Staged,
        writer: &mut Writer,
        store: &Store,
        catalog: &Catalog,
        now: u64,
    ) -> Result<()> {
        let Staged { collection, write, base, .. } = staged;
        let conflict = |code, fact: &str| {
            Err(refusal(Ending::TryAgain, &Error::new(code, format!("{} {fact}", write.key))))
        };
        let meta = newest(writer, collection, write.key.as_bytes())?;
        let live = meta.as_ref().filter(|meta| meta.removal().is_none()).map(|meta| meta.cas);
        match (base, live) {
            (None, Some(_)) => {
                return conflict(code::KEY_EXISTS, "has been created since the transaction looked for it");
            }
            _ if *base != live => {
                return conflict(code::CAS_MISMATCH, "has changed since the transaction read it");
            }
            _ if writer.is_locked(collection, write.key.as_bytes())? => {
                return conflict(code::STAGING, "is locked");
            }
            _ => {}
        }
        let link = meta.as_ref().and_then(Link::of);
        let is_own =
            |link: &&Link| self.handover.as_ref().is_some_and(|handover| link.is_of(&handover.attempt.id));
        if let Some(rival) =
            link.as_ref().filter(|link| !is_own(link)).and_then(|link| link.attempt(store, catalog))
        {
            let entry = rival.entry_now(writer)?;
            if entry.has_committed() || entry.is_pending() && entry.is_alive(now) {
                return conflict(code::STAGING, "is being changed by another transaction");
            } else if entry.is_pending() {
                rival.abort(writer)?;
            }
        }
        // An insert keeps nothing of a tombstone.
        let xattrs = link.and(live).map(|_| (LINK.into(), None)).into_iter().collect();
        Write { xattrs, ..write.clone() }.apply(writer, collection, false).map(drop)
    }

    /// Unstages the documents in its way whose SDK committed them and was then lost, so that another try can succeed.
    fn finish_lost(&self, writer: &mut Writer, store: &Store, catalog: &Catalog, now: u64) -> Result<()> {
        for Staged { collection, write, .. } in self.writes() {
            if let Some(meta) = newest(writer, collection, write.key.as_bytes())?
                && let Some(link) = Link::of(&meta)
                && let Some(entry) =
                    link.attempt(store, catalog).map(|rival| rival.entry_now(writer)).transpose()?
                && entry.has_committed()
                && !entry.is_alive(now)
            {
                link.unstage(writer, collection, write.key.as_bytes(), &meta)?;
            }
        }
        Ok(())
    }
}

fn refusal(ending: Ending, cause: &Error) -> Error {
    let error = ending.error(code::COMMIT, format!("the transaction could not be committed: {cause}"));
    let mut advice = error.reason().and_then(Value::as_object).cloned().unwrap_or_default();
    advice.set("cause", Value::object([("code", cause.code().into()), ("message", cause.message().into())]));
    error.because(advice.into())
}

/// The inner error is that of `work`, after which nothing has changed. The outer one is the store's, once `work` is done.
fn all_or_nothing(
    store: &Store,
    work: impl FnOnce(&mut Writer) -> Result<()>,
) -> Result<Result<()>, StoreError> {
    let mut worked = None;
    let made = store.transact(Commit::Durable, |writer| {
        // Any error of the store's undoes the work.
        worked.insert(work(writer)).as_ref().map(drop).map_err(|_| StoreError::CasMismatch)
    });
    match worked {
        None => Ok(made.map_err(Error::from)),
        Some(Ok(())) => made.map(Ok),
        Some(failed) => Ok(failed),
    }
}
