//! What the analytics service words differently. It reads the same collections, with the same SQL++.

use crate::query::syntax::{self, Definition, Statement};
use crate::query::{Error, Value, code};

/// The words that, near the start of a statement, make it one about analytics' own objects.
const OWN_OBJECTS: [&str; 9] =
    ["ANALYTICS", "DATASET", "DATAVERSE", "DATABASE", "INDEX", "LINK", "SYNONYM", "TYPE", "VIEW"];

/// Refuses a statement about datasets, links and the like.
pub fn check(statement: &str) -> Result<(), Error> {
    let mut words = statement.split_whitespace().map(str::to_ascii_uppercase);
    let is_about_own = match words.next().as_deref() {
        Some("CONNECT" | "DISCONNECT" | "USE") => true,
        Some("CREATE" | "DROP") => words.next().is_some_and(|word| OWN_OBJECTS.contains(&&*word)),
        Some("ALTER") => words.take(4).any(|word| word.starts_with("ANALYTICS")),
        _ => false,
    };
    if is_about_own {
        let message = "Settee has no analytics datasets, dataverses, links or indexes: query the collections themselves";
        return Err(Error::new(code::NOT_SUPPORTED, message));
    }
    Ok(())
}

/// Whether it is one of the few statements that change something here: those about files.
pub fn is_about_files(statement: &str) -> bool {
    match syntax::parse(statement) {
        Ok(Statement::Define(it)) => {
            matches!(*it, Definition::CreateExternal { .. } | Definition::DropExternal { .. })
        }
        parsed => matches!(parsed, Ok(Statement::Copy(_))),
    }
}

pub fn describe(error: &Error) -> Value {
    let code: u32 = match error.code() {
        code::FORBIDDEN => 20_001,
        code::TIMEOUT => 21_002,
        code::READ_ONLY => 23_029,
        code::STOPPED => 23_010,
        code::MEMORY => 23_008,
        code::SYNTAX => 24_000,
        code::NO_KEYSPACE => 24_045,
        code::NO_SCOPE => 24_034,
        other => match other / 1_000 {
            1 => 21_008,
            5 => 25_000,
            _ => 24_001,
        },
    };
    Value::object([("code", code.into()), ("msg", error.to_string().into())])
}
