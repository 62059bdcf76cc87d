//! LIKE patterns.

use super::Env;
use super::patterns::Pattern;
use crate::{Error, Result, Value};

pub const DEFAULT_ESCAPE: char = '\\';
/// Past this, the limit on a regular expression's size bounds the memory.
const MAX_PIECES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Literal(char),
    AnyCharacter,
    AnyText,
    /// An escape character with nothing after it.
    Dangling,
}

fn tokens(pattern: &str, escape: char) -> impl Iterator<Item = Token> {
    let mut characters = pattern.chars();
    std::iter::from_fn(move || {
        Some(match characters.next()? {
            next if next == escape => characters.next().map_or(Token::Dangling, Token::Literal),
            '_' => Token::AnyCharacter,
            '%' => Token::AnyText,
            next => Token::Literal(next),
        })
    })
}

/// A compiled pattern.
pub struct Like {
    escape: char,
    matcher: Matcher,
}

enum Matcher {
    Exact(String),
    /// The texts around and between `%` signs.
    Pieces {
        first: String,
        middle: Vec<String>,
        last: String,
    },
    /// A pattern with `_`.
    Regex(Pattern),
}

impl Like {
    fn new(pattern: &str, escape: char) -> Result<Self> {
        let (mut pieces, mut piece, mut is_plain) = (Vec::new(), String::new(), true);
        for token in tokens(pattern, escape) {
            match token {
                Token::Literal(character) => piece.push(character),
                Token::AnyText if piece.is_empty() && !pieces.is_empty() => {}
                Token::AnyText => pieces.push(std::mem::take(&mut piece)),
                Token::AnyCharacter => is_plain = false,
                Token::Dangling => {
                    return Err(Error::evaluation(format!(
                        "a LIKE pattern ends with its escape character {escape}"
                    )));
                }
            }
        }
        let mut pieces = pieces.into_iter();
        let matcher = match pieces.next() {
            _ if !is_plain || pieces.len() > MAX_PIECES => Matcher::Regex(as_regex(pattern, escape)?),
            None => Matcher::Exact(piece),
            Some(first) => Matcher::Pieces { first, middle: pieces.collect(), last: piece },
        };
        Ok(Self { escape, matcher })
    }

    /// Whether it has no wildcard.
    pub fn is_exact(&self) -> bool {
        matches!(self.matcher, Matcher::Exact(_))
    }

    #[inline]
    pub fn matches(&self, text: &str) -> Result<bool> {
        Ok(match &self.matcher {
            Matcher::Exact(exact) => text == exact,
            Matcher::Pieces { first, middle, last } => {
                // Comparing with an empty string's dangling address is slow on some processors.
                let rest = if first.is_empty() { Some(text) } else { text.strip_prefix(first) };
                let inner =
                    if last.is_empty() { rest } else { rest.and_then(|rest| rest.strip_suffix(last)) };
                let Some((final_piece, earlier)) = middle.split_last() else { return Ok(inner.is_some()) };
                let rest = inner.and_then(|inner| {
                    earlier.iter().try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))
                });
                // The usual `%text%` needs no position, and a search for one is slow to start.
                rest.is_some_and(|rest| rest.contains(final_piece))
            }
            Matcher::Regex(regex) => regex.matches(text)?,
        })
    }
}

fn as_regex(pattern: &str, escape: char) -> Result<Pattern> {
    let mut source = String::from("(?s)^");
    for token in tokens(pattern, escape) {
        match token {
            Token::Literal(character) => {
                regex_syntax::escape_into(character.encode_utf8(&mut [0; 4]), &mut source)
            }
            Token::AnyCharacter => source.push('.'),
            Token::AnyText | Token::Dangling => source.push_str(".*"),
        }
    }
    source.push('$');
    Pattern::compile(&source)
}

impl Env<'_> {
    #[inline]
    pub(super) fn like_pattern(&mut self, pattern: &str, escape: char) -> Result<&Like> {
        let like = self.likes.get(pattern, || Like::new(pattern, escape))?;
        if like.escape != escape {
            *like = Like::new(pattern, escape)?;
        }
        Ok(like)
    }
}

pub fn escape_character(text: &str) -> Result<char> {
    text.parse().map_err(|_| Error::evaluation("ESCAPE must be a single character"))
}

/// `value LIKE pattern [ESCAPE escape]`.
pub fn like(value: &Value, pattern: &Value, escape: Option<&Value>, env: &mut Env) -> Result<Value> {
    let (text, pattern, escape) = match (value, pattern, escape) {
        (Value::String(text), Value::String(pattern), None) => (text, pattern, DEFAULT_ESCAPE),
        (Value::String(text), Value::String(pattern), Some(Value::String(escape))) => {
            (text, pattern, escape_character(escape)?)
        }
        (Value::Missing, ..) | (_, Value::Missing, _) | (.., Some(Value::Missing)) => {
            return Ok(Value::Missing);
        }
        _ => return Ok(Value::Null),
    };
    Ok(env.like_pattern(pattern, escape)?.matches(text)?.into())
}

/// What every string that matches starts with.
pub fn like_prefix(pattern: &str, escape: char) -> String {
    let literal = |token| if let Token::Literal(character) = token { Some(character) } else { None };
    tokens(pattern, escape).map_while(literal).collect()
}
