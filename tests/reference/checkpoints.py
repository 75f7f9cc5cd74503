"""Adapters and quantised checkpoints as their libraries save them, and the weights that they stand for."""

import json
import shutil
from pathlib import Path
from typing import Any

import bitsandbytes
import peft
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, BitsAndBytesConfig
from transformers.pytorch_utils import Conv1D

from tests.reference.hooks import auto_class_of

# bitsandbytes would otherwise have C++ compiled for each shape of matrix, which takes longer than the tests.
torch.compiler.set_stance("force_eager")


def load(folder: Path, **options: Any) -> Any:
    options = {"dtype": torch.float32, "attn_implementation": "eager", **options}
    return auto_class_of(AutoConfig.from_pretrained(folder)).from_pretrained(folder, **options).eval()


def without_weights(folder: Path, copy: Path) -> Path:
    return shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*.safetensors*"))


def edit_json(file: Path, **changes: Any) -> None:
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def save_adapter(base: Path, folder: Path, added_tokens: int = 0, **settings: Any) -> Path:
    """PEFT starts an adapter so that it changes nothing, so every weight that it trains is moved."""
    torch.manual_seed(0)
    model = load(base)
    if added_tokens:
        model.resize_token_embeddings(model.config.vocab_size + added_tokens, mean_resizing=False)
    settings = {"r": 3, "lora_alpha": 5, "task_type": "CAUSAL_LM", "target_modules": "all-linear", **settings}
    adapted = peft.get_peft_model(model, peft.LoraConfig(**settings))
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    adapted.save_pretrained(folder)
    return folder


def with_adapter(model: Any, adapter: Path) -> Any:
    """Not merged, so that it shares none of our arithmetic."""
    return peft.PeftModel.from_pretrained(model, adapter).eval()


def load_in_four_bits(folder: Path, table: str = "nf4", dtype: Any = torch.float32, **settings: Any) -> Any:
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type=table, **settings)
    return load(folder, dtype=dtype, quantization_config=config, device_map="cpu")


def dequantized(quantized: Any, plain: Any) -> Any:
    """`plain`, with bitsandbytes' own dequantised weights."""
    modules = dict(plain.named_modules())
    count = 0
    for name, module in quantized.named_modules():
        if isinstance(module, bitsandbytes.nn.Linear4bit):
            weight = bitsandbytes.functional.dequantize_4bit(module.weight.data, module.weight.quant_state)
            modules[name].weight.data = (weight.T if isinstance(modules[name], Conv1D) else weight).float()
            count += 1
    assert count > 0
    return plain


def save_in_fp8(base: Path, folder: Path, scales: str, config: dict[str, Any]) -> Any:
    """`scales` is "tensor", "channel" or "block". Returns the model that the checkpoint stands for."""
    without_weights(base, folder)
    edit_json(folder / "config.json", quantization_config=config)
    model = load(base)
    tensors = load_file(base / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        weight = tensors[name]
        rows, columns = {"tensor": weight.shape, "channel": (1, weight.shape[1]), "block": (16, 32)}[scales]
        scale = torch.nn.functional.max_pool2d(weight.abs()[None], (rows, columns), ceil_mode=True)[0] / 448
        spread = scale.repeat_interleave(rows, 0).repeat_interleave(columns, 1)[
            : len(weight), : weight.shape[1]
        ]
        tensors[name] = (weight / spread).clamp(-448, 448).to(torch.float8_e4m3fn)
        suffix = "_scale_inv" if config["quant_method"] == "fp8" and scales == "block" else "_scale"
        tensors[name + suffix] = scale.reshape(()) if scales == "tensor" else scale
        model.get_parameter(name).data = tensors[name].float() * spread
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return model


def save_as_bin(base: Path, folder: Path, shards: int = 1, **options: Any) -> Path:
    without_weights(base, folder)
    state = load(base).state_dict()
    if shards == 1:
        torch.save(state, folder / "pytorch_model.bin", **options)
        return folder
    files = {name: f"pytorch_model-{index % shards}.bin" for index, name in enumerate(state)}
    for file in set(files.values()):
        torch.save({name: state[name] for name in state if files[name] == file}, folder / file, **options)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    return folder
