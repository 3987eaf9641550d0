"""The documents in schemas/, made from the models: python -m cbir_faiss.schemas FOLDER"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cbir_faiss.descriptors.registry import TYPES
from cbir_faiss.index import Index
from cbir_faiss.models import Config, Query
from cbir_faiss.service.app import create_app


def documents() -> dict[str, Any]:
    with TemporaryDirectory() as folder, Index.create(folder) as index:
        openapi = create_app(index).openapi()
    return {
        "query.json": Query.model_json_schema(),
        "config.json": Config.model_json_schema(),
        "descriptors.json": {"$defs": {name: kind.model_json_schema() for name, kind in TYPES.items()}},
        "openapi.json": openapi,
    }


if __name__ == "__main__":
    for name, document in documents().items():
        Path(sys.argv[1], name).write_text(json.dumps(document, indent=2) + "\n")
