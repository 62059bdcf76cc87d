//! Key-value traffic, as phases that run one after another on one store.

use std::rc::Rc;

use fastrand::Rng;
use settee::lab::Fleet;

pub enum Step {
    Set(String, Rc<[u8]>),
    /// A key, and the value that it must have.
    Get(String, Rc<[u8]>),
    Delete(String),
}

pub type Phases = Vec<(&'static str, Vec<Step>)>;

pub struct Mix {
    pub name: &'static str,
    pub phases: fn() -> Phases,
}

pub const MIXES: [Mix; 4] = [
    Mix { name: "binary", phases: binary },
    Mix { name: "large-documents", phases: large_documents },
    Mix { name: "updates", phases: updates },
    Mix { name: "deletes", phases: deletes },
];

fn key(number: usize) -> String {
    format!("item::{number:08}")
}

fn documents() -> impl Iterator<Item = Rc<[u8]>> {
    Fleet::default().readings().map(|reading| reading.json.as_bytes().into())
}

/// Each value is set, and then got, in two random orders.
fn sets_then_gets(values: impl Iterator<Item = Rc<[u8]>>) -> Phases {
    let (mut items, mut rng) = (Vec::from_iter(values.enumerate()), Rng::with_seed(1));
    let mut steps = |step: fn(String, Rc<[u8]>) -> Step| {
        rng.shuffle(&mut items);
        items.iter().map(|(number, value)| step(key(*number), value.clone())).collect()
    };
    vec![("sets", steps(Step::Set)), ("gets", steps(Step::Get))]
}

/// 200,000 values of 1,000 random bytes.
fn binary() -> Phases {
    let mut rng = Rng::with_seed(2);
    sets_then_gets((0..200_000).map(|_| (0..1000).map(|_| rng.u8(..)).collect()))
}

/// 60 JSON documents of 5 MB.
fn large_documents() -> Phases {
    let mut readings = Fleet::default().readings().map(|reading| reading.json);
    sets_then_gets((0..60).map(|_| {
        let history = Vec::from_iter(readings.by_ref().take(21_400)).join(",");
        format!(r#"{{"history":[{history}]}}"#).as_bytes().into()
    }))
}

/// 1,000 documents, each read and replaced about 500 times.
fn updates() -> Phases {
    let (mut rng, mut documents) = (Rng::with_seed(3), documents());
    let mut values = Vec::from_iter(documents.by_ref().take(1000));
    let mut steps = Vec::from_iter((0..).zip(&values).map(|(at, value)| Step::Set(key(at), value.clone())));
    for value in documents.take(500_000) {
        let at = rng.usize(..values.len());
        steps.push(Step::Get(key(at), std::mem::replace(&mut values[at], value.clone())));
        steps.push(Step::Set(key(at), value));
    }
    vec![("gets and sets", steps)]
}

/// A queue: each of 500,000 documents is deleted once 10,000 more have been set.
fn deletes() -> Phases {
    let steps = documents().take(500_000).enumerate().flat_map(|(at, value)| {
        [Step::Set(key(at), value)].into_iter().chain(at.checked_sub(10_000).map(key).map(Step::Delete))
    });
    vec![("sets and deletes", steps.collect())]
}
