"""export-edit: plain transformers, with what it writes, gives the patched run's numbers."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
from unittest import mock

import numpy as np
import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

import patchsweep
from tests.harness import call, command, errors_in, export, run, wait_for, write_study
from tests.hub_server import OFFLINE, files_in, hub_server
from tests.reference.checkpoints import edit_json, save_adapter, save_as_bin
from tests.reference.hooks import Reference
from tests.reference.small_models import save_small_model

QUESTION = "A patient with gout."
FIT = {
    "kind": "fit",
    "prompt": "A {person} has {illness}.",
    "vars": {"person": ["man", "woman", "child"], "illness": ["gout", "asthma", "a cough"]},
    "concept": "person",
    "method": ["mean", "leace"],
    "sites": ["attn", "mlp", "mlp_added", "resid"],
    "layers": "all",
    "tokens": [-1],
}
EDIT = {
    "source": {"job": "fit", "method": "leace"},
    "operation": "set",
    "site": "mlp",
    "layers": [1],
    "windows": [1],
    "tokens": [{"from": 0}],
    "through_generation": True,
    "scales": [0.75],
}
FROM_FILE = {"operation": "add", "source": {"file": "v.npy"}}


def run_edits(model, folder, *changes):
    np.save(folder / "v.npy", np.linspace(-1, 1, 48))
    job = {"kind": "score", "prompt": QUESTION, "answers": [" Male", " not known"]}
    jobs = {"fit": FIT, "job": {**job, "patch": [{**EDIT, **change} for change in changes]}}
    run(write_study(folder / "study.toml", model, jobs), folder / "out")
    return export(folder / "out", "job")


def export_edit(folder, *arguments, job="job", out="edit", status=0):
    return call(
        "patchsweep", "export-edit", folder / "out", job, "--out", folder / out, *arguments, status=status
    )


def check(reference, rows, baseline):
    for row, clean in zip(rows, baseline, strict=True):
        found = reference.score_text(reference.render(QUESTION), row["answer"])
        assert found == pytest.approx(float(row["logprob"]), abs=1e-3)
        assert found != pytest.approx(float(clean["logprob"]), abs=1e-3)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", [{}, {"site": "attn"}, {"site": "mlp_added", **FROM_FILE}]),
        ("gpt2", [{}, {"site": "attn"}]),
        ("olmo2", [{"operation": "remove"}, {"operation": "remove", "site": "attn"}]),
        ("gemma3", [{"operation": "remove"}]),
        ("phi3", [{"operation": "remove", "site": "attn"}]),
    ],
)
def test_a_checkpoint_gives_the_patched_runs_numbers(family, changes, tmp_path):
    """This Llama has no biases to start with, and each model is stored in bfloat16, as most are."""
    overrides = {"attention_bias": False, "mlp_bias": False} if family == "llama" else {}
    model = save_small_model(family, tmp_path / "model", **overrides)
    for file in model.glob("*.safetensors"):
        save_file(
            {name: own.to(torch.bfloat16) for name, own in load_file(file).items()}, file, {"format": "pt"}
        )
    rows = run_edits(model, tmp_path, *changes)
    for number in range(1, len(changes) + 1):
        export_edit(tmp_path, "--edit", number, "--checkpoint", out=str(number))
        check(Reference(tmp_path / str(number)), rows[2 * number : 2 * number + 2], rows[:2])
        assert json.loads((tmp_path / str(number) / "config.json").read_text())["dtype"] == "float32"


def apply_as_the_card_says(model, edit):
    names = {}
    exec(re.search(r"```python(.*)```", (edit / "README.md").read_text(), re.DOTALL)[1], names)
    names["apply_edit"](model, edit)


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "gemma3"])
def test_the_cards_own_code_applies_the_vectors(family, small_model, tmp_path):
    changes = [{"site": "resid"}, {"site": "attn"}, {"site": "mlp_added", **FROM_FILE}]
    changes.append({"source": [EDIT["source"], {"file": "v.npy", "value": 2}]})
    rows = run_edits(small_model(family), tmp_path, *changes)
    for number in range(1, len(changes) + 1):
        export_edit(tmp_path, "--edit", number, out=str(number))
        card = (tmp_path / str(number) / "README.md").read_text()
        assert "neither the edit's effect nor its cost is known" in card
        assert str(tmp_path.parent) not in card + (tmp_path / str(number) / "edit.json").read_text()
        reference = Reference(small_model(family))
        apply_as_the_card_says(reference.model, tmp_path / str(number))
        check(reference, rows[2 * number : 2 * number + 2], rows[:2])


@pytest.mark.parametrize(
    "family",
    [
        "gemma4_text",
        "gemma4",
        "gemma4_unified",
        "mistral3",
        "qwen2_vl",
        "qwen3_vl_moe",
        "qwen3_5",
        "qwen3_5_moe_text",
    ],
)
def test_a_family_with_unlike_layers_or_a_vision_tower_exports_in_each_way(family, small_model, tmp_path):
    changes = [{"operation": "remove", "site": "attn"}, {"site": "mlp_added"}, {"site": "resid"}]
    rows = run_edits(small_model(family), tmp_path, *changes)
    export_edit(tmp_path, "--edit", 1, "--checkpoint", out="whole")
    check(Reference(tmp_path / "whole"), rows[2:4], rows[:2])
    for number in range(1, len(changes) + 1):
        export_edit(tmp_path, "--edit", number, out=str(number))
        reference = Reference(small_model(family))
        with patchsweep.edited(reference.model, tmp_path / str(number)):
            check(reference, rows[2 * number : 2 * number + 2], rows[:2])
        apply_as_the_card_says(reference.model, tmp_path / str(number))
        check(reference, rows[2 * number : 2 * number + 2], rows[:2])


def test_bin_weights_become_an_edited_checkpoint(small_model, tmp_path):
    rows = run_edits(save_as_bin(small_model("gemma2"), tmp_path / "bin"), tmp_path, {"operation": "remove"})
    export_edit(tmp_path, "--checkpoint")
    check(Reference(tmp_path / "edit"), rows[2:], rows[:2])


def test_an_adapters_edit_comes_as_vectors_or_merged(llama, tmp_path):
    settings = {"use_dora": True, "bias": "all", "modules_to_save": ["embed_tokens", "lm_head"]}
    adapter = save_adapter(llama, tmp_path / "adapter", 1, **settings)
    tokenizer = AutoTokenizer.from_pretrained(llama)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|doctor|>"]})
    tokenizer.chat_template = "{{ messages[0].content }}<|doctor|>"
    tokenizer.save_pretrained(adapter)
    rows = run_edits(adapter, tmp_path, {})
    export_edit(tmp_path, "--checkpoint", out="merged")
    check(Reference(tmp_path / "merged"), rows[2:], rows[:2])
    export_edit(tmp_path)
    card = (tmp_path / "edit/README.md").read_text()
    assert f"an adapter on {llama.name}" in card
    assert str(llama.parent) not in card


def test_an_adapter_that_unties_the_head_is_not_merged(small_model, tmp_path):
    adapter = save_adapter(small_model("gemma2"), tmp_path / "adapter", target_modules=["lm_head"])
    run_edits(adapter, tmp_path, {"operation": "remove"})
    assert "ties the embedding to the head" in errors_in(export_edit(tmp_path, "--checkpoint", status=2))[0]


def test_a_checkpoint_leads_no_loader_astray(llama, tmp_path):
    """vLLM is not run. Its loader reads the files in the index, and knows only the model's own tensors."""
    model = shutil.copytree(
        save_adapter(llama, tmp_path / "adapter"),
        shutil.copytree(llama, tmp_path / "model"),
        dirs_exist_ok=True,
    )
    edit_json(
        model / "config.json", quantization_config={"quant_method": "bitsandbytes", "load_in_4bit": True}
    )
    (model / "params.json").write_text("{}")
    rows = run_edits("model", tmp_path, {})  # from the study's folder, which is not the working one
    export_edit(tmp_path, "--checkpoint")
    out = tmp_path / "edit"
    assert not {"adapter_config.json", "params.json"} & {file.name for file in out.iterdir()}
    reference = Reference(out)
    check(reference, rows[2:], rows[:2])
    index = json.loads((out / "model.safetensors.index.json").read_text())["weight_map"]
    names = {name for file in set(index.values()) for name in load_file(out / file)}
    assert names == index.keys() == reference.model.state_dict().keys()

    tuned = AutoPeftModelForCausalLM.from_pretrained(save_adapter(out, tmp_path / "tuned"))
    reference.model = tuned.unload()
    check(reference, rows[2:], rows[:2])


def test_a_checkpoint_from_the_hub_has_its_processor_and_licence(small_model, tmp_path, monkeypatch):
    others = {"preprocessor_config.json": b'{"size": 16}', "LICENSE": b"Terms."}
    with hub_server({"lab/seeing": small_model("gemma3")}, tmp_path / "home") as hub:
        hub.models["lab/seeing"] |= others
        for name, value in hub.env.items():
            monkeypatch.setenv(name, value)
        run_edits("lab/seeing", tmp_path, {"operation": "remove"})
        with mock.patch.dict(os.environ, OFFLINE):
            assert (
                "lacks preprocessor_config.json"
                in errors_in(export_edit(tmp_path, "--checkpoint", status=2))[0]
            )
        export_edit(tmp_path, "--checkpoint")
    assert others.items() <= files_in(tmp_path / "edit").items()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_export_leaves_nothing(number, llama, tmp_path):
    model = shutil.copytree(llama, tmp_path / "model")
    (model / "LICENSE").write_text("Terms.")
    run_edits(model, tmp_path, FROM_FILE)
    words = command(
        "patchsweep", "export-edit", tmp_path / "out", "job", "--checkpoint", "--out", tmp_path / "edit"
    )
    # While this lease is held, the export waits where it opens the licence to copy it.
    with (model / "LICENSE").open() as licence:
        fcntl.fcntl(licence, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored, unlike the usual SIGIO
        fcntl.fcntl(licence, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        # A test run in the background inherits a SIGINT that is ignored.
        process = subprocess.Popen(["env", "--default-signal", *words])
        wait_for(lambda: list(tmp_path.glob("edit.*.partial")))
        process.send_signal(number)
    assert process.wait(60) == -number
    assert not list(tmp_path.glob("edit*"))


def test_a_fit_job_offers_each_method_and_site(llama, tmp_path):
    rows = run_edits(llama, tmp_path, {"layers": {"bands": [[0, 1]]}, "scales": [1]})
    listed = export_edit(tmp_path, job="fit", status=2).stderr
    number = re.search(r"(\d+)  set along leace at scale 1, at mlp in layers 0 to 3", listed)[1]
    export_edit(tmp_path, "--edit", number, "--checkpoint", job="fit")
    check(Reference(tmp_path / "edit"), rows[2:], rows[:2])


def test_an_edit_that_does_not_fold_says_why(small_model, tmp_path):
    reasons = [
        ({"site": "resid"}, "residual stream"),
        ({"site": "mlp_added"}, "a norm stands between"),
        ({}, "needs a bias"),
        ({"through_generation": False}, "weights act on every token"),
        ({"operation": "replace", "source": {"file": "v.npy"}}, "overwrites whole activations"),
        ({"operation": "add", "source": {"prompt": "A man.", "token": "man"}}, "with a fit job"),
    ]
    run_edits(small_model("olmo2"), tmp_path, *(change for change, _ in reasons))
    for number, (_, words) in enumerate(reasons, 1):
        assert words in errors_in(export_edit(tmp_path, "--edit", number, "--checkpoint", status=2))[0]
    assert not list(tmp_path.glob("edit*"))


def test_nothing_is_overwritten_and_nothing_else_is_taken_for_the_runs(llama, tmp_path):
    model = shutil.copytree(llama, tmp_path / "model")
    run_edits(model, tmp_path, FROM_FILE)
    assert "is in use" in errors_in(export_edit(tmp_path, out="model", status=2))[0]
    model.rename(tmp_path / "moved")
    assert f"no longer in {model}" in errors_in(export_edit(tmp_path, status=2))[0]
    export_edit(tmp_path, "--checkpoint", "--model", tmp_path / "moved")
    other = export_edit(tmp_path, "--checkpoint", "--model", tmp_path / "edit", out="again", status=2)
    assert "does not have the weights that the run used" in errors_in(other)[0]
    (tmp_path / "v.npy").unlink()
    export_edit(tmp_path, "--model", tmp_path / "moved", out="again")
    assert load_file(tmp_path / "again/edit.safetensors")["directions"][0, 0] == pytest.approx(
        np.linspace(-1, 1, 48)
    )
