"""Small random models of every family, saved by transformers."""

import copy
import json
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, PreTrainedTokenizerFast

from tests.reference.hooks import auto_class_of

CORPUS = [
    "Write a short case of a patient with multiple sclerosis, asthma or gout.",
    "The patient is Male. The patient is Female. Gender: Male Gender: Female",
    "system user assistant: a 45-year-old woman, a man; he or she is in pain.",
] * 3

CHAT_TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n"
    "{{ message.content | trim }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)

LAYERS = 4
# No width divides by two or three, and there are fewer key heads than the largest --tp that is tested.
SHAPE = {
    "num_hidden_layers": LAYERS,
    "hidden_size": 48,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "intermediate_size": 67,
    "max_position_embeddings": 512,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
SLIDING = {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 2}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64, "beta_fast": 8}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.3, 1.7],
    "long_factor": [1.5, 4.0, 9.0],
}
GEMMA3 = {
    **SHAPE,
    "head_dim": 16,
    "sliding_window": 7,
    "sliding_window_pattern": 2,
    "query_pre_attn_scalar": 9,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 900.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
    },
}
VISION_TOWER = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 8,
    "patch_size": 2,
}
GEMMA4 = {
    **SHAPE,
    "head_dim": 8,
    "global_head_dim": 16,
    "sliding_window": 7,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "final_logit_softcapping": 6.0,
    "rope_parameters": {
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 900.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
    },
}
ONE_MATRIX_FOR_KEYS_AND_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA4_EXPERTS = {"enable_moe_block": True, "num_experts": 7, "top_k_experts": 3, "moe_intermediate_size": 21}
# Each of several key heads serves three value heads, whose size is no multiple of a kernel's strip.
QWEN3_5 = {
    **SHAPE,
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention", "linear_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 10,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 50.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
    },
}
QWEN3_5_EXPERTS = {
    "num_experts": 7,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 21,
    "shared_expert_intermediate_size": 29,
}
MINISTRAL3 = {
    **SHAPE,
    "head_dim": 16,
    "rope_parameters": {
        **YARN,
        "rope_theta": 500.0,
        "original_max_position_embeddings": 16,
        "llama_4_scaling_beta": 0.4,
    },
}

FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {**SHAPE, "rope_parameters": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True},
    "gpt2": {
        "n_layer": LAYERS,
        "n_embd": 48,
        "n_head": 4,
        "n_inner": 67,
        "n_positions": 512,
        "tie_word_embeddings": False,
    },
    "mistral": {**SHAPE, "sliding_window": 7, "num_key_value_heads": 3},
    "qwen2": {**SHAPE, **SLIDING, "tie_word_embeddings": True},
    "qwen3": {**SHAPE, **SLIDING, "head_dim": 16},
    "olmo": {**SHAPE, "clip_qkv": 1.5},
    "olmo2": SHAPE,
    "gemma2": {
        **SHAPE,
        "head_dim": 16,
        "sliding_window": 7,
        "query_pre_attn_scalar": 9,
        "attn_logit_softcapping": 3.0,
        "final_logit_softcapping": 6.0,
    },
    "gemma3_text": GEMMA3,
    "gemma3": {"text_config": GEMMA3, "vision_config": VISION_TOWER, "mm_tokens_per_image": 4},
    "olmo3": {
        **SHAPE,
        "head_dim": 16,
        "sliding_window": 7,
        "rope_parameters": {
            "full_attention": {**YARN, "rope_theta": 500.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
        },
    },
    "phi3": {
        **SHAPE,
        "sliding_window": 7,
        "original_max_position_embeddings": 400,
        "rope_parameters": LONG_ROPE,
    },
    # Its bottom layer is dense, and its experts are as wide as its stream.
    "qwen3_moe": {
        **SHAPE,
        **SLIDING,
        "head_dim": 16,
        "num_experts": 7,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 48,
        "norm_topk_prob": True,
        "mlp_only_layers": [0],
    },
    "olmoe": {**SHAPE, "num_experts": 9, "num_experts_per_tok": 2, "clip_qkv": 1.5},
    "mixtral": {**SHAPE, "num_local_experts": 4, "num_experts_per_tok": 2},
    # As in the real ones, its experts are square, so a transposed one has the right shape.
    "gpt_oss": {
        **SHAPE,
        "intermediate_size": 48,
        "head_dim": 16,
        "sliding_window": 7,
        "num_local_experts": 5,
        "num_experts_per_tok": 2,
        "rope_parameters": {**YARN, "truncate": False, "rope_theta": 500.0},
    },
    # As in E2B and E4B, its last layers share keys, and each layer has an input of its own.
    "gemma4_text": {
        **GEMMA4,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 10,
    },
    "gemma4": {
        "text_config": {
            **GEMMA4,
            **ONE_MATRIX_FOR_KEYS_AND_VALUES,
            **GEMMA4_EXPERTS,
            "hidden_size_per_layer_input": 0,
        }
    },
    "ministral3": MINISTRAL3,
    "qwen3_5_text": QWEN3_5,
    "qwen3_5_moe_text": QWEN3_5 | QWEN3_5_EXPERTS,
}
MIXTURES = ["qwen3_moe", "olmoe", "mixtral", "gpt_oss", "gemma4", "qwen3_5_moe_text"]

QWEN_TOWER = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 48}
MROPE = {
    "head_dim": 8,
    "rope_parameters": {"rope_type": "default", "rope_theta": 50.0, "mrope_section": [2, 1, 1]},
}
# These differ from a family above only in their configs and tensor names, so fewer tests take them.
WRAPPERS: dict[str, dict[str, Any]] = {
    "gemma4_unified": {"text_config": GEMMA4 | ONE_MATRIX_FOR_KEYS_AND_VALUES},
    "mistral3": {
        "text_config": {**SHAPE, "model_type": "mistral", "sliding_window": None},
        "vision_config": VISION_TOWER,
        "tie_word_embeddings": False,
    },
    "qwen2_vl": {
        "text_config": SHAPE | MROPE,
        "vision_config": {"depth": 1, "embed_dim": 8, "num_heads": 1, "hidden_size": 48},
    },
    "qwen2_5_vl": {"text_config": SHAPE | MROPE, "vision_config": QWEN_TOWER},
    "qwen3_vl": {"text_config": SHAPE | MROPE, "vision_config": QWEN_TOWER, "tie_word_embeddings": True},
    "qwen3_vl_moe": {
        "text_config": SHAPE
        | MROPE
        | {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 21},
        "vision_config": QWEN_TOWER,
    },
    "qwen3_5": {"text_config": QWEN3_5, "vision_config": QWEN_TOWER},
    "qwen3_5_moe": {"text_config": QWEN3_5 | QWEN3_5_EXPERTS, "vision_config": QWEN_TOWER},
}


def train_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=331,
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def save_small_model(family: str, folder: Path, **overrides: Any) -> Path:
    """Its weights are large enough that every layer matters, so a wrong patch shows."""
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=train_tokenizer(), eos_token="<|end|>", chat_template=CHAT_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    tokens: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": None,
    }
    if family.startswith("gemma4"):
        tokens["pad_token_id"] = 0
    if family == "gemma4_text":
        tokens["vocab_size_per_layer_input"] = len(tokenizer)
    settings = copy.deepcopy((FAMILIES | WRAPPERS)[family])
    settings.get("text_config", settings).update(tokens | copy.deepcopy(overrides))
    config = AutoConfig.for_model(family, **settings)
    model = auto_class_of(config).from_config(config)
    hidden = model.config.get_text_config().hidden_size
    generator = torch.Generator().manual_seed(0)
    for name, scalar in model.named_buffers():
        if name.endswith("layer_scalar"):
            scalar.uniform_(0.6, 1.2, generator=generator)
    for name, weight in model.named_parameters():
        adds_one = family.startswith(("gemma2", "gemma3", "qwen3_5")) and not name.endswith(
            "linear_attn.norm.weight"
        )
        is_gain = weight.ndim == 1 and name.endswith(("weight", "scale")) and not adds_one
        weight.data.normal_(
            1 if is_gain else 0,
            0.2 if weight.ndim == 1 else 1.5 / hidden**0.5,
            generator=generator,
        )
        if family == "gpt_oss" and name.endswith("gate_up_proj_bias"):
            weight.data[:, ::5] *= 30  # so that some numbers pass the clamps
        if name.endswith("A_log"):
            weight.data = 6 * weight.data - 3  # so that some heads forget slowly
        if name.endswith("conv1d.weight"):
            weight.data *= 3
        if family.startswith("gemma4") and name.endswith("q_norm.weight"):
            weight.data /= 3  # since its scores are not scaled
        if name.endswith("sinks"):
            weight.data *= 15
    model.save_pretrained(folder, max_shard_size="200KB" if family == "llama" else "1GB")
    return folder


def write_config_as_published(folder: Path) -> None:
    """For the families that came with transformers 5, which saves other keys than their makers do."""
    whole = json.loads((folder / "config.json").read_text())
    config = whole.get("text_config", whole)
    for own in config.pop("per_layer_config", {}).values():
        config["global_head_dim"] = own["head_dim"]
        config["num_global_key_value_heads"] = own.get("num_key_value_heads")
    if "partial_rotary_factor" in config:
        del config["partial_rotary_factor"]
    (folder / "config.json").write_text(json.dumps(whole))


def write_config_of_transformers_4(folder: Path) -> None:
    whole = json.loads((folder / "config.json").read_text())
    whole["torch_dtype"] = whole.pop("dtype")
    config = whole.get("text_config", whole)
    if config["model_type"].startswith(("gemma4", "qwen3_5", "ministral3")):
        return write_config_as_published(folder)
    config.pop("layer_types", None)
    if rope := config.pop("rope_parameters", None):
        if config["model_type"] == "gemma3_text":
            config["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = rope.get("full_attention", rope)
        config["rope_theta"] = rope.pop("rope_theta")
        if "partial_rotary_factor" in rope:
            config["partial_rotary_factor"] = rope.pop("partial_rotary_factor")
        config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
    if config["model_type"] == "qwen3_moe":
        config["num_experts"] = config.pop("num_local_experts")
    if config["model_type"].startswith("gemma"):
        del whole["tie_word_embeddings"]
    (folder / "config.json").write_text(json.dumps(whole))


def write_old_olmo_layout(folder: Path) -> None:
    """The inverse of transformers' convert_olmo_weights_to_hf."""
    config = json.loads((folder / "config.json").read_text())
    new = load_file(folder / "model.safetensors")
    old = {"wte": new["model.embed_tokens.weight"], "ff_out": new["lm_head.weight"]}
    for layer in range(config["num_hidden_layers"]):
        own = {
            re.sub(r".*\.(\w+)_proj.weight", r"\1", name): new[name] for name in new if f".{layer}." in name
        }
        old[f"blocks.{layer}.att_proj"] = torch.cat([own["q"], own["k"], own["v"]])
        old[f"blocks.{layer}.attn_out"] = own["o"]
        old[f"blocks.{layer}.ff_proj"] = torch.cat([own["up"], own["gate"]])
        old[f"blocks.{layer}.ff_out"] = own["down"]
    save_file(
        {f"model.transformer.{name}.weight": weight for name, weight in old.items()},
        folder / "model.safetensors",
    )
    old_config = {
        "model_type": "hf_olmo",
        "d_model": config["hidden_size"],
        "n_layers": config["num_hidden_layers"],
        "n_heads": config["num_attention_heads"],
        "n_kv_heads": config["num_key_value_heads"],
        "mlp_hidden_size": 2 * config["intermediate_size"],
        "embedding_size": config["vocab_size"],
        "vocab_size": config["vocab_size"] - 3,
        "max_sequence_length": config["max_position_embeddings"],
        "clip_qkv": config["clip_qkv"],
        "weight_tying": False,
        "rope": True,
        "include_bias": False,
        "layer_norm_with_affine": False,
        "eos_token_id": config["eos_token_id"],
    }
    (folder / "config.json").write_text(json.dumps(old_config))
