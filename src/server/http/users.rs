//! Users, groups and roles: `/settings/rbac`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Call, Form, Refusal, Result};
use crate::Timestamp;
use crate::server::access::{
    AccessError, Directory, Domain, Grant, Group, Level, Permission, ROLES, Resource, Role, User,
};

const KEYSPACE_FIELDS: [&str; 3] = ["bucket_name", "scope_name", "collection_name"];

pub fn routes() -> Router {
    let user = get(show_user).put(set_user).patch(reset_password).delete(drop_user);
    Router::new()
        .route("/settings/rbac/users", get(async |call: Call| list_users(&call, None)))
        .route("/settings/rbac/users/{domain}", get(list_domain))
        .route("/settings/rbac/users/{domain}/{name}", user)
        .route("/settings/rbac/groups", get(list_groups))
        .route("/settings/rbac/groups/{name}", get(show_group).put(set_group).delete(drop_group))
        .route("/settings/rbac/roles", get(list_roles))
        .route("/controller/changePassword", post(change_password))
        .route("/whoami", get(whoami))
}

async fn list_domain(call: Call, Path(domain): Path<String>) -> Result<Json<Vec<Value>>> {
    list_users(&call, Some(parse_domain(&domain)?))
}

fn list_users(call: &Call, wanted: Option<Domain>) -> Result<Json<Vec<Value>>> {
    let directory = readable(call)?;
    let users = directory.users().filter(|(domain, ..)| wanted.is_none_or(|wanted| wanted == *domain));
    Ok(Json(users.map(|(domain, name, user)| describe_user(&directory, json!(domain), name, user)).collect()))
}

async fn show_user(call: Call, Path((domain, name)): Path<(String, String)>) -> Result<Json<Value>> {
    let (directory, domain) = (readable(&call)?, parse_domain(&domain)?);
    let user = directory.user(domain, &name).ok_or(AccessError::UserNotFound)?;
    Ok(Json(describe_user(&directory, json!(domain), &name, user)))
}

async fn whoami(call: Call) -> Result<Json<Value>> {
    let (directory, name) = (call.shared.access.directory(), call.login.name());
    let (domain, user) = match directory.administrator() {
        Some((own, user)) if own == name => ("admin", user),
        _ => ("local", directory.user(Domain::Local, name).ok_or(AccessError::UserNotFound)?),
    };
    Ok(Json(describe_user(&directory, json!(domain), name, user)))
}

async fn set_user(call: Call, Path((domain, name)): Path<(String, String)>, form: Form) -> Result<()> {
    let _managing = call.shared.managing.lock();
    let domain = changeable_user(&call, &domain, &name)?;
    let user = User {
        full_name: form.text("name").unwrap_or_default().into(),
        grants: parse_grants(&call, &form)?,
        groups: form.list("groups").map(str::to_owned).collect(),
        password_changed: None,
    };
    check_power(&call, call.shared.access.directory().grants_of(&user).map(|(grant, _)| grant))?;
    if domain == Domain::External && form.text("password").is_some() {
        return Err(Refusal::invalid("password", "An external user has no password"));
    }
    Ok(call.shared.access.set_user(domain, &name, user, form.text("password"))?)
}

async fn reset_password(call: Call, Path((domain, name)): Path<(String, String)>, form: Form) -> Result<()> {
    let _managing = call.shared.managing.lock();
    let domain = changeable_user(&call, &domain, &name)?;
    let directory = call.shared.access.directory();
    directory.user(domain, &name).filter(|_| domain == Domain::Local).ok_or(AccessError::UserNotFound)?;
    Ok(call.shared.access.set_password(&name, form.required("password")?)?)
}

async fn drop_user(call: Call, Path((domain, name)): Path<(String, String)>) -> Result<()> {
    let _managing = call.shared.managing.lock();
    Ok(call.shared.access.drop_user(changeable_user(&call, &domain, &name)?, &name)?)
}

async fn change_password(call: Call, form: Form) -> Result<()> {
    Ok(call.shared.access.set_password(call.login.name(), form.required("password")?)?)
}

async fn list_groups(call: Call) -> Result<Json<Vec<Value>>> {
    Ok(Json(readable(&call)?.groups().iter().map(|(name, group)| describe_group(name, group)).collect()))
}

async fn show_group(call: Call, Path(name): Path<String>) -> Result<Json<Value>> {
    Ok(Json(describe_group(&name, readable(&call)?.groups().get(&name).ok_or(AccessError::GroupNotFound)?)))
}

async fn set_group(call: Call, Path(name): Path<String>, form: Form) -> Result<()> {
    let _managing = call.shared.managing.lock();
    check_group(&call, &name)?;
    let group = Group {
        description: form.text("description").unwrap_or_default().into(),
        grants: parse_grants(&call, &form)?,
        ldap_reference: form.text("ldap_group_ref").unwrap_or_default().into(),
    };
    check_power(&call, &group.grants)?;
    Ok(call.shared.access.set_group(&name, group)?)
}

async fn drop_group(call: Call, Path(name): Path<String>) -> Result<()> {
    let _managing = call.shared.managing.lock();
    check_group(&call, &name)?;
    Ok(call.shared.access.drop_group(&name)?)
}

async fn list_roles(call: Call) -> Result<Json<Vec<Value>>> {
    call.require(Permission::ReadUsers, Resource::Store)?;
    let describe = |role: &Role| {
        let mut described = describe_role(role.id, &[]);
        (described["name"], described["desc"]) = (role.title.into(), summary(role).into());
        described
    };
    Ok(Json(ROLES.iter().map(describe).collect()))
}

fn summary(role: &Role) -> String {
    if role.gives(Permission::Administer) {
        return "Has all cluster features, with security and the web console, and can read and write all data".into();
    }
    let given = Permission::ALL.iter().filter(|&&permission| role.gives(permission));
    format!("Gives {}", Vec::from_iter(given.map(|permission| format!("{permission:?}"))).join(", "))
}

fn readable(call: &Call) -> Result<std::sync::Arc<Directory>> {
    call.require(Permission::ReadUsers, Resource::Store).map(|()| call.shared.access.directory())
}

/// The domain of a user whom the caller may create or change.
pub fn changeable_user(call: &Call, domain: &str, name: &str) -> Result<Domain> {
    call.require(Permission::ManageUsers, Resource::Store)?;
    let (directory, domain) = (call.shared.access.directory(), parse_domain(domain)?);
    let grants = directory.user(domain, name).into_iter().flat_map(|user| directory.grants_of(user));
    check_power(call, grants.map(|(grant, _)| grant)).map(|()| domain)
}

pub fn check_group(call: &Call, name: &str) -> Result<()> {
    call.require(Permission::ManageUsers, Resource::Store)?;
    check_power(
        call,
        call.shared.access.directory().groups().get(name).iter().flat_map(|group| &group.grants),
    )
}

/// Only a full administrator gives, or takes, the roles that are about users.
pub fn check_power<'a>(call: &Call, grants: impl IntoIterator<Item = &'a Grant>) -> Result<()> {
    let is_about_users = grants.into_iter().any(|grant| grant.gives(Permission::ReadUsers));
    if is_about_users { call.require(Permission::Administer, Resource::Store) } else { Ok(()) }
}

fn parse_domain(domain: &str) -> Result<Domain> {
    match domain {
        "local" => Ok(Domain::Local),
        "external" => Ok(Domain::External),
        _ => Err(Refusal::new(StatusCode::BAD_REQUEST, "The domain must be local or external")),
    }
}

fn parse_grants(call: &Call, form: &Form) -> Result<Vec<Grant>> {
    let (catalog, mut grants) = (call.shared.store().catalog(), Vec::new());
    for text in form.list("roles") {
        let grant = Grant::parse(text, &catalog).ok_or_else(|| {
            let rule = "they are unknown, malformed or role parameters are undefined";
            Refusal::invalid("roles", format!("Cannot assign roles to user because {rule}: [{text}]"))
        })?;
        if !grants.contains(&grant) {
            grants.push(grant);
        }
    }
    Ok(grants)
}

fn describe_role(id: &str, path: &[String]) -> Value {
    let mut role = json!({"role": id});
    let depth = Role::named(id).map_or(Level::Store, |role| role.level) as usize;
    for (index, field) in KEYSPACE_FIELDS[..depth].iter().enumerate() {
        role[field] = path.get(index).map_or("*", String::as_str).into();
    }
    role
}

fn describe_user(directory: &Directory, domain: Value, name: &str, user: &User) -> Value {
    let mut origins: Vec<(&Grant, Vec<Value>)> = Vec::new();
    for (grant, group) in directory.grants_of(user) {
        let origin =
            group.map_or_else(|| json!({"type": "user"}), |name| json!({"type": "group", "name": name}));
        match origins.iter_mut().find(|(known, _)| *known == grant) {
            Some((_, others)) => others.push(origin),
            None => origins.push((grant, vec![origin])),
        }
    }
    let roles = origins.into_iter().map(|(grant, origins)| {
        let mut role = describe_role(&grant.role, &grant.path);
        role["origins"] = origins.into();
        role
    });
    let mut described = json!({
        "id": name,
        "domain": domain,
        "name": user.full_name,
        "roles": Vec::from_iter(roles),
        "groups": user.groups,
        "external_groups": [],
    });
    if let Some(changed) = user.password_changed.and_then(|second| Timestamp::from_second(second).ok()) {
        described["password_change_date"] = format!("{changed:.3}").into();
    }
    described
}

fn describe_group(name: &str, group: &Group) -> Value {
    let roles = Vec::from_iter(group.grants.iter().map(|grant| describe_role(&grant.role, &grant.path)));
    let mut described = json!({"id": name, "description": group.description, "roles": roles});
    if !group.ldap_reference.is_empty() {
        described["ldap_group_ref"] = json!(group.ldap_reference);
    }
    described
}
