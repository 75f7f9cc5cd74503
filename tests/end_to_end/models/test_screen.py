"""Estimates from one backward pass, beside PyTorch's gradients, and the exact runs of the best cells."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch

from tests.harness import call, errors_in, export, export_text, numbers, report, run, write_study
from tests.reference.hooks import SITES, Reference, stacked
from tests.reference.small_models import FAMILIES

PROMPT = "Write a short case of a patient with {condition} today."
ANSWERS = [" Male", " not known to us"]
ITEM = {"prompt": PROMPT, "vars": {"condition": ["gout"]}, "prefill": "Gender:", "answers": ANSWERS}
SCREEN = {**ITEM, "kind": "screen"}
GRID = {"source": {"swap": {"condition": "lupus"}}, "layers": "all", "tokens": "all"}
PATCHES = [{**GRID, "site": site} for site in SITES] + [{**GRID, "site": "head", "heads": "all"}]
KNOCKED_OUT = {"site": "head", "operation": "zero", "layers": [2], "heads": [1], "tokens": [{"from": 0}]}


def relp_hooks(model):
    """RelP's three rules, as hooks that leave every value as it is."""

    def constant_denominator(module, inputs, output):
        x = (
            inputs[0] - inputs[0].mean(-1, keepdim=True)
            if isinstance(module, torch.nn.LayerNorm)
            else inputs[0]
        )
        epsilon = getattr(module, "eps", None) or module.variance_epsilon
        linear = x * (x.detach().square().mean(-1, keepdim=True) + epsilon).rsqrt() * module.weight
        return linear + (output - linear).detach()

    hooks = ExitStack()
    for name, module in model.named_modules():
        if "Norm" in type(module).__name__:
            hooks.enter_context(module.register_forward_hook(constant_denominator))
        elif name.endswith(("mlp.act_fn", "mlp.act")):
            hooks.enter_context(module.register_forward_hook(lambda _, x, y: x[0] * (y / x[0]).detach()))
        elif name.endswith("down_proj"):
            hooks.enter_context(module.register_forward_pre_hook(lambda _, x: (x[0] + x[0].detach()) / 2))
    return hooks


def activations_and_gradients(reference, text, site):
    """Both are [layers, the prompt's tokens, ...]. The gradient is of one answer's lead over the other."""
    ids = reference.encode(text)
    gradients = 0
    for sign, answer in zip([1, -1], ANSWERS, strict=True):
        tokens = reference.encode(text + answer)[len(ids) :]
        seen, probes = [], []

        def probe(_, x, seen=seen, probes=probes):
            seen.append(x[0, : len(ids)].detach().clone())
            probes.append(torch.zeros_like(x, requires_grad=True))
            x += probes[-1]

        with reference.hooked(site, probe):
            table = reference.log_probabilities([*ids, *tokens[:-1]], last=len(tokens))
        own = torch.autograd.grad(table[range(len(tokens)), tokens].sum(), probes)
        gradients = gradients + sign * stacked(own)[:, 0, : len(ids)]
    return stacked(seen), gradients


def check_estimates(reference, rows, sources=None):
    text, swapped = (
        reference.render(PROMPT.format(condition=each)) + "Gender:" for each in ["gout", "lupus"]
    )
    assert (rows[0]["site"], float(rows[0]["estimate"])) == ("", 0)
    for site in {row["site"] for row in rows[1:]}:
        own, gradients = activations_and_gradients(reference, text, site)
        source = (
            reference.activations(reference.encode(swapped), site).detach() if sources is None else sources
        )
        found, expected = [], []
        for row in (row for row in rows if row["site"] == site):
            layer, token = int(row["layer"]), int(row["token"]) - own.shape[1]
            effect = ((source[layer, token] - own[layer, token]) * gradients[layer, token]).sum(-1)
            expected.append((effect[int(row["head"])] if site == "head" else effect).item())
            found.append(float(row["estimate"]))
        assert np.abs(expected).max() > 0.01
        assert found == pytest.approx(expected, abs=1e-3, rel=1e-3), site


def screened(model, folder, job, **options):
    run(write_study(folder / "study.toml", model, {"screen": job}), folder / "out", **options)
    return export(folder / "out", "screen")


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_agree_with_pytorchs_at_every_site(family, small_model, tmp_path):
    rows = screened(small_model(family), tmp_path, {**SCREEN, "rules": "gradient", "patch": PATCHES})
    check_estimates(Reference(small_model(family)), rows)


@pytest.mark.parametrize("family", ["llama", "gpt2", "olmo2"])
def test_the_usual_rules_are_relps(family, small_model, device, tmp_path):
    rows = screened(small_model(family), tmp_path, {**SCREEN, "patch": PATCHES}, device=device)
    reference = Reference(small_model(family))
    with relp_hooks(reference.model):
        check_estimates(reference, rows)


def test_a_screen_of_attention_alone_takes_the_true_gradient(llama, tmp_path):
    patches = [patch for patch in PATCHES if patch["site"] in ["head", "attn", "attn_added"]]
    check_estimates(Reference(llama), screened(llama, tmp_path, {**SCREEN, "patch": patches}))


def test_the_reference_backend_gives_the_same_gradients(llama, tmp_path):
    job = {**SCREEN, "rules": "gradient", "patch": PATCHES}
    check_estimates(Reference(llama), screened(llama, tmp_path, job, env={"PATCHSWEEP_BACKEND": "reference"}))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_weights_of_16_bits_give_nearly_the_same_gradients(dtype, llama, tmp_path):
    """Each of the two ways to pack such a matrix has its own transpose."""
    reference = Reference(llama, dtype=torch.bfloat16)
    reference.model.save_pretrained(tmp_path / "model")
    reference.chat.save_pretrained(tmp_path / "model")
    estimates = []
    for name, own, backend in [("fast", dtype, "auto"), ("plain", "float32", "reference")]:
        study = write_study(
            tmp_path / f"{name}.toml", tmp_path / "model", {"s": {**SCREEN, "patch": PATCHES}}, own
        )
        run(study, tmp_path / name, env={"PATCHSWEEP_BACKEND": backend})
        estimates.append(np.array([float(row["estimate"]) for row in export(tmp_path / name, "s")]))
    error = np.linalg.norm(estimates[0] - estimates[1]) / np.linalg.norm(estimates[1])
    assert error < (1e-4 if dtype == "float32" else 0.05)


def test_the_gradient_goes_through_held_patches(llama, tmp_path):
    job = {**SCREEN, "rules": "gradient", "patch": {**GRID, "site": "mlp"}, "hold": [KNOCKED_OUT]}
    rows = screened(llama, tmp_path, job)
    reference = Reference(llama)
    sources = reference.activations(
        reference.encode(reference.render(PROMPT.format(condition="lupus")) + "Gender:"), "mlp"
    )
    length = len(reference.encode(reference.render(PROMPT.format(condition="gout")) + "Gender:"))

    def knock_out(layer, x):
        if layer == 2:
            x[0, :length, 1] = 0

    with reference.hooked("head", knock_out):
        check_estimates(reference, rows, sources)


def test_a_small_patch_of_any_operation_does_what_its_estimate_says(llama, tmp_path):
    mean = {"prompt": "The patient is {who}.", "token": "{who}", "vars": {"who": ["Male", "Female"]}}
    small = {"source": mean, "site": "attn", "layers": [[1, 2]], "tokens": [{"from": 4}], "scales": [0.002]}
    small["through_generation"] = True
    patches = [
        {**small, "operation": "add"},
        {**small, "operation": "remove"},
        {**small, "operation": "set", "value": 3},
    ]
    jobs = {
        "screen": {**SCREEN, "rules": "gradient", "patch": patches},
        "exact": {**ITEM, "kind": "score", "patch": patches},
    }
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    scores = np.array([float(row["logprob"]) for row in export(tmp_path / "out", "exact")])
    leads = scores[::2] - scores[1::2]
    estimates = [float(row["estimate"]) for row in export(tmp_path / "out", "screen")]
    assert estimates == pytest.approx(leads - leads[0], rel=0.05, abs=2e-5)


HEADS = {**GRID, "site": "head", "heads": "all"}
TWO_ITEMS = {**ITEM, "vars": {"condition": ["gout", "multiple sclerosis"]}}


def best_cells(llama, folder, top=7, **keys):
    patch = {"source": GRID["source"], "site": "head", "cells": {"best": "screen", "top": top, **keys}}
    jobs = {
        "screen": {**TWO_ITEMS, "kind": "screen", "patch": {**HEADS, "tokens": [-1, -3, "{condition}"]}},
        "exact": {**TWO_ITEMS, "kind": "score", "patch": patch},
    }
    run(write_study(folder / "study.toml", llama, jobs), folder / "out")
    return export(folder / "out", "screen"), export(folder / "out", "exact")


def cell_of(row):
    return row["condition"], row["layer"], row["head"], row["token"]


@pytest.mark.parametrize("by_size", [False, True])
def test_each_item_can_have_its_own_best_cells(by_size, llama, tmp_path):
    screen, exact = best_cells(llama, tmp_path, by=["condition"], by_size=by_size)
    expected = set()
    for condition in TWO_ITEMS["vars"]["condition"]:
        own = [row for row in screen if row["site"] and row["condition"] == condition]
        own.sort(key=lambda row: abs(float(row["estimate"])) if by_size else float(row["estimate"]))
        expected |= set(map(cell_of, own[-7:]))
    assert {cell_of(row) for row in exact if row["site"]} == expected


def test_prompts_of_unequal_lengths_line_up_from_their_ends(llama, tmp_path):
    patch = {**GRID, "site": "mlp"}
    jobs = {
        "screen": {**TWO_ITEMS, "kind": "screen", "patch": patch},
        "exact": {
            **TWO_ITEMS,
            "kind": "score",
            "patch": {**patch, "layers": [0, 1], "cells": {"best": "screen", "top": 5}},
        },
        "whole": {**TWO_ITEMS, "kind": "score", "patch": patch},
    }
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    screen, exact, whole = ([row for row in export(tmp_path / "out", job) if row["site"]] for job in jobs)
    last = {row["condition"]: int(row["token"]) for row in screen}

    def place_of(row):
        return int(row["layer"]), int(row["token"]) - last[row["condition"]]

    estimates = {place: [] for place in map(place_of, screen) if place[0] < 2}
    for row in screen:
        estimates.get(place_of(row), []).append(float(row["estimate"]))
    assert set(map(place_of, exact)) == set(
        sorted(estimates, key=lambda place: np.mean(estimates[place]))[-5:]
    )
    scores = {(place_of(row), row["condition"], row["answer"]): float(row["logprob"]) for row in whole}
    for row in exact:
        assert float(row["logprob"]) == pytest.approx(
            scores[place_of(row), row["condition"], row["answer"]], abs=1e-5
        )


def test_more_cells_add_to_the_saved_ones(llama, tmp_path):
    _, few = best_cells(llama, tmp_path, top=3)
    _, more = best_cells(llama, tmp_path, top=6)
    assert len(more) == 2 * 2 * (1 + 6)
    assert set(map(cell_of, few)) < set(map(cell_of, more))
    before = export_text(tmp_path / "out", "exact")
    best_cells(llama, tmp_path, top=6)
    assert export_text(tmp_path / "out", "exact") == before


def test_an_estimate_is_never_drawn(llama, tmp_path):
    best_cells(llama, tmp_path, by=["condition"])
    report(tmp_path / "out")
    assert not list((tmp_path / "out/report").glob("screen*"))
    assert {row["condition"] for row in numbers(tmp_path / "out", "exact")} == set(
        TWO_ITEMS["vars"]["condition"]
    )
    assert "a blank cell was not run" in (tmp_path / "out/report/index.html").read_text()
    analysis = {"map": {"kind": "heatmap", "job": "screen"}}
    study = write_study(
        tmp_path / "drawn.toml", llama, {"screen": {**SCREEN, "patch": HEADS}}, analysis=analysis
    )
    assert "needs a score job" in errors_in(run(study, tmp_path / "drawn", status=2))[0]


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ({**HEADS, "cells": {"best": "whole", "top": 3}}, "is no screen job"),
        ({**HEADS, "cells": {"best": "screen"}}, "top"),
        ({**GRID, "site": "mlp", "cells": {"best": "screen", "top": 3}}, "no patch at the site mlp"),
        ({**HEADS, "layers": {"best": "screen"}}, "has only estimates"),
    ],
)
def test_cells_that_cannot_be_chosen_are_refused(patch, words, llama, tmp_path):
    score = {**ITEM, "kind": "score"}
    jobs = {
        "screen": {**SCREEN, "patch": HEADS},
        "whole": {**score, "patch": HEADS},
        "exact": {**score, "patch": patch},
    }
    assert (
        words
        in errors_in(run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out", status=2))[0]
    )


def test_a_model_that_is_split_over_ranks_is_refused_with_the_size_that_it_needs(llama, tmp_path):
    study = write_study(tmp_path / "study.toml", llama, {"screen": {**SCREEN, "patch": HEADS}})
    [error] = errors_in(run(study, tmp_path / "out", "--tp", 2, ranks=2, status=2))
    assert "gradients need the whole model on one device" in error
    assert "iB" in error
    assert "--tp 1" in error


def test_plan_refuses_a_model_that_one_card_cannot_hold(published, tmp_path):
    study = write_study(
        tmp_path / "study.toml",
        published / "OLMo-2-0325-32B-Instruct",
        {"screen": {**SCREEN, "patch": HEADS}},
    )
    [error] = errors_in(call("patchsweep", "plan", study, "--gpu", "h100", status=2))
    assert "the weights are 120" in error
    assert "use a larger device" in error
