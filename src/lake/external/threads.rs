//! Requests that are made side by side, since each is mostly waiting.

use std::thread;

use parking_lot::Mutex;

use super::SomePieces;
use crate::query;

const REQUESTS_AT_ONCE: usize = 16;

/// What `work` gives for each item, in order.
pub fn side_by_side<T: Send, R: Send>(
    items: Vec<T>,
    is_distant: bool,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let helpers = if is_distant { items.len().min(REQUESTS_AT_ONCE).saturating_sub(1) } else { 0 };
    let (waiting, done) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let take_part = || {
        for (number, item) in std::iter::from_fn(|| waiting.lock().next()) {
            let result = work(item);
            done.lock().push((number, result));
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // The others take the share of a thread that cannot be started.
            thread::Builder::new().name("settee-request".into()).spawn_scoped(scope, take_part).ok();
        }
        take_part();
    });
    let mut done = done.into_inner();
    done.sort_unstable_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, result)| result).collect()
}

/// The pieces of all the files, which are opened as they are needed. The first is opened alone, for a LIMIT.
pub fn opened<T: Send + 'static>(
    files: Vec<T>,
    is_distant: bool,
    open: impl Fn(T) -> query::Result<SomePieces> + Send + Sync + 'static,
) -> SomePieces {
    let (mut files, mut count) = (files.into_iter(), 1);
    let batches = std::iter::from_fn(move || {
        let batch: Vec<_> = files.by_ref().take(count).collect();
        count = if is_distant { REQUESTS_AT_ONCE } else { 1 };
        (!batch.is_empty()).then(|| side_by_side(batch, is_distant, &open))
    });
    Box::new(batches.flatten().flat_map(or_error))
}

/// The items that `start` gives, which is not called until the first is asked for.
pub fn lazily<T: Send + 'static, I: Iterator<Item = query::Result<T>> + Send + 'static>(
    start: impl FnOnce() -> query::Result<I> + Send + 'static,
) -> Box<dyn Iterator<Item = query::Result<T>> + Send> {
    Box::new(std::iter::once_with(start).flat_map(or_error))
}

fn or_error<T>(
    items: query::Result<impl Iterator<Item = query::Result<T>>>,
) -> impl Iterator<Item = query::Result<T>> {
    let (items, error) = items.map_or_else(|error| (None, Some(Err(error))), |items| (Some(items), None));
    items.into_iter().flatten().chain(error)
}
