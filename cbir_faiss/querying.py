"""From what a caller asks with (an image, features, an id, a palette or words) to hits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.descriptors.base import Descriptor
from cbir_faiss.descriptors.presets import text_descriptor
from cbir_faiss.errors import ImageError, InputError
from cbir_faiss.images.sources import ImageSource
from cbir_faiss.models import Query, Weights
from cbir_faiss.ranking.engine import search
from cbir_faiss.ranking.nearest import with_candidates
from cbir_faiss.ranking.plan import Plan, make_plan
from cbir_faiss.ranking.presets import unfilled
from cbir_faiss.ranking.probe import Probe
from cbir_faiss.ranking.results import Hits
from cbir_faiss.vectors.arrays import Features, Rows, Slots

Example: TypeAlias = ImageSource | Features

QUICK_DEPTH = 100
TEXT_SHARE = 0.85  # of the default weights: distances from words vary about a sixth as much as others


def answer(snapshot: Snapshot, query: Query, example: Example | None) -> Hits:
    return search(*_prepare(snapshot, query, example), query)


def answer_all(
    snapshot: Snapshot, asked: Iterable[tuple[Query, Example | None]]
) -> list[Hits | InputError | ImageError]:
    """Return the hits that `answer` gives each query, or its error. Those that rank alike share a call to FAISS."""
    outcomes: dict[int, Hits | InputError | ImageError] = {}
    alike: dict[object, list[tuple[int, Probe, Plan, Query]]] = defaultdict(list)
    for place, (query, example) in enumerate(asked):
        try:
            probe, plan = _prepare(snapshot, query, example)
        except (InputError, ImageError) as error:
            outcomes[place] = error
        else:
            plain = not (plan.stages or query.exact or query.rerank or query.relevant or query.irrelevant)
            key = (
                repr(query.where),
                repr(query.weights) if query.weights else id(plan),
                probe.source,
                probe.text_column,
            )
            alike[key if plain else place].append((place, probe, plan, query))
    for batch in alike.values():
        places, probes, plans, queries = zip(*batch, strict=True)
        try:
            selection = snapshot.select(queries[0].where, plans[0].names)
            found = with_candidates(probes, plans[0].weighting, selection)
            outcomes.update(zip(places, map(search, found, plans, queries), strict=True))
        except InputError as error:  # from the filter, which they share
            outcomes.update(dict.fromkeys(places, error))
    return [outcomes[place] for place in sorted(outcomes)]


def is_quick(snapshot: Snapshot, query: Query) -> bool:
    """Whether a search by an id or an image reads only a bounded number of rows, once its filter has been applied."""
    if query.palette is not None or query.text is not None or query.offset + query.k > QUICK_DEPTH:
        return False
    if query.exact or query.rerank or query.relevant or query.irrelevant:
        return False
    plan = make_plan(snapshot, query)
    first, keep = plan.stages[0] if plan.stages else (plan.weighting, 0)
    return keep <= QUICK_DEPTH and (first.all_reduced or all(each.index_kind == "flat" for each in first.columns))


def resolve(snapshot: Snapshot, query: Query, has_example: bool) -> Plan:
    """Return the plan of a query, whose default weights depend on what it asks with."""
    if query.palette is None and query.text is None:
        return make_plan(snapshot, query)
    words = None if query.text is None else _text_descriptor(snapshot)
    known = None
    if not has_example and query.id is None:
        known = {} if query.palette is None else _palette_weights(snapshot)
    if query.weights is None:
        query = query.model_copy(update={"weights": _default_weights(snapshot, query, known, words)})
    plan = make_plan(snapshot, query)
    if words and words not in plan.names:
        raise InputError(f'these weights would ignore the text. Give "{words}" a weight too.')
    if known is None and plan.names == (words,):
        raise InputError(f'these weights would ignore the example. Weight another descriptor besides "{words}".')
    if known is not None:
        usable = [*known, *([words] if words else [])]
        if unknown := [name for name in plan.names if name not in usable]:
            asked = "text" if query.palette is None else "a palette"
            raise InputError(f'{asked} says nothing about "{unknown[0]}". Weight any of: {", ".join(usable)}.')
        if known and not known.keys() & plan.names:
            raise InputError(f"these weights would ignore the palette. Weight any of: {', '.join(known)}.")
    return plan


def _default_weights(snapshot: Snapshot, query: Query, known: dict[str, float] | None, words: str | None) -> Weights:
    """`known` has the default weights of what a palette determines, or is None if an image determines everything."""
    weights = known or {}
    if known is None or query.preset is not None:
        chosen = make_plan(snapshot, query).weighting.weights
        weights = {name: each for name, each in chosen.items() if known is None or name in (*known, words)} or chosen
    if words is None:
        return dict(weights)
    others = {name: weight for name, weight in weights.items() if name != words}
    return {**others, words: TEXT_SHARE / (1 - TEXT_SHARE) * sum(others.values()) or 1.0}


def _prepare(snapshot: Snapshot, query: Query, example: Example | None) -> tuple[Probe, Plan]:
    given = (example is not None) + (query.id is not None) + (query.palette is not None)
    if given > 1 or not (given or query.relevant or query.text is not None):
        raise InputError("search by exactly one of an image, an id or a palette, or by text.")
    if (query.box or query.ignore_background) and (example is None or isinstance(example, Mapping)):
        raise InputError("box and ignore_background work on an image, not on an id, a palette, text or features.")
    plan, own = resolve(snapshot, query, example is not None), None
    words = None if query.text is None else _text_descriptor(snapshot)
    if query.id is not None or not (given or words):
        # With marks alone, the first relevant image stands in for the query, and stays in the results.
        ids = [query.relevant[0] if query.id is None else query.id]
        if snapshot.missing and not words and snapshot.missing.keys() & plan.names:
            plan = make_plan(snapshot, query, snapshot.missing.keys() - snapshot.held_by(snapshot.find(ids)[0]))
        slots = snapshot.find_with(ids, plan.names)
        row, own = snapshot.read(slots)[0], None if query.id is None else slots
    else:
        names = tuple(name for name in plan.names if name != words) if words else plan.names
        row = _describe(snapshot, query, example, names)
    probe = _probe(snapshot, query, row, own)
    if words or query.palette is not None:
        probe = probe._replace(source="description")
    elif own is not None and not query.where:
        probe = probe._replace(source="stored")
    if words and query.text is not None:
        vector = snapshot.row_format.specs[words].descriptor.describe_text(query.text)
        column = snapshot.row_format.columns[words]
        column.of(row)[:] = column.pack({words: vector})
        probe = probe._replace(text_column=column)
    return probe, plan


def _describe(snapshot: Snapshot, query: Query, example: Example | None, names: tuple[str, ...]) -> Rows:
    features: Features = {}
    if isinstance(example, Mapping):
        features = example
    elif example is not None:
        from cbir_faiss.vectors.extraction import Extractor

        features = Extractor(snapshot.row_format, names, query.box, query.ignore_background).one(example).features
    elif query.palette is not None:
        from cbir_faiss.descriptors.palette import palette_features

        features = palette_features(query.palette, {name: snapshot.row_format.specs[name].descriptor for name in names})
    return snapshot.row_format.pack(features, names)


def _probe(snapshot: Snapshot, query: Query, row: Rows, own: Slots | None) -> Probe:
    if query.group_by is None and not query.exclude:
        return Probe(snapshot, row, own)
    groups = None if query.group_by is None else snapshot.groups(query.group_by)
    parts = [snapshot.find_known(query.exclude)]
    if own is not None:
        parts += [own, *([groups.slots[groups.codes == groups.of(own)]] if groups else [])]
    left_out = np.unique(np.concatenate(parts))
    return Probe(snapshot, row, left_out if len(left_out) else None, groups)


def _text_descriptor(snapshot: Snapshot) -> str:
    name = text_descriptor({name: spec.type for name, spec in snapshot.row_format.specs.items()})
    if name is None:
        raise InputError("this index can't be searched by text. Build it again with: --also embedding-text")
    return name


def _palette_weights(snapshot: Snapshot) -> dict[str, float]:
    from cbir_faiss.descriptors.palette import palette_weights
    from cbir_faiss.descriptors.registry import TYPES

    specs = snapshot.row_format.specs
    built_in: dict[str, Descriptor] = {name: spec.descriptor for name, spec in specs.items() if spec.type in TYPES}
    weights = palette_weights(built_in)
    return {name: weight for name, weight in weights.items() if name not in unfilled(snapshot)} or weights
