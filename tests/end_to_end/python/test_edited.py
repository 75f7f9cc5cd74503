"""`patchsweep.edited`: a transformers model with its hooks gives the patched run's numbers."""

import functools
import json
import shutil

import numpy as np
import pytest
import torch
from transformers import Gemma3ForCausalLM

import patchsweep
from tests.harness import call, export, run, write_study
from tests.reference.checkpoints import save_adapter, with_adapter
from tests.reference.hooks import Reference
from tests.reference.small_models import save_small_model

QUESTION = "A patient with gout."
FIT = {
    "kind": "fit",
    "prompt": "A {person} has {illness}.",
    "vars": {"person": ["man", "woman", "child"], "illness": ["gout", "asthma", "a cough"]},
    "concept": "person",
    "method": "leace",
    "sites": ["attn", "attn_added", "mlp", "resid"],
    "layers": "all",
    "tokens": [-1],
}
EVERYWHERE = {
    "source": {"job": "fit"},
    "operation": "set",
    "layers": [[1, 3]],
    "tokens": [{"from": 0}],
    "through_generation": True,
    "scales": [0.75],
}
# Each edit is of the site that names it, but for the last, which acts on two tokens of the prompt.
EDITS = {
    "resid": {**EVERYWHERE, "source": [{"job": "fit"}, {"file": "v.npy", "value": 2}]},
    "attn": EVERYWHERE,
    "attn_added": EVERYWHERE,
    "mlp": {**EVERYWHERE, "operation": "remove"},
    "mlp_added": {**EVERYWHERE, "operation": "add", "source": {"file": "v.npy"}},
    "some": {
        **EVERYWHERE,
        "source": {"file": "v.npy", "value": 60},
        "site": "resid",
        "tokens": [[3, 9]],
        "through_generation": False,
    },
}


class EditedRun:
    """A run that scores and writes under each of `EDITS`."""

    def __init__(self, model, folder):
        self.folder = folder
        np.save(folder / "v.npy", np.linspace(-1, 1, 48))
        asked = {"prompt": QUESTION, "patch": [{"site": name, **edit} for name, edit in EDITS.items()]}
        jobs = {
            "fit": FIT,
            "scores": {**asked, "kind": "score", "answers": [" Male", " not known"]},
            "replies": {**asked, "kind": "generate", "temperature": 0, "max_tokens": 8},
        }
        run(write_study(folder / "study.toml", model, jobs), folder / "out")
        self.scores = export(folder / "out", "scores")

    def exported(self, name, *flags):
        out = self.folder / "".join([name, *flags])
        number = list(EDITS).index(name) + 1
        if not out.exists():
            arguments = [self.folder / "out", "scores", "--edit", number, "--out", out, *flags]
            call("patchsweep", "export-edit", *arguments)
        return out

    def logprobs(self, name):
        """None names the baseline."""
        patch = "" if name is None else str(list(EDITS).index(name))
        return [float(row["logprob"]) for row in self.scores if row["patch"] == patch]


@pytest.fixture(scope="module")
def runs(small_model, tmp_path_factory):
    return functools.cache(lambda family: EditedRun(small_model(family), tmp_path_factory.mktemp("edits")))


def scores_of(reference):
    return [reference.score_text(reference.render(QUESTION), answer) for answer in (" Male", " not known")]


def check(reference, edits, name, **options):
    with patchsweep.edited(reference.model, edits.exported(name), **options):
        found = scores_of(reference)
    assert found == pytest.approx(edits.logprobs(name), abs=1e-3)
    assert found != pytest.approx(edits.logprobs(None), abs=3e-3)


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3"])
def test_each_site_and_operation_gives_the_runs_numbers(family, runs, small_model):
    """Gemma-3 has a vision tower, and a norm after each branch."""
    reference = Reference(small_model(family))
    for name in ("resid", "attn", "attn_added", "mlp", "mlp_added"):
        check(reference, runs(family), name)
    check(reference, runs(family), "some", tokens=[3, 9])
    assert scores_of(reference) == pytest.approx(runs(family).logprobs(None), abs=1e-3)


def test_an_edit_of_gemma_with_a_vision_tower_suits_its_text_model(runs, small_model):
    reference = Reference(small_model("gemma3"))
    whole = reference.model
    reference.model = Gemma3ForCausalLM(whole.config.text_config).eval()
    reference.model.model = whole.model.language_model
    reference.model.lm_head = whole.lm_head
    check(reference, runs("gemma3"), "attn_added")


def test_an_adapters_output_is_edited_with_its_base(llama, tmp_path):
    adapter = save_adapter(llama, tmp_path / "adapter")
    edits = EditedRun(adapter, tmp_path)
    reference = Reference(llama)
    reference.model = with_adapter(reference.model, adapter)
    check(reference, edits, "mlp")
    check(reference, edits, "some", tokens=[3, 9])


@pytest.mark.parametrize(("name", "tokens"), [("resid", None), ("some", [3, 9])])
def test_generation_with_a_cache_and_padding_writes_the_runs_reply(name, tokens, runs, llama):
    reference = Reference(llama)
    ids = reference.encode(reference.render(QUESTION))
    batch = torch.tensor([[0, 0, *ids], [*ids, 5, 6]])
    mask = torch.ones_like(batch)
    mask[0, :2] = 0
    with patchsweep.edited(reference.model, runs("llama").exported(name), tokens=tokens) as model:
        written = model.generate(
            batch, attention_mask=mask, do_sample=False, max_new_tokens=8, pad_token_id=0
        )
    replies = {row["patch"]: row["text"] for row in export(runs("llama").folder / "out", "replies")}
    reply = reference.tokenizer.decode(written[0, batch.shape[1] :].tolist())
    assert reply == replies[str(list(EDITS).index(name))]
    assert reply != replies[""]


def test_positions_go_on_from_a_cache(runs, llama):
    reference = Reference(llama)
    ids = torch.tensor([reference.encode(reference.render(QUESTION))])
    with patchsweep.edited(reference.model, runs("llama").exported("some"), tokens=[3, 9]) as model:
        whole = model(ids).logits[0, -1]
        cache = model(ids[:, :5], use_cache=True).past_key_values
        in_two_passes = model(ids[:, 5:], past_key_values=cache).logits[0, -1]
    assert in_two_passes == pytest.approx(whole, abs=1e-4)


def test_an_edit_of_some_tokens_needs_their_positions(runs, llama):
    reference = Reference(llama)
    folder = runs("llama").exported("some")
    for tokens, words in [
        (None, r"\[position 3, position 9\] of the prompt"),
        ([-1], "from 0"),
        ("3", "a list"),
    ]:
        with (
            pytest.raises(patchsweep.InputError, match=words),
            patchsweep.edited(reference.model, folder, tokens=tokens),
        ):
            pass
    with patchsweep.edited(reference.model, folder, tokens="all"):
        everywhere = scores_of(reference)
    with patchsweep.edited(reference.model, folder, tokens=range(512)):
        assert scores_of(reference) == everywhere
    assert everywhere != pytest.approx(runs("llama").logprobs("some"), abs=1e-3)


def test_a_bfloat16_activation_is_edited_in_float32_and_rounded_once(runs, llama):
    """The block is replaced by one that hands back its input in a tuple, as older blocks do."""

    class Echo(torch.nn.Module):
        def forward(self, activation):
            return activation, "weights"

    model = Reference(llama).model
    block = model.model.layers[1] = Echo()
    narrow = torch.randn(2, 3, 48, generator=torch.Generator().manual_seed(0)).bfloat16()
    with patchsweep.edited(model, runs("llama").exported("resid")):
        wide, _ = block(narrow.float())
        with torch.autocast("cpu", torch.bfloat16):
            found, rest = block(narrow)
        assert block(narrow.to("meta"))[0].is_meta
    assert rest == "weights"
    assert torch.equal(found, wide.bfloat16())
    assert not torch.equal(found, narrow)


def test_the_hooks_go_after_an_exception(runs, llama):
    reference = Reference(llama)
    before = scores_of(reference)
    with (
        pytest.raises(KeyboardInterrupt),
        patchsweep.edited(reference.model, runs("llama").exported("resid")),
    ):
        raise KeyboardInterrupt
    assert scores_of(reference) == before


def refusal(model, folder):
    with pytest.raises(patchsweep.InputError) as error, patchsweep.edited(model, folder):
        pass
    return str(error.value)


def test_another_model_is_refused(runs, small_model, tmp_path):
    folder = runs("llama").exported("resid")
    narrow = save_small_model("llama", tmp_path / "narrow", hidden_size=24)
    assert "this model's family is gpt2" in refusal(Reference(small_model("gpt2")).model, folder)
    assert "this model's width is 24" in refusal(Reference(narrow).model, folder)
    for depth in [2, 9]:
        other = save_small_model("llama", tmp_path / str(depth), num_hidden_layers=depth)
        assert f"layers than this model's {depth}" in refusal(Reference(other).model, folder)
    assert "needs a transformers model" in refusal("a model's name", folder)


def test_a_wrong_folder_is_refused(runs, llama, tmp_path):
    model = Reference(llama).model
    assert "has no edit.json" in refusal(model, runs("llama").folder / "out")
    folder = shutil.copytree(runs("llama").exported("resid"), tmp_path / "edit")
    record = json.loads((folder / "edit.json").read_text())
    (folder / "edit.json").write_text(json.dumps({**record, "format": 2}))
    assert "upgrade patchsweep" in refusal(model, folder)
    (folder / "edit.json").write_text(json.dumps({**record, "modules": record["modules"][:1]}))
    assert "do not match" in refusal(model, folder)
    (folder / "edit.safetensors").write_bytes(b"cut short")
    assert "cannot be read" in refusal(model, folder)


def test_a_checkpoint_is_not_edited_twice(runs, llama):
    edits = runs("llama")
    checkpoint = edits.exported("mlp_added", "--checkpoint")
    folded = Reference(checkpoint).model
    assert "already hold the edit" in refusal(folded, checkpoint)
    assert "already hold the edit" in refusal(folded, edits.exported("mlp_added"))
    folded.config.name_or_path = "someone/uploaded-copy"
    assert "already hold the edit" in refusal(folded, checkpoint)

    original = Reference(llama)
    with patchsweep.edited(original.model, checkpoint):
        assert scores_of(original) == pytest.approx(edits.logprobs("mlp_added"), abs=1e-3)
