"""The query's fields as keyword arguments. Editors and type checkers can't derive those from a pydantic model."""

import ast
import inspect
import textwrap

from pydantic import BaseModel

from cbir_faiss import models

# What callers may pass where the model holds a converted value.
ACCEPTED = {
    "IdText": "Id",
    "Ids": "Sequence[Id]",
    "list[Stage]": "Sequence[Stage | Mapping[str, object]]",
    "Weights": "Mapping[str, float | list[float]]",
}
HEAD = '''"""The fields of the query models, as keyword arguments. Generated from models.py by `make generated`."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from cbir_faiss.models import Count, Feedback, Id, Offset, Stage, Text, Where
'''


def source() -> str:
    chain = [models.Filter, models.Ranking, models.Query]
    bases = ["TypedDict", *(f"{model.__name__}Options" for model in chain)]
    return HEAD + "".join(_typed_dict(model, base) for model, base in zip(chain, bases, strict=False))


def _typed_dict(model: type[BaseModel], base: str) -> str:
    lines = ["", "", f"class {model.__name__}Options({base}, total=False):"]
    for field in ast.walk(ast.parse(inspect.getsource(model))):
        if isinstance(field, ast.AnnAssign):
            name = ast.unparse(field.target)
            kinds = (ACCEPTED.get(kind, kind) for kind in ast.unparse(field.annotation).replace("'", '"').split(" | "))
            lines.append(f"    {name}: {' | '.join(kinds)}")
            lines.append(textwrap.indent(f'"""{model.model_fields[name].description}"""', "    "))
    return "\n".join(lines) + "\n"
