//! The lab: synthetic fleets to measure the store with.

mod fleet;
pub mod ledger;

pub use fleet::{Fleet, FleetReading, FleetStyle, FleetUnit, Overflow};
