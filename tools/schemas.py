"""The documents in schemas/, made from the models."""

import json
from tempfile import TemporaryDirectory

from cbir_faiss.descriptors.registry import TYPES
from cbir_faiss.index import Index
from cbir_faiss.models import Config, Query
from cbir_faiss.service.app import create_app


def documents() -> dict[str, str]:
    with TemporaryDirectory() as folder, Index.create(folder) as index:
        openapi = create_app(index).openapi()
    models = {
        "query.json": Query.model_json_schema(),
        "config.json": Config.model_json_schema(),
        "descriptors.json": {"$defs": {name: kind.model_json_schema() for name, kind in TYPES.items()}},
        "openapi.json": openapi,
    }
    return {f"schemas/{name}": json.dumps(model, indent=2) + "\n" for name, model in models.items()}
