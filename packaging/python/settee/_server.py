"""A server with a temporary store."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ._command import SetteeError, binary, environment
from ._controls import Controls
from ._process import Process

if TYPE_CHECKING:
    from couchbase.cluster import Cluster

_BASELINE = "settee.baseline"
_SERVICES = ["kv", "mgmt", "query", "analytics", "mqtt"]


def _listed(words: str | Sequence[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(words)


class Server(Controls):
    """Starts `settee serve --temp` on free loopback ports, and returns when it is ready.

    `buckets` are `BUCKET` or `BUCKET.SCOPE.COLLECTION`, to create beside `default`. `seed` is a folder of
    documents to load, and `args` are more options of `settee serve`. The server ends at `stop`, at the end
    of a `with` statement, or with this process.
    """

    connection_string: str
    """What an SDK connects to, as `username` with `password`."""
    username: str
    password: str
    ports: dict[str, int]
    """The ports without TLS, by service: `kv`, `mgmt`, `query`, `analytics`, and `mqtt` if it is on."""
    certificate: Path | None
    """With `--tls`, the file that clients verify the server with."""
    data: Path
    """The store's folder."""
    pid: int

    def __init__(
        self,
        *,
        buckets: str | Sequence[str] = (),
        seed: str | os.PathLike[str] | None = None,
        username: str = "Administrator",
        password: str = "password",
        args: Sequence[str] = (),
    ) -> None:
        options = [f"--bucket={name}" for name in _listed(buckets)]
        if seed is not None:
            options.append(f"--seed={os.fspath(seed)}")
        self._binary = binary()
        login = {"CB_USERNAME": username, "CB_PASSWORD": password}
        super().__init__(Process(self._binary, [*options, *_listed(args)], login), username, password)
        ready = self._process.ready
        self.connection_string = ready["connection_string"]
        self.username = username
        self.password = password
        self.ports = {service: ready[service] for service in _SERVICES if ready.get(service)}
        self.certificate = Path(ready["tls"]["certificate"]) if ready.get("tls") else None
        self.data = Path(ready["data"])
        self.pid = self._process.pid
        self._clusters: list[Cluster] = []
        self._has_baseline = False

    def connect(self, **options: Any) -> "Cluster":
        """A new connection of the official SDK, with these `ClusterOptions`. It is closed for you."""
        try:
            from couchbase.auth import PasswordAuthenticator
            from couchbase.cluster import Cluster
            from couchbase.options import ClusterOptions
        except ModuleNotFoundError as error:
            raise SetteeError("connect() needs Couchbase's SDK: pip install couchbase") from error
        self._process.check()
        certificate = str(self.certificate) if self.certificate else None
        login = PasswordAuthenticator(self.username, self.password, cert_path=certificate)
        self._clusters.append(Cluster(self.connection_string, ClusterOptions(login, **options)))
        return self._clusters[-1]

    def _disconnect(self, kept: int) -> None:
        while len(self._clusters) > kept:
            self._clusters.pop().close()

    def run(self, *words: str | os.PathLike[str], input: str | bytes = b"") -> str:
        """Runs a `settee` command, such as `ingest`, on the store, and gives its output. Not on Windows."""
        self._process.check()
        ran = subprocess.run(
            [self._binary, "--data", self.data, *words],
            input=input.encode() if isinstance(input, str) else input,
            env=environment(),
            capture_output=True,
            check=False,
        )
        if ran.returncode != 0:
            messages = ran.stderr.decode(errors="replace").strip()
            raise SetteeError(f"settee ended with status {ran.returncode}. {messages}")
        return ran.stdout.decode(errors="surrogateescape")

    def set_baseline(self) -> None:
        """Makes the present state the one that `reset` goes back to: call it after set-up that tests share."""
        self.checkpoint(_BASELINE)
        self._has_baseline = True

    def reset(self) -> None:
        """Takes the store and its clock back to the baseline, or to the start. Clears the faults and the profile."""
        if self._has_baseline:
            # A request that a fault holds up is refused after a restore, so the faults go second.
            self.restore(_BASELINE)
            self.clear_faults()
        else:
            self._call("POST", "reset")
        self.profile(reset=True)

    def checkpoints(self) -> list[str]:
        """The checkpoints' names."""
        return [name for name in super().checkpoints() if name != _BASELINE]

    @contextmanager
    def isolated(self) -> Iterator[Self]:
        """Resets before and after a block, and drops the connections and checkpoints that it adds."""
        self.reset()
        connections, checkpoints = len(self._clusters), set(self.checkpoints())
        try:
            yield self
        finally:
            self._disconnect(kept=connections)
            self.reset()
            for name in set(self.checkpoints()) - checkpoints:
                self.delete_checkpoint(name)

    def stop(self) -> None:
        """Ends the server and removes its store. It may be called again."""
        try:
            self._disconnect(kept=0)
        finally:
            self._process.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
