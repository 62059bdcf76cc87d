"""What the Dockerfile runs, without an engine. It takes Couchbase's ports, so give it a network of its own."""

import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest
from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.options import ClusterOptions

ROOT = Path(__file__).parent.parent.parent


def instruction(name):
    (arguments,) = re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    return arguments


ENTRYPOINT = json.loads(instruction("ENTRYPOINT"))
COMMAND = ENTRYPOINT + json.loads(instruction("CMD"))
HEALTH_CHECK = json.loads(instruction("HEALTHCHECK CMD"))


@pytest.fixture
def env(tmp_path):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))] == []
    (tmp_path / "lost+found").mkdir()
    variables = instruction("ENV").replace(instruction("VOLUME"), str(tmp_path))
    return {"PATH": os.environ["PATH"], **dict(word.split("=") for word in variables.split())}


@pytest.mark.parametrize("password", [{}, {"CB_PASSWORD": "password"}, {"CB_PASSWORD": ""}])
def test_it_does_not_start_without_a_password_of_the_users_own(env, password):
    ran = subprocess.run(COMMAND, env=env | password, capture_output=True, text=True, timeout=120, check=False)
    assert ran.returncode == 2 and "password" in ran.stderr


def test_it_serves_the_exposed_ports_and_keeps_its_store_in_the_volume(env):
    def is_healthy():
        return subprocess.run(HEALTH_CHECK, check=False).returncode == 0

    assert not is_healthy()
    env["CB_PASSWORD"] = "a-long-secret"
    with subprocess.Popen(COMMAND, env=env, stdin=subprocess.DEVNULL) as server:
        try:
            while not is_healthy():
                assert server.poll() is None
                time.sleep(0.1)
            # Unlike 127.0.0.1, this reaches only a server that listens on every address.
            for port in instruction("EXPOSE").split():
                socket.create_connection(("127.0.0.2", int(port))).close()
            file = (ROOT / "examples/readings.csv").read_bytes()
            subprocess.run([*ENTRYPOINT, "ingest"], env=env, input=file, check=True)
            login = PasswordAuthenticator("Administrator", env["CB_PASSWORD"])
            cluster = Cluster("couchbase://127.0.0.2", ClusterOptions(login))
            assert list(cluster.query("SELECT RAW COUNT(*) FROM default._default.readings")) == [9]
            cluster.close()
        finally:
            server.terminate()
    assert server.returncode == 0
    assert len(subprocess.check_output([*ENTRYPOINT, "read"], env=env).splitlines()) == 36
