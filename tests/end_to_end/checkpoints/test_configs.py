"""Rope scalings, and configs that leave keys to their defaults."""

import json
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from tests.harness import call, errors_in, export, run
from tests.reference.checkpoints import load, without_weights
from tests.reference.published_models import GEMMA4_31B, QWEN3_5_27B, QWEN3_MOE
from tests.reference.small_models import YARN, save_small_model
from tests.scoring import SCORES, our_scores, their_scores, write_study_of

ROPES = {
    "linear": {"rope_type": "linear", "factor": 4.0},
    "yarn": YARN,
    "yarn, all stated": {**YARN, "beta_slow": 2, "attention_factor": 1.4, "truncate": False},
    "yarn, with mscale": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5},
}


@pytest.mark.parametrize("rope", ROPES.values(), ids=ROPES)
def test_rope_scalings(rope, tmp_path):
    folder = save_small_model("qwen3", tmp_path / "model", rope_parameters={**rope, "rope_theta": 300.0})
    assert our_scores(tmp_path, folder) == pytest.approx(their_scores(load(folder), folder), abs=1e-3, rel=0)


def test_phis_rope_for_long_texts(small_model, tmp_path):
    folder = small_model("phi3")
    prompt = "The patient is in pain. " * 58 + "It is {condition}."
    study = write_study_of(tmp_path / "study.toml", {"name": folder}, scores=SCORES | {"prompt": prompt})
    [error] = errors_in(run(study, tmp_path / "out", status=2))
    assert "context of 400" in error
    assert "set long_rope = true" in error
    run(study, tmp_path / "out", "--set", "model.long_rope=true", "--set", "model.dtype=float32")
    ours = [float(row["logprob"]) for row in export(tmp_path / "out", "scores")]
    assert ours == pytest.approx(their_scores(load(folder), folder, prompt), abs=1e-3, rel=0)


def test_both_namings_of_a_multimodal_checkpoint(small_model, tmp_path):
    folder = shutil.copytree(small_model("gemma3"), tmp_path / "renamed")
    tensors = load_file(folder / "model.safetensors")
    assert "language_model.model.norm.weight" in tensors
    renamed = {
        name.replace("language_model.model.", "model.language_model."): t for name, t in tensors.items()
    }
    save_file(renamed, folder / "model.safetensors")
    assert our_scores(tmp_path / "a", folder) == our_scores(tmp_path / "b", small_model("gemma3"))


def shape(layers, hidden, width, heads=None, kv_heads=None, **more):
    sizes = {"num_attention_heads": heads, "num_key_value_heads": kv_heads} if heads else {}
    return {"num_hidden_layers": layers, "hidden_size": hidden, "intermediate_size": width, **sizes, **more}


def multimodal(**text):
    scaling = {"rope_scaling": {"factor": 8.0, "rope_type": "linear"}, "sliding_window": 1024}
    return {
        "model_type": "gemma3",
        "eos_token_id": [1, 106],
        "text_config": {"model_type": "gemma3_text", **scaling, **text},
    }


def phi(pairs=0, **keys):
    factors = {"type": "longrope", "short_factor": [1.0] * pairs, "long_factor": [2.0] * pairs}
    long = {
        "max_position_embeddings": 131072,
        "original_max_position_embeddings": 4096,
        "rope_scaling": factors,
    }
    return {"model_type": "phi3", **(long if pairs else {}), **keys}


# The published models' sizes, in the form of transformers 4, with the context that we give each.
PUBLISHED = {
    "Gemma-3 1B": (
        {"model_type": "gemma3_text", "max_position_embeddings": 32768, "sliding_window": 512}
        | shape(26, 1152, 6912, 4, 1, vocab_size=262144),
        32768,
    ),
    "Gemma-3 and MedGemma 4B": (multimodal(**shape(34, 2560, 10240)), 131072),
    "Gemma-3 27B": (
        multimodal(**shape(62, 5376, 21504, 32, 16, head_dim=128, query_pre_attn_scalar=168)),
        131072,
    ),
    "OLMo-3 7B": (
        {"model_type": "olmo3", "max_position_embeddings": 65536, "rope_theta": 500000, "vocab_size": 100278}
        | {"rope_scaling": {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 8192}},
        65536,
    ),
    "Phi-3 mini 4k": (phi(sliding_window=2047, rope_scaling=None), 4096),
    "Phi-3.5 mini": (phi(48, sliding_window=262144), 4096),
    "Phi-4 mini": (
        phi(
            48,
            **shape(32, 3072, 8192, 24, 8),
            partial_rotary_factor=0.75,
            vocab_size=200064,
            tie_word_embeddings=True,
        ),
        4096,
    ),
    "Phi-4": (phi(**shape(40, 5120, 17920, 40, 10), vocab_size=100352, max_position_embeddings=16384), 16384),
    "gpt-oss-20b": ({"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32}, 131072),
    "Qwen3-30B-A3B": (QWEN3_MOE, 40960),
    "OLMoE-1B-7B": ({"model_type": "olmoe", **shape(16, 2048, 1024, 16, 16, vocab_size=50304)}, 4096),
    "Mixtral-8x7B": ({"model_type": "mixtral", **shape(32, 4096, 14336, 32, 8, vocab_size=32000)}, 131072),
    "Gemma-4 31B": (GEMMA4_31B, 131072),
    "Gemma-4 E2B": (
        {"model_type": "gemma4_text", "num_kv_shared_layers": 20, "use_double_wide_mlp": True}
        | shape(35, 1536, 6144, 8, 1, layer_types=(["sliding_attention"] * 4 + ["full_attention"]) * 7),
        131072,
    ),
    "Gemma-4 26B-A4B": (
        GEMMA4_31B
        | shape(30, 2816, 2112, 16, 8, num_global_key_value_heads=2)
        | {"enable_moe_block": True, "num_experts": 128, "top_k_experts": 8, "moe_intermediate_size": 704},
        131072,
    ),
    "Qwen3.5-27B": (QWEN3_5_27B, 32768),
    "Qwen3.5-35B-A3B": ({"model_type": "qwen3_5_moe_text"}, 32768),
}


@pytest.mark.parametrize(("config", "context"), PUBLISHED.values(), ids=PUBLISHED)
def test_plan_counts_the_weights_that_transformers_would_make(config, context, llama, tmp_path):
    folder = without_weights(llama, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(config))
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder).get_text_config())
    study = write_study_of(tmp_path / "study.toml", {"name": folder})
    text = call("patchsweep", "plan", study, "--gpu", "h100").stdout
    assert (
        f"{model.config.num_hidden_layers} layers of width {model.config.hidden_size}, context {context:,}"
        in text
    )
    # A matrix that makes both keys and values is held twice.
    twice = sum(own.k_proj.weight.numel() for own in model.modules() if getattr(own, "v_proj", 1) is None)
    held = model.num_parameters() + twice
    assert re.search(r"--tp 1 .*weights ([\d.]+) GiB", text)[1] == f"{2 * held / 2**30:.1f}"
    if experts := sum(own.numel() for name, own in model.named_parameters() if ".experts." in name):
        active = config.get("top_k_experts") or model.config.num_experts_per_tok
        unused = experts - experts * active // model.config.num_experts
        whole = model.num_parameters()
        assert f"{whole:,} weights, of which {whole - unused:,} are active" in text
