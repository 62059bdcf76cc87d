//! Binding FROM: its terms and joins.

use settee_storage::Collection;

use super::{Binder, Kind, Variable, implicit_name, invalid};
use crate::definitions::external;
use crate::plan::{Access, Expr, ExternalScan, Join, Reads, Scan, Source, Step};
use crate::syntax::{self, Binary, JoinKind, Name, On, Origin};
use crate::{Error, Privilege, Result, Text, Value, code, definitions};

impl Binder<'_> {
    pub(super) fn from(&mut self, first: &syntax::Source, joins: &[syntax::Join]) -> Result<Vec<Step>> {
        let is_comma = |join: &syntax::Join| join.kind == JoinKind::Join && join.on.is_none();
        let is_by_key = |join: &syntax::Join| matches!(join.on, Some(On::Keys(_) | On::KeyFor(..)));
        if let Some(comma) = joins.iter().position(is_comma)
            && let Some(other) = joins
                .iter()
                .enumerate()
                .find(|(index, join)| is_by_key(join) || *index > comma && join.on.is_some())
        {
            return Err(invalid("a comma join cannot go with ON KEYS, nor come before a JOIN")
                .at(other.1.source.place));
        }
        let (first, second, joins) = match joins {
            [right @ syntax::Join { kind: JoinKind::Right, .. }, rest @ ..] => {
                let left = syntax::Join { kind: JoinKind::Join, source: first.clone(), ..right.clone() };
                (&right.source, Some(left), rest)
            }
            _ => (first, None, joins),
        };
        let mut steps = vec![self.term(first, false, None)?];
        self.level.only_row = self.variables.last().cloned();
        for join in second.iter().chain(joins) {
            steps.push(self.join(join)?);
        }
        Ok(steps.into_iter().map(|join| Step::Join(Box::new(join))).collect())
    }

    fn join(&mut self, join: &syntax::Join) -> Result<Join> {
        if join.kind == JoinKind::Right {
            return Err(invalid("RIGHT JOIN must be the first join, with a single term on its left")
                .at(join.source.place));
        }
        let keys = if let Some(On::Keys(keys)) = &join.on { Some(keys) } else { None };
        let mut bound = self.term(&join.source, join.kind == JoinKind::Unnest, keys)?;
        let condition = match &join.on {
            Some(On::KeyFor(key, alias)) => {
                let meta = self.find(&alias.name, false).and_then(|left| left.meta);
                let meta = meta.ok_or_else(|| {
                    invalid(format!("{} is not the alias of a keyspace", alias.name)).at(alias.place)
                })?;
                self.level.only_row = self.variables.last().cloned();
                Some(Expr::binary(Binary::Equal, self.expr(key)?, Expr::Variable(meta).field("id")))
            }
            Some(On::Condition(condition)) => {
                self.level.only_row = None;
                Some(self.expr(condition)?)
            }
            _ => None,
        };
        self.level.only_row = None;
        bound.on.extend(condition);
        Ok(Join { outer: join.outer, nest: join.kind == JoinKind::Nest, ..bound })
    }

    /// Binds a source and brings its alias into scope. `on_keys` is what follows a join's `ON KEYS`.
    pub(super) fn term(
        &mut self,
        term: &syntax::Source,
        unnest: bool,
        on_keys: Option<&syntax::Expr>,
    ) -> Result<Join> {
        let keys = on_keys.or(term.keys.as_ref()).map(|keys| self.expr(keys)).transpose()?;
        let origin = match &term.origin {
            Origin::Expr(syntax::Expr::Parameter(..)) if keys.is_some() => {
                &Origin::Name(self.keyspace_name(term)?)
            }
            origin => origin,
        };
        let (source, implicit, kind) = match origin {
            Origin::Name(name) => self.named_source(name, keys, &term.indexes)?,
            Origin::Expr(_) if keys.is_some() => return Err(needs_keyspace().at(term.place)),
            Origin::Expr(syntax::Expr::Subquery(select)) if !unnest => {
                // One that is correlated is read row by row, and any other is kept by its join.
                (Source::Query(self.select(select)?.0), None, Kind::Row)
            }
            Origin::Expr(expr) => {
                let value = self.expr(expr)?;
                let reads_with =
                    self.variables.iter().any(|it| it.kind == Kind::With && value == Expr::Variable(it.slot));
                let source = if unnest { Source::Unnest(value) } else { Source::Values(value) };
                (
                    source,
                    implicit_name(expr).map(|name| name.name.clone()),
                    if reads_with { Kind::WithRow } else { Kind::Row },
                )
            }
        };
        let (name, kind) = match (&term.alias, implicit) {
            (Some(alias), implicit) => (
                alias.name.clone(),
                if kind == Kind::WithRow && implicit.as_ref() == Some(&alias.name) {
                    kind
                } else {
                    Kind::Row
                },
            ),
            (None, Some(implicit)) => (implicit, kind),
            (None, None) => {
                return Err(invalid("this term of FROM needs an alias: add AS and a name").at(term.place));
            }
        };
        let slot = self.declare(&name, term.alias.as_ref().map_or(term.place, |alias| alias.place), kind)?;
        let has_meta = matches!(source, Source::Collection(_) | Source::System(..) | Source::External(_));
        let meta = has_meta.then(|| self.layout.slot(format!("META({name})")));
        let position =
            matches!(source, Source::Unnest(_)).then(|| self.layout.slot(format!("UNNEST_POS({name})")));
        if let Some(variable) = self.variables.last_mut() {
            (variable.meta, variable.position) = (meta, position);
        }
        Ok(Join { meta: meta.or(position), ..Join::inner(source, slot) })
    }

    fn named_source(
        &mut self,
        name: &Name,
        keys: Option<Expr>,
        hints: &[Text],
    ) -> Result<(Source, Option<Text>, Kind)> {
        let implicit = name.parts.last().cloned();
        if let Some(variable) = self.start_of_path(name)? {
            if keys.is_some() {
                return Err(needs_keyspace().at(name.place));
            }
            let kind =
                if variable.kind == Kind::With && name.parts.len() == 1 { Kind::WithRow } else { Kind::Row };
            let path = name.parts[1..].iter().cloned().fold(Expr::Variable(variable.slot), Expr::field);
            return Ok((Source::Values(path), implicit, kind));
        }
        let source = match (name.namespace.as_deref(), &name.parts[..]) {
            (Some("system" | "#system"), [own]) => {
                let rows =
                    definitions::system_keyspace(self.context, own).map_err(|error| error.at(name.place))?;
                Source::System(own.clone(), rows, keys)
            }
            _ if let Some((own, collection)) = external::find(self.context, name, self.around.scope)? => {
                if keys.is_some() || !hints.is_empty() {
                    return Err(external::only_for_reading(&own).at(name.place));
                }
                Source::External(Box::new(ExternalScan { name: own, collection, reads: Reads::default() }))
            }
            _ => {
                self.scan(self.context.collection(name, self.around.scope, Privilege::Select)?, keys, hints)?
            }
        };
        Ok((source, implicit, Kind::Keyspace))
    }

    pub(super) fn scan(&self, collection: Collection, keys: Option<Expr>, hints: &[Text]) -> Result<Source> {
        let name = self.context.catalog().collection(collection.id())?.name.clone();
        let access = keys.map_or(Access::Range(Vec::new()), Access::Keys);
        Ok(Source::Collection(Box::new(Scan {
            collection,
            name,
            access,
            reads: Reads::default(),
            first_reads: None,
            hints: hints.to_vec(),
            time_bounds: Vec::new(),
            estimate: None,
        })))
    }

    /// The variable that a dotted name starts with, unless it is to be taken for a keyspace.
    fn start_of_path(&self, name: &Name) -> Result<Option<&Variable>> {
        let first = &name.parts[0];
        let Some(variable) = self.find(first, false).filter(|_| name.namespace.is_none()) else {
            return Ok(None);
        };
        let is_keyspace = || {
            self.context.keyspace(name, self.around.scope).is_ok_and(|it| {
                self.context.catalog().find(&it).is_ok() || external::exists(self.context, &it)
            })
        };
        match (variable.kind, name.parts.len()) {
            (Kind::Keyspace, 1) => Ok(None),
            (Kind::Keyspace, 3) if is_keyspace() => Ok(None),
            (Kind::WithRow, 1)
                if self.variables[self.level.first_variable..].iter().any(|it| it.slot == variable.slot) =>
            {
                Ok(self.variables.iter().rfind(|it| it.kind == Kind::With && it.name == *first))
            }
            (Kind::WithRow, 1) => {
                let message = format!(
                    "Ambiguous reference to {first}, which names a WITH and its row: give the row an alias"
                );
                Err(Error::new(code::AMBIGUOUS_REFERENCE, message).at(name.place))
            }
            _ => Ok(Some(variable)),
        }
    }

    /// The name of a term that must be a keyspace, which a parameter may give.
    pub(super) fn keyspace_name(&self, term: &syntax::Source) -> Result<Name> {
        match &term.origin {
            Origin::Name(name) => Ok(name.clone()),
            Origin::Expr(syntax::Expr::Parameter(parameter, place)) => {
                match self.parameter(parameter, *place)? {
                    Value::String(text) => Ok(Name { place: *place, ..syntax::parse_name(&text)? }),
                    other => Err(invalid(format!(
                        "${parameter} is to name a keyspace, but is a {}",
                        other.type_name()
                    ))
                    .at(*place)),
                }
            }
            Origin::Expr(_) => Err(invalid("a keyspace is needed here").at(term.place)),
        }
    }
}

fn needs_keyspace() -> Error {
    invalid("USE KEYS and ON KEYS need a keyspace")
}
