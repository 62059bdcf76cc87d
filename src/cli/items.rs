//! `settee put`, `get`, `delete` and `touch`.

use std::ffi::OsString;
use std::io::{Read, Write};

use clap::Args;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use settee::limits::MAX_VALUE_BYTES;
use settee::{Datatype, Expiry, Meta, WriteOptions, Xattrs};

use super::arguments::Global;
use super::rows::{self, Form};
use super::target::{ExpectedVersion, Lifetime, Target};
use super::text::printable;
use super::{Context, Failure, Result, Status, values};

#[derive(Args)]
#[command(after_help = r#"Examples:
  settee put devices device::pump-1 '{"site":"north"}'
  settee put photos pump-1 --ttl 30d < pump.jpg"#)]
pub struct Put {
    #[command(flatten)]
    target: Target,
    /// Any bytes, stored as they are. None, or -, is standard input
    #[arg(allow_negative_numbers = true)]
    value: Option<OsString>,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    version: ExpectedVersion,
    /// Only if no item has the key
    #[arg(long, conflicts_with_all = ["cas", "preserve_expiry"])]
    new: bool,
    /// 32 bits to keep with the value, in decimal or as 0x02000000
    #[arg(long, value_name = "N", value_parser = values::flags, default_value = "0")]
    flags: u32,
}

impl Put {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        // The value comes first: whatever writes it may be using the store.
        let value = match self.value.filter(|value| value != "-") {
            Some(value) => value.into_encoded_bytes(),
            None => read_value(context)?,
        };
        let Lifetime { ttl: expiry, preserve_expiry } = self.lifetime;
        let options = WriteOptions { cas: self.version.cas(), expiry, preserve_expiry, flags: self.flags };
        let (name, key) = (&self.target.collection, self.target.key());
        let stored = if options.cas.is_some() {
            name.open(global, context)?.replace_with(key, value, options)
        } else if self.new {
            name.open_or_create(global, context)?.insert_with(key, value, options)
        } else {
            name.open_or_create(global, context)?.upsert_with(key, value, options)
        };
        let stored = stored.map_err(|cause| self.target.failure(cause))?;
        rows::print(global, context, &[self.target.written(stored.cas)])?;
        Ok(Status::Done)
    }
}

fn read_value(context: &mut Context) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    let mut limited = context.take_stdin().take(MAX_VALUE_BYTES as u64 + 1);
    limited.read_to_end(&mut value).map_err(|cause| Failure::about("standard input", cause))?;
    if value.len() > MAX_VALUE_BYTES {
        let limit = format!("a value's limit of {MAX_VALUE_BYTES} bytes ({} MiB)", MAX_VALUE_BYTES >> 20);
        return Err(Failure::Failed(format!("standard input holds more than {limit}")));
    }
    // Put back, for the store's owner to read if that is another process.
    (context.stdin, context.stdin_is_terminal) = (Box::new(std::io::Cursor::new(value.clone())), false);
    Ok(value)
}

#[derive(Args)]
#[command(after_help = "Examples:
  settee get devices device::pump-1
  settee get readings reading::pump-1::2026120108 --meta")]
pub struct Get {
    #[command(flatten)]
    target: Target,
    /// Print the metadata and xattrs instead of the value
    #[arg(long)]
    meta: bool,
}

#[derive(Serialize)]
struct Described<'a> {
    meta: Metadata,
    #[serde(serialize_with = "as_object")]
    xattrs: &'a Xattrs,
}

#[derive(Serialize)]
struct Metadata {
    id: String,
    rev: u64,
    cas: String,
    expiration: u32,
    flags: u32,
    r#type: &'static str,
}

impl<'a> Described<'a> {
    fn new(id: String, meta: &'a Meta) -> Self {
        let r#type = match meta.datatype() {
            Datatype::Json => "json",
            Datatype::Binary => "binary",
        };
        let (cas, flags) = (meta.cas.to_string(), meta.flags());
        Self {
            meta: Metadata { id, rev: meta.rev, cas, expiration: meta.expiry, flags, r#type },
            xattrs: meta.xattrs(),
        }
    }
}

fn as_object<S: Serializer>(xattrs: &Xattrs, serializer: S) -> Result<S::Ok, S::Error> {
    let members = xattrs.iter().map(|(name, json)| Ok((name, serde_json::from_slice::<&RawValue>(json)?)));
    serializer
        .collect_map(members.collect::<serde_json::Result<Vec<_>>>().map_err(serde::ser::Error::custom)?)
}

impl Get {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let collection = self.target.collection.open(global, context)?;
        let item = collection.get(self.target.key()).map_err(|cause| self.target.failure(cause))?;
        if self.meta {
            let described = Described::new(self.target.id(), &item.meta);
            match Form::choose(global, context) {
                Form::Csv => rows::print(global, context, &[described])?,
                _ => rows::json_line(&mut context.stdout, &rows::to_json(&described)?)?,
            }
        } else if context.stdout.terminal.is_some() {
            for line in String::from_utf8_lossy(&item.value).lines() {
                writeln!(context.stdout, "{}", Vec::from_iter(line.split('\t').map(printable)).join("\t"))?;
            }
        } else {
            context.stdout.write_all(&item.value)?;
        }
        Ok(Status::Done)
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  settee delete devices device::pump-1")]
pub struct Delete {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    version: ExpectedVersion,
}

impl Delete {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let collection = self.target.collection.open(global, context)?;
        let removed = collection.remove_with(self.target.key(), self.version.cas());
        let removed = removed.map_err(|cause| self.target.failure(cause))?;
        rows::print(global, context, &[self.target.written(removed.cas)])?;
        Ok(Status::Done)
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  settee touch devices device::pump-1 --ttl 30d
  settee touch devices device::pump-1 --ttl never")]
pub struct Touch {
    #[command(flatten)]
    target: Target,
    /// How long from now the item lives: 90s, 15m, 24h, 30d or never
    #[arg(long, value_name = "D", value_parser = values::ttl)]
    ttl: Expiry,
}

impl Touch {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let collection = self.target.collection.open(global, context)?;
        let touched =
            collection.touch(self.target.key(), self.ttl).map_err(|cause| self.target.failure(cause))?;
        rows::print(global, context, &[self.target.written(touched.cas)])?;
        Ok(Status::Done)
    }
}
