"""The collections that speed is measured on. Each is made once, from real photos, and kept in the work folder.

Queries come from outside, as users' do: all of caltech50 is left out. Half of its classes are for tuning, and
the other half for reporting.

  1k, 10k  real photos; 10k is topped up with crops
  100k     the photos, and crops of them with changed colors
  1M       blends of the features of two images of 100k
"""

import json
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from cbir_faiss import Index
from cbir_faiss.backends.folder.entry import Entry, File
from cbir_faiss.backends.interface import Record

DATA = Path(os.environ.get("CBIR_FAISS_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
WORK = Path(os.environ.get("CBIR_FAISS_WORK", Path(__file__).with_name("out"))).resolve()
PHOTOS = DATA / "photos10k"
LEFT_OUT = "caltech50"
SIZES = {"1k": 1000, "10k": 10_000, "100k": 100_000, "1M": 1_000_000}


@cache
def _shuffled() -> list[Path]:
    photos = sorted(path for path in PHOTOS.glob("*/*/*") if path.is_file())
    if not photos:
        raise SystemExit(f"No photos in {PHOTOS}. Set CBIR_FAISS_DATA: see docs/benchmarks.md.")
    return [photos[position] for position in np.random.default_rng(0).permutation(len(photos))]


def queries(tuning: bool = False) -> list[Path]:
    outside = [path for path in _shuffled() if path.parts[-3] == LEFT_OUT]
    classes = sorted({path.parent for path in outside})[tuning::2]
    return [path for path in outside if path.parent in classes]


def indexed_color_photos() -> list[Path]:
    return [path for path in _shuffled() if path.parts[-3].startswith("corel")]


def metadata(number: int) -> dict[str, int]:
    """`half` lets a wide filter pass 50% of the images, and `shelf` a narrow one 0.25%."""
    return {"half": number % 2, "shelf": number % 400}


def folder(size: str) -> Path:
    root = WORK / size
    if not root.exists():
        partial = root.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        sources = [path for path in _shuffled() if path.parts[-3] != LEFT_OUT]
        jobs = [(sources[n % len(sources)], partial, n // len(sources), n) for n in range(SIZES[size])]
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            list(pool.map(_write, *zip(*jobs, strict=True), chunksize=256))
        partial.rename(root)
    return root


def _write(source: Path, root: Path, variant: int, seed: int) -> None:
    target = root / source.relative_to(PHOTOS)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not variant:
        shutil.copyfile(source, target)
        return
    random, image = np.random.default_rng(seed), Image.open(source).convert("RGB")
    extent = np.multiply(image.size, random.uniform(0.45, 0.9, 2))
    corner = (image.size - extent) * random.random(2)
    size = np.maximum(extent * 192 / extent.max(), 1).astype(int)
    image = image.resize(tuple(size.tolist()), box=(*corner, *(corner + extent)))
    image = ImageEnhance.Color(image).enhance(random.uniform(0.6, 1.4))
    image = Image.merge(
        "RGB", [ImageEnhance.Brightness(band).enhance(random.uniform(0.8, 1.2)) for band in image.split()]
    )
    (ImageOps.mirror(image) if random.random() < 0.5 else image).save(target.with_name(f"{target.stem}-{variant}.jpg"))


def index(size: str) -> Index:
    path = WORK / f"{size}.cbir"
    if path.exists() and len(found := Index.open(path)) == SIZES[size]:
        return found
    if size == "1M":
        return _blend(path)
    root = folder(size)
    ids = sorted(file.relative_to(root).as_posix() for file in root.glob("*/*/*"))
    return Index.build(root, path, metadata={id: metadata(number) for number, id in enumerate(ids)})


def _blend(path: Path) -> Index:
    shutil.rmtree(path, ignore_errors=True)
    random, blended = np.random.default_rng(0), Index.create(path)
    with index("100k").snapshot() as source, blended.store.writing() as writer:
        row_format, slots = source.row_format, source.select().slots
        names = tuple(row_format.columns)
        writer.set_folder("", WORK)
        for number in range(SIZES["1M"]):
            # The second image is near the first in the folder, and so mostly of its class.
            first = random.integers(len(slots))
            rows = source.read(slots[[first, (first + random.integers(1, 500)) % len(slots)]])
            shares = np.float32([share := random.uniform(0.55, 1), 1 - share])
            row = row_format.pack({name: shares @ pair for name, pair in row_format.unpack(rows, names).items()}, names)
            id = f"blend/{number // 1000}/{number}"
            label = Record(id, 192, 128, json.dumps(metadata(number)))
            writer.put(Entry(label, row, File("", id.encode(), 0, "", b"")))
    blended.store.maintain()
    return blended


def labelled(name: str) -> Index:
    """Return the default index of one whole real collection, or with "" of photos10k."""
    return Index.build(PHOTOS / name, WORK / f"{name or 'photos10k'}.cbir")
