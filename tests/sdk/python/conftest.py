"""Connections to the server that `tests/sdk/run` has started."""

import json
import os
import uuid

import pytest
from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.management.buckets import CreateBucketSettings
from couchbase.options import ClusterOptions


@pytest.fixture(scope="session")
def ready():
    return json.loads(os.environ["SETTEE_READY"])


@pytest.fixture(scope="session")
def connect(ready):
    clusters = []

    def connect(user="Administrator", password="password", address=None, cert_path=None):
        login = PasswordAuthenticator(user, password, cert_path=cert_path)
        clusters.append(Cluster(address or f"couchbase://127.0.0.1:{ready['kv']}", ClusterOptions(login)))
        return clusters[-1]

    yield connect
    for cluster in clusters:
        cluster.close()


@pytest.fixture(scope="session")
def cluster(connect):
    return connect()


@pytest.fixture
def bucket(cluster):
    name = uuid.uuid4().hex
    cluster.buckets().create_bucket(CreateBucketSettings(name=name, ram_quota_mb=100, flush_enabled=True))
    yield cluster.bucket(name)
    cluster.buckets().drop_bucket(name)


@pytest.fixture
def items(bucket):
    return bucket.default_collection()
