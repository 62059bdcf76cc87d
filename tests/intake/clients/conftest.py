"""A served store and a mosquitto broker, each on loopback and in a folder of the test's own."""

import base64
import json
import os
import socket
import subprocess
import time
import urllib.request

import pytest

PATIENCE = 120
ENV = {k: v for k, v in os.environ.items() if not k.startswith(("CB_", "SETTEE_", "MQTT_", "INFLUX"))}


def eventually(is_so):
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < deadline, "it never came to be"
        time.sleep(0.05)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def publish(port, *arguments, lines=None, login=("Administrator", "password"), check=True):
    command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(port), *arguments]
    command += ["-u", login[0], "-P", login[1]] if login else []
    command += ["-l"] if lines else []
    text = "".join(line + "\n" for line in lines or [])
    return subprocess.run(command, input=text, text=True, capture_output=True, check=check, timeout=PATIENCE)


class Settee:
    def __init__(self, folder):
        self.command = [os.environ["SETTEE"], "--data", str(folder), "--json"]
        self.process = None

    def start(self, *options, **env):
        command = [*self.command, "serve", "--port", "0", *map(str, options)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, env=ENV | env)
        self.ready = json.loads(self.process.stdout.readline())
        self.url = f"http://127.0.0.1:{self.ready['mgmt']}"
        return self.ready

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def run(self, *arguments):
        command = [*self.command, *arguments]
        return subprocess.run(command, text=True, capture_output=True, check=False, env=ENV, timeout=PATIENCE)

    def rows(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def counts(self):
        login = "Basic " + base64.b64encode(b"Administrator:password").decode()
        request = urllib.request.Request(self.url + "/settee/ingest", headers={"Authorization": login})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)


class Mosquitto:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None

    def start(self, *settings):
        usual = [f"listener {self.port} 127.0.0.1", "user root", "persistence true", "max_queued_messages 0"]
        (self.folder / "mosquitto.conf").write_text("\n".join([*usual, *settings, ""]))
        self.process = subprocess.Popen(["mosquitto", "-c", "mosquitto.conf"], cwd=self.folder)
        eventually(self.listens)

    def listens(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()


@pytest.fixture
def settee(tmp_path):
    served = Settee(tmp_path / "store")
    yield served
    served.kill()


@pytest.fixture
def mosquitto(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()
