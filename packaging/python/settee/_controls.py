"""The server's test controls: its clock, checkpoints, faults and profile."""

import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta
from http.client import HTTPConnection, HTTPException
from typing import Any, Literal, Self, TypedDict
from urllib.parse import quote, urlencode

from ._command import SetteeError
from ._process import Process

FaultKind = Literal["temporary_failure", "latency", "disconnect", "cas_conflict", "lost_ack"]

_CALL_SECONDS = 60


class Pattern(TypedDict):
    """What the writes to keys of one pattern have cost."""

    collection: str
    pattern: str
    mutations: int
    changed_bytes: int
    item_bytes: int
    amplification: float | None
    largest_item_bytes: int
    growth_bytes_per_day: float | None
    days_until_limit: float | None
    cas_conflicts: int
    rejected: int
    sampled: bool


def _seconds(duration: timedelta | float) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


class Controls:
    """Calls to `/settee/` on the management port."""

    def __init__(self, process: Process, username: str, password: str) -> None:
        self._process = process
        self._login = "Basic " + b64encode(f"{username}:{password}".encode()).decode()

    def _call(self, method: str, path: str, **fields: object) -> Any:
        self._process.check()
        query = urlencode({name: value for name, value in fields.items() if value is not None})
        # Unlike urllib, this takes no proxy from the environment.
        connection = HTTPConnection("127.0.0.1", self._process.ready["mgmt"], timeout=_CALL_SECONDS)
        try:
            with closing(connection):
                connection.request(method, f"/settee/{path}?{query}", headers={"Authorization": self._login})
                reply = connection.getresponse()
                body = reply.read()
        except (OSError, HTTPException) as error:
            self._process.check()
            raise SetteeError(f"the server did not answer: {error}") from error
        if reply.status != 200:
            reasons = json.loads(body)["errors"].values() if body.startswith(b"{") else [reply.reason]
            raise SetteeError("; ".join(reasons))
        return json.loads(body)

    def now(self) -> datetime:
        """The store's time, in UTC."""
        return datetime.fromisoformat(self._call("GET", "clock")["now"])

    def advance(self, by: timedelta | float) -> datetime:
        """Moves the store's clock on, and gives its new time. A number is seconds."""
        return datetime.fromisoformat(self._call("POST", "clock", advance=_seconds(by))["now"])

    def checkpoint(self, name: str = "default") -> None:
        """Keeps the whole store's state under this name."""
        self._call("POST", "checkpoint", name=name)

    def restore(self, name: str = "default") -> None:
        """Goes back to a checkpoint. Faults stay."""
        self._call("POST", "restore", name=name)

    def checkpoints(self) -> list[str]:
        """The checkpoints' names."""
        return list(self._call("GET", "checkpoints"))

    def delete_checkpoint(self, name: str) -> None:
        """Forgets a checkpoint."""
        self._call("DELETE", f"checkpoints/{quote(name, safe='')}")

    def fault(
        self,
        kind: FaultKind,
        *,
        op: str | Sequence[str] = (),
        prefix: str | None = None,
        collection: str | None = None,
        count: int | None = None,
        delay: timedelta | float | None = None,
    ) -> "Fault":
        """Makes key-value requests fail: all, or `count` of those that `op`, `prefix` and `collection` fit.

        `latency` needs a `delay`, of which a number is seconds.
        """
        added = self._call(
            "POST",
            "faults",
            kind=kind,
            op=op if isinstance(op, str) else ",".join(op) or None,
            prefix=prefix,
            collection=collection,
            count=count,
            delay_ms=None if delay is None else round(_seconds(delay) * 1000),
        )
        return Fault(self, added["id"])

    def clear_faults(self) -> None:
        """Ends every fault."""
        self._call("DELETE", "faults")

    def profile(self, *, reset: bool = False) -> list[Pattern]:
        """What the writes have cost, by key pattern, the dearest first. `reset` then starts the count afresh."""
        return list(self._call("DELETE" if reset else "GET", "profile"))


class Fault:
    """A fault that has been added. In a `with` statement, it lasts for the block."""

    def __init__(self, controls: Controls, number: int) -> None:
        self._controls = controls
        self._number = number
        self._final_hits: int | None = None

    def _live_hits(self) -> int | None:
        faults = self._controls._call("GET", "faults")
        return next((fault["hits"] for fault in faults if fault["id"] == self._number), None)

    @property
    def hits(self) -> int:
        """How many requests it has met, counting an SDK's retries."""
        hits = self._live_hits() if self._final_hits is None else self._final_hits
        if hits is None:
            raise SetteeError("the fault's hits were lost when all faults were cleared")
        return hits

    def clear(self) -> None:
        """Ends the fault, if it has not been cleared already."""
        if self._live_hits() is not None:
            self._final_hits = self._controls._call("DELETE", f"faults/{self._number}")["hits"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()
