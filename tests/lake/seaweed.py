"""An S3 server on loopback, with new keys and one bucket.

`seaweed.py WEED FOLDER` prints the server's AWS_* variables as JSON, and runs until its input ends.
"""

import contextlib
import json
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

BUCKET = "lake"
REGION = "us-east-1"


@dataclass
class Server:
    port: int
    key: str
    secret: str

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def env(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
        }

    def files(self):
        return fs.S3FileSystem(
            endpoint_override=self.endpoint,
            region=REGION,
            access_key=self.key,
            secret_key=self.secret,
            allow_bucket_creation=True,
            request_timeout=300,
            connect_timeout=300,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def serve(folder, weed="weed"):
    names = [f"-{part}.port{grpc}" for part in ["s3", "master", "volume", "filer"] for grpc in ["", ".grpc"]]
    ports = free_ports(len(names))
    server = Server(ports[0], "tester", uuid.uuid4().hex)
    keys = [{"accessKey": server.key, "secretKey": server.secret}]
    user = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256"]
    command += ["-volume.max=32", "-volume.minFreeSpace=0"]
    command += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"]
    command += [f"-s3.localSocket={folder}/s3.sock", f"-filer.localSocket={folder}/filer.sock"]
    command += [f"{name}={port}" for name, port in zip(names, ports)]
    log = folder / "log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as run:
        try:
            wait_until_writable(server, run, log)
            yield server
        finally:
            run.kill()


def wait_until_writable(server, run, log):
    deadline = time.monotonic() + 300
    while True:
        try:
            files = server.files()
            files.create_dir(BUCKET)
            with files.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(b"ready")
            return
        except OSError:
            assert run.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.25)


if __name__ == "__main__":
    with serve(Path(sys.argv[2]), sys.argv[1]) as started:
        print(json.dumps(started.env), flush=True)
        sys.stdin.read()
