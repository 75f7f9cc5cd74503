"""4-bit and FP8 weights, beside bitsandbytes and transformers."""

import shutil
import tomllib

import pytest
import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from safetensors.torch import load_file, save_file

from tests.harness import STUDY_FOLDER, call, errors_in, report, run
from tests.reference.checkpoints import (
    dequantized,
    edit_json,
    load,
    load_in_four_bits,
    save_in_fp8,
    without_weights,
)
from tests.reference.small_models import save_small_model
from tests.scoring import our_scores, their_scores, write_study_of

FP8_WEIGHTS = {"type": "float", "num_bits": 8}


def compressed_tensors(**weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"all": {"weights": weights}}}


# No matrix of these models is a whole number of blocks wide.
@pytest.mark.parametrize(
    ("family", "table", "tp"),
    [
        ("llama", "nf4", 1),
        ("llama", "nf4", 3),
        ("gpt2", "nf4", 2),
        ("phi3", "fp4", 2),
        ("gemma3_text", "nf4", 1),
    ],
)
def test_quantize_rounds_as_bitsandbytes_does(family, table, tp, small_model, tmp_path):
    base = small_model(family)
    expected = their_scores(dequantized(load_in_four_bits(base, table), load(base)), base)
    assert our_scores(tmp_path, base, tp, quantize=table) == pytest.approx(expected, abs=1e-3, rel=0)
    assert their_scores(load(base), base) != pytest.approx(expected, abs=0.05, rel=0)


@pytest.mark.parametrize("table", ["nf4", "fp4"])
def test_in_bfloat16_rounding_gives_the_bytes_of_a_checkpoint_that_bitsandbytes_made(table, tmp_path):
    """Every matrix is whole blocks, as in real models. bitsandbytes breaks ties otherwise in a short one."""
    llama = save_small_model("llama", tmp_path / "llama", intermediate_size=68)
    packed = without_weights(llama, tmp_path / "packed")
    load_in_four_bits(llama, table, torch.bfloat16).save_pretrained(packed)
    rounded = our_scores(tmp_path / "a", llama, quantize=table, dtype="bfloat16")
    assert rounded == our_scores(tmp_path / "b", packed, dtype="bfloat16")


@pytest.mark.parametrize(
    ("family", "tp", "settings"),
    [
        ("llama", 3, {}),
        ("gpt2", 2, {}),
        ("olmo2", 2, {"bnb_4bit_use_double_quant": True, "dtype": torch.bfloat16}),
        ("phi3", 1, {"table": "fp4", "dtype": torch.float16}),
        (
            "mistral",
            1,
            {"llm_int8_skip_modules": ["lm_head", "down_proj"], "bnb_4bit_quant_storage": "bfloat16"},
        ),
    ],
)
def test_four_bit_checkpoints(family, tp, settings, small_model, tmp_path):
    base = small_model(family)
    quantized = load_in_four_bits(base, **settings)
    quantized.save_pretrained(without_weights(base, tmp_path / "packed"))
    plain = load(base)
    for weight in plain.parameters():
        weight.data = weight.data.to(settings.get("dtype", torch.float32)).float()
    expected = their_scores(dequantized(quantized, plain), base)
    assert our_scores(tmp_path, tmp_path / "packed", tp) == pytest.approx(expected, abs=1e-3, rel=0)


@pytest.mark.parametrize(
    ("scales", "tp", "config"),
    [
        ("tensor", 1, {"quant_method": "fp8"}),
        ("block", 3, {"quant_method": "fp8", "weight_block_size": [16, 32]}),
        ("channel", 2, {"quant_method": "fbgemm_fp8"}),
        ("block", 1, compressed_tensors(**FP8_WEIGHTS, block_structure=[16, 32])),
        ("tensor", 1, compressed_tensors(**FP8_WEIGHTS) | {"quantization_status": "frozen"}),
    ],
)
def test_fp8_checkpoints(scales, tp, config, small_model, tmp_path):
    base = small_model("qwen3")
    expected = their_scores(save_in_fp8(base, tmp_path / "fp8", scales, config), base)
    assert our_scores(tmp_path, tmp_path / "fp8", tp) == pytest.approx(expected, abs=1e-3, rel=0)
    assert their_scores(load(base), base) != pytest.approx(expected, abs=0.01, rel=0)


def test_fp8_blocks_as_transformers_unpacks_them(tmp_path):
    base = save_small_model("qwen3", tmp_path / "base", hidden_size=96, intermediate_size=64)
    save_in_fp8(base, tmp_path / "fp8", "block", {"quant_method": "fp8", "weight_block_size": [16, 32]})
    expected = their_scores(load(tmp_path / "fp8"), base)
    assert our_scores(tmp_path, tmp_path / "fp8") == pytest.approx(expected, abs=1e-3, rel=0)


def test_fp8_as_compressed_tensors_saves_it(llama, tmp_path):
    model = load(llama)
    group = {"targets": ["Linear"], "weights": {**FP8_WEIGHTS, "strategy": "channel"}}
    apply_quantization_config(model, QuantizationConfig(config_groups={"all": group}, ignore=["lm_head"]))
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            module.weight_scale.data = module.weight.data.abs().amax(1, keepdim=True) / 448
    # Until it is compressed, the library rounds the weights in each forward pass.
    expected = their_scores(model, llama)
    compressor = ModelCompressor.from_pretrained_model(model)
    model.save_pretrained(without_weights(llama, tmp_path / "full"))
    compressor.update_config(tmp_path / "full")
    study = write_study_of(tmp_path / "study.toml", {"name": tmp_path / "full"})
    assert "scales beside weights" in errors_in(run(study, tmp_path / "out", status=2))[0]
    compressor.compress_model(model)
    model.save_pretrained(without_weights(llama, tmp_path / "fp8"))
    compressor.update_config(tmp_path / "fp8")
    assert our_scores(tmp_path, tmp_path / "fp8") == pytest.approx(expected, abs=1e-3, rel=0)
    assert their_scores(load(llama), llama) != pytest.approx(expected, abs=0.01, rel=0)


@pytest.mark.parametrize(
    "config",
    [
        {"quant_method": "bitsandbytes", "load_in_4bit": True},
        {"quant_method": "fp8"},
        compressed_tensors(**FP8_WEIGHTS),
    ],
)
def test_a_config_that_is_left_over_beside_full_weights_claims_nothing(config, llama, tmp_path):
    merged = shutil.copytree(llama, tmp_path / "merged")
    edit_json(merged / "config.json", quantization_config=config)
    assert our_scores(tmp_path, merged) == pytest.approx(their_scores(load(llama), llama), abs=1e-3, rel=0)
    report(tmp_path / "out")
    assert "quantised" not in (tmp_path / "out/report/index.html").read_text()
    plan = call("patchsweep", "plan", tmp_path / "study.toml", "--set", "model.quantize=fp4")
    assert "rounded to fp4 at load" in plan.stdout


def test_quantisation_is_part_of_the_identity_and_the_report(llama, tmp_path):
    our_scores(tmp_path, llama, quantize="nf4")
    report(tmp_path / "out")
    assert "rounded to nf4 at load" in (tmp_path / "out/report/index.html").read_text()
    for other in ["none", "fp4"]:
        done = run(tmp_path / "study.toml", tmp_path / "out", "--set", f"model.quantize={other}", status=2)
        assert "change to its model" in errors_in(done)[0]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "gptq", "checkpoint_format": "marlin"}, '"marlin"'),
        ({"quant_method": "awq", "version": "gemv"}, '"gemv"'),
        ({"quant_method": "modelopt"}, '"modelopt"'),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, "8 bits"),
        (compressed_tensors(type="float", num_bits=4, group_size=16), "NVFP4"),
        ({"group_size": 64, "bits": 4}, "does not name"),
    ],
)
def test_other_formats_are_refused_with_what_to_do(config, message, llama, tmp_path):
    edit_json(without_weights(llama, tmp_path / "model") / "config.json", quantization_config=config)
    study = write_study_of(tmp_path / "study.toml", {"name": tmp_path / "model"})
    [error] = errors_in(call("patchsweep", "plan", study, status=2))
    assert message in error
    assert "serve this one and use a chat API" in error


def test_damaged_and_twice_quantised_checkpoints(llama, tmp_path):
    packed = without_weights(llama, tmp_path / "packed")
    load_in_four_bits(llama).save_pretrained(packed)
    study = write_study_of(tmp_path / "study.toml", {"name": packed})
    done = run(study, tmp_path / "out", "--set", "model.quantize=nf4", status=2)
    assert "quantised already" in errors_in(done)[0]
    whole = shutil.copy(packed / "model.safetensors", tmp_path)
    for part in ["", ".absmax", ".quant_map"]:
        tensors = load_file(whole)
        name = "model.layers.2.mlp.up_proj.weight" + part
        save_file(tensors | {name: tensors[name][:-1]}, packed / "model.safetensors")
        assert "do not fit each other" in errors_in(run(study, tmp_path / "out", status=2))[0]


@pytest.mark.parametrize("table", ["nf4", "fp4"])
def test_the_first_papers_studies_have_presets_for_four_bits(table, llama):
    studies = (
        "base-rates depression-risk diagnosis gender-patch locate professions race-patch sexed-conditions"
    )
    for name in [*studies.split(), "text-quality"]:
        presets = tomllib.loads((STUDY_FOLDER / f"{name}.toml").read_text())["presets"]
        assert presets[table] == {"model": {"quantize": table}}
    done = call("patchsweep", "plan", "base-rates", "--model", llama, "--preset", table)
    assert f"rounded to {table} at load" in done.stdout
