//! Functions on all the fields of an object, however deep.

use std::fmt::Write;

use super::objects::pair;
use super::operators::{element, field, slice};
use super::patterns::NamePattern;
use super::{Args, Env, Function, MANY, OrNull, Outcome, Stop, function};
use crate::budget::Reservation;
use crate::syntax::{self, Expr};
use crate::{Array, Text, Value};

pub const TABLE: &[Function] = &[
    function(&["OBJECT_FIELD"], 2..=2, |args, env| {
        args.object(0).and_then(|_| env.follow(args.str(1)?, &args[0]))
    }),
    function(&["OBJECT_FILTER"], 1..=2, |args, env| {
        let mut walker = Walker::new(args, true, env)?;
        walker.filter(&args[0], "")?.or_null()
    }),
    function(&["OBJECT_PATHS"], 1..=2, |args, env| {
        let mut walker = Walker { lists_elements: false, ..Walker::new(args, true, env)? };
        walker.list(&args[0], "")?;
        let mut paths: Vec<Text> = walker.found.into_iter().map(|found| found.0).collect();
        paths.sort_unstable();
        if args.options(1)?.flag("unique", true) {
            paths.dedup();
        }
        Ok(paths.into_iter().map(Value::from).collect())
    }),
    function(&["OBJECT_PAIRS_NESTED"], 1..=2, |args, env| {
        let (mut walker, gives_types) =
            (Walker::new(args, false, env)?, args.options(1)?.flag("types", false));
        walker.list(&args[0], "")?;
        walker.found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(walker
            .found
            .into_iter()
            .map(|(name, value)| {
                pair(name, if gives_types { value } else { value.max(&Value::Null) }, gives_types)
            })
            .collect())
    }),
    function(&["PAIRS"], 1..=1, |args, env| {
        args.object(0).map(drop).or(args.array(0).map(drop))?;
        env.budget().check_room(env.budget().admit(&args[0])?.saturating_mul(3))?;
        let mut pairs = Array::new();
        add_pairs(&args[0], &mut pairs);
        Ok(pairs.into())
    }),
    function(&["REDACT"], 1..=MANY, super::masking::redact),
];

impl Env<'_> {
    /// The value at a path such as `a.b[0]`.
    pub(super) fn follow(&mut self, path: &str, root: &Value) -> Outcome {
        let path = self.paths.get(path, || Ok::<_, Stop>(syntax::parse_expression(path).ok()))?;
        follow(path.as_ref().or_null()?, root).or_null()
    }
}

fn follow(path: &Expr, root: &Value) -> Option<Value> {
    let bound =
        |bound: &Option<Box<Expr>>| bound.as_ref().map_or(Some(None), |bound| follow(bound, root).map(Some));
    Some(match path {
        Expr::Literal(value) => value.clone(),
        Expr::Identifier(name) => field(root, &name.name.clone().into(), name.ignore_case),
        Expr::Field(base, name) => field(&follow(base, root)?, &name.name.clone().into(), name.ignore_case),
        Expr::Element(base, index) => element(&follow(base, root)?, &follow(index, root)?),
        Expr::Slice { base, start, end } => {
            slice(&follow(base, root)?, bound(start)?.as_ref(), bound(end)?.as_ref())
        }
        _ => return None,
    })
}

/// Goes through the fields and elements of an object, and tests their paths.
struct Walker<'a, 'e, 'f> {
    env: &'e mut Env<'f>,
    memory: Reservation<'f>,
    pattern: NamePattern,
    matches_fields: bool,
    reports_fields: bool,
    has_subscripts: bool,
    /// Arrays and objects count, and not only what is in them.
    takes_composites: bool,
    /// Elements that are arrays or objects are listed, as such fields are.
    lists_elements: bool,
    path: String,
    found: Vec<(Text, &'a Value)>,
}

impl<'a, 'e, 'f> Walker<'a, 'e, 'f> {
    fn new(args: Args, takes_composites: bool, env: &'e mut Env<'f>) -> Outcome<Self> {
        let (_, options) = (args.object(0)?, args.options(1)?);
        Ok(Self {
            memory: env.budget().reservation(),
            pattern: NamePattern::new(options, env)?,
            env,
            matches_fields: options.field("patternspace").as_str() == Some("field"),
            reports_fields: options.field("report").as_str() == Some("field"),
            has_subscripts: options.flag("arraysubscript", true),
            takes_composites: options.flag("composites", takes_composites),
            lists_elements: true,
            path: String::new(),
            found: Vec::new(),
        })
    }

    /// Visits each thing in a value with the path set to it, and gives it the name of the field that it is in.
    fn children(
        &mut self,
        value: &'a Value,
        name: &'a str,
        mut visit: impl FnMut(&mut Self, &'a str, &'a Value) -> Outcome<()>,
    ) -> Outcome<()> {
        let start = self.path.len();
        let fields = value
            .as_object()
            .into_iter()
            .flat_map(|object| object.iter())
            .map(|(name, child)| (Ok(name), child));
        let elements =
            value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (Err(index), child));
        for (step, child) in fields.chain(elements) {
            self.env.tick()?;
            let dot = if start > 0 { "." } else { "" };
            // Writing to a string cannot fail.
            let _ = match step {
                Ok(name) if name.is_empty() || name.contains([' ', '.', '[', ']', '`']) => {
                    write!(self.path, "{dot}`{}`", name.replace("`", "``"))
                }
                Ok(name) => write!(self.path, "{dot}{name}"),
                Err(index) if self.has_subscripts => write!(self.path, "[{index}]"),
                Err(_) => write!(self.path, "[*]"),
            };
            visit(self, step.map_or(name, Text::as_str), child)?;
            self.path.truncate(start);
        }
        Ok(())
    }

    fn wants(&self, name: &str, value: &Value) -> Outcome<bool> {
        Ok((self.takes_composites || is_leaf(value))
            && self.pattern.matches(if self.matches_fields { name } else { &self.path })?)
    }

    fn list(&mut self, value: &'a Value, name: &'a str) -> Outcome<()> {
        self.children(value, name, |walker, name, child| {
            if (walker.lists_elements || value.as_object().is_some() || is_leaf(child))
                && walker.wants(name, child)?
            {
                let shown = if walker.reports_fields { name } else { &walker.path };
                walker.memory.grow(shown.len() + 6 * size_of::<Value>())?;
                walker.found.push((shown.into(), child));
            }
            walker.list(child, name)
        })
    }

    /// The parts of a value that match, if any do.
    fn filter(&mut self, value: &'a Value, name: &'a str) -> Outcome<Option<Value>> {
        let mut kept = Vec::new();
        self.children(value, name, |walker, name, child| {
            if let Some(part) =
                if walker.wants(name, child)? { Some(child.clone()) } else { walker.filter(child, name)? }
            {
                walker.memory.grow(2 * size_of::<Value>())?;
                kept.push((name, part));
            }
            Ok(())
        })?;
        Ok((!kept.is_empty()).then(|| match value {
            Value::Object(_) => Value::object(kept),
            _ => kept.into_iter().map(|(_, part)| part).collect(),
        }))
    }
}

fn is_leaf(value: &Value) -> bool {
    !matches!(value, Value::Array(_) | Value::Object(_)) || !value.is_true()
}

/// A field that is an array also makes a pair with each of its elements.
fn add_pairs(value: &Value, pairs: &mut Array) {
    match value {
        Value::Array(array) => array.iter().for_each(|value| add_pairs(value, pairs)),
        Value::Object(object) => {
            for (name, value) in object.iter() {
                let values = std::iter::once(value).chain(value.as_array().into_iter().flatten());
                pairs.extend(values.map(|value| Value::from_iter([name.clone().into(), value.clone()])));
                add_pairs(value, pairs);
            }
        }
        _ => {}
    }
}
