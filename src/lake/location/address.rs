//! What the text of a location means.

use std::path::PathBuf;

use url::Url;

use crate::lake::{Error, Result};

const FORMS: &str = "a location is a path, file:///PATH or s3://BUCKET/PREFIX";

pub(super) enum Address {
    /// Absolute.
    Folder(PathBuf),
    Bucket {
        name: String,
        prefix: String,
    },
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(text) else {
            let path =
                std::path::absolute(text).map_err(|_| Error::bad_location("an empty location", FORMS))?;
            return Ok(Self::Folder(path.components().collect()));
        };
        // Such a URL is not quoted. A secret may hold a slash, so a colon before the first one is as telling.
        if scheme != "file" && rest.split('/').next().is_some_and(|host| host.contains(['@', ':', '?'])) {
            let reason = "a URL names no user, key or port; set AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and \
                          AWS_SECRET_ACCESS_KEY, and use s3://BUCKET/PREFIX";
            return Err(Error::bad_location(format!("{scheme}://…"), reason));
        }
        match scheme.as_str() {
            "file" => {
                // These are a part of the name here.
                let url = Url::parse(&text.replace('?', "%3F").replace('#', "%23")).ok();
                let path = url.and_then(|url| url.to_file_path().ok());
                Ok(Self::Folder(path.ok_or_else(|| Error::bad_location(text, FORMS))?.components().collect()))
            }
            "s3" | "s3a" | "s3n" => {
                let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
                if !name.starts_with(|first: char| first.is_ascii_alphanumeric())
                    || !name.bytes().all(is_plain)
                {
                    return Err(Error::bad_location(
                        text,
                        "a bucket's name has letters, digits, dots and hyphens",
                    ));
                }
                if prefix.contains('?') && prefix.rsplit('?').next().is_some_and(|query| query.contains('='))
                {
                    return Err(Error::bad_location(format!("s3://{name}/…"), "a URL takes no query"));
                }
                Ok(Self::Bucket { name: name.into(), prefix: relative(prefix)?.into() })
            }
            _ => Err(Error::bad_location(format!("{scheme}://…"), FORMS)),
        }
    }
}

/// A URL's scheme in lower case, and what follows its slashes. Java writes `file:/path`.
pub(in crate::lake) fn split_scheme(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let scheme = scheme.to_ascii_lowercase();
    let is_scheme =
        scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+');
    let rest = rest.strip_prefix("//").or((scheme == "file" && rest.starts_with('/')).then_some(rest))?;
    is_scheme.then_some((scheme, rest))
}

/// A path without the slashes at its end, if it stays within its folder.
pub(super) fn relative(path: &str) -> Result<&str> {
    let trimmed = path.trim_end_matches('/');
    let is_odd = |name: &str| matches!(name, "" | "." | "..") || cfg!(windows) && name.contains(['\\', ':']);
    if !trimmed.is_empty() && trimmed.split('/').any(is_odd) {
        return Err(Error::bad_location(path, "a path within a location has no empty part, and no . or .."));
    }
    Ok(trimmed)
}
