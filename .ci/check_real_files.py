"""Check the settee binary against third-party files, which are kept outside the repository.

    check_real_files.py SETTEE FOLDER

FOLDER holds samples/ (sensor files, and their figures in expected.json) and json-cases.jsonl
(texts that are or are not JSON, one {"name", "base64", "valid"} a line).
"""

import argparse
import base64
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# What is compared, what was found, and what was expected.
Comparison = tuple[str, object, object]

# No date in this file shows that it is yy.mm.dd. All the others must need no option.
OPTIONS = {"hobo-logger.csv": ["--time-format", "ymd"]}


@dataclass
class Store:
    program: Path
    folder: Path

    def run(self, *words: str, stdin: bytes = b"") -> list[Json]:
        """Run a command that must succeed, and return its rows with their numbers exact."""
        command = [str(self.program), "--data", str(self.folder), "--json", *words]
        done = subprocess.run(command, input=stdin, capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} ended with {done.returncode}:\n{done.stderr.decode()}")
        return [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]


def count_and_sum(readings: Iterable[Json], field: str) -> tuple[int, float]:
    """The sum is exact until it is rounded once, as the expected one was."""
    numbers = [row[field] for row in readings if type(row.get(field)) in (int, Decimal)]
    return len(numbers), float(sum(numbers))


def check_sample(store: Store, file: Path, expected: Json) -> Iterator[Comparison]:
    ingest = ["ingest", str(file), *OPTIONS.get(file.name, [])]
    [summary] = store.run(*ingest)
    yield "rows", summary["readings"] + summary["duplicates"], expected["readings"]
    yield "first", summary["first"], expected["first_utc"]
    yield "last", summary["last"], expected["last_utc"]
    yield "devices", summary["devices"], expected["devices"] or 1

    readings = store.run("read")
    field = expected["numeric_field"]
    times = {(row.get(expected["device_field"]), row["ts"]) for row in readings}
    yield "readings read back", len(readings), summary["readings"]
    yield "distinct times", len(times), expected["distinct_device_times"]
    yield "sum", count_and_sum(readings, field), (expected["numeric_count"], expected["sum"])
    for name, part in expected.get("by_field", {}).items():
        rows = (row for row in readings if row["_field"] == name)
        yield f"sum of {name}", count_and_sum(rows, field), (part["count"], part["sum"])

    [again] = store.run(*ingest)
    yield "second import", (again["readings"], again["duplicates"]), (0, expected["readings"])
    yield "unchanged by the second import", store.run("read") == readings, True
    store.run("compact")
    yield "unchanged by compaction", store.run("read") == readings, True

    if "missing_marker" in expected:
        scope = ["--scope", "default.measured"]
        store.run(*scope, *ingest, "--missing", f"{expected['missing_marker']:g}")
        measured = expected["numeric_count"] - expected["marker_count"], expected["sum_without_marker"]
        yield "sum with --missing", count_and_sum(store.run(*scope, "read"), field), measured


def check_json_detection(store: Store, cases: Path) -> Iterator[Comparison]:
    for case in map(json.loads, cases.read_bytes().splitlines()):
        store.run("put", "cases", case["name"], stdin=base64.b64decode(case["base64"]))
        [described] = store.run("get", "cases", case["name"], "--meta")
        yield case["name"], described["meta"]["type"], "json" if case["valid"] else "binary"


def report(subject: str, comparisons: Iterable[Comparison]) -> bool:
    made = list(comparisons)
    wrong = [(what, found, expected) for what, found, expected in made if found != expected]
    print(f"{subject}: {len(made) - len(wrong)} of {len(made)} checks pass")
    for what, found, expected in wrong:
        print(f"  {what}: found {found}, expected {expected}")
    return bool(made) and not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description="Check the settee binary against third-party files.")
    parser.add_argument("settee", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        print(f"Skipped: there is no folder {arguments.folder}")
        return 0

    samples, cases = arguments.folder / "samples", arguments.folder / "json-cases.jsonl"
    passed = []
    with tempfile.TemporaryDirectory() as scratch:
        for expected in json.loads((samples / "expected.json").read_bytes()):
            name = expected["file"]
            store = Store(arguments.settee, Path(scratch, name))
            passed.append(report(name, check_sample(store, samples / name, expected)))
        store = Store(arguments.settee, Path(scratch, "cases"))
        passed.append(report(cases.name, check_json_detection(store, cases)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
