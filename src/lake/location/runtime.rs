//! The one runtime on which requests to object storage run. It starts when it is first needed.

use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};

use crate::lake::{Error, Result};

static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
    let runtime =
        Builder::new_multi_thread().worker_threads(2).thread_name("settee-lake").enable_all().build();
    runtime.map_err(|cause| Error::io("object storage", format!("cannot start its threads: {cause}")))
});

pub(in crate::lake) fn runtime() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(Error::clone)
}

/// Runs `work` and waits for it. Unlike `block_on`, this may be called on another runtime's thread.
pub(in crate::lake) fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::sync_channel(1);
    runtime()?.spawn(async move { sender.send(work.await).ok() });
    receiver.recv().map_err(|_| Error::io("object storage", "a request ended without an answer"))
}
