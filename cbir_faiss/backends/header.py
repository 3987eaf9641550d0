"""What every back end stores about a commit, besides its images."""

import os

from pydantic import ConfigDict

from cbir_faiss.models import Model, Preset
from cbir_faiss.vectors.spec import Spec


def fresh_name() -> str:
    """Return a name that no other file or commit has had, so that nothing is ever overwritten."""
    return os.urandom(8).hex()


class Stored(Model):
    """An alias is a field's name on disk."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Header(Stored):
    specs: dict[str, Spec]
    presets: dict[str, Preset] = {}
    total: int = 0
    missing: dict[str, int] = {}
    """For each descriptor that some images lack, how many do."""
