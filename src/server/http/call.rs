//! What a handler knows of its caller. The type that it takes says who may call it.

use std::ops::Deref;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use parking_lot::Mutex;

use super::connection::Sequel;
use super::task::Task;
use super::{Refusal, Result};
use crate::server::access::{Login, Permission, Resource};
use crate::server::{Endpoint, Shared};
use crate::{Catalog, Error};

/// A request's circumstances.
#[derive(Clone)]
pub struct Visit {
    pub shared: Arc<Shared>,
    pub endpoint: Endpoint,
    /// The host that the client dialled.
    pub host: String,
    pub login: Option<Login>,
    pub(super) sequel: Arc<Mutex<Option<Sequel>>>,
    pub(super) task: Arc<Mutex<Option<Task>>>,
    /// A large body's share of memory, which is given back with the last clone.
    pub(super) _room: Option<Arc<tokio::sync::SemaphorePermit<'static>>>,
}

impl Visit {
    /// Has the connection run `task` as soon as the handler waits.
    pub fn leave(self, task: Task) {
        *self.task.lock() = Some(task);
    }

    /// What a caller is told who has not proved who they are.
    pub fn unauthorized(&self) -> Refusal {
        let message = match self.shared.access.awaits_setup() {
            true => "The server awaits its set-up: POST a username and a password to /settings/web",
            false => "The username or password is missing or wrong",
        };
        Refusal::new(StatusCode::UNAUTHORIZED, message)
    }
}

/// A caller who need not have logged in.
pub struct Anyone(pub Visit);

/// A caller who has logged in.
pub struct Call {
    visit: Visit,
    pub login: Login,
}

/// A caller who may change the server's settings: anyone at all, while the server awaits its set-up.
pub struct Installer(pub Visit);

impl Call {
    pub fn of(visit: Visit) -> Result<Self> {
        let login = visit.login.clone().ok_or_else(|| visit.unauthorized())?;
        Ok(Self { visit, login })
    }

    pub fn require(&self, permission: Permission, resource: Resource<'_>) -> Result<()> {
        if self.login.may(permission, resource) { Ok(()) } else { Err(Refusal::forbidden(permission)) }
    }

    /// The catalog, if the caller has a role on any part of this bucket and the bucket exists.
    pub fn catalog_with(&self, bucket: &str) -> Result<Arc<Catalog>> {
        if !self.login.may_open(bucket) {
            return Err(Refusal::forbidden(Permission::See));
        }
        let catalog = self.shared.store().catalog();
        catalog.buckets().get(bucket).ok_or_else(|| Error::BucketNotFound(bucket.into()))?;
        Ok(catalog)
    }
}

impl Deref for Call {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.visit
    }
}

fn visit(head: &Parts) -> Visit {
    head.extensions.get::<Visit>().expect("each request is given a visit before it is routed").clone()
}

impl FromRequestParts<()> for Anyone {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        Ok(Self(visit(head)))
    }
}

impl FromRequestParts<()> for Call {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        Self::of(visit(head))
    }
}

impl FromRequestParts<()> for Installer {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        let visit = visit(head);
        if !visit.shared.access.awaits_setup() {
            Call::from_request_parts(head, &()).await?.require(Permission::ManageCluster, Resource::Store)?;
        }
        Ok(Self(visit))
    }
}
