//! A fleet at a glance: how each device reports, what its readings hold, and their outline over time.

mod fields;
mod outline;
mod recent;
mod roster;
mod survey;

use settee_storage::{KeyRange, Keys, Store};

use super::{Result, Series};

pub use fields::Field;
pub use outline::Column;
pub use roster::{Counts, Device, Filter, Order, Roster, State};
pub use survey::Surveyor;

impl Series {
    /// The readings that `bucket.scope` holds at this moment. Hours that have moved to an archive read as empty.
    pub fn held(store: &Store, scope: &str) -> Result<Self> {
        let mut series = Self::existing(store, scope)?;
        series.freeze_local()?;
        Ok(series)
    }

    fn held_keys(&self, range: KeyRange) -> Result<Keys> {
        Ok(self.readings.snapshot()?.local().keys(&self.readings, range)?)
    }
}
