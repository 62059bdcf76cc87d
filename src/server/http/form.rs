//! The fields of a form.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, Uri};

use super::{Refusal, Result};

/// The fields in a request's query string and in its form-encoded body.
pub struct Form(BTreeMap<String, String>);

impl Form {
    /// The fields of a request whose body is something else.
    pub fn of_query(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    pub fn required(&self, field: &'static str) -> Result<&str> {
        self.text(field).ok_or_else(|| Refusal::invalid(field, "The value must be supplied"))
    }

    /// Refuses any other field, where a misspelt one would change what a call does.
    pub fn allow_only(&self, fields: &[&str]) -> Result<()> {
        self.0.keys().find(|name| !fields.contains(&name.as_str())).map_or(Ok(()), |name| {
            let known = if fields.is_empty() { "no fields".into() } else { fields.join(", ") };
            let message = format!("There is no field {name:.60}: this call takes a form with {known}");
            Err(Refusal::new(StatusCode::BAD_REQUEST, message))
        })
    }

    /// The parts of a value, between commas.
    pub fn list(&self, field: &str) -> impl Iterator<Item = &str> {
        self.text(field).unwrap_or_default().split(',').map(str::trim).filter(|part| !part.is_empty())
    }

    pub fn number<T>(&self, field: &'static str, range: RangeInclusive<T>) -> Result<Option<T>>
    where
        T: FromStr + PartialOrd + Display,
    {
        let rule = || format!("{field} must be an integer between {} and {}", range.start(), range.end());
        let read = |text: &str| text.parse().ok().filter(|number| range.contains(number));
        self.text(field).map(|text| read(text).ok_or_else(|| Refusal::invalid(field, rule()))).transpose()
    }

    /// What goes with the word that the field holds.
    pub fn choice<T: Copy>(&self, field: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(field) else { return Ok(None) };
        choices.iter().find(|(word, _)| *word == text).map(|(_, value)| Some(*value)).ok_or_else(|| {
            let words = Vec::from_iter(choices.iter().map(|(word, _)| *word));
            Refusal::invalid(field, format!("{field} must be one of {}", words.join(", ")))
        })
    }

    /// A field that must hold one of these words.
    pub fn word(&self, field: &'static str, words: &[&str]) -> Result<Option<String>> {
        let choices = Vec::from_iter(words.iter().map(|word| (*word, *word)));
        Ok(self.choice(field, &choices)?.map(str::to_owned))
    }

    pub fn flag(&self, field: &'static str) -> Result<Option<bool>> {
        self.choice(field, &[("true", true), ("false", false), ("1", true), ("0", false)])
    }
}

impl FromRequest<()> for Form {
    type Rejection = Refusal;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        let query = request.uri().query().unwrap_or_default().to_owned();
        let body = Bytes::from_request(request, &()).await;
        let body = body.map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause.body_text()))?;
        let fields = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(&body));
        Ok(Self(fields.map(|(name, value)| (name.into(), value.into())).collect()))
    }
}
