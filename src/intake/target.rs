//! The series that a scope's readings go to.

use crate::series::{Series, SeriesError};
use crate::{Collection, Store};

pub(super) struct Target {
    pub series: Series,
    readings: Collection,
    restores: u64,
}

impl Target {
    pub fn open(store: &Store, scope: &str) -> Result<Self, SeriesError> {
        let (restores, series) = (store.restores(), Series::open(store, scope)?);
        Ok(Self { series, readings: store.collection(&format!("{scope}.readings"))?, restores })
    }

    /// False once its collection has been dropped, or the store taken back to a checkpoint.
    pub fn is_current(&self) -> bool {
        let store = self.readings.store();
        store.restores() == self.restores && store.catalog().collection(self.readings.id()).is_ok()
    }
}
