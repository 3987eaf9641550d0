"""Computing features from images, in the same way for builds, additions and queries."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cbir_faiss.descriptors.base import Descriptor, Vector
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.errors import CbirError, ImageError, InputError
from cbir_faiss.images.decode import Box, Decoded, decode
from cbir_faiss.images.sources import ImageSource, Pixels
from cbir_faiss.vectors.rows import RowFormat

# Each descriptor takes several pictures in a row, which keeps its code and tables in the processor's
# cache and saves a fifth of the time. This bounds the memory that their shared results take.
BATCH_PIXELS = 32 * 96 * 96


class Described(NamedTuple):
    """An image's features, and the smallest picture that they were computed from."""

    features: dict[str, Vector]
    decoded: Decoded

    @property
    def width(self) -> int:
        """The original's upright width, in pixels."""
        return self.decoded.width

    @property
    def height(self) -> int:
        return self.decoded.height


def computed(row_format: RowFormat) -> tuple[str, ...]:
    """Return the descriptors that are computed from pixels, as opposed to supplied by the user."""
    return tuple(name for name, spec in row_format.specs.items() if not spec.supplied)


class Extractor:
    """Computes the named descriptors, decoding each image once for each working size."""

    def __init__(
        self, row_format: RowFormat, names: Iterable[str], box: Box | None = None, ignore_background: bool = False
    ) -> None:
        self._box, self._ignore_background = box, ignore_background
        self._by_size: dict[int, dict[str, Descriptor]] = {}
        for name in names:
            if row_format.specs[name].supplied:
                raise InputError(f'"{name}" holds vectors made elsewhere: search it by id or by features.')
            descriptor = row_format.specs[name].descriptor
            self._by_size.setdefault(descriptor.working_size, {})[name] = descriptor

    def one(self, source: ImageSource) -> Described:
        """Describe one image, or raise ImageError."""
        [result] = self.many([source])
        if isinstance(result, ImageError):
            raise result
        return result

    def many(self, sources: Iterable[ImageSource]) -> list[Described | ImageError]:
        """Return a result or an error for each source, in order. Each is decoded before the next is taken."""
        results: list[Described | ImageError] = []
        waiting: dict[int, list[tuple[int, Picture]]] = {size: [] for size in self._by_size}
        for position, source in enumerate(sources):
            try:
                decoded = [decode(source, size, self._box) for size in waiting]
            except ImageError as error:
                results.append(type(error)(str(error)))  # without the traceback, which holds the file's bytes
                continue
            results.append(Described({}, min(decoded, key=lambda each: max(each.image.size))))
            for (size, batch), each in zip(waiting.items(), decoded, strict=True):
                batch.append((position, self._picture(each.pixels)))
                if len(batch) >= max(BATCH_PIXELS // size**2, *(one.batch for one in self._by_size[size].values())):
                    self._describe(size, batch, results)
        for size, batch in waiting.items():
            self._describe(size, batch, results)
        return results

    def _picture(self, pixels: Pixels) -> Picture:
        if not self._ignore_background:
            return Picture(pixels)
        from cbir_faiss.descriptors.background import without_background

        return without_background(Picture(pixels))

    def _describe(self, size: int, batch: list[tuple[int, Picture]], results: list[Described | ImageError]) -> None:
        """Put the batch's vectors into `results`, and empty it."""
        for name, descriptor in self._by_size[size].items() if batch else ():
            vectors = _vectors(name, descriptor, [picture for _, picture in batch])
            for (position, _), vector in zip(batch, vectors, strict=True):
                if isinstance(vector, ImageError):
                    results[position] = vector
                elif isinstance(result := results[position], Described):
                    result.features[name] = vector
        batch.clear()


def _vectors(name: str, descriptor: Descriptor, pictures: list[Picture]) -> Sequence[Vector | ImageError]:
    try:
        return descriptor.describe_many(pictures)
    except CbirError:
        raise
    except Exception as error:  # a plug-in's fault with one image must not stop a build
        if len(pictures) == 1:
            return [ImageError(f'"{name}" failed: {type(error).__name__}: {error}')]
        return [_vectors(name, descriptor, [picture])[0] for picture in pictures]
