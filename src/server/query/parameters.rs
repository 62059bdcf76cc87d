//! A request's parameters, from a JSON body, or from a form and the query string.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::header;
use axum::http::request::Parts;
use jiff::SignedDuration;

use super::analytics;
use super::errors::{
    BAD_CLIENT_ID, BAD_JSON, BAD_VALUE, MANY_VALUES, MISSING_VALUE, NOT_IMPLEMENTED, UNKNOWN_VALUE,
    WRONG_TYPE,
};
use crate::query::{Error, Request, Result, Scope, Text, Value, code, syntax};
use crate::server::Service;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_CLIENT_ID_CHARACTERS: usize = 64;

/// Parameters that tune what one node with one engine does not have.
const IGNORED: &str = "atrcollection auto_prepare controls creds durability_timeout duration_style encoded_plan \
    error_limit kvtimeout loglevel max_index_api max_parallelism n1ql_feat_ctrl numatrs pipeline_batch pipeline_cap \
    scan_cap scan_vector scan_vectors scan_wait scanreport_wait use_cbo use_fts use_replica";

/// A statement, and how to word its reply.
pub struct Order {
    pub request: Request,
    pub client_id: Option<Text>,
    pub metrics: bool,
    pub pretty: bool,
    pub profile: bool,
    pub signature: bool,
    pub sort_projection: bool,
}

impl Order {
    pub fn new() -> Self {
        let id = (&*uuid::Uuid::new_v4().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer())).into();
        Self {
            request: Request { id, timeout: Some(DEFAULT_TIMEOUT), ..Request::new("") },
            client_id: None,
            metrics: true,
            pretty: false,
            profile: false,
            signature: true,
            sort_projection: false,
        }
    }
}

pub struct Parameters {
    /// A form's are all strings.
    by_name: BTreeMap<Text, Value>,
    is_form: bool,
}

impl Parameters {
    pub fn read(head: &Parts, body: &[u8]) -> Result<Self> {
        let kind = head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..16));
        let is_form =
            body.is_empty() || !kind.is_some_and(|kind| kind.eq_ignore_ascii_case(b"application/json"));
        let mut by_name = BTreeMap::new();
        let mut add = |name: &str, value| {
            let name = match name.strip_prefix(['$', '@']) {
                Some(own) => Text::from("$") + own,
                None => Text::from(name.trim()).to_lowercase(),
            };
            let twice = |_| Err(Error::new(MANY_VALUES, format!("Multiple values for {name}.")));
            by_name.insert(name.clone(), value).map_or(Ok(()), twice)
        };
        if is_form {
            let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
            query
                .chain(form_urlencoded::parse(body))
                .try_for_each(|(name, text)| add(&name, (*text).into()))?;
        } else {
            let bad =
                |why: &str| Error::new(BAD_JSON, format!("The request's body must be a JSON object: {why}"));
            let body = Value::from_json(body).map_err(|cause| bad(cause.message()))?;
            let fields = body.as_object().ok_or_else(|| bad(body.type_name()))?;
            fields.iter().try_for_each(|(name, value)| add(name, value.clone()))?;
        }
        Ok(Self { by_name, is_form })
    }

    /// The first user and password in `creds`.
    pub fn credentials(&self) -> Option<(String, String)> {
        let given = Given { name: "creds", value: self.by_name.get("creds")?, is_form: self.is_form };
        let first = given.json().ok()?.as_array()?.first()?.clone();
        let user = first.field("user").as_str()?;
        let user = user.strip_prefix("local:").or(user.strip_prefix("admin:")).unwrap_or(user);
        Some((user.into(), first.field("pass").as_str()?.into()))
    }

    pub fn order(self, service: Service) -> Result<Order> {
        let mut order = Order::new();
        order.request.transaction_timeout = Some(DEFAULT_TRANSACTION_TIMEOUT);
        for (name, value) in &self.by_name {
            match (Given { name, value, is_form: self.is_form }).apply(&mut order) {
                // Analytics passes over what it does not know, such as its compiler's settings.
                Err(error) if service == Service::Analytics && error.code() == code::BAD_ARGUMENT => {}
                applied => applied?,
            }
        }
        let has = |name| self.by_name.get(name).is_some_and(Value::is_valued);
        let consistency = self.by_name.get("scan_consistency").and_then(Value::as_str);
        if consistency == Some("at_plus") && !has("scan_vector") && !has("scan_vectors") {
            return Err(Error::new(MISSING_VALUE, "No scan_vector value, which at_plus needs"));
        }
        match (order.request.statement.trim().is_empty(), &order.request.prepared) {
            (true, None) => Err(Error::new(MISSING_VALUE, "No statement or prepared value")),
            (false, Some(_)) => Err(Error::new(MANY_VALUES, "Multiple values for statement and prepared.")),
            _ if service == Service::Analytics => analytics::check(&order.request.statement).map(|()| order),
            _ => Ok(order),
        }
    }
}

/// One parameter.
#[derive(Clone, Copy)]
struct Given<'a> {
    name: &'a str,
    value: &'a Value,
    is_form: bool,
}

impl Given<'_> {
    fn apply(self, order: &mut Order) -> Result<()> {
        let request = &mut order.request;
        match self.name {
            name if name.starts_with('$') => _ = request.named.insert(name[1..].into(), self.json()?),
            _ if !self.value.is_valued() => {}
            "statement" => request.statement = self.text()?.into(),
            "prepared" => request.prepared = Some(self.text()?.trim_matches('"').into()),
            "args" => {
                request.positional = self.json()?.as_array().ok_or_else(|| self.not("array"))?.to_vec();
            }
            "auto_execute" => request.auto_execute = self.flag()?,
            "query_context" => request.scope = self.scope()?,
            "timeout" => request.timeout = self.duration()?.or(request.timeout),
            "readonly" => request.read_only = self.flag()?,
            "preserve_expiry" => request.preserve_expiry = self.flag()?,
            "memory_quota" => {
                let bytes = usize::try_from(self.count()?).unwrap_or(usize::MAX).saturating_mul(1 << 20);
                request.memory_limit = if bytes == 0 { request.memory_limit } else { bytes };
            }
            "txid" => request.transaction = Some(self.text()?.into()).filter(|id: &Text| !id.is_empty()),
            "txdata" => request.transaction_data = self.json()?,
            "tximplicit" => request.implicit_transaction = self.flag()?,
            "txstmtnum" => request.statement_number = Some(self.count()?).filter(|number| *number > 0),
            "txtimeout" => {
                let timeout = self.duration()?.map(|timeout| timeout.min(MAX_TRANSACTION_TIMEOUT));
                request.transaction_timeout = timeout.or(request.transaction_timeout);
            }
            "client_context_id" => order.client_id = Some(self.client_id()?),
            "metrics" => order.metrics = self.flag()?,
            "pretty" => order.pretty = self.flag()?,
            "signature" => order.signature = self.flag()?,
            "sort_projection" => order.sort_projection = self.flag()?,
            "profile" => order.profile = self.word("off phases timings counts", "")? != "off",
            // Every statement sees every acknowledged write, and every commit is as durable as the store.
            "scan_consistency" => _ = self.word("not_bounded at_plus request_plus statement_plus", "")?,
            "durability_level" => {
                _ = self.word(" none majority majorityAndPersistActive persistToMajority", "")?
            }
            "namespace" => _ = self.word(" default", "")?,
            "format" => _ = self.word("JSON", "XML CSV TSV")?,
            "encoding" => _ = self.word("UTF-8", "")?,
            "compression" => _ = self.word("NONE", "ZIP RLE LZMA LZO")?,
            "mode" => _ = self.word("immediate", "async deferred")?,
            name if name.starts_with("natural") => {
                return Err(Error::new(NOT_IMPLEMENTED, "Settee takes no requests in natural language"));
            }
            name if IGNORED.split(' ').any(|known| known == name) => {}
            name => {
                return Err(Error::new(
                    code::BAD_ARGUMENT,
                    format!("Unrecognized parameter in request: {name}"),
                ));
            }
        }
        Ok(())
    }

    fn not(self, kind: &str) -> Error {
        Error::new(WRONG_TYPE, format!("{} has to be of type {kind}", self.name))
    }

    fn bad(self, rule: &str) -> Error {
        Error::new(BAD_VALUE, format!("Error processing {}: {rule}", self.name))
    }

    fn text(&self) -> Result<&str> {
        self.value.as_str().ok_or_else(|| self.not("string"))
    }

    fn json(self) -> Result<Value> {
        match self.value {
            Value::String(text) if self.is_form => {
                Value::from_json(text.as_bytes()).map_err(|cause| self.bad(cause.message()))
            }
            value => Ok(value.clone()),
        }
    }

    fn flag(self) -> Result<bool> {
        match self.value {
            Value::Bool(flag) => Ok(*flag),
            Value::String(text) => text.to_lowercase().parse().map_err(|_| self.not("boolean")),
            _ => Err(self.not("boolean")),
        }
    }

    fn count(self) -> Result<u64> {
        let number = self.value.as_i64().or_else(|| self.value.as_str()?.parse().ok());
        number
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| self.bad("it must be a whole number, 0 or more"))
    }

    /// None if it is not above zero.
    fn duration(self) -> Result<Option<Duration>> {
        let duration = match self.text()? {
            "" | "0" => SignedDuration::ZERO,
            text => {
                text.parse().map_err(|_| self.bad("write a number and a unit, such as 500ms or 1m30s"))?
            }
        };
        Ok(duration.is_positive().then(|| duration.unsigned_abs()))
    }

    /// One of the words that are `served`. Those that are `lacking` are Couchbase's others.
    fn word(self, served: &'static str, lacking: &'static str) -> Result<&'static str> {
        let (name, text) = (self.name, self.text()?);
        let find = |words: &'static str| words.split(' ').find(|word| word.eq_ignore_ascii_case(text));
        find(served).ok_or_else(|| match find(lacking).filter(|word| !word.is_empty()) {
            Some(word) => Error::new(NOT_IMPLEMENTED, format!("Settee does not support the {name} {word}")),
            None => Error::new(UNKNOWN_VALUE, format!("Unknown {name} value: {text}")),
        })
    }

    fn client_id(self) -> Result<Text> {
        let id = self.text()?;
        if id.contains(['"', '\\']) {
            return Err(Error::new(BAD_CLIENT_ID, "forbidden character (\\ or \") in client_context_id"));
        }
        Ok(id.chars().take(MAX_CLIENT_ID_CHARACTERS).collect())
    }

    fn scope(self) -> Result<Option<Scope>> {
        let (text, bad) = (self.text()?.trim_start_matches(':'), || self.bad("write default:bucket.scope"));
        if text.is_empty() {
            return Ok(None);
        }
        let name = syntax::parse_name(text).map_err(|_| bad())?;
        match (name.namespace.as_deref(), &name.parts[..]) {
            (Some("default"), []) => Ok(None),
            (None | Some("default"), [bucket, scope]) => {
                Ok(Some(Scope { bucket: bucket.to_string(), scope: scope.to_string() }))
            }
            _ => Err(bad()),
        }
    }
}
