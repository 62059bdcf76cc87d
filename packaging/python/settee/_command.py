"""The `settee` command that came with this package."""

import os
from importlib import metadata
from pathlib import Path


class SetteeError(Exception):
    """Settee did not start, has stopped, or refused a call. The message says why."""


def binary() -> Path:
    """The command's path: `SETTEE_BINARY` if that is set, and otherwise this package's own."""
    if chosen := os.environ.get("SETTEE_BINARY"):
        return Path(chosen).absolute()
    name = "settee.exe" if os.name == "nt" else "settee"
    recorded = [Path(file.locate()) for file in metadata.files("settee") or [] if file.name == name]
    # `pip install --target` moves the scripts, and does not correct its record of them.
    for path in [Path(__file__).parent.parent / "bin" / name, *recorded]:
        if path.is_file():
            return path.resolve()
    raise SetteeError("the settee command is missing from its package; install that again")


def environment() -> dict[str, str]:
    """This process's variables, less those that could name a real cluster, store or password."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("CB_", "SETTEE_"))}
