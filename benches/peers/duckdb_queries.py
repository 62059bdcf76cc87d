"""Run and time queries on a DuckDB database file, with two threads.

    duckdb_queries.py DATABASE

Each line of input is a JSON request, and is answered by one line of JSON:

    {"run": SQL}             runs statements
    {"rows": SQL}            gives a query's column names and rows
    {"choose": [SQL, ...]}   finds the quickest of these queries and of the ways to run it, and says which that is
    {"time": SECONDS}        repeats the chosen one for that long, and gives each run's seconds
"""

import datetime
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import duckdb

Connection = duckdb.DuckDBPyConnection

FETCHES: dict[str, Callable[[Connection, str], object]] = {
    "Arrow": lambda connection, sql: connection.sql(sql).to_arrow_table(),
    "tuples": lambda connection, sql: connection.execute(sql).fetchall(),
}
TRIAL_SECONDS = 0.05


@dataclass
class Way:
    position: int
    sql: str
    is_prepared: bool
    fetch: str

    def times(self, connection: Connection, seconds: float) -> list[float]:
        """Every run builds all its rows, which are freed outside the timing."""
        sql, fetch = f"EXECUTE query{self.position}" if self.is_prepared else self.sql, FETCHES[self.fetch]
        times: list[float] = []
        while sum(times) <= seconds:
            start = time.perf_counter()
            rows = fetch(connection, sql)
            times.append(time.perf_counter() - start)
            del rows
        return times


def choose(connection: Connection, queries: list[str]) -> Way:
    for position, sql in enumerate(queries):
        connection.execute(f"PREPARE query{position} AS {sql}")
        FETCHES["Arrow"](connection, sql)
    choices = itertools.product(enumerate(queries), [False, True], FETCHES)
    ways = [Way(position, sql, is_prepared, fetch) for (position, sql), is_prepared, fetch in choices]
    return min(ways, key=lambda way: statistics.median(way.times(connection, TRIAL_SECONDS)))


def spelled(moment: datetime.datetime) -> str:
    return moment.isoformat() + "Z"


def serve(connection: Connection) -> None:
    chosen = Way(0, "", False, "")
    for line in sys.stdin:
        [(command, argument)] = json.loads(line).items()
        answer: object = duckdb.__version__
        if command == "run":
            connection.execute(argument)
        elif command == "rows":
            result = connection.execute(argument)
            answer = {"names": [column[0] for column in result.description], "rows": result.fetchall()}
        elif command == "choose":
            chosen = choose(connection, argument)
            answer = vars(chosen)
        else:
            answer = chosen.times(connection, argument)
        print(json.dumps(answer, default=spelled), flush=True)


if __name__ == "__main__":
    with duckdb.connect(sys.argv[1], config={"threads": 2}) as database:
        database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        serve(database)
