//! The socket in a store's folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use socket2::{Domain, SockAddr, Socket, Type};

const NAME: &str = ".owner.sock";
const BACKLOG: i32 = 1024;

/// The file of a socket that this process listens on.
#[derive(Clone)]
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl SocketFile {
    /// Leaves it alone if the next owner has already put its own there.
    pub fn remove(&self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
            // The next owner tries again.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Removes the socket of an owner that was killed. The caller holds the store's lock.
pub fn remove_stale(dir: &Path) {
    // There is seldom one, and one that stays only keeps this process from listening.
    let _ = fs::remove_file(dir.join(NAME));
}

pub fn listen(dir: &Path) -> io::Result<(UnixListener, SocketFile)> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    with_short_path(dir, |path| socket.bind(&SockAddr::unix(path)?))?;
    let path = dir.join(NAME);
    let file = SocketFile { inode: fs::symlink_metadata(&path)?.ino(), path };
    // Nobody can connect before `listen`, so there is no moment at which another user could.
    fs::set_permissions(&file.path, Permissions::from_mode(0o600))
        .and_then(|()| socket.listen(BACKLOG))
        .inspect_err(|_| file.remove())?;
    Ok((OwnedFd::from(socket).into(), file))
}

pub fn connect(dir: &Path) -> io::Result<UnixStream> {
    with_short_path(dir, |path| UnixStream::connect(path))
}

/// A socket's address holds about 100 bytes, so a deep folder is reached through a passing link.
fn with_short_path<T>(dir: &Path, reach: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join(NAME);
    if SocketAddr::from_pathname(&path).is_ok() {
        return reach(&path);
    }
    let private = Permissions::from_mode(0o700);
    let near = tempfile::Builder::new().prefix("settee-").permissions(private).tempdir_in("/tmp")?;
    let link = near.path().join("store");
    symlink(std::path::absolute(dir)?, &link)?;
    reach(&link.join(NAME))
}
