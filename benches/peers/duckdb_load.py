"""Time DuckDB's load of JSON Lines into a table in a database file, and its Parquet of that. Results are JSON.

    duckdb_load.py describe FILE
    duckdb_load.py load FILE DATABASE COLUMNS
    duckdb_load.py export DATABASE FILE ORDER VERSION
"""

import json
import os
import sys
import time
from collections.abc import Callable

import duckdb


def describe(file: str) -> dict[str, object]:
    """Infer the columns from every line, so that a load neither guesses nor meets a surprise."""
    query = "DESCRIBE FROM read_json(?, format = 'newline_delimited', sample_size = -1)"
    rows = duckdb.connect().execute(query, [file]).fetchall()
    return {"version": duckdb.__version__, "columns": json.dumps({row[0]: row[1] for row in rows})}


def load(file: str, database: str, columns: str) -> dict[str, object]:
    with duckdb.connect(database, config={"preserve_insertion_order": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        fields = ", ".join(f"{quoted(name)}: {quoted(kind)}" for name, kind in json.loads(columns).items())
        source = f"read_json({quoted(file)}, format = 'newline_delimited', columns = {{{fields}}})"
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


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    commands: dict[str, Callable[..., object]] = {"describe": describe, "load": load, "export": export}
    print(json.dumps(commands[command](*arguments)))
