"""Runs Settee, a store to which Couchbase's SDKs connect, for tests."""

from ._command import SetteeError, binary
from ._controls import Fault, FaultKind, Pattern
from ._server import Server

__all__ = ["Fault", "FaultKind", "Pattern", "Server", "SetteeError", "binary"]
