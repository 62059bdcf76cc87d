//! The terms of `FROM`, their joins and their hints.

use super::{Kind, Lexer, Parser};
use crate::syntax::{Expr, Join, JoinKind, Name, On, Origin, Source};
use crate::{Error, Result, Text, Value, code};

/// How many joins one `FROM` may have.
const MAX_JOINS: usize = 256;

impl Parser<'_> {
    pub(super) fn sources(&mut self) -> Result<(Source, Vec<Join>)> {
        let first = self.source_without_join_hint("the first term of FROM")?;
        let mut joins: Vec<Join> = Vec::new();
        let mut after_comma = false;
        loop {
            let comma = self.peek().is(",");
            let by_key = |join: &Join| matches!(join.on, Some(On::Keys(_) | On::KeyFor(..)));
            if comma && joins.iter().any(by_key) {
                return Err(self.error("a comma cannot follow a join with ON KEYS or ON KEY"));
            }
            let place = self.place();
            let Some(join) = self.join()? else { break };
            if after_comma && join.on.is_some() {
                let message = "syntax error: JOIN and NEST must come before the terms that commas separate";
                return Err(Error::new(code::SYNTAX, message).at(place));
            }
            after_comma |= comma;
            if joins.len() == MAX_JOINS {
                return Err(self.error(format!("a FROM clause may have at most {MAX_JOINS} joins")));
            }
            joins.push(join);
        }
        Ok((first, joins))
    }

    fn join(&mut self) -> Result<Option<Join>> {
        if self.eat(",") || self.skip_all(&["CROSS", "JOIN"]) {
            self.skip("LATERAL");
            return Ok(Some(Join { kind: JoinKind::Join, outer: false, source: self.source()?, on: None }));
        }
        if self.peek().is("FULL") {
            return Err(self.error("SQL++ has no FULL JOIN"));
        }
        let right = self.skip("RIGHT");
        let outer = right || self.skip("LEFT");
        let qualified = if outer { self.eat("OUTER") | true } else { self.skip("INNER") };
        let kind = match () {
            () if right => self.expect("JOIN").map(|()| JoinKind::Right)?,
            () if self.eat("JOIN") => JoinKind::Join,
            () if self.eat("NEST") => JoinKind::Nest,
            () if self.eat("UNNEST") || self.skip("FLATTEN") => JoinKind::Unnest,
            () if qualified => return Err(self.unexpected()),
            () => return Ok(None),
        };
        if kind == JoinKind::Unnest {
            let place = self.place();
            let origin = Origin::Expr(self.expr()?);
            let source = Source { origin, alias: self.alias()?, keys: None, indexes: Vec::new(), place };
            return Ok(Some(Join { kind, outer, source, on: None }));
        }
        if right && self.peek().is("LATERAL") {
            return Err(self.error("a RIGHT JOIN cannot be LATERAL"));
        }
        self.skip("LATERAL");
        let source = self.source()?;
        self.expect("ON")?;
        let on = if self.skip_key_words() {
            let keys = self.keys()?;
            match self.after("FOR", Self::identifier)? {
                Some(alias) => On::KeyFor(keys, alias),
                None => On::Keys(keys),
            }
        } else {
            On::Condition(self.expr()?)
        };
        Ok(Some(Join { kind, outer, source, on: Some(on) }))
    }

    /// `[PRIMARY] KEY[S]`.
    pub(super) fn skip_key_words(&mut self) -> bool {
        self.skip_all(&["PRIMARY", "KEY"])
            || self.skip_all(&["PRIMARY", "KEYS"])
            || self.skip_before_operand(&["KEY", "KEYS"])
    }

    fn keys(&mut self) -> Result<Expr> {
        self.skip_before_operand(&["VALIDATE"]);
        let keys = self.expr()?;
        self.skip("VALIDATE");
        Ok(keys)
    }

    fn source_without_join_hint(&mut self, what: &str) -> Result<Source> {
        let source = self.source()?;
        self.refuse_join_hint(&source, what).map(|()| source)
    }

    /// Fails if `source`, which must be the last one parsed, had `USE HASH` or `USE NL`.
    pub(super) fn refuse_join_hint(&self, source: &Source, what: &str) -> Result<()> {
        if self.had_join_hint {
            let message = format!("{what} cannot have a join hint (USE HASH or USE NL)");
            return Err(Error::new(code::SEMANTICS, message).at(source.place));
        }
        Ok(())
    }

    pub(super) fn source(&mut self) -> Result<Source> {
        // A dotted name is a keyspace's, unless it goes on as only an expression can.
        let mut last = 0;
        while self.ahead(last + 1).is(".") && self.ahead(last + 2).is_any_name() {
            last += 2;
        }
        let next = self.ahead(last + 1);
        let folds_case =
            |at: usize| self.ahead(at).kind == Kind::Quoted && self.ahead(at).text.ends_with('i');
        if self.peek().is_name()
            && !(1..=last).any(folds_case)
            && !next.is_any(&["(", "[", ".", "||", "+", "*", "/"])
        {
            return self.target();
        }
        let place = self.place();
        let origin = Origin::Expr(self.expr()?);
        self.rest_of_source(Source { origin, alias: None, keys: None, indexes: Vec::new(), place })
    }

    /// A keyspace, by its name or a parameter.
    pub(super) fn target(&mut self) -> Result<Source> {
        let place = self.place();
        let origin = match self.peek().kind {
            Kind::Parameter => Origin::Expr(self.parameter()),
            Kind::Quoted if self.peek().text.ends_with('i') => {
                return Err(self.error("a keyspace's name cannot be case-insensitive"));
            }
            _ => Origin::Name(self.name()?),
        };
        self.rest_of_source(Source { origin, alias: None, keys: None, indexes: Vec::new(), place })
    }

    fn rest_of_source(&mut self, mut source: Source) -> Result<Source> {
        source.alias = self.alias()?;
        let mut join_hint = false;
        if self.eat("USE") {
            if !self.use_term(&mut source, &mut join_hint)? {
                return Err(self.unexpected());
            }
            while self.use_term(&mut source, &mut join_hint)? {}
        }
        self.had_join_hint = join_hint;
        Ok(source)
    }

    fn use_term(&mut self, source: &mut Source, join_hint: &mut bool) -> Result<bool> {
        if source.keys.is_none() && (self.skip_all(&["PRIMARY", "KEYS"]) || self.eat("KEYS")) {
            source.keys = Some(self.keys()?);
        } else if self.eat("INDEX") {
            let names = self.in_parentheses(|parser| parser.list(Self::index_reference))?;
            source.indexes.extend(names.into_iter().flatten());
        } else if self.eat("HASH") {
            self.in_parentheses(|parser| parser.expect_choice(&[("BUILD", ()), ("PROBE", ())]))?;
            *join_hint = true;
        } else if self.eat("NL") {
            *join_hint = true;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn index_reference(&mut self) -> Result<Option<Text>> {
        let name = if self.peek().is("USING") { None } else { Some(self.index_name()?) };
        let search = self.after("USING", |parser| parser.expect_choice(&[("GSI", false), ("FTS", true)]))?;
        Ok(name.filter(|_| search != Some(true)))
    }

    pub(super) fn index_name(&mut self) -> Result<Text> {
        if self.skip_all(&["#", "primary"]) {
            return Ok("#primary".into());
        }
        let name = self.word()?;
        self.refuse_hyphen()?;
        Ok(name)
    }

    /// Gives the sources the indexes that a hint comment before the token at `position` names.
    pub(super) fn apply_hints(&self, position: usize, first: &mut Source, joins: &mut [Join]) {
        let Ok(found) = self.hints.binary_search_by_key(&position, |(at, _)| *at) else { return };
        let hints = index_hints(self.hints[found].1[3..].trim_end_matches("*/"));
        let joined =
            joins.iter_mut().filter(|join| join.kind != JoinKind::Unnest).map(|join| &mut join.source);
        for source in [first].into_iter().chain(joined) {
            let Origin::Name(Name { parts, .. }) = &source.origin else { continue };
            let alias = source.alias.as_ref().map(|alias| &alias.name).or(parts.last());
            let named = hints.iter().filter(|names| names.first() == alias);
            source.indexes.extend(named.flat_map(|names| names.iter().skip(1).cloned()));
        }
    }
}

/// For each index hint, an alias and then its indexes. A hint that makes no sense is no error.
fn index_hints(text: &str) -> Vec<Vec<Text>> {
    if let Ok(json) = Value::from_json(text) {
        fn each(value: &Value) -> &[Value] {
            value.as_array().map_or(std::slice::from_ref(value), |array| array)
        }
        let names = |hint: &Value| {
            let names =
                [hint.field("keyspace"), hint.field("alias")].into_iter().chain(each(hint.field("indexes")));
            names.filter_map(Value::as_str).map(Text::from).collect()
        };
        return each(json.field("index")).iter().chain(each(json.field("index_all"))).map(names).collect();
    }
    let mut lexer = Lexer::new(text);
    let mut tokens = std::iter::from_fn(|| Some(lexer.token()).filter(|token| token.kind != Kind::End));
    let mut hints = Vec::new();
    while tokens.any(|token| token.is_any(&["INDEX", "INDEX_ALL"])) {
        let names = tokens.by_ref().take_while(|token| !token.is(")")).filter(|token| token.is_any_name());
        hints.push(names.map(|token| token.text.trim_matches('`').into()).collect());
    }
    hints
}
