//! A location in S3, or in a service like it.

use std::error::Error as _;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    RetryError, StaticCredentialProvider,
};
use parking_lot::Mutex;

use super::runtime::wait;
use super::{Allowed, Children, Entry, Keys, S3Settings, joined};
use crate::lake::{Error, Result};

/// Ranges that are closer than this are fetched in one request.
const MAX_GAP: u64 = 4 << 10;
const MAX_CLIENTS: usize = 64;

/// By the bucket's name and the settings.
type Clients = HashMap<(String, S3Settings), Arc<AmazonS3>>;

/// Kept so that their connections are used again.
static CLIENTS: LazyLock<Mutex<Clients>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
pub(super) struct Bucket {
    pub client: Arc<AmazonS3>,
    pub name: String,
    pub prefix: String,
    pub settings: Arc<S3Settings>,
    pub allowed: Option<Arc<Allowed>>,
}

impl Bucket {
    pub fn new(name: String, prefix: String, settings: &S3Settings) -> Result<Self> {
        let (settings, mut clients) = (settings.checked()?, CLIENTS.lock());
        let key = (name.clone(), settings.clone());
        let client = match clients.get(&key) {
            Some(client) => client.clone(),
            None => {
                Arc::new(client(&name, &settings).map_err(|cause| Error::io(format!("s3://{name}"), cause))?)
            }
        };
        if clients.len() == MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(key, client.clone());
        Ok(Self { client, name, prefix, settings: settings.into(), allowed: None })
    }

    pub fn url_of(&self, path: &str) -> String {
        format!("s3://{}", joined(&self.name, &joined(&self.prefix, path)))
    }

    /// The key of a path, if that may be reached.
    pub fn reach(&self, path: &str) -> Result<Path> {
        let key = joined(&self.prefix, path);
        if self.allowed.as_ref().is_some_and(|allowed| !allowed.has_key(&self.name, &key)) {
            return Err(Error::Refused { url: self.url_of(path) });
        }
        Path::parse(key).map_err(|cause| Error::bad_location(self.url_of(path), cause))
    }

    /// Makes a request about a path, and waits for the answer.
    pub fn request<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        path: &str,
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Result<T> {
        wait(request(self.client.clone(), self.reach(path)?))?.map_err(|error| self.failure(path, &error))
    }

    /// A service's own text may quote the request with its keys, so only its code is passed on.
    pub fn failure(&self, path: &str, error: &object_store::Error) -> Error {
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        let answer = causes().find_map(|cause| cause.downcast_ref::<RetryError>());
        let code = answer.and_then(|answer| Some(answer.body()?.split_once("<Code>")?.1.split_once('<')?.0));
        let code =
            code.filter(|code| code.len() < 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let (url, service) = (self.url_of(path), self.settings.endpoint.as_deref().unwrap_or("Amazon S3"));
        let mut reason = match (error, answer.and_then(RetryError::status)) {
            _ if code == Some("NoSuchBucket") => format!("{service} has no bucket {}", self.name),
            (object_store::Error::NotFound { .. }, _) => return Error::NotFound { url },
            (object_store::Error::Precondition { .. }, _) => return Error::Changed { url },
            (_, Some(status)) => {
                let hint = match (status.as_u16(), &self.settings.keys) {
                    (401 | 403, None) => "; no keys are set: see AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                    (401 | 403, Some(_)) => "; check the keys, and what they may do",
                    _ => "",
                };
                format!(
                    "{service} answered {status}{}{hint}",
                    code.map(|code| format!(" ({code})")).unwrap_or_default()
                )
            }
            _ => format!("a request to {service} failed: {}", causes().last().unwrap_or(error)),
        };
        for key in self.settings.keys.iter().flat_map(Keys::texts).filter(|key| key.len() >= 8) {
            reason = reason.replace(key, "(hidden)");
        }
        Error::Io { url, reason }
    }

    fn within(&self, key: &Path) -> String {
        key.as_ref().strip_prefix(&self.prefix).unwrap_or(key.as_ref()).trim_start_matches('/').to_owned()
    }

    fn entry(&self, object: &ObjectMeta) -> Entry {
        Entry { path: self.within(&object.location), size: object.size, version: version(object) }
    }

    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let objects: Vec<_> = self.request(folder, |client, key| client.list(Some(&key)).try_collect())?;
        Ok(self.files(folder, &objects))
    }

    pub fn children(&self, folder: &str) -> Result<Children> {
        let found =
            self.request(folder, |client, key| async move { client.list_with_delimiter(Some(&key)).await })?;
        let folders = found.common_prefixes.iter().map(|key| self.within(key)).collect();
        Ok(Children { folders, files: self.files(folder, &found.objects) })
    }

    pub fn files_starting(&self, start: &str) -> Result<Vec<Entry>> {
        let objects = self.request(start, |client, key| async move {
            let (mut objects, mut page_token) = (Vec::new(), None);
            loop {
                let options =
                    PaginatedListOptions { delimiter: Some("/".into()), page_token, ..Default::default() };
                let page = client.list_paginated(Some(key.as_ref()), options).await?;
                objects.extend(page.result.objects);
                page_token = page.page_token;
                if page_token.is_none() {
                    return Ok(objects);
                }
            }
        })?;
        Ok(objects.iter().map(|object| self.entry(object)).collect())
    }

    /// Some tools mark a folder with an empty object of its name.
    fn files(&self, folder: &str, objects: &[ObjectMeta]) -> Vec<Entry> {
        objects.iter().map(|object| self.entry(object)).filter(|entry| entry.path != folder).collect()
    }

    pub fn head(&self, path: &str) -> Result<Option<Entry>> {
        match self.request(path, |client, key| async move { client.head(&key).await }) {
            Err(Error::NotFound { .. }) => Ok(None),
            object => Ok(Some(self.entry(&object?))),
        }
    }

    pub fn get(&self, path: &str) -> Result<Bytes> {
        self.request(path, |client, key| async move { client.get(&key).await?.bytes().await })
    }

    pub fn get_ranges(&self, entry: &Entry, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (ranges, Entry { size, version: wanted, .. }) = (ranges.to_vec(), entry.clone());
        self.request(&entry.path, |client, key| async move {
            let fetch = async |range: Range<u64>| {
                let tag = (!wanted.is_empty()).then(|| format!("\"{wanted}\""));
                let answer = client
                    .get_opts(&key, GetOptions::new().with_range(Some(range)).with_if_match(tag))
                    .await?;
                // Not every service heeds the condition.
                if answer.meta.size != size || !wanted.is_empty() && version(&answer.meta) != wanted {
                    return Err(object_store::Error::Precondition {
                        path: key.to_string(),
                        source: "changed".into(),
                    });
                }
                answer.bytes().await
            };
            object_store::coalesce_ranges(&ranges, &fetch, MAX_GAP).await
        })
    }

    /// False if there is an object of that name, and it may not be replaced.
    pub fn put(&self, path: &str, bytes: Bytes, may_replace: bool) -> Result<bool> {
        let mode = if may_replace { PutMode::Overwrite } else { PutMode::Create };
        self.request(path, |client, key| async move {
            match client.put_opts(&key, bytes.into(), mode.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) if !may_replace => Ok(false),
                put => put.map(|_| true),
            }
        })
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        match self.request(path, |client, key| async move { client.delete(&key).await }) {
            Err(Error::NotFound { .. }) => Ok(()),
            deleted => deleted,
        }
    }
}

fn version(object: &ObjectMeta) -> String {
    object.e_tag.as_deref().unwrap_or_default().trim_matches('"').to_owned()
}

fn client(bucket: &str, settings: &S3Settings) -> object_store::Result<AmazonS3> {
    let is_plain = settings.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    // A slow link may take any time over a part, so the limit is far above what a stall needs.
    let options = ClientOptions::new()
        .with_allow_http(is_plain)
        .with_no_system_certificates(is_plain)
        .with_connect_timeout(Duration::from_secs(10))
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(300));
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    // Given no provider at all, the builder would ask a metadata service for keys.
    let Keys { id, secret, token } =
        settings.keys.clone().unwrap_or(Keys { id: String::new(), secret: String::new(), token: None });
    let credentials = StaticCredentialProvider::new(AwsCredential { key_id: id, secret_key: secret, token });
    let builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(settings.region.as_deref().unwrap_or("us-east-1"))
        .with_credentials(Arc::new(credentials))
        .with_skip_signature(settings.keys.is_none())
        .with_disable_bulk_delete(true)
        .with_client_options(options)
        .with_retry(RetryConfig { backoff, max_retries: 8, retry_timeout: Duration::from_secs(10) });
    settings.endpoint.iter().fold(builder, AmazonS3Builder::with_endpoint).build()
}
