"""A bounded cache that threads can share, and that reads as fast as a dict."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Cache(dict[Key, Value]):
    """It starts afresh when full: tracking recent use would cost every search more than it saves."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def __setitem__(self, key: Key, value: Value) -> None:
        if len(self) >= self._limit and key not in self:
            self.clear()
        super().__setitem__(key, value)
