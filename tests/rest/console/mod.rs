//! The calls that the console's pages make. tests/console drives the pages themselves.

mod access;
mod fleet;
mod items;

use settee::server::Server;

use crate::support::{Client, admin, user};

/// A new user with these roles.
fn holder<'a>(server: &'a Server, name: &str, roles: &str) -> Client<'a> {
    let path = format!("/settings/rbac/users/local/{name}");
    admin(server).put(&path, &format!("password=a-secret&roles={roles}")).ok();
    user(server, &format!("{name}:a-secret"))
}
