//! One client's connection, and the bounds on what it may send.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_rustls::TlsAcceptor;

use super::call::Visit;
use super::task::{self, Task};
use super::{Refusal, Result, guard, influx, ingest, router};
use crate::server::{Connection, Service, Shared, console};

/// The buffer grows by doubling, so a head of up to twice this may pass.
const MAX_HEAD_BYTES: usize = 32 << 10;
/// The largest body from a client that has not logged in, of a management request, and of a query.
const MAX_STRANGER_BODY_BYTES: usize = 16 << 10;
const MAX_FORM_BYTES: usize = 1 << 20;
const MAX_QUERY_BYTES: usize = 64 << 20;
/// Bodies that are larger than a form share this many bytes, from before they are read until they are answered.
static LARGE_BODIES: Semaphore = Semaphore::const_new(2 * MAX_QUERY_BYTES);
/// The time for a request's head, including the wait for it, and then again for its body.
const TIME_TO_SEND: Duration = Duration::from_secs(30);
/// How long a client may take none of its reply.
#[cfg(target_os = "linux")]
const TIME_TO_RECEIVE: Duration = Duration::from_secs(60);

/// What a connection's thread does once it has switched to another protocol.
pub type Sequel = Box<dyn FnOnce(&Runtime) -> io::Result<()> + Send>;

/// Its one thread only waits for sockets and timers. It starts with the first connection.
pub fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    let _starting = STARTING.lock();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime =
        Builder::new_multi_thread().worker_threads(1).thread_name("settee-io").enable_all().build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

/// Answers a connection's requests, on this thread, until either side ends it.
pub fn converse(shared: &Arc<Shared>, connection: &Connection) -> io::Result<()> {
    let (runtime, stream) = (runtime()?, connection.stream().try_clone()?);
    stream.set_nonblocking(true)?;
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(TIME_TO_RECEIVE))?;
    let client = Client { shared, connection, sequel: Arc::default(), task: Arc::default() };
    task::drive(runtime, connection, &client.task, async {
        let stream = tokio::net::TcpStream::from_std(stream)?;
        match shared.tls.as_ref().filter(|_| connection.endpoint.tls) {
            Some(tls) => client.serve(TlsAcceptor::from(tls.config.clone()).accept(stream).await?).await,
            None => client.serve(stream).await,
        }
    })?;
    let Some(sequel) = client.sequel.lock().take() else { return Ok(()) };
    // A command's output may wait in a pager.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(connection.stream()).set_tcp_user_timeout(None)?;
    sequel(runtime)
}

struct Client<'a> {
    shared: &'a Arc<Shared>,
    connection: &'a Connection,
    sequel: Arc<Mutex<Option<Sequel>>>,
    task: Arc<Mutex<Option<Task>>>,
}

impl Client<'_> {
    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<()> {
        let answer = |request| async {
            let response = self.answer(request).await.unwrap_or_else(closing);
            let mut response = Refusal::word_for(self.connection.endpoint.service, response);
            response
                .headers_mut()
                .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            self.shared.responses.count(response.status());
            Ok::<_, Infallible>(response)
        };
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(TIME_TO_SEND)
            .max_buf_size(MAX_HEAD_BYTES)
            // A client may end its half once it has asked, and so does a server that is stopping.
            .half_close(true)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service_fn(answer))
            .with_upgrades()
            .await
            .map_err(io::Error::other)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response> {
        let Self { shared, connection, .. } = *self;
        let (mut head, body) = request.into_parts();
        let endpoint = connection.endpoint;
        let host = guard::admit(shared, endpoint, &head)?;
        let login = guard::log_in(shared, &head).or_else(|| console::resume(shared, endpoint, &head));
        let login = login.or_else(|| influx::log_in(shared, &head));
        let takes_readings = endpoint.service == Service::Mgmt && ingest::takes_readings(head.uri.path());
        let limit = match (&login, endpoint.service) {
            (None, _) if takes_readings => return influx::ask_for_login(head.uri.path()).map(closing),
            (Some(_), _) if takes_readings => ingest::MAX_BODY_BYTES,
            (None, _) => MAX_STRANGER_BODY_BYTES,
            (Some(_), Service::Query | Service::Analytics) => MAX_QUERY_BYTES,
            (Some(_), Service::Mgmt) if console::carries_item(&head) => crate::limits::MAX_VALUE_BYTES,
            (Some(_), _) => MAX_FORM_BYTES,
        };
        let is_known = login.as_ref().inspect(|_| connection.trust()).is_some();
        let (body, room) = receive(Body::new(body), limit).await?;
        let (sequel, task) = (self.sequel.clone(), self.task.clone());
        head.extensions.insert(Visit {
            shared: shared.clone(),
            endpoint,
            host,
            login,
            sequel,
            task,
            _room: room.map(Arc::new),
        });
        let routes = TowerToHyperService::new(router(endpoint.service).clone());
        let Ok(response) = routes.call(Request::from_parts(head, body)).await;
        // A stranger's connection is soon ended anyway, and had better not be in use then.
        Ok(if is_known { response } else { closing(response) })
    }
}

fn closing(response: impl IntoResponse) -> Response {
    ([(header::CONNECTION, "close")], response).into_response()
}

async fn receive(body: Body, limit: usize) -> Result<(Body, Option<SemaphorePermit<'static>>)> {
    let too_large = || {
        let message = format!("The request's body is not whole, or is over the limit of {limit} bytes");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let most = body.size_hint().exact().map_or(limit, |bytes| bytes as usize);
    let mut room = None;
    if most > MAX_FORM_BYTES {
        let waited = tokio::time::timeout(TIME_TO_SEND, LARGE_BODIES.acquire_many(most as u32)).await;
        room = Some(waited.ok().and_then(|room| room.ok()).ok_or_else(|| {
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "Too many large requests are under way; try again")
        })?);
    }
    let too_slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "The request's body came too slowly");
    let bytes =
        tokio::time::timeout(TIME_TO_SEND, axum::body::to_bytes(body, limit)).await.map_err(too_slow)?;
    let bytes = bytes.map_err(|_| too_large())?;
    let room = room.filter(|_| bytes.len() > MAX_FORM_BYTES).and_then(|mut room| room.split(bytes.len()));
    Ok((bytes.into(), room))
}
