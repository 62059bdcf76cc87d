//! Statements about users, groups and roles.

use super::Parser;
use crate::syntax::{Access, Role, Verb};
use crate::{Result, Text};

/// How many roles one statement may grant, counting each on each of its keyspaces.
const MAX_GRANTS: usize = 10_000;

impl Parser<'_> {
    pub(super) fn user(&mut self, verb: Verb) -> Result<Access> {
        let (name, lenient) = self.leniently(verb, Self::holder)?;
        let (mut password, mut full_name, mut groups) = (None, None, None);
        loop {
            if verb == Verb::Drop {
                break;
            } else if password.is_none() && self.eat("PASSWORD") {
                password = Some(self.string()?);
            } else if full_name.is_none() && self.eat("WITH") {
                full_name = Some(self.string()?);
            } else if groups.is_none() && self.eat_any(&["GROUP", "GROUPS"]) {
                groups = Some(self.list(Self::word_or_string)?);
            } else if groups.is_none() && self.eat("NO") {
                groups = self.expect("GROUPS").map(|()| Some(Vec::new()))?;
            } else {
                break;
            }
        }
        Ok(Access::User { verb, name, lenient, password, full_name, groups })
    }

    pub(super) fn group(&mut self, verb: Verb) -> Result<Access> {
        let (name, lenient) = self.leniently(verb, Self::word_or_string)?;
        let (mut description, mut roles) = (None, None);
        loop {
            if verb == Verb::Drop {
                break;
            } else if description.is_none() && self.eat("WITH") {
                description = Some(self.string()?);
            } else if roles.is_none() && self.eat_any(&["ROLE", "ROLES"]) {
                let role = |parser: &mut Self| {
                    Ok(Role { name: parser.role()?, on: parser.after("ON", Self::name)? })
                };
                roles = Some(self.list(role)?);
            } else if roles.is_none() && self.eat("NO") {
                roles = self.expect("ROLES").map(|()| Some(Vec::new()))?;
            } else {
                break;
            }
        }
        if verb == Verb::Create && roles.is_none() {
            return Err(self.unexpected());
        }
        Ok(Access::Group { verb, name, lenient, description, roles })
    }

    /// What follows `GRANT` or `REVOKE`.
    pub(super) fn roles(&mut self, grant: bool) -> Result<Access> {
        let names = self.list(Self::role)?;
        let mut targets = self.list_after("ON", |parser| parser.name().map(Some))?;
        if targets.is_empty() {
            targets.push(None);
        }
        if names.len().saturating_mul(targets.len()) > MAX_GRANTS {
            return Err(self.error(format!("one statement may name at most {MAX_GRANTS} roles")));
        }
        self.expect(if grant { "TO" } else { "FROM" })?;
        let groups = self.skip("GROUP") || self.skip_before_operand(&["GROUPS"]);
        if !groups {
            self.skip_before_operand(&["USER", "USERS"]);
        }
        let roles = names
            .iter()
            .flat_map(|name| targets.iter().map(|on| Role { name: name.clone(), on: on.clone() }));
        Ok(Access::Roles { grant, roles: roles.collect(), groups, holders: self.list(Self::holder)? })
    }

    fn role(&mut self) -> Result<Text> {
        let short = self.peek().is_any(&["SELECT", "INSERT", "UPDATE", "DELETE"]);
        let name = if short { self.any_identifier()?.name } else { self.word_or_string()? }.to_lowercase();
        Ok(if matches!(&*name, "select" | "insert" | "update" | "delete") {
            format!("query_{name}").into()
        } else {
            name
        })
    }

    /// `[domain:]name`.
    fn holder(&mut self) -> Result<Text> {
        let first = self.word_or_string()?;
        Ok(if self.skip(":") { format!("{first}:{}", self.word_or_string()?).into() } else { first })
    }
}
