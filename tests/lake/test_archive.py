"""DuckDB and Spark find in an archive what Settee has."""

import json
import os
import subprocess
import urllib.error
import urllib.request
from base64 import b64encode
from datetime import datetime
from pathlib import Path

import pytest
from cutter import Cutter
from pyarrow import parquet

EXAMPLE = Path(__file__).parents[2] / "examples/spark/fleet.py"
READINGS = "FROM readings b UNNEST b.readings r"
HOURLY = f"""SELECT b.bucketStart AS hour, COUNT(*) AS readings, SUM(r.temperature) AS total,
    COUNT(CASE WHEN IS_NUMBER(r.temperature) THEN 1 END) AS measured {READINGS} GROUP BY b.bucketStart"""
# New fields, nested values, other types for known fields, and finer times.
ODD = [
    '{"serial":"x1","ts":"2020-12-01T10:00:00.000001Z","temperature":"n/a","motor":{"rpm":1200},"Status":3}',
    '{"serial":"x1","ts":"2020-12-02T10:00:00.123456789Z","temperature":21,"motor":false,"day":"Wed"}',
    '{"serial":"x2","ts":"2020-12-02T11:00:00Z","temperature":null,"signalStrength":-70.5,"a.b":[1,"é"]}',
]


def fleet(settee, prefix, units=30, days=3):
    """A generated fleet, in hours that have closed whatever the date is."""
    text = settee.run("generate", "--units", units, "--chatty", 1, "--days", days).stdout
    return text.replace('"2026-12-', '"2020-12-').replace('"SN-', f'"{prefix}-').splitlines()


def ingest(settee, lines):
    settee.run("ingest", input="\n".join(lines))


def hourly(stores):
    """Each hour's count of readings, sum of temperatures and count of those, by Settee."""
    hours = {}
    for row in (row for store in stores for row in store.query(HOURLY)):
        hour = datetime.fromisoformat(row["hour"]).timestamp()
        figures = [row["readings"], row["total"] or 0, row["measured"]]
        hours[hour] = [sum(pair) for pair in zip(hours.get(hour, [0, 0, 0]), figures)]
    return hours


def table(url):
    return f"read_parquet('{url}/*/*.parquet', hive_partitioning = true, union_by_name = true)"


def assert_duckdb_agrees(s3, url, expected):
    figures = "count(*), coalesce(sum(temperature), 0), count(temperature)"
    query = f"SELECT epoch(date_trunc('hour', ts)), {figures} FROM {table(url)} GROUP BY 1"
    found = {hour: figures for hour, *figures in s3.duckdb().execute(query).fetchall()}
    assert found == {hour: pytest.approx(figures, rel=1e-12) for hour, figures in expected.items()}


def two_gateways(settee, url):
    """They archive side by side; then one gets late and re-sent readings and a correction."""
    north, south = settee, settee.another("south")
    lines = fleet(north, "N")
    ingest(north, lines[::2])
    ingest(south, fleet(south, "S", units=10))
    env = os.environ | settee.env
    runs = [subprocess.Popen(store.command("archive", url), env=env) for store in (north, south)]
    assert [run.wait() for run in runs] == [0, 0]

    ingest(north, lines)
    ingest(south, ODD)
    north.run(
        "mutate", "readings", "reading::N-000003::2020120207", "--upsert", "readings[0].temperature", "999.5"
    )
    assert north.rows("archive", url)[0]["readings"] == len(lines) // 2
    assert south.rows("archive", url)[0]["readings"] == len(ODD)
    return north, south


def test_duckdb_agrees_before_and_after_an_eviction(s3, settee):
    url = s3.url("duckdb")
    north, south = stores = two_gateways(settee, url)
    expected, texts = hourly(stores), [store.run("read").stdout for store in stores]
    assert_duckdb_agrees(s3, url, expected)
    odd = f"""SELECT temperature__text, day__text, "Status__number", "a.b"->>1, epoch_us(ts) % 1000000
        FROM {table(url)} WHERE serial LIKE 'x%' ORDER BY ts"""
    assert s3.duckdb().execute(odd).fetchall() == [
        ("n/a", None, 3, None, 1),
        (None, "Wed", None, None, 123456),
        (None, None, None, "é", 0),
    ]

    for store in stores:
        [summary] = store.rows("archive", url, "--evict")
        assert (summary["files"], summary["evicted_hours"]) == (0, 72)
    ingest(south, ODD)
    assert south.rows("archive", url, "--evict")[0]["readings"] == 0
    assert [store.run("read").stdout for store in stores] == texts
    assert_duckdb_agrees(s3, url, expected)

    # The keys are neither shown nor stored.
    refused = north.run("read", env={"AWS_SECRET_ACCESS_KEY": "not-the-secret"}, status=1)
    assert url in refused.stderr and "not-the-secret" not in refused.stderr and not refused.stdout
    assert all(s3.secret.encode() not in file.read_bytes() for file in north.data.iterdir() if file.is_file())


def test_spark_agrees_with_two_executor_processes(s3, settee, tmp_path):
    stores = two_gateways(settee, s3.url("spark"))
    # PySpark comes without its S3 connector, so it reads a copy of the same files.
    s3.download("spark", tmp_path / "archive")
    assert len({tuple(parquet.read_schema(file).names) for file in tmp_path.glob("archive/*/*.parquet")}) > 1
    (tmp_path / "events").mkdir()
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": tmp_path,
        "spark.sql.shuffle.partitions": 2,
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "600s",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": tmp_path / "events",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    command = ["spark-submit", "--master", "local-cluster[2,1,1024]"]
    command += [word for name, value in settings.items() for word in ["--conf", f"{name}={value}"]]
    env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    done = subprocess.run(
        [*command, EXAMPLE, tmp_path / "archive", tmp_path / "out"],
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-8000:]

    def lines(pattern):
        return [
            json.loads(line)
            for file in sorted(tmp_path.glob(pattern))
            for line in file.read_text().splitlines()
        ]

    tasks = [
        event["Task Info"] for event in lines("events/[!.]*") if event["Event"] == "SparkListenerTaskEnd"
    ]
    assert len({task["Executor ID"] for task in tasks} - {"driver"}) == 2

    def instant(text):
        return datetime.fromisoformat(text).timestamp()

    found = {
        instant(row["hour"]): [row["readings"], row["temperature"]] for row in lines("out/hourly/*.json")
    }
    assert found == {
        hour: pytest.approx([count, total / measured], rel=1e-12)
        for hour, (count, total, measured) in hourly(stores).items()
    }
    top = f"SELECT b.serial, r.ts, r.temperature {READINGS} WHERE IS_NUMBER(r.temperature) ORDER BY r.temperature DESC"

    def ranked(rows):
        return [(-row["temperature"], row["serial"], instant(row["ts"])) for row in rows]

    expected = sorted(
        ranked(row for store in stores for row in store.query(f"{top}, b.serial, r.ts LIMIT 50"))
    )
    assert ranked(lines("out/hottest/*.json")) == expected[:50]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_connection_that_is_cut_mid_upload_leaves_whole_files_and_the_next_run_the_rest(
    s3, settee, is_killed
):
    url = s3.url(f"cut-{is_killed}")
    lines = fleet(settee, "C", days=5)

    def days():
        query = f"SELECT day, count(*), count(DISTINCT (serial, ts)) FROM {table(url)} GROUP BY day"
        return {day: tuple(counts) for day, *counts in s3.duckdb().execute(query).fetchall()}

    def run_until_cut(share):
        """Allows that share of what a whole archive of the store takes."""
        copy = settee.another(f"copy-{share}")
        settee.run("backup", copy.data)
        size = copy.rows("archive", copy.data.with_name(f"lake-{share}"))[0]["bytes"]
        cutter = Cutter(s3.port, int(size * share))
        env = os.environ | settee.env | {"AWS_ENDPOINT_URL": cutter.endpoint}
        run = subprocess.Popen(
            settee.command("archive", url, "--evict"), env=env, stderr=subprocess.PIPE, text=True
        )
        assert cutter.has_cut.wait(300)
        if is_killed:
            run.kill()
        message = run.communicate()[1]
        assert is_killed or (run.returncode == 1 and url in message and s3.secret not in message), message

    # First while files are new, and then while late readings have them replaced.
    early, whole = (len(lines) // 10,) * 2, (len(lines) // 5,) * 2
    ingest(settee, lines[::2])
    run_until_cut(0.8)
    assert 0 < len(days()) < 5 and set(days().values()) == {early}
    settee.run("archive", url)

    ingest(settee, lines)
    expected = hourly([settee])
    run_until_cut(0.75)
    assert len(days()) == 5 and set(days().values()) == {early, whole}
    assert hourly([settee]) == expected

    assert settee.rows("archive", url, "--evict")[0]["evicted_hours"] == 120
    assert_duckdb_agrees(s3, url, expected)
    assert sorted(settee.run("read").stdout.splitlines()) == sorted(lines)


def test_a_served_store_is_archived_with_the_callers_keys_and_refuses_evicted_hours(s3, settee):
    url = s3.url("served")
    ingest(settee, fleet(settee, "W", units=2, days=2))
    with subprocess.Popen(settee.command("serve", "--port", 0, "--json"), stdout=subprocess.PIPE) as server:
        try:
            ports = json.loads(server.stdout.readline())
            text = settee.run("read").stdout
            assert settee.rows("archive", url, "--evict", "--before", "2020-12-02")[0]["evicted_hours"] == 24
            assert settee.run("read").stdout == text

            def query(condition):
                statement = f"SELECT RAW COUNT(*) FROM default._default.readings WHERE {condition}"
                login = b64encode(b"Administrator:password").decode()
                headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
                body = json.dumps({"statement": statement}).encode()
                request = urllib.request.Request(
                    f"http://127.0.0.1:{ports['query']}/query/service", body, headers
                )
                try:
                    return json.load(urllib.request.urlopen(request))
                except urllib.error.HTTPError as refusal:
                    return json.load(refusal)

            assert query("bucketStart >= '2020-12-02'")["results"] == [48]
            refused = query("true")
            assert url in refused["errors"][0]["msg"] and not refused.get("results")
        finally:
            server.kill()
