"""Fails unless the JSON Lines on standard input have every cell of the CSV file that is named."""

import csv
import json
import sys
from itertools import zip_longest

with open(sys.argv[1], newline="", encoding="utf-8") as file:
    rows = sorted(csv.DictReader(file), key=lambda row: (row["serial"], row["time"]))
readings = [json.loads(line, parse_int=str, parse_float=str) for line in sys.stdin]
for row, reading in zip_longest(rows, readings):
    if not (row and reading) or row != {name: reading.get(name) or "" for name in row}:
        sys.exit(f"error: expected {row}\nbut read {reading}")
print(f"Read back all {len(rows)} readings")
