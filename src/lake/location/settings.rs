//! How to reach S3, or a service like it.

use std::fmt;

use url::Url;

use crate::lake::{Error, Result};

/// The service that `s3://` stands for, and who is asking.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct S3Settings {
    /// An `http://` or `https://` URL. With none it is Amazon's.
    pub endpoint: Option<String>,
    /// `us-east-1` by default.
    pub region: Option<String>,
    /// With none, requests are unsigned. No metadata service is ever asked for keys.
    pub keys: Option<Keys>,
}

/// Credentials. Their `Debug` shows none of them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Keys {
    /// The access key's id.
    pub id: String,
    /// The secret access key.
    pub secret: String,
    /// The session token of temporary keys.
    pub token: Option<String>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

impl Keys {
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.id, &self.secret].into_iter().chain(&self.token).map(String::as_str)
    }
}

impl S3Settings {
    /// The settings in the usual `AWS_*` variables.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// As [`Self::from_env`], with `variable` in place of the environment.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let first = |names: &[&str]| {
            let values = names.iter().filter_map(|name| variable(name));
            values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
        };
        let keys = match (first(&["AWS_ACCESS_KEY_ID"]), first(&["AWS_SECRET_ACCESS_KEY"])) {
            (Some(id), Some(secret)) => Some(Keys { id, secret, token: first(&["AWS_SESSION_TOKEN"]) }),
            (None, None) => None,
            _ => {
                let reason = "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither";
                return Err(Error::bad_location("S3", reason));
            }
        };
        Ok(Self {
            endpoint: first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]),
            region: first(&["AWS_REGION", "AWS_DEFAULT_REGION"]),
            keys,
        })
    }

    /// These settings with the endpoint in its one spelling, if all of them can go into a request.
    pub(in crate::lake) fn checked(&self) -> Result<Self> {
        let is_region = |region: &String| {
            !region.is_empty()
                && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if !self.region.iter().all(is_region) {
            return Err(Error::bad_location("the S3 region", "it has only letters, digits and hyphens"));
        }
        if !self.keys.iter().flat_map(Keys::texts).flat_map(str::bytes).all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::bad_location(
                "the S3 keys",
                "one has a space, or a character that is not ASCII",
            ));
        }
        Ok(Self { endpoint: self.endpoint.as_deref().map(endpoint).transpose()?, ..self.clone() })
    }
}

/// A bad endpoint is not quoted, as it may hold a password.
fn endpoint(text: &str) -> Result<String> {
    let bad = |reason| Error::bad_location("the S3 endpoint", reason);
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| bad("it must be a URL such as https://s3.example.com or http://localhost:8333"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
        return Err(bad(
            "it may have no user, password or query; keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ));
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
