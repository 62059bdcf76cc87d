# shellcheck shell=bash
# What `run` and `cross` share. Sets `root`, `target`, and `work`, a folder outside the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=$(cd "$root" && mkdir -p "${CARGO_TARGET_DIR:-target}" && cd "${CARGO_TARGET_DIR:-target}" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=$target
unset "${!SETTEE_@}" "${!CB_@}"

fail() {
    echo "error: $*" >&2
    exit 1
}

# Usage: need PROGRAM DEBIAN_PACKAGE...
need() {
    command -v "$1" >/dev/null && return
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update --quiet >&2
    "${sudo[@]}" apt-get -o DPkg::Lock::Timeout=600 install --quiet --yes --no-install-recommends "${@:2}" >&2
}

# Stores the example file with this `settee` command, and expects each of its rows back.
ingest_and_read() {
    local folder
    folder=$(mktemp -d -p "$work")
    cp "$root/examples/readings.csv" "$folder"
    "$@" ingest "$folder/readings.csv" --data "$folder/store" >/dev/null
    "$@" read --data "$folder/store" | has_the_example
}

# Expects the example file's readings as JSON Lines on standard input.
has_the_example() {
    python3 "$root/tests/packages/has_readings.py" "$root/examples/readings.csv"
}
