//! String functions. They count in bytes, and their `MB_` forms in characters.

use foldhash::HashSet;

use super::arrays::elements;
use super::operators::position;
use super::{Args, Env, Function, MANY, OrNull, Outcome, function};
use crate::{Text, Value};

pub const TABLE: &[Function] = &[
    function(&["CONCAT"], 2..=MANY, |args, env| join(&args.rest(0, Args::str)?, "", env)),
    function(&["CONCAT2", "ARRAY_TO_STRING"], 2..=MANY, |args, env| {
        let parts = args[1..].iter().flat_map(elements);
        env.room_for_values(args.iter().map(|part| elements(part).len()).sum())?;
        if parts.clone().any(Value::is_missing) {
            return Ok(Value::Missing);
        }
        join(&parts.map(Value::as_str).collect::<Option<Vec<_>>>().or_null()?, args.str(0)?, env)
    }),
    function(&["CONTAINS"], 2..=2, |args, _| Ok(args.str(0)?.contains(args.str(1)?).into())),
    function(&["LENGTH"], 1..=1, |args, _| Ok(args.str(0)?.len().into())),
    function(&["MB_LENGTH"], 1..=1, |args, _| Ok(Unit::Character.count(args.str(0)?).into())),
    function(&["LOWER"], 1..=1, |args, _| Ok(lower(args.str(0)?).into())),
    function(&["UPPER"], 1..=1, |args, _| Ok(upper(args.str(0)?).into())),
    function(&["INITCAP", "TITLE"], 1..=1, |args, _| Ok(title(args.str(0)?).into())),
    function(&["LPAD"], 2..=3, |args, env| pad(args, Unit::Byte, true, env)),
    function(&["RPAD"], 2..=3, |args, env| pad(args, Unit::Byte, false, env)),
    function(&["MB_LPAD"], 2..=3, |args, env| pad(args, Unit::Character, true, env)),
    function(&["MB_RPAD"], 2..=3, |args, env| pad(args, Unit::Character, false, env)),
    function(&["LTRIM"], 1..=2, |args, _| Ok(args.str(0)?.trim_start_matches(trimmed(args)?).into())),
    function(&["RTRIM"], 1..=2, |args, _| Ok(args.str(0)?.trim_end_matches(trimmed(args)?).into())),
    function(&["TRIM"], 1..=2, |args, _| Ok(args.str(0)?.trim_matches(trimmed(args)?).into())),
    function(&["POSITION", "POS", "POSITION0", "POS0"], 2..=2, |args, _| find(args, Unit::Byte, 0)),
    function(&["POSITION1", "POS1"], 2..=2, |args, _| find(args, Unit::Byte, 1)),
    function(&["MB_POSITION", "MB_POS", "MB_POSITION0", "MB_POS0"], 2..=2, |args, _| {
        find(args, Unit::Character, 0)
    }),
    function(&["MB_POSITION1", "MB_POS1"], 2..=2, |args, _| find(args, Unit::Character, 1)),
    function(&["SUBSTR", "SUBSTR0"], 2..=3, |args, _| substring(args, Unit::Byte, 0)),
    function(&["SUBSTR1"], 2..=3, |args, _| substring(args, Unit::Byte, 1)),
    function(&["MB_SUBSTR", "MB_SUBSTR0"], 2..=3, |args, _| substring(args, Unit::Character, 0)),
    function(&["MB_SUBSTR1"], 2..=3, |args, _| substring(args, Unit::Character, 1)),
    function(&["REPEAT"], 2..=2, |args, env| {
        let (text, count) = (args.str(0)?, args.size(1)?);
        env.budget().check_room(text.len().saturating_mul(count))?;
        Ok(text.repeat(if text.is_empty() { 0 } else { count }).into())
    }),
    function(&["REPLACE"], 3..=4, |args, env| {
        let (text, old, new) = (args.str(0)?, args.str(1)?, args.str(2)?);
        let count = if new.len() > old.len() { text.matches(old).take(limit(args, 3)?).count() } else { 0 };
        env.budget().check_room(count.saturating_mul(new.len()).saturating_add(text.len()))?;
        Ok(text.replacen(old, new, limit(args, 3)?).into())
    }),
    function(&["REVERSE"], 1..=1, |args, _| Ok(args.str(0)?.chars().rev().collect::<Text>().into())),
    function(&["SPLIT"], 1..=2, |args, env| {
        let text = args.str(0)?;
        match args.optional(1, Args::str)? {
            None => env.strings(text.split_whitespace()),
            Some("") => env.strings(text.split_inclusive(|_| true)),
            Some(separator) => env.strings(text.split(separator)),
        }
    }),
    function(&["SUFFIXES"], 1..=1, |args, env| {
        let text = args.str(0)?;
        env.budget().check_room(text.chars().count().saturating_mul(text.len() / 2))?;
        env.strings(text.char_indices().map(|(start, _)| &text[start..]))
    }),
    function(&["MASK"], 1..=2, super::masking::mask),
];

#[derive(Clone, Copy)]
pub enum Unit {
    Byte,
    Character,
}

impl Unit {
    #[inline]
    pub fn count(self, text: &str) -> usize {
        match self {
            Self::Byte => text.len(),
            Self::Character => text.chars().count(),
        }
    }

    /// The number of bytes in the first `count` of these, or in all that there are.
    #[inline]
    fn bytes(self, text: &str, count: usize) -> usize {
        match self {
            Self::Byte => count.min(text.len()),
            Self::Character => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
        }
    }

    /// A part of a string. Each byte of a character that is cut becomes U+FFFD.
    #[inline]
    fn cut(self, text: &str, start: usize, length: usize) -> Text {
        let range = self.bytes(text, start)..self.bytes(text, start.saturating_add(length));
        text.get(range.clone()).map(Text::from).unwrap_or_else(|| {
            let chunks = text.as_bytes()[range].utf8_chunks();
            chunks
                .flat_map(|chunk| {
                    chunk.valid().chars().chain(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER))
                })
                .collect()
        })
    }
}

/// The most replacements that an argument allows: any number if it is negative or left out.
pub fn limit(args: Args, index: usize) -> Outcome<usize> {
    Ok(args.optional(index, Args::integer)?.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX))
}

/// Tells whether a character is one of these, in constant time.
pub fn character_test(characters: &str) -> impl Fn(char) -> bool {
    let many: Option<HashSet<char>> = (characters.len() > 64).then(|| characters.chars().collect());
    move |character| {
        many.as_ref().map_or_else(|| characters.contains(character), |set| set.contains(&character))
    }
}

fn trimmed(args: Args<'_>) -> Outcome<impl Fn(char) -> bool> {
    Ok(character_test(args.optional(1, Args::str)?.unwrap_or(" \t\n\x0c\r")))
}

pub fn lower(text: &str) -> Text {
    if text.is_ascii() {
        return Text::from(text).to_ascii_lowercase();
    }
    text.chars().filter_map(|letter| letter.to_lowercase().next()).collect()
}

pub fn upper(text: &str) -> Text {
    if text.is_ascii() { Text::from(text).to_ascii_uppercase() } else { text.chars().map(capital).collect() }
}

/// As in Couchbase, a letter whose capital is two letters stays as it is.
fn capital(letter: char) -> char {
    let mut capitals = letter.to_uppercase();
    if capitals.len() == 1 { capitals.next().unwrap_or(letter) } else { letter }
}

fn title(text: &str) -> Text {
    let mut starts_word = true;
    let convert = |next: char| {
        let separates =
            if next.is_ascii() { !next.is_ascii_alphanumeric() && next != '_' } else { next.is_whitespace() };
        if std::mem::replace(&mut starts_word, separates) { capital(next) } else { next }
    };
    lower(text).chars().map(convert).collect()
}

fn join(parts: &[&str], separator: &str, env: &Env) -> Outcome {
    env.budget().check_room(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator).into())
}

fn pad(args: Args, unit: Unit, on_left: bool, env: &Env) -> Outcome {
    let (text, size, filler) = (args.str(0)?, args.size(1)?, args.optional(2, Args::str)?.unwrap_or(" "));
    let lacking = size.saturating_sub(unit.count(text));
    if lacking == 0 {
        return Ok(unit.cut(text, 0, size).into());
    }
    let times = lacking.checked_div(unit.count(filler)).or_null()?;
    env.budget().check_room(times.saturating_mul(filler.len()))?;
    let padding = filler.repeat(times) + &unit.cut(filler, 0, lacking % unit.count(filler));
    Ok(if on_left { padding + text } else { [text, &padding].concat() }.into())
}

fn find(args: Args, unit: Unit, first: i64) -> Outcome {
    let text = args.str(0)?;
    Ok((text.find(args.str(1)?).map_or(-1, |at| unit.count(&text[..at]) as i64) + first).into())
}

#[inline]
fn substring(args: Args, unit: Unit, first: i64) -> Outcome {
    let (text, start, length) = (args.str(0)?, args.integer(1)?, args.optional(2, Args::size)?);
    let count = unit.count(text);
    let start = position(if start > 0 { start - first } else { start }, count)
        .filter(|&start| start < count)
        .or_null()?;
    Ok(unit.cut(text, start, length.unwrap_or(count)).into())
}
