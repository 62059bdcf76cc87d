//! Random queries of the test's data, each with only one right answer.

use fastrand::Rng;

use crate::data::{DAYS, DEVICES};

pub struct Statement {
    pub text: String,
    pub is_ordered: bool,
}

const OF_BUCKETS: &[&str] = &[
    "b.serial",
    "b.start",
    "b.at.level",
    "b.at",
    "b.tags",
    "b.nothing",
    "META(b).id",
    "ARRAY_LENGTH(b.readings)",
    "b.readings[0].t",
    "b.readings[-2].gps.site",
    "b.readings[*].t",
    "ARRAY_AVG(b.readings[*].n)",
    "ARRAY_SUM(b.readings[*].t)",
    "ARRAY_MAX(ARRAY e.t FOR e IN b.readings END)",
    "ARRAY e.n FOR e IN b.readings END",
    "ARRAY_LENGTH(b.tags)",
    "b.tags[1]",
    "ARRAY e.t + b.at.level FOR e IN b.readings WHEN e.status = 'ok' AND b.at.level < 2 END",
    "ARRAY b.serial FOR e IN b.readings END",
    "(SELECT RAW MAX(e.t) FROM b.readings e)[0]",
    "(SELECT RAW SUM(e.n) FROM b.readings e WHERE e.status = 'low' AND e.t > b.at.level)[0]",
    "(SELECT COUNT(e.t) AS n, MIN(e.ts) FILTER (WHERE e.n > 0) AS since FROM b.readings e)[0]",
    "(SELECT RAW [COUNT(*), AVG(e.t)] FROM b.readings e WHERE e.t > 35)[0]",
    "(SELECT e.t, b.serial FROM b.readings e WHERE e.t < 0)",
    "(SELECT RAW e.t FROM b.readings e)",
    "(SELECT RAW COUNT(DISTINCT e.status) FROM b.readings e)",
    "(EXISTS (SELECT RAW e.never FROM b.readings e WHERE e.t > 38))",
    "FIRST e.t FOR e IN b.readings WHEN e.status != 'ok' END",
    "(NOT ANY e IN b.readings SATISFIES e.t > 30 END)",
    "[EVERY e IN b.readings SATISFIES e.t > 0 END, ANY t IN b.tags SATISFIES t = 't1' END]",
    "CASE WHEN b.serial = 'nobody' THEN ARRAY ABORT('no') FOR e IN b.readings END END",
    "SUBSTR(b.start, 0, 10)",
    "b.at.level * 2",
    "UPPER(b.serial)",
    "META(b).expiration",
    "(SELECT RAW COUNT(*) FROM devices o WHERE o.floor > b.at.level)[0]",
    "b.serial IN (SELECT RAW o.serial FROM devices o WHERE o.floor > 3)",
];
const OF_READINGS: &[&str] = &[
    "r.t",
    "r.t",
    "r.ts",
    "r.n",
    "r.status",
    "r.gps.site",
    "r.gps",
    "r.axes",
    "ARRAY_SUM(r.axes)",
    "r.volts",
    "ARRAY_SUM(r.volts)",
    "ARRAY_AVG(r.volts)",
    "ARRAY_MAX(r.volts) - ARRAY_MIN(r.volts)",
    "ARRAY_LENGTH(r.volts)",
    "r.axes[1]",
    "r.axes[-1] - r.axes[0]",
    "r",
    "ROUND(r.t)",
    "r.t * r.n",
    "r.t > 20",
    "r.t > r.n",
    "r.n <= b.at.level",
    "r.n != b.at.level",
    "r.n BETWEEN b.at.level AND r.t",
    "ABS(r.t - r.n) < 9",
    "-r.t / b.at.level >= r.n",
    "SQRT(r.t * r.n)",
    "ROUND(r.t - b.at.level)",
    "ROUND(r.t / (b.at.level + 7), 1)",
    "FLOOR((r.t + r.n) / 500) * 500",
    "TRUNC(r.n - r.t, -2)",
    "ROUND_NEAREST(r.t, b.at.level)",
    "CEIL(LN(r.t * r.n))",
    "GREATEST(r.t, r.n, 3)",
    "POWER(r.n, b.at.level) + r.t",
    "CASE WHEN r.n > 3 THEN r.t WHEN r.status = 'ok' THEN r.n ELSE b.at.level END",
    "CASE WHEN r.n THEN r.t ELSE r.n END",
    "LEAST(r.n, b.at.level)",
    "CASE WHEN r.t < r.n THEN 1 ELSE 0 END",
    "r.t + b.at.level",
    "STR_TO_MILLIS(r.ts)",
    "DATE_TRUNC_STR(r.ts, 'hour')",
    "DATE_PART_STR(r.ts, 'minute')",
    "SUBSTR(r.ts, 11, 2)",
    "WEEKDAY_STR(r.ts)",
    "FLOOR(STR_TO_MILLIS(r.ts) / 900000)",
    "DATE_TRUNC_MILLIS(STR_TO_MILLIS(r.ts), 'day')",
    "IFMISSINGORNULL(r.t, r.n)",
    "CASE WHEN r.t BETWEEN 0 AND 10 THEN r.status ELSE b.serial END",
];
const JOINS: &[&str] = &[
    "JOIN devices d ON d.serial = b.serial",
    "LEFT JOIN devices d ON d.serial = b.serial AND d.floor > 1",
    "JOIN devices d ON d.serial = b.serial AND d.floor = b.at.level",
    "JOIN devices e ON e.serial = b.serial LEFT JOIN (SELECT RAW x FROM devices x) d ON d.floor = e.floor",
    "LEFT JOIN (SELECT floor, MAX(site) AS site FROM devices GROUP BY floor) d ON d.floor = b.at.level",
    "LEFT JOIN devices d ON KEYS 'device::' || b.serial",
    "JOIN devices d ON META(d).id = 'device::' || b.serial AND d.floor > b.at.level",
    "LET d = (SELECT RAW e FROM devices e WHERE e.serial = b.serial ORDER BY e.floor)[0]",
    "LEFT JOIN readings d ON d.start = b.start AND d.at.level = b.at.level",
    "LET d = {'site': b.serial, 'floor': b.at.level}",
];

struct Maker<'a> {
    random: &'a mut Rng,
    values: Vec<&'static str>,
}

/// A condition on `readings b`.
pub fn condition(random: &mut Rng) -> String {
    Maker { random, values: OF_BUCKETS.to_vec() }.condition(false)
}

pub fn random(random: &mut Rng) -> Statement {
    let mut maker = Maker { random, values: OF_BUCKETS.to_vec() };
    let mut from = String::from("FROM readings b");
    let is_unnested = maker.random.u8(..4) > 0;
    if is_unnested {
        from += maker.pick(&[" UNNEST b.readings r", " UNNEST b.readings r", " LEFT UNNEST b.readings r"]);
        maker.values.extend(OF_READINGS.repeat(2).into_iter().chain(["UNNEST_POS(r)"]));
    }
    if maker.random.u8(..3) == 0 {
        let by_element =
            "JOIN (SELECT site, MIN(floor) AS floor FROM devices GROUP BY site) d ON d.site = r.gps.site";
        let against_element = "JOIN devices d ON d.serial = b.serial AND r.n > d.floor - 2";
        let join = match maker.random.u8(..8) {
            0 if is_unnested => by_element,
            1 | 2 if is_unnested => against_element,
            _ => maker.pick(JOINS),
        };
        from = format!("{from} {join}");
        maker.values.extend(["d.site", "d.floor", "d.site || b.serial", "d.serial"].repeat(5));
    }
    let conditions: Vec<_> = (0..maker.random.u8(..3)).map(|_| maker.condition(is_unnested)).collect();
    if !conditions.is_empty() {
        from = format!("{from} WHERE {}", conditions.join(" AND "));
    }
    let [first, second] = [(); 2].map(|()| maker.value());
    let (text, is_ordered) = match maker.random.u8(..17) {
        0 => (format!("SELECT RAW [{first}, {second}] {from}"), false),
        1 => (format!("SELECT DISTINCT RAW [{first}] {from}"), false),
        2 | 3 => {
            let way = maker.pick(&["", "DESC", "NULLS LAST", "DESC NULLS FIRST"]);
            let (limit, offset) = (maker.random.u8(1..30), maker.random.u8(..3));
            (
                format!(
                    "SELECT RAW [{first}, {second}] {from} ORDER BY {first} {way}, {second} LIMIT {limit} OFFSET {offset}"
                ),
                true,
            )
        }
        8 => (format!("SELECT RAW [{first}, {second}] {from} ORDER BY {first} DESC, {second}"), true),
        9 => {
            let operator = maker.pick(&["UNION", "INTERSECT", "EXCEPT"]);
            let (all, condition) = (maker.pick(&["", "ALL"]), maker.condition(is_unnested));
            let left = format!("SELECT RAW [META(b).id, {first}] {from}");
            let word = if conditions.is_empty() { "WHERE" } else { "AND" };
            let both = format!("{left} {operator} {all} {left} {word} {condition}");
            let more = maker.pick(&["", "", "EXCEPT ALL", "UNION ALL", "INTERSECT", "EXCEPT"]);
            (
                if more.is_empty() { both } else { format!("{both} {more} {left} {word} b.at.level > 0") },
                false,
            )
        }
        10 => {
            let calls = ["RANK()", "CUME_DIST()", "COUNT(*)", "MAX(b.start)", "SUM(b.at.level)"];
            let calls = ["META(b).id", "b.start", "b.start"]
                .map(|part| format!("{} OVER (PARTITION BY {part} ORDER BY {first})", maker.pick(&calls)));
            (format!("SELECT RAW [{first}, {}] {from}", calls.join(", ")), false)
        }
        13 => {
            let whole = if is_unnested { "r" } else { "b" };
            let calls = format!("MAX([{second}, {whole}]), MIN([{}, {whole}])", maker.value());
            (format!("SELECT RAW [{first}, {calls}] {from} GROUP BY {first}"), false)
        }
        14 => {
            let (call, way) = (maker.pick(&["RANK", "DENSE_RANK"]), maker.pick(&["", "DESC", "NULLS LAST"]));
            let (order, wanted) = (format!("{first} {way}, {second}"), maker.pick(&["= 1", "< 2", "<= 2"]));
            let rank = format!("{call}() OVER (PARTITION BY b.start ORDER BY {order}) AS place");
            let shown = maker.pick(&["b.at.*", "b.serial"]);
            (
                format!(
                    "SELECT RAW x FROM (SELECT {shown}, {second} AS q, {rank} {from}) x WHERE x.place {wanted}"
                ),
                false,
            )
        }
        11 | 12 => {
            let inner = match maker.random.u8(..5) {
                0 => format!("(SELECT b.start, {first} AS p, {{'p': {second}, 'q': 1}}.* {from})"),
                1 => format!("(SELECT RAW {{'start': b.start, 'p': {first}, 'q': {second}}} {from})"),
                _ => format!("(SELECT {first} AS p, {second} AS q, b.start {from})"),
            };
            let outer = maker.pick(&[
                "SELECT RAW [x.p, x.never] FROM x WHERE x.q IS VALUED",
                "SELECT RAW [x.p, MAX(x.q), COUNT(*)] FROM x GROUP BY x.p",
                "SELECT RAW x FROM x WHERE x.start < '2026-12-02'",
                "SELECT RAW [x.q, RANK() OVER (PARTITION BY x.start ORDER BY x.p)] FROM x",
                "SELECT RAW [y.p, ARRAY y.p FOR e IN [1, 2] END] FROM (SELECT x.q AS p FROM x WHERE x.p > 0) y",
                "SELECT RAW [x.p, o.floor] FROM x LEFT JOIN devices o ON o.floor = x.q",
            ]);
            (maker.with_source(outer, &inner), false)
        }
        15 | 16 => {
            let other = maker.pick(&[
                "SELECT o.floor AS p, o.site AS q FROM devices o",
                "SELECT 1 AS p",
                "(SELECT RAW o.floor FROM devices o)",
                "SELECT o.site AS p, COUNT(*) AS q FROM devices o GROUP BY o.site",
                "(SELECT 2 AS q UNION ALL SELECT o.floor AS p FROM devices o)",
            ]);
            let union = format!(
                "(SELECT {first} AS p, {second} AS q {from} UNION ALL {other} UNION ALL SELECT {second} AS p {from})"
            );
            let outer = maker.pick(&[
                "SELECT RAW [COUNT(*), AVG(x.p), MIN(x.q), COUNT(DISTINCT x.p)] FROM x",
                "SELECT RAW [k, MAX(x.q), SUM(x.q)] FROM x WHERE x.p IS VALUED GROUP BY x.p AS k HAVING COUNT(*) > 1",
                "SELECT RAW [v, COUNT(*)] FROM x LET v = x.q > 1 GROUP BY x.q > 1",
                "SELECT RAW [o.site, COUNT(x.q)] FROM x JOIN devices o ON o.floor = x.p GROUP BY o.site",
                "SELECT RAW x FROM x WHERE x.p > 1",
                "SELECT [x.p, x.q] AS pair FROM x ORDER BY x.p DESC, pair LIMIT 7 OFFSET 2",
                "SELECT DISTINCT x.p FROM x WHERE x.q IS MISSING ORDER BY x.p LIMIT 3",
            ]);
            (maker.with_source(outer, &union), false)
        }
        keys => {
            let keys = &[first, second][..usize::from(keys - 4).div_ceil(2)];
            let aggregates = (0..maker.random.u8(1..4)).map(|_| maker.aggregate(is_unnested));
            let terms: Vec<_> = keys.iter().map(|key| key.to_string()).chain(aggregates).collect();
            let group = if keys.is_empty() { String::new() } else { format!("GROUP BY {}", keys.join(", ")) };
            (format!("SELECT RAW [{}] {from} {group}", terms.join(", ")), false)
        }
    };
    Statement { text, is_ordered }
}

impl Maker<'_> {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn value(&mut self) -> &'static str {
        self.values[self.random.usize(..self.values.len())]
    }

    /// Has `x` stand for a subquery, in FROM or by WITH.
    fn with_source(&mut self, outer: &str, x: &str) -> String {
        if self.random.bool() {
            outer.replace("FROM x", &format!("FROM {x} x"))
        } else {
            format!("WITH x AS {x} {outer}")
        }
    }

    fn time(&mut self) -> String {
        let (day, hour) = (self.random.u32(1..=DAYS + 1), self.random.u8(..24));
        format!("'2026-12-{day:02}T{hour:02}{}'", self.pick(&["", ":00:00Z", ":30:00.000Z"]))
    }

    fn of_reading(&mut self, r: &str) -> String {
        let sign = self.pick(&["=", "<", "<=", ">", ">=", "!="]);
        match self.random.u8(..9) {
            0 | 1 => format!(
                "{r}.t {sign} {}",
                self.pick(&["20", "39.5", "-4.9", "100", "'a'", "null", "[1]", "true"])
            ),
            2 | 3 => format!("{r}.ts {sign} {}", self.time()),
            4 => format!(
                "STR_TO_MILLIS({r}.ts) {sign} STR_TO_MILLIS('2026-12-0{}T00:00:00Z')",
                self.random.u32(1..=DAYS + 1)
            ),
            5 => format!("{} {sign} {r}.n", self.pick(&["0", "2000", "2500.5"])),
            6 => format!("{r}.n BETWEEN -1000 AND {}", self.random.i32(-2..4) * 1_000),
            7 => format!(
                "{r}.status {}",
                self.pick(&["= 'fault'", "LIKE '%o%'", "IN ['low', 1]", "IS MISSING"])
            ),
            _ => format!("({r}.t < 0 OR {r}.gps.site = 's1')"),
        }
    }

    fn condition(&mut self, is_unnested: bool) -> String {
        let sign = self.pick(&["=", "=", "<", ">="]);
        match self.random.u8(..if is_unnested { 16 } else { 8 }) {
            0 => format!("b.serial {sign} 'd{}'", self.random.u32(..=DEVICES)),
            1 => format!("b.serial IN ['d1', 'd{}']", self.random.u32(..=DEVICES)),
            2 => format!("b.start {sign} {}", self.time()),
            3 => {
                let quantifier = self.pick(&["ANY", "ANY", "EVERY", "ANY AND EVERY"]);
                format!("{quantifier} e IN b.readings SATISFIES {} END", self.of_reading("e"))
            }
            4 => format!(
                "ANY e IN b.readings SATISFIES {} AND {} END",
                self.of_reading("e"),
                self.of_reading("e")
            ),
            5 => format!("ANY t IN b.tags SATISFIES t = 't{}' END", self.random.i8(-1..2)),
            6 => format!("({}) {}", self.value(), self.pick(&["IS VALUED", "> 1", "< 's2'"])),
            7 => "CASE WHEN b.serial = 'nobody' THEN ABORT('no') ELSE b.at.level > -2 END".into(),
            _ => self.of_reading("r"),
        }
    }

    fn aggregate(&mut self, is_unnested: bool) -> String {
        let name =
            self.pick(&["COUNT", "COUNTN", "SUM", "SUM", "AVG", "AVG", "MIN", "MAX", "MEDIAN", "ARRAY_AGG"]);
        let call = match self.random.u8(..8) {
            0 => "COUNT(*)".into(),
            1 => format!("{name}(DISTINCT {})", self.value()),
            2 => format!("{}([{}, {}])", self.pick(&["MIN", "MAX"]), self.value(), self.value()),
            _ => format!("{name}({})", self.value()),
        };
        if self.random.u8(..6) == 0 {
            format!("{call} FILTER (WHERE {})", self.condition(is_unnested))
        } else {
            call
        }
    }
}
