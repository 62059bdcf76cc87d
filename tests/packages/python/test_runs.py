"""Whole test runs: their settings, their workers, and how their servers end."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from settee import Server, SetteeError

PYTEST = [sys.executable, "-m", "pytest", "--quiet"]
NOTE_THE_SERVER = """
import os, pathlib, pytest

@pytest.fixture(autouse=True)
def note(settee):
    pathlib.Path(f"{settee.pid}.new").write_text(str(settee.data))
    os.rename(f"{settee.pid}.new", f"{settee.pid}.server")
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def is_running(pid):
    """An orphan that has ended may never be reaped."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return state.stdout.strip()[:1] not in ("", "Z")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def have_gone(notes):
    return not any(is_running(note.stem) or Path(note.read_text()).exists() for note in notes)


def test_each_worker_has_a_server_with_the_settings_and_the_shared_set_up(tmp_path):
    test = """
import pytest

@pytest.fixture(scope="session", autouse=True)
def shared(settee_server):
    settee_server.run("put", "shop.sales.orders", "shared", "2")
    settee_server.set_baseline()

@pytest.mark.parametrize("_", range(6))
def test(settee, _):
    assert settee.certificate.exists()
    settee.run("put", "other._default._default", "own", "3", "--new")
    assert settee.run("keys", "shop.sales.orders").split() == ["seeded", "shared"]
"""
    settings = """
[tool.pytest.ini_options]
settee_buckets = ["shop.sales.orders", "other"]
settee_seed = "the seed"
settee_args = "--tls"
"""
    seed = "the seed/shop/sales/orders/seeded.json"
    write(tmp_path, {"pyproject.toml": settings, seed: "1", "a/conftest.py": NOTE_THE_SERVER, "a/test_a.py": test})
    subprocess.run([*PYTEST, "--numprocesses=2"], cwd=tmp_path / "a", check=True)
    notes = list(tmp_path.glob("a/*.server"))
    assert len(notes) == 2 and have_gone(notes)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_server_ends_with_a_run_that_is_cut_short(tmp_path, ending):
    write(tmp_path, {"conftest.py": NOTE_THE_SERVER, "test_a.py": "import time\ndef test(): time.sleep(300)"})
    # A script's background job starts with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    run = subprocess.Popen(PYTEST, cwd=tmp_path, start_new_session=True)
    signal.signal(signal.SIGINT, before)
    try:
        wait_until(lambda: list(tmp_path.glob("*.server")))
        notes = list(tmp_path.glob("*.server"))
        assert not have_gone(notes)
    finally:
        os.killpg(run.pid, ending)
        run.wait()
    wait_until(lambda: have_gone(notes))


def test_a_run_that_needs_no_server_starts_none(tmp_path):
    write(tmp_path, {"test_a.py": "def test(): pass"})
    subprocess.run(PYTEST, cwd=tmp_path, env={**os.environ, "SETTEE_BINARY": "absent"}, check=True)


def test_a_forked_process_neither_stops_the_server_nor_keeps_it():
    script = """
import os, sys, settee
server = settee.Server()
if os.fork() == 0:
    sys.exit(server.stop())
os.wait()
server.now()
reader, writer = os.pipe()
if os.fork() == 0:
    os.close(writer)
    sys.exit(len(os.read(reader, 1)))
server.stop()
assert server._process._child.returncode == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_killed_server_is_named_and_leaves_nothing():
    with Server() as server:
        os.kill(server.pid, signal.SIGKILL)
        wait_until(lambda: not is_running(server.pid))
        with pytest.raises(SetteeError, match="status -9|did not answer"):
            server.reset()
    assert not server.data.exists()


def test_variables_for_a_real_cluster_are_not_used(tmp_path, monkeypatch):
    with Server() as other:
        monkeypatch.setenv("CB_PASSWORD", "for-production")
        monkeypatch.setenv("SETTEE_PASSWORD_FILE", str(tmp_path / "absent"))
        for name in ["SETTEE_SERVER", "http_proxy"]:
            monkeypatch.setenv(name, f"http://127.0.0.1:{other.ports['mgmt']}")
        with Server() as server:
            server.advance(86_400)
            server.run("put", "_default", "k", input="1")
            assert server.connect().bucket("default").default_collection().get("k").value == 1
        assert other.run("keys", "_default") == ""


def test_a_file_is_ingested_and_the_sdk_reads_it(settee):
    assert json.loads(settee.run("ingest", Path(__file__).parent.parent / "readings.csv"))["readings"] == 36
    bucket = settee.connect().bucket("default").collection("readings").get("reading::SN-001::2026060108")
    assert [reading["temperature"] for reading in bucket.value["readings"]] == [18.15, 18.61, 19.02, 19.74]
    with pytest.raises(SetteeError, match="status 1.*SN-009"):
        settee.run("read", "SN-009")
