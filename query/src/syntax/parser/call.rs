//! Expressions that start with a name: identifiers, sequences, and calls with their windows.

use super::expression::Level;
use super::{Kind, Parser};
use crate::Result;
use crate::syntax::{Call, Exclusion, Expr, Frame, FrameBound, FrameUnit, Name, Window};

impl Parser<'_> {
    pub(super) fn named(&mut self) -> Result<Expr> {
        if self.sees_call() {
            let name = self.name()?;
            return self.call(name);
        }
        if self.ahead(1).is_any(&["FOR", "VALUE"]) {
            let next = self.skip_all(&["NEXTVAL", "FOR"]) || self.skip_all(&["NEXT", "VALUE", "FOR"]);
            if next
                || self.skip_all(&["PREVVAL", "FOR"])
                || self.skip_all(&["PREV", "VALUE", "FOR"])
                || self.skip_all(&["PREVIOUS", "VALUE", "FOR"])
            {
                return Ok(Expr::Sequence { name: self.name()?, next });
            }
        }
        self.identifier().map(Expr::Identifier)
    }

    fn sees_call(&self) -> bool {
        // Any other colon belongs to an object or a slice.
        let namespace = self.ahead(1).is(":")
            && self.peek().is_any(&["default", "`default`"])
            && self.ahead(2).is_any_name()
            && self.ahead(2).offset == self.peek().end() + 1;
        let mut last = if namespace { 2 } else { 0 };
        while self.ahead(last + 1).is(".") && self.ahead(last + 2).is_any_name() {
            last += 2;
        }
        self.ahead(last + 1).is("(")
    }

    fn call(&mut self, name: Name) -> Result<Expr> {
        self.expect("(")?;
        let distinct = self.skip("DISTINCT");
        let quantified = distinct || self.skip("ALL");
        let mut star = !quantified && self.skip("*");
        let none = star || (!quantified && self.peek().is(")"));
        let arguments = if none { Vec::new() } else { self.list(Self::expr)? };
        star |= arguments.len() == 1 && self.skip_all(&[".", "*"]);
        self.expect(")")?;
        let from_last = match () {
            () if !name.is("NTH_VALUE") => None,
            () if self.skip_all(&["FROM", "FIRST"]) => Some(false),
            () => self.skip_all(&["FROM", "LAST"]).then_some(true),
        };
        let ignore_nulls = match () {
            () if self.skip_all(&["RESPECT", "NULLS"]) => Some(false),
            () => self.skip_all(&["IGNORE", "NULLS"]).then_some(true),
        };
        let mut filter = None;
        if self.skip_all(&["FILTER", "("]) {
            self.expect("WHERE")?;
            filter = Some(self.expr()?);
            self.expect(")")?;
        }
        let over = match self.skip("OVER") {
            true if self.peek().is_name() => {
                Some(Window { base: Some(self.identifier()?), ..Window::default() })
            }
            true => Some(self.window()?),
            false => None,
        };
        Ok(Expr::Call(Box::new(Call {
            name,
            arguments,
            star,
            distinct,
            filter,
            ignore_nulls,
            from_last,
            over,
        })))
    }

    /// A window's definition, with its parentheses.
    pub(super) fn window(&mut self) -> Result<Window> {
        self.in_parentheses(|parser| {
            let token = parser.peek();
            let named = token.kind == Kind::Quoted
                || (token.kind == Kind::Word
                    && !token.is_any(&["PARTITION", "ROWS", "RANGE", "GROUPS"])
                    && !parser.ahead(1).is("BY"));
            let base = if named { Some(parser.identifier()?) } else { None };
            let partition = parser.by_list("PARTITION", Self::expr)?;
            let order = parser.by_list("ORDER", Self::sort_term)?;
            let units =
                [("ROWS", FrameUnit::Rows), ("RANGE", FrameUnit::Range), ("GROUPS", FrameUnit::Groups)];
            let frame = parser.choice(&units).map(|unit| parser.frame(unit)).transpose()?;
            Ok(Window { base, partition, order, frame })
        })
    }

    fn frame(&mut self, unit: FrameUnit) -> Result<Frame<Expr>> {
        let between = self.eat("BETWEEN");
        let start = self.frame_bound()?;
        let end = if between {
            self.expect("AND").and_then(|()| self.frame_bound())?
        } else {
            FrameBound::CurrentRow
        };
        let exclusion = self.after("EXCLUDE", |parser| match () {
            () if parser.eat("CURRENT") => parser.expect("ROW").map(|()| Exclusion::CurrentRow),
            () if parser.eat("NO") => parser.expect("OTHERS").map(|()| Exclusion::NoOthers),
            () => parser.expect_choice(&[("GROUP", Exclusion::Group), ("TIES", Exclusion::Ties)]),
        })?;
        Ok(Frame { unit, start, end, exclusion: exclusion.unwrap_or(Exclusion::NoOthers) })
    }

    fn frame_bound(&mut self) -> Result<FrameBound<Expr>> {
        if self.eat("CURRENT") {
            return self.expect("ROW").map(|()| FrameBound::CurrentRow);
        }
        let offset = if self.eat("UNBOUNDED") { None } else { Some(self.operand(Level::And)?) };
        Ok(match (offset, self.expect_choice(&[("PRECEDING", false), ("FOLLOWING", true)])?) {
            (None, false) => FrameBound::UnboundedPreceding,
            (None, true) => FrameBound::UnboundedFollowing,
            (Some(offset), false) => FrameBound::Preceding(offset),
            (Some(offset), true) => FrameBound::Following(offset),
        })
    }
}

impl Name {
    /// Whether it is just this word, in any case.
    pub(crate) fn is(&self, word: &str) -> bool {
        self.namespace.is_none() && matches!(&self.parts[..], [only] if only.eq_ignore_ascii_case(word))
    }
}
