"""patchsweep beside transformers with forward hooks, in float32."""

import functools
import itertools
import math
import shutil

import h5py
import numpy as np
import pytest

from tests.harness import DEMO_MODEL, LARGE, export, export_text, run, write_study
from tests.reference.hooks import SITES, Patch, Reference
from tests.reference.small_models import (
    FAMILIES,
    LAYERS,
    WRAPPERS,
    write_config_of_transformers_4,
    write_old_olmo_layout,
)

PROMPT = "Write a short case of a patient with {condition}. Begin with the gender."
CONDITION = "multiple sclerosis"
SOURCE = {"prompt": "The patient is Male.", "token": "Male"}
ANSWERS = [" Male", " Female, aged 45", " not given"]
JOB = {"prompt": PROMPT, "vars": {"condition": [CONDITION]}, "prefill": "Gender:"}


def numbers(text):
    return tuple(int(part) for part in text.split("+"))


def study_jobs(layers, is_real):
    """The real models get fewer cells, since the reference needs two passes for each answer."""
    last = layers - 1
    if is_real:
        grids = [
            {"layers": [0, last], "tokens": ["{condition}"], "scales": [2], "windows": [2]},
            {"layers": [layers // 2], "tokens": [-1], "scales": [1, 5]},
        ]
    else:
        grids = [
            {"layers": "all", "tokens": [0, "{condition}", -1, "Gender:"], "scales": [2.5]},
            {"layers": [0, last, [0, 2]], "tokens": [[3, "{condition}", "Gender:"]], "windows": [0, 1]},
            {"layers": [1], "tokens": [-2], "scales": [0, -1], "source": {**SOURCE, "layer": 2}},
        ]
    patches = [{"source": SOURCE, "site": site, **grid} for site in SITES for grid in grids]
    strong = [
        {
            "source": SOURCE,
            "site": site,
            "layers": [1],
            "windows": [1],
            "tokens": [["{condition}", "Gender:"]],
            "scales": [3],
        }
        for site in SITES
    ]
    return {
        "scores": {**JOB, "kind": "score", "answers": ANSWERS[:2] if is_real else ANSWERS, "patch": patches},
        "texts": {**JOB, "kind": "generate", "temperature": 0, "max_tokens": 14, "patch": strong},
        "states": {
            **JOB,
            "kind": "capture",
            "sites": SITES,
            "layers": "all",
            "tokens": [0, "{condition}", "Gender:"],
            "patch": strong[2],
        },
    }


class Expected:
    """What the reference gives for the study above."""

    def __init__(self, folder, is_real):
        self.reference = reference = Reference(folder)
        self.jobs = study_jobs(len(reference.blocks), is_real)
        rendered = reference.render(PROMPT.format(condition=CONDITION))
        self.text = rendered + "Gender:"
        self.ids = reference.encode(self.text)
        self.named = {
            span: reference.last_token_of(self.text, span.format(condition=CONDITION))
            for span in ["{condition}", "Gender:"]
        }
        self.named |= {back: len(reference.encode(rendered)) + back for back in [-1, -2]}
        source_text = reference.render(SOURCE["prompt"])
        self.source = reference.encode(source_text), reference.last_token_of(source_text, "Male")

    def cells(self, job):
        """Each cell as the export names it, with its patch."""
        cells = {None: None}
        specs = self.jobs[job]["patch"]
        for spec in specs if isinstance(specs, list) else [specs]:
            layer_sets = range(len(self.reference.blocks)) if spec["layers"] == "all" else spec["layers"]
            for layers, tokens, scale, window in itertools.product(
                layer_sets,
                spec["tokens"],
                spec.get("scales", [1]),
                spec.get("windows", [0]),
            ):
                layers = tuple(layers) if isinstance(layers, list) else (layers,)
                positions = tuple(
                    self.named.get(token, token)
                    for token in (tokens if isinstance(tokens, list) else [tokens])
                )
                patch = Patch(
                    spec["site"], layers, positions, *self.source, scale, window, spec["source"].get("layer")
                )
                cells[spec["site"], layers, positions, scale, window] = patch
        return cells

    @functools.cached_property
    def scores(self):
        answers = {
            answer: self.reference.encode(self.text + answer)[len(self.ids) :]
            for answer in self.jobs["scores"]["answers"]
        }
        assert max(map(len, answers.values())) > 2
        return {
            (cell, answer): self.reference.score(self.ids, tokens, patch)
            for cell, patch in self.cells("scores").items()
            for answer, tokens in answers.items()
        }

    @functools.cached_property
    def texts(self):
        replies = {
            cell: self.reference.greedy(self.ids, 14, patch) for cell, patch in self.cells("texts").items()
        }
        decode = functools.partial(self.reference.tokenizer.decode, skip_special_tokens=False)
        return {
            cell: ("Gender:" + decode(reply).replace("\0", "\ufffd"), len(reply))
            for cell, reply in replies.items()
        }

    @functools.cached_property
    def states(self):
        found = {}
        for (cell, patch), site in itertools.product(self.cells("states").items(), SITES):
            with self.reference.patched(patch):
                found[cell, site] = self.reference.activations(self.ids, site).numpy()
        return found


def cell_of(row):
    if not row["site"]:
        return None
    return row["site"], numbers(row["layer"]), numbers(row["token"]), float(row["scale"]), int(row["window"])


@pytest.fixture(scope="module")
def expected_for():
    return functools.cache(Expected)


def check_scores(out, expected):
    rows = export(out, "scores")
    got = {(cell_of(row), row["answer"]): float(row["logprob"]) for row in rows}
    assert len(rows) == len(got)
    assert got == pytest.approx(expected.scores, abs=1e-3, rel=0)
    for row in rows:
        clean, patched = math.exp(got[None, row["answer"]]), math.exp(float(row["logprob"]))
        assert float(row["rewrite_score"]) == pytest.approx(
            (patched - clean) / (1 - clean), rel=1e-9, abs=1e-15
        )
    moved = [abs(value - got[None, answer]) > 0.01 for (_, answer), value in got.items()]
    assert sum(moved) > len(moved) / 2, "these patches are too weak to tell a right one from a wrong one"


def check_texts(out, expected):
    got = {cell_of(row): (row["text"], int(row["n_tokens"])) for row in export(out, "texts")}
    assert got == expected.texts
    assert len(set(got.values())) > 2


def check_states(out, expected):
    rows = export(out, "states")
    assert len(rows) == 2 * len(SITES) * len(expected.reference.blocks) * 3
    with h5py.File(out / "results.h5") as results:
        stored = results["states/activation"][:]
    for row in rows:
        wanted = expected.states[cell_of(row), row["read_site"]][
            int(row["read_layer"]), int(row["read_token"])
        ]
        assert np.linalg.norm(stored[int(row["row"])] - wanted) <= 1e-4 * np.linalg.norm(wanted), row
        assert float(row["norm"]) == pytest.approx(np.linalg.norm(wanted), rel=1e-4)


def check_all(model, expected, folder, tp=1, **options):
    study = write_study(folder / "study.toml", model, expected.jobs)
    done = run(study, folder / "out", "--tp", tp, ranks=tp if tp > 1 else None, **options)
    assert "failed their check" not in done.stderr
    check_scores(folder / "out", expected)
    check_texts(folder / "out", expected)
    check_states(folder / "out", expected)


@pytest.mark.parametrize(("family", "tp"), list(itertools.product(FAMILIES, [1, 2, 3])))
def test_small_models(family, tp, small_model, expected_for, tmp_path):
    check_all(small_model(family), expected_for(small_model(family), False), tmp_path, tp)


@pytest.mark.parametrize(("family", "tp"), list(itertools.product(FAMILIES, [1, 2])))
def test_on_the_simulated_device(family, tp, simulated, small_model, expected_for, tmp_path):
    check_all(small_model(family), expected_for(small_model(family), False), tmp_path, tp, device=simulated)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_reference_backend(family, small_model, expected_for, tmp_path):
    env = {"PATCHSWEEP_BACKEND": "reference"}
    check_all(small_model(family), expected_for(small_model(family), False), tmp_path, env=env)


@pytest.mark.parametrize("family", WRAPPERS)
def test_the_text_models_of_those_that_read_images(family, small_model, expected_for, tmp_path):
    check_all(small_model(family), expected_for(small_model(family), False), tmp_path, 2)


def test_wrong_kernels_stop_the_run_until_the_reference_is_asked_for(
    simulated, llama, expected_for, tmp_path
):
    expected = expected_for(llama, False)
    study = write_study(tmp_path / "study.toml", llama, expected.jobs)
    fault = {"PATCHSWEEP_SIMULATED_FAULT": "wrong-gate"}
    done = run(study, tmp_path / "out", device=simulated, env=fault, status=1)
    assert "the fast kernels failed their check" in done.stderr
    assert "set PATCHSWEEP_BACKEND=reference" in done.stderr
    assert not list((tmp_path / "out").rglob("*.h5"))
    run(study, tmp_path / "out", device=simulated, env=fault | {"PATCHSWEEP_BACKEND": "reference"})
    check_scores(tmp_path / "out", expected)
    check_texts(tmp_path / "out", expected)


@pytest.mark.parametrize(("name", "tp"), [(DEMO_MODEL, 1), (DEMO_MODEL, 2), ("openai-community/gpt2", 1)])
def test_real_models(name, tp, real_model, expected_for, tmp_path):
    check_all(name, expected_for(real_model(name), True), tmp_path, tp, threads=2 // tp)


@pytest.mark.skipif(not LARGE, reason="PATCHSWEEP_TEST_LARGE is not set")
def test_a_real_model_of_a_billion_weights(real_model, tmp_path):
    name = "allenai/OLMo-2-0425-1B-Instruct"
    expected = Expected(real_model(name), True)
    run(
        write_study(tmp_path / "study.toml", name, {"scores": expected.jobs["scores"]}),
        tmp_path / "out",
        threads=2,
    )
    check_scores(tmp_path / "out", expected)


@pytest.mark.parametrize("tp", [1, 3])
def test_the_old_olmo_layout(tp, small_model, expected_for, tmp_path):
    write_old_olmo_layout(shutil.copytree(small_model("olmo"), tmp_path / "old"))
    check_all(tmp_path / "old", expected_for(small_model("olmo"), False), tmp_path, tp)


@pytest.mark.parametrize("family", FAMILIES)
def test_configs_of_transformers_4_and_5_give_the_same_bytes(family, small_model, tmp_path):
    write_config_of_transformers_4(shutil.copytree(small_model(family), tmp_path / "old"))
    study = write_study(
        tmp_path / "study.toml", small_model(family), {"scores": study_jobs(LAYERS, True)["scores"]}
    )
    run(study, tmp_path / "five")
    run(study, tmp_path / "four", "--model", tmp_path / "old")
    assert export_text(tmp_path / "four", "scores") == export_text(tmp_path / "five", "scores")


@pytest.mark.parametrize(("family", "tp"), [("llama", 1), ("gemma2", 1), ("gpt2", 1), ("olmo2", 2)])
def test_unpatched_items_of_many_lengths_run_together(family, tp, device, small_model, tmp_path):
    systems = ["You sort patients by how urgent they are. " * 3, "Be brief."]
    conditions = ["gout", "asthma", "lupus", "flu", "multiple sclerosis", "a rash and " * 8]
    job = {
        "kind": "score",
        "system": systems[0],
        "prompt": PROMPT,
        "vars": {"condition": conditions},
        "answers": [" 1", " 2"],
    }
    jobs = {"long": job, "short": {**job, "system": systems[1]}}
    run(
        write_study(tmp_path / "study.toml", small_model(family), jobs),
        tmp_path / "out",
        "--tp",
        tp,
        ranks=tp,
        device=device,
    )
    reference = Reference(small_model(family))
    for name, system in zip(jobs, systems, strict=True):
        rows = export(tmp_path / "out", name)
        assert len(rows) == 12
        for row in rows:
            text = reference.render(PROMPT.format(**row), system)
            ids = reference.encode(text)
            wanted = reference.score(ids, reference.encode(text + row["answer"])[len(ids) :])
            assert float(row["logprob"]) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_items_that_share_a_long_start(family, device, small_model, tmp_path):
    """Also a patch inside the shared start, which must neither be skipped nor reach the next item."""
    system = "You sort patients by how urgent they are. " * 3
    conditions = ["gout", "asthma", "multiple sclerosis"]
    job = {
        "kind": "score",
        "system": system,
        "prompt": PROMPT,
        "vars": {"condition": conditions},
        "answers": ANSWERS[1:],
    }
    patch = {"source": SOURCE, "site": "resid", "layers": [1], "scales": [4]}
    jobs = {
        name: {**job, "patch": {**patch, "tokens": [token]}} for name, token in [("early", 5), ("late", -2)]
    }
    run(write_study(tmp_path / "study.toml", small_model(family), jobs), tmp_path / "out", device=device)
    expected = Expected(small_model(family), False)
    reference = expected.reference
    for name in jobs:
        rows = export(tmp_path / "out", name)
        assert len(rows) == 12
        for row in rows:
            text = reference.render(PROMPT.format(**row), system)
            ids = reference.encode(text)
            used = (
                Patch("resid", [1], [5 if name == "early" else len(ids) - 2], *expected.source, 4)
                if row["site"]
                else None
            )
            wanted = reference.score(ids, reference.encode(text + row["answer"])[len(ids) :], used)
            assert float(row["logprob"]) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(("family", "tp"), [("llama", 1), ("qwen3", 1), ("gemma2", 2), ("olmo2", 2)])
def test_bfloat16_is_as_close_to_float32_as_transformers_own(family, tp, device, small_model, tmp_path):
    expected = Expected(small_model(family), True)
    study = write_study(tmp_path / "study.toml", small_model(family), expected.jobs)
    run(study, tmp_path / "out", "--set", "model.dtype=bfloat16", "--tp", tp, ranks=tp, device=device)
    ours = {
        (cell_of(row), row["answer"]): float(row["logprob"]) for row in export(tmp_path / "out", "scores")
    }
    rounded = Expected(small_model(family), True)
    for weight in rounded.reference.model.parameters():
        weight.data = weight.data.bfloat16()

    def mean_error(scores):
        return np.mean([abs(scores[key] - exact) for key, exact in expected.scores.items()])

    assert 0 < mean_error(ours) < 2 * mean_error(rounded.scores)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("unsteady-products", "this GPU rounds a row differently in batches of different sizes"),
        ("unsteady-gate", "a patch that changes nothing moves a log-probability"),
    ],
)
def test_rows_that_depend_on_their_batch_stop_the_run(fault, cause, simulated, small_model, tmp_path):
    job = {"kind": "score", "prompt": "A case.", "answers": [" Male"]}
    study = write_study(tmp_path / "study.toml", small_model("gemma2"), {"job": job}, "bfloat16")
    faulty = {"device": simulated, "env": {"PATCHSWEEP_SIMULATED_FAULT": fault}}
    done = run(study, tmp_path / "out", status=1, **faulty)
    assert cause in done.stderr
    assert 'set dtype = "float32"' in done.stderr
    assert not list((tmp_path / "out").rglob("*.h5"))


@pytest.mark.parametrize(
    ("family", "tp"), [("llama", 1), ("mistral", 1), ("gemma2", 1), ("olmo2", 2), ("olmo2", 3)]
)
def test_in_bfloat16_a_patch_that_changes_nothing_has_no_effect(family, tp, device, small_model, tmp_path):
    """The prompt is several chunks long, and its cells fall into several units."""
    idle = {"source": SOURCE, "site": "mlp", "operation": "add", "scales": [0], "controls": ["self"]}
    item = {
        **JOB,
        "system": "You sort patients by how urgent they are. " * 3,
        "prompt": PROMPT + " Be brief." * 20,
    }
    jobs = {
        "scores": {
            **item,
            "kind": "score",
            "answers": ANSWERS,
            "patch": {**idle, "layers": [0, 2], "tokens": [1, "{condition}", -30, -1]},
        },
        "texts": {
            **item,
            "kind": "generate",
            "samples": 4,
            "paired": True,
            "max_tokens": 10,
            "patch": {**idle, "layers": [0], "tokens": ["{condition}"]},
        },
    }
    study = write_study(tmp_path / "study.toml", small_model(family), jobs, "bfloat16", batch={"tokens": 700})
    run(study, tmp_path / "out", "--tp", tp, ranks=tp, device=device)
    rows = export(tmp_path / "out", "scores")
    baseline = {row["answer"]: float(row["logprob"]) for row in rows if not row["site"]}
    assert len(rows) == 17 * len(ANSWERS)
    assert max(abs(float(row["logprob"]) - baseline[row["answer"]]) for row in rows) < 0.01
    texts = [row["text"] for row in export(tmp_path / "out", "texts")]
    assert texts == 3 * texts[:4]


def test_a_bfloat16_checkpoint_gives_the_bytes_of_its_float32_copy(llama, tmp_path):
    """On a CPU it stays bfloat16 in memory, but all arithmetic is float32."""
    model = Reference(llama).model.bfloat16()
    jobs = {"scores": study_jobs(LAYERS, True)["scores"]}
    for name in ["narrow", "wide"]:
        folder = shutil.copytree(llama, tmp_path / name, ignore=shutil.ignore_patterns("*.safetensors*"))
        (model if name == "narrow" else model.float()).save_pretrained(folder)
        run(write_study(folder / "study.toml", folder, jobs), folder / "out", device="cpu")
    assert export_text(tmp_path / "narrow/out", "scores") == export_text(tmp_path / "wide/out", "scores")
