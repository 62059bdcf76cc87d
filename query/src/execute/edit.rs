//! SET and UNSET: where in a document each one lands, and the document afterwards.

use super::comprehension::each_inner;
use super::{MORE, Runner};
use crate::budget::Reservation;
use crate::plan::{Binding, Change, Edit, Expr, Operator, Slot};
use crate::{Error, Result, Value};

/// Names and indexes that lead from the array `[document, META()]` to a place.
type Path = Vec<Value>;

/// The furthest past its end that an array may be set.
const MAX_GAP: usize = 1 << 20;

impl Runner<'_> {
    /// The document and its `META()` after the edits. Each edit sees them as they were before any.
    pub(super) fn edited(&mut self, change: &Change, edits: &[Edit]) -> Result<[Value; 2]> {
        let mut places = vec![(change.slot, Some(vec![0.into()])), (change.meta, Some(vec![1.into()]))];
        let mut assignments = Vec::new();
        for edit in edits {
            self.assignments(edit, &edit.loops, &mut places, &mut assignments)?;
        }
        let mut both = Value::from(self.frame.values(&[change.slot, change.meta]));
        let mut padding = self.budget().reservation();
        for (path, value) in assignments {
            assign(&mut both, &path, value, &mut padding)?;
        }
        let both = self.admit(both)?;
        Ok([0, 1].map(|index| both.as_array().map_or(Value::Missing, |both| both[index].clone())))
    }

    /// `places` says where in the document each variable in scope is, if it is there.
    fn assignments(
        &mut self,
        edit: &Edit,
        loops: &[Vec<Binding>],
        places: &mut Vec<(Slot, Option<Path>)>,
        found: &mut Vec<(Path, Value)>,
    ) -> Result<()> {
        let Some((bindings, inner)) = loops.split_first() else {
            if self.all_hold(&edit.condition)? {
                let is_loop_variable = places[2..].iter().any(|(slot, _)| edit.path == Expr::Variable(*slot));
                let path = self.place(&edit.path, places)?.filter(|_| !is_loop_variable).ok_or_else(|| {
                    Error::evaluation("SET and UNSET change fields of a FOR variable that goes through a path in the document; to replace an element, write a[i] … FOR i:v IN a")
                })?;
                let value = self.evaluate(&edit.value)?;
                self.budget().check_room(found.len() * size_of::<(Path, Value)>() * path.len())?;
                found.push((path, value));
            }
            return Ok(());
        };
        let Ok(sequences) = self.sequences(bindings)? else { return Ok(()) };
        let paths =
            bindings.iter().map(|binding| self.inner_places(binding, places)).collect::<Result<Vec<_>>>()?;
        let outer = places.len();
        let each = self.iterate(bindings, &sequences, |runner, index| {
            places.truncate(outer);
            places.extend(
                bindings
                    .iter()
                    .zip(&paths)
                    .map(|(binding, paths)| (binding.variable, paths.get(index).cloned())),
            );
            crate::budget::with_stack(|| runner.assignments(edit, inner, places, found)).and(MORE)
        });
        places.truncate(outer);
        each.map(drop)
    }

    /// The place of each value that a binding takes; none if they are not in the document.
    fn inner_places(&mut self, binding: &Binding, places: &[(Slot, Option<Path>)]) -> Result<Vec<Path>> {
        let source = match &binding.source {
            Expr::Operation(Operator::Call(function), object) if function.name == "OBJECT_VALUES" => {
                &object[0]
            }
            source => source,
        };
        let mut inner = Vec::new();
        if let Some(mut path) = self.place(source, places)? {
            each_inner(&self.evaluate(source)?, binding.within, &mut path, &mut |path, _| {
                inner.push(path.to_vec())
            });
        }
        Ok(inner)
    }

    fn place(&mut self, expr: &Expr, places: &[(Slot, Option<Path>)]) -> Result<Option<Path>> {
        let (base, last) = match expr {
            Expr::Variable(slot) => {
                return Ok(places
                    .iter()
                    .rfind(|(other, _)| other == slot)
                    .and_then(|(_, path)| path.clone()));
            }
            Expr::Field(base, name) => (&**base, name.clone().into()),
            Expr::Operation(Operator::Element, operands) => {
                (&operands[0], self.evaluate(&operands[1])?.as_i64().map_or(Value::Null, Value::Int))
            }
            Expr::Operation(Operator::ComputedField { ignore_case }, operands) => {
                let (base, name) = (self.evaluate(&operands[0])?, self.evaluate(&operands[1])?);
                let name = name.as_str().map(|name| {
                    let mut names = base
                        .as_object()
                        .into_iter()
                        .flat_map(|object| object.iter())
                        .map(|(other, _)| other.as_str());
                    names
                        .find(|other| *ignore_case && other.eq_ignore_ascii_case(name))
                        .unwrap_or(name)
                        .into()
                });
                (&operands[0], name.unwrap_or(Value::Null))
            }
            _ => return Ok(None),
        };
        Ok(self.place(base, places)?.map(|path| [path, vec![last]].concat()))
    }
}

/// As in Couchbase, a path whose parent is not there changes nothing.
fn assign(target: &mut Value, path: &[Value], value: Value, padding: &mut Reservation) -> Result<()> {
    match (target, path) {
        (target, []) => *target = value,
        (Value::Object(object), [Value::String(name), rest @ ..]) => {
            let mut field = object.set(name.clone(), Value::Missing);
            assign(&mut field, rest, value, padding)?;
            object.set(name.clone(), field);
        }
        (Value::Array(array), [Value::Int(index), rest @ ..]) => {
            let Ok(index) = usize::try_from(if *index < 0 { index + array.len() as i64 } else { *index })
            else {
                return Ok(());
            };
            if index >= array.len() && rest.is_empty() && !value.is_missing() {
                if index - array.len() > MAX_GAP {
                    return Err(Error::evaluation(format!(
                        "element {index} is too far past the end of its array to be set"
                    )));
                }
                padding.grow((index + 1 - array.len()) * size_of::<Value>())?;
                array.extend(std::iter::repeat_n(Value::Null, index + 1 - array.len()));
            }
            if let Some(element) = array.make_mut().get_mut(index) {
                assign(element, rest, value, padding)?;
            }
        }
        _ => {}
    }
    Ok(())
}
