"""What an index holds, as plain data."""

from contextlib import suppress
from typing import Any

from typing_extensions import TypedDict

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.descriptors.base import Descriptor
from cbir_faiss.errors import InputError
from cbir_faiss.ranking.presets import default_name, presets
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.spec import Spec, find_type


class Info(TypedDict):
    total: int
    """The number of images."""
    commit: str
    """Changes whenever the index does."""
    descriptors: dict[str, dict[str, Any]]
    """Each one's options, `type`, `size`, `metric`, `version`, `summary` and `aspect`; how many images are `missing`
    it; and what it `answers`: searches by image, palette or text."""
    presets: dict[str, dict[str, Any]]
    """Each one's `weights` and `shortlist`."""
    default_preset: str


def describe_index(snapshot: Snapshot) -> Info:
    found = presets(snapshot)
    return Info(
        total=snapshot.total,
        commit=snapshot.commit,
        descriptors={
            name: _describe(spec, snapshot.row_format.columns[name], snapshot.missing.get(name, 0))
            for name, spec in sorted(snapshot.row_format.specs.items())
        },
        presets={name: preset.model_dump(mode="json") for name, preset in found.items()},
        default_preset=default_name(snapshot, found),
    )


def _describe(spec: Spec, column: Column, missing: int) -> dict[str, Any]:
    kind: type[Descriptor] = Descriptor  # type: ignore[type-abstract]
    with suppress(InputError):  # a plug-in that isn't installed here
        kind = kind if spec.supplied else find_type(spec.type)
    answers = {
        "image": column.ranks and not spec.supplied,
        "palette": bool(kind.palette_weight),
        "text": kind.describe_text is not Descriptor.describe_text,
    }
    facts = spec.model_dump(include={"type", "size", "metric", "version"}) | {"missing": missing}
    for_people = {
        "summary": kind.summary,
        "aspect": kind.aspect,
        "answers": [each for each in answers if answers[each]],
    }
    return spec.options | facts | for_people
