//! Statements that change documents.

use super::Parser;
use super::expression::Level;
use crate::syntax::{Action, Change, Edit, Expr, Merge, NewDocument, Source};
use crate::{Error, Result, code};

impl Parser<'_> {
    /// What follows `INSERT` or `UPSERT`.
    pub(super) fn insert(&mut self, upsert: bool) -> Result<Change> {
        self.expect("INTO")?;
        let target = self.target()?;
        if self.eat("(") {
            self.skip("PRIMARY");
            self.expect("KEY")?;
            if !self.eat(",") {
                let document = self.new_document(true)?;
                return self.select().and_then(|select| {
                    self.finish_change(target, Action::InsertSelect { upsert, document, select })
                });
            }
            self.expect("VALUE")?;
            self.after(",", |parser| parser.expect("OPTIONS"))?;
            self.expect(")")?;
        }
        self.expect("VALUES")?;
        let rows = self.list(|parser| {
            parser.skip("VALUES");
            parser.in_parentheses(|parser| {
                let key = Some(parser.expr()?);
                parser.expect(",")?;
                Ok(NewDocument { key, value: Some(parser.expr()?), options: parser.after(",", Self::expr)? })
            })
        })?;
        self.finish_change(target, Action::Values { upsert, rows })
    }

    /// `key [, VALUE value] [, OPTIONS options])`. Unless it is `labelled`, the keywords may be left out.
    fn new_document(&mut self, labelled: bool) -> Result<NewDocument> {
        let mut document = NewDocument { key: Some(self.expr()?), value: None, options: None };
        while document.options.is_none() && self.eat(",") {
            if self.skip_before_operand(&["OPTIONS"]) || (document.value.is_some() && !labelled) {
                document.options = Some(self.expr()?);
            } else if document.value.is_none() && (self.skip_before_operand(&["VALUE"]) || !labelled) {
                document.value = Some(self.expr()?);
            } else {
                return Err(self.expecting(if document.value.is_none() { "VALUE" } else { "OPTIONS" }));
            }
        }
        self.expect(")")?;
        Ok(document)
    }

    pub(super) fn update(&mut self) -> Result<Change> {
        let target = self.hinted_target(None)?;
        let mut lets = self.list_after("LET", Self::assignment)?;
        let edits = self.edits()?;
        lets.extend(self.list_after("LET", Self::assignment)?);
        let filter = self.after("WHERE", Self::expr)?;
        self.finish_change(target, Action::Update { lets, edits, filter })
    }

    pub(super) fn delete(&mut self) -> Result<Change> {
        let target = self.hinted_target(Some("FROM"))?;
        let lets = self.list_after("LET", Self::assignment)?;
        let filter = self.after("WHERE", Self::expr)?;
        self.finish_change(target, Action::Delete { lets, filter })
    }

    pub(super) fn merge(&mut self) -> Result<Change> {
        let target = self.hinted_target(Some("INTO"))?;
        self.expect("USING")?;
        let source = self.source()?;
        self.expect("ON")?;
        let by_key = self.skip_key_words();
        if by_key {
            self.refuse_join_hint(&source, "the source of MERGE … ON KEY")?;
        }
        if target.keys.is_some() || (by_key && !target.indexes.is_empty()) {
            let message = "the target of MERGE cannot have USE KEYS, nor with ON KEY can it have USE INDEX";
            return Err(Error::new(code::SEMANTICS, message).at(target.place));
        }
        let on = self.expr()?;
        let lets = self.list_after("LET", Self::assignment)?;
        let mut merge = Merge { source, by_key, on, lets, update: None, delete: None, insert: None };
        while self.eat("WHEN") {
            let matched = merge.insert.is_some() || !self.eat("NOT");
            self.expect_all(&["MATCHED", "THEN"])?;
            if !matched {
                self.expect("INSERT")?;
                let document = if by_key {
                    NewDocument { key: None, value: Some(self.expr()?), options: None }
                } else {
                    self.expect("(")?;
                    self.skip_key_words();
                    self.new_document(false)?
                };
                merge.insert = Some((document, self.after("WHERE", Self::expr)?));
            } else if merge.update.is_none() && self.eat("UPDATE") {
                merge.update = Some((self.edits()?, self.after("WHERE", Self::expr)?));
            } else if merge.delete.is_none() && self.eat("DELETE") {
                merge.delete = Some(self.after("WHERE", Self::expr)?);
            } else {
                return Err(self.error(
                    "MERGE takes at most one UPDATE and one DELETE when matched, and one INSERT when not",
                ));
            }
        }
        self.finish_change(target, Action::Merge(Box::new(merge)))
    }

    fn hinted_target(&mut self, keyword: Option<&'static str>) -> Result<Source> {
        let hints_at = self.at;
        self.expect_all(keyword.as_slice())?;
        let mut target = self.target()?;
        self.apply_hints(hints_at, &mut target, &mut []);
        Ok(target)
    }

    fn finish_change(&mut self, target: Source, action: Action) -> Result<Change> {
        let inserts = matches!(action, Action::Values { .. } | Action::InsertSelect { .. });
        let (offset, limit) = if inserts { (None, None) } else { self.offset_and_limit()? };
        Ok(Change { target, action, offset, limit, returning: self.after("RETURNING", Self::projection)? })
    }

    fn edits(&mut self) -> Result<Vec<Edit>> {
        let mut edits = self.list_after("SET", |parser| parser.edit(true))?;
        edits.extend(self.list_after("UNSET", |parser| parser.edit(false))?);
        if edits.is_empty() { Err(self.unexpected()) } else { Ok(edits) }
    }

    fn edit(&mut self, set: bool) -> Result<Edit> {
        if !self.peek().is_name() {
            return Err(self.expecting("a name"));
        }
        let path = self.operand(Level::Sign)?;
        if !is_path(&path) {
            return Err(self.error("only a field or an element can be set or unset"));
        }
        let value = if set { self.expect("=").and_then(|()| self.expr()).map(Some)? } else { None };
        let (mut loops, mut condition) = (Vec::new(), None);
        while self.eat("FOR") {
            loops.push(self.list(Self::binding)?);
            if loops.len() > super::MAX_DEPTH {
                return Err(self.error(format!("FOR is nested more than {} deep", super::MAX_DEPTH)));
            }
        }
        if !loops.is_empty() {
            condition = self.after("WHEN", Self::expr)?;
            self.expect("END")?;
        }
        Ok(Edit { path, value, loops, condition })
    }
}

fn is_path(expr: &Expr) -> bool {
    match expr {
        Expr::Identifier(_) => true,
        Expr::Field(base, _) | Expr::ComputedField { base, .. } | Expr::Element(base, _) => {
            matches!(&**base, Expr::Call(call) if call.name.is("META")) || is_path(base)
        }
        _ => false,
    }
}
