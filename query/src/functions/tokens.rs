//! Functions on the words and other atoms in a value.

use super::like::DEFAULT_ESCAPE;
use super::strings::{lower, upper};
use super::{Args, Env, Function, Outcome, function};
use crate::{Result, Text, Value};

pub const TABLE: &[Function] = &[
    function(&["TOKENS"], 1..=2, |args, env| Ok(tokens(args, 1, env)?.into())).taking_null(),
    function(&["CONTAINS_TOKEN", "HAS_TOKEN"], 2..=3, |args, env| {
        Ok(tokens(args, 2, env)?.contains(&args[1]).into())
    }),
    function(&["CONTAINS_TOKEN_LIKE"], 2..=3, |args, env| {
        any_word(args, env, |word, pattern, env| env.like_pattern(pattern, DEFAULT_ESCAPE)?.matches(word))
    }),
    function(&["CONTAINS_TOKEN_REGEXP", "CONTAINS_TOKEN_REGEX"], 2..=3, |args, env| {
        any_word(args, env, |word, pattern, env| env.whole_pattern(pattern)?.matches(word))
    }),
];

fn any_word(args: Args, env: &mut Env, matches: fn(&str, &str, &mut Env) -> Result<bool>) -> Outcome {
    let pattern = args.str(1)?;
    for word in tokens(args, 2, env)?.iter().filter_map(Value::as_str) {
        env.tick()?;
        if matches(word, pattern, env)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

struct Tokenizer {
    takes_names: bool,
    splits: bool,
    trims: bool,
    keeps_specials: bool,
    fold: fn(&str) -> Text,
    found: foldhash::HashSet<Value>,
}

/// The first argument's distinct tokens, in order.
fn tokens(args: Args, options_index: usize, env: &mut Env) -> Outcome<Vec<Value>> {
    let options = args.options(options_index)?;
    env.budget().admit(&args[0])?;
    let mut tokenizer = Tokenizer {
        takes_names: options.flag("names", options.flag("name", true)),
        splits: options.flag("split", true),
        trims: options.flag("trim", true),
        keeps_specials: options.flag("specials", false),
        fold: match options.field("case").as_str() {
            Some("lower") => lower,
            Some("upper") => upper,
            _ => |word| word.into(),
        },
        found: Default::default(),
    };
    tokenizer.value(&args[0], env)?;
    let mut tokens = Vec::from_iter(tokenizer.found);
    tokens.sort_unstable();
    Ok(tokens)
}

impl Tokenizer {
    fn value(&mut self, value: &Value, env: &mut Env) -> Result<()> {
        match value {
            Value::Missing => Ok(()),
            Value::String(text) => self.text(text, env),
            Value::Array(array) => array.iter().try_for_each(|value| self.value(value, env)),
            Value::Object(object) => object.iter().try_for_each(|(name, value)| {
                if self.takes_names {
                    self.text(name, env)?;
                }
                self.value(value, env)
            }),
            _ => self.add(value.clone(), env),
        }
    }

    fn text(&mut self, text: &str, env: &mut Env) -> Result<()> {
        if !self.splits {
            return self.add((self.fold)(if self.trims { text.trim() } else { text }).into(), env);
        }
        let separates = |next: char| !next.is_alphanumeric();
        let specials = if self.keeps_specials { text } else { "" }
            .split_whitespace()
            .map(|word| word.trim_matches(separates));
        let mut words = text.split(separates).chain(specials).filter(|word| !word.is_empty());
        words.try_for_each(|word| self.add((self.fold)(word).into(), env))
    }

    fn add(&mut self, token: Value, env: &mut Env) -> Result<()> {
        self.found.insert(token);
        env.room_for_values(self.found.len())?;
        env.tick()
    }
}
