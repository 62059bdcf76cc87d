//! Users and groups: what is stored of them, and the ways to change it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::secret::{Hashed, Secret};
use super::{Access, AccessError, DEFAULT_PASSWORD, DEFAULT_USER, Grant, Login};
use crate::{Catalog, Owner};

const ADMINISTRATOR: &str = "administrator";
const GROUP: &str = "group";
const MIN_PASSWORD_CHARACTERS: usize = 6;
const MAX_NAME_CHARACTERS: usize = 128;

/// Who checks a user's password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Domain {
    /// Settee.
    Local,
    /// A directory such as LDAP. Settee has none, so these users are kept but cannot log in.
    External,
}

impl Domain {
    fn kind(self) -> &'static str {
        match self {
            Self::Local => "user",
            Self::External => "external-user",
        }
    }
}

/// What is set on a user, apart from the password.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct User {
    /// The name for people.
    pub full_name: String,
    /// The user's own roles.
    pub grants: Vec<Grant>,
    /// The groups whose roles the user also has.
    pub groups: BTreeSet<String>,
    /// When the password was last set, in seconds since 1970.
    pub password_changed: Option<i64>,
}

/// Roles that users can be given together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Group {
    /// What it is for.
    pub description: String,
    /// Its roles.
    pub grants: Vec<Grant>,
    /// The LDAP group that it stands for, which is kept and not used.
    pub ldap_reference: String,
}

#[derive(Serialize, Deserialize)]
struct StoredUser {
    user: User,
    password: Option<Hashed>,
}

#[derive(Serialize, Deserialize)]
struct StoredAdministrator {
    name: String,
    password: Hashed,
}

#[derive(Clone)]
pub(super) struct Account {
    pub user: User,
    pub secret: Option<Arc<Secret>>,
    pub login: Login,
}

impl Account {
    pub fn administrator(name: &str, secret: Secret) -> Self {
        let user = User { grants: vec![Grant::full_admin()], ..User::default() };
        Self { user, secret: Some(secret.into()), login: Login::new(name) }
    }
}

/// The users and groups at one moment.
#[derive(Clone, Default)]
pub struct Directory {
    /// The built-in full administrator, whom a server that awaits its set-up lacks.
    pub(super) administrator: Option<Account>,
    users: BTreeMap<(Domain, String), Account>,
    groups: BTreeMap<String, Group>,
}

impl Directory {
    pub(super) fn load(catalog: &Catalog) -> Result<Self, AccessError> {
        let mut directory = Self { groups: stored(catalog, GROUP)?, ..Self::default() };
        for StoredAdministrator { name, password } in stored(catalog, ADMINISTRATOR)?.into_values() {
            directory.administrator = Some(Account::administrator(&name, Secret::stored(password)));
        }
        for domain in [Domain::Local, Domain::External] {
            for (name, StoredUser { user, password }) in stored(catalog, domain.kind())? {
                let secret = password.map(|hashed| Secret::stored(hashed).into());
                let account = Account { user, secret, login: Login::new(&name) };
                directory.users.insert((domain, name), account);
            }
        }
        Ok(directory)
    }

    /// The users by domain and name, without the built-in administrator.
    pub fn users(&self) -> impl Iterator<Item = (Domain, &str, &User)> {
        self.users.iter().map(|((domain, name), account)| (*domain, &**name, &account.user))
    }

    /// One of [`Self::users`].
    pub fn user(&self, domain: Domain, name: &str) -> Option<&User> {
        self.users.get(&(domain, name.into())).map(|account| &account.user)
    }

    /// The built-in administrator's name and roles.
    pub fn administrator(&self) -> Option<(&str, &User)> {
        self.administrator.as_ref().map(|account| (account.login.name(), &account.user))
    }

    /// The groups, by name.
    pub fn groups(&self) -> &BTreeMap<String, Group> {
        &self.groups
    }

    /// All of a user's roles, each with the group that it comes from, if any.
    pub fn grants_of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = (&'a Grant, Option<&'a str>)> {
        let groups = user.groups.iter().filter_map(|name| self.groups.get_key_value(name));
        let inherited =
            groups.flat_map(|(name, group)| group.grants.iter().map(|grant| (grant, Some(&**name))));
        user.grants.iter().map(|grant| (grant, None)).chain(inherited)
    }

    pub(super) fn account(&self, name: &str) -> Option<&Account> {
        let administrator = self.administrator.as_ref().filter(|account| account.login.name() == name);
        administrator.or_else(|| self.users.get(&(Domain::Local, name.into())))
    }

    /// Gives every login, open or not, its present roles.
    pub(super) fn update_logins(&self, catalog: &Catalog) {
        for account in self.administrator.iter().chain(self.users.values()) {
            let grants = self.grants_of(&account.user).map(|(grant, _)| grant);
            account.login.set_grants(grants.filter(|grant| grant.applies(catalog)));
        }
    }

    fn is_administrator(&self, name: &str) -> bool {
        self.administrator().is_some_and(|(own, _)| own == name)
    }
}

fn stored<T: DeserializeOwned>(catalog: &Catalog, kind: &str) -> Result<BTreeMap<String, T>, AccessError> {
    catalog
        .definitions(kind)
        .map(|entry| Ok((entry.name.clone(), serde_json::from_str(&entry.body)?)))
        .collect()
}

impl Access {
    /// Sets the built-in administrator's name and password. With `first`, only if there is none yet.
    pub fn set_administrator(&self, name: &str, password: &str, first: bool) -> Result<(), AccessError> {
        check_name("username", name)?;
        self.check_own_password(password)?;
        let password = hash(password)?;
        self.change(|directory| {
            if first && directory.administrator.is_some() {
                return Err(AccessError::invalid("username", "The login has already been set."));
            }
            if directory.user(Domain::Local, name).is_some() {
                return Err(AccessError::invalid("username", "A user has this name."));
            }
            let record = StoredAdministrator { name: name.into(), password };
            self.save(ADMINISTRATOR, "", Some(&record))?;
            let mut account = Account::administrator(name, Secret::stored(record.password));
            match directory.administrator.take() {
                Some(old) if old.login.name() == name => account.login = old.login,
                Some(old) => old.login.set_grants([]),
                None => {}
            }
            directory.administrator = Some(account);
            Ok(())
        })
    }

    /// Creates or replaces a user. A new local user needs a password; an old one keeps theirs without.
    pub fn set_user(
        &self,
        domain: Domain,
        name: &str,
        mut user: User,
        password: Option<&str>,
    ) -> Result<(), AccessError> {
        check_name("username", name)?;
        let password = password.filter(|_| domain == Domain::Local);
        let secret = password.map(|password| self.secret_for(name, password)).transpose()?;
        self.change(|directory| {
            if domain == Domain::Local && directory.is_administrator(name) {
                return Err(AccessError::invalid("username", "The administrator has this name."));
            }
            if let Some(group) = user.groups.iter().find(|group| !directory.groups.contains_key(*group)) {
                return Err(AccessError::invalid("groups", format!("Groups do not exist: {group}")));
            }
            let old = directory.users.get(&(domain, name.into()));
            user.password_changed =
                secret.as_ref().map(|_| self.seconds()).or(old.and_then(|old| old.user.password_changed));
            let secret = secret.or_else(|| old?.secret.clone());
            if domain == Domain::Local && secret.is_none() {
                return Err(AccessError::invalid("password", "The value must be supplied"));
            }
            let login = old.map_or_else(|| Login::new(name), |old| old.login.clone());
            self.put_account(directory, domain, Account { user, secret, login })
        })
    }

    /// Changes the password of a local user or of the administrator. Open connections stay open.
    pub fn set_password(&self, name: &str, password: &str) -> Result<(), AccessError> {
        if self.directory().is_administrator(name) {
            return self.set_administrator(name, password, false);
        }
        let secret = Some(self.secret_for(name, password)?);
        self.change(|directory| {
            let old = directory.users.get(&(Domain::Local, name.into())).ok_or(AccessError::UserNotFound)?;
            let user = User { password_changed: Some(self.seconds()), ..old.user.clone() };
            let login = old.login.clone();
            self.put_account(directory, Domain::Local, Account { user, secret, login })
        })
    }

    /// Removes a user, whose open connections can then do nothing.
    pub fn drop_user(&self, domain: Domain, name: &str) -> Result<(), AccessError> {
        self.change(|directory| {
            directory.user(domain, name).ok_or(AccessError::UserNotFound)?;
            self.save(domain.kind(), name, None::<&StoredUser>)?;
            directory.users.remove(&(domain, name.into())).inspect(|account| account.login.set_grants([]));
            Ok(())
        })
    }

    /// Creates or replaces a group.
    pub fn set_group(&self, name: &str, group: Group) -> Result<(), AccessError> {
        check_name("name", name)?;
        self.change(|directory| {
            // A new group must not take in the members of an old one of its name.
            self.tidy(directory)?;
            self.put_group(directory, name.into(), group)
        })
    }

    /// Removes a group, and takes its roles from its members.
    pub fn drop_group(&self, name: &str) -> Result<(), AccessError> {
        self.change(|directory| {
            directory.groups.get(name).ok_or(AccessError::GroupNotFound)?;
            self.save(GROUP, name, None::<&Group>)?;
            directory.groups.remove(name);
            self.tidy(directory)
        })
    }

    /// Takes away the roles on keyspaces that no longer exist. It is quick if the catalog has not changed.
    pub fn forget_dropped(&self) -> Result<(), AccessError> {
        let revision = self.store.catalog().revision();
        if self.tidied_at.load(Ordering::Acquire) != revision {
            self.change(|directory| self.tidy(directory))?;
            self.tidied_at.store(revision, Ordering::Release);
        }
        Ok(())
    }

    /// Comes before each request or batch of requests, because a login knows buckets and scopes by name.
    #[inline]
    pub(in crate::server) fn follow(&self, catalog: &Catalog) {
        if self.tidied_at.load(Ordering::Acquire) != catalog.revision() {
            // The logins lose the roles even if that cannot be saved.
            let _ = self.forget_dropped();
        }
    }

    /// The users, and what `save` gives with no change of them under way.
    pub(in crate::server) fn save_with<T>(&self, save: impl FnOnce() -> T) -> (Arc<Directory>, T) {
        let _changing = self.changing.lock();
        (self.directory(), save())
    }

    /// Puts back saved users once `restore` has done so in the store. Their open connections work again, and
    /// those of later users do not. The administrator stays as is, so that whoever asked is not shut out.
    pub(in crate::server) fn restore_with(
        &self,
        saved: &Directory,
        restore: impl FnOnce() -> crate::Result<()>,
    ) -> Result<(), AccessError> {
        self.change(|directory| {
            restore()?;
            for (name, account) in &directory.users {
                if !saved.users.get(name).is_some_and(|kept| kept.login.is(&account.login)) {
                    account.login.set_grants([]);
                }
            }
            *directory = Directory { administrator: directory.administrator.take(), ..saved.clone() };
            Ok(())
        })
    }

    fn tidy(&self, directory: &mut Directory) -> Result<(), AccessError> {
        let catalog = self.store.catalog();
        let prune = |grants: &mut Vec<Grant>| grants.extract_if(.., |grant| !grant.applies(&catalog)).count();
        for (name, mut group) in directory.groups.clone() {
            if prune(&mut group.grants) > 0 {
                self.put_group(directory, name, group)?;
            }
        }
        for ((domain, _), mut account) in directory.users.clone() {
            let groups = account.user.groups.len();
            account.user.groups.retain(|name| directory.groups.contains_key(name));
            if prune(&mut account.user.grants) > 0 || account.user.groups.len() < groups {
                self.put_account(directory, domain, account)?;
            }
        }
        Ok(())
    }

    fn put_group(&self, directory: &mut Directory, name: String, group: Group) -> Result<(), AccessError> {
        self.save(GROUP, &name, Some(&group))?;
        directory.groups.insert(name, group);
        Ok(())
    }

    fn put_account(
        &self,
        directory: &mut Directory,
        domain: Domain,
        account: Account,
    ) -> Result<(), AccessError> {
        let name = account.login.name().to_owned();
        let password = account.secret.as_deref().and_then(Secret::hashed).cloned();
        self.save(domain.kind(), &name, Some(&StoredUser { user: account.user.clone(), password }))?;
        directory.users.insert((domain, name), account);
        Ok(())
    }

    /// Edits a copy, so that logins do not wait for the disk. `edit` saves each step before it makes it, so
    /// the copy is right even if it fails part of the way.
    fn change(
        &self,
        edit: impl FnOnce(&mut Directory) -> Result<(), AccessError>,
    ) -> Result<(), AccessError> {
        let _changing = self.changing.lock();
        let mut directory = Directory::clone(&self.directory());
        let result = edit(&mut directory);
        directory.update_logins(&self.store.catalog());
        *self.directory.write() = directory.into();
        result
    }

    fn save(&self, kind: &str, name: &str, record: Option<&impl Serialize>) -> Result<(), AccessError> {
        self.store.define(kind, Owner::Store, name, |_| Ok(record.map(serde_json::to_string).transpose()?))
    }

    fn secret_for(&self, name: &str, password: &str) -> Result<Arc<Secret>, AccessError> {
        if name == DEFAULT_USER {
            self.check_own_password(password)?;
        }
        Ok(Secret::stored(hash(password)?).into())
    }

    fn check_own_password(&self, password: &str) -> Result<(), AccessError> {
        if self.exposed && password == DEFAULT_PASSWORD {
            return Err(AccessError::invalid("password", AccessError::WellKnownPassword.to_string()));
        }
        Ok(())
    }

    fn seconds(&self) -> i64 {
        (self.store.now() / 1_000_000_000) as i64
    }
}

fn hash(password: &str) -> Result<Hashed, AccessError> {
    check_password(password).map(|()| Hashed::new(password))
}

pub(super) fn check_password(password: &str) -> Result<(), AccessError> {
    if password.chars().count() < MIN_PASSWORD_CHARACTERS || password.contains(char::is_control) {
        let rule = "The password must be at least 6 characters long, with no control characters.";
        return Err(AccessError::invalid("password", rule));
    }
    Ok(())
}

pub(super) fn check_name(field: &'static str, name: &str) -> Result<(), AccessError> {
    let is_barred = |c: char| c.is_control() || c.is_whitespace() || r#"()<>,;:\"/[]?={}"#.contains(c);
    let fits = (1..=MAX_NAME_CHARACTERS).contains(&name.chars().count());
    if !fits || name.starts_with('@') || name.contains(is_barred) {
        let rule = r#"The name must be 1 to 128 characters, must not start with @, and must not contain spaces, control characters or any of ()<>,;:\"/[]?={}"#;
        return Err(AccessError::invalid(field, rule));
    }
    Ok(())
}
