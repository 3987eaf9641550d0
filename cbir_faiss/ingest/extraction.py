"""From images to features. Builds, additions and queries all come through here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cbir_faiss.descriptors.base import Descriptor, Vector
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.errors import CbirError, ImageError, InputError
from cbir_faiss.features.layout import Layout
from cbir_faiss.images.decode import Box, ImageSource, decode


class Described(NamedTuple):
    features: dict[str, Vector]
    width: int
    height: int


def computed(layout: Layout) -> tuple[str, ...]:
    """Return the descriptors that come from pixels."""
    return tuple(name for name, spec in layout.specs.items() if not spec.supplied)


class Extractor:
    def __init__(self, layout: Layout, names: Iterable[str]) -> None:
        self._descriptors: dict[str, Descriptor] = {}
        for name in names:
            if layout.specs[name].supplied:
                raise InputError(f'"{name}" holds vectors made elsewhere: search it by id or by features.')
            self._descriptors[name] = layout.specs[name].descriptor
        self._batched = {
            name: descriptor
            for name, descriptor in self._descriptors.items()
            if type(descriptor).describe_many is not Descriptor.describe_many
        }

    def one(self, source: ImageSource, box: Box | None = None, ignore_background: bool = False) -> Described:
        [result] = self.many([source], box, ignore_background)
        if isinstance(result, ImageError):
            raise result
        return result

    def many(
        self, sources: Iterable[ImageSource], box: Box | None = None, ignore_background: bool = False
    ) -> list[Described | ImageError]:
        """Return a result for each source, in order, so that a bad one never shifts the others."""
        results: list[Described | ImageError] = []
        waiting: list[tuple[Described, Mapping[str, Picture]]] = []
        for source in sources:
            try:
                described, pictures = self._start(source, box, ignore_background)
            except ImageError as error:
                results.append(error.with_traceback(None))
                continue
            results.append(described)
            waiting.append((described, pictures))
        for name, descriptor in self._batched.items() if waiting else ():
            vectors: Sequence[Vector] = descriptor.describe_many([pictures[name] for _, pictures in waiting])
            for (described, _), vector in zip(waiting, vectors, strict=True):
                described.features[name] = vector
        return results

    def _start(
        self, source: ImageSource, box: Box | None, ignore_background: bool
    ) -> tuple[Described, Mapping[str, Picture]]:
        """Describe the image by all but the batched descriptors, and return the pictures for those."""
        pictures: dict[int, Picture] = {}
        for size in sorted({descriptor.working_size for descriptor in self._descriptors.values()}):
            decoded = decode(source, size, box)
            pictures[size] = Picture(decoded.pixels)
            if ignore_background:
                from cbir_faiss.descriptors.background import without_background

                pictures[size] = without_background(pictures[size])
        features = {}
        for name, descriptor in self._descriptors.items():
            if name not in self._batched:
                try:
                    features[name] = descriptor.describe(pictures[descriptor.working_size])
                except CbirError:
                    raise
                except Exception as error:  # a plug-in's fault with one image must not stop a build
                    raise ImageError(f'"{name}" failed: {type(error).__name__}: {error}') from error
        later = {name: pictures[descriptor.working_size] for name, descriptor in self._batched.items()}
        return Described(features, decoded.width, decoded.height), later
