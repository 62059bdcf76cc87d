//! `settee collection`.

use clap::{Args, Subcommand};
use serde::Serialize;
use settee::{Catalog, CollectionInfo, CollectionSettings, Error, MaxTtl};

use super::arguments::Global;
use super::target::CollectionName;
use super::{Context, Result, Status, rows, values};

const MAX_TTL_HELP: &str = "The default and longest life of items written from now on: a duration such as 30d; \
                            inherit, for the bucket's; or never";

#[derive(Args)]
#[command(after_help = "Examples:
  settee collection list
  settee collection create sessions --max-ttl 24h")]
pub struct Collections {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the collections of every bucket and scope, with the maxTTL in seconds that applies to each
    #[command(after_help = "Example:\n  settee collection list --json")]
    List,
    /// Create a collection, and its bucket and scope if they are missing
    #[command(after_help = "Example:\n  settee collection create fleet.north.sessions --max-ttl 24h")]
    Create {
        #[command(flatten)]
        name: CollectionName,
        #[arg(long, value_name = "D", value_parser = values::max_ttl, default_value = "inherit", help = MAX_TTL_HELP)]
        max_ttl: MaxTtl,
    },
    /// Change a collection's settings
    #[command(after_help = "Example:\n  settee collection set readings --max-ttl 90d")]
    Set {
        #[command(flatten)]
        name: CollectionName,
        #[arg(long, value_name = "D", value_parser = values::max_ttl, help = MAX_TTL_HELP)]
        max_ttl: MaxTtl,
    },
    /// Remove a collection and all its items, for good
    #[command(after_help = "Example:\n  settee collection drop sessions")]
    Drop {
        #[command(flatten)]
        name: CollectionName,
    },
}

#[derive(Serialize)]
struct Listed {
    collection: String,
    max_ttl: Option<u32>,
}

impl Listed {
    fn new(catalog: &Catalog, info: &CollectionInfo) -> Result<Self> {
        Ok(Self { collection: info.name.to_string(), max_ttl: catalog.max_ttl(info.id)? })
    }
}

impl Collections {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let changed = match self.action {
            Action::List => return list(global, context),
            Action::Create { name, max_ttl } => {
                let (store, name) = (context.store.open_or_create()?, name.in_full(global));
                if store.collection(&name).is_ok() {
                    return Err(Error::CollectionExists(name).into());
                }
                store.ensure_collection_with(
                    &name,
                    CollectionSettings { max_ttl, ..CollectionSettings::default() },
                )?
            }
            Action::Set { name, max_ttl } => {
                let collection = name.open(global, context)?;
                collection.set(CollectionSettings { max_ttl, ..collection.info()?.settings })?;
                collection
            }
            Action::Drop { name } => {
                let name = name.in_full(global);
                context.store.open()?.drop_collection(&name)?;
                context.stderr.say(format_args!("Dropped {name}"));
                return Ok(Status::Done);
            }
        };
        rows::print(global, context, &[Listed::new(&changed.store().catalog(), &changed.info()?)?])?;
        Ok(Status::Done)
    }
}

fn list(global: &Global, context: &mut Context) -> Result<Status> {
    let catalog = context.store.open()?.catalog();
    let mut infos = Vec::from_iter(catalog.collections());
    infos.sort_by_key(|info| &info.name);
    let listed: Result<Vec<_>> = infos.into_iter().map(|info| Listed::new(&catalog, info)).collect();
    rows::print(global, context, &listed?)?;
    Ok(Status::Done)
}
