//! Errors, with the codes that Couchbase's query service gives them.

use std::fmt;

use crate::Value;

/// The result of a statement, or of a part of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error codes.
#[allow(missing_docs, reason = "the names are the description")]
pub mod code {
    pub const READ_ONLY: u32 = 1000;
    pub const BAD_ARGUMENT: u32 = 1065;
    pub const TIMEOUT: u32 = 1080;
    pub const STOPPED: u32 = 1230;
    pub const SYNTAX: u32 = 3000;
    pub const AMBIGUOUS_REFERENCE: u32 = 3080;
    pub const SEMANTICS: u32 = 3100;
    pub const NOT_SUPPORTED: u32 = 3230;
    pub const RECURSION_LIMIT: u32 = 3306;
    pub const DUPLICATE_ALIAS: u32 = 4020;
    pub const NO_PREPARED: u32 = 4040;
    pub const PREPARED_EXISTS: u32 = 4060;
    pub const NOT_GROUPED: u32 = 4210;
    pub const INDEX_EXISTS: u32 = 4300;
    pub const INTERNAL: u32 = 5000;
    pub const EVALUATION: u32 = 5010;
    pub const NO_KEY: u32 = 5050;
    pub const NO_VALUE: u32 = 5060;
    pub const EXTERNAL: u32 = 5061;
    pub const BAD_OPTIONS: u32 = 5071;
    pub const CHANGED_TWICE: u32 = 5320;
    pub const INSERTED_TWICE: u32 = 5330;
    pub const MEMORY: u32 = 5500;
    pub const SPILL: u32 = 5704;
    pub const SPILL_QUOTA: u32 = 5005;
    pub const NO_FUNCTION: u32 = 10101;
    pub const FUNCTION_ARGUMENTS: u32 = 10104;
    pub const CALLS_TOO_DEEP: u32 = 10112;
    pub const NO_KEYSPACE: u32 = 12003;
    pub const MUTATION: u32 = 12009;
    pub const NO_INDEX: u32 = 12016;
    pub const NO_SCOPE: u32 = 12021;
    pub const CAS_MISMATCH: u32 = 12033;
    pub const FORBIDDEN: u32 = 13014;
    pub const NOT_IN_TRANSACTION: u32 = 17002;
    pub const NO_TRANSACTION: u32 = 17004;
    pub const OUT_OF_ORDER: u32 = 17005;
    pub const BEGIN: u32 = 17006;
    pub const COMMIT: u32 = 17007;
    pub const NO_SAVEPOINT: u32 = 17009;
    pub const TRANSACTION_TIMEOUT: u32 = 17010;
    pub const KEY_EXISTS: u32 = 17012;
    pub const KEY_NOT_FOUND: u32 = 17014;
    pub const TRANSACTION_CAS_MISMATCH: u32 = 17015;
    pub const TRANSACTION_MEMORY: u32 = 17016;
    pub const TRANSACTION_READ: u32 = 17017;
    pub const COMMIT_UNKNOWN: u32 = 17019;
    pub const STAGING: u32 = 17020;
    pub const XATTRS_IN_TRANSACTION: u32 = 17023;
}

/// Why a statement failed, or a warning about one that did not.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq)]
struct Details {
    code: u32,
    message: String,
    place: Option<Place>,
    reason: Option<Value>,
}

/// A position in a statement. All places are equal, so that syntax trees compare by their meaning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// The line, from 1.
    pub line: u32,
    /// The character in the line, from 1.
    pub column: u32,
}

impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Error {
    /// An error with one of the [`code`]s.
    #[cold]
    pub fn new(code: u32, message: impl Into<String>) -> Self {
        Self(Box::new(Details { code, message: message.into(), place: None, reason: None }))
    }

    /// An expression could not be worked out.
    pub(crate) fn evaluation(message: impl Into<String>) -> Self {
        Self::new(code::EVALUATION, message)
    }

    /// Names what was probably meant.
    pub(crate) fn meaning(mut self, name: &str) -> Self {
        self.0.message += &format!("; did you mean {name}?");
        self
    }

    /// Says where in the statement, unless that is known already.
    pub(crate) fn at(mut self, place: Place) -> Self {
        self.0.place.get_or_insert(place);
        self
    }

    /// Adds the `reason` object, by which the SDKs tell some errors apart.
    pub(crate) fn because(mut self, reason: Value) -> Self {
        self.0.reason = Some(reason);
        self
    }

    /// The error for a user who may not read the documents that its text could quote.
    pub(crate) fn without_values(self) -> Self {
        use code::*;
        let code = self.code();
        if matches!(code, TIMEOUT | STOPPED | MEMORY | FORBIDDEN | NOT_IN_TRANSACTION..) {
            return self;
        }
        let message =
            "the reason is shown only to a user with Select on the keyspace, as it may quote a document";
        let reason = self.reason().map(|reason| Value::object([("code", reason.field("code").clone())]));
        Self(Box::new(Details { code, message: message.into(), place: self.place(), reason }))
    }

    /// Suggests the name that is nearest to an unknown one, if any is near.
    pub fn suggesting<S: AsRef<str>>(self, unknown: &str, known: impl IntoIterator<Item = S>) -> Self {
        let unknown = unknown.to_lowercase();
        let distance = |name: &S| strsim::osa_distance(&unknown, &name.as_ref().to_lowercase());
        let nearest = known
            .into_iter()
            .filter(|name| name.as_ref().len().abs_diff(unknown.len()) < 4)
            .min_by_key(distance);
        let near = nearest.filter(|name| distance(name) <= unknown.len().div_ceil(3).min(3));
        near.into_iter().fold(self, |error, name| error.meaning(name.as_ref()))
    }

    /// Its [`code`].
    pub fn code(&self) -> u32 {
        self.0.code
    }

    /// What went wrong, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the statement it went wrong.
    pub fn place(&self) -> Option<Place> {
        self.0.place
    }

    /// The underlying cause, as an object with a `code`.
    pub fn reason(&self) -> Option<&Value> {
        self.0.reason.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.place {
            Some(Place { line, column }) => write!(f, "{} (line {line}, column {column})", self.0.message),
            None => f.write_str(&self.0.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<settee_storage::Error> for Error {
    fn from(error: settee_storage::Error) -> Self {
        use settee_storage::Error::*;
        let code = match error {
            BucketNotFound(_) | CollectionNotFound(_) | CollectionDropped => code::NO_KEYSPACE,
            ScopeNotFound(_) => code::NO_SCOPE,
            _ => code::INTERNAL,
        };
        Self::new(code, error.to_string())
    }
}
