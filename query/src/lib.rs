//! SQL++ for Settee.

mod bind;
mod budget;
mod context;
mod counters;
mod definitions;
mod document;
mod engine;
mod error;
mod execute;
mod expression;
pub mod external;
mod freshness;
mod functions;
mod index;
mod plan;
mod prepared;
mod request;
mod spill;
pub mod syntax;
mod transaction;
mod value;
mod write;

pub use definitions::MAX_BUCKETS;
pub use engine::Engine;
pub use error::{Error, Place, Result, code};
pub use expression::{Evaluator, Expression, Expressions};
pub use functions::SERVER_VERSION;
pub use functions::sum::Sum;
pub use prepared::without_password;
pub use request::{Authority, Columns, Outcome, Privilege, Request, Scope, Sink};
pub use value::{Array, Object, Text, Value};
