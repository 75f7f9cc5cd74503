"""Checkpoints that AutoAWQ, AutoGPTQ and compressed-tensors pack, beside what each unpacks again."""

import importlib
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from safetensors.torch import load_file, save_file

from tests.reference.checkpoints import edit_json, without_weights

# Gives a matrix's tensors by their names, and the matrix that they stand for.
Packer = Callable[[torch.Tensor], tuple[dict[str, torch.Tensor], torch.Tensor]]


def makers_module(name: str) -> Any:
    """The packages' own __init__ files import whole libraries that a linear layer does not need."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = sys.modules.setdefault(".".join(parts[:depth]), types.ModuleType(".".join(parts[:depth])))
        package.__path__ = [str(Path(os.environ["PATCHSWEEP_QUANTIZERS"], *parts[:depth]))]
    return importlib.import_module(name)


def scales_and_zeros(
    weight: torch.Tensor, groups: torch.Tensor, bits: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Both are [outputs, groups]. They leave a step to spare at each end, since the packers do not clamp."""
    members = [weight[:, groups == group] for group in range(int(groups.max()) + 1)]
    lowest = torch.stack([own.amin(1) for own in members], 1).clamp_max(0)
    highest = torch.stack([own.amax(1) for own in members], 1).clamp_min(0)
    scales = ((highest - lowest) / (2**bits - 3)).half()
    return scales, (1 - lowest / scales).round()


def as_layer(weight: torch.Tensor) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight.data = weight.half()
    return layer


def awq(group_size: int) -> Packer:
    def pack(weight: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
        gemm = makers_module("awq.modules.linear.gemm")
        scales, zeros = scales_and_zeros(weight, torch.arange(weight.shape[1]) // group_size, 4)
        layer = gemm.WQLinear_GEMM.from_linear(as_layer(weight), 4, group_size, False, scales.T, zeros.T)
        return layer.state_dict(), gemm.dequantize_gemm(
            layer.qweight, layer.qzeros, layer.scales, 4, group_size
        ).T

    return pack


def gptq(bits: int, group_size: int, scatters: bool = False) -> Packer:
    """With `scatters`, a group's inputs lie anywhere, as under GPTQ's `desc_act`."""

    def pack(weight: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
        outputs, inputs = weight.shape
        layer = makers_module("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear(
            bits, group_size, inputs, outputs, False
        )
        order = torch.randperm(inputs, generator=torch.Generator().manual_seed(inputs))
        groups = layer.g_idx[order] if scatters else layer.g_idx
        layer.pack(as_layer(weight), *scales_and_zeros(weight, groups, bits), groups)
        return layer.state_dict(), layer(torch.eye(inputs).half()).T

    return pack


def compressed(layout: str, dtype: torch.dtype, **settings: Any) -> Packer:
    def pack(weight: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
        wanted = QuantizationArgs(type="int", **settings)
        scheme = QuantizationScheme(targets=["Linear"], weights=wanted)
        groups = torch.arange(weight.shape[1]) // (wanted.group_size or weight.shape[1])
        scales, zeros = scales_and_zeros(weight, groups, wanted.num_bits)
        tensors = {"weight": weight.to(dtype), "weight_scale": scales.to(dtype)}
        if not wanted.symmetric:
            tensors["weight_zero_point"] = (zeros - 2 ** (wanted.num_bits - 1)).to(torch.int8)
        compressor = BaseCompressor.get_value_from_registry(layout)
        packed = compressor.compress(tensors, scheme)
        return packed, compressor.decompress(packed, scheme)["weight"]

    return pack


def save_packed(
    base: Path, folder: Path, pack: Packer, config: dict[str, Any], spared: str = "nothing"
) -> None:
    """Writes `packed`, and `plain` with the same numbers. Matrices whose names hold `spared` stay whole."""
    plain = load_file(base / "model.safetensors")
    packed = dict(plain)
    for name in [name for name in plain if name.endswith("_proj.weight") and spared not in name]:
        parts, unpacked = pack(packed.pop(name))
        plain[name] = unpacked.float().contiguous()
        packed |= {name.removesuffix("weight") + part: tensor.contiguous() for part, tensor in parts.items()}
    for kind, tensors in [("plain", plain), ("packed", packed)]:
        save_file(tensors, without_weights(base, folder / kind) / "model.safetensors", {"format": "pt"})
    edit_json(folder / "packed/config.json", quantization_config=config)
