//! Date functions. Most come in two forms, for strings and for milliseconds since the epoch.

mod durations;
mod format;
mod iso;
mod moment;
mod read;
mod write;

use format::Format;
use iso::Shape;
use jiff::SignedDuration;
use jiff::tz::TimeZone;
use moment::{Moment, PARTS, Part, find_zone, local_zone};

use super::cache::Cache;
use super::{Args, Env, Facts, Function, OrNull, Outcome, Stop, function, named};
use crate::{Array, Error, Value};

const BAD_FORMAT: u32 = 5023;
const BAD_ZONE: u32 = 5029;
const BAD_PART: u32 = 5026;
const MAX_FORMAT_BYTES: usize = 4096;

pub const TABLE: &[Function] = &[
    function(&["CLOCK_MILLIS"], 0..=0, |_, env| Ok((clock(env).as_millis() as i64).into())).volatile(),
    function(&["CLOCK_STR", "CLOCK_LOCAL"], 0..=1, |args, env| show(clock(env), local_zone(), args, 0, env))
        .volatile(),
    function(&["CLOCK_UTC"], 0..=1, |args, env| show(clock(env), TimeZone::UTC, args, 0, env)).volatile(),
    function(&["CLOCK_TZ"], 1..=2, |args, env| show(clock(env), zone(args, 0, env)?, args, 1, env))
        .volatile(),
    function(&["NOW_MILLIS"], 0..=0, |_, env| Ok(env.facts.now.as_millisecond().into())).reading_facts(),
    function(&["NOW_STR", "NOW_LOCAL"], 0..=1, |args, env| show(now(env), local_zone(), args, 0, env))
        .reading_facts(),
    function(&["NOW_UTC"], 0..=1, |args, env| show(now(env), TimeZone::UTC, args, 0, env)).reading_facts(),
    function(&["NOW_TZ"], 1..=2, |args, env| show(now(env), zone(args, 0, env)?, args, 1, env))
        .reading_facts(),
    function(&["MILLIS_TO_STR", "MILLIS_TO_LOCAL"], 1..=2, |args, env| {
        show(time(args, 0)?, local_zone(), args, 1, env)
    }),
    function(&["MILLIS_TO_UTC"], 1..=2, |args, env| show(time(args, 0)?, TimeZone::UTC, args, 1, env)),
    function(&["MILLIS_TO_TZ", "MILLIS_TO_ZONE_NAME"], 2..=3, |args, env| {
        show(time(args, 0)?, zone(args, 1, env)?, args, 2, env)
    }),
    function(&["STR_TO_MILLIS", "MILLIS"], 1..=2, |args, env| {
        Ok(read(args, args.optional(1, Args::str)?, env)?.0.millis().into())
    }),
    function(&["STR_TO_UTC"], 1..=3, |args, env| rezone(args, TimeZone::UTC, 1, env)),
    function(&["STR_TO_TZ", "STR_TO_ZONE_NAME"], 2..=4, |args, env| {
        rezone(args, zone(args, 1, env)?, 2, env)
    }),
    function(&["DATE_FORMAT_STR"], 2..=3, |args, env| {
        let input = if args.len() == 3 { Some(args.str(1)?) } else { None };
        write(&read(args, input, env)?.0, iso::FULL, Some(args.str(args.len() - 1)?), env)
    }),
    function(&["DATE_ADD_MILLIS"], 3..=3, |args, env| Ok(add(&millis(args, 0)?, args, env)?.millis().into())),
    function(&["DATE_ADD_STR"], 3..=3, |args, env| {
        let (moment, shape) = read(args, None, env)?;
        write(&add(&moment, args, env)?, shape, None, env)
    }),
    function(&["DATE_DIFF_MILLIS"], 3..=3, |args, env| Ok(difference(args, millis, env)?.into())),
    function(&["DATE_DIFF_STR"], 3..=3, |args, env| Ok(difference(args, string, env)?.into())),
    function(&["DATE_DIFF_ABS_MILLIS"], 3..=3, |args, env| Ok(difference(args, millis, env)?.abs().into())),
    function(&["DATE_DIFF_ABS_STR"], 3..=3, |args, env| Ok(difference(args, string, env)?.abs().into())),
    function(&["DATE_PART_MILLIS"], 2..=3, |args, env| {
        Ok(zoned_millis(args, 2, env)?.part(part(args, 1, env)?).into())
    }),
    function(&["DATE_PART_STR"], 2..=2, |args, env| Ok(string(args, 0)?.part(part(args, 1, env)?).into())),
    function(&["DATE_TRUNC_MILLIS"], 2..=2, |args, env| {
        let moment = Moment::after_epoch(time(args, 0)?, TimeZone::UTC).or_null()?;
        Ok(moment.truncate(part(args, 1, env)?).or_null()?.millis().into())
    }),
    function(&["DATE_TRUNC_STR"], 2..=3, |args, env| {
        let format = args.optional(2, Args::str)?;
        let (moment, shape) = read(args, format, env)?;
        write(&moment.truncate(part(args, 1, env)?).or_null()?, shape, format, env)
    }),
    function(&["DATE_RANGE_MILLIS"], 3..=4, |args, env| {
        range(args, millis, env, |moment, _| Ok(moment.millis().into()))
    }),
    function(&["DATE_RANGE_STR"], 3..=4, |args, env| {
        let (_, shape) = read(args, None, env)?;
        range(args, string, env, |moment, env| write(moment, shape, None, env))
    }),
    function(&["WEEKDAY_MILLIS"], 1..=2, |args, env| Ok(weekday(&zoned_millis(args, 1, env)?))),
    function(&["WEEKDAY_STR"], 1..=1, |args, _| Ok(weekday(&string(args, 0)?))),
    function(&["DURATION_TO_STR"], 1..=2, |args, _| durations::write(args)),
    function(&["STR_TO_DURATION"], 1..=2, |args, _| durations::read(args)),
];

/// What a thread keeps between calls.
#[derive(Default)]
pub struct Caches {
    formats: Cache<Format>,
    zones: Cache<Option<TimeZone>>,
    buffer: Vec<u8>,
}

pub fn is_date(text: &str) -> bool {
    iso::parse(text).is_some()
}

fn clock(env: &Env) -> SignedDuration {
    SignedDuration::from_nanos(env.facts.store.now().try_into().unwrap_or(i64::MAX))
}

fn now(env: &Env) -> SignedDuration {
    env.facts.now.as_duration()
}

/// An argument in milliseconds, to the nearest microsecond.
#[inline]
fn time(args: Args, index: usize) -> Outcome<SignedDuration> {
    match args[index] {
        Value::Int(millis) => Ok(SignedDuration::from_millis(millis)),
        Value::Float(millis) if millis.is_finite() => {
            Ok(SignedDuration::from_micros((millis * 1000.0).round() as i64))
        }
        _ => Err(Stop::Null),
    }
}

/// [`millis`] or [`string`].
type Reader = fn(Args, usize) -> Outcome<Moment>;

fn millis(args: Args, index: usize) -> Outcome<Moment> {
    Moment::after_epoch(time(args, index)?, local_zone()).or_null()
}

#[inline]
fn string(args: Args, index: usize) -> Outcome<Moment> {
    Ok(iso::parse(args.str(index)?).or_null()?.0)
}

/// The first argument, in the zone that another may name.
fn zoned_millis(args: Args, zone_index: usize, env: &mut Env) -> Outcome<Moment> {
    let zone = if zone_index < args.len() { zone(args, zone_index, env)? } else { local_zone() };
    Moment::after_epoch(time(args, 0)?, zone).or_null()
}

fn zone(args: Args, index: usize, env: &mut Env) -> Outcome<TimeZone> {
    let name = args.str(index)?;
    let find = || {
        let zone = find_zone(name);
        if zone.is_none() {
            env.facts.warn(Error::new(BAD_ZONE, format!("{name:.80} is not a known time zone")));
        }
        Ok::<_, Stop>(zone)
    };
    env.dates.zones.get(name, find)?.clone().or_null()
}

#[inline]
fn part(args: Args, index: usize, env: &Env) -> Outcome<Part> {
    let name = args.str(index)?;
    named(PARTS, name).ok_or_else(|| {
        let warning = Error::new(BAD_PART, format!("{name:.80} is not a part of a date"));
        env.facts.warn(warning.suggesting(name, PARTS.iter().map(|part| part.0)));
        Stop::Null
    })
}

fn format<'a>(text: &str, formats: &'a mut Cache<Format>, facts: &Facts) -> Outcome<&'a mut Format> {
    formats.get(text, || {
        if text.len() > MAX_FORMAT_BYTES {
            return Err(
                Error::evaluation(format!("a date format is longer than {MAX_FORMAT_BYTES} bytes")).into()
            );
        }
        Ok(Format::new(text).unwrap_or_else(|| {
            facts.warn(Error::new(
                BAD_FORMAT,
                format!("{text:.80} is not a date format, so ISO 8601 is used"),
            ));
            Format::Iso(iso::FULL)
        }))
    })
}

/// The first argument, and its shape if it needed no format.
#[inline]
fn read(args: Args, by: Option<&str>, env: &mut Env) -> Outcome<(Moment, Shape)> {
    match by {
        None => iso::parse(args.str(0)?).or_null(),
        Some(by) => {
            Ok((format(by, &mut env.dates.formats, env.facts)?.read(args.str(0)?).or_null()?, iso::FULL))
        }
    }
}

/// Writes by the format if there is one, or else in the shape.
fn write(moment: &Moment, shape: Shape, by: Option<&str>, env: &mut Env) -> Outcome {
    let Caches { formats, buffer, .. } = &mut env.dates;
    buffer.clear();
    match by {
        None => shape.write(moment, buffer),
        Some(by) => format(by, formats, env.facts)?.write(moment, buffer),
    }
    Ok(str::from_utf8(buffer).or_null()?.into())
}

fn show(time: SignedDuration, zone: TimeZone, args: Args, format_index: usize, env: &mut Env) -> Outcome {
    write(
        &Moment::after_epoch(time, zone).or_null()?,
        iso::FULL,
        args.optional(format_index, Args::str)?,
        env,
    )
}

/// The input's format is also the output's, unless that follows it.
fn rezone(args: Args, zone: TimeZone, format_index: usize, env: &mut Env) -> Outcome {
    let (input, output) =
        (args.optional(format_index, Args::str)?, args.optional(format_index + 1, Args::str)?);
    let (moment, shape) = read(args, input, env)?;
    write(&moment.in_zone(zone).or_null()?, shape, output.or(input), env)
}

fn add(moment: &Moment, args: Args, env: &Env) -> Outcome<Moment> {
    moment.add(args.integer(1)?, part(args, 2, env)?).or_null()
}

fn difference(args: Args, read: Reader, env: &Env) -> Outcome<i64> {
    read(args, 0)?.since(&read(args, 1)?, part(args, 2, env)?).or_null()
}

fn weekday(moment: &Moment) -> Value {
    write::WEEKDAYS[moment.part(Part::Weekday) as usize].into()
}

fn range(args: Args, read: Reader, env: &mut Env, show: impl Fn(&Moment, &mut Env) -> Outcome) -> Outcome {
    /// A value, and the longest date on the heap.
    const ELEMENT_BYTES: usize = size_of::<Value>() + 64;
    let (start, end, part) = (read(args, 0)?, read(args, 1)?, part(args, 2, env)?);
    let direction = end.millis().cmp(&start.millis());
    let step = args.optional(3, Args::integer)?.unwrap_or(if direction.is_lt() { -1 } else { 1 });
    if step == 0 {
        return Ok(vec![show(&start, env)?].into());
    }
    let mut dates = Array::new();
    let mut next = (step.cmp(&0) == direction).then(|| start.clone());
    let count = end.since(&start, part).or_null()? / step;
    env.budget().check_room(usize::try_from(count).unwrap_or(0).saturating_mul(ELEMENT_BYTES))?;
    while let Some(moment) = next.filter(|moment| end.millis().cmp(&moment.millis()) == direction) {
        env.tick()?;
        dates.push(show(&moment, env)?);
        next = match part {
            Part::CalendarMonth => start.add(step.saturating_mul(dates.len() as i64), part),
            // A step back onto a day that the zone skipped lands where it began.
            _ => moment
                .add(step, part)
                .filter(|next| next.clock != moment.clock || next.offset != moment.offset),
        };
    }
    Ok(dates.into())
}
