//! Ingest, from bytes to the readings that reach a destination.

mod csv;
mod inputs;
mod json;
mod line_protocol;
mod properties;
mod series;
mod streams;
mod support;
mod times;
