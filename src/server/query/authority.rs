//! Holds a statement to its user's roles, and carries out those about users, groups and roles.

use axum::http::StatusCode;

use crate::Keyspace;
use crate::query::syntax::{Access, Role, Verb};
use crate::query::{self, Authority, Error, Privilege, Text, Value, code};
use crate::server::Service;
use crate::server::access::{AccessError, Domain, Grant, Group, Permission, Resource, User};
use crate::server::http::users::{changeable_user, check_group, check_power};
use crate::server::http::{Call, Refusal};

const NO_USER: u32 = 5210;
const USER_EXISTS: u32 = 5211;
const BAD_ATTRIBUTE: u32 = 5212;
const GROUP_EXISTS: u32 = 5213;
const NO_GROUP: u32 = 5214;
const NO_ROLE: u32 = 5250;

pub struct Caller(pub Call);

impl Authority for Caller {
    fn user(&self) -> Text {
        self.0.login.name().into()
    }

    fn allows(&self, privilege: Privilege, path: &[&str]) -> bool {
        let may = |permission| self.may(permission, path);
        match privilege {
            Privilege::Select => {
                may(Permission::Select)
                    || self.0.endpoint.service == Service::Analytics && may(Permission::Analyze)
            }
            Privilege::ReadItems => may(Permission::Read),
            Privilege::WriteItems => may(Permission::Write),
            Privilege::WriteFiles => may(Permission::WriteFiles),
            Privilege::Insert => may(Permission::Insert),
            Privilege::Update => may(Permission::Update),
            Privilege::Delete => may(Permission::Delete),
            Privilege::ManageIndexes => may(Permission::ManageIndexes),
            Privilege::ManageFunctions if path.is_empty() => may(Permission::ManageGlobalFunctions),
            Privilege::ManageFunctions => may(Permission::ManageFunctions),
            Privilege::ExecuteFunctions if path.is_empty() => may(Permission::ExecuteGlobalFunctions),
            Privilege::ExecuteFunctions => may(Permission::ExecuteFunctions),
            Privilege::ManageSequences => may(Permission::ManageSequences),
            Privilege::UseSequences => may(Permission::UseSequences),
            Privilege::ManageCollections => may(Permission::ManageScopes),
            Privilege::ManageBuckets if path.is_empty() => may(Permission::ManageCluster),
            Privilege::ManageBuckets => may(Permission::ManageBucket),
            Privilege::ReadSystem => {
                may(Permission::ReadSystemCatalog) || path.len() == 3 && may(Permission::ListIndexes)
            }
            Privilege::SystemXattrs => {
                may(Permission::ReadSystemXattrs) && may(Permission::WriteSystemXattrs)
            }
        }
    }

    fn administer(&self, statement: &Access) -> query::Result<()> {
        let _managing = self.0.shared.managing.lock();
        let (access, directory) = (&self.0.shared.access, self.0.shared.access.directory());
        match statement {
            Access::User { verb, name, lenient, password, full_name, groups } => {
                let (domain, name) = self.changeable(name)?;
                let old = directory.user(domain, name);
                let mut user = match (verb, old) {
                    (Verb::Create, Some(_)) | (Verb::Drop, None) if *lenient => return Ok(()),
                    (Verb::Create, Some(_)) => {
                        return Err(Error::new(USER_EXISTS, format!("User {name} already exists.")));
                    }
                    (Verb::Drop, _) => return access.drop_user(domain, name).map_err(failure),
                    (Verb::Alter, None) => return Err(failure(AccessError::UserNotFound)),
                    _ => old.cloned().unwrap_or_default(),
                };
                user.full_name = full_name.as_ref().map_or(user.full_name, Text::to_string);
                user.groups =
                    groups.as_ref().map_or(user.groups, |names| names.iter().map(Text::to_string).collect());
                self.set_user(domain, name, user, password.as_deref())
            }
            Access::Group { verb, name, lenient, description, roles } => {
                check_group(&self.0, name).map_err(refused)?;
                let old = directory.groups().get(name.as_str());
                let mut group = match (verb, old) {
                    (Verb::Create, Some(_)) | (Verb::Drop, None) if *lenient => return Ok(()),
                    (Verb::Create, Some(_)) => {
                        return Err(Error::new(GROUP_EXISTS, format!("Group {name} already exists.")));
                    }
                    (Verb::Drop, _) => return access.drop_group(name).map_err(failure),
                    (Verb::Alter, None) => return Err(failure(AccessError::GroupNotFound)),
                    _ => old.cloned().unwrap_or_default(),
                };
                group.description = description.as_ref().map_or(group.description, Text::to_string);
                group.grants = roles.as_ref().map_or(Ok(group.grants), |roles| self.grants(roles))?;
                self.set_group(name, group)
            }
            Access::Roles { grant, roles, groups, holders } => self.regrant(*grant, roles, *groups, holders),
        }
    }

    fn active_requests(&self) -> Vec<(Text, Value)> {
        self.0.shared.statements.describe(&self.0.login)
    }
}

impl Caller {
    fn may(&self, permission: Permission, path: &[&str]) -> bool {
        let may = |resource| self.0.login.may(permission, resource);
        match *path {
            [] => may(Resource::Store),
            [bucket] => may(Resource::Bucket(bucket)),
            [bucket, scope] => may(Resource::Scope(bucket, scope)),
            [bucket, scope, collection, ..] => {
                may(Resource::Scope(bucket, scope)) || {
                    let name = Keyspace {
                        bucket: bucket.into(),
                        scope: scope.into(),
                        collection: collection.into(),
                    };
                    let catalog = self.0.shared.store().catalog();
                    catalog
                        .find(&name)
                        .is_ok_and(|info| self.0.login.may(permission, Resource::Collection(info)))
                }
            }
        }
    }

    /// Gives or takes roles. It looks at every holder before it changes any.
    fn regrant(&self, gives: bool, roles: &[Role], are_groups: bool, holders: &[Text]) -> query::Result<()> {
        self.0.require(Permission::ManageUsers, Resource::Store).map_err(refused)?;
        let (directory, named) = (self.0.shared.access.directory(), self.grants(roles)?);
        let changed = |old: &[Grant]| {
            let kept = old.iter().filter(|grant| !named.contains(grant));
            kept.chain(named.iter().filter(|_| gives)).cloned().collect()
        };
        let (mut users, mut groups) = (Vec::new(), Vec::new());
        for holder in holders {
            if are_groups {
                check_group(&self.0, holder).map_err(refused)?;
                let old = directory
                    .groups()
                    .get(holder.as_str())
                    .ok_or_else(|| failure(AccessError::GroupNotFound))?;
                groups.push((holder, Group { grants: changed(&old.grants), ..old.clone() }));
            } else {
                let (domain, name) = self.changeable(holder)?;
                let old = directory.user(domain, name).ok_or_else(|| failure(AccessError::UserNotFound))?;
                users.push((domain, name, User { grants: changed(&old.grants), ..old.clone() }));
            }
        }
        groups.into_iter().try_for_each(|(name, group)| self.set_group(name, group))?;
        users.into_iter().try_for_each(|(domain, name, user)| self.set_user(domain, name, user, None))
    }

    fn changeable<'n>(&self, name: &'n str) -> query::Result<(Domain, &'n str)> {
        let (domain, name) = name.split_once(':').unwrap_or(("local", name));
        Ok((changeable_user(&self.0, domain, name).map_err(refused)?, name))
    }

    fn set_user(&self, domain: Domain, name: &str, user: User, password: Option<&str>) -> query::Result<()> {
        let access = &self.0.shared.access;
        check_power(&self.0, access.directory().grants_of(&user).map(|(grant, _)| grant)).map_err(refused)?;
        access.set_user(domain, name, user, password).map_err(failure)
    }

    fn set_group(&self, name: &str, group: Group) -> query::Result<()> {
        check_power(&self.0, &group.grants).map_err(refused)?;
        self.0.shared.access.set_group(name, group).map_err(failure)
    }

    fn grants(&self, roles: &[Role]) -> query::Result<Vec<Grant>> {
        let (catalog, mut grants) = (self.0.shared.store().catalog(), Vec::new());
        for Role { name, on } in roles {
            let text = on.as_ref().map_or(name.to_string(), |on| format!("{name}[{}]", on.parts.join(":")));
            let grant = Grant::parse(&text, &catalog).ok_or_else(|| {
                Error::new(
                    NO_ROLE,
                    format!("Role {text} is not valid: there is no such role, or its keyspace is wrong"),
                )
            })?;
            grants.extend(Some(grant).filter(|grant| !grants.contains(grant)));
        }
        Ok(grants)
    }
}

fn refused(refusal: Refusal) -> Error {
    let code = if refusal.status == StatusCode::FORBIDDEN { code::FORBIDDEN } else { BAD_ATTRIBUTE };
    Error::new(code, refusal.message)
}

fn failure(error: AccessError) -> Error {
    let code = match error {
        AccessError::UserNotFound => NO_USER,
        AccessError::GroupNotFound => NO_GROUP,
        AccessError::Invalid { field, message } => {
            return Error::new(BAD_ATTRIBUTE, format!("{field}: {message}"));
        }
        AccessError::WellKnownPassword => BAD_ATTRIBUTE,
        AccessError::Unreadable(_) | AccessError::Store(_) => code::INTERNAL,
    };
    Error::new(code, error.to_string())
}
