"""The presets as they apply to one index: the built-in ones, cut to its descriptors, and those saved in it."""

from collections.abc import Collection

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.descriptors.presets import MEANING, WEIGHTS, built_in_weights
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.models import Preset, Stage
from cbir_faiss.vectors.metrics.intersection import Intersection

SIMILAR = "similar"
HIERARCHICAL = "hierarchical"
BUILT_IN_PRESETS = (*WEIGHTS, MEANING, HIERARCHICAL)


def presets(snapshot: Snapshot, without: Collection[str] = ()) -> dict[str, Preset]:
    """Return the presets that work on this index. The built-in ones do `without` the named descriptors.

    They also do without a descriptor that most images still lack, as during a build, so that it hides none of them.
    """
    specs, columns = snapshot.row_format.specs, snapshot.row_format.columns
    usable = [name for name, column in columns.items() if column.ranks and name not in without]
    computed = [name for name in usable if not specs[name].supplied] or usable
    filled = [name for name in computed if name not in unfilled(snapshot)] or computed
    filled += [name for name in usable if name not in computed and name not in snapshot.missing]
    weights = built_in_weights({name: specs[name].type for name in filled})
    if SIMILAR not in weights and filled:
        histograms = [name for name in filled if isinstance(columns[name], Intersection)]
        weights = {SIMILAR: dict.fromkeys(histograms or filled, 1.0)} | weights
    found = {name: Preset.model_construct(weights=_as_floats(each)) for name, each in weights.items()}
    if {"moments-a", "moments-b"} <= columns.keys():
        first = Stage(weights={"moments-a": 1.0}, k=100)
        found[HIERARCHICAL] = Preset.model_construct(weights={"moments-b": 1.0}, shortlist=(first,))
    for name, saved in snapshot.header.presets.items():
        if columns.keys() >= {*saved.weights, *(each for stage in saved.shortlist for each in stage.weights)}:
            found[name] = saved
    return found


def unfilled(snapshot: Snapshot) -> list[str]:
    """Return the descriptors that half of the images or more lack."""
    return [name for name, lacking in snapshot.missing.items() if 2 * lacking >= snapshot.total]


def default_name(snapshot: Snapshot, found: Collection[str]) -> str:
    # A user's own preset may be named "meaning", from before there was a built-in one.
    return MEANING if MEANING in found and MEANING not in snapshot.header.presets else SIMILAR


def find_preset(snapshot: Snapshot, name: str | None, without: Collection[str] = ()) -> tuple[Preset, list[str]]:
    """Return the named or default preset, and a note if it does without a descriptor that it would otherwise use."""
    found = presets(snapshot, without)
    chosen = default_name(snapshot, found) if name is None else name
    if chosen not in found:
        held = ", ".join(found) or "none"
        if chosen in BUILT_IN_PRESETS or chosen in snapshot.header.presets:
            raise InputError(f'this index lacks the descriptors of the preset "{chosen}". It has: {held}.')
        raise InputError(f"no preset named {quoted(chosen)}. This index has: {held}.")
    notes = []
    if snapshot.missing and chosen not in snapshot.header.presets:
        whole = built_in_weights({name: spec.type for name, spec in snapshot.row_format.specs.items()})
        for each in whole.get(default_name(snapshot, whole) if name is None else name, ()):
            if each in snapshot.missing and each not in found[chosen].weights:
                lacking = f"{snapshot.missing[each]:,} of the {snapshot.total:,} images"
                notes.append(f'ranked without "{each}", as {lacking} have no such vector yet. Run build again.')
    return found[chosen], notes


def _as_floats(weights: dict[str, float]) -> dict[str, float | list[float]]:
    return {name: float(weight) for name, weight in weights.items()}
