//! The queries, in SQL++ and in DuckDB's SQL. [`Blanks`] fills in what stands in braces.

use jiff::Timestamp;

use super::data::HOUR;

pub struct Query {
    pub name: &'static str,
    /// How many times as fast as DuckDB it should be.
    pub target: f64,
    pub settee: &'static str,
    /// Ways to write it, of which the quickest counts. `{flat}` is tried with each order of the flat table.
    pub duckdb: &'static [&'static str],
}

impl Query {
    /// Whether the statement settles the order of its rows.
    pub fn is_ordered(&self) -> bool {
        self.settee.rsplit_once("ORDER BY").is_some_and(|(_, rest)| !rest.contains("FROM"))
    }
}

#[derive(Clone)]
pub struct Blanks {
    /// The end of the last whole hour.
    pub end: Timestamp,
    pub site: String,
}

impl Blanks {
    const SERIAL: &str = "SN-001234";

    pub fn fill(&self, text: &str) -> String {
        let hours = (1..=24).rev().map(|back| (self.end - HOUR * back).strftime("%Y%m%d%H"));
        let keys = Vec::from_iter(hours.map(|hour| format!("reading::{}::{hour}", Self::SERIAL)));
        let within =
            |field, hours| format!("{field} >= '{}' AND {field} < '{}'", self.end - HOUR * hours, self.end);
        let blanks = [
            ("{unnested}", "readings b UNNEST b.readings r".into()),
            ("{nested}", "(SELECT serial, bucketStart, unnest(readings) AS r FROM readings) b".into()),
            ("{hour}", within("b.bucketStart", 1)),
            ("{day}", within("b.bucketStart", 24)),
            ("{ts in hour}", within("ts", 1)),
            ("{ts in day}", within("ts", 24)),
            ("{keys}", format!("{keys:?}")),
            ("{serial}", Self::SERIAL.into()),
            ("{site}", self.site.clone()),
        ];
        blanks.iter().fold(text.into(), |text, (blank, filling)| text.replace(blank, filling))
    }
}

const DEVICE_DAY: &[&str] =
    &["SELECT ts, temperature, humidity FROM {flat} WHERE serial = '{serial}' AND {ts in day} ORDER BY ts"];

pub const HOTTEST: Query = Query {
    name: "hottest",
    target: 2.0,
    settee: "SELECT b.serial, r.ts, r.temperature FROM {unnested} WHERE {hour} AND r.temperature > 100 \
        ORDER BY r.temperature DESC, b.serial, r.ts LIMIT 50",
    duckdb: &["SELECT serial, ts, temperature FROM {flat} WHERE {ts in hour} AND temperature > 100 \
        ORDER BY temperature DESC, serial, ts LIMIT 50"],
};

/// Against a flat table.
pub const DASHBOARD: &[Query] = &[
    Query {
        name: "hourly",
        target: 3.0,
        settee: "SELECT b.bucketStart, AVG(r.temperature) AS mean FROM {unnested} GROUP BY b.bucketStart",
        duckdb: &[
            "SELECT bucketStart, avg(temperature) AS mean FROM {flat} GROUP BY 1",
            "SELECT date_trunc('hour', ts) AS bucketStart, avg(temperature) AS mean FROM {flat} GROUP BY 1",
        ],
    },
    HOTTEST,
    Query {
        name: "hottest-site",
        target: 2.0,
        settee: "SELECT b.serial, r.ts, r.temperature FROM {unnested} \
            WHERE {hour} AND r.site = '{site}' AND r.temperature > 100 \
            ORDER BY r.temperature DESC, b.serial, r.ts LIMIT 50",
        duckdb: &["SELECT serial, ts, temperature FROM {flat} \
            WHERE {ts in hour} AND site = '{site}' AND temperature > 100 \
            ORDER BY temperature DESC, serial, ts LIMIT 50"],
    },
    Query {
        name: "site-maxima",
        target: 2.0,
        settee: "SELECT r.site, MAX(r.temperature) AS hottest FROM {unnested} WHERE {day} GROUP BY r.site",
        duckdb: &["SELECT site, max(temperature) AS hottest FROM {flat} WHERE {ts in day} GROUP BY site"],
    },
    Query {
        name: "day-by-keys",
        target: 5.0,
        settee: "SELECT r.ts, r.temperature, r.humidity FROM readings b USE KEYS {keys} UNNEST b.readings r \
            ORDER BY r.ts",
        duckdb: DEVICE_DAY,
    },
    Query {
        name: "day-by-index",
        target: 5.0,
        settee: "SELECT r.ts, r.temperature, r.humidity FROM {unnested} \
            WHERE b.serial = '{serial}' AND {day} ORDER BY r.ts",
        duckdb: DEVICE_DAY,
    },
];

pub const TOP_ANOMALIES: Query = Query {
    name: "anomalies",
    target: 50.0,
    settee: "SELECT a.temperature FROM anomalies a WHERE a.temperature > 0 ORDER BY a.temperature DESC LIMIT 50",
    duckdb: &["SELECT temperature FROM by_time ORDER BY temperature DESC LIMIT 50"],
};

const fn query(name: &'static str, settee: &'static str, duckdb: &'static [&'static str]) -> Query {
    Query { name, target: 1.0, settee, duckdb }
}

/// A query that both read alike, but for how they unnest.
macro_rules! alike {
    ($name:literal, $select:literal, readings, $rest:literal) => {
        query(
            $name,
            concat!($select, " FROM {unnested} ", $rest),
            &[concat!($select, " FROM {nested} ", $rest)],
        )
    };
    ($name:literal, $text:literal) => {
        query($name, $text, &[$text])
    };
}

/// Against the same nested data.
pub const NESTED: &[Query] = &[
    alike!("stddev", "SELECT b.serial, STDDEV(r.temperature) AS spread", readings, "GROUP BY b.serial"),
    alike!("median", "SELECT r.site AS site, MEDIAN(r.humidity) AS middle", readings, "GROUP BY r.site"),
    alike!(
        "count-distinct",
        "SELECT r.site AS site, COUNT(DISTINCT r.pressure) AS n",
        readings,
        "GROUP BY r.site"
    ),
    alike!(
        "arithmetic",
        "SELECT b.bucketStart, AVG(r.temperature - (100 - r.humidity) / 5) AS dew",
        readings,
        "GROUP BY b.bucketStart"
    ),
    query(
        "hour-of-day",
        "SELECT h, AVG(r.temperature) AS mean FROM {unnested} GROUP BY DATE_PART_STR(r.ts, 'hour') AS h",
        &["SELECT hour(r.ts) AS h, avg(r.temperature) AS mean FROM {nested} GROUP BY 1"],
    ),
    query(
        "minutes",
        "SELECT m, COUNT(*) AS n FROM {unnested} WHERE {day} GROUP BY DATE_TRUNC_STR(r.ts, 'minute') AS m",
        &["SELECT date_trunc('minute', r.ts) AS m, count(*) AS n FROM {nested} WHERE {day} GROUP BY 1"],
    ),
    alike!(
        "strings",
        "SELECT r.status AS status, COUNT(*) AS n",
        readings,
        "WHERE r.firmware LIKE '2.4%' AND UPPER(r.status) != 'OK' GROUP BY r.status"
    ),
    query(
        "any",
        "SELECT COUNT(*) AS n FROM readings b WHERE ANY r IN b.readings SATISFIES r.temperature > 100 END",
        &[
            "SELECT count(*) AS n FROM readings WHERE list_bool_or([r.temperature > 100 FOR r IN readings])",
            "SELECT count(*) AS n FROM readings WHERE list_max([r.temperature FOR r IN readings]) > 100",
        ],
    ),
    alike!(
        "join",
        "SELECT d.firmware, AVG(r.battery) AS mean",
        readings,
        "JOIN devices d ON d.serial = b.serial GROUP BY d.firmware"
    ),
    alike!(
        "join-site",
        "SELECT b.serial, r.ts AS ts, r.temperature AS temperature",
        readings,
        "JOIN devices d ON d.serial = b.serial WHERE d.site = '{site}' AND {day} \
            ORDER BY r.temperature DESC, b.serial, r.ts LIMIT 50"
    ),
    alike!(
        "join-compare",
        "SELECT COUNT(*) AS n FROM (SELECT b.serial, r.temperature AS t",
        readings,
        ") x JOIN (SELECT serial, LENGTH(site) * 6 AS most FROM devices) d ON d.serial = x.serial WHERE x.t > d.most"
    ),
    alike!("compare-columns", "SELECT COUNT(*) AS n", readings, "WHERE ABS(r.temperature - r.humidity) < 5"),
    alike!(
        "rounded-difference",
        "SELECT ROUND(r.humidity - r.temperature + 0.001) AS gap, COUNT(*) AS n",
        readings,
        "GROUP BY ROUND(r.humidity - r.temperature + 0.001)"
    ),
    alike!(
        "nested-select",
        "SELECT x.site, AVG(x.t) AS mean FROM (SELECT r.site AS site, r.temperature AS t",
        readings,
        ") x GROUP BY x.site"
    ),
    query(
        "union-all",
        "SELECT AVG(x.v) AS mean FROM (SELECT r.lat AS v FROM {unnested} UNION ALL SELECT r.lon AS v FROM {unnested}) x",
        &[
            "SELECT avg(x.v) AS mean FROM (SELECT r.lat AS v FROM {nested} UNION ALL SELECT r.lon AS v FROM {nested}) x",
        ],
    ),
    query(
        "union",
        "SELECT r.site AS name FROM {unnested} UNION SELECT r.status AS name FROM {unnested}",
        &["SELECT r.site AS name FROM {nested} UNION SELECT r.status AS name FROM {nested}"],
    ),
    query(
        "in-subquery",
        "SELECT d.serial FROM devices d WHERE d.serial IN (SELECT RAW b.serial FROM {unnested} WHERE r.humidity > 50)",
        &[
            "SELECT d.serial FROM devices d WHERE d.serial IN (SELECT b.serial FROM {nested} WHERE r.humidity > 50)",
        ],
    ),
    query(
        "first",
        "SELECT s, COUNT(*) AS n FROM readings b \
            GROUP BY IFMISSING(FIRST r.status FOR r IN b.readings WHEN r.humidity > 50 END, 'none') AS s",
        &["SELECT coalesce([r.status FOR r IN readings IF r.humidity > 50][1], 'none') AS s, count(*) AS n \
            FROM readings GROUP BY 1"],
    ),
    query(
        "latest",
        "SELECT b.serial, MAX([r.ts, r.temperature])[1] AS t FROM {unnested} GROUP BY b.serial",
        &["SELECT b.serial, arg_max(r.temperature, r.ts) AS t FROM {nested} GROUP BY 1"],
    ),
    alike!(
        "window-latest",
        "SELECT w.serial, w.t FROM (SELECT b.serial, r.temperature AS t, \
            ROW_NUMBER() OVER (PARTITION BY b.serial ORDER BY r.ts DESC) AS place",
        readings,
        ") w WHERE w.place = 1"
    ),
    alike!(
        "window-lag",
        "SELECT w.serial, MAX(w.step) AS jump FROM (SELECT b.serial, \
            r.temperature - LAG(r.temperature) OVER (PARTITION BY b.serial ORDER BY r.ts) AS step",
        readings,
        "WHERE {day}) w GROUP BY w.serial"
    ),
    alike!(
        "window-moving",
        "SELECT b.serial, r.ts AS ts, \
            AVG(r.temperature) OVER (PARTITION BY b.serial ORDER BY r.ts ROWS 3 PRECEDING) AS mean, \
            ROW_NUMBER() OVER (PARTITION BY b.serial ORDER BY r.ts) AS place",
        readings,
        "WHERE {day}"
    ),
    alike!(
        "many-groups",
        "SELECT b.serial, b.bucketStart, MAX(r.temperature) - MIN(r.temperature) AS swing, COUNT(*) AS n",
        readings,
        "GROUP BY b.serial, b.bucketStart"
    ),
    alike!("distinct", "SELECT DISTINCT r.site AS site, r.signalStrength AS strength", readings, ""),
    query(
        "subquery",
        "SELECT b.serial, b.bucketStart FROM readings b \
            WHERE {day} AND (SELECT RAW MAX(r.temperature) FROM b.readings r)[0] > 100",
        &["SELECT b.serial, b.bucketStart FROM readings b \
                WHERE {day} AND (SELECT max(r.temperature) FROM unnest(b.readings) u(r)) > 100"],
    ),
    query(
        "bucket-summary",
        "SELECT b.serial, b.bucketStart, ARRAY_AVG(b.readings[*].temperature) AS mean, \
            b.readings[-1].battery AS battery FROM readings b",
        &["SELECT serial, bucketStart, list_avg([r.temperature FOR r IN readings]) AS mean, \
            readings[-1].battery AS battery FROM readings"],
    ),
    alike!(
        "large-result",
        "SELECT b.serial, r.ts AS ts, r.temperature AS temperature, r.status AS status",
        readings,
        "WHERE {day}"
    ),
    alike!(
        "large-sort",
        "SELECT b.serial, r.ts AS ts, r.temperature AS temperature",
        readings,
        "WHERE {day} ORDER BY r.temperature, b.serial, r.ts"
    ),
    alike!(
        "orders-revenue",
        "SELECT o.address.country AS country, o.status, SUM(o.total) AS revenue, AVG(o.discount) AS discount \
            FROM orders o GROUP BY o.address.country, o.status"
    ),
    query(
        "orders-tagged",
        "SELECT o.id, o.total FROM orders o WHERE 'gift' IN o.tags AND o.address.country = 'SE' \
            ORDER BY o.total DESC, o.id LIMIT 20",
        &[
            "SELECT o.id, o.total FROM orders o WHERE list_contains(o.tags, 'gift') AND o.address.country = 'SE' \
            ORDER BY o.total DESC, o.id LIMIT 20",
        ],
    ),
    query(
        "orders-products",
        "SELECT i.sku, SUM(i.quantity * i.price) AS revenue FROM orders o UNNEST o.items i GROUP BY i.sku",
        &["SELECT i.sku AS sku, sum(i.quantity * i.price) AS revenue \
            FROM (SELECT unnest(items) AS i FROM orders) GROUP BY 1"],
    ),
    alike!(
        "orders-join",
        "SELECT c.tier, c.since, COUNT(*) AS n, AVG(o.total) AS mean \
            FROM orders o JOIN customers c ON c.id = o.customer GROUP BY c.tier, c.since"
    ),
    alike!(
        "orders-rank",
        "SELECT w.customer, w.id FROM (SELECT o.customer, o.id, \
            ROW_NUMBER() OVER (PARTITION BY o.customer ORDER BY o.total DESC, o.id) AS place FROM orders o) w \
            WHERE w.place = 1"
    ),
    alike!(
        "orders-except",
        "SELECT o.customer FROM orders o WHERE o.status = 'open' \
            EXCEPT SELECT o.customer FROM orders o WHERE o.status = 'returned'"
    ),
];
