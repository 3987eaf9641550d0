"""The public face of an index. It only wires the other parts, and imports each when first used."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from cbir_faiss.backends.folder.store import Store
from cbir_faiss.backends.interface import Backend, Snapshot
from cbir_faiss.errors import InputError, StorageError, UnknownIdError, import_extra
from cbir_faiss.ingest.report import BuildReport
from cbir_faiss.models import Metadata, Preset, Query, QueryOptions, Ranking, check_name, parse
from cbir_faiss.querying import Example, answer
from cbir_faiss.ranking.plan import BUILT_IN_PRESETS, make_plan, presets
from cbir_faiss.ranking.results import Hits

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from cbir_faiss.backends.folder.verify import Verification
    from cbir_faiss.backends.postgres.publish import Publication
    from cbir_faiss.descriptors.base import Metric, Vector
    from cbir_faiss.images.decode import ImageSource
    from cbir_faiss.ingest.config import ConfigSource
    from cbir_faiss.ingest.metadata import MetadataSource
    from cbir_faiss.ingest.refresh import Progress
    from cbir_faiss.vectors.arrays import Features

Location = str | os.PathLike[str]
Item = TypeVar("Item")


def is_database(location: Location) -> bool:
    return isinstance(location, str) and "://" in location  # any scheme, lest an error show its password


class Index:
    """A searchable collection of images. Threads can share one, and each call sees the latest commit."""

    def __init__(self, backend: Backend, report: BuildReport | None = None) -> None:
        self._backend = backend
        self.report = report or BuildReport()
        """What `build` did, if it returned this object."""

    @classmethod
    def open(cls, location: Location) -> Self:
        """Open an index's folder, or the postgresql:// URL that one was published to."""
        if is_database(location):
            import_extra("psycopg", "postgres", "PostgreSQL")
            from cbir_faiss.backends.postgres.database import Database

            return cls(Database(str(location)))
        return cls(Store(location))

    @classmethod
    def create(
        cls, path: Location, *, descriptors: Sequence[str] | None = None, config: ConfigSource | None = None
    ) -> Self:
        """Make an empty index, for `add` to fill."""
        from cbir_faiss.ingest.config import choose_specs

        if Store.exists(_folder(path)):
            raise StorageError(f"there is already an index at {os.fspath(path)}. Use Index.open.")
        return cls(Store.create(path, choose_specs({}, descriptors, config)))

    @classmethod
    def build(
        cls,
        folder: Location,
        path: Location,
        *,
        descriptors: Sequence[str] | None = None,
        config: ConfigSource | None = None,
        metadata: MetadataSource | None = None,
        prefix: str = "",
        force: bool = False,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Create or refresh the index at `path` from the images below `folder`. See its `report`.

        `prefix` starts this folder's ids, so that several folders can share an index. `force` accepts a
        folder that lacks most of the indexed images. `scheduler` is a Dask scheduler's address.
        """
        from cbir_faiss.ingest.build import build

        report = build(
            folder,
            _folder(path),
            descriptors=descriptors,
            config=config,
            metadata=metadata,
            prefix=prefix,
            force=force,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
        return cls(Store(path), report)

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
            return [answer(snapshot, query, image) for image in _several(images)] + [
                answer(snapshot, query.model_copy(update={"id": id}), None) for id in _several(ids)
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

    # Copying elsewhere

    def export(self, path: Location, descriptors: Sequence[str] | None = None) -> dict[str, Any]:
        """Write descriptors as a standard FAISS file. Return the manifest, which is also in `path`.json."""
        from cbir_faiss.export import export

        with self._backend.snapshot() as snapshot:
            return export(snapshot, path, descriptors and _several(descriptors))

    def publish(self, url: str, *, thumbnails: bool = True) -> Publication:
        """Copy the index, or what has changed in it, to PostgreSQL."""
        import_extra("psycopg", "postgres", "PostgreSQL")
        from cbir_faiss.backends.postgres.publish import publish

        with self.store.snapshot() as snapshot:
            return publish(snapshot, url, thumbnails)

    # Changing. Each call is all or nothing, and durable when it returns.

    def add(
        self, id: str, image: ImageSource, metadata: Metadata | None = None, vectors: Features | None = None
    ) -> None:
        """Add an image, or replace the one with that id. `vectors` are for names from `add_vectors`."""
        self.add_many([(id, image, metadata, vectors)])

    def add_many(self, items: Iterable[tuple[Any, ...]] | Mapping[str, ImageSource]) -> None:
        """Add tuples of `add`'s arguments, or images by id."""
        from cbir_faiss.ingest.additions import add_images

        with self.store.writing() as writer:
            add_images(writer, items.items() if isinstance(items, Mapping) else items)

    def add_vectors(
        self,
        name: str,
        vectors: ArrayLike | Location,
        ids: Sequence[str] | None = None,
        metric: Metric | None = None,
    ) -> None:
        """Store vectors made elsewhere, from an array or a .npy file with a row for each of `ids`.

        `ids` defaults to `self.ids()`. The metric is cosine (the default), euclidean or intersection.
        """
        from cbir_faiss.ingest.additions import add_vectors

        with self.store.writing() as writer:
            add_vectors(writer, name, vectors, self.ids() if ids is None else _several(ids), metric)

    def remove(self, id: str) -> None:
        """Remove an image from the index. Its file is left alone."""
        self.remove_many([id])

    def remove_many(self, ids: Iterable[str]) -> None:
        with self.store.writing() as writer:
            for id in dict.fromkeys(_several(ids)):
                writer.delete(id)

    def save_preset(self, name: str, **options: Any) -> None:
        """Keep `weights`, and optionally a `shortlist`, in the index under a name."""
        check_name(name)
        if name in BUILT_IN_PRESETS:
            raise InputError(f'"{name}" is a built-in preset. Choose another name.')
        preset = parse(Preset, options)
        with self.store.writing() as writer, self._backend.snapshot() as snapshot:
            make_plan(snapshot, Ranking(weights=preset.weights, shortlist=list(preset.shortlist)))
            writer.header.presets[name] = preset

    def verify(self) -> Verification:
        """Check every stored byte that matters, and make damaged FAISS files again."""
        from cbir_faiss.backends.folder.verify import verify

        with self.store.snapshot() as snapshot:
            return verify(snapshot)

    @property
    def is_published(self) -> bool:
        """Whether this is a read-only copy in a database."""
        return not isinstance(self._backend, Store)

    @property
    def store(self) -> Store:
        """The folder behind this index. A published copy has none."""
        if not isinstance(self._backend, Store):
            raise InputError("a published index is read-only. Use the index's folder, and publish it again.")
        return self._backend


def _folder(path: Location) -> Path:
    if is_database(path):
        raise InputError("an index is built in a folder. Use publish to copy it to a database.")
    return Path(path)


def _several(items: Iterable[Item]) -> list[Item]:
    if isinstance(items, str | bytes | os.PathLike | Mapping):
        raise InputError(f"expected a list, not one {type(items).__name__}.")
    return list(items)
