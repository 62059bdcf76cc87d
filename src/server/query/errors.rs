//! How an error shows in a reply: its JSON, the reply's `status` and the HTTP status.

use std::time::Duration;

use axum::http::StatusCode;

use crate::query::{Error, Value, code};

pub const NOT_IMPLEMENTED: u32 = 1020;
pub const UNKNOWN_VALUE: u32 = 1030;
pub const BAD_VALUE: u32 = 1040;
pub const MISSING_VALUE: u32 = 1050;
pub const MANY_VALUES: u32 = 1060;
pub const WRONG_TYPE: u32 = 1070;
pub const BAD_JSON: u32 = 1100;
pub const BAD_CLIENT_ID: u32 = 1110;

pub fn stopped(why: &str) -> Error {
    Error::new(code::STOPPED, why)
}

pub fn timed_out(timeout: Duration) -> Error {
    Error::new(code::TIMEOUT, format!("Timeout {timeout:?} exceeded"))
}

fn is_about_transaction(error: &Error) -> bool {
    (17_000..18_000).contains(&error.code())
}

pub fn describe(error: &Error) -> Value {
    let place =
        error.place().into_iter().flat_map(|at| [("line", at.line.into()), ("column", at.column.into())]);
    let name = if is_about_transaction(error) { "cause" } else { "reason" };
    let reason = error.reason().map(|reason| (name, reason.clone()));
    let fields = [("code", error.code().into()), ("msg", error.to_string().into())];
    Value::object(fields.into_iter().chain(place).chain(reason))
}

/// The `status` and the HTTP status of a reply whose last error is this. One that has begun to run gets 200.
pub fn statuses(error: &Error, has_begun: bool) -> (&'static str, StatusCode) {
    let status = match error.code() {
        code::TIMEOUT => return ("timeout", StatusCode::OK),
        code::STOPPED => return ("stopped", StatusCode::OK),
        code::MUTATION | code::NO_KEY..=code::BAD_OPTIONS => return ("errors", StatusCode::OK),
        code::READ_ONLY => StatusCode::FORBIDDEN,
        code::FORBIDDEN => StatusCode::UNAUTHORIZED,
        code::INDEX_EXISTS => StatusCode::CONFLICT,
        code::INTERNAL => StatusCode::INTERNAL_SERVER_ERROR,
        _ if has_begun || is_about_transaction(error) => StatusCode::OK,
        code::NO_PREPARED => StatusCode::NOT_FOUND,
        code::NO_KEYSPACE | code::NO_SCOPE => StatusCode::FAILED_DEPENDENCY,
        other if other < code::INTERNAL => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    ("fatal", status)
}
