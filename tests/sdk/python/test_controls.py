"""The clock, checkpoints, faults and the profile, as an application's tests use them."""

import base64
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
from couchbase import subdocument
from couchbase.exceptions import (
    AmbiguousTimeoutException,
    CasMismatchException,
    CouchbaseException,
    DocumentNotFoundException,
)
from couchbase.management.buckets import CreateBucketSettings
from couchbase.options import GetOptions, QueryOptions, ReplaceOptions, UpsertOptions

DAY = 86_400
LOGIN = {"Authorization": "Basic " + base64.b64encode(b"Administrator:password").decode()}


@pytest.fixture
def control(ready):
    def call(path, method="POST", **fields):
        url = f"http://127.0.0.1:{ready['mgmt']}/settee/{path}?{urlencode(fields)}"
        with urlopen(Request(url, method=method, headers=LOGIN)) as reply:
            return json.load(reply)

    yield call
    call("reset")


@pytest.fixture
def items(cluster):
    return cluster.bucket("default").default_collection()


def is_gone(items, key):
    return not items.exists(key).exists


def test_the_clock_moves_expiry_locks_and_queries(cluster, items, control):
    def value(statement):
        return next(iter(cluster.query(f"SELECT RAW {statement}")))

    items.upsert("session", {}, UpsertOptions(expiry=timedelta(hours=1)))
    items.upsert("job", {})
    items.get_and_lock("job", timedelta(seconds=30))
    now = control("clock", advance=100 * DAY)["unix"]
    assert is_gone(items, "session")
    assert abs(value("NOW_MILLIS()") / 1000 - now) < 60
    assert abs(now - time.time() - 100 * DAY) < 60

    items.upsert("job", {}, UpsertOptions(expiry=timedelta(days=45)))
    expiry = items.get("job", GetOptions(with_expiry=True)).expiry_time
    assert abs(expiry.timestamp() - now - 45 * DAY) < 60
    control("clock", advance=45 * DAY + 60)
    assert is_gone(items, "job")


def test_a_restore_keeps_the_connection_and_all_that_it_has_cached(cluster, control):
    def run(statement, **options):
        return list(cluster.query(statement, QueryOptions(**options)))

    run("CREATE COLLECTION default._default.orders")
    run("CREATE INDEX by_total ON default._default.orders(total)")
    run("CREATE FUNCTION twice(n) { 2 * n }")
    run("CREATE SEQUENCE default._default.numbers")
    orders = cluster.bucket("default").collection("orders")
    cas = orders.upsert("order::1", {"total": 5}).cas
    totals = "SELECT RAW twice(total) FROM default._default.orders WHERE total > 0"
    assert run(totals, adhoc=False) == [10]
    control("checkpoint")

    for _ in range(2):
        assert run("SELECT RAW NEXTVAL FOR default._default.numbers") == [0]
        run("DROP FUNCTION twice")
        run("DROP COLLECTION default._default.orders")
        run("CREATE COLLECTION default._default.orders")
        orders.upsert("order::2", {"total": 7})
        control("restore")
        assert orders.get("order::1").cas == cas
        assert is_gone(orders, "order::2")
        assert run(totals, adhoc=False) == [10]
        assert "by_total" in run("SELECT RAW name FROM system:indexes")


def test_a_bucket_that_a_test_dropped_comes_back(cluster, items, control):
    items.upsert("kept", 1)
    control("checkpoint")
    cluster.buckets().drop_bucket("default")
    control("restore")
    assert items.get("kept").value == 1


def test_each_test_can_create_the_same_bucket(cluster, control):
    for _ in range(3):
        cluster.buckets().create_bucket(CreateBucketSettings(name="app", ram_quota_mb=100))
        list(cluster.query("CREATE COLLECTION app._default.things"))
        things = cluster.bucket("app").collection("things")
        things.insert("thing", 1)
        assert things.get("thing").value == 1
        control("reset")


def test_each_fault_reaches_the_application_as_a_cluster_would_send_it(items, control):
    brief = timedelta(milliseconds=300)
    control("faults", kind="temporary_failure", op="upsert", count=3)
    cas = items.upsert("order::1", 1).cas
    assert control("faults", "GET")[0]["hits"] == 3

    control("faults", kind="cas_conflict", prefix="order::", count=1)
    with pytest.raises(CasMismatchException):
        items.replace("order::1", 2, ReplaceOptions(cas=cas))

    control("faults", kind="lost_ack", count=1)
    with pytest.raises(AmbiguousTimeoutException):
        items.upsert("order::1", 3, UpsertOptions(timeout=brief))
    assert items.get("order::1").value == 3

    control("faults", kind="disconnect", op="insert", count=1)
    with pytest.raises(CouchbaseException):
        items.insert("order::2", 1)
    with pytest.raises(DocumentNotFoundException):
        items.get("order::2")


def test_latency_delays_only_its_own_requests(items, control):
    control("faults", kind="latency", prefix="slow", delay_ms=1500)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(items.upsert, "slow", 1)
        while not control("faults", "GET")[0]["hits"]:
            pass
        items.upsert("quick", 1)
        assert not slow.done()
        assert slow.result().cas


def test_the_profile_of_each_model_agrees_with_bench(cluster, items, control):
    def settee(line):
        command = [os.environ["SETTEE"], *line.split()]
        return subprocess.run(command, capture_output=True, check=True).stdout

    fleet = "--units 2 --chatty 0 --days 2"
    bench = json.loads(settee(f"bench {fleet} --models replace,hourly --health off --full --json"))
    replace, hourly = bench["models"]
    lines = settee(f"generate {fleet} --sample-bytes 229").splitlines()
    control("profile", "DELETE")
    last = None
    for reading in map(json.loads, lines):
        serial, at = reading["serial"], datetime.fromisoformat(reading["ts"])
        control("clock", advance=max(0, (at - (last or at)).total_seconds()))
        last = max(at, last or at)

        device = f"device::{serial}"
        if is_gone(items, device):
            items.insert(device, {"serial": serial, "readings": []})
        old = items.get(device)
        items.replace(device, {**old.value, "readings": [*old.value["readings"], reading]}, cas=old.cas)

        hour = at.astimezone(UTC)
        bucket = f"reading::{serial}::{hour:%Y%m%d%H}"
        if is_gone(items, bucket):
            start = f"{hour:%Y-%m-%dT%H}:00:00Z"
            items.insert(bucket, {"serial": serial, "bucketStart": start, "readings": [reading]})
        else:
            items.mutate_in(bucket, [subdocument.array_append("readings", reading)])

    devices, buckets = control("profile", "DELETE")
    assert (devices["pattern"], buckets["pattern"]) == ("device::*", "reading::*::*")
    assert buckets["mutations"] == hourly["readings"] == len(lines)
    assert devices["amplification"] == pytest.approx(replace["amplification"], rel=0.02)
    # The profile counts a new bucket's own fields as changed, and bench only its reading.
    assert buckets["amplification"] == pytest.approx(hourly["amplification"], rel=0.1)
    # This SDK's JSON has a space after each comma and colon.
    assert devices["days_until_limit"] == pytest.approx(replace["limit_day"], rel=0.15)
    assert buckets["days_until_limit"] is None

    list(cluster.query("UPDATE default SET site = 'north' WHERE META().id LIKE 'device::%'"))
    (updated,) = control("profile", "GET")
    assert (updated["mutations"], updated["changed_bytes"]) == (2, 2 * len(',"site":"north"'))
