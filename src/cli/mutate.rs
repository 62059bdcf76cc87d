//! `settee mutate`.

use std::collections::BTreeMap;

use clap::Args;
use serde::Serialize;
use settee::{Collection, Error, Expiry, MutateOptions, PathError, StoreSemantics};

use super::arguments::Global;
use super::changes::Changes;
use super::target::{ExpectedVersion, Lifetime, Target, Written};
use super::{Context, Failure, Result, Status, rows};

#[derive(Args)]
#[command(
    override_usage = "settee mutate [OPTIONS] <COLLECTION> <KEY> <CHANGE>...",
    after_help = r#"Examples:
  settee mutate devices device::pump-1 --upsert firmware '"2.4.1"' --counter restarts 1
  settee mutate notes pump-1 --create-document --append log '{"text":"new seal"}' --ttl 30d
  settee mutate devices device::pump-1 --xattr --upsert audit.by '"night shift"' --create-parents

Up to 16 changes are made in the order given, all or none. A VALUE is JSON, so text needs its quotes.
As in Couchbase, a change clears the item's expiry unless --preserve-expiry or --ttl is given."#
)]
pub struct Mutate {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    changes: Changes,
    /// Create the item if there is none; implies --create-parents
    #[arg(long, conflicts_with = "cas")]
    create_document: bool,
    /// Like --create-document, but only if no item has the key
    #[arg(long, conflicts_with_all = ["cas", "create_document", "preserve_expiry"])]
    new: bool,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    version: ExpectedVersion,
}

#[derive(Serialize)]
struct Mutated<'a> {
    #[serde(flatten)]
    written: Written,
    /// Each counter's last value, by path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    counters: BTreeMap<&'a str, i64>,
}

impl Mutate {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let name = &self.target.collection;
        let (semantics, collection) = match (self.new, self.create_document) {
            (true, _) => (StoreSemantics::Insert, name.open_or_create(global, context)?),
            (_, true) => (StoreSemantics::Upsert, name.open_or_create(global, context)?),
            _ => (StoreSemantics::Replace, name.open(global, context)?),
        };
        let Lifetime { ttl: expiry, preserve_expiry } = self.lifetime;
        let cas = self.version.cas();
        let options = MutateOptions { semantics, cas, expiry, preserve_expiry, ..MutateOptions::default() };

        let may_lose_expiry = expiry == Expiry::Never && self.expires(&collection);
        let result = collection.mutate_in_with(self.target.key(), &self.changes.specs, options);
        let result = result.map_err(|cause| self.failure(cause))?;
        if may_lose_expiry && !result.deleted && !self.expires(&collection) {
            context.stderr.say("The item no longer expires; --preserve-expiry keeps an expiry");
        }

        let paths = self.changes.words.iter().map(|(path, _)| path.as_str());
        let counters = paths.zip(result.counters).filter_map(|(path, count)| Some((path, count?))).collect();
        rows::print(global, context, &[Mutated { written: self.target.written(result.cas), counters }])?;
        Ok(Status::Done)
    }

    fn expires(&self, collection: &Collection) -> bool {
        collection.get_meta(self.target.key()).is_ok_and(|meta| meta.removal().is_none() && meta.expiry != 0)
    }

    /// Adds the likeliest remedy.
    fn failure(&self, cause: Error) -> Failure {
        let is_json = |index: usize| settee::is_json(format!("[{}]", self.changes.words[index].1).as_bytes());
        let hint = match cause {
            Error::NotFound if self.version.cas().is_none() => "; --create-document creates it",
            Error::Path { index, cause: PathError::CannotInsert(_), .. } if !is_json(index) => {
                r#"; text needs its quotes, as in '"north"'"#
            }
            _ => "",
        };
        match self.target.failure(cause) {
            Failure::Failed(message) => Failure::Failed(message + hint),
            other => other,
        }
    }
}
