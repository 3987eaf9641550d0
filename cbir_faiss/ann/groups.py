"""Which FAISS indexes a collection gets. Each holds one group of descriptors."""

from collections.abc import Container
from pkgutil import resolve_name
from typing import TypeAlias

from cbir_faiss.ann.interface import AnnIndex
from cbir_faiss.descriptors.presets import WEIGHTS, built_in_weights
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.intersection import Intersection
from cbir_faiss.vectors.rows import RowFormat

Group: TypeAlias = tuple[str, ...]

# By name, so that FAISS is imported only when an index is used.
KINDS = {
    "fast-scan": "cbir_faiss.ann.fast_scan:FastScanIndex",
    "flat": "cbir_faiss.ann.flat:FlatIndex",
    "keypoints": "cbir_faiss.ann.keypoints:KeypointIndex",
}
KDEH = ("kdeh-hsv", "kdeh-rg", "kdeh-hue", "kdeh-edge")  # what palettes and the paper's rankings weight
MEDIUM = 4000  # images: from here, the default preset has an index of its own, which is quicker to scan
LARGE = 40_000  # from here, so has every preset and long vector


def choose_groups(row_format: RowFormat, total: int) -> list[Group]:
    """Return the groups, smallest first. A query uses the first that has all its reduced descriptors."""
    columns = row_format.columns.values()
    reduced = [column for column in columns if column.index_kind == "fast-scan"]
    wanted: list[Container[str]] = [row_format.columns]
    if total >= LARGE:
        presets = built_in_weights({name: spec.type for name, spec in row_format.specs.items()})
        wanted += [*presets.values(), KDEH, *([each.name] for each in reduced if not isinstance(each, Intersection))]
    elif total >= MEDIUM:
        wanted += [WEIGHTS["similar"]]
    groups = [tuple(column.name for column in reduced if column.name in names) for names in wanted]
    groups += [(column.name,) for column in columns if column.index_kind and column not in reduced]
    return sorted(filter(None, dict.fromkeys(groups)), key=len)


def index_class(column: Column) -> type[AnnIndex]:
    """Return the kind of index that holds the column."""
    kind: type[AnnIndex] = resolve_name(KINDS[str(column.index_kind)])
    return kind
