"""The read-only half of `Index`, which works on a folder and on a published copy alike."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from cbir_faiss.backends.interface import Backend, Snapshot
from cbir_faiss.errors import InputError, UnknownIdError
from cbir_faiss.models import Metadata, Query, QueryOptions, Ranking, parse
from cbir_faiss.querying import Example, answer
from cbir_faiss.ranking.plan import presets
from cbir_faiss.ranking.results import Hits

if TYPE_CHECKING:
    from cbir_faiss.descriptors.base import Vector
    from cbir_faiss.images.decode import ImageSource

Location = str | os.PathLike[str]
Item = TypeVar("Item")


class IndexReader:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Searching

    def search(self, image: Example | None = None, **options: Unpack[QueryOptions]) -> Hits:
        """Return the closest images to a path, bytes, PIL image, array or features; or to `id` or `palette`."""
        return self.run(parse(Query, options), image)

    def run(self, query: Query, image: Example | None = None) -> Hits:
        """Search with options that are already in a `Query`."""
        with self._backend.snapshot() as snapshot:
            return answer(snapshot, query, image)

    def search_many(
        self, images: Iterable[Example] = (), *, ids: Iterable[str] = (), **options: Unpack[QueryOptions]
    ) -> list[Hits]:
        """Return hits for each image and then for each id, all from one commit."""
        query = parse(Query, options)
        with self._backend.snapshot() as snapshot:
            return [answer(snapshot, query, image) for image in as_list(images)] + [
                answer(snapshot, query.model_copy(update={"id": id}), None) for id in as_list(ids)
            ]

    # Looking inside

    def __len__(self) -> int:
        with self._backend.snapshot() as snapshot:
            return snapshot.total

    def __contains__(self, id: str) -> bool:
        try:
            self.metadata(id)
        except UnknownIdError:
            return False
        return True

    def ids(self, offset: int = 0, limit: int | None = None) -> list[str]:
        """Return the ids in sorted order."""
        with self._backend.snapshot() as snapshot:
            return snapshot.ids(offset, snapshot.total if limit is None else limit)

    def extract(self, image: ImageSource) -> dict[str, Vector]:
        """Return an image's features, by every descriptor of this index that comes from pixels."""
        from cbir_faiss.vectors.extraction import Extractor, computed

        with self._backend.snapshot() as snapshot:
            row_format = snapshot.row_format
        return Extractor(row_format, computed(row_format)).one(image).features

    def features(self, id: str) -> dict[str, Vector]:
        """Return an image's features as they are stored."""
        with self._backend.snapshot() as snapshot:
            slots = snapshot.find([id])
            return snapshot.row_format.unpack(snapshot.read(slots)[0], snapshot.held_by(slots[0]))

    def metadata(self, id: str) -> Metadata:
        with self._backend.snapshot() as snapshot:
            return snapshot.records(snapshot.find([id]))[0].metadata()

    def thumbnail(self, id: str) -> bytes:
        """Return a small JPEG of a stored image."""
        with self._backend.snapshot() as snapshot:
            return snapshot.thumbnail(id)

    def info(self) -> dict[str, Any]:
        """Return the number of images, the descriptors with their options, and the presets, as plain data."""
        with self._backend.snapshot() as snapshot:
            descriptors = {
                name: spec.options
                | spec.model_dump(include={"type", "size", "metric", "version"})
                | {"missing": snapshot.missing.get(name, 0)}
                for name, spec in sorted(snapshot.row_format.specs.items())
            }
            rankings = {name: preset.model_dump(mode="json") for name, preset in presets(snapshot).items()}
            return {"total": snapshot.total, "descriptors": descriptors, "presets": rankings}

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Lend the latest commit to tools that work on a whole snapshot, such as `evaluate`."""
        return self._backend.snapshot()

    def duplicates(self, threshold: float | None = None, **ranking: Any) -> list[list[str]]:
        """Return groups of near-identical images, by the `copies` preset unless `ranking` says otherwise."""
        from cbir_faiss.matching.duplicates import find_duplicates

        with self._backend.snapshot() as snapshot:
            return find_duplicates(snapshot, parse(Ranking, ranking), threshold)

    def export(self, path: Location, descriptors: Sequence[str] | None = None) -> dict[str, Any]:
        """Write descriptors as a standard FAISS file. Return the manifest, which is also in `path`.json."""
        from cbir_faiss.export import export

        with self._backend.snapshot() as snapshot:
            return export(snapshot, path, descriptors and as_list(descriptors))


def as_list(items: Iterable[Item]) -> list[Item]:
    if isinstance(items, str | bytes | os.PathLike | Mapping):
        raise InputError(f"expected a list, not one {type(items).__name__}.")
    return list(items)
