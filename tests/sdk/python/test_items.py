"""Items, sub-document operations, scans and transactions."""

from datetime import timedelta

import couchbase.subdocument as sd
import pytest
from couchbase import exceptions
from couchbase.durability import DurabilityLevel, ServerDurability
from couchbase.kv_range_scan import PrefixScan, SamplingScan
from couchbase.options import DeltaValue, SignedInt64


def test_a_write_checks_its_cas(items):
    first = items.insert("k", {"n": 1})
    with pytest.raises(exceptions.DocumentExistsException):
        items.insert("k", {})
    items.replace("k", {"n": 2}, cas=first.cas, durability=ServerDurability(DurabilityLevel.MAJORITY))
    with pytest.raises(exceptions.CasMismatchException):
        items.remove("k", cas=first.cas)
    assert items.get("k").content_as[dict] == {"n": 2}
    items.remove("k")
    assert not items.exists("k").exists


def test_expiry_is_kept_only_when_asked(items):
    items.upsert("k", {}, expiry=timedelta(hours=1))
    items.upsert("k", {"a": 1}, preserve_expiry=True)
    assert items.get("k", with_expiry=True).expiry_time is not None
    items.upsert("k", {"a": 2})
    assert items.get("k", with_expiry=True).expiry_time is None


def test_a_counter_starts_at_its_initial_value(items):
    counts = [items.binary().increment("n", initial=SignedInt64(5), delta=DeltaValue(2)) for _ in range(2)]
    assert [count.content for count in counts] == [5, 7]


def test_paths_change_together_or_not_at_all(items):
    items.upsert("k", {"readings": [1]})
    items.mutate_in("k", [sd.array_append("readings", 2), sd.upsert("by", "me", xattr=True)])
    with pytest.raises(exceptions.PathNotFoundException):
        items.mutate_in("k", [sd.array_append("readings", 3), sd.remove("missing")])
    found = items.lookup_in("k", [sd.get("by", xattr=True), sd.get("readings")])
    assert (found.content_as[str](0), found.content_as[list](1)) == ("me", [1, 2])


def test_scans(items):
    items.upsert_multi({f"{kind}::{n:03}": {"n": n} for kind in "ab" for n in range(120)})
    assert sorted(row.content_as[dict]["n"] for row in items.scan(PrefixScan("a::"))) == list(range(120))
    assert len({row.id for row in items.scan(SamplingScan(10), ids_only=True)}) == 10


def test_a_transaction_commits_or_rolls_back(connect, items):
    transactions = connect().transactions
    items.upsert("from", {"n": 10})
    # An insert over a tombstone takes another way than that of a new key.
    items.upsert("to", {})
    items.remove("to")

    def move(attempt, key):
        source = attempt.get(items, "from")
        attempt.replace(source, {"n": source.content_as[dict]["n"] - 1})
        attempt.insert(items, key, {"n": 1})

    def move_and_fail(attempt):
        move(attempt, "never")
        raise RuntimeError("changed my mind")

    transactions.run(lambda attempt: move(attempt, "to"))
    with pytest.raises(exceptions.TransactionFailed):
        transactions.run(move_and_fail)
    assert [items.get(key).content_as[dict]["n"] for key in ("from", "to")] == [9, 1]
    assert not items.exists("never").exists
