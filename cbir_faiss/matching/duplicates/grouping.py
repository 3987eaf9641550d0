"""From pairs to groups. Likeness isn't transitive, so each member is compared with its group's first directly."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def gather(pairs: Iterable[tuple[Item, Item]], kept_of: Callable[[Item, Item], Item | None]) -> dict[Item, list[Item]]:
    """Return, for each item to keep, the others that it stands for.

    Args:
        pairs: Items that may be copies. It saves comparisons if those likeliest to be kept come early.
        kept_of: Returns which of two items stands for the other, or None if neither does.
    """
    first_of: dict[Item, Item] = {}
    spares: dict[Item, list[Item]] = {}
    links: dict[Item, list[tuple[Item, Item]]] = {}
    tried: set[frozenset[Item]] = set()
    for pair in pairs:
        for item in pair:
            links.setdefault(item, []).append(pair)
        waiting = [pair]
        while waiting:
            one, other = (first_of.get(item, item) for item in waiting.pop())
            if one == other or frozenset((one, other)) in tried:
                continue
            tried.add(frozenset((one, other)))
            if (kept := kept_of(one, other)) is None:
                continue
            spare = other if kept == one else one
            for item in [spare, *spares.pop(spare, [])]:
                if item == spare or kept_of(kept, item) == kept:
                    first_of[item] = kept
                    spares.setdefault(kept, []).append(item)
                else:
                    del first_of[item]
                waiting += links[item]  # what failed against the former first may be a copy of this one
    return spares
