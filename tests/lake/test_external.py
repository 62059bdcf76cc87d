"""External collections and COPY, on files and tables that DuckDB, PyArrow and PyIceberg wrote."""

import json
import shutil
import subprocess
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import UUID

import pyarrow as pa
import pytest
from pyarrow import parquet
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType
from seaweed import BUCKET, REGION

ROWS = """SELECT 'site ' || (n % 3) AS site, '2026-12-0' || (1 + n // 6000) AS day, n,
    'SN-' || (n % 50) AS serial, (n % 997) / 10 AS level, md5(n::text) AS note,
    TIMESTAMPTZ '2026-12-01 00:00:00+00' + to_seconds(n * 14) AS ts FROM range(24000) t(n)"""
PATH = "PATH 'site={site}/day={day}'"
START = datetime(2026, 12, 1, tzinfo=UTC)


def counts(settee, statement):
    return settee.query(f"EXPLAIN ANALYZE {statement}")[0]["profile"]["external"]


def write_fleet(s3, url, options="FORMAT parquet"):
    s3.duckdb().execute(
        f"COPY ({ROWS}) TO '{url}' ({options}, PARTITION_BY (site, day))"
    )


@pytest.mark.parametrize(
    "options", ["FORMAT parquet", "FORMAT csv", "FORMAT csv, COMPRESSION gzip"]
)
def test_partitioned_files_give_what_duckdb_finds(s3, settee, tmp_path, options):
    url = s3.url(tmp_path.name)
    write_fleet(s3, url, options)
    settee.query(f"CREATE EXTERNAL COLLECTION c ON '{url}' {PATH}")
    for condition in [
        "true",
        "site = 'site 1' AND day >= '2026-12-03'",
        "n BETWEEN 7000 AND 7100 OR level > 99",
    ]:
        tail = f"COUNT(*) AS k, SUM(n) AS s, MAX(level) AS m FROM c WHERE {condition} GROUP BY site ORDER BY site"
        expected = (
            s3.duckdb().execute(f"WITH c AS ({ROWS}) SELECT site, {tail}").fetchall()
        )
        assert [
            tuple(row.values()) for row in settee.query(f"SELECT site, {tail}")
        ] == expected
    found = counts(
        settee, "SELECT n FROM c WHERE site = 'site 1' AND day = '2026-12-03'"
    )
    assert (found["folders_skipped"], found["files_read"], found["rows_read"]) == (
        5,
        1,
        2000,
    )


def test_the_cache_serves_the_second_query_stays_bounded_and_is_never_stale(s3, settee):
    url, statement = (
        s3.url("cached"),
        "SELECT RAW SUM(n) FROM c WHERE day = '2026-12-02'",
    )
    write_fleet(s3, url)
    settee.query(f"CREATE EXTERNAL COLLECTION c ON '{url}' {PATH}")
    first, second = counts(settee, statement), counts(settee, statement)
    assert (
        first["column_chunks_read"],
        first["column_chunks_skipped"],
        first["bytes_from_cache"],
    ) == (3, 12, 0)
    assert (second["bytes_fetched"], second["bytes_from_cache"]) == (
        0,
        first["bytes_fetched"],
    )

    replace = f"COPY ({ROWS.replace('day, n,', 'day, -n AS n,')}) TO '{url}'"
    s3.duckdb().execute(
        f"{replace} (FORMAT parquet, PARTITION_BY (site, day), OVERWRITE_OR_IGNORE)"
    )
    assert settee.query(statement) == [-sum(range(6000, 12000))]

    def cached():
        return sum(file.stat().st_size for file in (settee.data / "cache").iterdir())

    settee.run("query", "--external-cache", "400KiB", "SELECT 1")
    assert counts(settee, "SELECT * FROM c")["bytes_fetched"] > 800 << 10
    assert 0 < cached() <= 400 << 10
    settee.run("query", "--external-cache", "0", statement)
    assert cached() == 0


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.jsonl.gz"])
def test_duckdb_reads_what_is_copied_to_s3(s3, settee, name):
    url = s3.url(f"copied/{name}")
    rows = "SELECT n, n / 4 AS part, 'é,\"' || TO_STRING(n) AS text FROM ARRAY_RANGE(0, 5000) n"
    assert settee.query(f"COPY ({rows}) TO '{url}'")[0]["rows"] == 5000
    assert s3.duckdb().execute(f"FROM '{url}'").fetchall() == [
        (n, n / 4, f'é,"{n}') for n in range(5000)
    ]
    assert settee.query(
        f"CREATE EXTERNAL COLLECTION c ON '{url}'; SELECT RAW c FROM c"
    ) == settee.query(rows)


def test_keys_are_in_no_message_catalog_or_file(s3, settee):
    url = s3.url("secret")
    settee.query(
        f"COPY (SELECT 1 AS n) TO '{url}/a.parquet'; CREATE EXTERNAL COLLECTION c ON '{url}'"
    )
    shown = settee.run(
        "query", "SELECT * FROM system:keyspaces; EXPLAIN ANALYZE SELECT * FROM c"
    ).stdout
    assert url in shown and s3.secret not in shown
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    message = settee.run("query", "SELECT * FROM c", env=wrong, status=1).stderr
    assert "403" in message and "not-the-secret" not in message
    for absent, words in [
        (s3.url("absent"), "no such file or folder"),
        ("s3://absent/a", "has no bucket"),
    ]:
        assert (
            words
            in settee.run(
                "query", f"CREATE EXTERNAL COLLECTION d ON '{absent}'", status=1
            ).stderr
        )
    files = [file for file in settee.data.rglob("*") if file.is_file()]
    assert files and not any(s3.secret.encode() in file.read_bytes() for file in files)


def test_without_keys_requests_go_unsigned_to_the_endpoint(settee):
    seen = []

    class Refuser(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers.get("Authorization"))
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
        done = settee.run(
            "query", "CREATE EXTERNAL COLLECTION c ON 's3://b/p'", env=env, status=1
        )
        server.shutdown()
    assert seen == [None] and "no keys are set" in done.stderr


@pytest.fixture
def catalog(s3, tmp_path):
    """Makes a catalog whose tables are at a URL."""
    access = {
        "s3.endpoint": s3.endpoint,
        "s3.region": REGION,
        "s3.request-timeout": "300",
        "s3.connect-timeout": "300",
    }
    access |= {"s3.access-key-id": s3.key, "s3.secret-access-key": s3.secret}

    def at(warehouse):
        made = SqlCatalog(
            "test",
            uri=f"sqlite:///{tmp_path}/catalog.db",
            warehouse=warehouse,
            **access,
        )
        made.create_namespace("fleet")
        return made

    return at


def batch(numbers):
    return pa.table(
        {
            "n": pa.array(numbers, pa.int32()),
            "site": [["north", "S/W"][n % 2] for n in numbers],
            "ts": [START + timedelta(minutes=n, microseconds=n % 3) for n in numbers],
            "day": [date(2026, 12, 1 + n // 100) for n in numbers],
            "level": [None if n % 7 == 0 else (n - 100) / 4 for n in numbers],
            "single": pa.array([n / 10 for n in numbers], pa.float32()),
            "price": pa.array([Decimal(n) / 100 for n in numbers], pa.decimal128(9, 2)),
            "motor": [{"rpm": n * 10, "tags": ["a", str(n)]} for n in numbers],
        }
    )


def fleet_table(catalog, is_partitioned=True):
    """Three appends of 100 rows, in row groups of 20."""
    table = catalog.create_table(
        "fleet.r", batch([1]).schema, properties={"write.parquet.row-group-limit": "20"}
    )
    if is_partitioned:
        with table.update_spec() as spec:
            spec.add_identity("site")
    for first in [0, 100, 200]:
        table.append(batch(range(first, first + 100)))
    return table


def define(settee, location, name="c", options=""):
    settee.query(
        f"""CREATE EXTERNAL COLLECTION {name} ON '{location}' WITH {{"format": "iceberg"{options}}}"""
    )


@pytest.mark.parametrize("is_local", [True, False])
def test_an_iceberg_table_is_pruned_and_gives_the_same_answers(
    s3, settee, catalog, tmp_path, is_local
):
    table = fleet_table(
        catalog(f"file://{tmp_path}/warehouse" if is_local else s3.url("pruned"))
    )
    define(settee, table.location())
    assert settee.query("SELECT RAW c FROM c WHERE n = 101") == [
        {
            "n": 101,
            "site": "S/W",
            "ts": "2026-12-01T01:41:00.000002Z",
            "day": "2026-12-02",
            "level": 0.25,
        }
        | {"single": 10.1, "price": 1.01, "motor": {"rpm": 1010, "tags": ["a", "101"]}}
    ]
    settee.query(
        "CREATE COLLECTION own; INSERT INTO own (KEY TO_STRING(c.n), VALUE c) SELECT c FROM c"
    )
    for condition, rows, files in [
        ("true", 300, 6),
        ("site = 'north'", 150, 3),
        ("site IN ['S/W', 'east'] AND n >= 199.5", 50, 1),
        ("n < 100 OR n = 299", 101, 3),
        ("n < 'text'", 300, 6),
        ("ts >= '2026-12-01T03:20:00'", 100, 2),
        ("ts < '2026-12-01T00:02:00Z'", 3, 2),
        ("STR_TO_MILLIS(ts) = 1796083200000", 1, 1),
        ("day = '2026-12-02'", 100, 2),
        ("level = 0", 1, 1),
        ("single <= 10.1", 102, 4),
        ("price BETWEEN 2.5 AND 2.6", 11, 2),
        ("motor.rpm > 2900", 9, 2),
        ("absent = 1", 0, 0),
    ]:
        statement = f"SELECT RAW n FROM c WHERE {condition} ORDER BY n"
        both = f"SELECT ({statement}) AS external, ({statement.replace('FROM c', 'FROM own')}) AS stored"
        answers, explained = settee.query(f"{both}; EXPLAIN ANALYZE {statement}")
        assert (
            answers["external"] == answers["stored"] and len(answers["stored"]) == rows
        ), condition
        found = explained["profile"]["external"]
        assert (found["files_read"], found["files_skipped"]) == (files, 6 - files), (
            condition
        )
    found = counts(settee, "SELECT level FROM c WHERE n = 150")
    assert (found["row_groups_read"], found["column_chunks_read"]) == (2, 4)
    assert (found["bytes_fetched"] == 0) != is_local


def test_an_iceberg_table_follows_its_changes(s3, settee, catalog):
    table = fleet_table(catalog(s3.url("changing")))
    define(settee, table.location())
    define(settee, table.metadata_location, "pinned")
    define(
        settee,
        table.location(),
        "oldest",
        f', "snapshot-id": {table.snapshots()[0].snapshot_id}',
    )
    table.delete("n >= 250")
    with table.update_schema() as schema:
        schema.rename_column("level", "depth").delete_column("price").update_column(
            "n", LongType()
        )
    with table.update_schema() as schema:
        schema.add_column("level", StringType())
    statement = "SELECT n, depth, level, price, site FROM c WHERE depth = 2.25 AND n < 5000000000"
    old = {"n": 109, "depth": 2.25, "level": None, "site": "S/W"}
    assert settee.query(statement) == [old]

    new = batch([109]).drop_columns("price").rename_columns({"level": "depth"})
    table.append(
        new.set_column(0, "n", pa.array([1 << 32])).append_column(
            "level", pa.array(["high"])
        )
    )
    assert settee.query(statement) == [old, old | {"n": 1 << 32, "level": "high"}]
    assert settee.query("SELECT RAW depth FROM c WHERE n >= 249") == [37.25, 2.25]
    assert settee.query("SELECT RAW n FROM c WHERE level = 'high'") == [1 << 32]
    assert sorted(settee.query("SELECT RAW n FROM c")) == sorted(
        table.scan().to_arrow()["n"].to_pylist()
    )
    sizes = [
        settee.query(f"SELECT RAW COUNT(*) FROM `{name}`")
        for name in ["c", "pinned", "oldest"]
    ]
    assert sizes == [[251], [300], [100]]


def test_rows_in_iceberg_delete_files_are_left_out(
    settee, catalog, tmp_path, monkeypatch
):
    table = fleet_table(catalog(f"file://{tmp_path}/warehouse"), is_partitioned=False)
    data = {task.file.file_path for task in table.scan("n < 100").plan_files()}.pop()
    # PyIceberg deletes by writing a file again, so its manifest writer is made to list a delete file.
    meta = manifest.ManifestWriterV2._meta.fget
    monkeypatch.setattr(
        manifest.ManifestWriterV2, "content", lambda _: manifest.ManifestContent.DELETES
    )
    monkeypatch.setattr(
        manifest.ManifestWriterV2,
        "_meta",
        property(lambda it: meta(it) | {"content": "deletes"}),
    )
    columns = [("file_path", pa.string(), 2147483546), ("pos", pa.int64(), 2147483545)]
    schema = pa.schema(
        pa.field(name, kind, False, {"PARQUET:field_id": str(id)})
        for name, kind, id in columns
    )
    path, gone = tmp_path / "deletes.parquet", [0, 19, 20, 55, 99]
    parquet.write_table(pa.table([[data] * len(gone), gone], schema), path)
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent.POSITION_DELETES,
        file_path=f"file://{path}",
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=len(gone),
        file_size_in_bytes=path.stat().st_size,
    )
    with (
        table.transaction() as transaction,
        transaction.update_snapshot().fast_append() as append,
    ):
        append.append_data_file(file)

    define(settee, table.location())
    left = [n for n in range(300) if n not in gone]
    assert sorted(table.scan().to_arrow()["n"].to_pylist()) == left
    assert settee.query("SELECT RAW n FROM c") == left
    assert settee.query("SELECT RAW COUNT(*) FROM c") == [len(left)]
    assert settee.query("SELECT RAW motor.rpm FROM c WHERE n BETWEEN 54 AND 56") == [
        540,
        560,
    ]


def test_an_iceberg_table_may_be_empty_moved_or_damaged(settee, catalog, tmp_path):
    ids = pa.table(
        {
            "id": pa.array([UUID(int=7).bytes], pa.uuid()),
            "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
        }
    )
    table = catalog(f"file://{tmp_path}/warehouse").create_table(
        "fleet.ids", ids.schema
    )
    define(settee, table.location())
    assert settee.query("SELECT * FROM c") == []
    table.append(ids)
    moved = shutil.move(table.location().removeprefix("file://"), tmp_path / "moved")
    define(settee, moved, "moved")
    assert settee.query("SELECT RAW m FROM moved m") == [
        {"id": str(UUID(int=7)), "map": {"k": 1}}
    ]
    for pattern in [
        "data/*.parquet",
        "metadata/*-m0.avro",
        "metadata/snap-*",
        "metadata/00001-*",
    ]:
        [file] = moved.glob(pattern)
        file.write_bytes(file.read_bytes()[:-40])
        assert str(moved) in settee.run("query", "SELECT * FROM moved", status=1).stderr


def test_a_remote_user_reaches_only_allowed_prefixes_wherever_a_table_points(
    s3, settee, catalog
):
    table = catalog(s3.url("open")).create_table(
        "fleet.r", pa.schema([("n", pa.int64())])
    )
    table.append(pa.table({"n": [1]}))
    settee.query(f"COPY (SELECT 2 AS n) TO '{s3.url('open-not/a.parquet')}'")
    words = [
        "--allow-read",
        s3.url("open"),
        "--allow-write",
        s3.url("open/out"),
        "--stop-on-stdin",
    ]
    command = settee.command("serve", "--port", 0, "--json", *words)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=settee.env, **pipes) as server:
        url = f"http://127.0.0.1:{json.loads(server.stdout.readline())['mgmt']}"

        def remote(statement):
            words = [command[0], "--server", url, "query", statement]
            done = subprocess.run(words, capture_output=True, text=True, check=False)
            return done.stdout.strip() + done.stderr

        iceberg = f"""CREATE EXTERNAL COLLECTION c ON '{table.location()}' WITH {{"format": "iceberg"}}"""
        assert remote(f"{iceberg}; SELECT RAW n FROM c") == "1"
        assert '"rows":1' in remote(f"COPY c TO '{s3.url('open/out/a.csv')}'")
        table.add_files([s3.url("open-not/a.parquet")])
        for statement in [
            "SELECT RAW n FROM c",
            f"CREATE EXTERNAL COLLECTION d ON '{s3.url('open-not')}'",
            f"CREATE EXTERNAL COLLECTION d ON 's3://{BUCKET}'",
            f"COPY (SELECT 1) TO '{s3.url('open/a.csv')}'",
        ]:
            assert "owner has allowed" in remote(statement), statement
        assert settee.query("SELECT RAW n FROM c") == [1, 2]
        # The owner's own command runs in the server, with the command's keys.
        wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
        assert (
            "403"
            in settee.run("query", "SELECT RAW n FROM c", env=wrong, status=1).stderr
        )


def test_ingest_reads_parquet_that_duckdb_and_the_archive_wrote(s3, settee, tmp_path):
    write_fleet(s3, tmp_path / "fleet")
    assert settee.rows("ingest", tmp_path / "fleet", "--json")[0]["readings"] == 24000
    first = settee.rows("read", "SN-1")[0]
    assert (first["ts"], first["site"], first["level"]) == (
        "2026-12-01T00:00:14Z",
        "site 1",
        0.1,
    )

    source, copy = settee.another("source"), settee.another("copy")
    lines = ['{"serial":"a","ts":"2020-01-01T00:00:00.000000001Z","v":1.50,"day":[1]}']
    lines += ['{"serial":"a","ts":"2020-01-02T00:00:00Z","v":"n/a"}']
    source.run("ingest", input="\n".join(lines))
    source.run(
        "ingest", "--device-id", "b", input='{"ts":"2020-01-01T00:00:00Z","v":2}'
    )
    source.run("archive", tmp_path / "archive")
    copy.run("ingest", tmp_path / "archive")
    assert copy.run("read", "a").stdout.splitlines() == lines
    copy.query(
        f"CREATE EXTERNAL COLLECTION c ON '{tmp_path}/archive' PATH 'day={{day}}'"
    )
    assert copy.query(
        "SELECT RAW [day, COUNT(*)] FROM c GROUP BY day ORDER BY day"
    ) == [["2020-01-01", 2], ["2020-01-02", 1]]
    assert copy.rows("read", "b") == [
        {"serial": "b", "ts": "2020-01-01T00:00:00Z", "v": 2}
    ]
