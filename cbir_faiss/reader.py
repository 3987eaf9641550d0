"""The read-only half of `Index`, which works on a folder and on a published copy alike."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from pathlib import Path
from typing import Self, TypeVar, Unpack

from cbir_faiss.backends.interface import Backend, KeyKind, Snapshot
from cbir_faiss.errors import CbirError, InputError
from cbir_faiss.export import ExportManifest, export, read_matrix
from cbir_faiss.images.sources import ImageSource
from cbir_faiss.info import Info, describe_index
from cbir_faiss.models import MAX_COUNT, Filter, Id, Metadata, OnProgress, Query, Where, as_id, parse
from cbir_faiss.options import QueryOptions
from cbir_faiss.querying import Example, answer, answer_all, resolve
from cbir_faiss.ranking.results import Hits
from cbir_faiss.vectors.arrays import Floats, batches

Location = str | os.PathLike[str]
Item = TypeVar("Item")

BATCH = 256  # queries


class IndexReader:
    """What can be asked of an index. Each call sees one commit, the latest."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def close(self) -> None:
        """Release the index's files or connections. Leaving a `with` block does this too."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Searching

    def search(self, image: Example | None = None, **options: Unpack[QueryOptions]) -> Hits:
        """Find the images that are most like an example.

        Args:
            image: A path, bytes, an open file, a PIL image, a uint8 array, or features from `extract`.
                Leave it out to search by `id`, `palette` or `text`.
            **options: The fields of `Query`, such as `k`, `preset`, `weights`, `where` and `group_by`.

        Returns:
            A list of hits, best first. Each has `id`, `distance`, `parts` and `metadata`.

        Raises:
            InputError: An option isn't valid. For an id that the index lacks, it is an `UnknownIdError`.
            ImageError: The image can't be read.

        >>> [hit.metadata["folder"] for hit in index.search("query.jpg", k=3)]
        ['coffee', 'coffee', 'coffee']
        >>> hits = index.search(id="cat/00.jpg", weights={"kdeh-hsv": 2, "kdeh-edge": 1}, k=1)
        >>> sorted(hits[0].parts)
        ['kdeh-edge', 'kdeh-hsv']
        """
        return self.run(parse(Query, options), image)

    def run(self, query: Query, image: Example | None = None) -> Hits:
        """Search with options that are already in a `Query`.

        Args:
            query: The options.
            image: As for `search`.

        Returns:
            The hits, best first.

        Raises:
            CbirError: As for `search`.
        """
        with self._backend.snapshot() as snapshot:
            hits = answer(snapshot, query, image)
        hits.as_html = self._as_html
        return hits

    def search_many(
        self, images: Iterable[Example] = (), *, ids: Iterable[Id] = (), **options: Unpack[QueryOptions]
    ) -> list[Hits]:
        """Run many searches with the same options, on one commit. It is faster than a loop, with the same hits.

        Args:
            images: Examples, as for `search`.
            ids: Stored images to search from.
            **options: As for `search`.

        Returns:
            The hits for each image, and then for each id.

        Raises:
            CbirError: As for `search`, for the first query that fails.

        >>> [len(hits) for hits in index.search_many(["query.jpg"], ids=["cat/00.jpg"], k=5)]
        [5, 5]
        """
        query, examples, stored = parse(Query, options), _several(images), list(map(as_id, as_list(ids)))
        if query.id is not None:
            raise InputError("search_many takes a list as ids, not id.")
        with self._backend.snapshot() as snapshot:
            return list(self._search_all(snapshot, query, examples, stored))

    def neighbors(
        self, *, of: Where | None = None, progress: OnProgress | None = None, **options: Unpack[QueryOptions]
    ) -> Iterator[tuple[str, Hits]]:
        """Search from every stored image in turn, on one commit.

        Args:
            of: Search only from the images that meet this filter. `where` filters the hits.
            progress: Called with the number of images that are done, and the number in all.
            **options: As for `search`.

        Yields:
            Each id in sorted order, with its hits. An image that lacks a weighted descriptor is passed over.

        Raises:
            InputError: An option isn't valid.

        >>> id, hits = next(index.neighbors(k=3))
        >>> id, len(hits)
        ('astronaut/00.jpg', 3)
        """
        query = parse(Query, options)
        if query.id is not None:
            raise InputError("neighbors searches from every image, so it takes no id.")
        with self._backend.snapshot() as snapshot:
            sources = snapshot.select(_checked(of), resolve(snapshot, query, True).names)
            ids = sorted(record.id for some in batches(sources.slots, 4096) for record in snapshot.records(some))
            for done, found in enumerate(zip(ids, self._search_all(snapshot, query, [], ids), strict=True), 1):
                yield found
                if progress:
                    progress(done, len(ids))

    def _search_all(
        self, snapshot: Snapshot, query: Query, examples: Iterable[Example], ids: list[str]
    ) -> Iterator[Hits]:
        """Each example is read before the next is asked for, as a generator may reuse its buffer."""
        by_id = ((query.model_copy(update={"id": id}), None) for id in ids)
        asked = chain(((query, example) for example in examples), by_id)
        while outcomes := answer_all(snapshot, islice(asked, BATCH)):
            for outcome in outcomes:
                if isinstance(outcome, CbirError):
                    raise outcome
                outcome.as_html = self._as_html
                yield outcome

    def _as_html(self, hits: Hits) -> str:
        from cbir_faiss.reports.notebook import hits_html

        return hits_html(hits, self.thumbnail, hits.notes)

    # Looking inside

    def __len__(self) -> int:
        with self._backend.snapshot() as snapshot:
            return snapshot.total

    def __contains__(self, id: Id) -> bool:
        try:
            self.metadata(id)
        except InputError:
            return False
        return True

    def ids(self, offset: int = 0, limit: int | None = None, where: Where | None = None) -> list[str]:
        """List the images.

        Args:
            offset: How many ids to pass over.
            limit: The most ids to return.
            where: A filter, as for `search`.

        Returns:
            The ids, in sorted order.

        Raises:
            InputError: The filter isn't valid, or a number is negative.

        >>> index.ids(limit=2, where={"folder": "cat"})
        ['cat/00.jpg', 'cat/01.jpg']
        """
        if offset < 0 or (limit or 0) < 0:
            raise InputError("offset and limit can't be negative.")
        with self._backend.snapshot() as snapshot:
            return snapshot.ids(offset, MAX_COUNT if limit is None else limit, _checked(where))

    def count(self, where: Where | None = None) -> int:
        """Count the images that meet a filter.

        Args:
            where: A filter, as for `search`.

        Returns:
            The number of images.

        Raises:
            InputError: The filter isn't valid.
        """
        with self._backend.snapshot() as snapshot:
            return len(snapshot.select(_checked(where)).slots) if where else snapshot.total

    def extract(self, image: ImageSource) -> dict[str, Floats]:
        """Compute an image's features, which `search` takes in place of the image.

        Args:
            image: A path, bytes, an open file, a PIL image or a uint8 array.

        Returns:
            A vector for each descriptor of this index that comes from pixels. A histogram sums to 1.

        Raises:
            ImageError: The image can't be read.

        >>> index.extract("query.jpg")["kdeh-hue"].shape
        (20,)
        """
        from cbir_faiss.vectors.extraction import Extractor, computed

        with self._backend.snapshot() as snapshot:
            row_format = snapshot.row_format
        return Extractor(row_format, computed(row_format)).one(image).features

    def features(self, id: Id) -> dict[str, Floats]:
        """Read a stored image's features.

        Args:
            id: One image. For all of them, use `matrix`.

        Returns:
            A vector for each descriptor that the image has.

        Raises:
            UnknownIdError: No image has the id.
        """
        with self._backend.snapshot() as snapshot:
            slots = snapshot.find([as_id(id)])
            return snapshot.row_format.unpack(snapshot.read(slots)[0], snapshot.held_by(slots[0]))

    def matrix(self, name: str) -> Floats:
        """Read one descriptor of every image.

        Args:
            name: The descriptor.

        Returns:
            An array with a row for each of `ids()`. The row of an image that lacks the descriptor is NaN.

        Raises:
            InputError: The index has no such descriptor.

        >>> index.matrix("kdeh-hue").shape
        (144, 20)
        """
        with self._backend.snapshot() as snapshot:
            return read_matrix(snapshot, name)

    def metadata(self, id: Id) -> Metadata:
        """Read a stored image's metadata.

        Args:
            id: The image.

        Returns:
            A new dict of what was given for it, over the built-in keys such as `folder`, `width` and `height`.

        Raises:
            UnknownIdError: No image has the id.

        >>> index.metadata("cat/00.jpg")["width"]
        320
        """
        with self._backend.snapshot() as snapshot:
            return snapshot.records(snapshot.find([as_id(id)]))[0].metadata()

    def metadata_keys(self) -> dict[str, KeyKind]:
        """List the metadata keys that filters can use.

        Returns:
            Up to 1,000 keys, each with "number" or "date" if a range can filter it, or else "text".
        """
        with self._backend.snapshot() as snapshot:
            return snapshot.metadata_keys()

    def metadata_values(self, key: str, prefix: str = "", limit: int = 20) -> list[str]:
        """Suggest values for a filter.

        Args:
            key: A metadata key.
            prefix: How the values start, in any letter case.
            limit: The most values to return.

        Returns:
            The values as text, commonest first.

        Raises:
            InputError: The key isn't valid text.
        """
        _checked({key: prefix})
        with self._backend.snapshot() as snapshot:
            return snapshot.metadata_values(key, prefix, limit)

    def path(self, id: Id) -> Path | None:
        """Find a stored image's file.

        Args:
            id: The image.

        Returns:
            Where the file is or was last seen. None for an image that was added, and in a published copy.

        Raises:
            UnknownIdError: No image has the id.
        """
        with self._backend.snapshot() as snapshot:
            snapshot.find([as_id(id)])
            return snapshot.path(as_id(id))

    def thumbnail(self, id: Id, size: int | None = None) -> bytes:
        """Make a small picture of a stored image.

        Args:
            id: The image.
            size: The long side in pixels, from 16 to 4,096. The default is 256.

        Returns:
            The bytes of a JPEG.

        Raises:
            UnknownIdError: No image has the id.
            ImageError: Its file is gone, or has changed since it was indexed.
        """
        from cbir_faiss.images.thumbnails import THUMBNAIL_SIZE, make_thumbnail

        if size is not None and not 16 <= size <= 4096:
            raise InputError(f"a thumbnail's size is from 16 to 4,096 pixels, not {size}.")
        with self._backend.snapshot() as snapshot:
            if size is None or size == THUMBNAIL_SIZE:
                return snapshot.thumbnail(as_id(id))
            content = snapshot.content(as_id(id))
        return make_thumbnail(content, size)

    def info(self) -> Info:
        """Describe the index.

        Returns:
            Plain data: the number of images, the descriptors with their options, and the presets.

        >>> index.info()["presets"]["texture"]["weights"]
        {'fine-patterns': 1.0, 'coarse-patterns': 1.0}
        """
        with self._backend.snapshot() as snapshot:
            return describe_index(snapshot)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Open a consistent, read-only view of the index.

        Returns:
            A context manager. Its view is for this package's own tools, such as `evaluate`, and may change.
        """
        return self._backend.snapshot()

    def export(self, path: Location, descriptors: Sequence[str] | None = None) -> ExportManifest:
        """Write descriptors as a standard FAISS file, for programs that have FAISS alone.

        Args:
            path: The file to write. The manifest goes to the same name with `.json` added.
            descriptors: Which to write. The default is those of the `similar` preset.

        Returns:
            The manifest: the descriptors, the center that was subtracted, and each row's id.

        Raises:
            InputError: A descriptor is unknown or can't be exported, or the path lies inside an index.
            StorageError: The file can't be written.
        """
        with self._backend.snapshot() as snapshot:
            return export(snapshot, path, descriptors and as_list(descriptors))


def as_list(items: Iterable[Item]) -> list[Item]:
    return list(_several(items))


def _several(items: Iterable[Item]) -> Iterable[Item]:
    if isinstance(items, str | bytes | os.PathLike | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"expected a list, not one {type(items).__name__}.")
    return items


def _checked(where: Where | None) -> Where | None:
    return parse(Filter, {"where": where}).where
