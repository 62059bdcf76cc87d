//! A statement's reply. A small one goes whole, in one write; a large one in pieces, as fast as the client reads.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::{mpsc, oneshot};

use super::active::GLANCE;
use super::layout::Layout;
use super::{Active, Order, analytics, errors};
use crate::query::{Columns, Error, Outcome, Result, Sink, Text, Value};
use crate::server::Service;
use crate::server::http::Wire;

pub const JSON: [(HeaderName, HeaderValue); 1] =
    [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
const PIECE_BYTES: usize = 64 << 10;
/// How long a client may keep its statement waiting while other statements wait for their turn.
const PATIENCE_IN_A_CROWD: Duration = Duration::from_secs(5);

type Piece = Vec<u8>;

pub struct Reply<'a, 'w> {
    order: &'a Order,
    service: Service,
    active: &'a Active,
    wire: &'a mut Wire<'w>,
    arrived: Instant,
    began: Instant,
    /// Until the reply's head has gone.
    respond: Option<oneshot::Sender<Response>>,
    /// From then on: the way for pieces, and room for the last one.
    stream: Option<(mpsc::Sender<Piece>, mpsc::OwnedPermit<Piece>)>,
    unsent: Vec<u8>,
    layout: Option<Layout>,
    /// The fields that come first in a row, once `results` has been opened.
    names: Option<Vec<Text>>,
    rows: usize,
    row_bytes: usize,
}

impl<'a, 'w> Reply<'a, 'w> {
    pub fn new(
        order: &'a Order,
        service: Service,
        active: &'a Active,
        arrived: Instant,
        respond: oneshot::Sender<Response>,
        wire: &'a mut Wire<'w>,
    ) -> Self {
        let mut unsent = Vec::with_capacity(1 << 10);
        unsent.extend_from_slice(b"{\"requestID\":");
        Value::from(order.request.id.clone()).write_json(&mut unsent);
        let mut reply = Self {
            order,
            service,
            active,
            wire,
            arrived,
            began: Instant::now(),
            respond: Some(respond),
            stream: None,
            unsent,
            layout: order.pretty.then(Layout::default),
            names: None,
            rows: 0,
            row_bytes: 0,
        };
        if let Some(id) = &order.client_id {
            reply.field("clientContextID", &id.clone().into());
        }
        reply
    }

    fn field(&mut self, name: &str, value: &Value) {
        for part in [",\"", name, "\":"] {
            self.unsent.extend_from_slice(part.as_bytes());
        }
        value.write_json(&mut self.unsent);
    }

    fn take_piece(&mut self) -> Piece {
        let piece = std::mem::take(&mut self.unsent);
        self.layout.as_mut().map(|layout| layout.apply(&piece)).unwrap_or(piece)
    }

    fn send_piece(&mut self) -> Result<()> {
        let gone = || errors::stopped("the client has gone");
        if let Some(respond) = self.respond.take() {
            let (pieces, mut receiver) = mpsc::channel::<Piece>(2);
            self.stream = pieces.clone().try_reserve_owned().ok().map(|last| (pieces, last));
            let body = futures_util::stream::poll_fn(move |context| {
                receiver.poll_recv(context).map(|piece| piece.map(Ok::<_, Infallible>))
            });
            respond.send((JSON, Body::from_stream(body)).into_response()).map_err(|_| gone())?;
        }
        let (pieces, since) = (self.stream.as_ref().ok_or_else(gone)?.0.clone(), Instant::now());
        let room = loop {
            match self.wire.wait(GLANCE, pieces.reserve()) {
                Some(room) => break room.map_err(|_| gone())?,
                None if self.wire.has_ended() => return Err(gone()),
                None if since.elapsed() > PATIENCE_IN_A_CROWD && self.active.is_crowded() => {
                    return Err(errors::stopped("the client stopped reading while other statements waited"));
                }
                None => self.order.check(self.arrived)?,
            }
        };
        room.send(self.take_piece());
        self.unsent.reserve(PIECE_BYTES + PIECE_BYTES / 8);
        self.wire.wait(GLANCE, async {}).ok_or_else(gone)
    }

    pub fn finish(mut self, Outcome { mutations, errors, warnings, examined }: Outcome) {
        let statuses = errors.last().map(|error| errors::statuses(error, self.names.is_some()));
        let (status, http_status) = statuses.unwrap_or(("success", StatusCode::OK));
        if errors.is_empty() {
            self.open_results(Columns::default());
        }
        self.unsent.extend(self.names.is_some().then_some(b']'));
        let is_analytics = self.service == Service::Analytics;
        let describe: fn(&Error) -> Value = if is_analytics { analytics::describe } else { errors::describe };
        for (name, list) in [("errors", &errors), ("warnings", &warnings)] {
            if !list.is_empty() {
                self.field(name, &list.iter().map(describe).collect());
            }
        }
        self.field("status", &status.into());
        let time = |time: Duration| Value::from(format!("{time:?}"));
        let ran = time(self.began.elapsed());
        if self.order.metrics {
            let if_any = |count: u64| if count == 0 { Value::Missing } else { count.into() };
            let metrics = [
                ("elapsedTime", time(self.arrived.elapsed())),
                ("executionTime", ran.clone()),
                ("resultCount", self.rows.into()),
                ("resultSize", self.row_bytes.into()),
                ("mutationCount", if_any(mutations)),
                ("errorCount", if_any(errors.len() as u64)),
                ("warningCount", if_any(warnings.len() as u64)),
                ("processedObjects", if is_analytics { examined.into() } else { Value::Missing }),
            ];
            self.field("metrics", &Value::object(metrics));
        }
        if self.order.profile {
            let phases = Value::object([("queued", time(self.began - self.arrived)), ("run", ran)]);
            self.field("profile", &Value::object([("phaseTimes", phases)]));
        }
        self.unsent.extend_from_slice(b"}\n");
        let last = self.take_piece();
        match (self.respond, self.stream) {
            (Some(respond), _) => _ = respond.send((http_status, JSON, last).into_response()),
            (_, Some((_, room))) => _ = room.send(last),
            _ => {}
        }
    }

    fn open_results(&mut self, Columns { names, signature }: Columns) {
        if self.names.is_some() {
            return;
        }
        if self.order.signature {
            self.field("signature", &signature);
        }
        self.unsent.extend_from_slice(b",\"results\":[");
        self.names = Some(if self.order.sort_projection { Vec::new() } else { names });
    }
}

impl Sink for Reply<'_, '_> {
    fn prepared(&mut self, name: &Text) {
        self.field("prepared", &name.clone().into());
    }

    fn columns(&mut self, columns: Columns) -> Result<()> {
        self.open_results(columns);
        Ok(())
    }

    fn row(&mut self, row: Value) -> Result<()> {
        self.open_results(Columns::default());
        self.unsent.extend((self.rows > 0).then_some(b','));
        let before = self.unsent.len();
        row.write_json_with(self.names.as_deref().unwrap_or_default(), &mut self.unsent);
        self.rows += 1;
        self.row_bytes += self.unsent.len() - before;
        if self.unsent.len() >= PIECE_BYTES { self.send_piece() } else { Ok(()) }
    }
}
