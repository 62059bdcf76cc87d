//! The options of `query` and `serve` that are about external collections and `COPY`.

use clap::Args;

use super::{Context, Result, values};

#[derive(Args)]
pub struct CacheOption {
    /// The most that the cache of external collections in S3 takes on disk, from now on. 0 keeps none [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = size_or_zero)]
    external_cache: Option<u64>,
}

fn size_or_zero(text: &str) -> Result<u64, &'static str> {
    if text == "0" { Ok(0) } else { values::size(text) }
}

impl CacheOption {
    pub fn apply(&self, context: &mut Context) -> Result<()> {
        if let Some(bytes) = self.external_cache {
            context.store.open_or_create()?.lake().set_cache_limit(bytes)?;
        }
        Ok(())
    }
}

#[cfg(feature = "server")]
#[derive(Args)]
pub struct FileOptions {
    /// Let clients read external collections in this folder or s3://BUCKET/PREFIX. May be repeated
    #[arg(long, value_name = "LOCATION")]
    allow_read: Vec<String>,
    /// Let clients COPY to files there, and read them. May be repeated
    #[arg(long, value_name = "LOCATION")]
    allow_write: Vec<String>,
    #[command(flatten)]
    cache: CacheOption,
}

#[cfg(feature = "server")]
impl FileOptions {
    /// Checks the locations, and returns what sets up the store.
    pub fn checked(&self) -> Result<impl FnOnce(&settee::Store) -> Result<()> + use<>> {
        let (mut read, mut write) = (settee::lake::Allowed::default(), settee::lake::Allowed::default());
        let wrong = |flag: &str, cause| super::Failure::WrongUsage(format!("{flag}: {cause}"));
        for location in &self.allow_read {
            read.allow(location).map_err(|cause| wrong("--allow-read", cause))?;
        }
        for location in &self.allow_write {
            read.allow(location).and(write.allow(location)).map_err(|cause| wrong("--allow-write", cause))?;
        }
        let cache = self.cache.external_cache;
        Ok(move |store: &settee::Store| {
            store.lake().allow_remote(read, write);
            Ok(cache.map_or(Ok(()), |bytes| store.lake().set_cache_limit(bytes))?)
        })
    }
}
