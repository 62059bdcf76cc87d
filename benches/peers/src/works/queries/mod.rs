//! SQL++ in process, against DuckDB. Every answer is checked against DuckDB's.

mod answer;
pub mod data;
pub mod duckdb;
mod live;
pub mod orders;
mod statements;

use std::path::Path;

use anyhow::{Context, Result};
use settee::Store;
use settee::query::{Request, Scope, Value};

use self::data::{Data, end_of};
use self::duckdb::{Session, read_readings};
use self::statements::{Blanks, DASHBOARD, HOTTEST, NESTED, Query, TOP_ANOMALIES};
use crate::Args;
use crate::bench::timed;
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::Contender;

const THREADS: usize = 2;
/// How long one contender repeats a query before it is the other's turn.
const TURN_SECONDS: f64 = 0.05;
const TURNS_A_REPEAT: u64 = 3;
const WITH_INGEST: &str = "with-ingest";
const LONG_FLEET: &str = "long-fleet";

/// What `--query` takes.
pub fn names() -> Vec<&'static str> {
    let queries = DASHBOARD.iter().chain([&TOP_ANOMALIES]).chain(NESTED);
    queries.map(|query| query.name).chain([WITH_INGEST, LONG_FLEET]).collect()
}

pub struct Queries {
    data: Data,
    duckdb: Session,
    blanks: Blanks,
    turns: u64,
}

impl Queries {
    pub fn new(args: &Args) -> Result<Self> {
        rayon::ThreadPoolBuilder::new().num_threads(THREADS).build_global()?;
        let data = Data::new(args)?;
        let mut blanks = Blanks { end: end_of(&data.fleet), site: String::new() };
        blanks.site = hottest_site(&Store::open(data.store()?)?, &blanks)?;
        Ok(Self { duckdb: data.duckdb()?, data, blanks, turns: args.repeats * TURNS_A_REPEAT })
    }

    /// The sentence that heads the table.
    pub fn describe(&mut self) -> Result<String> {
        let (days, version) = (self.data.fleet.days, self.duckdb.run("SELECT 1")?);
        Ok(format!(
            "Queries on {days} days, with {THREADS} threads; medians of {} turns. DuckDB {version}.",
            self.turns
        ))
    }

    pub fn measure(&mut self, name: &str) -> Result<Vec<Row>> {
        match DASHBOARD.iter().chain(NESTED).find(|query| query.name == name) {
            Some(query) => self.against_duckdb(query),
            None if name == WITH_INGEST => self.with_ingest(),
            None if name == LONG_FLEET => self.long_fleet(),
            None => self.examined(&TOP_ANOMALIES),
        }
        .with_context(|| name.to_owned())
    }

    fn against_duckdb(&mut self, query: &Query) -> Result<Vec<Row>> {
        let (store, statement) = (Store::open(self.data.store()?)?, self.blanks.fill(query.settee));
        let (first, cold) = timed(|| rows(&store, &statement))?;
        let orders =
            |sql| ["by_time", "by_device"].map(|table| self.blanks.fill(sql).replace("{flat}", table));
        let mut ways = Vec::from_iter(query.duckdb.iter().copied().flat_map(orders));
        ways.dedup();
        let way = self.duckdb.choose(&ways)?;
        let answer = self.duckdb.answer(&way.sql)?;
        answer.check(&first, query.is_ordered())?;
        drop(first);
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..self.turns {
            ours.extend(turn(&store, &statement)?);
            theirs.extend(self.duckdb.times(TURN_SECONDS)?);
        }
        answer.check(&rows(&store, &statement)?, query.is_ordered()).context("once warm")?;
        let [ours, theirs, cold] = [median_ms(ours), median_ms(theirs), cold * 1e3].map(Figure::from);
        let prepared = if way.is_prepared { "prepared" } else { "not prepared" };
        eprintln!("{}: Settee {ours} ms: {statement}", query.name);
        eprintln!("{}: DuckDB {theirs} ms, {prepared}, as {}: {}", query.name, way.fetch, way.sql);
        let figures = Figures::from([(Contender::Settee, ours), (Contender::Duckdb, theirs)]);
        let work = format!("`{}`, ms (first run {cold})", query.name);
        Ok(vec![Row::new(work, figures, Target::Time(query.target, Contender::Duckdb))])
    }

    fn examined(&mut self, query: &Query) -> Result<Vec<Row>> {
        let store = Store::open(self.data.store()?)?;
        self.duckdb.answer(query.duckdb[0])?.check(&rows(&store, query.settee)?, true)?;
        let only = |statement: &str| rows(&store, statement)?.pop().context("no row");
        let explained = only(&format!("EXPLAIN ANALYZE {}", query.settee))?;
        let examined = explained.field("profile").field("documents_examined").as_f64().context("no count")?;
        let on_vectors = explained.field("profile").field("rows_on_vectors").as_f64().context("no count")?;
        let matches = only("SELECT RAW COUNT(*) FROM anomalies")?;
        let work = format!("`{}`, documents examined for the top 50 of {matches}", query.name);
        Ok(vec![Row::settee_only(work, examined + on_vectors, Target::AtMost(query.target))])
    }

    /// The last hour of ten times as many days.
    fn long_fleet(&mut self) -> Result<Vec<Row>> {
        let (long, last_hour) = self.data.long_store()?;
        let blanks = Blanks { end: end_of(&self.data.long_fleet()), ..self.blanks.clone() };
        let sql = blanks.fill(HOTTEST.duckdb[0]).replace("{flat}", &read_readings(&last_hour));
        let (short, statement) = (self.data.store()?, blanks.fill(HOTTEST.settee));
        self.duckdb.answer(&sql)?.check(&rows(&Store::open(&long)?, &statement)?, true)?;
        let [mut at_short, mut at_long] = [(); 2].map(|()| [Vec::new(), Vec::new()]);
        let reopen = |dir: &Path, statement: &str, [warm, cold]: &mut [Vec<f64>; 2]| {
            let store = Store::open(dir)?;
            cold.push(timed(|| rows(&store, statement))?.1);
            turn(&store, statement).map(|times| warm.extend(times))
        };
        for _ in 0..self.turns {
            reopen(&short, &self.blanks.fill(HOTTEST.settee), &mut at_short)?;
            reopen(&long, &statement, &mut at_long)?;
        }
        let row = |((state, short), long)| {
            let work = format!("`{}` at {} days, {state}, ms", HOTTEST.name, self.data.long_fleet().days);
            Row::settee_only(work, median_ms(long), Target::Within(1.5, median_ms(short), "a tenth's"))
        };
        Ok(["warm", "first run"].into_iter().zip(at_short).zip(at_long).map(row).collect())
    }
}

/// A site that is sure to have a hot reading in the last hour, if any has.
fn hottest_site(store: &Store, blanks: &Blanks) -> Result<String> {
    let statement =
        "SELECT RAW r.site FROM {unnested} WHERE {hour} ORDER BY r.temperature DESC, r.site LIMIT 1";
    Ok(rows(store, &blanks.fill(statement))?.first().and_then(Value::as_str).context("no site")?.into())
}

pub fn rows(store: &Store, statement: &str) -> Result<Vec<Value>> {
    let scope = Some(Scope { bucket: "default".into(), scope: "_default".into() });
    store.query_with(&Request { scope, ..Request::new(statement) }).with_context(|| statement.to_owned())
}

/// The seconds of each run in one turn.
fn turn(store: &Store, statement: &str) -> Result<Vec<f64>> {
    let (mut times, mut spent) = (Vec::new(), 0.0);
    while spent <= TURN_SECONDS {
        times.push(timed(|| rows(store, statement))?.1);
        spent += times[times.len() - 1];
    }
    Ok(times)
}

fn median_ms(seconds: Vec<f64>) -> f64 {
    Figure::median(seconds.into_iter().map(Figure::from).collect()).value * 1e3
}
