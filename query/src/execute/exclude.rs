//! EXCLUDE: removing paths from a result.

use crate::syntax::{self, Expr};
use crate::{Error, Result, Text, Value};

enum Step {
    Field(Text, bool),
    Element(i64),
    Each,
}

/// Each of `lists` is paths with commas between. A path is removed from the result and from its field `within`.
pub(super) fn exclude(mut result: Value, lists: &[Value], within: Option<&Text>) -> Result<Value> {
    for list in lists.iter().filter(|list| list.is_valued()) {
        let invalid =
            || Error::evaluation(format!("EXCLUDE takes paths, or a string of them, and not {list}"));
        let parsed = syntax::parse_expression(&format!("[{}]", list.as_str().ok_or_else(invalid)?));
        let paths = match parsed {
            Ok(Expr::Array(paths)) => paths,
            Ok(Expr::Literal(Value::Array(none))) if none.is_empty() => Vec::new(),
            _ => return Err(invalid()),
        };
        for path in &paths {
            let mut steps = steps(path).ok_or_else(invalid)?;
            let is_qualified = matches!(&steps[..], [Step::Field(name, _), ..] if Some(name) == within);
            result = without(&result, &steps);
            if let Some(name) = within.filter(|_| !is_qualified) {
                steps.insert(0, Step::Field(name.clone(), false));
                result = without(&result, &steps);
            }
        }
    }
    Ok(result)
}

fn steps(path: &Expr) -> Option<Vec<Step>> {
    let (mut before, last) = match path {
        Expr::Identifier(name) => (Vec::new(), Step::Field(name.name.clone(), name.ignore_case)),
        Expr::Field(base, name) => (steps(base)?, Step::Field(name.name.clone(), name.ignore_case)),
        Expr::Element(base, index) if let Expr::Literal(index) = &**index => {
            (steps(base)?, Step::Element(index.as_i64()?))
        }
        Expr::Star(base) => (steps(base)?, Step::Each),
        _ => return None,
    };
    before.push(last);
    Some(before)
}

fn without(value: &Value, steps: &[Step]) -> Value {
    let Some((step, rest)) = steps.split_first() else { return Value::Missing };
    match (value, step) {
        (Value::Object(object), Step::Field(name, ignore_case)) => {
            Value::object(object.iter().map(|(other, value)| {
                let is_named = other == name || *ignore_case && other.eq_ignore_ascii_case(name);
                (other.clone(), if is_named { without(value, rest) } else { value.clone() })
            }))
        }
        (Value::Array(array), Step::Element(_) | Step::Each) => {
            let is_named = |index: usize| match step {
                Step::Element(wanted) => [index as i64, index as i64 - array.len() as i64].contains(wanted),
                _ => true,
            };
            let elements =
                array.iter().enumerate().filter(|(index, _)| !is_named(*index) || !rest.is_empty());
            elements
                .map(|(index, value)| if is_named(index) { without(value, rest) } else { value.clone() })
                .collect()
        }
        _ => value.clone(),
    }
}
