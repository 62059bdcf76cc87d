//! Errors as Couchbase's REST API words them. SDKs tell them apart by the wording.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::Error;
use crate::server::access::{AccessError, Permission};

pub type Result<T> = std::result::Result<T, Refusal>;

/// Stands for the field in an error that is about no one field.
const NO_FIELD: &str = "_";

/// A reply of `{"errors":{FIELD:MESSAGE}}`.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    field: &'static str,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, field: NO_FIELD, message: message.into() }
    }

    /// A form's field breaks a rule.
    pub fn invalid(field: &'static str, message: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, field, message: message.into() }
    }

    pub fn forbidden(permission: Permission) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("Forbidden. User needs the permission {permission:?}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"errors": {self.field: self.message}}))).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static(r#"Basic realm="Settee", charset="UTF-8""#);
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        // Only the last part of a full name is quoted, since an SDK may look for the word "scope" in the rest.
        let about = |status, kind: &str, name: &str, fact: &str| {
            let own = name.rsplit('.').next().unwrap_or(name);
            Self::new(status, format!("{kind} with name {own} {fact}"))
        };
        let (missing, taken) = (StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST);
        match &error {
            Error::BucketNotFound(_) => Self::new(missing, "Requested resource not found."),
            Error::ScopeNotFound(name) => about(missing, "Scope", name, "is not found"),
            Error::CollectionNotFound(name) => about(missing, "Collection", name, "is not found"),
            Error::CollectionDropped => Self::new(missing, error.to_string()),
            Error::BucketExists(_) => Self::invalid("name", "Bucket with given name already exists"),
            Error::ScopeExists(name) => about(taken, "Scope", name, "already exists"),
            Error::CollectionExists(name) => about(taken, "Collection", name, "already exists"),
            Error::InvalidName { .. } => Self::invalid("name", error.to_string()),
            Error::InvalidArgument(rule) => Self::invalid(NO_FIELD, *rule),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }
}

impl From<AccessError> for Refusal {
    fn from(error: AccessError) -> Self {
        match error {
            AccessError::Invalid { field, message } => Self::invalid(field, message),
            AccessError::WellKnownPassword => Self::invalid("password", error.to_string()),
            AccessError::UserNotFound | AccessError::GroupNotFound => {
                Self::new(StatusCode::NOT_FOUND, error.to_string())
            }
            AccessError::Unreadable(_) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            AccessError::Store(error) => error.into(),
        }
    }
}
