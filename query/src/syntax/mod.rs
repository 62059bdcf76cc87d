//! The text of SQL++, and its syntax trees.

#![allow(missing_docs, reason = "the trees' fields are named after the grammar")]

mod expression;
mod select;
mod statement;

pub use expression::*;
pub use select::*;
pub use statement::*;
