//! The third step: verified readings leave their document.
//!
//! It is one transaction, and works on the version that it finds. So it never has to win a race, and
//! whatever a writer has added or changed since the copy stays.

use foldhash::HashSet;
use settee_storage::{Collection, Commit, Error, MutateOptions, MutateSpec, Result, SharedItem};

use super::MigrateOptions;
use super::array::{Array, Kept, without_field};
use super::copy::Copied;
use crate::series::known::fingerprint;

/// What a removal found.
#[derive(Default)]
pub(super) struct Removed {
    pub has_changed_document: bool,
    /// How many elements the array has afterwards, if a writer has put new ones among them.
    pub with_news: Option<u64>,
}

/// Fails with [`Error::Locked`] while the document is locked. The array of one that `has_writer` is left.
pub(super) fn remove(
    source: &Collection,
    copied: &Copied,
    options: &MigrateOptions,
    has_writer: bool,
) -> Result<Removed> {
    // A crash takes back only the latest transactions, so this cannot outlast the appends before it.
    source.store().transact(Commit::Deferred, |transaction| {
        let Some(meta) = transaction.meta(source, &copied.key)? else { return Ok(Removed::default()) };
        if transaction.is_locked(source, &copied.key)? {
            return Err(Error::Locked);
        }
        let (mut rest, mut with_news) = (copied.rest.clone(), None);
        let mut has_changed_document = !copied.stored.is_empty();
        if meta.cas != copied.cas {
            let item = SharedItem::from(transaction.get(source, &copied.key)?.ok_or(Error::NotFound)?);
            let Ok(array) = Array::of(&item, &options.array) else { return Ok(Removed::default()) };
            let moved: HashSet<u128> = copied.stored.iter().chain(&copied.converted).copied().collect();
            let mut kept = Kept::default();
            has_changed_document = false;
            for element in array.places().map(|at| &array.document[at]) {
                match moved.contains(&fingerprint(element)) {
                    true => has_changed_document = true,
                    false => kept.push(element),
                }
            }
            (rest, with_news) = (array.with_only(&kept), (kept != copied.kept).then_some(kept.count));
        }
        if with_news.unwrap_or(copied.kept.count) == 0 && !options.keep_array && !has_writer {
            rest = without_field(&rest, &options.array).unwrap_or(rest);
            has_changed_document = true;
        }
        if has_changed_document {
            let keeping = MutateOptions { preserve_expiry: true, ..MutateOptions::default() };
            transaction.mutate_in(source, &copied.key, &[MutateSpec::set_body(rest)], keeping)?;
        }
        Ok(Removed { has_changed_document, with_news })
    })
}
