//! How a command ends.

use std::fmt::Display;
use std::io;

use settee::ingest::IngestError;
use settee::series::SeriesError;
use settee::transfer::TransferError;

use super::Messages;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    /// In whole or part.
    Failed = 1,
    WrongUsage = 2,
}

impl Status {
    pub fn done_if(is_complete: bool) -> Self {
        if is_complete { Self::Done } else { Self::Failed }
    }
}

/// Why a command stopped early.
pub enum Failure {
    Failed(String),
    WrongUsage(String),
    /// Whatever was reading the output has had enough, as `head` does.
    ClosedPipe,
}

impl Failure {
    pub fn about(subject: impl Display, cause: impl Display) -> Self {
        Self::Failed(format!("{subject}: {cause}"))
    }

    pub fn report(self, stderr: &Messages) -> Status {
        let (message, status) = match self {
            Self::Failed(message) => (message, Status::Failed),
            Self::WrongUsage(message) => (message, Status::WrongUsage),
            Self::ClosedPipe => return Status::Done,
        };
        stderr.say(format_args!("error: {message}"));
        status
    }
}

/// For errors of standard output. Those of other files must be given their subject.
impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::about("cannot write the output", cause),
        }
    }
}

impl From<settee::Error> for Failure {
    fn from(cause: settee::Error) -> Self {
        match cause {
            settee::Error::NoStore(_) => {
                Self::Failed(format!("{cause}; `settee ingest FILE` creates one, and --data names another"))
            }
            settee::Error::InvalidName { .. } => Self::WrongUsage(cause.to_string()),
            _ => Self::Failed(cause.to_string()),
        }
    }
}

impl From<SeriesError> for Failure {
    fn from(cause: SeriesError) -> Self {
        match cause {
            SeriesError::Store(cause) => cause.into(),
            _ => Self::Failed(cause.to_string()),
        }
    }
}

impl From<TransferError> for Failure {
    fn from(cause: TransferError) -> Self {
        match cause {
            TransferError::Store(cause) => cause.into(),
            TransferError::Option { .. } => Self::WrongUsage(cause.to_string()),
            _ => Self::Failed(cause.to_string()),
        }
    }
}

impl From<IngestError> for Failure {
    fn from(cause: IngestError) -> Self {
        match cause {
            IngestError::Option(_) => Self::WrongUsage(cause.to_string()),
            _ => Self::Failed(cause.to_string()),
        }
    }
}
