"""Models with random weights, for the families of which no small real model is at hand."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from tests.harness import DEMO_MODEL
from tests.reference.mxfp4 import EXPERT_MATRICES, QUANTIZATION, random_mxfp4

SHAPES: dict[str, dict[str, Any]] = {
    # As in OLMoE, a token uses 8 of 64 experts.
    "mixture": {
        "model_type": "qwen3_moe",
        "num_hidden_layers": 12,
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "num_experts": 64,
        "num_experts_per_tok": 8,
        "intermediate_size": 384,
        "moe_intermediate_size": 384,
        "norm_topk_prob": True,
    },
    # These are the layers of Qwen3.5-2B: three recurrent ones, and then one with attention.
    "recurrent": {
        "model_type": "qwen3_5_text",
        "num_hidden_layers": 16,
        "hidden_size": 2048,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 16,
        "intermediate_size": 6144,
    },
}
GPT_OSS_20B = {"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32}
OLMO_7B = {
    "model_type": "olmo",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "intermediate_size": 11008,
    "vocab_size": 50304,
}


def save_random_model(name: str, folder: Path) -> Path:
    """It has the demo model's tokenizer and chat template."""
    tokenizer = AutoTokenizer.from_pretrained(DEMO_MODEL)
    tokenizer.save_pretrained(folder)
    config = AutoConfig.for_model(
        **SHAPES[name], vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # With embeddings as small as transformers makes them, all tokens would soon choose the same experts.
    model.get_input_embeddings().weight.data.normal_()
    model.save_pretrained(folder)
    return folder


def save_large_model(shape: dict[str, Any], folder: Path, packs_experts: bool = False) -> Path:
    """A tensor at a time, each in a file of its own, so that the model need not fit the memory."""
    config = AutoConfig.for_model(**shape, dtype="bfloat16")
    with torch.device("meta"):
        shapes = AutoModelForCausalLM.from_config(config).state_dict()
    if packs_experts:
        config.quantization_config = QUANTIZATION
    config.save_pretrained(folder)
    AutoTokenizer.from_pretrained(DEMO_MODEL).save_pretrained(folder)
    torch.manual_seed(0)
    files: dict[str, str] = {}
    for name, weight in shapes.items():
        if packs_experts and name.endswith(EXPERT_MATRICES):
            tensors = random_mxfp4(name, weight.shape, range(119, 121))
        else:
            centre = 1 if name.endswith("norm.weight") else 0
            tensors = {name: torch.empty(weight.shape, dtype=torch.bfloat16).normal_(centre, 0.02)}
        save_file(tensors, folder / f"{name}.safetensors")
        files |= dict.fromkeys(tensors, f"{name}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder
