"""Which weights a model has and where they are: in a folder of the user's, or on the Hugging Face Hub."""

import os
from pathlib import Path
from typing import NamedTuple

import xxhash

from cbir_faiss.errors import InputError, import_extra


class Checkpoint(NamedTuple):
    """One set of weights: a name on the Hub and a commit, or a folder and its digest."""

    model: str
    revision: str | None


def pin(model: str, revision: str | None) -> Checkpoint:
    """Return what will always identify a model's present weights. A model on the Hub is downloaded."""
    _import_extra("An embedding")
    if Path(model).is_dir():
        folder = Path(model).resolve()
        return Checkpoint(str(folder), _digest(folder))
    from cbir_faiss.descriptors.embedding import hub

    return Checkpoint(model, hub.commit(model, revision))


def locate(checkpoint: Checkpoint) -> Path:
    """Return the folder that holds a checkpoint's files."""
    _import_extra('The embedding in this index, which the preset "similar" does without,')
    model, revision = checkpoint
    if Path(model).is_dir():
        if _digest(Path(model)) != revision:
            raise InputError(
                f"the model in {model} has changed since the index was built. Build with its config again."
            )
        return Path(model)
    from cbir_faiss.descriptors.embedding import hub

    return hub.folder(model, revision)


def _digest(folder: Path) -> str:
    hasher = xxhash.xxh3_128()
    for path in sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]):
        with path.open("rb") as file:
            while block := file.read(2**20):
                hasher.update(block)
    return hasher.hexdigest()


def _import_extra(purpose: str) -> None:
    """Name a missing extra before anything is downloaded."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # the Hub's client reads it when it is imported
    for module in ("huggingface_hub", "safetensors", "torch"):
        import_extra(module, "embed", purpose)
