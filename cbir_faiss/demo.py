"""A small collection cut from the pictures that scikit-image ships, and a few searches of it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from skimage import data

from cbir_faiss.errors import InputError
from cbir_faiss.images.sources import Pixels
from cbir_faiss.index import Index
from cbir_faiss.models import Query
from cbir_faiss.reports.pages import Section, contact_sheet

# Only pictures that come with scikit-image's wheel: its other loaders download theirs.
SOURCES: dict[str, Callable[[], Pixels]] = {
    "astronaut": data.astronaut,
    "brick": data.brick,
    "camera": data.camera,
    "cat": data.chelsea,
    "coffee": data.coffee,
    "coins": data.coins,
    "galaxies": data.hubble_deep_field,
    "grass": data.grass,
    "gravel": data.gravel,
    "motorcycle": lambda: data.stereo_motorcycle()[0],
    "rocket": data.rocket,
    "tissue": data.immunohistochemistry,
}
VIEWS = 12
MARKER = ".cbir-faiss-demo"


class Demo(NamedTuple):
    """Where the demo's index and contact sheet are, how many pictures it holds, and the searches that it ran."""

    location: Path
    total: int
    sheet: Path
    sections: list[Section]


def run_demo(folder: Path) -> Demo:
    """Write pictures, an index and a contact sheet into `folder`.

    Raises:
        InputError: The folder holds files, and isn't an earlier demo's.
    """
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise InputError(f"{folder} holds other files. Give the demo a folder of its own with -o.")
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    random = np.random.default_rng(0)
    for name, load in SOURCES.items():
        (folder / "pictures" / name).mkdir(exist_ok=True)
        source = Image.fromarray(load()).convert("RGB")
        for number in range(VIEWS):
            _view(source, random).save(folder / "pictures" / name / f"{number:02}.jpg", quality=90)
        if name == "coffee":
            _view(source, random).save(folder / "query.jpg", quality=90)
    asked = [
        ("query.jpg, which is not in the index", Query(k=7), folder / "query.jpg"),
        ("cat/00.jpg, by color alone", Query(id="cat/00.jpg", preset="color", k=7), None),
        ("gravel/00.jpg, by texture alone", Query(id="gravel/00.jpg", preset="texture", k=7), None),
        ("rocket/00.jpg, by corner moments in two stages", Query(id="rocket/00.jpg", preset="hierarchical", k=7), None),
        ("a palette of dark blue with a little gold", Query(palette="#234:5,gold:1", k=7), None),
    ]
    with Index.build(folder / "pictures", folder / "demo.cbir") as index:
        sections = [Section(title, query, image, index.run(query, image)) for title, query, image in asked]
        (folder / "results.html").write_bytes(contact_sheet(index, sections))
        return Demo(folder / "demo.cbir", len(index), folder / "results.html", sections)


def _view(source: Image.Image, random: np.random.Generator) -> Image.Image:
    """Return a random crop, in slightly other light, and perhaps mirrored."""
    width = min(source.width, source.height * 4 / 3) * random.uniform(0.5, 0.95)
    left, top = random.uniform(0, source.width - width), random.uniform(0, source.height - width * 3 / 4)
    view = source.resize((320, 240), box=(left, top, left + width, top + width * 3 / 4))
    view = ImageEnhance.Brightness(view).enhance(random.uniform(0.85, 1.15))
    return ImageOps.mirror(view) if random.random() < 0.3 else view
