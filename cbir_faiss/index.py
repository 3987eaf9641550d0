"""Opening, building and changing an index. The work is done elsewhere, in modules that load when first used."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from numpy.typing import ArrayLike

from cbir_faiss.backends.folder.retained import RetainedTable
from cbir_faiss.backends.folder.store import Store
from cbir_faiss.backends.folder.verify import Verification, verify
from cbir_faiss.backends.interface import Backend
from cbir_faiss.backends.publication import Publication
from cbir_faiss.errors import InputError, StorageError, import_extra
from cbir_faiss.finder import IndexFinder
from cbir_faiss.images.sources import ImageSource
from cbir_faiss.ingest.arguments import (
    TIMEOUT,
    Addition,
    ConfigSource,
    GivenMetadata,
    ImagesById,
    MetadataSource,
    VectorMetric,
)
from cbir_faiss.ingest.report import BuildReport, Skipped
from cbir_faiss.models import Id, Metadata, OnProgress, Preset, Ranking, Stage, as_id, check_name, parse
from cbir_faiss.ranking.plan import make_plan
from cbir_faiss.ranking.presets import BUILT_IN_PRESETS
from cbir_faiss.reader import Location, as_list
from cbir_faiss.vectors.arrays import Features


def is_database(location: Location) -> bool:
    """Tell a URL from a folder. Any scheme counts, so that no error shows a mistyped URL's password as a path."""
    return isinstance(location, str) and "://" in location


class Index(IndexFinder):
    """A searchable collection of images. Get one from `open`, `create`, `build` or `from_manifest`.

    Threads can share one, and each call sees the latest commit. A method that changes the index is all or nothing,
    and durable when it returns. It raises `IndexBusyError` if another writer holds the index for ten seconds,
    `StorageError` if the disk fails, and `InputError` on a published copy.
    """

    def __init__(self, backend: Backend, report: BuildReport | None = None) -> None:
        super().__init__(backend)
        self.report = report or BuildReport()
        """What `build` or `from_manifest` did, if it returned this object."""

    # Opening and building

    @classmethod
    def open(cls, location: Location) -> Self:
        """Open an existing index.

        Args:
            location: The index's folder, or the postgresql:// URL that it was published to.

        Returns:
            The index. Close it, or use it in a `with` block.

        Raises:
            StorageError: There is no index there, or it is damaged.
            MissingExtraError: It is a URL, and the `postgres` extra isn't installed.

        >>> with Index.open("demo.cbir") as index:
        ...     "cat/00.jpg" in index
        True
        """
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
        """Make an empty index, for `add` to fill.

        Args:
            path: A new or empty folder.
            descriptors: The names of the descriptors to hold, in place of the defaults.
            also: The names of descriptors to hold besides the others.
            config: A TOML file or a dict that lists every descriptor with its options, in place of names.

        Returns:
            The open index.

        Raises:
            StorageError: The folder holds an index already, or anything else.
            InputError: A descriptor or one of its options isn't valid.

        >>> len(Index.create("empty.cbir"))
        0
        """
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
        lists: Sequence[str] = (),
        prefix: str = "",
        exclude: Sequence[str] = (),
        clear_excludes: bool = False,
        force: bool = False,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: OnProgress | None = None,
    ) -> Self:
        """Index the images below a folder, or bring their index up to date.

        It commits about once a second, so an interrupted build is searchable, and the next one resumes it.

        Args:
            folder: The images. They are only read.
            path: The index's own folder: new, empty or already an index.
            descriptors: The names of a new index's descriptors, in place of the defaults. An existing one gains them.
            also: The names of descriptors to hold besides the defaults, or besides those that the index has.
            config: A TOML file or a dict that lists every descriptor with its options, in place of names.
            metadata: A CSV or JSON Lines file with an `id` column, or a dict by id. It is merged into what is stored.
            lists: The columns of that file whose cells hold several values, such as `red|sale`.
            prefix: Starts each id, before a slash, so that several folders can share an index.
            exclude: Globs of files and folders to pass over. They add to those of the folder's earlier builds.
            clear_excludes: Forget the globs of earlier builds.
            force: Accept a folder that lacks most of the images that were indexed from it.
            workers: How many processes to use. The default is one for each core.
            scheduler: The address of a Dask scheduler, whose workers are used in place of local processes.
            progress: Is called with how many files are done, and how many there are to do.

        Returns:
            The open index. Its `report` says what was added, removed and skipped.

        Raises:
            InputError: An argument isn't valid, or the folder looks like the wrong one. Nothing has changed.
            StorageError: `path` holds something other than an index, or can't be written.

        >>> Index.build("pictures/cat", "cats.cbir").report.skipped
        []
        """
        from cbir_faiss.ingest.batches import Runner
        from cbir_faiss.ingest.build import Scope, from_folder
        from cbir_faiss.ingest.config import Choice
        from cbir_faiss.ingest.updates import read_metadata

        path, runner = _folder(path), Runner(workers, scheduler, progress)
        scope = Scope(Path(folder), prefix, exclude, clear_excludes, force)
        rows = read_metadata({} if metadata is None else metadata, lists)
        report = from_folder(scope, path, Choice(descriptors, also, config), rows, runner)
        return cls(Store(path), report)

    @classmethod
    def from_manifest(
        cls,
        manifest: Location,
        path: Location,
        *,
        descriptors: Sequence[str] | None = None,
        also: Sequence[str] | None = None,
        config: ConfigSource | None = None,
        lists: Sequence[str] = (),
        refetch: bool = False,
        timeout: float = TIMEOUT,
        workers: int | None = None,
        progress: OnProgress | None = None,
    ) -> Self:
        """Add the images that a file lists, with their ids and metadata. The index is made if need be.

        Bad rows are skipped and reported. It commits about once a second, and a second run reads only the images
        that are new, changed or were skipped. It removes nothing.

        Args:
            manifest: CSV or JSON Lines with the columns `id` and `image`; all others are metadata. An image is a
                path from the manifest's folder, or with the `remote` extra any URL that fsspec reads.
            path: The index's own folder.
            descriptors, also, config: The descriptors to hold, as for `build`.
            lists: The columns whose cells hold several values, such as `red|sale`.
            refetch: Read every image again, for URLs whose content has changed.
            timeout: The seconds that one download may take.
            workers: How many processes to use. The default is one for each core.
            progress: Is called with how many images are done, and how many there are to do.

        Returns:
            The open index. Its `report` says what was added and skipped.

        Raises:
            InputError: The manifest as a whole, or another argument, isn't valid. Nothing has changed.
            MissingExtraError: It has URLs, and the `remote` extra isn't installed.
            StorageError: `path` holds something other than an index, or can't be written.

        >>> with open("products.csv", "w") as file:
        ...     print("id,image,price", "sku-1,query.jpg,9.50", sep="\\n", file=file)
        >>> Index.from_manifest("products.csv", "products.cbir").ids()
        ['sku-1']
        """
        from cbir_faiss.ingest.batches import Runner
        from cbir_faiss.ingest.config import Choice
        from cbir_faiss.ingest.manifest import from_manifest, read_manifest

        path, runner = _folder(path), Runner(workers, None, progress, timeout)
        report = from_manifest(read_manifest(manifest, lists), path, Choice(descriptors, also, config), refetch, runner)
        return cls(Store(path), report)

    # Changing

    def add(
        self, id: Id, image: ImageSource, metadata: GivenMetadata | None = None, vectors: Features | None = None
    ) -> None:
        """Add an image, or replace the one with that id, along with its metadata and vectors.

        Args:
            id: Text of up to 1,024 characters. An integer or a UUID is stored as text.
            image: A path, bytes, an open file, a PIL image or a uint8 array.
            metadata: JSON values by key, up to 64 kB. Decimals, dates and UUIDs are converted.
            vectors: The image's vector for each of the names that `add_vectors` made.

        Raises:
            ImageError: The image can't be read.
            InputError: The id, the metadata or a vector isn't valid.

        >>> shop = Index.create("shop.cbir")
        >>> shop.add("sku-1", "query.jpg", {"brand": "acme"})
        >>> shop.search("query.jpg")[0].id
        'sku-1'
        """
        self.add_many([(id, image, metadata, vectors)])

    def add_many(self, items: Iterable[Addition] | ImagesById, *, skip_bad: bool = False) -> list[Skipped]:
        """Add or replace many images in one commit.

        Args:
            items: Tuples of `add`'s arguments, or images by id. Each is read before the next is asked for, so a
                generator may reuse a buffer or close its files.
            skip_bad: Go on without an item that `add` would refuse.

        Returns:
            The id and the reason of each item that was skipped.

        Raises:
            ImageError, InputError: As for `add`, unless `skip_bad` is set.

        >>> items = [(1, "query.jpg", {"price": 9.5}), (2, b"not an image")]
        >>> [id for id, reason in Index.create("stock.cbir").add_many(items, skip_bad=True)]
        ['2']
        """
        from cbir_faiss.ingest.additions import add_images

        with self.store.writing() as writer:
            return add_images(writer, items.items() if isinstance(items, Mapping) else items, skip_bad)

    def update_metadata(self, id: Id, changes: GivenMetadata) -> Metadata:
        """Change an image's metadata, without reading the image.

        Args:
            id: The image.
            changes: Values to write over the stored ones. None clears a key, and keys that aren't named stay.

        Returns:
            All of the image's metadata.

        Raises:
            UnknownIdError: No image has the id.
            InputError: A value can't be stored.

        >>> index.update_metadata("cat/00.jpg", {"price": 9.5})["price"]
        9.5
        """
        return self.update_metadata_many({as_id(id): changes})[as_id(id)]

    def update_metadata_many(
        self, changes: MetadataSource, *, lists: Sequence[str] = (), skip_unknown: bool = False
    ) -> dict[str, Metadata]:
        """Change the metadata of many images in one commit, as `update_metadata` does.

        Args:
            changes: A dict of changes by id, or a CSV or JSON Lines file with an `id` column. An empty cell clears
                its key.
            lists: The columns of that file whose cells hold several values, such as `red|sale`.
            skip_unknown: Pass over the ids that the index lacks.

        Returns:
            All of the metadata of each image that was found, by id.

        Raises:
            UnknownIdError: The index lacks an id, and `skip_unknown` isn't set.
            InputError: The file can't be read, or a value can't be stored.

        >>> list(index.update_metadata_many({"cat/00.jpg": {"sale": True}, "gone": {}}, skip_unknown=True))
        ['cat/00.jpg']
        """
        from cbir_faiss.ingest.updates import read_metadata, update_many

        rows = read_metadata(changes, lists)
        with self.store.writing() as writer:
            return update_many(writer, rows, skip_unknown)

    def add_vectors(
        self,
        name: str,
        vectors: ArrayLike | Location,
        ids: Sequence[Id] | None = None,
        metric: VectorMetric | None = None,
    ) -> None:
        """Store vectors that were computed elsewhere, so that queries can weight them like any descriptor.

        Args:
            name: What queries will call them. An earlier call's name adds to or replaces its vectors.
            vectors: A 2-D array, or a .npy file of one, with a row for each of `ids`.
            ids: The images. The default is all of them, in the order of `ids()`.
            metric: How they are compared. The default is cosine.

        Raises:
            UnknownIdError: The index lacks one of the ids.
            InputError: The vectors have the wrong shape or aren't finite, or a computed descriptor has the name.
        """
        from cbir_faiss.ingest.vectors import add_vectors

        listed = None if ids is None else [as_id(id) for id in as_list(ids)]
        with self.store.writing() as writer:
            add_vectors(writer, name, vectors, self.ids() if listed is None else listed, metric)

    def remove(self, id: Id) -> None:
        """Remove an image, with its metadata and vectors. Its file stays, so the next `build` finds it again.

        Args:
            id: The image.

        Raises:
            UnknownIdError: No image has the id.
        """
        self.remove_many([id])

    def remove_many(self, ids: Iterable[Id]) -> None:
        """Remove many images in one commit, as `remove` does.

        Args:
            ids: The images.

        Raises:
            UnknownIdError: The index lacks one of the ids.
        """
        listed = [as_id(id) for id in as_list(ids)]
        with self.store.writing() as writer:
            for id in dict.fromkeys(map(writer.require, listed)):
                writer.delete(id)

    def purge(self) -> int:
        """Discard the metadata and supplied vectors that builds have retained for pictures that are gone.

        Returns:
            The number of pictures whose metadata and vectors were discarded.
        """
        with self.store.writing() as writer:
            return RetainedTable(writer.connection, writer.folder).clear()

    def save_preset(
        self,
        name: str,
        *,
        weights: Mapping[str, float | list[float]],
        shortlist: Sequence[Stage | Mapping[str, object]] = (),
    ) -> None:
        """Keep a ranking in the index, for queries to name as their `preset`.

        Args:
            name: Up to 64 letters, digits, dots, dashes and underscores. It replaces a saved preset of that name.
            weights: By descriptor, as in a query.
            shortlist: Stages that run first, as in a query.

        Raises:
            InputError: The name is a built-in preset's, or the ranking doesn't fit this index.

        >>> index.save_preset("hues", weights={"kdeh-hue": 1})
        >>> index.search("query.jpg", preset="hues").weights
        {'kdeh-hue': 1.0}
        """
        check_name(name)
        if name in BUILT_IN_PRESETS:
            raise InputError(f'"{name}" is a built-in preset. Choose another name.')
        preset = parse(Preset, {"weights": weights, "shortlist": shortlist})
        with self.store.writing() as writer, self._backend.snapshot() as snapshot:
            make_plan(snapshot, Ranking(weights=preset.weights, shortlist=list(preset.shortlist)))
            writer.header.presets[name] = preset

    # Looking after

    def backup(self, path: Location) -> int:
        """Copy the latest commit to another folder. Others may go on reading and writing meanwhile.

        Args:
            path: A new or empty folder. The copy is an index like any other.

        Returns:
            The number of images in the copy.

        Raises:
            StorageError: The folder holds anything, or the copy can't be written. None is left behind.
            InputError: This is a published copy.

        >>> index.backup("backup.cbir") == len(index)
        True
        """
        return self.store.backup(_folder(path))

    def verify(self) -> Verification:
        """Check every entry against its checksum, and make any damaged FAISS files again.

        Returns:
            The `problems`, which are empty if the index is sound; the `damaged_ids`; and the files `rebuilt`.

        Raises:
            InputError: This is a published copy.

        >>> index.verify().problems
        []
        """
        with self.store.snapshot() as snapshot:
            return verify(snapshot)

    def publish(self, url: str, *, thumbnails: bool = True) -> Publication:
        """Copy the index to PostgreSQL, or only what has changed since the last time, in one transaction.

        Args:
            url: A postgresql:// URL of a database. `Index.open` takes the same one.
            thumbnails: Copy a small picture of each image too, for the search page.

        Returns:
            How many images the copy has, and how many were copied and removed.

        Raises:
            StorageError: The database can't be reached or written. The copy is as it was.
            MissingExtraError: The `postgres` extra isn't installed.
        """
        import_extra("psycopg", "postgres", "PostgreSQL")
        from cbir_faiss.backends.postgres.publish import publish

        with self.store.snapshot() as snapshot:
            return publish(snapshot, url, thumbnails)

    @property
    def is_published(self) -> bool:
        """Whether this is a read-only copy in a database."""
        return not isinstance(self._backend, Store)

    @property
    def store(self) -> Store:
        """The folder behind this index. Raises InputError for a published copy, which has none."""
        if not isinstance(self._backend, Store):
            raise InputError("a published index is read-only. Use the index's folder, and publish it again.")
        return self._backend


def _folder(path: Location) -> Path:
    """Return the index's folder as an absolute path, which holds even if a callback changes directory."""
    if is_database(path):
        raise InputError("an index is built in a folder. Use publish to copy it to a database.")
    return Path(path).absolute()
