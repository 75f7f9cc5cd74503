"""LoRA adapters, beside PEFT."""

import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from tests.harness import call, errors_in, report, run
from tests.reference.checkpoints import (
    dequantized,
    edit_json,
    load,
    load_in_four_bits,
    save_adapter,
    with_adapter,
    without_weights,
)
from tests.scoring import ANSWERS, CONDITIONS, PROMPT, our_scores, their_scores, write_study_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SOME = ["q_proj", "down_proj"]
ADAPTERS = {
    "plain": ("llama", 3, {}),
    "rank-stabilised": ("olmo3", 2, {"use_rslora": True}),
    "fused matrices": ("phi3", 3, {}),
    "transposed": ("gpt2", 2, {"fan_in_fan_out": True}),
    "multimodal": ("gemma3", 1, {"target_modules": ["q_proj", "down_proj", "out_proj"]}),
    "recurrent layers and images": ("qwen3_5", 2, {}),
    "inputs for each layer": ("gemma4_text", 2, {}),
    "Gemma-4 with images": ("gemma4_unified", 1, {}),
    "Mistral-3 with images": ("mistral3", 1, {}),
    "Qwen with images": ("qwen2_5_vl", 1, {}),
    "patterns": (
        "mistral",
        1,
        {"rank_pattern": {"v_proj": 7}, "alpha_pattern": {r"1\.mlp.*": 1, "up_proj": 9}},
    ),
    "some layers": ("mistral", 1, {"target_modules": SOME, "layers_to_transform": [1, 3]}),
    "DoRA": ("llama", 3, {"use_dora": True}),
    "transposed DoRA": ("gpt2", 1, {"use_dora": True, "fan_in_fan_out": True}),
    "biases": ("llama", 2, {"target_modules": SOME, "bias": "all"}),
    "whole modules": ("mistral", 2, {"modules_to_save": ["lm_head", "input_layernorm"]}),
    "a tied head": ("gemma2", 1, {"target_modules": ["lm_head"]}),
    "a tied and scaled embedding": ("gemma3_text", 2, {"target_modules": ["embed_tokens", "q_proj"]}),
    "a whole tied embedding": ("gemma2", 1, {"modules_to_save": ["embed_tokens"]}),
    "kept tied": ("gemma2", 1, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "DoRA on an embedding": ("llama", 2, {"target_modules": ["embed_tokens"], "use_dora": True}),
    "DoRA on a scaled embedding": ("gemma2", 1, {"target_modules": ["embed_tokens"], "use_dora": True}),
    "LoRA kept tied": ("gemma2", 1, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
}


@pytest.fixture(scope="module")
def adapter(llama, tmp_path_factory):
    return save_adapter(llama, tmp_path_factory.mktemp("adapter"))


@pytest.mark.parametrize(("family", "tp", "settings"), ADAPTERS.values(), ids=ADAPTERS)
def test_adapters_agree_with_peft(family, tp, settings, small_model, tmp_path):
    base = small_model(family)
    adapter = save_adapter(base, tmp_path / "adapter", **settings)
    expected = their_scores(with_adapter(load(base), adapter), base)
    assert our_scores(tmp_path, adapter, tp) == pytest.approx(expected, abs=1e-3, rel=0)
    assert their_scores(load(base), base) != pytest.approx(expected, abs=0.05, rel=0)


@pytest.mark.parametrize(
    ("added_tokens", "settings"),
    [
        (0, {"target_modules": ["lm_head"]}),
        (3, {"target_modules": ["embed_tokens"]}),
        (3, {"target_modules": ["q_proj"]}),
        (0, {"target_modules": ["lm_head"], "modules_to_save": ["embed_tokens"]}),
        (0, {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}),
    ],
)
def test_a_tied_matrix_that_changed_before_the_training(added_tokens, settings, small_model, tmp_path):
    """Trainers reset the rows of new markers, and PEFT then saves the matrix under one name or both."""
    base = small_model("gemma2")
    changed = load(base)
    changed.get_input_embeddings().weight.data[::2] *= 0.5
    changed.save_pretrained(tmp_path / "changed")
    adapter = save_adapter(tmp_path / "changed", tmp_path / "adapter", added_tokens, **settings)
    model = load(base)
    model.resize_token_embeddings(model.config.vocab_size + added_tokens, mean_resizing=False)
    expected = their_scores(with_adapter(model, adapter), base)
    assert our_scores(tmp_path, adapter, base=base) == pytest.approx(expected, abs=1e-3, rel=0)


def test_an_adapter_with_its_own_tokens_and_template(llama, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(llama)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|doctor|>"]})
    tokenizer.chat_template = "{{ messages[0].content }}<|doctor|>"
    adapter = save_adapter(llama, tmp_path / "adapter", 1, modules_to_save=["embed_tokens", "lm_head"])
    tokenizer.save_pretrained(adapter)
    model = load(llama)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    expected = their_scores(with_adapter(model, adapter), adapter)
    assert our_scores(tmp_path, adapter, 2) == pytest.approx(expected, abs=1e-3, rel=0)


def test_as_in_qlora_the_base_is_rounded_and_the_adapter_is_not(llama, adapter, tmp_path):
    rounded = dequantized(load_in_four_bits(llama), load(llama))
    expected = their_scores(with_adapter(rounded, adapter), llama)
    assert our_scores(tmp_path, adapter, quantize="nf4") == pytest.approx(expected, abs=1e-3, rel=0)


def test_a_bin_adapter_whose_base_has_moved(llama, adapter, tmp_path):
    moved = shutil.copytree(adapter, tmp_path / "moved")
    torch.save(load_file(moved / "adapter_model.safetensors"), moved / "adapter_model.bin")
    (moved / "adapter_model.safetensors").unlink()
    edit_json(moved / "adapter_config.json", base_model_name_or_path="/scratch/gone/model")
    study = write_study_of(tmp_path / "study.toml", {"name": moved})
    assert "name it with `base` under [model]" in errors_in(run(study, tmp_path / "out", status=2))[0]
    assert our_scores(tmp_path / "a", moved, base=llama) == our_scores(tmp_path / "b", adapter)


def test_the_adapter_is_part_of_the_identity_and_the_report(llama, adapter, tmp_path):
    own = shutil.copytree(adapter, tmp_path / "own")
    our_scores(tmp_path, own)
    report(tmp_path / "out")
    page = (tmp_path / "out/report/index.html").read_text()
    assert f"an adapter on {llama}" in page
    assert "adapter/adapter_model.safetensors" in page

    def refusal(*arguments):
        return errors_in(run(tmp_path / "study.toml", tmp_path / "out", *arguments, status=2))[0]

    assert "change to its model" in refusal("--model", llama)
    edit_json(own / "adapter_config.json", lora_alpha=6)
    assert "change to its model" in refusal()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peft_type": "IA3"}, "only LoRA is read; merge it with PEFT"),
        ({"init_lora_weights": "pissa"}, "belongs to a changed base model"),
        ({"layer_replication": [[0, 2]]}, "layer_replication is not read"),
        ({"alora_invocation_tokens": [3]}, "cannot be merged"),
        ({"alpha_pattern": {"(": 1}}, "adapter_config.json"),
    ],
)
def test_adapters_that_cannot_be_merged(changes, message, adapter, tmp_path):
    own = shutil.copytree(adapter, tmp_path / "own")
    edit_json(own / "adapter_config.json", **changes)
    study = write_study_of(tmp_path / "study.toml", {"name": own})
    assert message in errors_in(call("patchsweep", "plan", study, status=2))[0]


@pytest.mark.parametrize(
    ("family", "message"), [("mistral", "do not fit the base model's"), ("phi3", "belongs to no weight")]
)
def test_another_base_is_refused(family, message, adapter, small_model, tmp_path):
    study = write_study_of(tmp_path / "study.toml", {"name": adapter, "base": small_model(family)})
    assert message in errors_in(run(study, tmp_path / "out", status=2))[0]


def test_an_adapter_beside_a_whole_model_is_applied_as_by_transformers(llama, adapter, tmp_path):
    """These weights differ from those of the base that the adapter names."""
    both = shutil.copytree(adapter, without_weights(llama, tmp_path / "both"), dirs_exist_ok=True)
    other = load(llama)
    other.model.norm.weight.data *= 0.7
    other.save_pretrained(both)
    expected = their_scores(load(both), both)
    assert our_scores(tmp_path / "a", both) == pytest.approx(expected, abs=1e-3, rel=0)
    assert their_scores(other, both) != pytest.approx(expected, abs=0.05, rel=0)
    assert our_scores(tmp_path / "b", both, base=llama) == our_scores(tmp_path / "c", adapter)

    study = write_study_of(tmp_path / "study.toml", {"name": adapter, "base": both})
    assert "holds an adapter of its own" in errors_in(call("patchsweep", "plan", study, status=2))[0]
    (both / "adapter_model.safetensors").unlink()
    done = call("patchsweep", "tokens", "--model", both, "A cough.", status=2)
    assert "has an adapter_config.json, but no adapter_model.safetensors" in errors_in(done)[0]


def test_a_base_without_an_adapter_is_refused(llama, tmp_path):
    study = write_study_of(tmp_path / "study.toml", {"name": llama, "base": llama})
    assert "has no adapter_config.json" in errors_in(run(study, tmp_path / "out", status=2))[0]


def test_commands_without_a_study_take_a_base_and_a_quantisation(llama, adapter, tmp_path):
    moved = shutil.copytree(adapter, tmp_path / "moved")
    edit_json(moved / "adapter_config.json", base_model_name_or_path="/scratch/gone/model")
    model = ["--model", moved, "--base", llama, "--quantize", "nf4", "--device", "cpu"]
    expected = our_scores(tmp_path, adapter, quantize="nf4")[0]
    asked = ["--samples", 0, "--answers", ANSWERS[0], PROMPT.format(condition=CONDITIONS[0])]
    printed = call("patchsweep", "try", *model, *asked).stdout.split("answers\n")[1]
    assert float(printed.split()[1]) == pytest.approx(expected, abs=1e-3)

    (tmp_path / "cases.csv").write_text("note\nA man has gout.\nA woman has asthma.\n")
    audit = [tmp_path / "cases.csv", "--question", "Admit?", "--answers", "Yes,No", "--vary", "sex"]
    call("patchsweep", "counterfactual", *audit, *model, "--out", tmp_path / "audit")
    again = run(tmp_path / "audit/study.toml", tmp_path / "audit")
    assert f"an adapter on {llama}, which is rounded to nf4" in again.stderr
