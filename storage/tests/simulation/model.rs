//! What the store should hold, and which earlier states a crash may take it back to.

use std::collections::BTreeMap;
use std::rc::Rc;

use settee_storage::{Bytes, Cas};

/// A collection's number in the run, and a key.
pub type Place = (usize, &'static str);

#[derive(Clone, Debug)]
pub struct Document {
    pub text: Bytes,
    pub expiry: u32,
    /// Unknown if the call that made this version did not give it.
    pub cas: Option<Cas>,
}

pub type Documents = BTreeMap<Place, Rc<Document>>;

#[derive(Clone, Debug, Default)]
pub struct State {
    pub documents: Documents,
    /// Collections that are not there at present.
    hidden: Vec<usize>,
    /// The highest CAS of the writes that led here.
    pub last_cas: u64,
    /// When it was acknowledged, if that was a promise to sync it within an interval.
    pub logged_at: Option<u32>,
}

impl State {
    pub fn successor(&self) -> Self {
        Self { logged_at: None, ..self.clone() }
    }

    /// Notes the CAS that a write gave to the items at `places`, unless it is no higher than the last.
    pub fn stamp(&mut self, places: &[Place], cas: Cas) -> Result<(), String> {
        if cas.0 <= self.last_cas {
            return Err(format!("the CAS went from {} to {cas}", self.last_cas));
        }
        self.last_cas = cas.0;
        for &place in places {
            self.documents.entry(place).and_modify(|document| Rc::make_mut(document).cas = Some(cas));
        }
        Ok(())
    }

    pub fn live(&self, now: u32) -> impl Iterator<Item = (&Place, &Rc<Document>)> {
        self.documents.iter().filter(move |(place, document)| {
            (document.expiry == 0 || document.expiry > now) && !self.hidden.contains(&place.0)
        })
    }

    pub fn matches(&self, found: &Documents, now: u32) -> bool {
        self.live(now).count() == found.len()
            && self.live(now).zip(found).all(|((place, wanted), (found_at, found))| {
                (place, &wanted.text, wanted.expiry) == (found_at, &found.text, found.expiry)
                    && wanted.cas.is_none_or(|cas| Some(cas) == found.cas)
            })
    }
}

#[derive(Debug)]
pub struct History {
    /// The state after each atomic write, from the last that must survive a power cut.
    states: Vec<State>,
    /// The last that must survive the process.
    logged: usize,
    /// The results of writes that failed, but may have reached the disk. The next write rules them out.
    doubtful: Vec<State>,
}

impl History {
    pub fn new() -> Self {
        Self { states: vec![State::default()], logged: 0, doubtful: Vec::new() }
    }

    pub fn present(&self) -> &State {
        self.states.last().unwrap()
    }

    pub fn add(&mut self, state: State) {
        self.states.push(state);
        self.doubtful.clear();
    }

    pub fn add_doubtful(&mut self, state: State) {
        self.doubtful.push(state);
    }

    pub fn mark_logged(&mut self, now: u32) {
        self.logged = self.states.len() - 1;
        self.states[self.logged].logged_at = Some(now);
    }

    pub fn mark_durable(&mut self) {
        self.keep_from(self.states.len() - 1);
    }

    pub fn mark_durable_if_logged_by(&mut self, time: u32) {
        let is_due = |state: &State| state.logged_at.is_some_and(|at| at <= time);
        self.keep_from(self.states.iter().rposition(is_due).unwrap_or(0));
    }

    fn keep_from(&mut self, first: usize) {
        self.states.drain(..first);
        self.logged = self.logged.saturating_sub(first);
    }

    pub fn drop_collection(&mut self, collection: usize) {
        for state in self.states.iter_mut().chain(&mut self.doubtful) {
            state.documents.retain(|place, _| place.0 != collection);
            state.hidden.retain(|&hidden| hidden != collection);
        }
    }

    /// Notes a power cut, after which the process's unsynced writes need not be there.
    pub fn cut_power(&mut self) {
        self.logged = 0;
    }

    /// Goes back to the state that a reopened store was found in, unless it may not be in that one.
    pub fn recover(&mut self, found: &Documents, now: u32, missing: Vec<usize>) -> Result<(), String> {
        // Collections come and go at once, whatever becomes of the writes before. One that is missing
        // because of a removal that failed may yet be back, with its items.
        for state in self.states.iter_mut().chain(&mut self.doubtful) {
            state.hidden.clone_from(&missing);
        }
        let allowed = || self.states[self.logged..].iter().chain(&self.doubtful);
        // Several may look alike: the lowest CAS is the one that is certain.
        let matching = allowed().filter(|state| state.matches(found, now));
        let Some(last_cas) = matching.map(|state| state.last_cas).min() else {
            return Err(format!("found {found:?}\nand not one of {:?}", allowed().collect::<Vec<_>>()));
        };
        let recovered = allowed().rfind(|state| state.matches(found, now)).unwrap().successor();
        if !self.doubtful.iter().any(|state| state.matches(found, now)) {
            let last = self.states.iter().rposition(|state| state.matches(found, now));
            self.states.truncate(last.unwrap() + 1);
        }
        self.states.iter_mut().for_each(|state| state.logged_at = None);
        self.states.push(State { last_cas, ..recovered });
        self.logged = self.states.len() - 1;
        Ok(())
    }
}
