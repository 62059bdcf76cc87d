//! The expressions that floats can work out for many rows at once.

use super::{Expr, Operator};
use crate::functions::OnFloats;
use crate::syntax::{Binary, Unary};

/// What an operator does to operands that are all plain numbers.
#[derive(Clone, Copy)]
pub(crate) enum Numeric {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Negate,
    Call(OnFloats),
    Greatest,
    Least,
    /// It gives its first operand, as `COALESCE` does.
    First,
    /// Its operands are conditions and their results, and then what is left otherwise.
    Case,
    /// It gives a truth, and is never an operand.
    Compare(Binary),
    Between,
}

impl Numeric {
    pub fn of(operator: &Operator) -> Option<Self> {
        use Binary::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
        Some(match operator {
            Operator::Binary(Binary::Add) => Self::Add,
            Operator::Binary(Binary::Subtract) => Self::Subtract,
            Operator::Binary(Binary::Multiply) => Self::Multiply,
            Operator::Binary(Binary::Divide) => Self::Divide,
            Operator::Binary(order @ (Equal | Less | LessOrEqual | Greater | GreaterOrEqual)) => {
                Self::Compare(*order)
            }
            Operator::Binary(Binary::Power) => Self::Power,
            Operator::Case { subject: false } => Self::Case,
            Operator::Between => Self::Between,
            Operator::Unary(Unary::Negate) => Self::Negate,
            Operator::Call(function) => match function.name {
                "POWER" => Self::Power,
                "GREATEST" => Self::Greatest,
                "LEAST" => Self::Least,
                "IFMISSING" | "IFNULL" | "IFMISSINGORNULL" | "NVL" => Self::First,
                _ => Self::Call(function.on_floats?),
            },
            _ => return None,
        })
    }

    fn gives_truth(self) -> bool {
        matches!(self, Self::Compare(_) | Self::Between)
    }
}

impl Expr {
    /// Whether it makes a number of paths and constants with nothing but [`Numeric`] operators.
    pub fn is_arithmetic(&self) -> bool {
        match self {
            Self::Operation(..) => self.is_numeric(false),
            Self::Constant(value) => value.as_f64().is_some(),
            _ => matches!(self, Self::Variable(_) | Self::Field(..)),
        }
    }

    /// Whether it compares such numbers.
    pub fn is_numeric_comparison(&self) -> bool {
        self.is_numeric(true)
    }

    fn is_numeric(&self, gives_truth: bool) -> bool {
        let Self::Operation(operator, operands) = self else { return false };
        Numeric::of(operator).is_some_and(|it| it.gives_truth() == gives_truth)
            && operands.iter().all(Self::is_arithmetic)
    }
}
