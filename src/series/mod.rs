//! The hourly bucket model.

mod prepared;
mod tally;

pub use prepared::{BadReading, Prepared};
pub use tally::Tally;
