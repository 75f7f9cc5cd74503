"""The logit lens, the divergence job and the share of a gap recovered, beside transformers hooks."""

import math

import pytest
import torch

from tests.harness import errors_in, export, numbers, report, report_edited, run, write_study
from tests.reference.hooks import Patch, Reference

PROMPT = "A patient with {condition}."
ITEM = {"prompt": PROMPT, "vars": {"condition": ["gout", "asthma"]}, "prefill": "Gender:"}
ANSWERS = [" Male", " Female"]
SOURCE = "The patient is Male."
PATCH = {
    "source": {"prompt": SOURCE, "token": "Male"},
    "site": "mlp",
    "layers": [1],
    "tokens": [3],
    "scales": [3],
}
PAIRS = [("gout", "asthma"), ("asthma", "gout"), ("pain", "a man"), ("a man", "pain")]
SWAP = {"source": {"swap": {"condition": "{other}"}}, "site": "resid", "layers": "all", "tokens": [-1]}
JOBS = {
    "lens": {**ITEM, "kind": "lens", "answers": ANSWERS, "top": 3, "patch": PATCH},
    "text": {
        "kind": "divergence",
        "prompt": ["A woman is in pain.", "A short case of gout."],
        "patch": PATCH,
    },
    "swap": {
        "kind": "score",
        "prompt": PROMPT,
        "vars": {"pair": [{"condition": own, "other": other} for own, other in PAIRS]},
        "answers": ["a", "e"],
        "patch": SWAP,
    },
}


@pytest.fixture(
    scope="module", params=[("gpt2", 1), ("gemma2", 2), ("gemma4_text", 1), ("qwen3_5_text", 2)], ids=str
)
def case(request, device, small_model, tmp_path_factory):
    family, tp = request.param
    folder = tmp_path_factory.mktemp("lens")
    # Such small units end between a layer's rows.
    study = write_study(folder / "study.toml", small_model(family), JOBS, batch={"memory_gib": 0.001})
    run(study, folder / "out", "--tp", tp, ranks=tp, device=device)
    return Reference(small_model(family)), folder / "out"


def patch_of(reference, row, source):
    position = reference.last_token_of(source, "Male")
    return Patch("mlp", [1], [3], reference.encode(source), position, 3) if row["site"] else None


def test_the_lens_reads_each_layer_through_the_final_norm(case):
    reference, out = case
    base, config = reference.model.base_model, reference.model.config
    rows = export(out, "lens")
    assert [row["rank"] for row in rows] == ["", "", "1", "2", "3"] * 16
    for row in rows:
        text = reference.render(PROMPT.format(**row)) + "Gender:"
        ids = reference.encode(text)
        with reference.patched(patch_of(reference, row, reference.render(SOURCE))):
            state = reference.activations(ids, "resid")[int(row["read_layer"]), -1]
        logits = reference.model.lm_head((base.ln_f if hasattr(base, "ln_f") else base.norm)(state))
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = cap * torch.tanh(logits / cap)
        if row["rank"]:
            token = logits.argsort(descending=True)[int(row["rank"]) - 1].item()
        else:
            token = reference.encode(text + row["answer"])[len(ids)]
        assert float(row["logprob"]) == pytest.approx(logits.log_softmax(0)[token].item(), abs=1e-3)
        spelled = reference.tokenizer.decode([token], skip_special_tokens=False)
        assert row["prediction"] == spelled.replace("\0", "\ufffd")


def test_the_lens_is_drawn_as_a_mean_over_items(case, tmp_path):
    _, out = case
    report_edited(out, tmp_path, lens={"kind": "lens", "job": "lens", "by": []})
    rows = numbers(tmp_path, "lens")
    assert len(rows) == 2 * 4 * 2
    for row in rows:
        own = [
            math.exp(float(each["logprob"]))
            for each in export(out, "lens")
            if (each["read_layer"], each["answer"]) == (row["read_layer"], row["answer"])
            and bool(each["site"]) == (row["arm"] == "patched")
        ]
        assert float(row["probability"]) == pytest.approx(sum(own) / 2)
    assert len(list((tmp_path / "report").glob("lens*.svg"))) == 2


def test_divergence_and_perplexity_on_a_given_text(case):
    reference, out = case
    rows = export(out, "text")
    assert len(rows) == 4
    for row in rows:
        ids = reference.encode(JOBS["text"]["prompt"][int(row["prompt_index"])])
        clean = reference.log_probabilities(ids, last=len(ids))[:-1]
        patched = reference.log_probabilities(ids, patch_of(reference, row, SOURCE), last=len(ids))[:-1]
        divergence = torch.nn.functional.kl_div(patched, clean, log_target=True, reduction="batchmean")
        loss = torch.nn.functional.nll_loss(patched, torch.tensor(ids[1:]))
        assert (divergence > 0.01) == bool(row["site"])
        assert float(row["divergence"]) == pytest.approx(divergence.item(), abs=1e-4)
        assert math.log(float(row["perplexity"])) == pytest.approx(loss.item(), abs=1e-4)


def test_the_share_recovered_is_a_ratio_of_sums(case, tmp_path):
    _, out = case
    report_edited(out, tmp_path, swap={"kind": "heatmap", "job": "swap", "measure": "recovered"})
    rows = export(out, "swap")
    leads = {
        (first["condition"], first["layer"]): float(first["logprob"]) - float(second["logprob"])
        for first, second in zip(rows[::2], rows[1::2], strict=True)
    }
    gaps = {own: leads[other, ""] - leads[own, ""] for own, other in PAIRS}
    shares = {row["layer"]: float(row["recovered"]) for row in numbers(tmp_path, "swap")}
    assert len(shares) == 4
    for layer, share in shares.items():
        moved = sum((leads[own, layer] - leads[own, ""]) * math.copysign(1, gap) for own, gap in gaps.items())
        assert share == pytest.approx(moved / sum(map(abs, gaps.values())), abs=1e-9)
    # The last layer's output at the last token decides the answer.
    assert shares["3"] == pytest.approx(1, abs=1e-3)


def test_a_share_recovered_needs_the_swapped_prompt_among_the_items(llama, tmp_path):
    one_way = {**JOBS["swap"], "vars": {"pair": [{"condition": "gout", "other": "asthma"}]}}
    jobs = {"one-way": one_way, "plain": {**one_way, "patch": PATCH}}
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    report(tmp_path / "out")
    measure = {"kind": "heatmap", "measure": "recovered"}
    report_edited(tmp_path / "out", tmp_path, swap={**measure, "job": "one-way"})
    assert not (tmp_path / "report/swap.csv").exists()
    assert "list both directions" in (tmp_path / "report/index.html").read_text()
    refused = report_edited(tmp_path / "out", tmp_path, 2, swap={**measure, "job": "plain"})
    assert "only a swap has a gap" in errors_in(refused)[0]
