//! `settee backup`.

use std::path::PathBuf;

use clap::Args;
use indicatif::DecimalBytes;
use serde::Serialize;

use super::arguments::Global;
use super::rows::{self, Form};
use super::{Context, Failure, Files, Result, Status, progress};

#[derive(Args)]
#[command(after_help = "Examples:
  settee backup /mnt/usb/monday
  settee read --data /mnt/usb/monday")]
pub struct Backup {
    /// A new or empty folder, which becomes a store of its own
    dir: PathBuf,
}

#[derive(Serialize)]
struct Copied {
    seq: u64,
    bytes: u64,
}

impl Backup {
    pub fn files(&self) -> Files {
        Files { folder: Some(self.dir.clone()), ..Files::default() }
    }

    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let store = context.store.open()?;
        let spinner = progress::spinner(&context.stderr, "Copying");
        let settee::Backup { seq, bytes } = match &context.remote {
            Some(remote) => {
                let about = |cause| Failure::about("cannot pass the copy on", cause);
                // In the store's folder, because the system's own may be memory.
                let copy = tempfile::TempDir::with_prefix_in(".backup-", store.dir()).map_err(about)?;
                let made = store.backup(copy.path())?;
                remote.send_folder(copy.path()).map(|()| made).map_err(about)?
            }
            None => store.backup(context.locate(&self.dir))?,
        };
        drop(spinner);
        if Form::choose(global, context) == Form::Table {
            context.stderr.say(format_args!("Copied {} to {}", DecimalBytes(bytes), self.dir.display()));
        } else {
            rows::print(global, context, &[Copied { seq, bytes }])?;
        }
        Ok(Status::Done)
    }
}
