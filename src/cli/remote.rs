//! `--server URL`: a store that another machine may be serving.

use std::io;
use std::path::{Path, PathBuf};

use settee::server::Remote;
use settee::server::access::{DEFAULT_PASSWORD, DEFAULT_USER};
use settee::{Error, Store};

use super::arguments::Command;
use super::context::StoreSource;
use super::folder::Answer;
use super::sharing::{self, Owner};
use super::{Arguments, Context, Failure, Result};

/// Stands for the store's folder, for what a command keeps there: an ingest's bad rows.
const LOCAL_FOLDER: &str = "settee-remote";

/// Puts the store that `--server` names in place of the folder's.
pub fn choose_store(Arguments { global, command, .. }: &Arguments, context: &mut Context) -> Result<()> {
    let applies = context.guest.is_none() && !matches!(command, Command::Serve(_));
    let Some(url) = global.server.as_ref().filter(|_| applies) else { return Ok(()) };
    let remote = Remote {
        url: url.parse().map_err(|rule| Failure::WrongUsage(format!("--server: {rule}")))?,
        user: global.user.clone().unwrap_or_else(|| DEFAULT_USER.into()),
        password: global.read_password()?.unwrap_or_else(|| DEFAULT_PASSWORD.into()),
        certificates: global.cacert.clone(),
    };
    context.store = Box::new(Served { remote, owner: None });
    Ok(())
}

/// A store that is always in use by its server.
struct Served {
    remote: Remote,
    owner: Option<Owner>,
}

impl StoreSource for Served {
    fn dir(&self) -> &Path {
        Path::new(LOCAL_FOLDER)
    }

    fn open(&mut self) -> settee::Result<Store> {
        let path = PathBuf::from(self.remote.url.to_string());
        let cause = match self.remote.connect().and_then(|stream| sharing::greet_server(stream, &path)) {
            Ok(Answer::Welcome(owner)) => {
                self.owner = Some(owner);
                return Err(Error::InUse(path));
            }
            Ok(Answer::Refusal(reason)) => io::Error::other(reason),
            Ok(Answer::Leaving | Answer::Silence) => io::Error::other("the server is stopping"),
            Err(cause) => cause,
        };
        Err(Error::Io { path, cause })
    }

    fn open_or_create(&mut self) -> settee::Result<Store> {
        self.open()
    }

    fn in_use(&self) -> Option<&Store> {
        None
    }

    fn release(&mut self) -> settee::Result<()> {
        Ok(())
    }

    fn take_owner(&mut self) -> Option<Owner> {
        self.owner.take()
    }
}
