"""InfluxDB's own clients, of both versions."""

import subprocess

import influxdb
import influxdb_client
import pytest
from conftest import ENV, PATIENCE
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

TIME = "2026-12-01T08:00:00Z"
TAGS = {"host": "roof 1", "site": "a,b=c"}
FIELDS = {"t": 21.5, "n": 3, "ok": True, "note": 'say "hi" \\ there'}
STORED = {"ts": TIME, "_measurement": "air quality", **TAGS, **FIELDS}
POINT = {"measurement": "air quality", "tags": TAGS, "fields": FIELDS, "time": TIME}


def read(settee, device):
    return [{key: row[key] for key in STORED} for row in settee.rows("read", device)]


@pytest.mark.parametrize("gzip", [False, True])
def test_the_python_client_of_version_1(settee, gzip):
    port = settee.start()["mgmt"]
    client = influxdb.InfluxDBClient("127.0.0.1", port, "Administrator", "password", "sensors", gzip=gzip)
    assert client.ping()
    client.create_database("sensors")
    for precision in [None, "s", "ms", "u"]:
        assert client.write_points([POINT], time_precision=precision)
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="partial write"):
        client.write_points(["air,host=b v=1", "air v="], protocol="line")
    client.switch_user("Administrator", "wrong")
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="401"):
        client.write_points([POINT])
    settee.kill()
    assert read(settee, "roof 1") == [STORED]
    assert [row["v"] for row in settee.rows("read", "b")] == [1]


@pytest.mark.parametrize("gzip", [False, True])
def test_the_python_client_of_version_2(settee, gzip):
    settee.start()
    with influxdb_client.InfluxDBClient(settee.url, "Administrator:password", org="any", enable_gzip=gzip) as client:
        assert client.ping()
        for precision in ["ns", "s", "ms", "us"]:
            client.write_api(SYNCHRONOUS).write("sensors", record=POINT, write_precision=precision)
        with client.write_api() as batching:
            batching.write("sensors", record=[f"air,host=b v={n}i {1796112000 + n}000000000" for n in range(2500)])
    wrong = influxdb_client.InfluxDBClient(settee.url, "wrong", org="any")
    with wrong, pytest.raises(ApiException, match="USER:PASSWORD"):
        wrong.write_api(SYNCHRONOUS).write("sensors", record=POINT)
    settee.kill()
    assert read(settee, "roof 1") == [STORED]
    assert [row["v"] for row in settee.rows("read", "b")] == list(range(2500))


def test_the_influx_program(settee, tmp_path):
    port = settee.start()["mgmt"]
    influx = f"influx -host 127.0.0.1 -port {port} -username Administrator -password password -precision s".split()
    export = tmp_path / "export.txt"
    export.write_text("# DDL\nCREATE DATABASE sensors\n# DML\n# CONTEXT-DATABASE: sensors\nair,host=a v=2 1796112001\n")
    for arguments in [["-database", "sensors", "-execute", "INSERT air,host=a v=1 1796112000"], ["-import", "-path", export]]:
        subprocess.run([*influx, *arguments], check=True, env=ENV | {"HOME": str(tmp_path)}, timeout=PATIENCE)
    assert [(row["ts"], row["v"]) for row in settee.rows("read", "a")] == [(TIME, 1), ("2026-12-01T08:00:01Z", 2)]
