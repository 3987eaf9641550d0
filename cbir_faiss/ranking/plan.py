"""From a ranking's options to its stages and weights."""

from typing import NamedTuple

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.errors import InputError
from cbir_faiss.models import Preset, Ranking, Stage, Weights
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.metrics.intersection import Intersection

DEFAULT_PRESET = "similar"
HIERARCHICAL = "hierarchical"
BUILT_IN_PRESETS = (*WEIGHTS, HIERARCHICAL)


class Plan(NamedTuple):
    stages: list[tuple[Weighting, int]]
    weighting: Weighting
    names: tuple[str, ...]
    """Every descriptor that a stage or the final weights use."""


def make_plan(snapshot: Snapshot, ranking: Ranking) -> Plan:
    if ranking.weights is not None or ranking.shortlist is not None:
        return _make_plan(snapshot, ranking)
    key = Plan, ranking.preset
    if key not in snapshot.memo:
        snapshot.memo[key] = _make_plan(snapshot, ranking)
    plan: Plan = snapshot.memo[key]
    return plan


def _make_plan(snapshot: Snapshot, ranking: Ranking) -> Plan:
    weights, stages = ranking.weights, ranking.shortlist
    if weights is None or ranking.preset is not None:
        name = DEFAULT_PRESET if ranking.preset is None else ranking.preset
        preset = _preset(snapshot, name)
        if preset is None:
            held = ", ".join(presets(snapshot))
            if name in BUILT_IN_PRESETS or name in snapshot.header.presets:
                raise InputError(f'this index lacks the descriptors of the preset "{name}". It has: {held}.')
            raise InputError(f'no preset named "{name}". This index has: {held}.')
        weights = preset[0] if weights is None else weights
        stages = preset[1] if stages is None else stages
    weighting = Weighting(snapshot.row_format, weights)
    if not stages:
        return Plan([], weighting, weighting.names)
    steps = [(Weighting(snapshot.row_format, stage.weights), stage.k) for stage in stages]
    names = dict.fromkeys([*weighting.names, *(name for step, _ in steps for name in step.names)])
    return Plan(steps, weighting, tuple(names))


def presets(snapshot: Snapshot) -> dict[str, Preset]:
    """Return the presets that work on this collection, as they apply to it."""
    found = {name: _preset(snapshot, name) for name in (*BUILT_IN_PRESETS, *snapshot.header.presets)}
    return {name: Preset(weights=each[0], shortlist=tuple(each[1])) for name, each in found.items() if each}


def _preset(snapshot: Snapshot, name: str) -> tuple[Weights, list[Stage]] | None:
    columns = {name: column for name, column in snapshot.row_format.columns.items() if column.ranks}
    if saved := snapshot.header.presets.get(name):
        needed = [*saved.weights, *(each for stage in saved.shortlist for each in stage.weights)]
        return (saved.weights, list(saved.shortlist)) if columns.keys() >= set(needed) else None
    if name == HIERARCHICAL:
        if columns.keys() >= {"moments-a", "moments-b"}:
            return {"moments-b": 1.0}, [Stage(weights={"moments-a": 1.0}, k=100)]
        return None
    if snapshot.missing:
        # Nobody asked for a half-filled descriptor, so it must not hide the images that lack it.
        columns = {key: column for key, column in columns.items() if key not in snapshot.missing} or columns
    weights: Weights = {key: weight for key, weight in WEIGHTS.get(name, {}).items() if key in columns}
    if not weights and name == DEFAULT_PRESET:
        histograms = [key for key, column in columns.items() if isinstance(column, Intersection)]
        weights = dict.fromkeys(histograms or columns, 1.0)
    return (weights, []) if weights else None
