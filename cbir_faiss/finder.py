"""The part of `Index` that finds the same picture, as opposed to similar ones."""

from collections.abc import Mapping
from typing import TypedDict, Unpack

from cbir_faiss.images.sources import ImageSource
from cbir_faiss.matching.duplicates.query import DuplicatesQuery, find_duplicates
from cbir_faiss.matching.duplicates.report import Duplicates
from cbir_faiss.matching.search import Matches, MatchQuery, find_matches
from cbir_faiss.models import Id, OnProgress, Where, parse
from cbir_faiss.reader import IndexReader, Location


class MatchOptions(TypedDict, total=False):
    id: Id | None
    k: int
    where: Where | None


class DuplicatesOptions(TypedDict, total=False):
    where: Where | None
    folder: Location | None
    preset: str | None
    weights: Mapping[str, float | list[float]] | None


class IndexFinder(IndexReader):
    """`match` and `duplicates`. Neither changes the index or any file."""

    def match(self, image: ImageSource | None = None, **options: Unpack[MatchOptions]) -> Matches:
        """Find the images that show the same picture, however it was cropped, pasted, captioned or recolored.

        Args:
            image: A path, bytes, an open file, a PIL image or a uint8 array. Leave it out to match by `id`.
            **options: `id` of a stored image, which is left out; `k`, the most matches to return (20); and
                `where`, conditions on the metadata.

        Returns:
            Only verified matches, best first, so perhaps none. Each has `id`, `score` and `metadata`, and the
            corners of what the two pictures share as `region` and `query_region`.

        Raises:
            InputError: An option isn't valid, or the index wasn't built with `also=["keypoints"]`.
            ImageError: The image can't be read.
        """
        query = parse(MatchQuery, options)
        with self.snapshot() as snapshot:
            return find_matches(snapshot, query, image)

    def duplicates(self, threshold: float | None = None, **options: Unpack[DuplicatesOptions]) -> list[list[str]]:
        """Find the groups of copies. Keeping only the first of each loses no picture.

        Args:
            threshold: Group look-alikes within this distance instead. Those are not verified to be copies.
            **options: As for `duplicates_report`, which also tells how the copies differ and what was left out.

        Returns:
            Lists of ids, each with the one to keep first.

        Raises:
            InputError: An option isn't valid.
        """
        return self.duplicates_report(threshold, **options).ids()

    def duplicates_report(
        self,
        threshold: float | None = None,
        *,
        progress: OnProgress | None = None,
        **options: Unpack[DuplicatesOptions],
    ) -> Duplicates:
        """Find the groups of copies, with each member's relation to the first, its size, date and path.

        Args:
            threshold: Group look-alikes within this distance instead. Those are not verified to be copies.
            progress: Called with the steps done and the steps in all.
            **options: `where`, conditions on the metadata; `folder`, to learn which of its files the index has
                already; `preset` or `weights`, to group look-alikes by that ranking.

        Returns:
            The `groups`, the bytes that deleting the spare copies `frees`, and the files that were `left_out`
            because they have gone or changed. For a `folder`, also its pictures that are `new`.

        Raises:
            InputError: An option isn't valid, or the folder can't be read.
        """
        query = parse(DuplicatesQuery, {**options, "threshold": threshold})
        with self.snapshot() as snapshot:
            return find_duplicates(snapshot, query, progress)
