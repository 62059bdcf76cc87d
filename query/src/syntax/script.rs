//! Cuts a script into statements.

use super::lexer::{Kind, Lexer, Token};
use crate::Place;

/// One statement of a script.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece<'a> {
    /// Without the comments around it, or its semicolon.
    pub text: &'a str,
    /// Where in the script it starts.
    pub place: Place,
    /// Whether a semicolon ends it. If the last piece is not complete, a shell should ask for more.
    pub complete: bool,
}

/// The statements of a script, less the empty ones. They are not checked.
pub fn split(script: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut lexer = Lexer::new(script);
    std::iter::from_fn(move || {
        let mut span: Option<(Token, usize)> = None;
        loop {
            let token = lexer.token();
            match (token.kind, span) {
                (Kind::End, None) => return None,
                (_, None) if token.is(";") || token.kind == Kind::Hint => {}
                (_, Some((first, end))) if token.is(";") || token.kind == Kind::End => {
                    let text = &script[first.offset..end];
                    return Some(Piece { text, place: first.place, complete: token.is(";") });
                }
                _ => span = Some((span.map_or(token, |(first, _)| first), token.end())),
            }
        }
    })
}
