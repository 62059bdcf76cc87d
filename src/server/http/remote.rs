//! A stream of bytes between a full administrator's `settee` command and the server, over an upgraded HTTP
//! connection. Each side gets one end of a pair of Unix sockets; what they say over it is not this module's affair.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;

use super::connection::runtime;
use super::{Call, Refusal, Result};
use crate::server::access::{Login, Permission, Resource};
use crate::server::{Endpoint, Service, tls};

const PATH: &str = "/settee/command";
const PROTOCOL: &str = "settee";
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
/// How soon a command ends once its user is no longer an administrator.
const RECHECK: Duration = Duration::from_millis(100);
const MAX_REFUSAL_BYTES: usize = 64 << 10;

/// Serves one command over a stream, and returns when that has ended.
pub type CommandHandler = Arc<dyn Fn(&UnixStream) + Send + Sync>;

pub(super) fn routes() -> Router {
    Router::new().route(PATH, get(accept))
}

async fn accept(call: Call, mut request: Request) -> Result<impl IntoResponse> {
    call.require(Permission::Administer, Resource::Store)?;
    let Some(handler) = call.shared.config.commands.clone() else {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "This server runs no commands"));
    };
    if request.headers().get(header::UPGRADE).is_none_or(|protocol| protocol != PROTOCOL) {
        return Err(Refusal::new(StatusCode::UPGRADE_REQUIRED, "This path is for `settee --server URL`"));
    }
    let (upgrade, login) = (hyper::upgrade::on(&mut request), call.login.clone());
    *call.sequel.lock() = Some(Box::new(move |runtime| serve(runtime, upgrade, &login, &handler)));
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "upgrade"), (header::UPGRADE, PROTOCOL)]))
}

fn serve(runtime: &Runtime, upgrade: OnUpgrade, login: &Login, handler: &CommandHandler) -> io::Result<()> {
    let (near, far) = UnixStream::pair()?;
    thread::scope(|scope| {
        thread::Builder::new().name("settee-command".into()).spawn_scoped(scope, move || {
            handler(&far);
            far.shutdown(Shutdown::Both)
        })?;
        runtime.block_on(async move {
            let connection = upgrade.await.map_err(io::Error::other)?;
            let revoked = async {
                while login.may(Permission::Administer, Resource::Store) {
                    tokio::time::sleep(RECHECK).await;
                }
            };
            tokio::select! {
                () = revoked => Ok(()),
                ended = relay(connection, near) => ended,
            }
        })
    })
}

/// Copies both ways until the other machine has closed its side, or has had a moment to.
async fn relay(connection: Upgraded, local: UnixStream) -> io::Result<()> {
    local.set_nonblocking(true)?;
    let (mut from_local, mut to_local) = tokio::net::UnixStream::from_std(local)?.into_split();
    let (mut from_peer, mut to_peer) = tokio::io::split(TokioIo::new(connection));
    let inward = async {
        let copied = tokio::io::copy(&mut from_peer, &mut to_local).await;
        // Closing a socket with unread bytes resets it, and the peer might lose the last that it was sent.
        tokio::io::copy(&mut from_peer, &mut tokio::io::sink()).await.and(copied).map(drop)
    };
    let outward = async {
        // Whatever fails, what the peer has sent is still to be delivered.
        let _ = tokio::io::copy(&mut from_local, &mut to_peer).await;
        let _ = to_peer.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        ended = inward => ended,
        never = outward => never,
    }
}

/// The management port of a served store.
#[derive(Clone, Debug)]
pub struct ServerUrl {
    authority: Authority,
    endpoint: Endpoint,
}

impl FromStr for ServerUrl {
    type Err = &'static str;

    /// Reads `[http[s]://]HOST[:PORT]`, or a connection string without a port.
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        const FORM: &str =
            "write http://HOST:PORT or https://HOST:PORT, with the management port (usually 8091)";
        let uri: Uri = text.parse().map_err(|_| FORM)?;
        let authority = uri.authority().filter(|_| matches!(uri.path(), "" | "/")).ok_or(FORM)?.clone();
        if authority.as_str().contains('@') {
            return Err("give the login with --user and --password");
        }
        let tls = match (uri.scheme_str(), authority.port_u16()) {
            (_, None) if authority.as_str() != authority.host() => return Err(FORM),
            (None | Some("http"), _) | (Some("couchbase"), None) => false,
            (Some("https"), _) | (Some("couchbases"), None) => true,
            _ => return Err(FORM),
        };
        Ok(Self { authority, endpoint: Endpoint { service: Service::Mgmt, tls } })
    }
}

impl ServerUrl {
    fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(self.endpoint.standard_port())
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.endpoint.tls { "https" } else { "http" };
        write!(f, "{scheme}://{}:{}", self.authority.host(), self.port())
    }
}

/// A served store, and how to log in to it.
#[derive(Clone)]
pub struct Remote {
    /// Where it is.
    pub url: ServerUrl,
    /// The name of a full administrator.
    pub user: String,
    /// That user's password.
    pub password: String,
    /// A PEM file of the certificates to trust, which `https` needs.
    pub certificates: Option<PathBuf>,
}

impl Remote {
    /// A stream whose other end the server gives to its [`CommandHandler`].
    pub fn connect(&self) -> io::Result<UnixStream> {
        let runtime = runtime()?;
        let connection =
            runtime.block_on(async { tokio::time::timeout(TIME_TO_CONNECT, self.dial()).await })??;
        let (near, far) = UnixStream::pair()?;
        runtime.spawn(relay(connection, far));
        Ok(near)
    }

    async fn dial(&self) -> io::Result<Upgraded> {
        let host = self.url.authority.host().trim_matches(['[', ']']);
        let stream = tokio::net::TcpStream::connect((host, self.url.port())).await?;
        stream.set_nodelay(true)?;
        if !self.url.endpoint.tls {
            return self.upgrade(stream).await;
        }
        let trusted =
            self.certificates.as_ref().ok_or_else(|| io::Error::other("https needs --cacert FILE"))?;
        let connector = TlsConnector::from(Arc::new(tls::client_config(trusted).map_err(io::Error::other)?));
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        self.upgrade(connector.connect(name, stream).await?).await
    }

    async fn upgrade(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> io::Result<Upgraded> {
        let not_http =
            |cause| io::Error::other(format!("it is not a Settee server's management port ({cause})"));
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(not_http)?;
        tokio::spawn(connection.with_upgrades());
        let login = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));
        let request = Request::get(PATH)
            .header(header::HOST, self.url.authority.as_str())
            .header(header::AUTHORIZATION, format!("Basic {login}"))
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, PROTOCOL)
            .body(Body::empty());
        let response = sender.send_request(request.map_err(io::Error::other)?).await.map_err(not_http)?;
        let status = response.status();
        if status == StatusCode::SWITCHING_PROTOCOLS {
            return hyper::upgrade::on(response).await.map_err(not_http);
        }
        let body = axum::body::to_bytes(Body::new(response.into_body()), MAX_REFUSAL_BYTES).await;
        let refusal: serde_json::Value =
            serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        Err(io::Error::other(
            refusal["errors"]["_"].as_str().map_or_else(|| status.to_string(), str::to_owned),
        ))
    }
}
