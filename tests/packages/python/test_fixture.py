"""The fixture and its calls, as an application's tests use them. These run on every system."""

from datetime import UTC, datetime, timedelta

import pytest
from couchbase.exceptions import AmbiguousTimeoutException, CasMismatchException
from settee import Server, SetteeError


def default(cluster):
    return cluster.bucket("default").default_collection()


@pytest.mark.parametrize("_", range(3))
def test_a_test_meets_nothing_of_the_last(settee, _):
    assert abs(settee.now() - datetime.now(UTC)) < timedelta(minutes=10)
    assert (settee.checkpoints(), settee.profile()) == ([], [])
    cluster = settee.connect()
    default(cluster).insert("k", 1)
    list(cluster.query("CREATE COLLECTION default._default.things"))
    assert [pattern["mutations"] for pattern in settee.profile()] == [1]
    settee.checkpoint("mine")
    settee.advance(timedelta(days=3))
    settee.fault("disconnect")
    cluster.close()


def test_the_clock_takes_seconds_or_a_timedelta(settee):
    items = default(settee.connect())
    items.upsert("k", 1, expiry=timedelta(hours=2))
    start = settee.now()
    assert timedelta(hours=1) <= settee.advance(3600) - start < timedelta(minutes=70)
    assert items.exists("k").exists
    settee.advance(timedelta(minutes=61))
    assert not items.exists("k").exists


def test_a_checkpoint_is_restored(settee):
    items = default(settee.connect())
    items.upsert("k", 1)
    settee.checkpoint()
    items.upsert("k", 2)
    settee.restore()
    assert items.get("k").value == 1
    settee.delete_checkpoint("default")
    with pytest.raises(SetteeError, match="default"):
        settee.restore()


def test_a_fault_is_narrowed_counted_and_cleared(settee):
    items = default(settee.connect())
    prefix = "a&b=é +"
    cas = items.upsert(prefix, 1).cas
    with settee.fault("cas_conflict", op=["replace", "remove"], prefix=prefix) as fault:
        items.replace("a", 2, cas=items.upsert("a", 1).cas)
        with pytest.raises(CasMismatchException):
            items.replace(prefix, 2, cas=cas)
        assert fault.hits == 1
    items.replace(prefix, 2, cas=cas)
    assert fault.hits == 1

    with settee.fault("latency", op="upsert", collection="default._default._default", delay=60):
        with pytest.raises(AmbiguousTimeoutException):
            items.upsert("slow", 1, timeout=timedelta(milliseconds=200))
        settee.reset()
    assert not items.exists("slow").exists


def test_a_refusal_says_why(settee):
    for call, why in [
        (lambda: settee.advance(-1), "0 or more"),
        (lambda: settee.fault("latency"), "delay"),
        (lambda: settee.fault("flood"), "lost_ack"),
        (lambda: settee.fault("lost_ack", op="get"), "not for get"),
        (lambda: settee.checkpoint("a/b"), "name must be"),
        (lambda: settee.delete_checkpoint("../faults"), "no checkpoint"),
    ]:
        with pytest.raises(SetteeError, match=why):
            call()


def test_a_server_of_ones_own_has_its_options_and_a_baseline(tmp_path):
    (tmp_path / "seeded.json").write_text("7")
    options = {"username": "app", "password": "-sécret: 1", "args": ["--tls"]}
    with Server(buckets="shop.sales.orders", seed=tmp_path, **options) as server:
        assert server.connection_string.startswith("couchbases://")
        cluster = server.connect()
        orders = cluster.bucket("shop").scope("sales").collection("orders")
        orders.insert("shared", 1)
        server.set_baseline()
        for _ in range(2):
            with server.isolated():
                orders.insert("own", 1)
                assert (orders.get("shared").value, default(cluster).get("seeded").value) == (1, 7)
                server.fault("disconnect")
    assert not server.data.exists()
    server.stop()
    with pytest.raises(SetteeError, match="has been stopped"):
        server.now()


def test_a_failed_start_says_why(tmp_path, monkeypatch):
    (tmp_path / "broken.json").write_text("{")
    with pytest.raises(SetteeError, match="broken.json"):
        Server(seed=tmp_path)
    with pytest.raises(SetteeError, match="--frobnicate"):
        Server(args=["--frobnicate"])
    with pytest.raises(SetteeError, match="did not start"):
        Server(args=["--help"])
    monkeypatch.setenv("SETTEE_BINARY", str(tmp_path / "absent"))
    with pytest.raises(SetteeError, match="cannot run .*absent"):
        Server()
