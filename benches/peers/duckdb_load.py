"""Time DuckDB's load of CSV or JSON Lines into a table in a database file, and uses of that. Results are JSON.

    duckdb_load.py describe FILE
    duckdb_load.py load FILE DATABASE COLUMNS
    duckdb_load.py export DATABASE FILE ORDER VERSION
    duckdb_load.py sum DATABASE
    duckdb_load.py print DATABASE FILE
"""

import json
import os
import sys
import time
from collections.abc import Callable

import duckdb


def describe(file: str) -> dict[str, object]:
    """Infer the columns from every line, so that a load neither guesses nor meets a surprise."""
    rows = duckdb.connect().execute(f"DESCRIBE FROM {reader(file, 'sample_size = -1')}").fetchall()
    return {"version": duckdb.__version__, "columns": json.dumps({row[0]: row[1] for row in rows})}


def load(file: str, database: str, columns: str) -> dict[str, object]:
    with duckdb.connect(database, config={"preserve_insertion_order": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        fields = ", ".join(f"{quoted(name)}: {quoted(kind)}" for name, kind in json.loads(columns).items())
        source = reader(file, f"auto_detect = false, columns = {{{fields}}}")
        start = time.perf_counter()
        [(readings,)] = connection.execute(f"CREATE TABLE readings AS FROM {source}").fetchall()
        connection.execute("CHECKPOINT")
        return {"seconds": time.perf_counter() - start, "readings": readings}


def export(database: str, file: str, order: str, version: str) -> dict[str, object]:
    """Write the table as zstd Parquet: by `device` and time, or in `any` order."""
    with duckdb.connect(database, config={"preserve_insertion_order": order != "any"}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SELECT max(COLUMNS(*)) FROM readings").fetchall()
        rows = "FROM readings" if order == "any" else "FROM readings ORDER BY COLUMNS('^(serial|deviceId)$'), ts"
        options = f"FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION {version}"
        start = time.perf_counter()
        [(readings,)] = connection.execute(f"COPY ({rows}) TO {quoted(file)} ({options})").fetchall()
        with open(file, "rb") as written:
            os.fsync(written.fileno())
        return {"seconds": time.perf_counter() - start, "readings": readings}


def total(database: str) -> dict[str, object]:
    """The timing includes opening the database."""
    start = time.perf_counter()
    with duckdb.connect(database, read_only=True) as connection:
        [(value,)] = connection.execute("SELECT sum(temperature) FROM readings").fetchall()
        return {"seconds": time.perf_counter() - start, "sum": value}


def print_lines(database: str, file: str) -> dict[str, object]:
    """Write the table as JSON Lines, by device and time. The timing includes opening the database."""
    start = time.perf_counter()
    with duckdb.connect(database, read_only=True) as connection:
        connection.execute("SET enable_progress_bar = false")
        query = f"COPY (FROM readings ORDER BY serial, ts) TO {quoted(file)} (FORMAT json)"
        [(readings,)] = connection.execute(query).fetchall()
        return {"seconds": time.perf_counter() - start, "readings": readings}


def reader(file: str, options: str) -> str:
    if file.endswith(".csv"):
        return f"read_csv({quoted(file)}, header = true, {options})"
    return f"read_json({quoted(file)}, format = 'newline_delimited', {options})"


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    commands: dict[str, Callable[..., object]] = {
        "describe": describe,
        "load": load,
        "export": export,
        "sum": total,
        "print": print_lines,
    }
    print(json.dumps(commands[command](*arguments)))
