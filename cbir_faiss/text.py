"""Accents, which one system stores composed (NFC) and another decomposed (NFD)."""

import re
from itertools import product
from unicodedata import normalize

MOST_MIXED = 6  # accented words; each doubles the number of spellings


def composed(text: str) -> str:
    """Return the one spelling by which texts are compared."""
    return text if text.isascii() else normalize("NFC", text)


def spellings(text: str) -> list[str]:
    """Return `text`, and then the other ways in which it may be stored.

    A path or a title may be put together from several sources, so each word may have its own form.
    """
    if text.isascii():
        return [text]
    for separator in (r"([/\s_.,-])", "(/)", "$^"):
        forms = [dict.fromkeys([word, normalize("NFD", word)]) for word in re.split(separator, composed(text))]
        if sum(len(each) > 1 for each in forms) <= MOST_MIXED:
            break
    return list(dict.fromkeys([text, *map("".join, product(*forms))]))
