"""The public face of an index. It only wires the other parts, and imports each when first used."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cbir_faiss.backends.folder.store import Store
from cbir_faiss.backends.interface import Backend
from cbir_faiss.errors import InputError, StorageError, import_extra
from cbir_faiss.ingest.report import BuildReport
from cbir_faiss.models import Id, Metadata, Preset, Ranking, as_id, check_name, parse
from cbir_faiss.ranking.plan import BUILT_IN_PRESETS, make_plan
from cbir_faiss.reader import IndexReader, Location, as_list

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from cbir_faiss.backends.folder.verify import Verification
    from cbir_faiss.backends.postgres.publish import Publication
    from cbir_faiss.descriptors.base import Metric
    from cbir_faiss.images.decode import ImageSource
    from cbir_faiss.ingest.config import ConfigSource
    from cbir_faiss.ingest.metadata import MetadataSource
    from cbir_faiss.ingest.refresh import Progress
    from cbir_faiss.vectors.arrays import Features


def is_database(location: Location) -> bool:
    return isinstance(location, str) and "://" in location  # any scheme, lest an error show its password


class Index(IndexReader):
    """A searchable collection of images. Threads can share one, and each call sees the latest commit."""

    def __init__(self, backend: Backend, report: BuildReport | None = None) -> None:
        super().__init__(backend)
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
        cls,
        path: Location,
        *,
        descriptors: Sequence[str] | None = None,
        also: Sequence[str] | None = None,
        config: ConfigSource | None = None,
    ) -> Self:
        """Make an empty index, for `add` to fill."""
        from cbir_faiss.ingest.config import Choice

        if Store.exists(_folder(path)):
            raise StorageError(f"there is already an index at {os.fspath(path)}. Use Index.open.")
        return cls(Store.create(path, Choice(descriptors, also, config).specs({})))

    @classmethod
    def build(
        cls,
        folder: Location,
        path: Location,
        *,
        descriptors: Sequence[str] | None = None,
        also: Sequence[str] | None = None,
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
        from cbir_faiss.ingest.config import Choice

        report = build(
            folder,
            _folder(path),
            choice=Choice(descriptors, also, config),
            metadata=metadata,
            prefix=prefix,
            force=force,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
        return cls(Store(path), report)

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
            add_vectors(writer, name, vectors, self.ids() if ids is None else as_list(ids), metric)

    def update_metadata(self, id: Id, changes: Metadata) -> Metadata:
        """Merge `changes` into an image's metadata, and return all of it. None clears a key."""
        [merged] = self.update_metadata_many({id: changes}).values()
        return merged

    def update_metadata_many(self, changes: Mapping[Any, Metadata]) -> dict[str, Metadata]:
        """Do `update_metadata` for many ids, in one commit."""
        from cbir_faiss.ingest.metadata import merge, to_json

        merged = {}
        with self.store.writing() as writer:
            for id, row in changes.items():
                entry = writer.get(writer.require(as_id(id)))
                to_json(entry.record.id, row)
                record = entry.record._replace(given=merge(entry.record.id, entry.record.given, row))
                writer.set_metadata(entry._replace(record=record))
                merged[as_id(id)] = record.metadata()
        return merged

    def remove(self, id: str) -> None:
        """Remove an image from the index. Its file is left alone."""
        self.remove_many([id])

    def remove_many(self, ids: Iterable[str]) -> None:
        with self.store.writing() as writer:
            for id in dict.fromkeys(as_list(ids)):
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
