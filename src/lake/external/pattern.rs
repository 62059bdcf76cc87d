//! A `PATH` such as `site={site}/{year:int}/*.parquet`, which picks files and takes fields from their names.

use super::bad_argument;
use crate::lake::read::scalars::partition_value;
use crate::query::external::FieldType;
use crate::query::{self, Object, Text, Value};

pub struct Pattern {
    pub segments: Vec<Segment>,
}

/// What one name must be.
#[derive(Clone, Default)]
pub struct Segment {
    start: String,
    /// Each with the text that follows it.
    holes: Vec<(Option<Field>, String)>,
}

#[derive(Clone)]
struct Field {
    name: Text,
    kind: FieldType,
    /// After `=`, a value is spelled as Hive does.
    is_escaped: bool,
}

/// Takes the end off a location such as `logs/*.csv`, from the first name that is a pattern.
pub fn split_off(location: &mut String) -> String {
    let Some(mark) = location.find(['*', '{']) else { return String::new() };
    let pattern = location.split_off(location[..mark].rfind('/').map_or(0, |slash| slash + 1));
    if location.is_empty() {
        location.push('.');
    }
    pattern
}

impl Pattern {
    pub fn parse(text: &str) -> query::Result<Self> {
        let bad = |reason: &str| bad_argument(format!("PATH {text:?} cannot be used: {reason}"));
        let segments = text.split('/').filter(|name| !name.is_empty()).map(Segment::parse);
        let segments = segments.collect::<Result<Vec<_>, _>>().map_err(bad)?;
        let mut names = foldhash::HashSet::default();
        let mut fields = segments.iter().flat_map(|it| &it.holes).filter_map(|(field, _)| field.as_ref());
        if let Some(field) = fields.find(|field| !names.insert(field.name.clone())) {
            return Err(bad(&format!("it has {{{}}} twice", field.name)));
        }
        Ok(Self { segments })
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (start, mut rest) = split_at_hole(text);
        let mut segment = Self { start: start.into(), holes: Vec::new() };
        while !rest.is_empty() {
            let before = segment.holes.last().map_or(&segment.start, |(_, text)| text);
            if before.is_empty() && !segment.holes.is_empty() {
                return Err(
                    "two of * and {…} need text between them; all that is below a folder is read without **",
                );
            }
            let (field, after) = match rest.strip_prefix('*') {
                Some(after) => (None, after),
                None => {
                    let inside = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
                    let (inside, after) = inside.ok_or("a brace has no partner")?;
                    (Some(Field::parse(inside, before.ends_with('='))?), after)
                }
            };
            let (text, later) = split_at_hole(after);
            segment.holes.push((field, text.into()));
            rest = later;
        }
        Ok(segment)
    }

    /// A pattern in which only `*` is special.
    pub fn glob(text: &str) -> Self {
        let mut texts = text.split('*');
        let start = texts.next().unwrap_or_default().into();
        Self { start, holes: texts.map(|text| (None, text.into())).collect() }
    }

    /// The one name that it stands for, if there is only one.
    pub fn literal(&self) -> Option<&str> {
        self.holes.is_empty().then_some(&self.start)
    }

    pub fn start(&self) -> &str {
        &self.start
    }

    /// What a name has in each hole, if it fits. All but the last hole take as little as they can.
    pub fn captures<'a>(&self, name: &'a str) -> Option<Vec<&'a str>> {
        let mut rest = name.strip_prefix(&self.start)?;
        let Some(((_, end), others)) = self.holes.split_last() else { return rest.is_empty().then(Vec::new) };
        rest = rest.strip_suffix(end)?;
        let mut captures = Vec::new();
        for (_, text) in others {
            let (capture, after) = rest.split_once(text)?;
            captures.push(capture);
            rest = after;
        }
        captures.push(rest);
        Some(captures)
    }

    /// Adds a name's fields, and says whether it fits. The error is of a value that does not have its field's type.
    pub fn read(&self, name: &str, fields: &mut Object) -> Result<bool, String> {
        let Some(captures) = self.captures(name) else { return Ok(false) };
        for ((field, _), text) in self.holes.iter().zip(captures) {
            if let Some(field) = field {
                fields.set(field.name.clone(), field.value(text)?);
            }
        }
        Ok(true)
    }
}

fn split_at_hole(text: &str) -> (&str, &str) {
    text.split_at(text.find(['*', '{', '}']).unwrap_or(text.len()))
}

impl Field {
    fn parse(text: &str, is_escaped: bool) -> Result<Self, &'static str> {
        let (name, kind) = text.split_once(':').unwrap_or((text, "string"));
        let kind = match &*kind.trim().to_ascii_lowercase() {
            "string" => FieldType::String,
            "int" | "bigint" => FieldType::Int,
            "double" => FieldType::Double,
            "boolean" => FieldType::Boolean,
            _ => return Err("a field's type is string, int, double or boolean, as in {year:int}"),
        };
        if name.trim().is_empty() || name.contains(['{', '*', ',']) {
            return Err("braces hold one field's name, as in {site}");
        }
        Ok(Self { name: name.trim().into(), kind, is_escaped })
    }

    fn value(&self, spelled: &str) -> Result<Value, String> {
        let text = if self.is_escaped { partition_value(spelled) } else { Some(spelled.into()) };
        let Some(text) = text else { return Ok(Value::Null) };
        self.kind
            .parse(&text)
            .ok_or_else(|| format!("{text:?} is no {}, which PATH says {} is", self.kind, self.name))
    }
}
