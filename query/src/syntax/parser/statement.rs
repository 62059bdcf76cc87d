//! Tells the statements apart, and parses the short ones.

use super::{Kind, Parser};
use crate::Result;
use crate::syntax::{Change, Statement, TransactionStatement};

const TRANSACTION: &[&str] = &["WORK", "TRAN", "TRANSACTION"];

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        let change = |change: Change| Statement::Change(Box::new(change));
        if self.sees_query() || self.peek().is("(") {
            return Ok(Statement::Select(Box::new(self.select()?)));
        }
        self.expected.push("SELECT");
        if let Some(definition) = self.definition()? {
            return Ok(Statement::Define(Box::new(definition)));
        }
        match () {
            () if self.eat("INSERT") => self.insert(false).map(change),
            () if self.eat("UPSERT") => self.insert(true).map(change),
            () if self.eat("UPDATE") => self.update().map(change),
            () if self.eat("DELETE") => self.delete().map(change),
            () if self.eat("MERGE") => self.merge().map(change),
            () if self.eat("EXPLAIN") => {
                let analyze = self.skip("ANALYZE");
                Ok(Statement::Explain { statement: Box::new(self.descend(1, Self::statement)?), analyze })
            }
            () if self.skip("COPY") => self.copy_to(),
            () if self.eat("PREPARE") => self.prepare(),
            () if self.eat("EXECUTE") => self.execute(),
            () if self.sees(&["USING", "AI"]) => Err(self.unsupported("USING AI")),
            () => self.transaction().map(Statement::Transaction),
        }
    }

    fn prepare(&mut self) -> Result<Statement> {
        let force = self.skip("FORCE");
        let named = self.peek().kind != Kind::Reserved
            && !self.peek().is("(")
            && self.ahead(1).is_any(&["FROM", "AS"]);
        let name = if named { Some(self.word_or_string()?) } else { None };
        if named {
            self.advance();
        }
        let start = self.peek().offset;
        let statement = Box::new(self.descend(1, Self::statement)?);
        let text = self.text_from(start);
        Ok(Statement::Prepare { name, force, statement, text })
    }

    fn execute(&mut self) -> Result<Statement> {
        if self.eat("FUNCTION") {
            let name = self.name()?;
            self.expect("(")?;
            return Ok(Statement::ExecuteFunction { name, arguments: self.list_until(")", Self::expr)? });
        }
        Ok(Statement::Execute { name: self.word_or_string()?, using: self.after("USING", Self::expr)? })
    }

    fn transaction(&mut self) -> Result<TransactionStatement> {
        let level = |parser: &mut Self| parser.expect_all(&["LEVEL", "READ", "COMMITTED"]);
        Ok(if self.eat_any(&["BEGIN", "START"]) {
            self.eat_any(TRANSACTION);
            self.after("ISOLATION", level)?;
            TransactionStatement::Begin
        } else if self.eat("COMMIT") {
            self.eat_any(TRANSACTION);
            TransactionStatement::Commit
        } else if self.eat("ROLLBACK") {
            self.eat_any(TRANSACTION);
            TransactionStatement::Rollback(
                self.after("TO", |parser| parser.expect("SAVEPOINT").and_then(|()| parser.word()))?,
            )
        } else if self.eat("SAVEPOINT") {
            TransactionStatement::Savepoint(self.word()?)
        } else {
            self.expect_all(&["SET", "TRANSACTION", "ISOLATION"])?;
            level(self)?;
            TransactionStatement::SetIsolation
        })
    }
}
