"""AWQ, GPTQ and compressed-tensors' integers, beside the weights that their makers' packages unpack."""

import re
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.end_to_end.models.test_parity import Expected, check_all
from tests.end_to_end.models.test_screen import PATCHES, SCREEN, check_estimates, screened
from tests.harness import call, errors_in, report, run
from tests.reference.checkpoints import edit_json, load, save_adapter, with_adapter, without_weights
from tests.reference.hooks import Reference
from tests.reference.quantizers import awq, compressed, gptq, save_packed
from tests.reference.small_models import save_small_model
from tests.scoring import our_scores, their_scores, write_study_of

WIDTHS = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 16}


def gptq_config(bits, **more):
    return {"quant_method": "gptq", "bits": bits, "group_size": 32, **more}


def compressed_format(layout, dtype, **weights):
    group = {"weights": {"type": "int", **weights}}
    return compressed(layout, dtype, **weights), {
        "quant_method": "compressed-tensors",
        "config_groups": {"all": group},
    }


FORMATS = {
    "4 bits with AWQ": (awq(32), {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}),
    "4 bits with GPTQ": (gptq(4, 32), gptq_config(4)),
    "4 bits with GPTQ, a short last group": (gptq(4, 64), gptq_config(4, group_size=64)),
    "3 bits with GPTQ": (gptq(3, 32), gptq_config(3)),
    "8 bits with GPTQ": (gptq(8, -1), gptq_config(8, group_size=-1)),
    "4 bits with compressed-tensors": compressed_format(
        "pack-quantized", torch.bfloat16, num_bits=4, group_size=32
    ),
    "4 bits with compressed-tensors, zero points": compressed_format(
        "pack-quantized", torch.float16, num_bits=4, group_size=16, symmetric=False
    ),
    "6 bits with compressed-tensors": compressed_format(
        "pack-quantized", torch.bfloat16, num_bits=6, group_size=32
    ),
    "8 bits with compressed-tensors": compressed_format(
        "int-quantized", torch.bfloat16, num_bits=8, strategy="channel"
    ),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_small_model("qwen3", tmp_path_factory.mktemp("base"), **WIDTHS)


@pytest.fixture(scope="module")
def scattered(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scattered")
    save_packed(base, folder, gptq(4, 32, scatters=True), gptq_config(4, desc_act=True))
    return folder


@pytest.fixture(scope="module")
def expected(scattered):
    return Expected(scattered / "plain", False)


@pytest.mark.parametrize("name", FORMATS)
def test_they_give_the_bits_of_the_weights_that_their_makers_unpack(name, base, tmp_path):
    save_packed(base, tmp_path, *FORMATS[name], spared="2.self_attn.k_proj")
    ours = our_scores(tmp_path / "a", tmp_path / "packed")
    assert ours == our_scores(tmp_path / "b", tmp_path / "plain")
    assert ours == pytest.approx(their_scores(load(tmp_path / "plain"), base), abs=1e-3, rel=0)
    assert ours != pytest.approx(their_scores(load(base), base), abs=0.005, rel=0)
    report(tmp_path / "a/out")
    assert "quantised to " + name.split(",")[0] in (tmp_path / "a/out/report/index.html").read_text()


@pytest.mark.parametrize("tp", [1, 2])
def test_scattered_groups_agree_with_transformers(tp, device, scattered, expected, tmp_path):
    check_all(scattered / "packed", expected, tmp_path, tp, device=device)


def test_so_they_do_on_the_reference_backend(scattered, expected, tmp_path):
    check_all(scattered / "packed", expected, tmp_path, env={"PATCHSWEEP_BACKEND": "reference"})


def test_gradients_go_through_them(device, scattered, tmp_path):
    job = {**SCREEN, "rules": "gradient", "patch": PATCHES[2]}
    check_estimates(
        Reference(scattered / "plain"), screened(scattered / "packed", tmp_path, job, device=device)
    )


def test_the_second_version_of_gptq_stores_its_zero_points_as_they_are(scattered, tmp_path):
    model = shutil.copytree(scattered / "packed", tmp_path / "model")
    tensors = load_file(model / "model.safetensors")
    raised = {name: zeros + 0x11111111 for name, zeros in tensors.items() if name.endswith("qzeros")}
    save_file(tensors | raised, model / "model.safetensors")
    edit_json(model / "config.json", quantization_config=gptq_config(4, checkpoint_format="gptq_v2"))
    assert our_scores(tmp_path / "a", model) == our_scores(tmp_path / "b", scattered / "packed")


def test_experts_may_be_integers(tmp_path):
    base = save_small_model("qwen3_moe", tmp_path / "base", **WIDTHS, moe_intermediate_size=32)
    save_packed(base, tmp_path, *FORMATS["4 bits with AWQ"])
    expected = their_scores(load(tmp_path / "plain"), base)
    assert our_scores(tmp_path, tmp_path / "packed", 2) == pytest.approx(expected, abs=1e-3, rel=0)


def test_an_adapter_is_added_to_them(scattered, tmp_path):
    adapter = save_adapter(scattered / "plain", tmp_path / "adapter", target_modules=["q_proj", "down_proj"])
    expected = their_scores(with_adapter(load(scattered / "plain"), adapter), scattered / "plain")
    assert our_scores(tmp_path, adapter, base=scattered / "packed") == pytest.approx(
        expected, abs=1e-3, rel=0
    )


def test_a_plan_counts_them_as_packed(base, tmp_path):
    """Qwen3-8B has 6,945,767,424 weights in its layers' matrices, and 1,244,967,936 others."""
    model = without_weights(base, tmp_path / "model")
    shape = {"num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288, "vocab_size": 151936}
    heads = {
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "use_sliding_window": False,
    }
    edit_json(model / "config.json", **shape, **heads, quantization_config={"quant_method": "awq"})
    plan = call(
        "patchsweep", "plan", write_study_of(tmp_path / "study.toml", {"name": model}), "--gpu", "h100"
    )
    weights = float(re.search(r"of which weights ([\d.]+) GiB", plan.stdout)[1])
    assert weights == pytest.approx((6_945_767_424 * (0.5 + 8 / 128) + 1_244_967_936 * 2) / 2**30, abs=0.06)


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("qweight", lambda tensor: tensor[:, :-1]),
        ("qzeros", lambda tensor: tensor[:-1]),
        ("scales", lambda tensor: tensor[:, :-1]),
        ("g_idx", lambda tensor: tensor + 1),
    ],
)
def test_damaged_parts_are_refused(part, damage, scattered, tmp_path):
    model = shutil.copytree(scattered / "packed", tmp_path / "model")
    tensors = load_file(model / "model.safetensors")
    name = f"model.layers.2.mlp.up_proj.{part}"
    save_file(tensors | {name: damage(tensors[name]).contiguous()}, model / "model.safetensors")
    done = run(write_study_of(tmp_path / "study.toml", {"name": model}), tmp_path / "out", status=2)
    assert "do not fit each other" in errors_in(done)[0]
