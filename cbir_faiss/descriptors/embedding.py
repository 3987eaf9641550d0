"""A pretrained image model's view of a picture. It needs the `embed` extra."""

import atexit
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import xxhash
from pydantic import Field

from cbir_faiss.descriptors.base import Descriptor, Metric, Vector
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.errors import CbirError, InputError, import_extra
from cbir_faiss.processes import can_start_pool, start_pool

Result = TypeVar("Result")


class Embedding(Descriptor):
    """The pooled output of an image model that transformers can load."""

    batch: ClassVar[int] = 32

    working_size: int = Field(384, ge=16, le=1024)
    model: str = Field("facebook/dinov2-small", description="A name on the Hugging Face Hub, or a folder.")
    revision: str | None = Field(None, description="The index records a commit, or a folder's digest.")
    dimensions: int = Field(0, ge=0, description="Read from the model.")

    @property
    def size(self) -> int:
        return self.dimensions

    @property
    def metric(self) -> Metric:
        return "cosine"

    def pinned(self) -> Self:
        model = str(Path(self.model).resolve()) if Path(self.model).is_dir() else self.model
        revision = _apart(_resolve, model, self.revision)
        [vector] = _apart(_embed, model, revision, [np.zeros((32, 32, 3), np.uint8)])
        return self.model_copy(update={"model": model, "revision": revision, "dimensions": len(vector)})

    def describe(self, picture: Picture) -> Vector:
        return self.describe_many([picture])[0]

    def describe_many(self, pictures: Sequence[Picture]) -> Sequence[Vector]:
        return _apart(_embed, self.model, self.revision, [picture.rgb for picture in pictures])


@cache
def _model_process() -> Executor:
    pool = start_pool(1, {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"})  # or loading a model would pass for a leak
    atexit.register(pool.shutdown)
    return pool


def _apart(function: Callable[..., Result], *arguments: object) -> Result:
    """Run in a process of its own: torch and FAISS each bring an OpenMP, and on macOS the two crash."""
    if not can_start_pool():
        return function(*arguments)
    try:
        return _model_process().submit(function, *arguments).result()
    except BrokenExecutor as error:
        _model_process.cache_clear()
        raise CbirError("the embedding model's process died, perhaps for lack of memory.") from error


def _resolve(model: str, revision: str | None) -> str:
    """Return what identifies the weights for good."""
    if Path(model).is_dir():
        hasher = xxhash.xxh3_128()
        for path in sorted([*Path(model).glob("*.json"), *Path(model).glob("*.safetensors")]):
            hasher.update(path.read_bytes())
        return hasher.hexdigest()
    hub = import_extra("huggingface_hub", "embed", "The embedding descriptor")
    try:
        return Path(hub.hf_hub_download(model, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub's client raises many types
        raise _unloadable(model, error) from None


@cache
def _load(model: str, revision: str | None) -> tuple[Any, Any]:
    torch, transformers = (
        import_extra(name, "embed", "The embedding descriptor") for name in ("torch", "transformers")
    )
    if Path(model).is_dir() and revision != _resolve(model, None):
        raise InputError(f"the model in {model} has changed since the index was built. Build with its config again.")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        options = {"revision": revision, "trust_remote_code": False}
        processor = transformers.AutoImageProcessor.from_pretrained(model, **options)
        network = transformers.AutoModel.from_pretrained(model, use_safetensors=True, dtype=torch.float32, **options)
    except Exception as error:
        raise _unloadable(model, error) from None
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return processor, network.to(device).eval()


def _unloadable(model: str, error: Exception) -> InputError:
    return InputError(f'can\'t load the model "{model}": {" ".join(str(error).split())[:300]}')


def _embed(model: str, revision: str | None, images: list[np.ndarray]) -> list[Vector]:
    processor, network = _load(model, revision)
    import torch

    batch = processor(
        images=[np.array(image) for image in images], input_data_format="channels_last", return_tensors="pt"
    )
    with torch.inference_mode():
        vectors = _pooled(network, batch["pixel_values"].to(network.device))
        return list(torch.nn.functional.normalize(vectors).cpu().numpy())


def _pooled(network: Any, pixels: Any) -> Any:
    if hasattr(network, "get_image_features"):  # a model of images and text, such as CLIP
        return network.get_image_features(pixel_values=pixels).pooler_output
    output = network(pixel_values=pixels)
    # A transformer's class token, as its pooler may be untrained; or a convolutional network's mean.
    states = output.last_hidden_state
    return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))
