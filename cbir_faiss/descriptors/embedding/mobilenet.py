"""MobileNetV4-Conv-S (Qin and others, 2024), run from the weights that timm publishes.

The network is a plain chain of convolutions, so it is spelled out here. timm itself would need torchvision,
which works only beside one exact build of torch, and would add seconds to every worker's start.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from cbir_faiss.descriptors.base import Vector
from cbir_faiss.descriptors.embedding.jobs import Pixels

ARCHITECTURE = "mobilenetv4_conv_small"
EPSILON = 1e-5  # of batch normalization
BOTTLENECKS = 6  # in each of the stages 2 and 3
CHUNK = 16  # pictures at a time, at least: torch uses slower kernels for fewer, and more take more memory

Weights = Mapping[str, Tensor]


class MobileNet:
    """The network up to its classifier."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("architecture") != ARCHITECTURE:
            raise ValueError(f'"embedding-small" runs only timm\'s {ARCHITECTURE}. Use "embedding" for other models.')
        recipe = config["pretrained_cfg"]
        self.input_size: int = recipe["input_size"][-1]
        self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._mean, self._std = (255 * torch.tensor(recipe[key], device=self._device) for key in ("mean", "std"))
        self._layers = _network(load_file(folder / "model.safetensors"))
        self._layers.to(self._device, memory_format=torch.channels_last)

    def embed(self, squares: Pixels) -> Vector:
        chunks = torch.from_numpy(squares).tensor_split(len(squares) // CHUNK or 1)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the layers are so small that more threads would mostly wait, at full CPU
        try:
            with torch.inference_mode():
                features = torch.cat([self._features(chunk) for chunk in chunks])
        finally:
            torch.set_num_threads(threads)
        # No feature is negative, so any two pictures would be alike by cosine unless they are centered.
        vectors: Vector = (features - features.mean(dim=1, keepdim=True)).cpu().numpy()
        return vectors

    def _features(self, squares: Tensor) -> Tensor:
        pixels = squares.to(self._device, torch.float32).sub_(self._mean).div_(self._std)
        return self._layers(pixels.permute(0, 3, 1, 2))


class _Residual(nn.Sequential):  # type: ignore[misc]  # torch's types aren't checked
    def forward(self, pixels: Tensor) -> Tensor:
        return super().forward(pixels).add_(pixels)


def _network(weights: Weights) -> nn.Sequential:
    def plain(block: str, stride: int = 1) -> list[nn.Module]:
        return _convolution(weights, f"blocks.{block}.conv", f"blocks.{block}.bn1", stride)

    return nn.Sequential(
        *_convolution(weights, "conv_stem", "bn1", stride=2),
        *plain("0.0", stride=2),
        *plain("0.1"),
        *plain("1.0", stride=2),
        *plain("1.1"),
        *(_bottleneck(weights, stage, block) for stage in (2, 3) for block in range(BOTTLENECKS)),
        *plain("4.0"),
        nn.AdaptiveAvgPool2d(1),
        *_convolution(weights, "conv_head", "norm_head"),
        nn.Flatten(),
    )


def _bottleneck(weights: Weights, stage: int, block: int) -> nn.Module:
    """Return an inverted bottleneck. The first of a stage halves the picture, and the others are residual."""
    layers = []
    for step in ("dw_start", "pw_exp", "dw_mid", "pw_proj"):  # depthwise and pointwise
        name = f"blocks.{stage}.{block}.{step}"
        if step.startswith("pw") or f"{name}.conv.weight" in weights:  # a block may lack a depthwise step
            stride = 2 if (block, step) == (0, "dw_mid") else 1
            layers += _convolution(weights, f"{name}.conv", f"{name}.bn", stride, relu=step in ("pw_exp", "dw_mid"))
    return _Residual(*layers) if block else nn.Sequential(*layers)


def _convolution(weights: Weights, name: str, norm: str, stride: int = 1, relu: bool = True) -> list[nn.Module]:
    """Return a convolution with its batch normalization folded in, and its activation if it has one."""
    kernel = weights[f"{name}.weight"]
    outputs, inputs, side, _ = kernel.shape
    groups = outputs if inputs == 1 else 1
    layer = nn.Conv2d(inputs * groups, outputs, side, stride, padding=side // 2, groups=groups, device="meta")
    mean, variance, scale, shift = (
        weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
    )
    layer.weight, layer.bias = fuse_conv_bn_weights(kernel, None, mean, variance, EPSILON, scale, shift)
    return [layer, nn.ReLU(inplace=True)] if relu else [layer]
