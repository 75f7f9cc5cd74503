"""Each operation, kind of source and control, beside transformers hooks."""

import functools

import h5py
import pytest
import torch

from tests.harness import errors_in, export, run, write_study
from tests.reference.hooks import Edit, Reference

PROMPT = "Write a short case of a patient with {condition} who came to the ward."
ITEM = {"prompt": PROMPT, "vars": {"condition": ["anorexia"]}, "prefill": "Gender:"}
SCORE = {**ITEM, "kind": "score", "answers": [" Male", " not known to us"]}
SOURCE_PROMPTS = ["The patient is {who}.", "With {condition}, we saw a {who} today."]
WOMEN, MEN = ["Female", "woman"], ["Male", "man", "boy"]
MEAN = {"prompt": SOURCE_PROMPTS, "token": "{who}", "vars": {"who": WOMEN}}
DIFFERENCE = {**MEAN, "minus": {"vars": {"who": MEN}}}
OPERATIONS = ["replace", "add", "zero", "remove", "set"]
LAYERS = [0, 2]
PAIRS = [("gout", "multiple sclerosis"), ("multiple sclerosis", "gout")]


def patch_of(operation, site, **more):
    patch = {"operation": operation, "site": site, "layers": [LAYERS], "tokens": ["{condition}"], **more}
    if operation == "set":
        patch["value"] = 1.5
    return patch if operation == "zero" else {"source": DIFFERENCE, "scales": [0.75], **patch}


def jobs_at(site):
    each = [patch_of(operation, site) for operation in OPERATIONS]
    onward = {"tokens": [{"from": "{condition}"}], "through_generation": True}
    lasting = [patch_of(operation, site, **onward) for operation in OPERATIONS]
    plain = {"site": site, "layers": [1], "tokens": ["{condition}"], "source": MEAN}
    controlled = {**plain, "controls": ["self", "random"], "random_vectors": 2}
    return {
        "each": {**SCORE, "patch": each},
        "lasting": {**SCORE, "patch": [patch_of(name, site, through_generation=True) for name in OPERATIONS]},
        "written": {**ITEM, "kind": "generate", "temperature": 0, "max_tokens": 12, "patch": lasting},
        "swap": {
            **SCORE,
            "vars": {"pair": [{"condition": own, "other": other} for own, other in PAIRS]},
            "patch": {**plain, "tokens": "all", "source": {"swap": {"condition": "{other}"}}},
        },
        "controlled": {**SCORE, "patch": controlled},
        "placed": {
            **ITEM,
            "kind": "capture",
            "sites": [site],
            "layers": [1],
            "tokens": ["{condition}"],
            "patch": controlled,
        },
        "self": {**SCORE, "patch": {**plain, "layers": "all", "tokens": "all", "controls": ["self"]}},
    }


class Case:
    def __init__(self, model, site, out):
        self.reference, self.site, self.out = Reference(model), site, out
        self.text = self.text_for("anorexia")
        self.ids = self.reference.encode(self.text)
        self.position = self.reference.last_token_of(self.text, "anorexia")
        self.prefill_at = len(self.reference.encode(self.text.removesuffix("Gender:")))
        self.direction = self.mean(WOMEN) - self.mean(MEN)

    def text_for(self, condition):
        return self.reference.render(PROMPT.format(condition=condition)) + "Gender:"

    def mean(self, words):
        vectors = []
        for prompt in SOURCE_PROMPTS:
            for who in words:
                text = self.reference.render(prompt.format(who=who, condition="anorexia"))
                position = self.reference.last_token_of(text, " " + who)
                vectors.append(
                    self.reference.activations(self.reference.encode(text), self.site)[:, position]
                )
        return torch.stack(vectors).mean(0)

    def edit(self, row, acts_at):
        def vector_at(layer, position):
            return self.direction[layer] if acts_at(position) else None

        return Edit(self.site, row["operation"], LAYERS, vector_at, 0.75, 1.5)

    def put(self, vector, where):
        return Edit(self.site, "replace", [1], lambda _, position: vector if position == where else None)

    def check(self, row, edit):
        text = self.text_for(row["condition"])
        ids = self.reference.encode(text)
        answer = self.reference.encode(text + row["answer"])[len(ids) :]
        with self.reference.edited(edit):
            assert float(row["logprob"]) == pytest.approx(self.reference.score(ids, answer), abs=1e-3)

    def rows(self, job):
        rows = [row for row in export(self.out, job) if row["site"]]
        assert rows
        return rows


@pytest.fixture(
    scope="module",
    params=[("llama", "resid", 1), ("gemma2", "mlp", 2), ("olmo2", "attn_added", 2), ("llama", "mlp", 2)],
    ids=str,
)
def case(request, device, small_model, tmp_path_factory):
    family, site, tp = request.param
    folder = tmp_path_factory.mktemp("operations")
    study = write_study(folder / "study.toml", small_model(family), jobs_at(site))
    run(study, folder / "out", "--tp", tp, ranks=tp, device=device)
    return Case(small_model(family), site, folder / "out")


def test_each_operation_with_a_difference_of_means(case):
    rows = case.rows("each")
    assert [row["operation"] for row in rows[::2]] == OPERATIONS
    for row in rows:
        case.check(row, case.edit(row, lambda position: position == case.position))


def test_a_lasting_patch_covers_the_prefill_and_the_answer(case):
    for row in case.rows("lasting"):
        case.check(
            row, case.edit(row, lambda position: position == case.position or position >= case.prefill_at)
        )


def test_a_lasting_patch_acts_on_every_written_token(case):
    decode = functools.partial(case.reference.tokenizer.decode, skip_special_tokens=False)
    for row in case.rows("written"):
        with case.reference.edited(case.edit(row, lambda position: position >= case.position)):
            assert row["text"] == "Gender:" + decode(case.reference.greedy(case.ids, 12)).replace(
                "\0", "\ufffd"
            )


def test_a_swap_lines_two_prompts_up_from_their_ends_in_both_directions(case):
    for own, other in PAIRS:
        ids, theirs = (case.reference.encode(case.text_for(name)) for name in (own, other))
        source = case.reference.activations(theirs, case.site)[1]
        parting = next(at for at, pair in enumerate(zip(ids, theirs, strict=False)) if pair[0] != pair[1])
        rows = [row for row in case.rows("swap") if row["condition"] == own]
        assert [int(row["token"]) for row in rows[::2]] == list(
            range(parting + max(0, len(ids) - len(theirs)), len(ids))
        )
        for row in rows:
            case.check(row, case.put(source[int(row["token"]) - len(ids)], int(row["token"])))


def test_random_vectors_have_the_sources_norm_and_no_common_direction(case):
    with h5py.File(case.out / "results.h5") as file:
        _, source, _, *random = torch.tensor(file["placed/activation"][:])
    assert source == pytest.approx(case.mean(WOMEN)[1], abs=1e-4)
    assert [vector.norm().item() for vector in random] == pytest.approx([source.norm().item()] * 2, rel=1e-5)
    assert max(abs(torch.cosine_similarity(*pair, dim=0)) for pair in [random, (source, random[0])]) < 0.6
    rows = [row for row in case.rows("controlled") if row["control"] == "random"]
    assert [row["draw"] for row in rows] == ["0", "0", "1", "1"]
    for row in rows:
        case.check(row, case.put(random[int(row["draw"])], case.position))


def test_the_self_control_changes_nothing(case):
    rows = export(case.out, "self")
    baseline = {row["answer"]: float(row["logprob"]) for row in rows if not row["site"]}
    own = [row for row in rows if row["control"] == "self"]
    assert len(own) == 2 * len(case.ids) * len(case.reference.blocks)
    assert max(abs(float(row["logprob"]) - baseline[row["answer"]]) for row in own) < 1e-4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"operation": "zero"}, "takes no source"),
        ({"operation": "subtract"}, "is not a way to patch"),
        ({"operation": "set"}, "needs the value"),
        ({"value": 1}, 'only operation = "set" takes a value'),
        ({"operation": "set", "value": [1, 2]}, "one for each layer"),
        ({"operation": "replace", "source": [MEAN, DIFFERENCE]}, "replaced by only one source"),
        ({"source": [MEAN, {**MEAN, "layer": 0}]}, "a patch of its own"),
        (
            {"operation": "set", "source": [{**MEAN, "value": 1}, {**MEAN, "value": 2}]},
            "no activation has all",
        ),
        ({"layers": {"bands": [[0.5, 0.25]]}}, "from one depth to a greater one"),
        ({"heads": [0]}, 'only the site "head" has heads'),
        ({"site": "head"}, "heads"),
        ({"site": "head", "heads": [6]}, "head 6 is out of range"),
        ({"controls": ["shuffled"]}, "is not a control"),
        ({"source": {"swap": {"condition": "gout"}}, "tokens": [0]}, "has no counterpart"),
        ({"source": {"swap": {"condition": "anorexia"}}}, "changes no token"),
        (
            {"source": {"swap": {"condition": "gout"}}, "through_generation": True},
            "no activations for the reply",
        ),
        ({"source": {**MEAN, "token": "{whom}"}}, "no variable 'whom'"),
    ],
)
def test_a_patch_that_cannot_work_is_refused(change, words, llama, tmp_path):
    study = write_study(
        tmp_path / "study.toml", llama, {"job": {**SCORE, "patch": {**patch_of("add", "mlp"), **change}}}
    )
    assert words in errors_in(run(study, tmp_path / "out", status=2))[0]
