//! SQL++ for Settee.

#![allow(dead_code, unused_imports)]

mod budget;
mod error;
mod functions;
pub mod syntax;
mod value;

pub use error::{Error, Place, Result, code};
pub use value::{Array, Object, Text, Value};
