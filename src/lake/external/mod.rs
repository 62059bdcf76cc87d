//! The files of SQL++: external collections and `COPY … TO`.
//!
//! A scan has `listing` find the files whose paths fit the `pattern` and the statement's conditions. `parquet`, `text`
//! or `iceberg` then cuts them into pieces, which the query engine's threads read side by side.

mod export;
mod iceberg;
mod listing;
mod options;
mod parquet;
mod pattern;
mod reach;
mod text;
mod threads;

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::RwLock;
use settee_storage::{Owner, Store};

use self::listing::{File, Search};
use self::options::{Format, ReadOptions};
use self::pattern::Pattern;
use self::reach::Reach;
use super::read::Source;
use super::{Allowed, Cache, Error, Location, Reading, Result, S3Settings};
use crate::query::external::{self, Export, External, Piece, Pieces, Scan};
use crate::query::{self, Object, Request, code};

/// What the cache may take, until [`Lake::set_cache_limit`] says otherwise.
pub const DEFAULT_CACHE_BYTES: u64 = 1 << 30;
const CACHE_FOLDER: &str = "cache";
/// The kind and the name of the definition that keeps the cache's limit.
const CACHE_SETTING: (&str, &str) = ("lake", "cache");

/// Some of a collection's rows.
type SomePieces = Box<dyn Iterator<Item = query::Result<Piece>> + Send>;

/// How a store's statements reach files. Clones share the cache, and what remote users may reach.
#[derive(Clone)]
pub struct Lake {
    store: Store,
    cache: Arc<Cache>,
    remote: Arc<RwLock<Grants>>,
    /// In place of this process's variables.
    s3: Option<Result<S3Settings>>,
}

#[derive(Default)]
struct Grants {
    read: Arc<Allowed>,
    write: Arc<Allowed>,
}

impl Lake {
    pub(crate) fn new(store: &Store) -> Self {
        let cache = Arc::new(Cache::new(store.dir().join(CACHE_FOLDER), cache_limit(store)));
        Self { store: store.clone(), cache, remote: Arc::default(), s3: None }
    }

    /// A clone that reaches S3 with these settings, or fails with their error if it has to.
    pub fn with_s3(&self, settings: Result<S3Settings>) -> Self {
        Self { s3: Some(settings), ..self.clone() }
    }

    /// Says where remote users may `read` external collections, and where they may `write` with `COPY`. Until then
    /// they reach nothing, and never the store's own folder.
    pub fn allow_remote(&self, mut read: Allowed, mut write: Allowed) {
        [&mut read, &mut write].into_iter().for_each(|allowed| allowed.exclude(self.store.dir()));
        *self.remote.write() = Grants { read: read.into(), write: write.into() };
    }

    /// Sets the most bytes that the cache of remote files may take, for good.
    pub fn set_cache_limit(&self, bytes: u64) -> crate::Result<()> {
        let (kind, name) = CACHE_SETTING;
        self.store.define(kind, Owner::Store, name, |_| crate::Result::Ok(Some(bytes.to_string())))?;
        self.cache.set_limit(cache_limit(&self.store));
        Ok(())
    }

    fn cache(&self) -> Option<Arc<Cache>> {
        let limit = cache_limit(&self.store);
        if limit == 0 || limit != self.cache.limit() {
            self.cache.set_limit(limit);
        }
        (limit > 0).then(|| self.cache.clone())
    }

    fn reach(&self, request: &Request, grant: fn(&Grants) -> &Arc<Allowed>) -> Reach {
        let is_remote = request.is_remote || request.authority.is_some();
        Reach {
            allowed: is_remote.then(|| grant(&self.remote.read()).clone()),
            folder: request.folder.clone(),
            s3: self.s3.clone().unwrap_or_else(S3Settings::from_env),
        }
    }
}

/// A store whose folder has a limit needs its room for readings.
fn cache_limit(store: &Store) -> u64 {
    let (catalog, (kind, name)) = (store.catalog(), CACHE_SETTING);
    let chosen = catalog.definition(kind, &Owner::Store, name).and_then(|bytes| bytes.parse().ok());
    if store.disk_room().is_some() { 0 } else { chosen.unwrap_or(DEFAULT_CACHE_BYTES) }
}

impl external::Lake for Lake {
    fn define(&self, mut collection: External, request: &Request) -> query::Result<External> {
        let (options, reach) = (ReadOptions::of(&collection)?, self.reach(request, |it| &it.read));
        if collection.path.is_empty() {
            collection.path = pattern::split_off(&mut collection.location);
        }
        let (location, pattern) = (reach.open(&collection.location)?, Pattern::parse(&collection.path)?);
        collection.location = location.to_string();
        if options.format == Some(Format::Iceberg) {
            if !collection.path.is_empty() {
                return Err(bad_argument("an Iceberg table lists its own files, and takes no PATH"));
            }
            iceberg::Table::open(&location, &reach, &options, Reading::default())?;
        } else {
            let search = Search { location: &location, pattern: &pattern, options: &options };
            search.check()?.iter().try_for_each(|file| file.format(&location, &options).map(drop))?;
        }
        Ok(collection)
    }

    fn scan(&self, collection: &External, mut scan: Scan, request: &Request) -> query::Result<Pieces> {
        let (options, reach) = (ReadOptions::of(collection)?, self.reach(request, |it| &it.read));
        let location = reach.open(&collection.location)?;
        let is_distant = !location.is_local();
        let reading = Reading { cache: self.cache(), tally: scan.tally.clone() };
        let pieces = if options.format == Some(Format::Iceberg) {
            iceberg::Table::open(&location, &reach, &options, reading)?.pieces(scan, is_distant)?
        } else {
            let pattern = Pattern::parse(&collection.path)?;
            let search = Search { location: &location, pattern: &pattern, options: &options };
            let (location, files) = search.run(&mut scan)?;
            pieces(location, files, options, scan, reading)?
        };
        Ok(Pieces { pieces, is_distant })
    }

    fn export(&self, to: &str, options: &Object, request: &Request) -> query::Result<Box<dyn Export>> {
        let location = self.reach(request, |it| &it.write).open(to)?;
        if location.is_within(self.store.dir()) {
            return Err(bad_argument(format!("{location} is within the store's own folder")));
        }
        export::start(to, &location, options)
    }
}

fn pieces(
    location: Location,
    files: Vec<File>,
    options: ReadOptions,
    Scan { wanted, filter, .. }: Scan,
    reading: Reading,
) -> query::Result<SomePieces> {
    let total: u64 = files.iter().map(|file| file.entry.size).sum();
    let with_format = |file: File| Ok::<_, Error>((file.format(&location, &options)?, file));
    let files: Vec<_> = files.into_iter().map(with_format).try_collect()?;
    Ok(threads::opened(files, !location.is_local(), move |(format, File { entry, given })| {
        let source = Source { location: location.clone(), entry, reading: reading.clone() };
        match format {
            Format::Parquet => parquet::pieces(source, given, &wanted, &filter),
            _ => Ok(text::pieces(
                text::File { source, given, format, options: options.clone() },
                &wanted,
                total,
            )),
        }
    }))
}

fn bad_argument(message: impl Into<String>) -> query::Error {
    query::Error::new(code::BAD_ARGUMENT, message)
}

impl From<Error> for query::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused { .. } => Self::new(
                code::FORBIDDEN,
                format!("{error}; see --allow-read and --allow-write of settee serve"),
            ),
            Error::BadLocation { .. } => bad_argument(error.to_string()),
            _ => Self::new(code::EXTERNAL, error.to_string()),
        }
    }
}
