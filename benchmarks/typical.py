"""Measure the typical photo that relative histograms are standardized by, and write `typical.json`.

    python -m benchmarks.typical PHOTOS/corel1k PHOTOS/corel5k PHOTOS/caltech50

Collections count equally. Only the tuning half is read, so that the other classes stay unseen.
New figures change the vectors: raise `RelativeHistogram.version` with them.
"""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.descriptors.base import WORKING_SIZE
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.registry import TYPES
from cbir_faiss.descriptors.relative import TYPICAL_FILE, RelativeHistogram
from cbir_faiss.images.decode import decode
from cbir_faiss.images.sources import Pixels

RARE_BIN_DAMPING = 0.2  # of the mean deviation: a bin that hardly varies would otherwise amplify noise


def tuning_classes(snapshot: Path) -> list[Path]:
    """Return every second class folder by name, starting with the first."""
    return sorted(path for path in snapshot.iterdir() if path.is_dir())[::2]


def tuning_images(snapshot: Path) -> list[Pixels]:
    files = (file for folder in tuning_classes(snapshot) for file in sorted(folder.iterdir()))
    return [decode(file, WORKING_SIZE).pixels for file in files]


def measure(descriptor: RelativeHistogram, collections: list[list[Pixels]]) -> dict[str, list[float]]:
    shares = [np.array([descriptor.shares(Picture(image)) for image in images]) for images in collections]
    mean = np.mean([rows.mean(axis=0) for rows in shares], axis=0)
    deviation = np.mean([rows.std(axis=0) for rows in shares], axis=0)
    return {"mean": rounded(mean), "scale": rounded(deviation + RARE_BIN_DAMPING * deviation.mean())}


def rounded(values: NDArray[np.float32]) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


def main(folders: list[str]) -> None:
    collections = [tuning_images(Path(folder)) for folder in folders]
    kinds = (kind for kind in TYPES.values() if issubclass(kind, RelativeHistogram))
    lines = (f'"{kind.__name__}": {json.dumps(measure(kind(), collections))}' for kind in kinds)
    TYPICAL_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
