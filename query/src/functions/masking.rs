//! MASK and REDACT, which hide private data.

use super::dates::is_date;
use super::patterns::NamePattern;
use super::strings::character_test;
use super::{Args, Env, OrNull, Outcome, types};
use crate::budget::Reservation;
use crate::{Text, Value};

pub fn mask(args: Args, env: &mut Env) -> Outcome {
    let (text, options) = (args.str(0)?, args.options(1)?);
    let option = |name| options.field(name).as_str();
    let mask = option("mask").filter(|mask| !mask.is_empty()).unwrap_or("********");
    let (kept, from_end) = match options.field("anchor") {
        Value::String(anchor) if anchor.eq_ignore_ascii_case("end") => (0, true),
        Value::String(anchor) if !anchor.eq_ignore_ascii_case("start") => {
            let found = env.pattern(anchor)?.on(text)?.find(text);
            (found.map_or(usize::MAX, |found| text[..found.start()].chars().count()), false)
        }
        anchor => anchor.as_f64().map_or((0, false), |anchor| (anchor.abs() as usize, anchor <= -1.0)),
    };
    let length = text.chars().count();
    if kept > length {
        return Ok(args[0].clone());
    }
    let directed = |text: &str| if from_end { text.chars().rev().collect() } else { text.to_owned() };
    let (is_hole, is_injected) =
        (character_test(option("hole").unwrap_or(" ")), character_test(option("inject").unwrap_or("")));
    let source = directed(text);
    let mut source = source.chars();
    let mut masked: String = source.by_ref().take(kept).collect();
    for next in directed(mask).chars() {
        let covered = if is_hole(next) || !is_injected(next) { source.next() } else { None };
        masked.push(covered.filter(|_| is_hole(next)).unwrap_or(next));
    }
    if option("length").is_some_and(|length| length.eq_ignore_ascii_case("source")) {
        masked = masked.chars().chain(source).take(length + mask.matches(is_injected).count()).collect();
    }
    Ok(directed(&masked).into())
}

/// What is done to a value, and to those inside it that no filter decides on.
#[derive(Clone, Copy, Default)]
struct Treatment<'a> {
    hides_value: bool,
    hides_name: bool,
    omits: bool,
    is_strict: bool,
    has_fixed_length: bool,
    mask: &'a str,
}

struct Redactor<'a> {
    /// Patterns with their options. The first that applies decides.
    filters: Vec<(NamePattern, &'a Value)>,
    memory: Reservation<'a>,
}

pub fn redact(args: Args, env: &mut Env) -> Outcome {
    let mut filters = args.rest(1, Args::options)?;
    if filters.is_empty() {
        filters.push(&Value::Missing);
    }
    env.budget().admit(&args[0])?;
    let filters = filters.into_iter().map(|options| Ok((NamePattern::new(options, env)?, options)));
    let mut redactor =
        Redactor { filters: filters.collect::<Outcome<_>>()?, memory: env.budget().reservation() };
    let treatment = redactor.decide("", Treatment::default())?;
    redactor.redact(&args[0], "", treatment, env)
}

impl<'a> Redactor<'a> {
    fn decide(&self, name: &str, outer: Treatment<'a>) -> Outcome<Treatment<'a>> {
        for (pattern, options) in &self.filters {
            let (matches, excludes) = (pattern.matches(name)?, options.flag("exclude", false));
            if matches || excludes {
                return Ok(Treatment {
                    hides_value: matches != excludes,
                    hides_name: matches != excludes && options.flag("name", outer.hides_name),
                    omits: matches && options.flag("omit", false),
                    is_strict: options.flag("strict", outer.is_strict),
                    has_fixed_length: options.flag("fixedlength", false),
                    mask: options.field("mask").as_str().unwrap_or("x"),
                });
            }
        }
        Ok(outer)
    }

    fn redact(&mut self, value: &Value, name: &str, treatment: Treatment<'a>, env: &mut Env) -> Outcome {
        env.tick()?;
        let Treatment { is_strict, has_fixed_length, mask, .. } = treatment;
        Ok(match value {
            Value::Array(array) => {
                return array.iter().map(|value| self.redact(value, name, treatment, env)).collect();
            }
            Value::Object(object) => {
                let mut fields = Vec::with_capacity(object.len());
                for (index, (own, value)) in object.iter().enumerate() {
                    let treatment = self.decide(own, treatment)?;
                    let shown: Text = match name {
                        _ if treatment.omits => continue,
                        _ if !treatment.hides_name => own.clone(),
                        "" => format!("f{index:04}").into(),
                        _ => format!("{name}_f{index:04}").into(),
                    };
                    self.memory.grow(shown.len())?;
                    let value = self.redact(value, &shown, treatment, env)?;
                    fields.push((shown, value));
                }
                Value::object(fields)
            }
            _ if !treatment.hides_value => value.clone(),
            Value::String(text) if !is_strict && is_date(text) => {
                cover(text, "1", char::is_alphanumeric).into()
            }
            Value::String(_) if has_fixed_length => self.memory.grow(mask.len()).map(|()| mask.into())?,
            Value::String(text) => cover(text, mask, |next| is_strict || next.is_alphanumeric()).into(),
            Value::Int(_) | Value::Float(_) if has_fixed_length => 0.into(),
            Value::Int(_) | Value::Float(_) => {
                let digits =
                    cover(types::string(value)?.as_str().or_null()?, "1", |next| next.is_ascii_digit());
                Value::from_number(digits.as_bytes()).unwrap_or(Value::Null)
            }
            Value::Bool(value) => (*value && !is_strict && !has_fixed_length).into(),
            _ => Value::Null,
        })
    }
}

fn cover(text: &str, mask: &str, is_hidden: impl Fn(char) -> bool) -> Text {
    let mut covers = mask.chars().cycle();
    let show = |next| {
        let cover = covers.next();
        if is_hidden(next) { cover } else { Some(next) }
    };
    text.chars().filter_map(show).collect()
}
