//! `settee expire`.

use std::ffi::OsString;

use clap::Args;
use serde::Serialize;
use settee::{ExpireOptions, Expiry};

use super::arguments::Global;
use super::target::CollectionName;
use super::{Context, Result, Status, progress, rows, values};

#[derive(Args)]
#[command(after_help = "Examples:
  settee expire sessions --ttl 30d --only-unset --dry-run
  settee expire readings --prefix reading::pump-1:: --ttl never")]
pub struct Expire {
    #[command(flatten)]
    collection: CollectionName,
    /// How long from now the items live: 90s, 15m, 24h, 30d or never
    #[arg(long, value_name = "D", value_parser = values::ttl)]
    ttl: Expiry,
    /// Only the items whose keys start with this
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// Only the items that have no expiry
    #[arg(long)]
    only_unset: bool,
    /// Count the items that would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Counted {
    collection: String,
    items: u64,
}

#[derive(Serialize)]
struct Changed {
    collection: String,
    cas: String,
}

impl Expire {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let items = self.collection.open(global, context)?;
        let collection = self.collection.in_full(global);
        let prefix = self.prefix.as_deref().unwrap_or_default().as_encoded_bytes();
        let options = ExpireOptions { prefix, only_unset: self.only_unset };
        if self.dry_run {
            let spinner = progress::spinner(&context.stderr, "Counting");
            let items = items.count_to_expire(options)?;
            drop(spinner);
            rows::print(global, context, &[Counted { collection, items }])?;
        } else {
            let cas = items.expire_with(self.ttl, options)?.cas.to_string();
            rows::print(global, context, &[Changed { collection, cas }])?;
        }
        Ok(Status::Done)
    }
}
