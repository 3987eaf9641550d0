"""Database connections that threads reuse, and that a forked child never shares with its parent."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

FORK_WAIT_SECONDS = 1.0


class Closable(Protocol):
    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=Closable)

_pools: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()
_in_use: dict[object, int] = {}
"""Each connection that is taken or being opened, with its thread."""
_inherited: list[object] = []
"""The connections that were in use when this process was forked."""
_fork_gate = threading.RLock()


class Pool(Generic[Connection]):
    """It opens a connection whenever none is idle. Each one taken must be given back or discarded."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._idle: list[Connection] = []
        with _fork_gate:
            _pools.add(self)
        weakref.finalize(self, _close_all, self._idle)

    def take(self) -> Connection:
        """Return an idle connection, or a new one."""
        thread = threading.get_ident()
        with _fork_gate:
            try:
                connection = self._idle.pop()
            except IndexError:
                opening = object()
                _in_use[opening] = thread
            else:
                _in_use[connection] = thread
                return connection
        try:
            connection = self._connect()
            _in_use[connection] = thread
            return connection
        finally:
            _in_use.pop(opening, None)

    @staticmethod
    def owns(connection: Connection) -> bool:
        """Tell whether this process took the connection. If its parent did, nothing may be sent on it."""
        return connection in _in_use

    def give_back(self, connection: Connection) -> None:
        """Keep a connection for reuse."""
        if _in_use.pop(connection, None) is not None:
            self._idle.append(connection)

    def discard(self, connection: Connection) -> None:
        """Close a connection that was taken."""
        if connection in _in_use:
            try:
                connection.close()
            finally:
                del _in_use[connection]

    def close(self) -> None:
        """Close the idle connections. The pool can still open new ones."""
        _close_all(self._idle)


def inherited_connections() -> bool:
    """Tell whether this process was forked while a connection was in use."""
    return bool(_inherited)


def _close_all(connections: list[Connection]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop().close()


def _before_fork() -> None:
    """Let other threads finish with their connections, for a short while, and close all idle ones."""
    _fork_gate.acquire()
    this_thread, deadline = {threading.get_ident()}, time.monotonic() + FORK_WAIT_SECONDS
    while set(_in_use.copy().values()) - this_thread and time.monotonic() < deadline:
        time.sleep(0.001)
    for pool in list(_pools):
        pool.close()


def _after_fork_in_child() -> None:
    global _fork_gate
    _fork_gate = threading.RLock()
    _inherited.extend(_in_use)
    _in_use.clear()
    for pool in _pools:  # these were given back at the last moment
        _inherited.extend(pool._idle)
        pool._idle.clear()
    if _inherited:
        import ctypes

        # Closing one would roll back the parent's transaction, so not even the interpreter's exit may free them.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(tuple(_inherited)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _fork_gate.release(), after_in_child=_after_fork_in_child
    )
