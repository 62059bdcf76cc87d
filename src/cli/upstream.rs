//! The cluster that a command names.

use std::path::Path;

use settee::cluster::{ClusterError, Upstream};

use super::arguments::Login;
use super::{Context, Failure, Result};

/// The login of a Settee on loopback.
const DEFAULT_LOGIN: (&str, &str) = ("Administrator", "password");

pub fn named(url: &str, login: &Login, context: &Context) -> Result<Upstream> {
    if context.remote.is_some() {
        return Err(Failure::WrongUsage(
            "a cluster cannot be named with --server; run this where the store is".into(),
        ));
    }
    let address = url.parse()?;
    let password = login.read_password(|file| context.locate(file))?;
    let user = login.user.as_deref().unwrap_or(DEFAULT_LOGIN.0);
    if password.is_none() && user != DEFAULT_LOGIN.0 {
        let advice = "set CB_PASSWORD, --password or --password-file";
        return Err(Failure::WrongUsage(format!("the user {user} needs a password; {advice}")));
    }
    let upstream = Upstream::new(address, user, password.as_deref().unwrap_or(DEFAULT_LOGIN.1));
    let Some(file) = login.cacert.as_deref().map(Path::new) else { return Ok(upstream) };
    let pem = std::fs::read(context.locate(file)).map_err(|cause| Failure::about(file.display(), cause))?;
    upstream
        .trusting(&pem)
        .map_err(|cause| Failure::WrongUsage(format!("--cacert {}: {cause}", file.display())))
}

impl From<ClusterError> for Failure {
    fn from(cause: ClusterError) -> Self {
        match cause {
            ClusterError::Address(_) => Self::WrongUsage(cause.to_string()),
            ClusterError::Store(cause) => cause.into(),
            _ => Self::Failed(cause.to_string()),
        }
    }
}
