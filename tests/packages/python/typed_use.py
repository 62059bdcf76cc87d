"""For mypy: the installed package has types, and they catch a mistake."""

from datetime import datetime
from typing import assert_type

from couchbase.cluster import Cluster
from settee import Server

with Server(buckets=["shop"]) as server:
    assert_type(server.connect(), Cluster)
    assert_type(server.advance(60), datetime)
    assert_type(server.profile()[0]["amplification"], float | None)
    server.fault("flood")  # type: ignore[arg-type]
