//! `settee keys`.

use std::ffi::OsString;
use std::io::Write;

use clap::Args;
use serde::Serialize;
use settee::{Collection, KeyRange};

use super::arguments::Global;
use super::rows::{self, Row};
use super::target::CollectionName;
use super::text::key_word;
use super::{Context, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee keys readings --prefix reading::pump-1::
  settee keys readings --after reading::pump-1::2026120108 --limit 1000")]
pub struct Keys {
    #[command(flatten)]
    collection: CollectionName,
    /// Only the keys that start with this
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// Only the keys that come after this one
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    after: Option<OsString>,
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

#[derive(Serialize)]
struct Key<'a> {
    id: &'a str,
    /// The exact bytes of a key that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    hex: Option<String>,
}

impl Keys {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let collection = self.collection.open(global, context)?;
        if global.json || global.csv {
            rows::stream(global, context, |print| {
                self.each(&collection, |key| {
                    let hex = || key.iter().map(|byte| format!("{byte:02x}")).collect();
                    let row = Key {
                        id: &String::from_utf8_lossy(key),
                        hex: str::from_utf8(key).is_err().then(hex),
                    };
                    print(Row { json: &rows::to_json(&row)?, device: None })
                })
            })?;
        } else {
            self.each(&collection, |key| Ok(writeln!(context.stdout, "{}", key_word(key))?))?;
        }
        Ok(Status::Done)
    }

    fn each(&self, collection: &Collection, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut range = KeyRange::prefix(self.prefix.as_deref().unwrap_or_default().as_encoded_bytes());
        if let Some(after) = &self.after {
            range = range.after(after.as_encoded_bytes());
        }
        let mut keys = collection.keys(range)?;
        for _ in 0..self.limit.unwrap_or(u64::MAX) {
            let Some(key) = keys.next_key()? else { break };
            visit(key)?;
        }
        Ok(())
    }
}
