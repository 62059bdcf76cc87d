//! Drives the server that `tests/sdk/run` has started. This SDK has no scans or transactions.

use std::time::Duration;

use couchbase::authenticator::PasswordAuthenticator;
use couchbase::cluster::Cluster;
use couchbase::error::ErrorKind;
use couchbase::management::collections::collection_settings::CreateCollectionSettings;
use couchbase::management::users::user::{Role, User};
use couchbase::options::cluster_options::{ClusterOptions, TlsOptions};
use couchbase::options::kv_options::ReplaceOptions;
use couchbase::options::query_options::QueryOptions;
use couchbase::search::queries::{Query, TermQuery};
use couchbase::search::request::SearchRequest;
use couchbase::subdoc::lookup_in_specs::LookupInSpec;
use couchbase::subdoc::mutate_in_specs::MutateInSpec;
use futures::TryStreamExt;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::time::timeout;

/// This SDK has no timeouts of its own.
const PATIENCE: Duration = Duration::from_secs(20);

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn ready() -> Outcome<Value> {
    Ok(serde_json::from_str(&std::env::var("SETTEE_READY")?)?)
}

fn login(user: &str, password: &str) -> ClusterOptions {
    ClusterOptions::new(PasswordAuthenticator::new(user, password).into())
}

fn admin() -> ClusterOptions {
    login("Administrator", "password")
}

async fn connect(options: ClusterOptions) -> Outcome<Cluster> {
    Ok(Cluster::connect(format!("couchbase://127.0.0.1:{}", ready()?["kv"]), options).await?)
}

#[tokio::test]
async fn items_and_paths_in_a_new_collection() -> Outcome {
    let cluster = connect(admin()).await?;
    let bucket = cluster.bucket("default");
    timeout(PATIENCE, bucket.wait_until_ready(None)).await??;
    bucket.collections().create_scope("rust", None).await?;
    bucket.collections().create_collection("rust", "c", CreateCollectionSettings::new(), None).await?;
    let items = bucket.scope("rust").collection("c");

    let first = items.insert("k", json!({"all": [1]}), None).await?;
    items.mutate_in("k", &[MutateInSpec::array_append("all", &[2, 3], None)?], None).await?;
    let stale = items.replace("k", json!({}), ReplaceOptions::new().cas(first.cas())).await;
    assert_eq!(stale.unwrap_err().kind(), &ErrorKind::CasMismatch);
    let found = items.lookup_in("k", &[LookupInSpec::count("all", None)], None).await?;
    assert_eq!(found.content_as::<u32>(0)?, 3);
    items.remove("k", None).await?;
    assert!(!items.exists("k", None).await?.exists());
    Ok(())
}

#[tokio::test]
async fn a_query_is_prepared_once_and_keeps_all_64_bits() -> Outcome {
    let cluster = connect(admin()).await?;
    let cas = cluster.bucket("default").default_collection().upsert("asked", 1, None).await?.cas();
    for _ in 0..2 {
        let options = QueryOptions::new().ad_hoc(false).add_positional_parameter(cas)?;
        let statement = "SELECT RAW META().id FROM default WHERE META().cas = $1";
        let mut found = timeout(PATIENCE, cluster.query(statement, options)).await??;
        assert_eq!(found.rows::<String>().try_collect::<Vec<_>>().await?, ["asked"]);
    }
    let unparsed = timeout(PATIENCE, cluster.query("SELEC 1", None)).await?;
    assert_eq!(unparsed.err().ok_or("it ran")?.kind(), &ErrorKind::ParsingFailure);
    Ok(())
}

#[tokio::test]
async fn a_reader_cannot_write() -> Outcome {
    let cluster = connect(admin()).await?;
    let roles = vec![Role::new("data_reader").bucket("default")];
    cluster.users().upsert_user(User::new("cy", "Cy", roles).password("secret"), None).await?;
    cluster.bucket("default").default_collection().upsert("for-cy", 1, None).await?;

    let reader = connect(login("cy", "secret")).await?;
    let items = reader.bucket("default").default_collection();
    assert!(items.upsert("for-cy", 2, None).await.is_err());
    assert_eq!(items.get("for-cy", None).await?.content_as::<u32>()?, 1);
    Ok(())
}

#[tokio::test]
async fn tls_with_the_generated_certificate() -> Outcome {
    let ready = ready()?;
    let authority = CertificateDer::from_pem_file(ready["tls"]["certificate"].as_str().ok_or("no TLS")?)?;
    let options = admin().tls_options(TlsOptions::new().add_ca_certificate(authority));
    let cluster = Cluster::connect(format!("couchbases://127.0.0.1:{}", ready["tls"]["kv"]), options).await?;
    let items = cluster.bucket("default").default_collection();
    items.upsert("rust-tls", "secret", None).await?;
    assert_eq!(items.get("rust-tls", None).await?.content_as::<String>()?, "secret");
    assert_eq!(cluster.buckets().get_bucket("default", None).await?.name, "default");
    Ok(())
}

#[tokio::test]
async fn search_is_an_error_and_no_wait() -> Outcome {
    let cluster = connect(admin()).await?;
    let scope = cluster.bucket("default").scope("_default");
    let request = SearchRequest::with_search_query(Query::Term(TermQuery::new("word")));
    assert!(timeout(PATIENCE, scope.search("index", request, None)).await?.is_err());
    assert!(timeout(PATIENCE, scope.search_indexes().get_all_indexes(None)).await?.is_err());
    Ok(())
}
