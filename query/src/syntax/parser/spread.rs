//! Paths through every element, such as `cars[].tests[].date`, which are spelled out as other expressions.

use super::Parser;
use crate::syntax::{Binding, Call, Comprehension, ComprehensionKind, Expr, Identifier, Name};
use crate::{Array, Place, Result};

/// With a sign, so that it clashes with no variable that is likely to be in use.
const ELEMENT: &str = "#element";
/// The most levels that one step adds to the tree.
const STEP_DEPTH: usize = 4;

impl Parser<'_> {
    /// `base[]` and the steps after it. A field is taken from every element, and a further `[]` gives the elements of
    /// what was taken, or MISSING if there are none.
    pub(super) fn spread(&mut self, base: Expr) -> Result<Expr> {
        let place = self.place();
        let element = || Expr::Identifier(Identifier { name: ELEMENT.into(), ignore_case: false, place });
        self.skip_all(&["[", "]"]);
        let mut all = each(element(), base, None);
        loop {
            (0..STEP_DEPTH).try_for_each(|_| self.push_down())?;
            all = if self.peek().is(".") && self.ahead(1).is_any_name() {
                self.advance();
                let field = self.any_identifier()?;
                let taken = each(Expr::Field(Box::new(element()), field.clone()), all, None);
                // As a field of an object, so that a projection names it after the field.
                Expr::Field(
                    Box::new(Expr::Object(vec![(Expr::Literal(field.name.clone().into()), taken)])),
                    field,
                )
            } else if self.skip_all(&["[", "]"]) {
                let arrays = each(element(), all, Some(call("is_array", vec![element()], place)));
                let flat = call("array_flatten", vec![arrays, Expr::Literal(1.into())], place);
                call("missingif", vec![flat, Expr::Literal(Array::new().into())], place)
            } else {
                return Ok(all);
            };
        }
    }
}

fn each(result: Expr, source: Expr, condition: Option<Expr>) -> Expr {
    let bindings = vec![Binding { position: None, variable: ELEMENT.into(), within: false, source }];
    let kind = ComprehensionKind::Array;
    Expr::Comprehension(Box::new(Comprehension { kind, bindings, condition, results: vec![result] }))
}

fn call(name: &str, arguments: Vec<Expr>, place: Place) -> Expr {
    Expr::Call(Box::new(Call {
        name: Name { namespace: None, parts: vec![name.into()], place },
        arguments,
        star: false,
        distinct: false,
        filter: None,
        ignore_nulls: None,
        from_last: None,
        over: None,
    }))
}
