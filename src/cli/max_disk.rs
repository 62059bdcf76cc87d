//! The options of `settee serve` that limit the store's folder.

use clap::Args;
use indicatif::DecimalBytes;
use settee::{MIN_DISK_LIMIT, Store};

use super::{Failure, Messages, Result, values};

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct MaxDisk {
    /// Keep the store's folder within this size, such as 2GB, from now on. The oldest forwarded or archived hours
    /// make room; when there are none, new readings are refused
    #[arg(long, value_name = "SIZE|none", value_parser = limit)]
    max_disk: Option<Limit>,
    /// At that limit, drop the oldest readings even if they have no copy elsewhere. They are counted
    #[arg(long, requires = "max_disk")]
    drop_unforwarded: bool,
}

#[derive(Clone, Copy)]
struct Limit(Option<u64>);

fn limit(text: &str) -> Result<Limit, &'static str> {
    match text {
        "none" => Ok(Limit(None)),
        _ if values::size(text)? < MIN_DISK_LIMIT => Err("the store needs at least 1MB"),
        _ => values::size(text).map(Some).map(Limit),
    }
}

impl MaxDisk {
    /// The limit lasts until another is given, but each start has to allow the loss of readings again.
    pub fn apply(&self, store: &Store, stderr: &Messages) -> Result<()> {
        let messages = stderr.clone();
        store.on_notice(move |notice| messages.say(notice));
        let limit = self.max_disk.map_or(store.disk_limit(), |Limit(limit)| limit);
        match store.set_max_disk(limit, self.drop_unforwarded) {
            // A server that cannot make room must still start: forwarding is what will free some.
            Err(cause) if store.disk_limit() == limit => stderr.say(format_args!("warning: {cause}")),
            other => other.map_err(|cause| Failure::about("--max-disk", cause))?,
        }
        if let Some(limit) = limit.filter(|_| self.max_disk.is_none()).map(DecimalBytes) {
            stderr.say(format_args!("The store has a disk limit of {limit}; `--max-disk none` lifts it"));
        }
        Ok(())
    }
}
