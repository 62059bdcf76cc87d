//! The text of SQL++, and its syntax trees.

#![allow(missing_docs, reason = "the trees' fields are named after the grammar")]

mod definition;
mod expression;
mod lexer;
mod parser;
mod print;
mod script;
mod select;
mod statement;

pub use definition::*;
pub use expression::*;
pub use lexer::{RESERVED_WORDS, is_plain_name};
pub(crate) use parser::parse_body;
pub use parser::{parse, parse_expression, parse_name};
pub use print::Quoted;
pub use script::{Piece, split};
pub use select::*;
pub use statement::*;
