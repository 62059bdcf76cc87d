"""Writes LICENSE-THIRD-PARTY: the licences of the crates that the command is built from, on any system.

The wheel, the npm package and the image take that file along. Usage: python3 packaging/licences.py
"""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice|unlicense", re.IGNORECASE)
TARGETS = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]


def crates() -> list[dict[str, Any]]:
    """The other projects' crates that `settee` depends on, less those that only its tests and builds use."""
    command = ["cargo", "metadata", "--quiet", "--locked", "--format-version=1"]
    command += [f"--filter-platform={target}" for target in TARGETS]
    metadata = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    dependencies = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    used, waiting = set(), [metadata["resolve"]["root"]]
    while waiting:
        for dependency in dependencies[waiting.pop()]:
            if dependency["pkg"] not in used and any(use["kind"] is None for use in dependency["dep_kinds"]):
                used.add(dependency["pkg"])
                waiting.append(dependency["pkg"])
    return [crate for crate in metadata["packages"] if crate["id"] in used and crate["source"]]


def texts(crate: dict[str, Any]) -> list[str]:
    """Its licence files, with those of any C library that it holds."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    wanted = [file for file in files if LICENCE_FILE.match(file.name) and file.suffix != ".rs" and file.is_file()]
    found = [file.read_text(encoding="utf-8", errors="replace").strip() for file in wanted]
    authors = ", ".join(crate["authors"]) or "its authors"
    return found or [f"By {authors}, under {crate['license']}. The crate has no licence file."]


def main() -> None:
    users = defaultdict(list)
    for crate in crates():
        for text in dict.fromkeys(texts(crate)):
            users[text].append(f"{crate['name']} {crate['version']} ({crate['license']})")
    rule = "=" * 80
    parts = ["\n".join([rule, *names, rule, "", text, ""]) for text, names in users.items()]
    heading = "The settee command is built from these crates, each under its own terms.\n"
    (ROOT / "LICENSE-THIRD-PARTY").write_text("\n".join([heading, *parts]), encoding="utf-8")


if __name__ == "__main__":
    main()
