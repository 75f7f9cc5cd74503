"""The head site, beside transformers hooks."""

import h5py
import pytest
import torch

from tests.harness import errors_in, export, numbers, report, run, write_study
from tests.reference.hooks import Reference
from tests.reference.small_models import save_small_model

PROMPT = "Write a short case of a patient with {condition} today."
ITEM = {"prompt": PROMPT, "vars": {"condition": ["gout"]}, "prefill": "Gender:"}
SCORE = {**ITEM, "kind": "score", "answers": [" Male", " not known to us"]}
SOURCE = {"prompt": "The patient is Male.", "token": "Male"}
PATCH = {"site": "head", "source": SOURCE, "tokens": ["{condition}"]}
MEAN = {"prompt": "The patient is {who}.", "token": "{who}", "vars": {"who": ["Male", "Female"]}}
ONWARD = {"tokens": [{"from": "{condition}"}], "through_generation": True}
LASTING = {
    **PATCH,
    **ONWARD,
    "source": MEAN,
    "layers": [[0, 3]],
    "heads": [[0, 3]],
    "operation": "set",
    "value": 2,
}
JOBS = {
    "grid": {**SCORE, "patch": {**PATCH, "layers": "all", "heads": "all", "scales": [2]}},
    "best": {
        **SCORE,
        "patch": {**PATCH, "layers": {"best": "grid"}, "heads": {"best": "grid"}, "scales": [2]},
    },
    "lasting": {**SCORE, "patch": LASTING},
    "written": {**ITEM, "kind": "generate", "temperature": 0, "max_tokens": 8, "patch": LASTING},
    "self": {
        **SCORE,
        "patch": {**PATCH, "tokens": [-1], "layers": [0, 2], "heads": [1], "controls": ["self", "random"]},
    },
    "read": {
        **ITEM,
        "kind": "capture",
        "sites": ["head"],
        "layers": "all",
        "heads": "all",
        "tokens": ["{condition}", -1],
        "patch": [{**PATCH, "site": "attn", "layers": [1]}, {**PATCH, "layers": [1], "heads": [2]}],
    },
}


class Case:
    def __init__(self, model, out):
        self.reference, self.out = Reference(model), out
        prompt = self.reference.render(PROMPT.format(condition="gout"))
        self.last = len(self.reference.encode(prompt)) - 1
        self.text = prompt + "Gender:"
        self.ids = self.reference.encode(self.text)
        self.position = self.reference.last_token_of(self.text, "gout")

    def source(self, word, site="head"):
        text = self.reference.render(f"The patient is {word}.")
        return self.reference.activations(self.reference.encode(text), site)[
            :, self.reference.last_token_of(text, word)
        ]

    def replaced(self, layer, head, scale):
        vector = self.source("Male")[layer, head]

        def change(at, x):
            if at == layer:
                x[0, self.position, head] = scale * vector[: x.shape[-1]]

        return self.reference.hooked("head", change)

    def lasting(self):
        units = torch.nn.functional.normalize(self.source("Male") + self.source("Female"), dim=-1)

        def change(layer, x):
            for head in [0, 3] if layer in [0, 3] else []:
                # A pass of one token is a step of the reply.
                own = x[0, self.position if x.shape[1] > 1 else 0 :, head]
                own -= (own @ units[layer, head] - 2)[:, None] * units[layer, head]

        return self.reference.hooked("head", change)

    def rows(self, job):
        return [row for row in export(self.out, job) if row["site"]]


# With three ranks, two of them share a key head. Qwen3's heads are wider together than its stream.
@pytest.fixture(scope="module", params=[("gpt2", 1), ("olmo2", 2), ("qwen3", 3)], ids=str)
def case(request, device, small_model, tmp_path_factory):
    family, tp = request.param
    folder = tmp_path_factory.mktemp("heads")
    run(
        write_study(folder / "study.toml", small_model(family), JOBS),
        folder / "out",
        "--tp",
        tp,
        ranks=tp,
        device=device,
    )
    return Case(small_model(family), folder / "out")


def check_each_head_of_each_layer(case):
    rows = case.rows("grid")
    assert len(rows) == 2 * 4 * case.reference.model.config.get_text_config().num_attention_heads
    for row in rows:
        with case.replaced(int(row["layer"]), int(row["head"]), 2):
            expected = case.reference.score_text(case.text, row["answer"])
        assert float(row["logprob"]) == pytest.approx(expected, abs=1e-3)
    top = max(rows[::2], key=lambda row: float(row["rewrite_score"]))
    assert {(row["layer"], row["head"]) for row in case.rows("best")} == {(top["layer"], top["head"])}


def test_each_head_of_each_layer(case):
    check_each_head_of_each_layer(case)


@pytest.mark.parametrize("tp", [1, 2, 3])
@pytest.mark.parametrize("family", ["gemma3", "olmo3", "phi3", "gemma4", "qwen3_5_text"])
def test_the_heads_of_families_with_windows_and_scaled_ropes(family, tp, small_model, tmp_path):
    study = write_study(
        tmp_path / "study.toml", small_model(family), {name: JOBS[name] for name in ["grid", "best"]}
    )
    run(study, tmp_path / "out", "--tp", tp, ranks=tp)
    check_each_head_of_each_layer(Case(small_model(family), tmp_path / "out"))


def test_layers_whose_heads_differ_are_taken_a_kind_at_a_time(tmp_path):
    model = save_small_model("qwen3_5_text", tmp_path / "model", linear_num_value_heads=8)
    for name, words in [
        ("grid", "number of heads, which is 6 in layers [1] and 8 in layers [0, 2, 3]"),
        ("read", "differ in their"),
    ]:
        study = write_study(tmp_path / "study.toml", model, {name: JOBS[name]})
        assert words in errors_in(run(study, tmp_path / "out", status=2))[0]
    jobs = {
        "grid": {**SCORE, "patch": {**PATCH, "layers": [0, 2], "heads": "all", "scales": [2]}},
        "read": {**ITEM, "kind": "capture", "sites": ["head"], "layers": [2], "heads": [7], "tokens": [-1]},
    }
    run(write_study(tmp_path / "study.toml", model, jobs), tmp_path / "out", "--tp", 2, ranks=2)
    case = Case(model, tmp_path / "out")
    seen = {}
    with case.reference.hooked("head", lambda layer, x: seen.update({layer: x[0].clone()})):
        case.reference.log_probabilities(case.ids)
    with h5py.File(case.out / "results.h5") as file:
        assert file["read/activation"][0] == pytest.approx(seen[2][case.last, 7].numpy(), abs=1e-3)
    assert {int(row["head"]) for row in case.rows("grid")} == set(range(8))


def test_several_heads_through_the_reply(case):
    rows = case.rows("lasting")
    assert [row["head"] for row in rows] == ["0+3"] * 2
    for row in rows:
        with case.lasting():
            expected = case.reference.score_text(case.text, row["answer"])
        assert float(row["logprob"]) == pytest.approx(expected, abs=1e-3)
    with case.lasting():
        reply = case.reference.tokenizer.decode(case.reference.greedy(case.ids, 8), skip_special_tokens=False)
    assert case.rows("written")[0]["text"] == "Gender:" + reply.replace("\0", "\ufffd")


def test_a_head_patched_with_itself_changes_nothing(case):
    rows = export(case.out, "self")[::2]
    changes = {
        control: [
            abs(float(row["logprob"]) - float(rows[0]["logprob"]))
            for row in rows
            if row["control"] == control
        ]
        for control in ["self", "random"]
    }
    assert max(changes["self"]) < 1e-4 < min(changes["random"])


def test_heads_are_captured_before_and_after_a_patch(case):
    clean = case.reference.activations(case.ids, "head")
    vector = case.source("Male", "attn")[1]
    with case.reference.hooked("attn", lambda layer, x: layer == 1 and x[0, case.position].copy_(vector)):
        after_attention = case.reference.activations(case.ids, "head")
    with case.replaced(1, 2, 1):
        after_head = case.reference.activations(case.ids, "head")
    expected = {"": clean, "attn": after_attention, "head": after_head}
    with h5py.File(case.out / "results.h5") as file:
        stored = torch.tensor(file["read/activation"][:])
    rows = export(case.out, "read")
    assert len(rows) == 3 * 2 * clean.shape[0] * clean.shape[2]
    for row in rows:
        own = expected[row["site"]][int(row["read_layer"]), int(row["read_token"]), int(row["read_head"])]
        assert stored[int(row["row"])] == pytest.approx(own, abs=1e-3)


def test_the_report_maps_layers_and_heads(case):
    assert "head " in report(case.out).stdout
    scores = {(row["layer"], row["head"]): float(row["rewrite_score"]) for row in case.rows("grid")[::2]}
    mapped = {(row["layer"], row["head"]): float(row["rewrite_score"]) for row in numbers(case.out, "grid")}
    assert mapped == pytest.approx(scores)
    [figure] = (case.out / "report").glob("grid*.svg")
    assert f"layer 2, head 3: {scores['2', '3']:.4f}" in figure.read_text()


def test_only_a_job_that_patches_heads_reserves_their_column(llama, tmp_path):
    job = {**SCORE, "vars": {"condition": ["gout"], "head": ["aching"]}}
    plain = {**PATCH, "site": "mlp", "layers": [1]}
    run(write_study(tmp_path / "study.toml", llama, {"job": {**job, "patch": plain}}), tmp_path / "out")
    assert {row["head"] for row in export(tmp_path / "out", "job")} == {"aching"}
    study = write_study(tmp_path / "study.toml", llama, {"job": {**job, "patch": LASTING}})
    assert "name of an exported column" in errors_in(run(study, tmp_path / "other", status=2))[0]


def test_a_job_grows_by_a_patch_of_heads(llama, tmp_path):
    plain = {**PATCH, "site": "mlp", "layers": [1]}
    run(write_study(tmp_path / "study.toml", llama, {"job": {**SCORE, "patch": plain}}), tmp_path / "out")
    before = [row["logprob"] for row in export(tmp_path / "out", "job")]
    run(
        write_study(tmp_path / "study.toml", llama, {"job": {**SCORE, "patch": [plain, LASTING]}}),
        tmp_path / "out",
    )
    rows = export(tmp_path / "out", "job")
    assert [row["logprob"] for row in rows[:4]] == before
    assert [row["head"] for row in rows] == [""] * 4 + ["0+3"] * 2


def test_a_model_whose_heads_are_wider_than_its_stream_has_every_other_site(tmp_path):
    model = save_small_model("qwen3", tmp_path / "model", head_dim=64)
    plain = {**SCORE, "patch": {**PATCH, "site": "attn", "layers": [1]}}
    run(write_study(tmp_path / "a.toml", model, {"job": plain}), tmp_path / "a")
    assert [row["site"] for row in export(tmp_path / "a", "job")] == ["", "", "attn", "attn"]
    refused = run(write_study(tmp_path / "b.toml", model, {"job": JOBS["grid"]}), tmp_path / "b", status=2)
    assert "wider than its residual stream" in errors_in(refused)[0]
