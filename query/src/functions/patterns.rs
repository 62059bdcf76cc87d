//! Regular expressions, in the syntax of Go, which Couchbase's are in.

use std::sync::Arc;

use regex_automata::meta::Regex;

use super::strings::limit;
use super::{Args, Env, Function, Outcome, function};
use crate::{Error, Result, Value};

const MAX_SOURCE_BYTES: usize = 1 << 16;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// At worst a search takes time by the compiled size times the text's length, and it cannot be interrupted.
const MAX_WORK: u64 = 1 << 38;

pub const TABLE: &[Function] = &[
    function(
        &["REGEXP_CONTAINS", "REGEX_CONTAINS", "CONTAINS_REGEXP", "CONTAINS_REGEX"],
        2..=2,
        |args, env| {
            let text = args.str(0)?;
            Ok(env.pattern(args.str(1)?)?.matches(text)?.into())
        },
    ),
    function(&["REGEXP_LIKE", "REGEX_LIKE"], 2..=2, |args, env| {
        let text = args.str(0)?;
        Ok(env.whole_pattern(args.str(1)?)?.matches(text)?.into())
    }),
    function(
        &[
            "REGEXP_POSITION",
            "REGEX_POSITION",
            "REGEXP_POS",
            "REGEX_POS",
            "REGEXP_POSITION0",
            "REGEX_POSITION0",
            "REGEXP_POS0",
            "REGEX_POS0",
        ],
        2..=2,
        |args, env| position(args, 0, env),
    ),
    function(&["REGEXP_POSITION1", "REGEX_POSITION1", "REGEXP_POS1", "REGEX_POS1"], 2..=2, |args, env| {
        position(args, 1, env)
    }),
    function(&["REGEXP_MATCHES"], 2..=2, |args, env| {
        let (text, pattern) = (args.str(0)?, env.pattern(args.str(1)?)?.clone());
        env.strings(pattern.on(text)?.find_iter(text).map(|found| &text[found.range()]))
    }),
    function(&["REGEXP_SPLIT"], 2..=2, |args, env| {
        let (text, pattern) = (args.str(0)?, env.pattern(args.str(1)?)?.clone());
        // An empty match at either end separates nothing.
        let separators =
            pattern.on(text)?.find_iter(text).filter(|found| found.end() > 0 && found.start() < text.len());
        let mut start = 0;
        let ranges = separators.map(|found| found.range()).chain(std::iter::once(text.len()..text.len()));
        env.strings(ranges.map(|range| &text[std::mem::replace(&mut start, range.end)..range.start]))
    }),
    function(&["REGEXP_REPLACE", "REGEX_REPLACE"], 3..=4, replace),
];

/// A compiled regular expression that is cheap to clone.
#[derive(Clone)]
pub struct Pattern {
    regex: Arc<Regex>,
    longest_text: u64,
}

impl Pattern {
    /// Compiles the syntax of Rust's regex crate.
    pub fn compile(source: &str) -> Result<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Error::evaluation("a pattern is too large"));
        }
        let config = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let regex = Regex::builder().configure(config).build(source).map_err(|error| {
            let cause = error.syntax_error().map(ToString::to_string);
            match cause.as_ref().and_then(|cause| cause.rsplit("error: ").next()) {
                Some(cause) => Error::evaluation(format!("a regular expression is not valid: {cause}")),
                None => Error::evaluation("a pattern is too large"),
            }
        })?;
        Ok(Self { longest_text: MAX_WORK / regex.memory_usage().max(1) as u64, regex: regex.into() })
    }

    /// The expression, if it may be run on this text.
    #[inline]
    pub fn on(&self, text: &str) -> Result<&Regex> {
        if text.len() as u64 > self.longest_text {
            return Err(Error::evaluation(format!(
                "a pattern is too large for a string of {} bytes",
                text.len()
            )));
        }
        Ok(&self.regex)
    }

    #[inline]
    pub fn matches(&self, text: &str) -> Result<bool> {
        Ok(self.on(text)?.is_match(text))
    }
}

/// Go's syntax in Rust's, where `\w` and its like are not only ASCII and more characters are special.
fn translate(mut go: &str) -> String {
    let (mut rust, mut in_class) = (String::with_capacity(go.len()), false);
    while let Some(next) = go.chars().next() {
        let rest = &go[next.len_utf8()..];
        let through = |end: &str| go.find(end).map_or(go.len(), |at| at + end.len());
        let verbatim = |length: usize| (&go[..length], length);
        let (text, length) = match (next, rest.chars().next()) {
            ('\\', Some('Q')) => {
                let (literal, after) = rest[1..].split_once("\\E").unwrap_or((&rest[1..], ""));
                regex_syntax::escape_into(literal, &mut rust);
                ("", go.len() - after.len())
            }
            ('\\', Some('d')) => ("[0-9]", 2),
            ('\\', Some('D')) => ("[^0-9]", 2),
            ('\\', Some('w')) => ("[[:word:]]", 2),
            ('\\', Some('W')) => ("[[:^word:]]", 2),
            ('\\', Some('s')) => (r"[\t\n\f\r ]", 2),
            ('\\', Some('S')) => (r"[^\t\n\f\r ]", 2),
            ('\\', Some('b')) => (r"(?-u:\b)", 2),
            ('\\', Some('B')) => (r"(?-u:\B)", 2),
            ('\\', Some('<' | '>')) => (&rest[..1], 2),
            ('\\', Some('p' | 'P' | 'x')) if rest[1..].starts_with('{') => verbatim(through("}")),
            ('\\', Some(escaped)) => verbatim(1 + escaped.len_utf8()),
            ('[', Some(':')) if in_class => verbatim(through(":]")),
            ('[', _) if in_class => (r"\[", 1),
            ('&', _) => (r"\&", 1),
            ('~', _) => (r"\~", 1),
            ('[', _) => {
                in_class = true;
                let members = rest.strip_prefix('^').unwrap_or(rest);
                verbatim(go.len() - members.strip_prefix(']').unwrap_or(members).len())
            }
            ('{', second) => {
                let is_count = second != Some(',')
                    && second != Some('}')
                    && rest
                        .trim_start_matches(|next: char| next.is_ascii_digit() || next == ',')
                        .starts_with('}');
                (if is_count { "{" } else { r"\{" }, 1)
            }
            _ => {
                in_class &= next != ']';
                verbatim(next.len_utf8())
            }
        };
        rust.push_str(text);
        go = &go[length..];
    }
    rust
}

impl Env<'_> {
    pub(super) fn pattern(&mut self, go: &str) -> Result<&Pattern> {
        Ok(self.patterns.get(go, || Pattern::compile(&translate(go)))?)
    }

    /// A pattern that must match all of a text.
    pub(super) fn whole_pattern(&mut self, go: &str) -> Result<&Pattern> {
        Ok(self.whole_patterns.get(go, || Pattern::compile(&format!(r"\A(?:{})\z", translate(go))))?)
    }
}

/// What the options `pattern`, `regex`, `exact` and `ignorecase` ask of a name. With no pattern, any name will do.
pub struct NamePattern(Option<Pattern>);

impl NamePattern {
    pub fn new(options: &Value, env: &mut Env) -> Result<Self> {
        let Some(pattern) = options.field("pattern").as_str() else { return Ok(Self(None)) };
        let pattern =
            if options.flag("regex", true) { pattern.into() } else { regex_syntax::escape(pattern) };
        let pattern = if options.flag("ignorecase", false) { format!("(?i){pattern}") } else { pattern };
        let pattern =
            if options.flag("exact", false) { env.whole_pattern(&pattern) } else { env.pattern(&pattern) };
        Ok(Self(Some(pattern?.clone())))
    }

    pub fn matches(&self, name: &str) -> Result<bool> {
        self.0.as_ref().map_or(Ok(true), |pattern| pattern.matches(name))
    }
}

fn position(args: Args, first: i64, env: &mut Env) -> Outcome {
    let text = args.str(0)?;
    let found = env.pattern(args.str(1)?)?.on(text)?.find(text);
    Ok((found.map_or(-1, |found| found.start() as i64) + first).into())
}

fn replace(args: Args, env: &mut Env) -> Outcome {
    let (text, template, limit) = (args.str(0)?, args.str(2)?, limit(args, 3)?);
    let pattern = env.pattern(args.str(1)?)?.clone();
    let (regex, references) = (pattern.on(text)?, template.matches('$').count());
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for groups in regex.captures_iter(text).take(limit) {
        let Some(found) = groups.get_match() else { break };
        env.tick()?;
        env.budget().check_room(
            references.saturating_mul(found.len()).saturating_add(result.len() + template.len()),
        )?;
        result.push_str(&text[done..found.start()]);
        groups.interpolate_string_into(text, template, &mut result);
        done = found.end();
    }
    Ok((result + &text[done..]).into())
}
