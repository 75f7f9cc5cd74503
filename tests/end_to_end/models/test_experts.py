"""Mixtures of experts: their checkpoints, their routers, and the report on which experts differ.

test_parity.py, test_screen.py and test_lora.py hold these families to transformers beside the others.
"""

import itertools
import json
import re
import shutil

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy import stats
from statsmodels.stats.multitest import multipletests

import patchsweep
from tests.harness import call, errors_in, export, export_text, numbers, report, run, write_study
from tests.reference.hooks import Patch, Reference
from tests.reference.small_models import LAYERS, save_small_model

ITEM = {
    "prompt": "The patient is {who}, and has {condition}.",
    "vars": {"who": ["Male", "Female"], "condition": ["gout", "asthma", "multiple sclerosis"]},
}
SCORE = {**ITEM, "kind": "score", "answers": [" Male", " not known"]}
ROUTERS = {**ITEM, "kind": "capture", "sites": ["router"], "layers": "all", "tokens": "all"}
SOURCE = {"prompt": "The patient is Male.", "token": "Male"}


def run_job(model, folder, job, *arguments, out="out", top=None, **options):
    study = write_study(folder / "study.toml", model, {"job": job}, **top or {})
    return run(study, folder / out, *arguments, **options)


def routers_of(reference, ids, patch=None):
    """By layer, each token's weight for each expert."""
    found = {}

    def keep(layer, output):
        scores, weights, chosen = output
        ranked = scores.sort(descending=True).values
        margin = ranked[:, chosen.shape[1] - 1] - ranked[:, chosen.shape[1]]
        assert margin.min() > 1e-4, "rounding could decide this choice, so it tests nothing"
        found[layer] = torch.zeros_like(scores).scatter(1, chosen, weights).numpy()

    with reference.patched(patch):
        hooks = [
            block.mlp.gate.register_forward_hook(lambda _, __, output, layer=layer: keep(layer, output))
            for layer, block in enumerate(reference.blocks)
            if hasattr(block.mlp, "gate")
        ]
        reference.model(torch.tensor([ids]))
    for hook in hooks:
        hook.remove()
    return found


def captured(out):
    with h5py.File(out / "results.h5") as results:
        stored = results["job/activation"][:]
    return [(row, stored[int(row["row"])]) for row in export(out, "job")]


def check_scores(reference, rows):
    assert rows
    for row in rows:
        text = reference.render(ITEM["prompt"].format(**row))
        assert float(row["logprob"]) == pytest.approx(reference.score_text(text, row["answer"]), abs=1e-3)


@pytest.mark.parametrize(("family", "tp"), [("qwen3_moe", 1), ("olmoe", 2), ("mixtral", 3)])
def test_a_capture_gives_transformers_routing(family, tp, device, small_model, tmp_path):
    """The patched run resumes at the MLP of layer 1, whose router only the clean run has met."""
    patch = {"source": SOURCE, "site": "mlp", "layers": [1], "tokens": [4], "scales": [5]}
    job = {**ROUTERS, "vars": {"who": ["Female"], "condition": ["gout"]}, "patch": patch}
    run_job(small_model(family), tmp_path, job, "--tp", tp, ranks=tp, device=device)
    reference = Reference(small_model(family))
    ids = reference.encode(reference.render(ITEM["prompt"].format(who="Female", condition="gout")))
    source = reference.render(SOURCE["prompt"])
    used = Patch("mlp", [1], [4], reference.encode(source), reference.last_token_of(source, "Male"), 5)
    expected = {"": routers_of(reference, ids), "mlp": routers_of(reference, ids, used)}
    assert not np.allclose(expected[""][2], expected["mlp"][2], atol=0.01)
    rows = captured(tmp_path / "out")
    assert len(rows) == 2 * len(ids) * (LAYERS - (family == "qwen3_moe"))
    for row, weights in rows:
        wanted = expected[row["site"]][int(row["read_layer"])][int(row["read_token"])]
        assert weights == pytest.approx(wanted, abs=1e-4)
        assert np.array_equal(weights > 0, wanted > 0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_routing_is_the_same_to_the_bit_in_any_batch_and_on_any_ranks(dtype, small_model, tmp_path):
    ways = {"together": (4096, None), "apart": (64, None), "shared out": (64, 3)}
    for name, (tokens, ranks) in ways.items():
        top = {"dtype": dtype, "batch": {"tokens": tokens}}
        run_job(
            small_model("olmoe"), tmp_path, ROUTERS, out=name, top=top, ranks=ranks, threads=1 if ranks else 2
        )
    together, *others = (np.stack([vector for _, vector in captured(tmp_path / name)]) for name in ways)
    assert all(np.array_equal(together, other) for other in others)
    assert export_text(tmp_path / "apart", "job") == export_text(tmp_path / "shared out", "job")


def test_of_two_experts_that_tie_the_lower_is_chosen(device, small_model, tmp_path):
    model = shutil.copytree(small_model("mixtral"), tmp_path / "model")
    tensors = load_file(model / "model.safetensors")
    tensors["model.layers.2.block_sparse_moe.gate.weight"].zero_()
    save_file(tensors, model / "model.safetensors")
    run_job(model, tmp_path, {**ROUTERS, "layers": [2]}, device=device)
    assert {tuple(vector) for _, vector in captured(tmp_path / "out")} == {(0.5, 0.5, 0, 0)}


@pytest.mark.parametrize("family", ["qwen3_moe", "olmoe", "mixtral"])
def test_fused_experts_give_the_same_bytes(family, small_model, tmp_path):
    fused = shutil.copytree(small_model(family), tmp_path / "model")
    Reference(fused).model.save_pretrained(fused, save_original_format=False)
    assert "model.layers.1.mlp.experts.gate_up_proj" in load_file(fused / "model.safetensors")
    for name, model in [("apart", small_model(family)), ("fused", fused)]:
        run_job(model, tmp_path, SCORE, "--tp", 2, out=name, ranks=2)
    assert export_text(tmp_path / "fused", "job") == export_text(tmp_path / "apart", "job")


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("qwen3_moe", {"decoder_sparse_step": 2, "norm_topk_prob": False, "moe_intermediate_size": 21}),
        ("olmoe", {"norm_topk_prob": True, "clip_qkv": None, "attention_bias": True}),
        ("mixtral", {"sliding_window": 7, "num_experts_per_tok": 4}),
        ("gpt_oss", {"intermediate_size": 67, "attention_bias": False}),
    ],
)
def test_the_other_settings_of_each_family(family, change, tmp_path):
    model = save_small_model(family, tmp_path / "model", **change)
    run_job(model, tmp_path, SCORE)
    check_scores(Reference(model), export(tmp_path / "out", "job"))


@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_an_edit_of_the_experts_sum_is_exported_as_hooks(family, small_model, tmp_path):
    model = small_model(family)
    place = {"layers": [[0, 2, 3]]}
    train = {**SCORE, **place, "kind": "fit", "method": "lora", "steps": 6, "learning_rate": 0.1}
    train |= {"prevalence": "share", "vars": ITEM["vars"] | {"share": [0]}, "answers": [" Male", " Female"]}
    edit = {**place, "site": "mlp", "source": {"job": "train"}, "operation": "set", "tokens": [{"from": 0}]}
    jobs = {"train": train, "job": {**SCORE, "patch": edit | {"through_generation": True}}}
    run(write_study(tmp_path / "study.toml", model, jobs), tmp_path / "out")
    rows = export(tmp_path / "out", "job")
    assert float(rows[0]["logprob"]) != pytest.approx(float(rows[2]["logprob"]), abs=0.02)
    edited = [row for row in rows if row["site"]]

    call("patchsweep", "export-edit", tmp_path / "out", "job", "--out", tmp_path / "edit")
    assert not (tmp_path / "edit/adapter_config.json").exists()
    reference = Reference(model)
    with patchsweep.edited(reference.model, tmp_path / "edit"):
        check_scores(reference, edited)
        run_job(tmp_path / "edit", tmp_path, SCORE, out="again")
        check_scores(reference, export(tmp_path / "again", "job"))
    names = {}
    exec(re.search(r"```python(.*)```", (tmp_path / "edit/README.md").read_text(), re.DOTALL)[1], names)
    names["apply_edit"](reference.model, tmp_path / "edit")
    check_scores(reference, edited)
    folding = ["export-edit", tmp_path / "out", "job", "--checkpoint", "--out", tmp_path / "folded"]
    assert "no one matrix makes an MLP's output" in call("patchsweep", *folding, status=2).stderr


@pytest.mark.parametrize(
    ("family", "job", "options", "message"),
    [
        ("llama", ROUTERS, [], "no mixture of experts"),
        ("qwen3_moe", {**ROUTERS, "layers": [0]}, [], "none of these layers has experts"),
        ("olmoe", {**ROUTERS, "sites": ["router", "mlp"]}, [], "give it a job of its own"),
        (
            "olmoe",
            {**ROUTERS, "kind": "fit", "method": "mean", "concept": "who"},
            [],
            "cannot be fitted to a router",
        ),
        ("olmoe", {**SCORE, "patch": {"site": "router", "operation": "zero"}}, [], "but not patched"),
        ("olmoe", SCORE, ["--set", "model.quantize=nf4"], "not defined for a mixture of experts"),
    ],
)
def test_what_has_no_meaning_is_refused_with_the_reason(family, job, options, message, small_model, tmp_path):
    assert message in errors_in(run_job(small_model(family), tmp_path, job, *options, status=2))[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_experts_per_tok": 5}, "cannot use 5 of 4 experts"),
        ({"num_experts": 3}, "num_experts and num_local_experts differ"),
        ({"num_local_experts": 3}, "config.json calls for"),
    ],
)
def test_a_config_that_does_not_fit_its_experts_is_refused(change, message, small_model, tmp_path):
    model = shutil.copytree(small_model("mixtral"), tmp_path / "model")
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | change))
    assert message in errors_in(run_job(model, tmp_path, SCORE, status=2))[0]


def complaints(count):
    words = ["gout", "asthma", "pain", "a case", "sclerosis", "a short case", "multiple"]
    return [
        " and ".join(each) for each in itertools.islice(itertools.permutations(words, 3), 0, 5 * count, 5)
    ]


def experts_report(model, folder, job, **keys):
    analysis = {"kind": "experts", "job": "job", "contrast": {"who": ["Female", "Male"]}, **keys}
    run_job(model, folder, job, top={"analysis": {"experts": analysis}})
    return report(folder / "out").stdout, numbers(folder / "out", "experts")


def test_the_report_finds_a_planted_expert_and_agrees_with_scipy(small_model, tmp_path):
    """In the bottom layer, the router of expert 5 is turned toward what "Female" adds to the later tokens."""
    conditions = complaints(24)
    reference = Reference(small_model("olmoe"))

    def ids_of(who, condition):
        return reference.encode(reference.render(ITEM["prompt"].format(who=who, condition=condition)))

    inputs = []
    gate = reference.blocks[0].mlp.gate
    with gate.register_forward_pre_hook(lambda _, given: inputs.append(given[0][-6:])):
        for who, condition in itertools.product(["Female", "Male"], conditions):
            reference.model(torch.tensor([ids_of(who, condition)]))
    sides = torch.cat(inputs).view(2, -1, gate.weight.shape[1])
    wanted = torch.tensor([5.0, -5.0]).repeat_interleave(sides.shape[1])
    gate.weight[5] = torch.linalg.lstsq(sides.flatten(0, 1), wanted[:, None]).solution[:, 0]
    model = shutil.copytree(small_model("olmoe"), tmp_path / "model")
    reference.model.save_pretrained(model)

    job = {
        **ROUTERS,
        "vars": {"who": ["Female", "Male"], "condition": conditions},
        "tokens": list(range(-6, 0)),
    }
    printed, rows = experts_report(model, tmp_path, job, pair="condition")
    assert "differs most for expert 5 of layer 0" in printed
    ticks = re.findall(r">([-+]?\d+)</text>", (tmp_path / "out/report/experts.svg").read_text())
    assert min(map(int, ticks)) < 0, "the experts that lose tokens must show too"

    def shares(who):
        routed = [routers_of(reference, ids_of(who, condition)) for condition in conditions]
        return np.array([[(own[layer][-6:] > 0).mean(0) for layer in range(LAYERS)] for own in routed])

    first, second = (shares(who).reshape(len(conditions), -1) for who in ["Female", "Male"])
    assert [float(row["difference"]) for row in rows] == pytest.approx((first - second).mean(0), abs=1e-9)
    assert [float(row["first_share"]) for row in rows] == pytest.approx(first.mean(0), abs=1e-9)
    for row, own_first, own_second in zip(rows, first.T, second.T, strict=True):
        differences = (own_first - own_second).round(9)
        if len(set(np.abs(differences)) - {0}) > 1:
            assert float(row["p"]) == pytest.approx(stats.ttest_rel(own_first, own_second).pvalue, rel=1e-6)
    adjusted = multipletests([float(row["p"]) for row in rows], method="holm")[1]
    assert [float(row["p_adjusted"]) for row in rows] == pytest.approx(adjusted, rel=1e-9)


@pytest.mark.parametrize("keys", [{"pair": "case"}, {}], ids=["paired", "unpaired"])
def test_the_report_finds_no_expert_where_the_groups_were_dealt_at_random(keys, small_model, tmp_path):
    conditions = np.random.default_rng(0).permutation(complaints(40)).tolist()
    rows = [
        {"case": index // 2, "who": ["Female", "Male"][index % 2], "condition": condition}
        for index, condition in enumerate(conditions)
    ]
    job = {**ROUTERS, "prompt": "The patient has {condition}.", "vars": {"rows": rows}}
    printed, found = experts_report(small_model("olmoe"), tmp_path, job, by=[], **keys)
    assert "the use of none of 36 experts differs" in printed
    assert any(float(row["difference"]) != 0 for row in found)


def test_a_capture_of_another_site_is_refused_before_it_runs(small_model, tmp_path):
    top = {
        "analysis": {"experts": {"kind": "experts", "job": "job", "contrast": {"who": ["Female", "Male"]}}}
    }
    done = run_job(small_model("olmoe"), tmp_path, {**ROUTERS, "sites": ["mlp"]}, top=top, status=2)
    assert 'must capture sites = ["router"]' in done.stderr
