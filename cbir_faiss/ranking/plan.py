"""From a ranking's options to its stages and weights."""

from collections.abc import Collection
from typing import NamedTuple

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.models import Ranking
from cbir_faiss.ranking.presets import find_preset
from cbir_faiss.ranking.weighting import Weighting


class Plan(NamedTuple):
    stages: list[tuple[Weighting, int]]
    weighting: Weighting
    names: tuple[str, ...]
    """Every descriptor that a stage or the final weights use."""
    notes: list[str]


def make_plan(snapshot: Snapshot, ranking: Ranking, without: Collection[str] = ()) -> Plan:
    """Return the ranking's plan. A built-in preset does `without` the named descriptors."""
    if ranking.weights is not None or ranking.shortlist is not None or without:
        return _make_plan(snapshot, ranking, without)
    entry = Plan, ranking.preset
    if entry not in snapshot.memo:
        snapshot.memo[entry] = _make_plan(snapshot, ranking, without)
    plan: Plan = snapshot.memo[entry]
    return plan


def _make_plan(snapshot: Snapshot, ranking: Ranking, without: Collection[str]) -> Plan:
    weights, stages, notes = ranking.weights, ranking.shortlist, list[str]()
    if weights is None or ranking.preset is not None:
        preset, preset_notes = find_preset(snapshot, ranking.preset, without)
        if weights is None:
            weights, notes = preset.weights, preset_notes
        stages = list(preset.shortlist) if stages is None else stages
    weighting = Weighting(snapshot.row_format, weights)
    if not stages:
        return Plan([], weighting, weighting.names, notes)
    steps = [(Weighting(snapshot.row_format, stage.weights), stage.k) for stage in stages]
    names = dict.fromkeys([*weighting.names, *(name for step, _ in steps for name in step.names)])
    return Plan(steps, weighting, tuple(names), notes)
