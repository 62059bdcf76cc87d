//! The lab: synthetic fleets, and what a document model costs.

pub mod bench;
mod demo;
mod fleet;
pub mod ledger;

pub use demo::Demo;
pub use fleet::{Fleet, FleetReading, FleetStyle, FleetUnit, Overflow};
