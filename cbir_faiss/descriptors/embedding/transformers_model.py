"""Any image model, or model of images and text, that the transformers library can load."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cbir_faiss.descriptors.base import Vector
from cbir_faiss.descriptors.embedding.jobs import Pixels
from cbir_faiss.errors import InputError, import_extra

transformers = import_extra("transformers", "embed", "An embedding")

CHUNK = 8  # pictures at a time, which bounds a worker's memory


class TransformersModel:
    """A network with the preprocessing and the pooling that it was trained with."""

    def __init__(self, folder: Path) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder = folder
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        network = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, trust_remote_code=False
        )
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._network = network.to(device).eval().requires_grad_(False)
        self._reads_text = hasattr(network, "get_image_features") and hasattr(network, "get_text_features")
        self.input_size: int = self._prepare([np.zeros((32, 32, 3), np.uint8)]).shape[-1]

    def embed(self, squares: Pixels) -> Vector:
        chunks = (squares[start : start + CHUNK] for start in range(0, len(squares), CHUNK))
        return _array(
            torch.cat([self._pooled(self._prepare(chunk, do_resize=False, do_center_crop=False)) for chunk in chunks])
        )

    def embed_center_crops(self, images: Sequence[Pixels]) -> Vector:
        """Embed as 0.2.0 did: the processor may crop the picture, and a transformer's first token stands for it."""
        pixels = self._prepare(images)
        if self._reads_text:
            return _array(self._pooled(pixels))
        states = self._network(pixel_values=pixels).last_hidden_state
        return _array(states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3)))

    def embed_text(self, text: str) -> Vector:
        if not self._reads_text:
            raise InputError('"embedding-text" needs a model of images and text, such as SigLIP or CLIP.')
        most = self._network.config.text_config.max_position_embeddings
        # SigLIP was trained on padded texts, and pools the last token.
        tokens = self._tokenizer(
            text, padding="max_length", max_length=most, split_special_tokens=True, return_tensors="pt"
        )
        ids = tokens["input_ids"][0].tolist()
        if len(ids) > most:
            raise InputError(f"the text has {len(ids)} tokens, and the model reads at most {most}. Use fewer words.")
        if not self._tokenizer.decode(ids, skip_special_tokens=True).strip():
            raise InputError("the text has no words that the model can read.")
        return _array(self._network.get_text_features(**tokens.to(self._network.device)).pooler_output[0])

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            return transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)
        except Exception as error:
            raise InputError(f"can't load the model's tokenizer: {' '.join(str(error).split())[:300]}") from None

    def _prepare(self, images: Sequence[Pixels] | Pixels, **options: bool) -> Tensor:
        copies = [np.array(image) for image in images]  # torch warns of read-only arrays
        batch = self._processor(images=copies, input_data_format="channels_last", return_tensors="pt", **options)
        return batch["pixel_values"].to(self._network.device)

    def _pooled(self, pixels: Tensor) -> Tensor:
        network = self._network
        run = network.get_image_features if self._reads_text else network.forward
        # Some transformers must be told to stretch their position embeddings to another size.
        stretch = (
            pixels.shape[-1] != self.input_size and "interpolate_pos_encoding" in inspect.signature(run).parameters
        )
        output = run(pixel_values=pixels, **({"interpolate_pos_encoding": True} if stretch else {}))
        if output.get("pooler_output") is not None and not _has_dense_pooler(network):
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return states[:, 0] if _has_class_token(network) else states.mean(dim=1)


def _has_dense_pooler(network: torch.nn.Module) -> bool:
    """Whether pooling ends in a layer like ViT's, which the model's classifier skips and its files often lack."""
    return any(name.startswith("pooler.dense.") for name, _ in network.named_parameters())


def _has_class_token(network: torch.nn.Module) -> bool:
    return any(name.endswith("cls_token") for name, _ in network.named_parameters())


def _array(vectors: Tensor) -> Vector:
    array: Vector = vectors.cpu().numpy()
    return array
