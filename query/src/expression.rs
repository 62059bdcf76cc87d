//! Expressions that are compiled once and worked out on many JSON values, outside any statement.

use parking_lot::Mutex;
use settee_storage::Store;

use crate::budget::{Budget, with_stack};
use crate::context::{Context, Freshness};
use crate::execute::Runner;
use crate::functions::{self, Facts};
use crate::plan::{self, Layout};
use crate::syntax::{self, Expr};
use crate::value::Needs;
use crate::{Engine, Error, Request, Result, Value, bind, code};

/// An expression whose result depends on one value alone. A bare name is a field of that, and `SELF` is all of it.
///
/// ```
/// use settee_query::{Expression, Expressions};
///
/// let store = settee_storage::Store::temp()?;
/// let hot = Expressions::compile(&store, &[Expression::parse("inside.temperature > 100")?])?;
/// hot.with_evaluator(&store, |evaluator| {
///     evaluator.load(br#"{"inside":{"temperature":101.5}}"#)?;
///     assert!(evaluator.value(0)?.is_true());
///     Ok::<_, settee_query::Error>(())
/// })??;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Expression {
    syntax: Expr,
    needs: Needs,
}

impl Expression {
    /// Refuses whatever could give another result for the same value: the clock, random numbers, parameters,
    /// subqueries, sequences, `META()` and users' functions.
    pub fn parse(text: &str) -> Result<Self> {
        let (syntax, mut needs) = (syntax::parse_expression(text)?, Needs::TYPE);
        with_stack(|| examine(&syntax, Needs::ALL, &mut needs))?;
        Ok(Self { syntax, needs })
    }

    /// If it is only a path of fields and indexes, that path with no backticks, such as `axes[0].speed`.
    pub fn path(&self) -> Option<String> {
        with_stack(|| path_of(&self.syntax))
    }

    /// Whether the result may depend on this top-level field.
    pub fn reads(&self, field: &str) -> bool {
        self.needs.of_field(field).is_some()
    }
}

fn path_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(field) => Some(field.name.to_string()),
        Expr::Field(base, field) => Some(format!("{}.{}", path_of(base)?, field.name)),
        Expr::Element(base, index) => match **index {
            Expr::Literal(Value::Int(index)) => Some(format!("{}[{index}]", path_of(base)?)),
            _ => None,
        },
        _ => None,
    }
}

/// Adds to `all` what it takes to know the `wanted` parts of `expr`. A comprehension's variable is taken for a
/// field too, which does no harm.
fn examine(expr: &Expr, wanted: Needs, all: &mut Needs) -> Result<()> {
    let refuse = |why: &str| Err(Error::new(code::SEMANTICS, format!("{expr} cannot be used here: {why}")));
    match expr {
        Expr::Identifier(field) if !field.ignore_case => all.add(wanted.in_field(field.name.clone())),
        Expr::Identifier(_) | Expr::Document(_) => all.add(Needs::ALL),
        Expr::Field(base, field) if !field.ignore_case => {
            return examine(base, wanted.in_field(field.name.clone()), all);
        }
        Expr::Subquery(_) => return refuse("a subquery's result may change"),
        Expr::Parameter(..) => return refuse("there are no parameters"),
        Expr::Sequence { .. } => return refuse("a sequence's value changes"),
        Expr::Call(call) => {
            let name = call.name.parts.join(".");
            match functions::find(&name).filter(|_| call.name.namespace.is_none() && call.over.is_none()) {
                Some(function) if function.volatile || function.reads_facts => {
                    return refuse("its result may change from one time to the next");
                }
                Some(_) => {}
                None => {
                    let refused = refuse("it is not a built-in function of its arguments alone");
                    return refused.map_err(|error| error.suggesting(&name, functions::names()));
                }
            }
        }
        _ => {}
    }
    expr.operands().into_iter().try_for_each(|operand| examine(operand, Needs::ALL, all))
}

/// Compiled expressions on the same value. Threads can share them, and they do not keep the store open.
pub struct Expressions {
    layout: Layout,
    each: Vec<plan::Expr>,
    needs: Needs,
}

impl Expressions {
    /// Nothing in the store is read.
    pub fn compile(store: &Store, expressions: &[Expression]) -> Result<Self> {
        let mut needs = Needs::TYPE;
        expressions.iter().for_each(|expression| needs.add(expression.needs.clone()));
        let syntax = expressions.iter().map(|expression| &expression.syntax);
        let (layout, each) = outside_statement(store, |context| bind::on_row(syntax, context))??;
        Ok(Self { layout, each, needs })
    }

    /// Calls `work` with an evaluator for this thread.
    pub fn with_evaluator<T>(&self, store: &Store, work: impl FnOnce(&mut Evaluator) -> T) -> Result<T> {
        outside_statement(store, |context| {
            work(&mut Evaluator { expressions: self, runner: Runner::new(context, &self.layout) })
        })
    }
}

/// Works out [`Expressions`] on one value after another.
pub struct Evaluator<'a> {
    expressions: &'a Expressions,
    runner: Runner<'a>,
}

impl Evaluator<'_> {
    /// Moves to the next value, of which only the parts in use are built. The text must be valid JSON, as a stored
    /// document's is, or the results mean nothing. After an error the value is MISSING.
    #[inline]
    pub fn load(&mut self, json: &[u8]) -> Result<()> {
        let row = self.runner.first_slot();
        *row = Value::Missing;
        *row = Value::from_valid_json(json, &self.expressions.needs)?;
        Ok(())
    }

    /// The result of the expression at `index`, or MISSING if there is none.
    #[inline]
    pub fn value(&mut self, index: usize) -> Result<Value> {
        self.expressions.each.get(index).map_or(Ok(Value::Missing), |expr| self.runner.evaluate(expr))
    }
}

fn outside_statement<T>(store: &Store, work: impl FnOnce(&Context) -> T) -> Result<T> {
    let (engine, request, outcome) = (Engine::new(store.clone()), Request::new(""), Mutex::default());
    let facts = Facts {
        budget: Budget::new(None, request.memory_limit, request.stop.clone()),
        now: jiff::Timestamp::UNIX_EPOCH,
        store: store.clone(),
        user: None,
        warnings: Mutex::default(),
    };
    let context = Context::new(&engine, &request, &facts, &outcome, None, Freshness::none())?;
    Ok(with_stack(|| work(&context)))
}
