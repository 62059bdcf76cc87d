//! Syntax trees to text that parses back to an equal tree, in the style of Couchbase's catalogs.

mod select;

use std::fmt::{Display, Formatter, Result, Write};

use super::*;
use crate::Value;
use crate::budget::with_stack;

/// A name in backticks.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "`{}`", self.0.replace('\\', "\\\\").replace('`', "``"))
    }
}

fn separated<T>(
    f: &mut Formatter,
    separator: &str,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T, &mut Formatter) -> Result,
) -> Result {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        f.write_str(if index > 0 { separator } else { "" })?;
        write(item, f)
    })
}

/// Writes `keyword` and the items, if there are any.
fn clause_with<T>(
    f: &mut Formatter,
    keyword: &str,
    items: &[T],
    write: impl FnMut(&T, &mut Formatter) -> Result,
) -> Result {
    f.write_str(if items.is_empty() { "" } else { keyword })?;
    separated(f, ", ", items, write)
}

fn clause<T: Display>(f: &mut Formatter, keyword: &str, items: &[T]) -> Result {
    clause_with(f, keyword, items, T::fmt)
}

fn literal(value: &Value, f: &mut Formatter) -> Result {
    match value {
        Value::Missing => f.write_str("missing"),
        Value::Float(number) if number.is_infinite() => write!(f, "{}e999", number.signum()),
        // Written out in full, it would read back as a slightly different integer.
        Value::Float(number) if number.abs() >= 1e15 => write!(f, "{number:e}"),
        Value::Array(array) => {
            f.write_char('[')?;
            separated(f, ", ", array, literal)?;
            f.write_char(']')
        }
        Value::Object(object) => {
            f.write_char('{')?;
            separated(f, ", ", object.iter(), |(name, value), f| {
                write!(f, "{}: ", Value::from(name.clone()))?;
                literal(value, f)
            })?;
            f.write_char('}')
        }
        _ => value.fmt(f),
    }
}

/// An expression that a dot or a bracket follows.
struct Base<'a>(&'a Expr);

impl Display for Base<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self.0 {
            Expr::Literal(Value::Int(_) | Value::Float(_)) => write!(f, "({})", self.0),
            other => other.fmt(f),
        }
    }
}

impl Display for Identifier {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}{}", Quoted(&self.name), if self.ignore_case { "i" } else { "" })
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if let Some(namespace) = &self.namespace {
            write!(f, "{}:", Quoted(namespace))?;
        }
        separated(f, ".", &self.parts, |part, f| Quoted(part).fmt(f))
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> Result {
        with_stack(|| match self {
            Self::Literal(value) => literal(value, f),
            Self::Parameter(name, _) => write!(f, "${name}"),
            Self::Identifier(identifier) => identifier.fmt(f),
            Self::Document(_) => f.write_str("self"),
            Self::Field(base, name) => write!(f, "({}.{name})", Base(base)),
            Self::ComputedField { base, name, ignore_case } => {
                write!(f, "({}.[{name}]{})", Base(base), if *ignore_case { "i" } else { "" })
            }
            Self::Element(base, index) => write!(f, "({}[{index}])", Base(base)),
            Self::Slice { base, start, end } => {
                write!(f, "({}[", Base(base))?;
                clause(f, "", start.as_slice())?;
                f.write_char(':')?;
                clause(f, " ", end.as_slice())?;
                f.write_str("])")
            }
            Self::Star(base) => write!(f, "({}[*])", Base(base)),
            Self::Array(elements) => {
                f.write_char('[')?;
                clause(f, "", elements)?;
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                clause_with(f, "", members, |(name, value), f| write!(f, "{name}: {value}"))?;
                f.write_char('}')
            }
            Self::And(operands) | Self::Or(operands) => {
                f.write_char('(')?;
                separated(
                    f,
                    if matches!(self, Self::And(_)) { " and " } else { " or " },
                    operands,
                    Self::fmt,
                )?;
                f.write_char(')')
            }
            Self::Unary(operator, operand) => unary(*operator, operand, f),
            Self::Binary(operator, left, right) => write!(f, "({left} {operator} {right})"),
            Self::Between(operands) => {
                write!(f, "({} between {} and {})", operands[0], operands[1], operands[2])
            }
            Self::Like { value, pattern, escape } => {
                write!(f, "({value} like {pattern}")?;
                clause(f, " escape ", escape.as_slice())?;
                f.write_char(')')
            }
            Self::Case { subject, branches, otherwise } => {
                f.write_str("case")?;
                clause(f, " ", subject.as_slice())?;
                branches.iter().try_for_each(|(when, then)| write!(f, " when {when} then {then}"))?;
                clause(f, " else ", otherwise.as_slice())?;
                f.write_str(" end")
            }
            Self::Comprehension(comprehension) => comprehension.fmt(f),
            Self::Call(call) => call.fmt(f),
            Self::Subquery(select) => write!(f, "({select})"),
            Self::Sequence { name, next } => {
                write!(f, "({} for {name})", if *next { "nextval" } else { "prevval" })
            }
        })
    }
}

fn unary(operator: Unary, operand: &Expr, f: &mut Formatter) -> Result {
    match (operator, operand) {
        (Unary::Not, Expr::Unary(Unary::IsNull, inner)) => write!(f, "({inner} is not null)"),
        (Unary::Not, Expr::Unary(Unary::IsMissing, inner)) => write!(f, "({inner} is not missing)"),
        (Unary::Not, Expr::Unary(Unary::IsValued, inner)) => write!(f, "({inner} is not valued)"),
        (Unary::Not, _) => write!(f, "(not {operand})"),
        (Unary::Negate, _) => write!(f, "(-{operand})"),
        (Unary::Exists, _) => write!(f, "(exists {operand})"),
        (Unary::IsNull, _) => write!(f, "({operand} is null)"),
        (Unary::IsMissing, _) => write!(f, "({operand} is missing)"),
        (Unary::IsValued, _) => write!(f, "({operand} is valued)"),
    }
}

impl Display for Binary {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "%",
            Self::Power => "^",
            Self::Concatenate => "||",
            Self::Equal => "=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::IsDistinctFrom => "is distinct from",
            Self::In => "in",
            Self::Within => "within",
        })
    }
}

impl Display for Comprehension {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self.kind {
            ComprehensionKind::Any => "any ",
            ComprehensionKind::Every => "every ",
            ComprehensionKind::AnyAndEvery => "any and every ",
            ComprehensionKind::Array => "array ",
            ComprehensionKind::First => "first ",
            ComprehensionKind::Object => "object ",
        })?;
        separated(f, " : ", &self.results, Expr::fmt)?;
        let (before, after) = if self.results.is_empty() { ("", " satisfies ") } else { (" for ", " when ") };
        clause(f, before, &self.bindings)?;
        clause(f, after, self.condition.as_slice())?;
        f.write_str(" end")
    }
}

impl Display for Binding {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if let Some(position) = &self.position {
            write!(f, "{}:", Quoted(position))?;
        }
        write!(f, "{} {} {}", Quoted(&self.variable), if self.within { "within" } else { "in" }, self.source)
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match &self.name.parts[..] {
            // These would read as keywords.
            _ if ["RAW", "ELEMENT", "VALUE", "VALIDATE"].iter().any(|word| self.name.is(word)) => {
                self.name.fmt(f)?
            }
            [word] if self.name.namespace.is_none() && lexer::is_plain_name(word) => f.write_str(word)?,
            _ => self.name.fmt(f)?,
        }
        f.write_str(if self.distinct { "(distinct " } else { "(" })?;
        match (self.star, &self.arguments[..]) {
            (true, [base]) => write!(f, "{}.*", Base(base))?,
            (true, _) => f.write_char('*')?,
            (false, arguments) => clause(f, "", arguments)?,
        }
        f.write_char(')')?;
        f.write_str(self.from_last.map_or("", |last| if last { " from last" } else { " from first" }))?;
        f.write_str(
            self.ignore_nulls.map_or("", |ignore| if ignore { " ignore nulls" } else { " respect nulls" }),
        )?;
        if let Some(filter) = &self.filter {
            write!(f, " filter (where {filter})")?;
        }
        clause(f, " over ", self.over.as_slice())
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_char('(')?;
        clause(f, "", self.base.as_slice())?;
        clause(f, " partition by ", &self.partition)?;
        clause(f, " order by ", &self.order)?;
        if let Some(Frame { unit, start, end, exclusion }) = &self.frame {
            let unit = match unit {
                FrameUnit::Rows => "rows",
                FrameUnit::Range => "range",
                FrameUnit::Groups => "groups",
            };
            let exclusion = match exclusion {
                Exclusion::NoOthers => "",
                Exclusion::CurrentRow => " exclude current row",
                Exclusion::Group => " exclude group",
                Exclusion::Ties => " exclude ties",
            };
            write!(f, " {unit} between {start} and {end}{exclusion}")?;
        }
        f.write_char(')')
    }
}

impl<Offset: Display> Display for FrameBound<Offset> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::UnboundedPreceding => f.write_str("unbounded preceding"),
            Self::Preceding(offset) => write!(f, "{offset} preceding"),
            Self::CurrentRow => f.write_str("current row"),
            Self::Following(offset) => write!(f, "{offset} following"),
            Self::UnboundedFollowing => f.write_str("unbounded following"),
        }
    }
}

impl Display for IndexKey {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let missing = if self.include_missing { " INCLUDE MISSING" } else { "" };
        write!(f, "{}{missing}{}", self.value, if self.descending { " DESC" } else { "" })
    }
}

impl Display for Indexed {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let quantifier = |distinct: &bool| if *distinct { "distinct" } else { "all" };
        match self {
            Self::Value(value) => value.fmt(f),
            Self::Elements { distinct, array } => write!(f, "({} ({array}))", quantifier(distinct)),
            Self::Mapped { distinct, each, bindings, condition } => {
                write!(f, "({} (array {each}", quantifier(distinct))?;
                clause(f, " for ", bindings)?;
                clause(f, " when ", condition.as_slice())?;
                f.write_str(" end))")
            }
            Self::Flattened(keys) => clause(f, "flatten_keys(", keys).and_then(|()| f.write_char(')')),
        }
    }
}
