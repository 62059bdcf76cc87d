//! Statements that define or describe something, but for indexes and users.

use super::{Kind, Parser};
use crate::syntax::{Container, Definition, Expr, Name, Statement, Verb};
use crate::{Object, Result, Value};

impl Parser<'_> {
    /// The definition that comes next, if one does.
    pub(super) fn definition(&mut self) -> Result<Option<Definition>> {
        let start = self.peek().offset;
        let verbs = [("CREATE", Verb::Create), ("ALTER", Verb::Alter), ("DROP", Verb::Drop)];
        Ok(Some(if let Some(verb) = self.choice(&verbs) {
            self.object_of(verb, start)?
        } else if self.eat("BUILD") {
            self.build_index()?
        } else if self.eat("INFER") {
            self.skip_before_operand(&["COLLECTION", "KEYSPACE"]);
            Definition::Infer { keyspace: self.name()?, with: self.options()? }
        } else if self.skip_all(&["EXPLAIN", "FUNCTION"]) {
            Definition::ExplainFunction(self.name()?)
        } else if self.eat("ANALYZE") || self.skip_update_statistics() {
            self.analyze()?
        } else if self.skip("ADVISE") {
            self.skip("INDEX");
            match self.descend(1, Self::statement)? {
                Statement::Select(_) | Statement::Change(_) => Definition::Advise,
                _ => return Err(self.error("ADVISE takes SELECT, UPDATE, DELETE or MERGE")),
            }
        } else if let Some(grant) = self.choice(&[("GRANT", true), ("REVOKE", false)]) {
            Definition::Access(self.roles(grant)?)
        } else {
            return Ok(None);
        }))
    }

    /// A keyspace may be called `statistics` too.
    fn skip_update_statistics(&mut self) -> bool {
        let updates = |at| self.ahead(at).is_any(&["SET", "UNSET", "USE", "AS"]);
        !self.ahead(2).is(".") && !updates(2) && !updates(3) && self.skip_all(&["UPDATE", "STATISTICS"])
    }

    fn object_of(&mut self, verb: Verb, start: usize) -> Result<Definition> {
        let containers = [
            ("COLLECTION", Container::Collection),
            ("SCOPE", Container::Scope),
            ("BUCKET", Container::Bucket),
            ("DATABASE", Container::Bucket),
        ];
        if self.eat("INDEX") {
            self.index_statement(verb, false, start)
        } else if verb != Verb::Alter && self.eat("PRIMARY") {
            self.expect("INDEX")?;
            self.index_statement(verb, true, start)
        } else if !(verb == Verb::Alter && self.peek().is("SCOPE"))
            && let Some(kind) = self.choice(&containers)
        {
            let (name, lenient) = self.leniently(verb, Self::name)?;
            let with = if verb == Verb::Drop || kind == Container::Scope { None } else { self.options()? };
            Ok(Definition::Container { kind, verb, name, lenient, with })
        } else if verb == Verb::Create && self.eat("OR") {
            self.expect_all(&["REPLACE", "FUNCTION"])?;
            self.create_function(true)
        } else if verb == Verb::Create && self.eat("FUNCTION") {
            self.create_function(false)
        } else if verb == Verb::Drop && self.eat("FUNCTION") {
            let (name, lenient) = self.leniently(verb, Self::name)?;
            Ok(Definition::DropFunction { name, lenient })
        } else if verb != Verb::Alter && self.skip("EXTERNAL") {
            self.external_collection(verb)
        } else if self.eat("SEQUENCE") {
            let (name, lenient) = self.leniently(verb, Self::name)?;
            let with = if verb == Verb::Drop { None } else { Some(self.sequence_options(verb)?) };
            Ok(Definition::Sequence { verb, name, lenient, with })
        } else if self.eat("USER") {
            self.user(verb).map(Definition::Access)
        } else if self.eat("GROUP") {
            self.group(verb).map(Definition::Access)
        } else if self.peek().is("VECTOR") {
            Err(self.unsupported("vector indexes"))
        } else {
            Err(self.unexpected())
        }
    }

    /// `IF NOT EXISTS` or `IF EXISTS`, whichever suits the verb.
    pub(super) fn lenience(&mut self, verb: Verb) -> Result<bool> {
        if verb == Verb::Alter || !self.eat("IF") {
            return Ok(false);
        }
        self.expect_all(if verb == Verb::Create { &["NOT", "EXISTS"] } else { &["EXISTS"] }).map(|()| true)
    }

    /// A name, with `IF [NOT] EXISTS` on either side.
    pub(super) fn leniently<T>(
        &mut self,
        verb: Verb,
        name: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, bool)> {
        let before = self.lenience(verb)?;
        Ok((name(self)?, before || self.lenience(verb)?))
    }

    pub(super) fn options(&mut self) -> Result<Option<Expr>> {
        self.after("WITH", Self::expr)
    }

    fn create_function(&mut self, replace: bool) -> Result<Definition> {
        let ((name, parameters), lenient) = self.leniently(Verb::Create, |parser| {
            let name: Name = parser.name()?;
            parser.expect("(")?;
            if parser.eat("...") {
                return parser.expect(")").map(|()| (name, None));
            }
            Ok((name, Some(parser.list_until(")", Self::word)?)))
        })?;
        if replace && lenient {
            return Err(self.error("OR REPLACE and IF NOT EXISTS cannot both be given"));
        }
        self.function_parameters = parameters.clone().unwrap_or_default();
        let braces = self.eat("{");
        if !braces {
            self.expect("LANGUAGE")?;
            if self.peek().is_any(&["JAVASCRIPT", "GOLANG"]) {
                return Err(self.unsupported("functions in JavaScript or Go; write an inline function"));
            }
            self.expect_all(&["INLINE", "AS"])?;
        }
        let start = self.peek().offset;
        let body = self.expr()?;
        let text = self.text_from(start);
        self.expect_all(if braces { &["}"] } else { &[] })?;
        Ok(Definition::CreateFunction { name, parameters, body, text, replace, lenient })
    }

    fn sequence_options(&mut self, verb: Verb) -> Result<Expr> {
        if let Some(object) = self.options()? {
            return Ok(object);
        }
        let mut options = Object::new();
        loop {
            let (name, value) = if verb == Verb::Create && self.eat("START") {
                ("start", self.expect("WITH").and_then(|()| self.signed_number())?)
            } else if verb == Verb::Alter && self.eat("RESTART") {
                ("restart", self.after("WITH", Self::signed_number)?.unwrap_or(true.into()))
            } else if self.eat("INCREMENT") {
                ("increment", self.expect("BY").and_then(|()| self.signed_number())?)
            } else if let Some(name) =
                self.choice(&[("MAXVALUE", "max"), ("MINVALUE", "min"), ("CACHE", "cache")])
            {
                (name, self.signed_number()?)
            } else if self.eat("CYCLE") {
                ("cycle", true.into())
            } else if !self.eat("NO") {
                return Ok(Expr::Literal(options.into()));
            } else if self.eat("CYCLE") {
                ("cycle", false.into())
            } else {
                let defaults = [
                    ("MAXVALUE", ("max", i64::MAX)),
                    ("MINVALUE", ("min", i64::MIN)),
                    ("CACHE", ("cache", 1)),
                ];
                self.expect_choice(&defaults).map(|(name, number)| (name, number.into()))?
            };
            if !options.set(name, value).is_missing() {
                return Err(self.error(format!("the option {name} is given twice")));
            }
        }
    }

    fn signed_number(&mut self) -> Result<Value> {
        let negative = self.skip("-");
        if self.peek().kind == Kind::Number { self.number(negative) } else { Err(self.expecting("a number")) }
    }
}
