//! What a client asks before its first item: features, the error map, its bucket, configs and collection ids.

use super::frame::{DATATYPE_JSON, Fields, Request};
use super::reply::Replies;
use super::status::{self, Result, Status, require};
use super::{Bucket, Session, opcode};
use crate::server::access::Login;
use crate::server::topology::{self, DIALLED_HOST};
use crate::{Catalog, DEFAULT_NAME, Keyspace};

const MUTATION_TOKENS: u16 = 0x04;
const JSON: u16 = 0x0b;
const UNORDERED: u16 = 0x0e;
const COLLECTIONS: u16 = 0x12;
/// The features that are always on: no delay, xattrs, extended errors, select bucket, framing extras, durability
/// levels, preserve expiry, virtual xattrs, create as deleted, `$document` macros, replace body with xattr,
/// lookups on replicas and binary xattrs.
const STANDING: [u16; 13] = [0x03, 0x06, 0x07, 0x08, 0x10, 0x11, 0x14, 0x15, 0x17, 0x18, 0x19, 0x1c, 0x21];
const NEWEST_ERROR_MAP: u16 = 2;
/// The name by which a client leaves its bucket.
const NO_BUCKET: &[u8] = b"@no bucket@";

/// The features that change the form of requests or replies.
#[derive(Default)]
pub struct Features {
    pub mutation_tokens: bool,
    pub collections: bool,
    /// Replies may come in any order. They do only where a fault delays one.
    pub unordered: bool,
}

pub fn error_map(request: Request<'_>, replies: &mut Replies) -> Result<()> {
    let version = Fields(request.value).u16()?;
    replies.success(request.header).json(&status::error_map(version.clamp(1, NEWEST_ERROR_MAP)));
    Ok(())
}

impl Session<'_> {
    pub fn hello(&mut self, request: Request<'_>, replies: &mut Replies) -> Result<()> {
        let (asked, odd) = request.value.as_chunks();
        require(odd.is_empty(), "features are two bytes each")?;
        let mut agreed = Vec::new();
        for feature in asked.iter().copied().map(u16::from_be_bytes) {
            let is_served = STANDING.contains(&feature)
                || [MUTATION_TOKENS, JSON, UNORDERED, COLLECTIONS].contains(&feature);
            if is_served && !agreed.contains(&feature) {
                agreed.push(feature);
            }
        }
        self.features = Features {
            mutation_tokens: agreed.contains(&MUTATION_TOKENS),
            collections: agreed.contains(&COLLECTIONS),
            unordered: agreed.contains(&UNORDERED),
        };
        replies.json = if agreed.contains(&JSON) { DATATYPE_JSON } else { 0 };
        agreed
            .iter()
            .fold(replies.success(request.header), |reply, feature| reply.value(&feature.to_be_bytes()));
        Ok(())
    }

    pub fn select_bucket(
        &mut self,
        request: Request<'_>,
        catalog: &Catalog,
        replies: &mut Replies,
    ) -> Result<()> {
        let login = self.logged_in()?;
        self.bucket = match Bucket::find(catalog, &String::from_utf8_lossy(request.key)) {
            Some(bucket) if login.may_open(&bucket.name) => Some(bucket),
            _ if request.key == NO_BUCKET => None,
            _ => {
                return Err(
                    Status::NoAccess.because("there is no such bucket, or the user has no role on it")
                );
            }
        };
        replies.success(request.header);
        Ok(())
    }

    pub fn config(&self, request: Request<'_>, catalog: &Catalog, replies: &mut Replies) -> Result<()> {
        self.logged_in()?;
        let topology = &self.shared.topology;
        let config = match &self.bucket {
            Some(_) => topology.bucket_config(catalog, &self.in_open_bucket()?.name, DIALLED_HOST),
            None => Some(topology.cluster_config(catalog, DIALLED_HOST)),
        };
        replies.success(request.header).json(&config.ok_or_else(no_bucket)?);
        Ok(())
    }

    pub fn manifest(&self, request: Request<'_>, catalog: &Catalog, replies: &mut Replies) -> Result<()> {
        let manifest = topology::manifest(catalog, &self.in_open_bucket()?.name);
        replies.success(request.header).json(&manifest.ok_or_else(no_bucket)?);
        Ok(())
    }

    /// Finds the id of `scope.collection` or of `scope`, where an empty name is the default one.
    pub fn id_of(&self, request: Request<'_>, catalog: &Catalog, replies: &mut Replies) -> Result<()> {
        let bucket = &self.in_open_bucket()?.name;
        // Older clients send it as the key.
        let path = String::from_utf8_lossy(if request.key.is_empty() { request.value } else { request.key });
        let mut names = path.splitn(2, '.').map(|name| if name.is_empty() { DEFAULT_NAME } else { name });
        let (scope, collection) = (names.next().unwrap_or(DEFAULT_NAME), names.next());
        let wants_scope = request.header.opcode() == opcode::GET_SCOPE_ID;
        require(wants_scope || collection.is_some(), "a collection is named as scope.collection")?;
        if !catalog.buckets().get(bucket).is_some_and(|info| info.scopes.contains(scope)) {
            return Err(Status::UnknownScope.because(format!("there is no scope {bucket}.{scope:.251}")));
        }
        let uid = match collection.filter(|_| !wants_scope) {
            Some(collection) => {
                let name =
                    Keyspace { bucket: bucket.clone(), scope: scope.into(), collection: collection.into() };
                topology::collection_uid(catalog.find(&name)?)
            }
            None => topology::scope_uid(scope),
        };
        replies.success(request.header).extras(&catalog.revision().to_be_bytes()).extras(&uid.to_be_bytes());
        Ok(())
    }

    #[inline]
    pub fn in_bucket(&self) -> Result<(&Login, &Bucket)> {
        Ok((self.logged_in()?, self.bucket.as_ref().ok_or_else(no_bucket)?))
    }

    /// The selected bucket, if the user still has a role on it.
    fn in_open_bucket(&self) -> Result<&Bucket> {
        let (login, bucket) = self.in_bucket()?;
        let refusal = || Status::NoAccess.because("the user has no role on the bucket");
        login.may_open(&bucket.name).then_some(bucket).ok_or_else(refusal)
    }

    #[inline]
    fn logged_in(&self) -> Result<&Login> {
        self.login.as_ref().ok_or_else(|| Status::NoAccess.because("log in first"))
    }
}

fn no_bucket() -> status::Refusal {
    Status::NoBucket.because("select a bucket first")
}
