"""The fields of the query models, as keyword arguments. Generated from models.py by `make generated`."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from cbir_faiss.models import Count, Feedback, Id, Offset, Stage, Text, Where


class FilterOptions(TypedDict, total=False):
    where: Where | None
    """Conditions on the metadata, which every image must meet."""


class RankingOptions(FilterOptions, total=False):
    preset: Text | None
    """A named ranking. The default is `meaning` if the index has an embedding, or else `similar`."""
    weights: Mapping[str, float | list[float]] | None
    """Replaces the preset's weights. A list weights a descriptor's components."""
    shortlist: Sequence[Stage | Mapping[str, object]] | None
    """Replaces the preset's stages."""
    exact: bool
    """Guarantee the true top k."""
    feedback: Feedback
    """How to learn from marked images."""
    rerank: Literal["graph"] | None
    """Reorder by the collection's neighborhoods."""


class QueryOptions(RankingOptions, total=False):
    id: Id | None
    """Search from this stored image, and leave it out."""
    palette: Text | None
    """Search for colors in shares, as in `#d22:3,navy:1`."""
    text: Text | None
    """Search by words, alone or with an image, an id or a palette."""
    k: Count
    """How many hits to return."""
    offset: Offset
    """How many of the best hits to pass over."""
    exclude: Sequence[Id]
    """Ids to leave out. Unknown ones are ignored."""
    group_by: Text | None
    """Keep only the best hit for each value of this metadata key."""
    max_distance: float | None
    """Leave out hits that are farther than this."""
    relevant: Sequence[Id]
    """Ids marked as good results."""
    irrelevant: Sequence[Id]
    """Ids marked as bad results."""
    box: tuple[Offset, Offset, Count, Count] | None
    """Use only this x, y, width, height of the upright image, in pixels."""
    ignore_background: bool
    """Leave a plain background out of the image."""
