"""What the model process does. Importing this module is cheap: torch is imported with the first model."""

import gc
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cbir_faiss.descriptors.base import Vector
from cbir_faiss.descriptors.embedding.checkpoint import Checkpoint, locate
from cbir_faiss.errors import CbirError, InputError, quoted

if TYPE_CHECKING:
    from cbir_faiss.descriptors.embedding.transformers_model import TransformersModel

Library: TypeAlias = Literal["mobilenet", "transformers"]
Pixels: TypeAlias = NDArray[np.uint8]

REPEATABLE = 1e-3  # the most that rounding moves a vector of length 1


class Network(Protocol):
    """A loaded model."""

    input_size: int
    """The side of the pictures that it was trained on."""

    def embed(self, squares: Pixels) -> Vector:
        """Return a row for each of the pictures, which have the shape (count, side, side, 3)."""


def examine(library: Library, checkpoint: Checkpoint, input_size: int | None) -> tuple[int, int]:
    """Return a model's input size and the length of its vectors, having checked that it is repeatable."""
    # A second copy shows weights that the files lack, as each copy fills them in at random.
    networks = _loaded(library, checkpoint), _load(library, checkpoint)
    side = input_size or networks[0].input_size
    noise = np.random.default_rng(0).integers(0, 256, (1, side, side, 3), np.uint8)
    try:
        first, second = (_unit(network.embed(noise))[0] for network in networks)
    except Exception as error:
        raise _failure(f"the model {quoted(checkpoint.model)} fails on a picture of {side} × {side}", error) from None
    if not np.linalg.norm(first - second) < REPEATABLE:
        raise InputError(
            f"the model {quoted(checkpoint.model)} is not repeatable: it gives one picture a different vector "
            "each time, so no search could find it. Choose another model."
        )
    return side, len(first)


def embed_images(library: Library, checkpoint: Checkpoint, images: Sequence[Pixels], side: int) -> Vector:
    """Return a row for each image. Each is stretched to a square, so that the network sees all of it."""
    squares = [Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC) for image in images]
    return _unit(_loaded(library, checkpoint).embed(np.stack([np.asarray(square) for square in squares])))


def embed_center_crops(checkpoint: Checkpoint, images: Sequence[Pixels]) -> Vector:
    """Return a row for each image, for an index that 0.2.0 made."""
    return _unit(_transformers_model(checkpoint).embed_center_crops(images))


def embed_text(checkpoint: Checkpoint, text: str) -> Vector:
    """Return the query vector for a text."""
    return _unit(_transformers_model(checkpoint).embed_text(text))


def _transformers_model(checkpoint: Checkpoint) -> "TransformersModel":
    return cast("TransformersModel", _loaded("transformers", checkpoint))


@cache
def _loaded(library: Library, checkpoint: Checkpoint) -> Network:
    network = _load(library, checkpoint)
    gc.freeze()  # loky collects garbage every second, and searching torch's objects would take a tenth of a second
    return network


def _load(library: Library, checkpoint: Checkpoint) -> Network:
    folder = locate(checkpoint)
    try:
        if library == "mobilenet":
            from cbir_faiss.descriptors.embedding.mobilenet import MobileNet

            return MobileNet(folder)
        from cbir_faiss.descriptors.embedding.transformers_model import TransformersModel

        return TransformersModel(folder)
    except CbirError:
        raise
    except Exception as error:  # loaders raise many types
        raise _failure(f"can't load the model {quoted(checkpoint.model)}", error) from None


def _failure(what: str, error: Exception) -> InputError:
    return InputError(f"{what}: {' '.join(str(error).split())[:300]}")


def _unit(vectors: Vector) -> Vector:
    scaled: Vector = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled
