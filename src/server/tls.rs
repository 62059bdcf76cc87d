//! The certificate that the TLS ports present.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::Config;

/// The folder in a store that holds its certificate authority.
const FOLDER: &str = "tls";

/// Where a server's certificate comes from.
#[derive(Clone, Debug)]
pub enum Certificate {
    /// Issued at each start, for the server's names, by an authority that is made once in the store's folder.
    Generated,
    /// Read from PEM files.
    Given {
        /// The server's certificate, then any intermediate ones.
        chain: PathBuf,
        /// Its private key.
        key: PathBuf,
    },
}

/// A certificate or key cannot be read, made or used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for TLS: {cause}", path.display())]
pub struct TlsError {
    path: PathBuf,
    cause: Cause,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

fn about<T>(path: &Path, work: impl FnOnce() -> Result<T, Cause>) -> Result<T, TlsError> {
    work().map_err(|cause| TlsError { path: path.into(), cause })
}

/// A server's side of TLS.
pub(crate) struct Tls {
    pub config: Arc<ServerConfig>,
    /// The file of public certificates that a client can verify the server with.
    pub certificate: PathBuf,
    /// The last certificate in that file, as PEM.
    pub root_pem: String,
}

impl Tls {
    pub fn new(certificate: &Certificate, store_dir: &Path, server: &Config) -> Result<Self, TlsError> {
        let (certificate, chain, key) = match certificate {
            Certificate::Given { chain, key } => {
                let key = about(key, || Ok(PrivateKeyDer::from_pem_file(key)?))?;
                (chain.clone(), read_certificates(chain)?, key)
            }
            Certificate::Generated => {
                let folder = store_dir.join(FOLDER);
                let (leaf, key) = about(&folder, || issue(&authority(&folder)?, server))?;
                (folder.join("ca.pem"), vec![leaf], key)
            }
        };
        let config = about(&certificate, || {
            Ok(ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(chain, key)?)
        })?;
        // Encoded again, because a given file may hold the private key too.
        let root =
            read_certificates(&certificate)?.pop().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec()));
        let root_pem = root.as_ref().map(pem::encode).unwrap_or_default();
        Ok(Self { config: config.into(), certificate, root_pem })
    }
}

/// A client's side of TLS, which trusts the certificates in a PEM file.
pub(super) fn client_config(trusted: &Path) -> Result<ClientConfig, TlsError> {
    let certificates = read_certificates(trusted)?;
    about(trusted, || {
        let mut roots = RootCertStore::empty();
        certificates.into_iter().try_for_each(|certificate| roots.add(certificate))?;
        Ok(ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    })
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is small and needs only a C compiler"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    about(path, || {
        let certificates: Vec<_> = CertificateDer::pem_file_iter(path)?.collect::<Result<_, _>>()?;
        if certificates.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(certificates) }
    })
}

/// Reads the store's authority, or makes it.
fn authority(folder: &Path) -> Result<Issuer<'static, KeyPair>, Cause> {
    let (key_file, certificate_file) = (folder.join("ca.key"), folder.join("ca.pem"));
    let is_new = !key_file.try_exists()?;
    let key = if is_new { KeyPair::generate()? } else { KeyPair::from_pem(&fs::read_to_string(&key_file)?)? };
    let mut params = CertificateParams::default();
    // A client that trusts several stores tells their authorities apart by name.
    let id = xxhash_rust::xxh3::xxh3_64(key.public_key_raw());
    params.distinguished_name.push(DnType::CommonName, format!("Settee authority {id:016x}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    if is_new || !certificate_file.try_exists()? {
        fs::create_dir_all(folder)?;
        // The key comes last: until it is there, the next start makes both again.
        let mut certificate = fs::File::create(&certificate_file)?;
        certificate.write_all(params.self_signed(&key)?.pem().as_bytes())?;
        certificate.sync_all()?;
        // A temporary file is readable only by its owner from the start.
        let mut private = tempfile::NamedTempFile::new_in(folder)?;
        private.write_all(key.serialize_pem().as_bytes())?;
        private.as_file().sync_all()?;
        private.persist(&key_file)?;
    }
    Ok(Issuer::new(params, key))
}

/// A certificate for the loopback names and for those that the server was given. Its key is never stored.
fn issue(
    authority: &Issuer<'_, KeyPair>,
    server: &Config,
) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), Cause> {
    let mut names = Vec::from(["localhost", "127.0.0.1", "::1"].map(String::from));
    names.extend(server.advertise.host.clone());
    names.extend(Some(server.listen).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string()));
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, "Settee");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, authority)?.into(), key.into()))
}
