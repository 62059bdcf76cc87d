"""A SeaweedFS server on loopback, and clients that are each told its endpoint and keys."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest
import seaweed
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import fs
from seaweed import BUCKET


class S3(seaweed.Server):
    def url(self, name):
        return f"s3://{BUCKET}/{name}"

    def download(self, name, folder):
        files = self.files()
        for file in files.get_file_info(fs.FileSelector(f"{BUCKET}/{name}", recursive=True)):
            if file.is_file:
                path = folder / file.path.removeprefix(f"{BUCKET}/{name}/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(files.open_input_stream(file.path).read())

    def duckdb(self):
        """It reaches S3 through Arrow's client, since it would have to download its own."""
        connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
        connection.register_filesystem(ArrowFSWrapper(self.files()))
        connection.execute("SET TimeZone = 'UTC'; SET enable_external_file_cache = false")
        # Reads in the background get wrong bytes from a Python file, which has one position for all of them.
        connection.execute("SET async_threads = 0")
        return connection


@pytest.fixture(scope="session", autouse=True)
def no_outside_settings():
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "CB_")) or name.lower().endswith("_proxy")
    ]:
        del os.environ[name]
    for name in ["SETTEE_DATA", "SETTEE_SERVER", "SETTEE_PASSWORD_FILE"]:
        os.environ.pop(name, None)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def s3(tmp_path_factory, no_outside_settings):
    with seaweed.serve(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield S3(**vars(server))


@dataclass
class Settee:
    """The command, on one store."""

    data: Path
    env: dict

    def command(self, *words):
        return [os.environ["SETTEE"], "--data", str(self.data), *map(str, words)]

    def run(self, *words, input=None, env=None, status=0):
        env = os.environ | self.env | (env or {})
        done = subprocess.run(
            self.command(*words), input=input, env=env, capture_output=True, encoding="utf-8", check=False
        )
        assert done.returncode == status, done.stderr
        return done

    def rows(self, *words, **options):
        return [json.loads(line) for line in self.run(*words, **options).stdout.split("\n") if line]

    def query(self, statement):
        return self.rows("query", statement)

    def another(self, name):
        return Settee(self.data.with_name(name), self.env)


@pytest.fixture
def settee(tmp_path, s3):
    return Settee(tmp_path / "store", s3.env)
