//! Long work that makes its reply as it goes, on the connection's own thread.
//!
//! hyper cannot write while a handler blocks. So a handler leaves such work as a [`Task`], which the connection runs
//! between two polls of hyper, and which polls hyper itself whenever it has something to send.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::server::Connection;

pub type Task = Box<dyn FnOnce(&mut Wire) + Send>;

/// A connection, as a task sees it.
pub struct Wire<'a> {
    pub runtime: &'a Runtime,
    pub connection: &'a Connection,
    protocol: Pin<&'a mut dyn Future<Output = io::Result<()>>>,
    ended: Option<io::Result<()>>,
}

/// Runs `protocol` to its end, and each task that it leaves in `next`.
pub(super) fn drive(
    runtime: &Runtime,
    connection: &Connection,
    next: &Mutex<Option<Task>>,
    protocol: impl Future<Output = io::Result<()>>,
) -> io::Result<()> {
    let mut wire = Wire { runtime, connection, protocol: pin!(protocol), ended: None };
    let mut take = |_: &mut Context| next.lock().take().map_or(Poll::Pending, Poll::Ready);
    while let Some(task) = runtime.block_on(wire.until(&mut take)) {
        task(&mut wire);
    }
    wire.ended.unwrap_or(Ok(()))
}

impl Wire<'_> {
    /// Writes what it can, and goes on until `event` happens, the time is up or the connection ends.
    pub fn wait<T>(&mut self, time: Duration, event: impl Future<Output = T>) -> Option<T> {
        let mut event = pin!(event);
        self.runtime.block_on(async {
            tokio::time::timeout(time, self.until(|context| event.as_mut().poll(context))).await.ok()?
        })
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    async fn until<T>(&mut self, mut event: impl FnMut(&mut Context) -> Poll<T>) -> Option<T> {
        std::future::poll_fn(|context| {
            if self.ended.is_none()
                && let Poll::Ready(ended) = self.protocol.as_mut().poll(context)
            {
                self.ended = Some(ended);
            }
            if self.has_ended() { Poll::Ready(None) } else { event(context).map(Some) }
        })
        .await
    }
}
