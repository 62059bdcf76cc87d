"""Prints the seconds from connecting to the KV port that is named to the end of a first upsert."""

import sys
import time

from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.options import ClusterOptions

options = ClusterOptions(PasswordAuthenticator("Administrator", "password"))
start = time.perf_counter()
cluster = Cluster(f"couchbase://127.0.0.1:{sys.argv[1]}", options)
cluster.bucket("default").default_collection().upsert("first", {"n": 1})
print(time.perf_counter() - start)
