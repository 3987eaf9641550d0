"""A query's settings in words, so that a report says how its results were chosen."""

import json
from collections.abc import Mapping

from pydantic import JsonValue

from cbir_faiss.models import Query

TESTS = {"gte": "from", "gt": "above", "lte": "up to", "lt": "below", "not": "is not"}


def describe_settings(query: Query, weights: Mapping[str, float]) -> dict[str, str]:
    """Return a phrase, under a heading, for the weights that a search used and for each option that it was given."""
    where = query.model_dump(mode="json")["where"]
    stages = [f"the best {stage.k} by {_weights(stage.weights)}" for stage in query.shortlist or ()]
    phrases = {
        "Words": query.text,
        "Preset": query.preset,
        "Shortlist": ", then ".join(stages),
        "Weights": _weights(weights),
        "Filters": describe_filters(where or {}),
        "One hit for each": query.group_by,
        "Left out": ", ".join(query.exclude),
        "Largest distance": None if query.max_distance is None else _text(query.max_distance),
        "Marked relevant": ", ".join(query.relevant),
        "Marked irrelevant": ", ".join(query.irrelevant),
        "Feedback": query.feedback if query.relevant or query.irrelevant else None,
        "Rerank": query.rerank,
        "Box": query.box and "{2} × {3} pixels, from x {0}, y {1}".format(*query.box),
        "Background": "ignored" if query.ignore_background else None,
        "Search": "exact" if query.exact else None,
    }
    return {heading: phrase for heading, phrase in phrases.items() if phrase}


def describe_filters(where: Mapping[str, JsonValue]) -> str:
    """Return filters, given as plain data, in words such as "brand is acme; price from 10 up to 20"."""
    return "; ".join(f"{key} {_condition(condition)}" for key, condition in where.items())


def _condition(condition: JsonValue) -> str:
    if not isinstance(condition, dict):
        return f"is {_text(condition)}"
    phrases = [f"{words} {_text(condition[name])}" for name, words in TESTS.items() if condition.get(name) is not None]
    if "exists" in condition:
        phrases.append("is set" if condition["exists"] else "is not set")
    return " ".join(phrases)


def _weights(weights: Mapping[str, float | list[float]]) -> str:
    return ", ".join(f"{name} {each if isinstance(each, list) else f'{each:.3g}'}" for name, each in weights.items())


def _text(value: JsonValue) -> str:
    if isinstance(value, list):
        return " or ".join(map(_text, value)) or "nothing"
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
