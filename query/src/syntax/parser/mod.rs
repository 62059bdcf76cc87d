//! A recursive-descent parser. This file has the cursor, the errors and the limits; the others have the grammar.

mod access;
mod call;
mod change;
mod definition;
mod expression;
mod external;
mod from;
mod index;
mod select;
mod spread;
mod statement;

use super::lexer::{Kind, Lexer, Token, unquote};
use super::{Expr, Identifier, Name, Statement};
use crate::budget::with_stack;
use crate::{Error, Place, Result, Text, code};

/// How deep a tree may be.
const MAX_DEPTH: usize = 200;
/// How deep the parser may go. Parentheses count here, though they add nothing to the tree.
const MAX_RECURSION: usize = 2000;
/// Tokens are held outside any memory quota.
const MAX_TOKENS: usize = 4_000_000;
/// The most alternatives that an error lists.
const MAX_EXPECTED: usize = 16;

/// Parses one statement, which may end in a semicolon.
pub fn parse(text: &str) -> Result<Statement> {
    Parser::whole(text, |parser| {
        let statement = parser.statement()?;
        while parser.skip(";") {}
        Ok(statement)
    })
}

/// Parses one expression.
pub fn parse_expression(text: &str) -> Result<Expr> {
    Parser::whole(text, Parser::expr)
}

/// Parses the body of a function that has these parameters.
pub(crate) fn parse_body(text: &str, parameters: &[Text]) -> Result<Expr> {
    Parser::whole(text, |parser| {
        parser.function_parameters = parameters.into();
        parser.expr()
    })
}

/// Parses a name such as `default:bucket.scope`. As in a request's `query_context`, no part needs backticks unless it
/// holds a dot or a colon, and a namespace may stand alone, which gives a name with no parts.
pub fn parse_name(text: &str) -> Result<Name> {
    Parser::whole(text, |parser| {
        let mut name = Name { namespace: None, parts: Vec::new(), place: parser.place() };
        while name.namespace.is_none() || !name.parts.is_empty() || parser.peek().kind != Kind::End {
            let is_quoted = parser.peek().kind == Kind::Quoted;
            let part = parser.loose_name()?;
            if name.namespace.is_none() && name.parts.is_empty() && parser.eat(":") {
                name.namespace = Some(part);
                continue;
            }
            // In `b-1.2024`, the dot is part of what reads as a number.
            name.parts.extend(part.split(|letter| letter == '.' && !is_quoted).map(Text::from));
            if !parser.eat(".") {
                break;
            }
        }
        Ok(name)
    })
}

struct Parser<'a> {
    text: &'a str,
    /// The last one is the end.
    tokens: Vec<Token<'a>>,
    at: usize,
    /// Hint comments, each with the position of the token after it.
    hints: Vec<(usize, &'a str)>,
    /// What was looked for in vain at this token, and at the one before.
    expected: Vec<&'static str>,
    expected_before: Vec<&'static str>,
    /// Whether the last source had `USE HASH` or `USE NL`.
    had_join_hint: bool,
    question_marks: usize,
    /// Those of the function being defined, which may stand for a sort order.
    function_parameters: Vec<Text>,
    recursion: usize,
    /// The depth of the node being parsed, and that of its deepest descendant so far.
    depth: usize,
    deepest: usize,
}

impl<'a> Parser<'a> {
    fn whole<T>(text: &'a str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser = Self {
            text,
            tokens: Vec::with_capacity((text.len() / 3).min(1024)),
            at: 0,
            hints: Vec::new(),
            expected: Vec::with_capacity(32),
            expected_before: Vec::with_capacity(32),
            had_join_hint: false,
            question_marks: 0,
            function_parameters: Vec::new(),
            recursion: 0,
            depth: 0,
            deepest: 0,
        };
        let mut lexer = Lexer::new(text);
        while parser.tokens.last().is_none_or(|token| token.kind != Kind::End) {
            match lexer.token() {
                token if parser.tokens.len() + parser.hints.len() > MAX_TOKENS => {
                    let message = format!(
                        "the statement has more than {MAX_TOKENS} tokens; give its data as parameters"
                    );
                    return Err(Error::new(code::SYNTAX, message).at(token.place));
                }
                Token { kind: Kind::Hint, text, .. } => parser.hints.push((parser.tokens.len(), text)),
                token => parser.tokens.push(token),
            }
        }
        let tree = rule(&mut parser)?;
        if parser.peek().kind == Kind::End { Ok(tree) } else { Err(parser.expecting("the end")) }
    }

    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.at]
    }

    fn ahead(&self, count: usize) -> &Token<'a> {
        &self.tokens[(self.at + count).min(self.tokens.len() - 1)]
    }

    fn place(&self) -> Place {
        self.peek().place
    }

    /// The text from an offset to the last token that was taken.
    fn text_from(&self, start: usize) -> String {
        self.text[start..self.tokens[self.at - 1].end()].to_owned()
    }

    fn advance(&mut self) -> Token<'a> {
        let token = *self.peek();
        self.at += usize::from(token.kind != Kind::End);
        std::mem::swap(&mut self.expected, &mut self.expected_before);
        self.expected.clear();
        token
    }

    /// Whether these keywords or symbols come next.
    fn sees(&self, texts: &[&str]) -> bool {
        texts.iter().enumerate().all(|(index, text)| self.ahead(index).is(text))
    }

    /// Takes a keyword or symbol that an error need not offer.
    #[inline]
    fn skip(&mut self, text: &str) -> bool {
        let found = self.peek().is(text);
        if found {
            self.advance();
        }
        found
    }

    fn skip_all(&mut self, texts: &[&str]) -> bool {
        self.sees(texts) && texts.iter().all(|text| self.skip(text))
    }

    /// Takes a keyword or symbol if it is there.
    #[inline]
    fn eat(&mut self, text: &'static str) -> bool {
        let found = self.skip(text);
        if !found {
            self.expected.push(text);
        }
        found
    }

    fn eat_any(&mut self, texts: &[&'static str]) -> bool {
        texts.iter().any(|text| self.eat(text))
    }

    fn expect(&mut self, text: &'static str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn expect_all(&mut self, texts: &[&'static str]) -> Result<()> {
        texts.iter().try_for_each(|text| self.expect(text))
    }

    /// Takes one of the keywords if it is there, and gives what it stands for.
    fn choice<T: Copy>(&mut self, choices: &[(&'static str, T)]) -> Option<T> {
        choices.iter().find(|(text, _)| self.eat(text)).map(|(_, meaning)| *meaning)
    }

    fn expect_choice<T: Copy>(&mut self, choices: &[(&'static str, T)]) -> Result<T> {
        self.choice(choices).ok_or_else(|| self.unexpected())
    }

    /// Parses a clause if its keyword is there.
    fn after<T>(
        &mut self,
        keyword: &'static str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.eat(keyword) { rule(self).map(Some) } else { Ok(None) }
    }

    /// One or more, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list_after<T>(
        &mut self,
        keyword: &'static str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.eat(keyword) { self.list(item) } else { Ok(Vec::new()) }
    }

    /// Any number, and then `close`.
    fn list_until<T>(
        &mut self,
        close: &'static str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.list(item)?;
        self.expect(close)?;
        Ok(items)
    }

    fn in_parentheses<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = rule(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    /// Parses something that is `levels` further down the tree.
    fn descend<T>(&mut self, levels: usize, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.recursion += 1;
        self.depth += levels;
        let outer = std::mem::replace(&mut self.deepest, self.depth);
        self.check_depth()?;
        let tree = with_stack(|| rule(self))?;
        self.deepest = self.deepest.max(outer);
        self.depth -= levels;
        self.recursion -= 1;
        Ok(tree)
    }

    /// Notes that what has been parsed of this node becomes the child of a new one.
    fn push_down(&mut self) -> Result<()> {
        self.deepest += 1;
        self.check_depth()
    }

    fn check_depth(&self) -> Result<()> {
        if self.deepest <= MAX_DEPTH && self.recursion <= MAX_RECURSION {
            return Ok(());
        }
        Err(self.error(format!("the statement is nested more than {MAX_DEPTH} deep")))
    }

    fn identifier(&mut self) -> Result<Identifier> {
        if self.peek().is_name() { self.any_identifier() } else { Err(self.expecting("a name")) }
    }

    /// A name where even a reserved word can be nothing else.
    fn any_identifier(&mut self) -> Result<Identifier> {
        let Token { kind, text, place, .. } = *self.peek();
        let ignore_case = kind == Kind::Quoted && text.ends_with('i');
        let name = match kind {
            Kind::Word | Kind::Reserved => text.into(),
            Kind::Quoted => self.unquote(&text[..text.len() - usize::from(ignore_case)])?,
            _ => return Err(self.expecting("a name")),
        };
        self.advance();
        Ok(Identifier { name, ignore_case, place })
    }

    fn word(&mut self) -> Result<Text> {
        Ok(self.identifier()?.name)
    }

    fn string(&mut self) -> Result<Text> {
        if self.peek().kind != Kind::String {
            return Err(self.expecting("a string"));
        }
        let text = self.unquote(self.peek().text)?;
        self.advance();
        Ok(text)
    }

    fn word_or_string(&mut self) -> Result<Text> {
        if self.peek().kind == Kind::String { self.string() } else { self.word() }
    }

    fn unquote(&self, quoted: &str) -> Result<Text> {
        unquote(quoted).map_err(|escape| {
            self.error(format!("invalid escape {escape}; for a backslash itself, write two"))
        })
    }

    /// `[namespace:]part[.part…]`.
    fn name(&mut self) -> Result<Name> {
        let place = self.place();
        let namespace = if self.ahead(1).is(":") { Some(self.word()?) } else { None };
        let mut parts = vec![if self.skip(":") { self.any_identifier()?.name } else { self.word()? }];
        while self.skip(".") {
            parts.push(self.any_identifier()?.name);
        }
        self.refuse_hyphen()?;
        Ok(Name { namespace, parts, place })
    }

    /// Many buckets have a hyphen in their name, which reads as a subtraction.
    fn refuse_hyphen(&self) -> Result<()> {
        let (before, after) = (&self.tokens[self.at.saturating_sub(1)], self.ahead(1));
        if self.peek().is("-") && before.kind == Kind::Word && before.end() + 1 == after.offset {
            let name = &self.text[before.offset..after.end()];
            return Err(self.error(format!("a name with a hyphen needs backticks, as in `{name}`")));
        }
        Ok(())
    }

    /// A quoted name, or an unbroken run of words, numbers, hyphens and percent signs.
    fn loose_name(&mut self) -> Result<Text> {
        let (start, mut end) = (self.peek().offset, self.peek().offset);
        while let Token { kind, offset, text, .. } = *self.peek()
            && offset == end
            && (matches!(kind, Kind::Word | Kind::Reserved | Kind::Number) || matches!(text, "-" | "%"))
        {
            end = self.advance().end();
        }
        if start == end { self.word() } else { Ok(self.text[start..end].into()) }
    }

    #[cold]
    fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(code::SYNTAX, format!("syntax error: {message}")).at(self.place())
    }

    #[cold]
    fn unsupported(&self, what: &str) -> Error {
        Error::new(code::NOT_SUPPORTED, format!("Settee does not support {what}")).at(self.place())
    }

    #[cold]
    fn expecting(&mut self, what: &'static str) -> Error {
        self.expected.push(what);
        self.unexpected()
    }

    #[cold]
    fn unexpected(&self) -> Error {
        let token = self.peek();
        let found = match token.kind {
            Kind::Unclosed if token.text.starts_with('/') => {
                return self.error("this comment is never closed");
            }
            Kind::Unclosed => return self.error(format!("this {} is never closed", &token.text[..1])),
            Kind::End => "the end".into(),
            _ if token.text.chars().nth(40).is_some() => format!("'{:.40}…'", token.text),
            _ => format!("'{}'", token.text),
        };
        let mut message = format!("found {found} but expected {}", alternatives(&self.expected));
        let wanted_name = self.expected.iter().any(|what| matches!(*what, "a name" | "an expression"));
        let before = self.at.checked_sub(1).map(|at| &self.tokens[at]);
        // In `SELECT first FROM b` the trouble shows a token late.
        let operand = |token: &&Token| token.is_any(&["ANY", "ARRAY", "EVERY", "FIRST", "OBJECT", "SOME"]);
        let reserved = before.filter(operand).or(Some(token).filter(|token| token.kind == Kind::Reserved));
        if let Some(Token { text, .. }) = reserved.filter(|_| wanted_name) {
            message += &format!("; '{text}' is a reserved word, so as a name it needs backticks: `{text}`");
            return self.error(message);
        }
        // In `SELECT a FORM b` too, because the misspelt word reads as an alias.
        let plain = self.error(message);
        [(before, &self.expected_before), (Some(token), &self.expected)]
            .into_iter()
            .rev()
            .filter_map(|(token, expected)| Some((token.filter(|token| token.kind == Kind::Word)?, expected)))
            .filter(|(token, _)| token.text.len() > 2)
            .map(|(token, expected)| {
                let operators: &[&str] = if expected.contains(&"FROM") || expected.contains(&"LIMIT") {
                    &["AND", "BETWEEN", "LIKE"]
                } else {
                    &[]
                };
                let keywords =
                    expected.iter().chain(operators).filter(|text| is_keyword(text) && !token.is(text));
                plain.clone().suggesting(token.text, keywords)
            })
            .find(|error| *error != plain)
            .unwrap_or(plain)
    }
}

fn is_keyword(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_uppercase())
}

fn alternatives(expected: &[&str]) -> String {
    let mut names: Vec<String> = Vec::new();
    for text in expected {
        let name = if text.starts_with(char::is_alphabetic) { text.to_string() } else { format!("'{text}'") };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let last = names.pop().unwrap_or_default();
    if names.len() > MAX_EXPECTED {
        names.truncate(MAX_EXPECTED);
        names.push("…".into());
    }
    if names.is_empty() { last } else { format!("{} or {last}", names.join(", ")) }
}
