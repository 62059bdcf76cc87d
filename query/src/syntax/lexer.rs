//! Text to tokens. Nothing fails here: what is wrong becomes a token that no rule of the grammar accepts.

use crate::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A name, or a keyword that may also be one.
    Word,
    /// A keyword that cannot be a name without backticks.
    Reserved,
    /// A name in backticks, perhaps followed by `i`.
    Quoted,
    String,
    Number,
    Parameter,
    Symbol,
    /// A comment that starts with a plus sign.
    Hint,
    /// A string, name or comment that the text ends in.
    Unclosed,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub offset: usize,
    pub place: Place,
}

impl Token<'_> {
    /// Whether it is this keyword or symbol. Quotes are part of the text, so a string or quoted name never is.
    #[inline]
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Quoted)
    }

    /// Whether it is a name where no keyword can stand, as after a dot.
    pub fn is_any_name(&self) -> bool {
        self.is_name() || self.kind == Kind::Reserved
    }

    pub fn end(&self) -> usize {
        self.offset + self.text.len()
    }
}

macro_rules! reserved_words {
    ($($word:literal)*) => {
        /// Those of Couchbase's reserved words that would be ambiguous as names.
        pub const RESERVED_WORDS: &[&str] = &[$($word),*];

        fn is_reserved(word: &str) -> bool {
            let mut buffer = [0; 9];
            let Some(upper) = buffer.get_mut(..word.len()) else { return false };
            upper.copy_from_slice(word.as_bytes());
            upper.make_ascii_uppercase();
            matches!(str::from_utf8(upper), Ok($($word)|*))
        }
    };
}

reserved_words! {
    "ALL" "AND" "ANY" "ARRAY" "AS" "ASC" "BETWEEN" "BY" "CASE" "CREATE" "DELETE" "DESC" "DISTINCT" "DROP"
    "ELSE" "END" "EVERY" "EXCEPT" "EXCLUDE" "EXISTS" "FALSE" "FIRST" "FLATTEN" "FOR" "FROM" "GROUP" "HAVING"
    "ILIKE" "IN" "INNER" "INSERT" "INTERSECT" "INTO" "IS" "JOIN" "LATERAL" "LEFT" "LET" "LETTING" "LIKE" "LIMIT"
    "MINUS" "MISSING" "NEST" "NOT" "NULL" "OBJECT" "OFFSET" "ON" "OR" "ORDER" "OUTER" "OVER" "RETURNING" "RIGHT"
    "SATISFIES" "SELECT" "SELF" "SET" "SOME" "THEN" "TRUE" "UNION" "UNNEST" "UNSET" "UPDATE" "UPSERT" "USE"
    "USING" "VALUES" "WHEN" "WHERE" "WINDOW" "WITH" "WITHIN" "XOR"
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    /// The place of the byte at `counted`.
    place: Place,
    counted: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, place: Place { line: 1, column: 1 }, counted: 0 }
    }

    pub fn token(&mut self) -> Token<'a> {
        loop {
            let rest = self.text[self.offset..].trim_start();
            let offset = self.text.len() - rest.len();
            let (kind, length) = scan(rest);
            self.offset = offset + length;
            if let Some(kind) = kind {
                return Token { kind, text: &rest[..length], offset, place: self.place_of(offset) };
            }
        }
    }

    fn place_of(&mut self, offset: usize) -> Place {
        let bytes = self.text.as_bytes();
        for (at, &byte) in (self.counted..).zip(&bytes[self.counted..offset]) {
            if byte == b'\n' || (byte == b'\r' && bytes.get(at + 1) != Some(&b'\n')) {
                self.place = Place { line: self.place.line.saturating_add(1), column: 1 };
            } else if byte & 0xc0 != 0x80 {
                self.place.column = self.place.column.saturating_add(1);
            }
        }
        self.counted = offset;
        self.place
    }
}

/// The kind and length of the token that `text` starts with. A comment has no kind.
fn scan(text: &str) -> (Option<Kind>, usize) {
    let bytes = text.as_bytes();
    let comment = || (bytes.get(2) == Some(&b'+')).then_some(Kind::Hint);
    let (kind, length) = match bytes {
        [] => (Kind::End, 0),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
            let length = run(bytes, 1, is_word_byte);
            (if is_reserved(&text[..length]) { Kind::Reserved } else { Kind::Word }, length)
        }
        [b'0'..=b'9', ..] => (Kind::Number, number_length(bytes)),
        [quote @ (b'"' | b'\'' | b'`'), ..] => match (quoted_length(bytes, *quote), quote) {
            (None, _) => (Kind::Unclosed, bytes.len()),
            (Some(length), b'`') => {
                let suffix = &bytes[length..run(bytes, length, is_word_byte)];
                (Kind::Quoted, length + usize::from(suffix == b"i"))
            }
            (Some(length), _) => (Kind::String, length),
        },
        [b'$' | b'@', next, ..] if is_word_byte(next) => (Kind::Parameter, run(bytes, 1, is_word_byte)),
        [b'?', ..] => (Kind::Parameter, 1),
        [b'-', b'-', ..] => return (comment(), memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())),
        [b'/', b'*', rest @ ..] => match memchr::memmem::find(rest, b"*/") {
            Some(length) => return (comment(), length + 4),
            None => (Kind::Unclosed, bytes.len()),
        },
        [b'.', b'.', b'.', ..] => (Kind::Symbol, 3),
        [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'<', b'>', ..] | [b'|', b'|', ..] => (Kind::Symbol, 2),
        _ => (Kind::Symbol, text.chars().next().map_or(0, char::len_utf8)),
    };
    (Some(kind), length)
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

/// Where the bytes from `start` stop passing `test`.
fn run(bytes: &[u8], start: usize, test: impl Fn(&u8) -> bool) -> usize {
    start + bytes[start..].iter().take_while(|byte| test(byte)).count()
}

fn number_length(bytes: &[u8]) -> usize {
    let mut end = run(bytes, 0, u8::is_ascii_digit);
    if let [b'.', b'0'..=b'9', ..] = bytes[end..] {
        end = run(bytes, end + 1, u8::is_ascii_digit);
    }
    if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = bytes[end..] {
        end = run(bytes, end + 2, u8::is_ascii_digit);
    }
    end
}

fn quoted_length(bytes: &[u8], quote: u8) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(quote, b'\\', bytes.get(at..)?)?;
        if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The text between a token's quotes, or the escape that is wrong.
pub(super) fn unquote(quoted: &str) -> Result<crate::Text, String> {
    let quote = quoted.as_bytes()[0];
    let mut rest = &quoted[1..quoted.len() - 1];
    let mut text = crate::Text::new();
    while let Some(at) = memchr::memchr2(quote, b'\\', rest.as_bytes()) {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        let (character, length) = match rest.as_bytes().get(1) {
            Some(&byte @ (b'"' | b'\'' | b'`' | b'\\' | b'/')) => Some((char::from(byte), 2)),
            Some(b'b') => Some(('\x08', 2)),
            Some(b'f') => Some(('\x0c', 2)),
            Some(b'n') => Some(('\n', 2)),
            Some(b'r') => Some(('\r', 2)),
            Some(b't') => Some(('\t', 2)),
            Some(b'u') => unicode_escape(rest),
            _ => None,
        }
        .ok_or_else(|| rest.chars().take(2).collect::<String>())?;
        text.push(character);
        rest = &rest[length..];
    }
    text.push_str(rest);
    Ok(text)
}

fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u").filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let character = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}

/// Whether a name needs no backticks.
pub fn is_plain_name(name: &str) -> bool {
    scan(name) == (Some(Kind::Word), name.len())
}
