//! Statements about indexes and statistics.

use super::Parser;
use crate::syntax::{Definition, Expr, Index, IndexKey, Indexed, Name, Verb};
use crate::{Result, Text};

/// The name of a primary index that was given none.
const PRIMARY: &str = "#primary";

impl Parser<'_> {
    /// What follows `INDEX`, in a statement that began at the offset `start`.
    pub(super) fn index_statement(&mut self, verb: Verb, primary: bool, start: usize) -> Result<Definition> {
        let (keyspace, name, lenient) = self.index_on_keyspace(verb, primary)?;
        if verb != Verb::Create {
            self.index_type()?;
            if verb == Verb::Drop {
                return Ok(Definition::DropIndex { keyspace, name, primary, lenient });
            }
            self.expect("WITH")?;
            return Ok(Definition::AlterIndex { keyspace, name, with: self.expr()? });
        }
        let keys = if primary { Vec::new() } else { self.index_keys()? };
        let partition = self.after("PARTITION", |parser| {
            parser.expect_all(&["BY", "HASH"])?;
            parser.in_parentheses(|parser| parser.list(Self::expr))
        })?;
        let condition = if primary { None } else { self.after("WHERE", Self::expr)? };
        self.index_type()?;
        let index = Index { name, keys, partition: partition.unwrap_or_default(), condition };
        Ok(Definition::CreateIndex {
            keyspace,
            index,
            lenient,
            with: self.options()?,
            text: self.text_from(start),
        })
    }

    /// `name ON keyspace` or `keyspace.name`, and whether it is lenient.
    fn index_on_keyspace(&mut self, verb: Verb, primary: bool) -> Result<(Name, Text, bool)> {
        let ((path, name), lenient) = self.leniently(verb, |parser| {
            if primary && parser.peek().is_any(&["ON", "IF"]) {
                return Ok((None, PRIMARY.into()));
            }
            if verb == Verb::Create || !parser.ahead(1).is_any(&[".", ":"]) {
                return Ok((None, parser.index_name()?));
            }
            let mut path = parser.name()?;
            match path.parts.pop() {
                Some(name) if !path.parts.is_empty() => Ok((Some(path), name)),
                _ => Err(parser.expecting(".")),
            }
        })?;
        let keyspace = path.map_or_else(|| self.expect("ON").and_then(|()| self.name()), Ok)?;
        Ok((keyspace, name, lenient))
    }

    fn index_type(&mut self) -> Result<()> {
        match self.eat("USING") {
            true if self.peek().is("FTS") => Err(self.unsupported("Search indexes (USING FTS)")),
            true => self.expect("GSI"),
            false => Ok(()),
        }
    }

    fn index_keys(&mut self) -> Result<Vec<IndexKey>> {
        self.in_parentheses(|parser| parser.list(|parser| parser.index_key(Self::indexed)))
    }

    fn index_key(&mut self, value: fn(&mut Self) -> Result<Indexed>) -> Result<IndexKey> {
        let value = value(self)?;
        let missing = |parser: &mut Self| parser.after("INCLUDE", |parser| parser.expect("MISSING"));
        let missing_first = missing(self)?.is_some();
        let descending = self.choice(&[("ASC", false), ("DESC", true)]).unwrap_or(false);
        let include_missing = missing_first || missing(self)?.is_some();
        if self.peek().is("VECTOR") {
            return Err(self.unsupported("vector indexes"));
        }
        Ok(IndexKey { value, descending, include_missing })
    }

    fn indexed(&mut self) -> Result<Indexed> {
        let open = self.parentheses_before(&["ALL", "DISTINCT"]);
        let Some(distinct) = self.choice(&[("ALL", false), ("DISTINCT", true)]) else {
            return self.expr().map(Indexed::Value);
        };
        let open = open + self.parentheses_before(&["ARRAY"]);
        let indexed = if self.eat("ARRAY") {
            let each = Box::new(self.descend(1, Self::mapping)?);
            self.expect("FOR")?;
            let bindings = self.list(Self::binding)?;
            let condition = self.after("WHEN", Self::expr)?;
            self.expect("END")?;
            Indexed::Mapped { distinct, each, bindings, condition }
        } else {
            Indexed::Elements { distinct, array: self.expr()? }
        };
        (0..open).try_for_each(|_| self.expect(")")).map(|()| indexed)
    }

    fn mapping(&mut self) -> Result<Indexed> {
        if !self.skip("FLATTEN_KEYS") {
            return self.indexed();
        }
        let key = |parser: &mut Self| parser.index_key(|parser| parser.expr().map(Indexed::Value));
        self.in_parentheses(|parser| parser.list(key)).map(Indexed::Flattened)
    }

    /// Takes and counts the opening parentheses that come next, if one of the keywords follows them.
    fn parentheses_before(&mut self, keywords: &[&str]) -> usize {
        let count = (0..).take_while(|&at| self.ahead(at).is("(")).count();
        if self.ahead(count).is_any(keywords) { (0..count).filter(|_| self.skip("(")).count() } else { 0 }
    }

    pub(super) fn build_index(&mut self) -> Result<Definition> {
        self.expect_all(&["INDEX", "ON"])?;
        let keyspace = self.name()?;
        let terms = self.index_terms()?;
        self.index_type()?;
        Ok(Definition::BuildIndex { keyspace, terms })
    }

    fn index_terms(&mut self) -> Result<Vec<Expr>> {
        let term = |parser: &mut Self| {
            if parser.peek().is("#") || (parser.peek().is_name() && parser.ahead(1).is_any(&[",", ")"])) {
                return Ok(Expr::Literal(parser.index_name()?.into()));
            }
            if parser.sees_query() { Ok(Expr::Subquery(Box::new(parser.select()?))) } else { parser.expr() }
        };
        self.in_parentheses(|parser| parser.list(term))
    }

    /// What follows `ANALYZE` or `UPDATE STATISTICS`.
    pub(super) fn analyze(&mut self) -> Result<Definition> {
        self.skip("FOR");
        self.skip_before_operand(&["KEYSPACE", "COLLECTION"]);
        let one_index = self.skip_before_operand(&["INDEX"]);
        let keyspace = if one_index { self.index_on_keyspace(Verb::Alter, false)?.0 } else { self.name()? };
        let delete = self.eat("DELETE");
        if delete {
            self.eat_any(&["ALL", "STATISTICS"]);
        }
        if self.peek().is("(") {
            self.index_keys()?;
        } else if self.eat("INDEX") && !self.eat("ALL") {
            self.index_terms()?;
        }
        self.index_type()?;
        Ok(Definition::Analyze { keyspace, delete, with: self.options()? })
    }
}
