"""The perceptual hashes that `match` and `duplicates` are compared with, at the thresholds that are usual for them."""

from collections.abc import Callable
from typing import NamedTuple

import imagehash
import numpy as np
import pdqhash
from PIL import Image


class Hash(NamedTuple):
    bits: Callable[[Image.Image], np.ndarray]
    threshold: int

    def same(self, bits: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return whether each of the `others` is within the threshold."""
        return (bits != others).sum(axis=-1) <= self.threshold


HASHES = {
    "pHash": Hash(lambda image: imagehash.phash(image).hash.ravel(), 10),
    "PDQ": Hash(lambda image: pdqhash.compute(np.asarray(image))[0].astype(bool), 31),
}
