//! Errors as Couchbase's REST API words them. SDKs tell them apart by the wording.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::json;

use crate::Error;
use crate::server::Service;
use crate::server::access::{AccessError, Permission};

pub type Result<T> = std::result::Result<T, Refusal>;

/// The key of an error that is about no one field.
const NO_FIELD: &str = "_";

/// Why a request was not carried out.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    shape: Shape,
}

/// The management service's forms of error.
#[derive(Clone, Copy, Debug)]
enum Shape {
    /// `{"errors":{FIELD:MESSAGE}}`.
    Field(&'static str),
    JsonString,
    Text,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), shape: Shape::Field(NO_FIELD) }
    }

    /// A form's field breaks a rule.
    pub fn invalid(field: &'static str, message: impl Into<String>) -> Self {
        Self { shape: Shape::Field(field), ..Self::new(StatusCode::BAD_REQUEST, message) }
    }

    pub fn forbidden(permission: Permission) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("Forbidden. User needs the permission {permission:?}"))
    }

    /// Gives a response that is a refusal the body that the service's clients can read.
    pub(super) fn word_for(service: Service, mut response: Response) -> Response {
        let Some(Self { status, message, shape }) = response.extensions_mut().remove() else {
            return response;
        };
        let is_about_login = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let listed = |login: u32, other: u32| {
            let error = json!({"code": if is_about_login { login } else { other }, "msg": message});
            Json(json!({"requestID": uuid::Uuid::new_v4().to_string(), "errors": [error], "status": "fatal"}))
        };
        let body = match (service, shape) {
            (Service::Query, _) => listed(13014, 1040).into_response(),
            (Service::Analytics, _) => listed(20000, 21000).into_response(),
            (Service::Search, _) => Json(json!({"error": message, "status": "fail"})).into_response(),
            (_, Shape::Field(field)) => Json(json!({"errors": {field: message}})).into_response(),
            (_, Shape::JsonString) => Json(message).into_response(),
            (_, Shape::Text) => message.into_response(),
        };
        let mut headers = std::mem::take(response.headers_mut());
        headers.remove(header::CONTENT_LENGTH);
        if status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static(r#"Basic realm="Settee", charset="UTF-8""#);
            headers.insert(header::WWW_AUTHENTICATE, challenge);
        }
        (status, headers, body).into_response()
    }
}

/// The body comes later, from [`Refusal::word_for`].
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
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
            Error::BucketNotFound(_) => {
                Self { shape: Shape::Text, ..Self::new(missing, "Requested resource not found.") }
            }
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
                Self { shape: Shape::JsonString, ..Self::new(StatusCode::NOT_FOUND, error.to_string()) }
            }
            AccessError::Unreadable(_) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            AccessError::Store(error) => error.into(),
        }
    }
}
