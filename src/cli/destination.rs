//! Where an ingest's readings go: into the store if it is free, and otherwise to its owner.

use parking_lot::Mutex;
use settee::Series;
use settee::ingest::Destination;
use settee::series::{Prepared, SeriesError};

use super::context::StoreSource;
use super::sharing::Owner;

type Result<T> = std::result::Result<T, SeriesError>;

/// An owner that drops this many batches in a row, and still has the store, is not going to take one.
const MAX_ATTEMPTS: usize = 20;

/// Follows the store from one owner to the next, and opens it when there is none.
pub struct AnyOwner<'a>(Mutex<Way<'a>>);

struct Way<'a> {
    source: &'a mut dyn StoreSource,
    scope: &'a str,
    is_live: bool,
    route: Route,
}

enum Route {
    Lost,
    Own(Box<Series>),
    Through(Owner),
}

impl<'a> AnyOwner<'a> {
    pub fn find(source: &'a mut dyn StoreSource, scope: &'a str, is_live: bool) -> Result<Self> {
        let mut way = Way { source, scope, is_live, route: Route::Lost };
        way.find()?;
        Ok(Self(Mutex::new(way)))
    }
}

impl Way<'_> {
    fn find(&mut self) -> Result<()> {
        let opened = self.source.open_or_create();
        self.route = match self.source.take_owner() {
            Some(mut owner) => match owner.open_series(self.scope) {
                Ok(answer) => answer.map(|()| Route::Through(owner)).map_err(SeriesError::Elsewhere)?,
                Err(_) => Route::Lost,
            },
            None => {
                let store = opened?;
                if let Some(host) = self.source.host().filter(|_| self.is_live) {
                    host.serve_now();
                }
                Route::Own(Box::new(Series::open(&store, self.scope)?))
            }
        };
        Ok(())
    }
}

impl Destination for AnyOwner<'_> {
    fn append(&self, batch: &Prepared, is_live: bool) -> Result<u64> {
        let way = &mut *self.0.lock();
        for _ in 0..MAX_ATTEMPTS {
            match &mut way.route {
                Route::Own(series) => return Destination::append(&**series, batch, is_live),
                Route::Through(owner) => match owner.append(batch) {
                    Ok(answer) => return answer.map_err(SeriesError::Elsewhere),
                    // Sending it again is safe: whatever the owner did store counts as duplicates.
                    Err(_) => way.find()?,
                },
                Route::Lost => way.find()?,
            }
        }
        Err(SeriesError::Elsewhere("the process that has the store open takes no readings".into()))
    }

    fn finish(&self) -> Result<()> {
        match &self.0.lock().route {
            Route::Own(series) => series.finish(),
            Route::Through(_) | Route::Lost => Ok(()),
        }
    }
}
