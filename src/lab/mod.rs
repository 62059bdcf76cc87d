//! The lab: synthetic fleets, and what a document model costs.

pub mod bench;
mod fleet;
pub mod ledger;

pub use fleet::{Fleet, FleetReading, FleetStyle, FleetUnit, Overflow};
