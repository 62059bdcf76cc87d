//! One simulated file: what reads see, what the platter holds, and the changes in between.

use fastrand::Rng;

const SECTOR: usize = 512;
const PAGE: usize = 4096;

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

#[derive(Default)]
pub struct File {
    pub cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

impl File {
    pub fn write(&mut self, at: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            put(&mut self.cached, at, bytes);
            self.unsynced.push(Change::Write(at, bytes.to_vec()));
        }
    }

    pub fn resize(&mut self, len: usize) {
        // A cut in the middle of a page zeroes the rest of it, so the page is written again.
        if len < self.cached.len() && !len.is_multiple_of(PAGE) {
            self.unsynced.push(Change::Write(len - 1, vec![self.cached[len - 1]]));
        }
        resize(&mut self.cached, len);
        self.unsynced.push(Change::Resize(len));
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
    }

    /// Gives each unsynced change a random fate, and forgets it. Reads still see them all, and a later sync
    /// succeeds without them: this is what Linux does when a sync fails.
    pub fn scatter(&mut self, rng: &mut Rng) {
        let (survival, harm) = ([0.0, 0.5, 0.9, 1.0][rng.usize(..4)], [0.0, 0.3][rng.usize(..2)]);
        if rng.bool() {
            rng.shuffle(&mut self.unsynced);
        }
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write(at, bytes) if rng.f32() < harm => tear(&mut self.durable, at, &bytes, rng),
                change if rng.f32() < survival => change.apply(&mut self.durable),
                _ => {}
            }
        }
    }

    pub fn cut_power(&mut self, rng: &mut Rng) {
        self.scatter(rng);
        self.cached.clone_from(&self.durable);
    }
}

impl Change {
    fn apply(self, contents: &mut Vec<u8>) {
        match self {
            Self::Write(at, bytes) => put(contents, at, &bytes),
            Self::Resize(len) => resize(contents, len),
        }
    }
}

/// Lands some of a write's sectors, and may turn the whole of one page that it touches into garbage.
fn tear(contents: &mut Vec<u8>, at: usize, bytes: &[u8], rng: &mut Rng) {
    let end = at + bytes.len();
    for sector in (at / SECTOR * SECTOR..end).step_by(SECTOR).filter(|_| rng.bool()) {
        let from = sector.max(at);
        put(contents, from, &bytes[from - at..(sector + SECTOR).min(end) - at]);
    }
    if rng.bool() {
        let mut garbage = [0; PAGE];
        rng.fill(&mut garbage);
        let page = rng.usize(at..end) / PAGE * PAGE;
        put(contents, page, &garbage[..PAGE.min(contents.len().max(end) - page)]);
    }
}

fn put(contents: &mut Vec<u8>, at: usize, bytes: &[u8]) {
    resize(contents, contents.len().max(at + bytes.len()));
    contents[at..][..bytes.len()].copy_from_slice(bytes);
}

/// `Vec::resize` goes a byte at a time in a debug build.
fn resize(contents: &mut Vec<u8>, len: usize) {
    contents.truncate(len);
    contents.extend_from_slice(&vec![0; len - contents.len()]);
}
