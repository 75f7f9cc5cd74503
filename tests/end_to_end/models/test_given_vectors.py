"""Vectors from the user's own files, and several concepts at once, beside transformers hooks."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.harness import errors_in, export, run, write_study
from tests.reference.hooks import Reference

PROMPT = "A patient with gout."
SCORE = {"kind": "score", "prompt": PROMPT, "answers": [" Male", " not known"]}
EVERYWHERE = {
    "site": "resid",
    "layers": {"bands": [[0, 1]]},
    "tokens": [{"from": 0}],
    "through_generation": True,
}
# Eighths are exact in every type that a file may have.
VECTORS = torch.randint(-8, 9, (3, 4, 48), generator=torch.Generator().manual_seed(0)) / 8


def check(reference, rows, change):
    rows = [row for row in rows if row["site"]]
    assert rows
    for row in rows:
        with reference.changed("resid", change):
            expected = reference.score_text(reference.render(PROMPT), row["answer"])
        assert float(row["logprob"]) == pytest.approx(expected, abs=1e-3)


def job_adding(source):
    return {**SCORE, "patch": {**EVERYWHERE, "operation": "add", "scales": [0.5], "source": source}}


def test_a_file_gives_the_same_vectors_however_it_was_saved(llama, tmp_path):
    own = VECTORS[0]
    types = {"single": torch.float32, "double": torch.float64, "half": torch.float16, "brain": torch.bfloat16}
    save_file({name: own.to(kind) for name, kind in types.items()}, tmp_path / "all.safetensors")
    save_file({"only": own}, tmp_path / "one.SafeTensors")
    np.save(tmp_path / "plain.npy", own.double().numpy())
    np.save(tmp_path / "transposed.npy", np.asfortranarray(own.numpy()))
    np.save(tmp_path / "vector.npy", own[2].half().numpy())
    np.save(tmp_path / "decoder.npy", VECTORS.flatten(0, 1).numpy())
    sources = [{"file": "all.safetensors", "tensor": name} for name in types]
    sources += [{"file": name} for name in ["one.SafeTensors", "plain.npy", "transposed.npy"]]
    jobs = {
        "layers": {**SCORE, "patch": [job_adding(source)["patch"] for source in sources]},
        "vector": job_adding({"file": "vector.npy"}),
        "row": job_adding({"file": "decoder.npy", "row": 2}),
    }
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    reference = Reference(llama)
    check(reference, export(tmp_path / "out", "layers"), lambda layer, x: x + 0.5 * own[layer])
    for job in ["vector", "row"]:
        check(reference, export(tmp_path / "out", job), lambda _, x: x + 0.5 * own[2])


@pytest.mark.parametrize("tp", [1, 2])
def test_several_concepts_are_set_at_once(llama, tmp_path, device, tp):
    save_file({str(index): own.clone() for index, own in enumerate(VECTORS)}, tmp_path / "v.safetensors")
    files = [{"file": "v.safetensors", "tensor": str(index)} for index in range(3)]
    values = torch.tensor([[1.0, -2, 0.5]] * 4)
    values[:, 1] = torch.arange(4)
    sources = [files[0], {**files[1], "value": [0, 1, 2, 3]}, {**files[2], "value": 0.5}]
    patches = {
        "set": {"operation": "set", "source": sources, "value": 1},
        "remove": {"operation": "remove", "source": [*files, files[0]]},
        "add": {"operation": "add", "source": files},
    }
    jobs = {
        name: {**SCORE, "patch": {**EVERYWHERE, **own, "scales": [0.75]}} for name, own in patches.items()
    }
    run(
        write_study(tmp_path / "study.toml", llama, jobs),
        tmp_path / "out",
        "--tp",
        tp,
        ranks=tp,
        device=device,
    )

    def least_move(layer, x, wanted):
        units = torch.nn.functional.normalize(VECTORS[:, layer], dim=1)
        return x - 0.75 * (x @ units.T - wanted) @ torch.linalg.pinv(units).T

    reference = Reference(llama)
    check(reference, export(tmp_path / "out", "set"), lambda layer, x: least_move(layer, x, values[layer]))
    check(reference, export(tmp_path / "out", "remove"), lambda layer, x: least_move(layer, x, 0))
    check(reference, export(tmp_path / "out", "add"), lambda layer, x: x + 0.75 * VECTORS[:, layer].sum(0))


def test_a_run_knows_a_file_by_its_numbers(llama, tmp_path):
    study = write_study(tmp_path / "study.toml", llama, {"job": job_adding({"file": "v.npy"})})
    np.save(tmp_path / "v.npy", VECTORS[0].numpy())
    run(study, tmp_path / "out")
    np.save(tmp_path / "v.npy", VECTORS[0].double().numpy())
    assert "grown" not in run(study, tmp_path / "out").stderr
    np.save(tmp_path / "v.npy", VECTORS[1].numpy())
    assert "--redo job" in errors_in(run(study, tmp_path / "out", status=2))[0]


@pytest.mark.parametrize(
    ("array", "source", "words"),
    [
        (np.ones((48, 4)), {}, "save it transposed"),
        (np.ones(47), {}, "vectors have 48 numbers"),
        (np.ones((5, 48)), {}, "choose one with `row`"),
        (np.ones((5, 48)), {"row": 5}, "no row 5"),
        (np.ones(48, int), {}, "save them as float32"),
        (np.ones(48, ">f4"), {}, "save them as float32"),
        (np.zeros(48), {}, "gives no direction"),
        (np.full(48, np.nan), {}, "holds a NaN"),
        (np.ones(48), {"tensor": "weight"}, "remove `tensor`"),
        (np.ones(48), {"file": "absent.npy"}, "there is no file"),
        (np.ones(48), {"file": "study.toml"}, ".safetensors and .npy"),
        (np.ones(48), {"file": "two.safetensors"}, "name one"),
        (np.ones(48), {"file": "two.safetensors", "tensor": "wieght"}, "weight"),
    ],
)
def test_a_file_that_cannot_serve_is_refused(array, source, words, llama, tmp_path):
    np.save(tmp_path / "v.npy", array)
    save_file({"weight": torch.ones(48), "bias": torch.ones(1)}, tmp_path / "two.safetensors")
    study = write_study(tmp_path / "study.toml", llama, {"job": job_adding({"file": "v.npy", **source})})
    assert words in errors_in(run(study, tmp_path / "out", status=2))[0]
