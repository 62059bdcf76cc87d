//! Binding INSERT, UPSERT, UPDATE, DELETE and MERGE.

use settee_storage::Collection;

use super::{Binder, Kind, invalid};
use crate::context::path_of;
use crate::plan::{Action, Block, Change, Edit, Expr, Join, Operator, Slot, Source, Step};
use crate::syntax::{self, Merge, NewDocument, Unary};
use crate::{Columns, Privilege, Result, Text};

/// The steps that find the rows, and what is done for each.
type Rows = (Vec<Step>, Vec<(Option<Expr>, Action)>);

struct Target {
    collection: Collection,
    alias: Text,
    slot: Slot,
    meta: Slot,
}

impl Binder<'_> {
    pub(super) fn change(&mut self, change: &syntax::Change) -> Result<(Change, Columns)> {
        let (offset, limit) = (self.optional(&change.offset)?, self.optional(&change.limit)?);
        let written = self.keyspace_name(&change.target)?;
        let name = self.context.keyspace(&written, self.around.scope)?;
        let privileges = privileges(change);
        privileges.iter().try_for_each(|privilege| self.context.authorize(*privilege, &path_of(&name)))?;
        let collection = self.context.collection(&written, self.around.scope, privileges[0])?;
        let alias = change
            .target
            .alias
            .as_ref()
            .map_or(&written.parts[written.parts.len() - 1], |alias| &alias.name)
            .clone();
        let (slot, meta) = (self.layout.slot(alias.clone()), self.layout.slot(format!("META({alias})")));
        let target = Target { collection, alias, slot, meta };

        let (steps, actions) = match &change.action {
            syntax::Action::Values { upsert, rows } => self.values(*upsert, rows)?,
            syntax::Action::InsertSelect { upsert, document, select } => {
                self.insert_select(*upsert, document, select)?
            }
            syntax::Action::Update { lets, edits, filter } => {
                let steps = self.matching(&target, &change.target, lets, filter)?;
                (steps, vec![(None, Action::Update(self.edits(edits, &target)?))])
            }
            syntax::Action::Delete { lets, filter } => {
                (self.matching(&target, &change.target, lets, filter)?, vec![(None, Action::Delete)])
            }
            syntax::Action::Merge(merge) => self.merge(&target, &change.target, merge)?,
        };
        self.variables.retain(|variable| variable.slot != slot && !variable.name.is_empty());
        self.enter(&target, &change.target);
        let (returning, columns) = match &change.returning {
            None => (None, Columns::default()),
            Some(projection) => {
                let terms = self.terms(projection)?;
                self.projection(projection, terms).map(|(result, columns)| (Some(result), columns))?
            }
        };
        let (Target { collection, .. }, once_each) =
            (target, matches!(change.action, syntax::Action::Merge(_)));
        Ok((
            Change {
                collection,
                name,
                slot,
                meta,
                offset,
                limit,
                rows: Block::new(steps, Expr::Variable(slot)),
                actions,
                once_each,
                returning,
                returned_meta: Default::default(),
            },
            columns,
        ))
    }

    /// Brings the target into scope, as what bare fields belong to.
    fn enter(&mut self, target: &Target, term: &syntax::Source) {
        let kind = if term.alias.is_some() { Kind::Row } else { Kind::Keyspace };
        let variable = super::Variable {
            name: target.alias.clone(),
            slot: target.slot,
            meta: Some(target.meta),
            position: None,
            kind,
        };
        self.variables.push(variable.clone());
        self.level.only_row = Some(variable);
    }

    fn read(&self, target: &Target, term: &syntax::Source, keys: Option<Expr>) -> Result<Join> {
        Ok(Join {
            meta: Some(target.meta),
            ..Join::inner(self.scan(target.collection.clone(), keys, &term.indexes)?, target.slot)
        })
    }

    fn matching(
        &mut self,
        target: &Target,
        term: &syntax::Source,
        lets: &[(syntax::Identifier, syntax::Expr)],
        filter: &Option<syntax::Expr>,
    ) -> Result<Vec<Step>> {
        let keys = self.optional(&term.keys)?;
        let mut steps = vec![Step::Join(Box::new(self.read(target, term, keys)?))];
        self.enter(target, term);
        steps.extend(self.lets(lets, Kind::Let)?);
        steps.extend(self.optional(filter)?.map(Step::Filter));
        Ok(steps)
    }

    fn values(&mut self, upsert: bool, rows: &[NewDocument]) -> Result<Rows> {
        let mut bind = |row: &NewDocument| {
            let parts = [&row.key, &row.value, &row.options]
                .map(|part| Ok(self.optional(part)?.unwrap_or(Expr::MISSING)));
            Ok(Expr::Operation(Operator::Array, parts.into_iter().collect::<Result<_>>()?))
        };
        let rows = rows.iter().map(&mut bind).collect::<Result<_>>()?;
        let slot = self.layout.slot("VALUES");
        let part = |index: i64| {
            Expr::Operation(Operator::Element, vec![Expr::Variable(slot), Expr::Constant(index.into())])
        };
        let insert = Action::Insert { upsert, key: part(0), value: part(1), options: Some(part(2)) };
        Ok((vec![Step::Join(Box::new(Join::inner(Source::Rows(rows), slot)))], vec![(None, insert)]))
    }

    fn insert_select(
        &mut self,
        upsert: bool,
        document: &NewDocument,
        select: &syntax::Select,
    ) -> Result<Rows> {
        let query = self.select(select)?.0;
        let slot = self.add(Text::new(), Kind::Row);
        self.level.only_row = self.variables.last().cloned();
        let key = self.optional(&document.key)?.unwrap_or(Expr::MISSING);
        let insert = self.insert(upsert, key, document, slot)?;
        Ok((vec![Step::Join(Box::new(Join::inner(Source::Query(query), slot)))], vec![(None, insert)]))
    }

    /// A document with no value of its own is the row in `source`.
    fn insert(&mut self, upsert: bool, key: Expr, document: &NewDocument, source: Slot) -> Result<Action> {
        let value = self.optional(&document.value)?.unwrap_or(Expr::Variable(source));
        Ok(Action::Insert { upsert, key, value, options: self.optional(&document.options)? })
    }

    fn merge(&mut self, target: &Target, term: &syntax::Source, merge: &Merge) -> Result<Rows> {
        if term.keys.is_some() || merge.by_key && !term.indexes.is_empty() {
            return Err(
                invalid("the target of MERGE takes no USE KEYS, and with ON KEY no USE INDEX").at(term.place)
            );
        }
        let source = self.term(&merge.source, false, None)?;
        let (source_row, source_slot) = (self.variables.last().cloned(), source.slot);
        if source_row.as_ref().is_some_and(|row| row.name == target.alias) {
            return Err(super::duplicate(&target.alias).at(merge.source.place));
        }
        self.level.only_row.clone_from(&source_row);
        let mut steps = vec![Step::Join(Box::new(source))];
        let key = merge.by_key.then(|| self.layout.slot("KEY"));
        if let Some(key) = key {
            steps.push(Step::Let(key, self.expr(&merge.on)?));
        }
        let mut join = self.read(
            target,
            term,
            key.map(|key| Expr::Operation(Operator::Array, vec![Expr::Variable(key)])),
        )?;
        self.enter(target, term);
        let target_row = self.level.only_row.take();
        if !merge.by_key {
            join.on.push(self.expr(&merge.on)?);
        }
        steps.push(Step::Join(Box::new(Join { outer: true, ..join })));
        steps.extend(self.lets(&merge.lets, Kind::Let)?);

        let mut actions = Vec::new();
        self.level.only_row = target_row;
        if let Some((edits, condition)) = &merge.update {
            actions.push((self.optional(condition)?, Action::Update(self.edits(edits, target)?)));
        }
        if let Some(condition) = &merge.delete {
            actions.push((self.optional(condition)?, Action::Delete));
        }
        self.level.only_row = source_row;
        if let Some((document, condition)) = &merge.insert {
            let key = match (key, &document.key) {
                (Some(slot), None) => Expr::Variable(slot),
                (None, Some(key)) => self.expr(key)?,
                (Some(_), Some(_)) => {
                    return Err(invalid(
                        "MERGE … ON KEY inserts under that key, so its INSERT takes only a value",
                    ));
                }
                (None, None) => {
                    return Err(invalid("the INSERT of MERGE … ON needs a key: INSERT (KEY …, VALUE …)"));
                }
            };
            let unmatched =
                Expr::Operation(Operator::Unary(Unary::IsMissing), vec![Expr::Variable(target.meta)]);
            let condition = Expr::Operation(
                Operator::And,
                [unmatched].into_iter().chain(self.optional(condition)?).collect(),
            );
            actions.push((Some(condition), self.insert(false, key, document, source_slot)?));
        }
        Ok((steps, actions))
    }

    fn edits(&mut self, edits: &[syntax::Edit], target: &Target) -> Result<Vec<Edit>> {
        let mut bind = |edit: &syntax::Edit| {
            self.with_locals(|binder| {
                let loops =
                    edit.loops.iter().map(|bindings| binder.bindings(bindings)).collect::<Result<_>>()?;
                let path = binder.expr(&edit.path)?;
                binder.check_settable(&path, target, &edit.path)?;
                let value = binder.optional(&edit.value)?.unwrap_or(Expr::MISSING);
                Ok(Edit { path, value, loops, condition: binder.optional(&edit.condition)? })
            })
        };
        edits.iter().map(&mut bind).collect()
    }

    fn check_settable(&self, path: &Expr, target: &Target, text: &syntax::Expr) -> Result<()> {
        match path {
            Expr::Field(base, name) if **base == Expr::Variable(target.meta) => match name.as_str() {
                "expiration" | "xattrs" => Ok(()),
                _ => Err(invalid(format!(
                    "{text} cannot be changed: of META(), only expiration and xattrs can"
                ))),
            },
            Expr::Field(base, _) => self.check_settable(base, target, text),
            Expr::Operation(Operator::Element | Operator::ComputedField { .. }, operands) => {
                self.check_settable(&operands[0], target, text)
            }
            Expr::Variable(slot)
                if *slot == target.slot || self.locals[..self.locals_in_use].contains(slot) =>
            {
                Ok(())
            }
            _ => Err(invalid(format!("{text} cannot be changed: it is not a path in {}", target.alias))),
        }
    }
}

/// At least one.
fn privileges(change: &syntax::Change) -> Vec<Privilege> {
    use Privilege::{Delete, Insert, Select, Update};
    let mut privileges = match &change.action {
        syntax::Action::Values { upsert: true, .. } | syntax::Action::InsertSelect { upsert: true, .. } => {
            vec![Insert, Update]
        }
        syntax::Action::Values { .. } | syntax::Action::InsertSelect { .. } => vec![Insert],
        syntax::Action::Update { .. } => vec![Update],
        syntax::Action::Delete { .. } => vec![Delete],
        syntax::Action::Merge(merge) => {
            let all = [
                (merge.update.is_some(), Update),
                (merge.delete.is_some(), Delete),
                (merge.insert.is_some(), Insert),
            ];
            all.into_iter().filter_map(|(is_used, privilege)| is_used.then_some(privilege)).collect()
        }
    };
    if change.returning.is_some() || matches!(change.action, syntax::Action::Merge(_)) {
        privileges.push(Select);
    }
    privileges
}
