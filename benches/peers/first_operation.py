"""For each KV port that is named, prints the seconds from connecting to the end of a first upsert."""

import sys
import time

from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.options import ClusterOptions

seconds = []
for port in sys.argv[1:]:
    options = ClusterOptions(PasswordAuthenticator("Administrator", "password"))
    start = time.perf_counter()
    cluster = Cluster(f"couchbase://127.0.0.1:{port}", options)
    cluster.bucket("default").default_collection().upsert("first", {"n": 1})
    seconds.append(time.perf_counter() - start)
    cluster.close()
print(seconds)
