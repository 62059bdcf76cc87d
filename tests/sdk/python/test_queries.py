"""Queries, indexes, and transactions that run queries."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from couchbase import exceptions
from couchbase.mutation_state import MutationState
from couchbase.options import QueryOptions, TransactionOptions


def test_a_query_sees_the_last_write_whether_prepared_or_not(bucket, items):
    for adhoc in (True, False, False):
        written = items.upsert("k", {"n": 2**62 + 1})
        options = QueryOptions(adhoc=adhoc, named_parameters={"n": 2**62 + 1}, consistent_with=MutationState(written))
        rows = bucket.default_scope().query("SELECT META().cas FROM _default WHERE n = $n", options).execute()
        assert rows == [{"cas": written.cas}]


def test_many_rows_come_in_order_over_tls(connect, ready):
    secure = connect(address=ready["connection_string"], cert_path=ready["tls"]["certificate"])
    rows = secure.query("SELECT n, REPEAT('x', 100) AS filler FROM ARRAY_RANGE(0, 20000) n")
    assert [row["n"] for row in rows] == list(range(20000))


def test_errors_become_the_sdks_own(cluster, bucket, items):
    items.upsert("k", {})
    for statement, error in [
        ("SELEC 1", exceptions.ParsingFailedException),
        ("SELECT * FROM nowhere", exceptions.KeyspaceNotFoundException),
        (f"INSERT INTO `{bucket.name}` VALUES ('k', 1)", exceptions.DocumentExistsException),
    ]:
        with pytest.raises(error):
            cluster.query(statement).execute()


def test_indexes_are_created_listed_and_dropped(items):
    indexes = items.query_indexes()
    indexes.create_index("by_n", ["n"])
    with pytest.raises(exceptions.QueryIndexAlreadyExistsException):
        indexes.create_index("by_n", ["n"])
    assert [(index.name, index.state) for index in indexes.get_all_indexes()] == [("by_n", "online")]
    indexes.drop_index("by_n")
    assert not list(indexes.get_all_indexes())


def test_analytics_reads_a_collection(bucket, items):
    items.upsert("k", {"n": 3})
    result = bucket.default_scope().analytics_query("SELECT VALUE SUM(n) FROM _default")
    assert list(result.rows()) == [3]


def test_transfers_over_kv_and_by_query_keep_their_total(connect, bucket, items):
    accounts = [f"account{n}" for n in range(5)]
    for account in accounts:
        items.upsert(account, {"n": 100})

    def by_kv(attempt, account, amount):
        found = attempt.get(items, account)
        attempt.replace(found, {"n": found.content_as[dict]["n"] + amount})

    def by_query(attempt, account, amount):
        attempt.query(f"UPDATE `{bucket.name}` USE KEYS '{account}' SET n = n + {amount}")

    def teller(ways):
        transactions, draw, made = connect().transactions, random.Random(repr([way.__name__ for way in ways])), []
        for _ in range(15):
            amount = draw.randint(1, 9)
            moves = list(zip(sorted(draw.sample(accounts, 2)), (amount, -amount)))

            def transfer(attempt, moves=moves):
                for way, move in zip(ways, moves):
                    way(attempt, *move)

            transactions.run(transfer, TransactionOptions(timeout=timedelta(seconds=60)))
            made += moves
        return made

    mixes = [(first, second) for first in (by_kv, by_query) for second in (by_kv, by_query)]
    with ThreadPoolExecutor(len(mixes)) as pool:
        moves = [move for made in pool.map(teller, mixes) for move in made]
    expected = [100 + sum(amount for moved, amount in moves if moved == account) for account in accounts]
    assert [items.get(account).content_as[dict]["n"] for account in accounts] == expected
    assert sum(expected) == 500
