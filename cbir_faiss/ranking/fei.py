"""Relevance feedback by the fuzzy feature evaluation index (Banerjee, Kundu and Maji, eqs. 12–16)."""

import numpy as np

from cbir_faiss.descriptors.corners import falling_s
from cbir_faiss.ranking.probe import Probe
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Doubles, Slots
from cbir_faiss.vectors.metrics.column import Column

FEWEST_MARKS = 3  # the entropy of one sample is undefined, and that of two is 0
SMALLEST_INDEX = 0.01  # keeps the inverse weight finite


def fuzzy_entropy(samples: Doubles) -> Doubles:
    """Return each column's entropy (eqs. 12, 13). A constant lies wholly at its mean, so it has 1."""
    offsets = samples - samples[0]
    offsets -= offsets.mean(axis=0)
    reach = np.abs(offsets).max(axis=0)
    reach[reach == 0] = 1
    membership = 1 - falling_s(offsets / reach, -1, 1)
    both = np.stack([membership, 1 - membership])
    entropy: Doubles = -(both * np.log2(np.where(both > 0, both, 1))).sum(axis=0).mean(axis=0)
    return entropy


def evaluation_index(relevant: Doubles, irrelevant: Doubles) -> Doubles:
    """Return each column's FEI (eq. 14): the lower, the better it parts the two sets."""
    within = fuzzy_entropy(relevant) + fuzzy_entropy(irrelevant)
    between = fuzzy_entropy(np.concatenate([relevant, irrelevant]))
    # Where the ratio is undefined, ½ is what a feature that tells nothing gets.
    return np.divide(between, within, out=np.full_like(between, 0.5), where=within > 1e-9)


def _is_short(column: Column) -> bool:
    """Whether the column's components can be weighted at no cost, as those of moments can."""
    return column.index_kind == "flat"


def obstacle(weighting: Weighting, relevant: Slots, irrelevant: Slots) -> str | None:
    """Return why the method can't apply, if it can't."""
    if min(len(relevant), len(irrelevant)) < FEWEST_MARKS:
        return f"it needs at least {FEWEST_MARKS} relevant and {FEWEST_MARKS} irrelevant marks"
    if len(weighting.columns) == 1 and not _is_short(weighting.columns[0]):
        return "it weights the components of moments, or several descriptors"
    return None


def reweight(probe: Probe, weighting: Weighting, relevant: Slots, irrelevant: Slots, inverse: bool) -> Weighting:
    """Return the weighting times FEI², or over it: for moments' components, and for whole descriptors."""

    def factors(samples: Doubles) -> Doubles:
        index = evaluation_index(samples[: len(relevant)], samples[len(relevant) :]).clip(SMALLEST_INDEX)
        result: Doubles = index ** (-2 if inverse else 2)
        return result

    marked = np.concatenate([relevant, irrelevant])
    rows = probe.snapshot.read(marked)
    components = dict(weighting.components)
    for column in filter(_is_short, weighting.columns):
        values = column.unpack(column.of(rows)).astype(np.float64)
        components[column.name] = components.get(column.name, 1) * factors(values)
    weights = dict(weighting.weights)
    if len(weights) > 1:
        # A whole descriptor's feature is its distance from the query.
        by_descriptor = factors(weighting.measure(probe.snapshot, probe.row, marked))
        for column, factor in zip(weighting.columns, by_descriptor.tolist(), strict=True):
            weights[column.name] *= factor
            if _is_short(column):  # the descriptor's factor alone sets its strength
                before = np.mean(weighting.components.get(column.name, 1))
                components[column.name] *= before / (components[column.name].mean() or 1)
        if probe.text_column and (name := probe.text_column.name) in weights:
            # The rule would take weight from the words, which part the marks best. They keep their share instead.
            others = [sum(each.values()) - each[name] for each in (weights, weighting.weights)]
            weights[name] = weighting.weights[name] * others[0] / others[1]
    return Weighting(weighting.row_format, weights, components)
