"""Tab completes in real shells, with the `settee` that is on the path."""

import os
import subprocess

import pexpect
import pytest

# What is typed before Tab, and the word that the last one becomes.
CASES = [
    ("settee ing", "ingest"),
    ("settee collection cr", "create"),
    ("settee expire sessions --only-u", "--only-unset"),
    ("settee import json --format lin", "lines"),
    ("settee read --password-file a-file-h", "a-file-here"),
]
SHELLS = {
    "bash": ("bash --norc --noprofile", "source <(settee completions bash)"),
    "zsh": ("zsh -f", "settee completions zsh > _settee; fpath+=($PWD); autoload compinit; compinit -u -D"),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a-file-here").touch()
    return {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "vt100"}}


@pytest.mark.parametrize("name", SHELLS)
def test_on_a_terminal(name, folder):
    program, set_up = SHELLS[name]
    with pexpect.spawn(program, timeout=120, encoding="utf-8", **folder) as shell:
        # From here on the command prints its last word, as the shell has completed it.
        shell.sendline(set_up + '; settee() { echo "last=${@: -1}="; }; echo set$((1+1))')
        shell.expect("set2")
        for typed, word in CASES:
            shell.sendline(typed + "\t")
            shell.expect(r"last=([\w-]*)=")
            assert shell.match[1] == word


def test_fish(folder):
    for typed, word in CASES:
        script = f"settee completions fish | source; complete --do-complete '{typed}'"
        offers = subprocess.check_output(["fish", "--no-config", "--command", script], text=True, **folder)
        assert [offer.split("\t")[0] for offer in offers.splitlines()] == [word]
