//! Buckets, scopes and collections.

use settee_storage::{BucketSettings, CollectionSettings, Error as StoreError, Keyspace, MaxTtl};

use super::options::Options;
use super::{check_namespace, external, scoped};
use crate::context::Context;
use crate::syntax::{Container, Expr, Name, Verb};
use crate::{Error, Privilege, Result, Value, code};

/// The most buckets that a statement or the REST API lets a store have, as in Couchbase.
pub const MAX_BUCKETS: usize = 30;
const LONGEST_TTL: i64 = i32::MAX as i64;

/// `maxTTL`, those that only the REST API sets, and Couchbase's that mean nothing to one node with one engine.
const BUCKET_OPTIONS: &str = "maxTTL ramQuota ramQuotaMB bucketType storageBackend evictionPolicy replicaNumber \
    replicaIndex threadsNumber rank compressionMode conflictResolutionType flushEnabled durabilityMinLevel \
    durabilityImpossibleFallback numVBuckets purgeInterval autoCompactionDefined historyRetentionCollectionDefault \
    historyRetentionBytes historyRetentionSeconds";

pub(super) fn change(
    context: &Context,
    kind: Container,
    verb: Verb,
    name: &Name,
    lenient: bool,
    with: Option<&Expr>,
) -> Result<()> {
    check_namespace(name)?;
    let changed = match kind {
        Container::Bucket => bucket(context, verb, name, with)?,
        Container::Scope => scope(context, verb, name)?,
        Container::Collection => collection(context, verb, name, with)?,
    };
    let Err(error) = changed else { return Ok(()) };
    let failure = match (kind, verb) {
        (Container::Bucket, _) => code::INTERNAL,
        (Container::Scope, Verb::Drop) => 12026,
        (Container::Scope, _) => 12025,
        (Container::Collection, Verb::Drop) => 12028,
        (Container::Collection, _) => 12027,
    };
    // What is missing or already there, if that is the trouble.
    let (about, code, message) = match &error {
        StoreError::BucketExists(name) => (Container::Bucket, 12045, format!("Bucket {name} already exists")),
        StoreError::ScopeExists(name) => {
            (Container::Scope, failure, format!("Scope with name {name} already exists"))
        }
        StoreError::CollectionExists(name) => {
            (Container::Collection, failure, format!("Collection with name {name} already exists"))
        }
        StoreError::BucketNotFound(name) => {
            (Container::Bucket, code::NO_KEYSPACE, format!("Keyspace not found: there is no bucket {name}"))
        }
        StoreError::ScopeNotFound(name) => {
            (Container::Scope, code::NO_SCOPE, format!("Scope not found: default:{name}"))
        }
        StoreError::CollectionNotFound(name) => {
            (Container::Collection, code::NO_KEYSPACE, format!("Keyspace not found: default:{name}"))
        }
        _ => return Err(Error::new(failure, error.to_string())),
    };
    let is_absent = matches!(code, code::NO_KEYSPACE | code::NO_SCOPE);
    match verb {
        Verb::Create if lenient && about == kind && !is_absent => Ok(()),
        Verb::Drop if lenient && is_absent => Ok(()),
        _ => Err(Error::new(code, message).at(name.place)),
    }
}

/// The outer error is the statement's, and the inner one the store's.
type Attempt = Result<settee_storage::Result<()>>;

fn bucket(context: &Context, verb: Verb, name: &Name, with: Option<&Expr>) -> Attempt {
    let [bucket] = &name.parts[..] else { return Err(misnamed(name, "a bucket's name has one part")) };
    let path: &[&str] = if verb == Verb::Alter { &[bucket] } else { &[] };
    context.authorize(Privilege::ManageBuckets, path)?;
    let options = Options::read(context, with, &BUCKET_OPTIONS.split(' ').collect::<Vec<_>>())?;
    let settings =
        options.integer("maxTTL", 0..=LONGEST_TTL)?.map(|ttl| BucketSettings { max_ttl: ttl as u32 });
    for option in ["flushEnabled", "durabilityMinLevel"] {
        let wanted = format!("set with POST /pools/default/buckets/{bucket}");
        options.get(option, &wanted, |value| {
            let is_default =
                matches!(value, Value::Bool(false) | Value::Int(0)) || value.as_str() == Some("none");
            (verb == Verb::Create && is_default).then_some(())
        })?;
    }
    let store = context.store();
    let catalog = store.catalog();
    if verb == Verb::Create
        && catalog.buckets().len() >= MAX_BUCKETS
        && !catalog.buckets().contains_key(bucket.as_str())
    {
        return Err(Error::new(code::INTERNAL, format!("Cannot create more than {MAX_BUCKETS} buckets")));
    }
    Ok(match verb {
        Verb::Create => store.create_bucket(bucket, settings.unwrap_or_default()),
        Verb::Alter => {
            let present = context.catalog().buckets().get(bucket.as_str()).map(|info| info.settings);
            store.set_bucket(bucket, settings.or(present).unwrap_or_default())
        }
        Verb::Drop => store.drop_bucket(bucket),
    })
}

fn scope(context: &Context, verb: Verb, name: &Name) -> Attempt {
    let (bucket, scope) = match (&name.parts[..], &context.request.scope) {
        ([bucket, scope], _) => (bucket.as_str(), scope),
        ([scope], Some(within)) if name.namespace.is_none() => (within.bucket.as_str(), scope),
        _ => return Err(misnamed(name, "a scope's name is bucket.scope")),
    };
    context.authorize(Privilege::ManageCollections, &[bucket])?;
    let store = context.store();
    Ok(if verb == Verb::Drop { store.drop_scope(bucket, scope) } else { store.create_scope(bucket, scope) })
}

fn collection(context: &Context, verb: Verb, name: &Name, with: Option<&Expr>) -> Attempt {
    let (Some(within), own) = scoped(context, name)? else {
        return Err(misnamed(name, "with no query context, a collection's name is bucket.scope.collection"));
    };
    context.authorize(Privilege::ManageCollections, &[&within.bucket, &within.scope])?;
    // The store reads the name back from its last two dots.
    if own.contains('.') || within.scope.contains('.') {
        return Err(misnamed(name, "only a bucket's name may hold a dot"));
    }
    let max_ttl = Options::read(context, with, &["maxTTL"])?.integer("maxTTL", -1..=LONGEST_TTL)?.map(
        |ttl| match ttl {
            -1 => MaxTtl::Unlimited,
            0 => MaxTtl::Inherit,
            seconds => MaxTtl::Seconds(seconds as u32),
        },
    );
    let with_ttl =
        |old: CollectionSettings| CollectionSettings { max_ttl: max_ttl.unwrap_or(old.max_ttl), ..old };
    let keyspace = Keyspace { bucket: within.bucket, scope: within.scope, collection: own.into() };
    // With a stored collection of the same name, DROP COLLECTION could mean either, and one holds data.
    if external::find_name(context, name, &keyspace)? {
        return match verb {
            Verb::Create => Ok(Err(StoreError::CollectionExists(keyspace.to_string()))),
            Verb::Alter => Err(external::only_for_reading(&keyspace)),
            Verb::Drop => external::drop(context, name, false).map(Ok),
        };
    }
    let name = keyspace.to_string();
    let store = context.store();
    Ok(match verb {
        Verb::Create => store.create_collection(&name, with_ttl(CollectionSettings::default())).map(drop),
        Verb::Alter => store
            .collection(&name)
            .and_then(|collection| collection.set(with_ttl(collection.info()?.settings))),
        Verb::Drop => store.drop_collection(&name),
    })
}

fn misnamed(name: &Name, rule: &str) -> Error {
    Error::new(10200, format!("{name} cannot be used: {rule}")).at(name.place)
}
