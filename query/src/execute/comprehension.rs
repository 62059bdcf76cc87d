//! ANY, EVERY, ARRAY, FIRST and OBJECT.

use super::{ENOUGH, Flow, MORE, Runner, go_on};
use crate::functions::operators;
use crate::plan::{Binding, Comprehension};
use crate::syntax::ComprehensionKind as Kind;
use crate::{Array, Result, Text, Value};

/// What a binding's variables take in turn.
pub(super) struct Sequence {
    /// Each value's name or index, unless that is simply its own index.
    positions: Option<Vec<Value>>,
    values: Array,
}

impl Sequence {
    /// None if the binding cannot go through such a value.
    pub fn of(binding: &Binding, source: &Value) -> Option<Self> {
        match (source, binding.within, binding.position) {
            (Value::Array(values), false, _) => Some(Self { positions: None, values: values.clone() }),
            (Value::Array(_) | Value::Object(_), true, None) => {
                let mut values = Vec::new();
                operators::descendants(source, &mut values);
                Some(Self { positions: None, values: values.into() })
            }
            (Value::Array(_) | Value::Object(_), within, Some(_)) => {
                let (mut positions, mut values) = (Vec::new(), Array::new());
                each_inner(source, within, &mut Vec::new(), &mut |path, value| {
                    positions.extend(path.last().cloned());
                    values.push(value.clone());
                });
                Some(Self { positions: Some(positions), values })
            }
            _ => None,
        }
    }
}

/// Visits a value's children or, if `deep`, its descendants, each before its own, with the path that leads there.
pub(super) fn each_inner(
    value: &Value,
    deep: bool,
    path: &mut Vec<Value>,
    visit: &mut dyn FnMut(&[Value], &Value),
) {
    let elements =
        value.as_array().into_iter().flatten().enumerate().map(|(index, value)| (index.into(), value));
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|object| object.iter())
        .map(|(name, value)| (name.clone().into(), value));
    for (position, child) in elements.chain(fields) {
        path.push(position);
        visit(path, child);
        if deep {
            each_inner(child, deep, path, visit);
        }
        path.pop();
    }
}

impl Runner<'_> {
    /// The sequences of some bindings, or else the MISSING or NULL that their comprehension gives.
    pub(super) fn sequences(&mut self, bindings: &[Binding]) -> Result<Result<Vec<Sequence>, Value>> {
        let mut sequences = Vec::with_capacity(bindings.len());
        for binding in bindings {
            match self.variable(&binding.source)? {
                Value::Missing => return Ok(Err(Value::Missing)),
                source => sequences.extend(Sequence::of(binding, &source)),
            }
        }
        Ok(if sequences.len() == bindings.len() { Ok(sequences) } else { Err(Value::Null) })
    }

    /// Steps through the sequences together, for as long as the shortest lasts.
    #[inline]
    pub(super) fn iterate(
        &mut self,
        bindings: &[Binding],
        sequences: &[Sequence],
        mut next: impl FnMut(&mut Self, usize) -> Flow,
    ) -> Flow {
        for index in 0..sequences.iter().map(|sequence| sequence.values.len()).min().unwrap_or(0) {
            self.tick()?;
            for (binding, sequence) in bindings.iter().zip(sequences) {
                self.frame.slots[binding.variable].clone_from(&sequence.values[index]);
                if let Some(slot) = binding.position {
                    self.frame.slots[slot] =
                        sequence.positions.as_ref().map_or(index.into(), |all| all[index].clone());
                }
            }
            go_on!(next(self, index));
        }
        MORE
    }

    pub(super) fn comprehension(&mut self, it: &Comprehension) -> Result<Value> {
        let sequences = match self.sequences(&it.bindings)? {
            Ok(sequences) => sequences,
            Err(unknown) => return Ok(unknown),
        };
        let (mut built, mut memory) = (Vec::new(), self.budget().reservation());
        let mut is_empty = true;
        let ended = self.iterate(&it.bindings, &sequences, |runner, _| {
            is_empty = false;
            match (it.kind, runner.all_hold(&it.condition)?) {
                (Kind::Any, true) | (Kind::Every | Kind::AnyAndEvery, false) => ENOUGH,
                (Kind::Array | Kind::First | Kind::Object, true) => {
                    let first = built.len();
                    for result in &it.results {
                        built.push(runner.evaluate(result)?);
                    }
                    memory.hold(&built[first..])?;
                    if it.kind == Kind::First && !built[first].is_missing() { ENOUGH } else { MORE }
                }
                _ => MORE,
            }
        })?;
        Ok(match it.kind {
            Kind::Any => ended.is_break().into(),
            Kind::Every => ended.is_continue().into(),
            Kind::AnyAndEvery => (ended.is_continue() && !is_empty).into(),
            Kind::First => built.pop().unwrap_or_default(),
            Kind::Array => built.into_iter().filter(|value| !value.is_missing()).collect(),
            Kind::Object => object(&built),
        })
    }
}

/// The object of names and values in turn, or the MISSING or NULL that a name which is no string gives.
fn object(fields: &[Value]) -> Value {
    let field = |[name, value]: &[Value; 2]| match name {
        Value::String(name) => Ok((Text::clone(name), value.clone())),
        Value::Missing => Err(Value::Missing),
        _ => Err(Value::Null),
    };
    fields
        .as_chunks()
        .0
        .iter()
        .map(field)
        .collect::<Result<_, _>>()
        .map_or_else(|unknown| unknown, Value::Object)
}
