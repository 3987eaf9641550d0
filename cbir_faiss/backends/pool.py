"""Idle database connections, shared by threads and never by processes."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=Closable)

_pools: "weakref.WeakSet[Closable]" = weakref.WeakSet()


class Pool(Generic[Connection]):
    """It opens a connection whenever none is idle, and closes the idle ones before a fork."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._idle: list[Connection] = []
        _pools.add(self)
        weakref.finalize(self, _close_all, self._idle)

    def take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def give_back(self, connection: Connection) -> None:
        self._idle.append(connection)

    def close(self) -> None:
        """Close the idle connections. The pool can still open new ones."""
        _close_all(self._idle)


def _close_all(connections: list[Connection]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop().close()


def _before_fork() -> None:
    for pool in list(_pools):
        pool.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
