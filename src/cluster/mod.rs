//! A Couchbase cluster, through the official SDK: [`Forwarder`] sends it a scope's readings, and [`Pull`] copies its
//! collections. The calls here block, and each brings its own runtime, so none may be made from asynchronous code.
//!
//! ```no_run
//! use settee::cluster::{Forwarder, Upstream};
//!
//! let store = settee::Store::open("settee-data")?;
//! let upstream = Upstream::new("couchbases://db.example.com/prod.iot".parse()?, "gateway-7", "a-long-secret");
//! let sent = Forwarder::start(&store, "default._default", upstream)?.drain(&|| false, &|_| {})?;
//! println!("{} readings", sent.readings);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod complaints;
mod forward;
mod link;
mod pull;
mod scratch;
mod upstream;

pub use forward::{Event, Forwarder, ForwarderThread, Sent};
pub use pull::{Pull, Pulled};
pub(crate) use scratch::{Answer, Scratch, ScratchItems};
pub use upstream::{Address, Upstream};

/// Says whether to give up. It is asked several times a second.
pub type Stop<'a> = &'a dyn Fn() -> bool;

/// Why work with a cluster ended early. None of these holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// The URL cannot be used. It is not quoted, since it may hold a password.
    #[error("in the cluster's URL: {0}")]
    Address(&'static str),
    /// The certificates to trust cannot be used.
    #[error("cannot trust the given certificates: {0}")]
    Certificates(String),
    /// There was no connection.
    #[error("cannot connect to {upstream}: {cause}")]
    Unreachable {
        /// The cluster.
        upstream: String,
        /// What stood in the way.
        cause: String,
    },
    /// The cluster refused a request, or did not answer it.
    #[error("{subject}: {cause}")]
    Failed {
        /// What the request was for.
        subject: String,
        /// The refusal.
        cause: String,
    },
    /// A collection's keys cannot be listed.
    #[error(
        "listing the keys of {keyspace} needs an index; create it with: CREATE PRIMARY INDEX ON {keyspace}"
    )]
    NoIndex {
        /// The collection, as SQL++ spells it.
        keyspace: String,
    },
    /// A pull would write over readings that are kept for a cluster.
    #[error("{0} is forwarded, so nothing can be pulled into it; use another store")]
    Forwarded(String),
    /// Someone else has stopped the scope's forwarding, or given it another upstream.
    #[error("{0} is no longer forwarded to this upstream")]
    Ended(String),
    /// The caller asked it to stop.
    #[error("stopped before the end")]
    Stopped,
    /// A thread or a runtime could not be started.
    #[error("cannot start the SDK: {0}")]
    Runtime(std::io::Error),
    /// The local store failed.
    #[error(transparent)]
    Store(#[from] settee_storage::Error),
    /// The scope cannot hold readings.
    #[error(transparent)]
    Series(#[from] crate::series::SeriesError),
}

impl ClusterError {
    fn about(subject: impl ToString, cause: impl ToString) -> Self {
        Self::Failed { subject: subject.to_string(), cause: cause.to_string() }
    }
}

type Result<T, E = ClusterError> = std::result::Result<T, E>;
