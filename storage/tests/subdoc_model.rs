//! Random sub-document calls against a tree of `serde_json` values, across flush, compaction and reopen.

mod items_support;

use items_support::Fixture;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use settee_storage::{Error, LookupSpec, MutateSpec};

#[derive(Clone, Copy, Debug)]
enum Part {
    Key(&'static str),
    Index(usize),
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Insert,
    Upsert,
    Replace,
    Remove,
    Append,
    Prepend,
    ArrayInsert,
    AddUnique,
    Counter,
}

#[derive(Clone, Debug)]
struct Edit {
    kind: Kind,
    path: Vec<Part>,
    value: Value,
    create_parents: bool,
}

#[derive(Clone, Debug)]
enum Action {
    Mutate(Vec<Edit>),
    Lookup(Vec<Part>),
    Rewrite { pretty: bool },
    AppendSpace,
    SetXattr,
    Flush,
    Compact,
    Reopen,
}

fn path_text(path: &[Part]) -> String {
    let parts = path.iter().map(|part| match part {
        Part::Key(key) if key.contains('.') => format!(".`{key}`"),
        Part::Key(key) => format!(".{key}"),
        Part::Index(index) => format!("[{index}]"),
        Part::Last => "[-1]".to_owned(),
    });
    parts.collect::<String>().trim_start_matches('.').to_owned()
}

fn position(array: &[Value], part: Part) -> Option<usize> {
    match part {
        Part::Key(_) => None,
        Part::Index(index) => (index < array.len()).then_some(index),
        Part::Last => array.len().checked_sub(1),
    }
}

fn descend<'a>(mut value: &'a mut Value, path: &[Part], create: bool) -> Option<&'a mut Value> {
    for &part in path {
        value = match (value, part) {
            (Value::Object(object), Part::Key(key)) => {
                (create || object.contains_key(key)).then(|| object.entry(key).or_insert(json!({})))?
            }
            (Value::Array(array), _) => position(array, part).map(|index| &mut array[index])?,
            _ => return None,
        };
    }
    Some(value)
}

impl Edit {
    fn spec(&self) -> MutateSpec {
        let (path, value) = (path_text(&self.path), self.value.to_string());
        let spec = match self.kind {
            Kind::Insert => MutateSpec::insert(path, value),
            Kind::Upsert => MutateSpec::upsert(path, value),
            Kind::Replace => MutateSpec::replace(path, value),
            Kind::Remove => MutateSpec::remove(path),
            Kind::Append => MutateSpec::array_append(path, value),
            Kind::Prepend => MutateSpec::array_prepend(path, value),
            Kind::ArrayInsert => MutateSpec::array_insert(path, value),
            Kind::AddUnique => MutateSpec::array_add_unique(path, value),
            Kind::Counter => MutateSpec::counter(path, 7),
        };
        if self.create_parents { spec.create_parents() } else { spec }
    }

    /// Makes the edit on the model, or gives `None` if it must be refused.
    fn apply(&self, root: &mut Value) -> Option<()> {
        let value = self.value.clone();
        let (&last, parents) = self.path.split_last()?;
        let start = match self.kind {
            Kind::Insert | Kind::Upsert => Some(Value::Null),
            Kind::Counter => Some(json!(0)),
            Kind::Append | Kind::Prepend | Kind::AddUnique => self.create_parents.then(|| json!([])),
            Kind::Replace | Kind::Remove | Kind::ArrayInsert => None,
        };
        let parent = descend(root, parents, self.create_parents && start.is_some())?;
        match (self.kind, last, &mut *parent) {
            (Kind::Insert, Part::Key(key), Value::Object(object)) if object.contains_key(key) => return None,
            (Kind::Insert | Kind::Upsert, Part::Index(_) | Part::Last, _) => return None,
            (Kind::Remove, Part::Key(key), Value::Object(object)) => return object.remove(key).map(drop),
            (Kind::Remove, _, Value::Array(array)) => {
                return position(array, last).map(|at| drop(array.remove(at)));
            }
            (Kind::ArrayInsert, Part::Index(at), Value::Array(array)) => {
                return (at <= array.len()).then(|| array.insert(at, value));
            }
            (Kind::Remove | Kind::ArrayInsert, ..) => return None,
            (_, Part::Key(key), Value::Object(object)) if !object.contains_key(key) => {
                object.insert(key.to_owned(), start?);
            }
            _ => {}
        }
        let target = descend(parent, &[last], false)?;
        let is_primitive = |value: &Value| !value.is_array() && !value.is_object();
        match self.kind {
            Kind::Append => target.as_array_mut()?.push(value),
            Kind::Prepend => target.as_array_mut()?.insert(0, value),
            Kind::AddUnique => {
                let array = target.as_array_mut()?;
                let is_new = array.iter().all(|element| is_primitive(element) && *element != value);
                (is_new && is_primitive(&value)).then(|| array.push(value))?;
            }
            Kind::Counter => *target = json!(target.as_i64()? + 7),
            _ => *target = value,
        }
        Some(())
    }
}

/// Paths over few names, so that edits often meet each other.
fn paths() -> impl Strategy<Value = Vec<Part>> {
    let key = || select(&["a", "b", "c", "c.a"]).prop_map(Part::Key);
    let part = prop_oneof![3 => key(), 2 => (0..3_usize).prop_map(Part::Index), 1 => Just(Part::Last)];
    (key(), prop::collection::vec(part, 0..3)).prop_map(|(first, rest)| [vec![first], rest].concat())
}

fn edits() -> impl Strategy<Value = Edit> {
    use Kind::*;
    let values = || {
        select(vec![
            json!(1),
            json!(-2.5),
            json!(null),
            json!("],\"}\\"),
            json!([]),
            json!([1]),
            json!({"a": [3]}),
            json!({"ts": "2027-01-01T00:00:00Z", "b": 20}),
        ])
    };
    let kinds = select(&[Insert, Upsert, Replace, Remove, Append, Prepend, ArrayInsert, AddUnique, Counter]);
    let arrays =
        select(vec![vec![Part::Key("b")], vec![Part::Key("c"), Part::Key("a")], vec![Part::Key("c.a")]]);
    let target = prop_oneof![2 => (kinds, paths()), 1 => (Just(Append), arrays)];
    (target, values(), any::<bool>()).prop_map(|((kind, path), value, create_parents)| Edit {
        kind,
        path,
        value,
        create_parents,
    })
}

fn actions() -> impl Strategy<Value = Action> {
    prop_oneof![
        40 => edits().prop_map(|edit| Action::Mutate(vec![edit])),
        15 => prop::collection::vec(edits(), 2..4).prop_map(Action::Mutate),
        6 => paths().prop_map(Action::Lookup),
        2 => any::<bool>().prop_map(|pretty| Action::Rewrite { pretty }),
        1 => Just(Action::AppendSpace),
        1 => Just(Action::SetXattr),
        3 => Just(Action::Flush),
        1 => Just(Action::Compact),
        1 => Just(Action::Reopen),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn edits_agree_with_a_tree(actions in prop::collection::vec(actions(), 1..150)) {
        let mut model = json!({"a": 1, "b": [1, 2], "c": {"a": [{"b": 1}], "b": 2}});
        let mut items = Fixture::with(model.to_string());
        for action in actions {
            match action {
                Action::Mutate(edits) => {
                    let mut edited = model.clone();
                    let expected = edits.iter().position(|edit| edit.apply(&mut edited).is_none());
                    let specs: Vec<_> = edits.iter().map(Edit::spec).collect();
                    let refused = items.mutate_in("k", &specs).err().map(|error| match error {
                        Error::Path { index, .. } => index,
                        other => panic!("{other}"),
                    });
                    prop_assert_eq!(refused, expected, "{:?} on {}", edits, model);
                    if refused.is_none() {
                        model = edited;
                    }
                }
                Action::Lookup(path) => {
                    let found = items.look(LookupSpec::get(path_text(&path))).ok();
                    let found = found.map(|text| serde_json::from_str::<Value>(&text).unwrap());
                    prop_assert_eq!(found, descend(&mut model, &path, false).cloned());
                }
                Action::Rewrite { pretty } => {
                    items.upsert("k", if pretty { format!("{model:#}\n") } else { model.to_string() }).unwrap();
                }
                Action::AppendSpace => _ = items.append("k", " ").unwrap(),
                Action::SetXattr => items.add_xattrs(),
                Action::Flush | Action::Compact | Action::Reopen => {
                    let before = items.text("k");
                    match action {
                        Action::Flush => items.store.flush().unwrap(),
                        Action::Compact => items.store.compact().unwrap(),
                        _ => items = items.reopen(),
                    }
                    prop_assert_eq!(items.text("k"), before);
                }
            }
            let item = items.get("k").unwrap();
            prop_assert_eq!(item.meta.size as usize, item.value.len());
            prop_assert_eq!(serde_json::from_slice::<Value>(&item.value).ok(), Some(model.clone()));
        }
    }
}
