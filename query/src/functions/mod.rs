//! The operators and built-in functions. Each family of scalar functions is a file with a table.

pub mod aggregates;
mod arguments;
mod arrays;
mod cache;
mod conditionals;
mod dates;
mod encodings;
mod env;
mod general;
mod like;
mod masking;
mod numbers;
mod objects;
mod operator_names;
pub mod operators;
mod paths;
mod patterns;
mod strings;
pub(crate) mod sum;
#[cfg(test)]
mod tests;
mod timeseries;
mod tokens;
mod types;
pub mod window;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use arguments::{Args, OrNull, Outcome, Stop};
pub use env::{Env, Facts};
pub use general::SERVER_VERSION;

use crate::{Error, Result, Value, code};

const FAMILIES: &[&[Function]] = &[
    arrays::TABLE,
    conditionals::TABLE,
    dates::TABLE,
    encodings::TABLE,
    general::TABLE,
    numbers::TABLE,
    objects::TABLE,
    operator_names::TABLE,
    paths::TABLE,
    patterns::TABLE,
    strings::TABLE,
    timeseries::TABLE,
    tokens::TABLE,
    types::TABLE,
];

/// Functions of Couchbase's that are left out: what they need, and their names.
const REFUSED: &[(&str, &str)] = &[
    ("the Search service", "SEARCH SEARCH_META SEARCH_SCORE RECIPROCAL_FUSION"),
    (
        "vector search",
        "APPROX_VECTOR_DISTANCE ANN_DISTANCE VECTOR_DISTANCE KNN_DISTANCE SPARSE_VECTOR_DISTANCE \
         SPARSE_DISTANCE ISVECTOR DECODE_VECTOR VECTOR_DECODE ENCODE_VECTOR VECTOR_ENCODE NORMALIZE_VECTOR \
         NORMALISE_VECTOR VECTOR_NORMALIZE VECTOR_NORMALISE",
    ),
    ("requests to other servers", "CURL AI_COMPUTE AI_RERANK MODEL_PROVIDERS NATURAL_MODEL_PROVIDERS"),
    ("the index advisor", "ADVISOR"),
    ("Couchbase's catalogue of errors", "FINDERR"),
    ("statements to be printed as text", "EXTRACTDDL FORMALIZE FORMALISE SANITIZE SANITIZE_STATEMENT"),
];

/// The greatest number of arguments of a function that takes any number.
const MANY: usize = usize::MAX;

type Code = fn(Args, &mut Env) -> Outcome;

/// A function that asks only for the arguments that it needs.
pub type Lazy = fn(count: usize, argument: &mut dyn FnMut(usize) -> Result<Value>) -> Result<Value>;

/// Works out a function of numbers in place, with one second argument for all of them, or 0 if it has none. It gives NaN
/// where the function's result is no number.
pub type OnFloats = fn(numbers: &mut [f64], second: f64);

/// A scalar function.
pub struct Function {
    /// In upper case.
    pub name: &'static str,
    /// The name, and then its synonyms.
    names: &'static [&'static str],
    arity: RangeInclusive<usize>,
    /// A MISSING argument makes the result MISSING.
    pub propagates_missing: bool,
    /// Otherwise a NULL argument makes the result NULL.
    pub propagates_null: bool,
    /// The arguments alone do not decide the result, so a call must not be folded into a constant.
    pub volatile: bool,
    /// The result is the same throughout a statement, but another statement may get another.
    pub reads_facts: bool,
    pub lazy: Option<Lazy>,
    pub on_floats: Option<OnFloats>,
    code: Code,
}

/// A function that propagates MISSING and NULL.
const fn function(names: &'static [&'static str], arity: RangeInclusive<usize>, code: Code) -> Function {
    let name = names[0];
    Function {
        name,
        names,
        arity,
        propagates_missing: true,
        propagates_null: true,
        volatile: false,
        reads_facts: false,
        lazy: None,
        on_floats: None,
        code,
    }
}

const fn lazy(names: &'static [&'static str], arity: RangeInclusive<usize>, code: Lazy) -> Function {
    Function { lazy: Some(code), ..function(names, arity, |_, _| Err(Stop::Null)).taking_missing() }
}

impl Function {
    const fn taking_null(self) -> Self {
        Self { propagates_null: false, ..self }
    }

    /// The code sees both MISSING and NULL.
    const fn taking_missing(self) -> Self {
        Self { propagates_missing: false, ..self.taking_null() }
    }

    const fn volatile(self) -> Self {
        Self { volatile: true, ..self }
    }

    const fn reading_facts(self) -> Self {
        Self { reads_facts: true, ..self }
    }

    const fn on_floats(self, code: OnFloats) -> Self {
        Self { on_floats: Some(code), ..self }
    }

    pub fn check_arity(&self, count: usize) -> Result<()> {
        check_arity(self.name, &self.arity, count)
    }

    /// The number of arguments must have passed [`Self::check_arity`].
    #[inline]
    pub fn call(&self, arguments: &[Value], env: &mut Env) -> Result<Value> {
        if let Some(lazy) = self.lazy {
            return lazy(arguments.len(), &mut |index| Ok(arguments[index].clone()));
        }
        if self.propagates_missing && !arguments.iter().all(Value::is_valued) {
            if arguments.iter().any(Value::is_missing) {
                return Ok(Value::Missing);
            } else if self.propagates_null {
                return Ok(Value::Null);
            }
        }
        match (self.code)(Args(arguments), env) {
            Ok(value) => Ok(value),
            Err(Stop::Null) => Ok(Value::Null),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

fn check_arity(name: &str, arity: &RangeInclusive<usize>, count: usize) -> Result<()> {
    let wanted = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&count) => return Ok(()),
        (least, MANY) => format!("at least {least}"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("between {least} and {most}"),
    };
    Err(Error::new(code::SYNTAX, format!("the number of arguments to {name} must be {wanted}, not {count}")))
}

fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

/// The function with this name, in any case.
pub fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<foldhash::HashMap<&str, &Function>> = LazyLock::new(|| {
        all().flat_map(|function| function.names.iter().map(move |&name| (name, function))).collect()
    });
    BY_NAME.get(name.to_ascii_uppercase().as_str()).copied()
}

/// Every name that [`find`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    all().flat_map(|function| function.names).copied()
}

/// Why a function that Couchbase has is not here.
pub fn refusal(name: &str) -> Option<Error> {
    let name = name.to_ascii_uppercase();
    let (need, _) = REFUSED.iter().find(|(_, names)| names.split(' ').any(|other| other == name))?;
    Some(Error::new(code::NOT_SUPPORTED, format!("{name} is not supported: it needs {need}")))
}

/// The entry of a table of upper-case names that has this name, in any case.
fn named<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1)
}
