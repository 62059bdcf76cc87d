"""The fixtures `settee` and `settee_server`. pytest loads this by itself."""

from collections.abc import Iterator

import pytest

from ._server import Server


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("settee_buckets", "Settee: each BUCKET or BUCKET.SCOPE.COLLECTION to create", type="args")
    parser.addini("settee_seed", "Settee: a folder of documents to load, from this file's folder")
    parser.addini("settee_args", "Settee: more options of `settee serve`", type="args")


@pytest.fixture(scope="session")
def settee_server(pytestconfig: pytest.Config) -> Iterator[Server]:
    """The Settee server of this test run, or of this xdist worker. It starts when it is first needed."""
    seed = pytestconfig.getini("settee_seed")
    folder = pytestconfig.inipath.parent if pytestconfig.inipath else pytestconfig.rootpath
    with Server(
        buckets=pytestconfig.getini("settee_buckets"),
        seed=folder / seed if seed else None,
        args=pytestconfig.getini("settee_args"),
    ) as server:
        yield server


@pytest.fixture
def settee(settee_server: Server) -> Iterator[Server]:
    """That server, with a clean store and clock, no faults and an empty profile."""
    with settee_server.isolated():
        yield settee_server
