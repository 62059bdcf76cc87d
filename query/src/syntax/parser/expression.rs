//! Expressions, by precedence climbing.

use super::{Kind, Parser};
use crate::syntax::{Binary, Binding, Comprehension, ComprehensionKind, Expr, Unary};
use crate::{Result, Text, Value};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Level {
    Any,
    Or,
    And,
    Not,
    Equal,
    Order,
    Like,
    Between,
    In,
    Exists,
    Is,
    Concatenate,
    Sum,
    Product,
    Sign,
    Path,
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.operand(Level::Any)
    }

    /// An expression whose operators all bind more tightly than `above`.
    pub(super) fn operand(&mut self, above: Level) -> Result<Expr> {
        self.descend(1, |parser| parser.operations(above))
    }

    fn boxed(&mut self, above: Level) -> Result<Box<Expr>> {
        self.operand(above).map(Box::new)
    }

    fn operations(&mut self, above: Level) -> Result<Expr> {
        let mut left = self.primary()?;
        let mut previous = Level::Any;
        while let Some((level, binary)) = self.operator().filter(|(level, _)| *level > above) {
            if level == previous && matches!(level, Level::Equal | Level::Order) {
                return Err(self.error("comparisons cannot be chained; use AND, or parentheses"));
            }
            previous = level;
            left = match level {
                Level::Or | Level::And => self.connective(left, level)?,
                Level::Path if self.sees(&["[", "]"]) => self.spread(left)?,
                Level::Path => self.step(left)?,
                _ => self.operation(left, level, binary)?,
            };
        }
        Ok(left)
    }

    /// The operator that comes next, if one does.
    fn operator(&self) -> Option<(Level, Option<Binary>)> {
        let token = self.peek();
        let (level, binary) = match (token.kind, token.text) {
            (Kind::Symbol, "." | "[") if !self.sees(&[".", "*"]) => return Some((Level::Path, None)),
            (Kind::Symbol, "=" | "==" | "!=" | "<>") => (Level::Equal, Binary::Equal),
            (Kind::Symbol, "<") => (Level::Order, Binary::Less),
            (Kind::Symbol, "<=") => (Level::Order, Binary::LessOrEqual),
            (Kind::Symbol, ">") => (Level::Order, Binary::Greater),
            (Kind::Symbol, ">=") => (Level::Order, Binary::GreaterOrEqual),
            (Kind::Symbol, "||") => (Level::Concatenate, Binary::Concatenate),
            (Kind::Symbol, "+") => (Level::Sum, Binary::Add),
            (Kind::Symbol, "-") => (Level::Sum, Binary::Subtract),
            (Kind::Symbol, "*") => (Level::Product, Binary::Multiply),
            (Kind::Symbol, "/") => (Level::Product, Binary::Divide),
            (Kind::Symbol, "%") => (Level::Product, Binary::Modulo),
            (Kind::Symbol, "^") => (Level::Product, Binary::Power),
            (Kind::Reserved, _) if token.is("AND") => return Some((Level::And, None)),
            (Kind::Reserved, _) if token.is("OR") => return Some((Level::Or, None)),
            (Kind::Reserved, _) if token.is("IS") => return Some((Level::Is, None)),
            (Kind::Reserved, _) => match self.ahead(usize::from(token.is("NOT"))) {
                word if word.is("IN") => (Level::In, Binary::In),
                word if word.is("WITHIN") => (Level::In, Binary::Within),
                word if word.is("LIKE") => return Some((Level::Like, None)),
                word if word.is("BETWEEN") => return Some((Level::Between, None)),
                _ => return None,
            },
            _ => return None,
        };
        Some((level, Some(binary)))
    }

    fn connective(&mut self, left: Expr, level: Level) -> Result<Expr> {
        let mut operands = match (left, level) {
            (Expr::And(operands), Level::And) | (Expr::Or(operands), Level::Or) => operands,
            (left, _) => self.push_down().map(|()| vec![left])?,
        };
        self.advance();
        operands.push(self.operand(level)?);
        Ok(if level == Level::And { Expr::And(operands) } else { Expr::Or(operands) })
    }

    fn operation(&mut self, left: Expr, level: Level, binary: Option<Binary>) -> Result<Expr> {
        self.push_down()?;
        let left = Box::new(left);
        let mut negated = self.skip("NOT") | matches!(self.advance().text, "!=" | "<>");
        let plain = match (binary, level) {
            (Some(Binary::In), _) => Expr::Binary(Binary::In, left, Box::new(self.candidates()?)),
            (Some(binary), _) => Expr::Binary(binary, left, self.boxed(level)?),
            (_, Level::Like) => {
                let pattern = self.boxed(level)?;
                let escape = if self.skip("ESCAPE") { Some(self.boxed(level)?) } else { None };
                Expr::Like { value: left, pattern, escape }
            }
            (_, Level::Between) => {
                let low = self.operand(Level::Is)?;
                self.expect("AND")?;
                Expr::Between(Box::new([*left, low, self.operand(Level::Is)?]))
            }
            _ => {
                negated = self.eat("NOT");
                negated ^= self.peek().is("UNKNOWN");
                if self.eat("DISTINCT") {
                    self.expect("FROM")?;
                    Expr::Binary(Binary::IsDistinctFrom, left, self.boxed(level)?)
                } else {
                    let test = self.expect_choice(&[
                        ("NULL", Unary::IsNull),
                        ("MISSING", Unary::IsMissing),
                        ("VALUED", Unary::IsValued),
                        ("KNOWN", Unary::IsValued),
                        ("UNKNOWN", Unary::IsValued),
                    ])?;
                    Expr::Unary(test, left)
                }
            }
        };
        if negated { self.push_down().map(|()| Expr::Unary(Unary::Not, Box::new(plain))) } else { Ok(plain) }
    }

    /// What follows `IN`, where `(1, 2)` and `(1)` are arrays as in SQL.
    fn candidates(&mut self) -> Result<Expr> {
        let in_parentheses = self.peek().is("(");
        Ok(match self.operand(Level::In)? {
            Expr::Literal(only) if in_parentheses && only.as_array().is_none() => {
                array(vec![Expr::Literal(only)])
            }
            other => other,
        })
    }

    /// A field, element or slice of `base`.
    fn step(&mut self, base: Expr) -> Result<Expr> {
        self.push_down()?;
        let base = Box::new(base);
        if self.advance().is(".") {
            let Some(close) = [("[", "]"), ("(", ")")].into_iter().find(|(open, _)| self.skip(open)) else {
                return Ok(Expr::Field(base, self.any_identifier()?));
            };
            let name = self.boxed(Level::Any)?;
            let end = self.peek().end();
            self.expect(close.1)?;
            let ignore_case = self.peek().offset == end && self.skip("i");
            return Ok(Expr::ComputedField { base, name, ignore_case });
        }
        if self.skip_all(&["*", "]"]) {
            return Ok(Expr::Star(base));
        }
        let start = if self.peek().is(":") { None } else { Some(self.boxed(Level::Any)?) };
        let step = match (self.eat(":"), start) {
            (false, Some(index)) => Expr::Element(base, index),
            (_, start) if self.peek().is("]") => Expr::Slice { base, start, end: None },
            (_, start) => Expr::Slice { base, start, end: Some(self.boxed(Level::Any)?) },
        };
        self.expect("]")?;
        Ok(step)
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = *self.peek();
        match token.kind {
            Kind::Word | Kind::Quoted => self.named(),
            Kind::Number => self.number(false).map(Expr::Literal),
            Kind::String => Ok(Expr::Literal(self.string()?.into())),
            Kind::Parameter => Ok(self.parameter()),
            Kind::Reserved => self.keyword_expression(),
            _ if token.is("(") => self.parenthesized(),
            _ if self.skip("[") => self.list_until("]", Self::expr).map(array),
            _ if self.skip("{") => self.list_until("}", Self::member).map(object),
            _ if self.skip("-") => self.negation(),
            _ => Err(self.expecting("an expression")),
        }
    }

    pub(super) fn parameter(&mut self) -> Expr {
        let token = self.advance();
        if token.text != "?" {
            return Expr::Parameter(token.text[1..].into(), token.place);
        }
        self.question_marks += 1;
        Expr::Parameter(itoa::Buffer::new().format(self.question_marks).into(), token.place)
    }

    pub(super) fn number(&mut self, negative: bool) -> Result<Value> {
        let digits = self.peek().text;
        let sign = if negative { -1 } else { 1 };
        let whole = digits.parse::<i128>().ok().and_then(|number| i64::try_from(number * sign).ok());
        let float = || digits.parse::<f64>().ok();
        let value = whole.map(Value::Int).or_else(|| Some(Value::Float(float()? * sign as f64)));
        let value = value.ok_or_else(|| self.expecting("a number"))?;
        self.advance();
        Ok(value)
    }

    fn negation(&mut self) -> Result<Expr> {
        // The least integer has no positive counterpart.
        if self.peek().kind == Kind::Number && !self.ahead(1).is_any(&[".", "["]) {
            return self.number(true).map(Expr::Literal);
        }
        Ok(match self.operand(Level::Sign)? {
            Expr::Literal(Value::Int(number)) => {
                Expr::Literal(number.checked_neg().map_or(Value::Float(-(number as f64)), Value::Int))
            }
            Expr::Literal(Value::Float(number)) => Expr::Literal(Value::Float(-number)),
            operand => Expr::Unary(Unary::Negate, Box::new(operand)),
        })
    }

    /// An expression or a query in parentheses.
    pub(super) fn parenthesized(&mut self) -> Result<Expr> {
        let after_in = self.at > 0 && self.tokens[self.at - 1].is("IN");
        self.in_parentheses(|parser| {
            if parser.sees_query() {
                return Ok(Expr::Subquery(Box::new(parser.select()?)));
            }
            match parser.descend(0, |parser| parser.operations(Level::Any))? {
                first if after_in && parser.skip(",") => {
                    parser.push_down()?;
                    let rest = parser.list(Self::expr)?;
                    Ok(array([first].into_iter().chain(rest).collect()))
                }
                Expr::Subquery(first) if !parser.peek().is(")") => {
                    Ok(Expr::Subquery(Box::new(parser.select_starting_with(first)?)))
                }
                inner => Ok(inner),
            }
        })
    }

    fn member(&mut self) -> Result<(Expr, Expr)> {
        let first = self.expr()?;
        if self.eat(":") {
            return Ok((first, self.expr()?));
        }
        match &first {
            Expr::Identifier(last) | Expr::Field(_, last) => {
                Ok((Expr::Literal(last.name.clone().into()), first))
            }
            _ => Err(self.unexpected()),
        }
    }

    fn keyword_expression(&mut self) -> Result<Expr> {
        use ComprehensionKind::*;
        let place = self.place();
        Ok(match () {
            () if self.skip("TRUE") => Expr::Literal(true.into()),
            () if self.skip("FALSE") => Expr::Literal(false.into()),
            () if self.skip("NULL") => Expr::Literal(Value::Null),
            () if self.skip("MISSING") => Expr::Literal(Value::Missing),
            () if self.skip("SELF") => Expr::Document(place),
            () if self.skip("NOT") => Expr::Unary(Unary::Not, self.boxed(Level::Not)?),
            () if self.skip("EXISTS") => Expr::Unary(Unary::Exists, self.boxed(Level::Exists)?),
            () if self.skip("CASE") => self.case()?,
            () if self.skip("ANY") || self.skip("SOME") => {
                let kind = if self.skip_all(&["AND", "EVERY"]) { AnyAndEvery } else { Any };
                self.comprehension(kind)?
            }
            () if self.skip("EVERY") => self.comprehension(Every)?,
            () if self.skip("ARRAY") => self.comprehension(Array)?,
            () if self.skip("FIRST") => self.comprehension(First)?,
            () if self.skip("OBJECT") => self.comprehension(Object)?,
            () => return Err(self.expecting("an expression")),
        })
    }

    fn case(&mut self) -> Result<Expr> {
        let subject = if self.peek().is("WHEN") { None } else { Some(self.boxed(Level::Any)?) };
        let mut branches = Vec::new();
        self.expect("WHEN")?;
        while branches.is_empty() || self.eat("WHEN") {
            let when = self.expr()?;
            self.expect("THEN")?;
            branches.push((when, self.expr()?));
        }
        let otherwise = self.after("ELSE", Self::expr)?.map(Box::new);
        self.expect("END")?;
        Ok(Expr::Case { subject, branches, otherwise })
    }

    fn comprehension(&mut self, kind: ComprehensionKind) -> Result<Expr> {
        use ComprehensionKind::*;
        let mut results = Vec::new();
        if kind == Object {
            results.push(self.expr()?);
            self.expect(":")?;
        }
        if matches!(kind, Array | First | Object) {
            results.push(self.expr()?);
            self.expect("FOR")?;
        }
        let bindings = self.list(Self::binding)?;
        let condition = if results.is_empty() {
            self.expect("SATISFIES")?;
            Some(self.expr()?)
        } else {
            self.after("WHEN", Self::expr)?
        };
        self.expect("END")?;
        Ok(Expr::Comprehension(Box::new(Comprehension { kind, bindings, condition, results })))
    }

    pub(super) fn binding(&mut self) -> Result<Binding> {
        let mut variable = self.word()?;
        let position =
            if self.skip(":") { Some(std::mem::replace(&mut variable, self.word()?)) } else { None };
        let within = self.expect_choice(&[("IN", false), ("WITHIN", true)])?;
        Ok(Binding { position, variable, within, source: self.expr()? })
    }
}

fn literal(expr: &Expr) -> Option<Value> {
    if let Expr::Literal(value) = expr { Some(value.clone()) } else { None }
}

fn array(elements: Vec<Expr>) -> Expr {
    elements.iter().map(literal).collect::<Option<Value>>().map_or(Expr::Array(elements), Expr::Literal)
}

fn object(members: Vec<(Expr, Expr)>) -> Expr {
    let field = |(name, value): &(Expr, Expr)| Some((Text::from(literal(name)?.as_str()?), literal(value)?));
    match members.iter().map(field).collect() {
        Some(object) => Expr::Literal(Value::Object(object)),
        None => Expr::Object(members),
    }
}
