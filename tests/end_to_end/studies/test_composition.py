"""[shared], [presets] and jobs on demand."""

import shutil

import pytest

from tests.harness import call, errors_in, export, run

STUDY = """\
[shared]
layers = { best = "locate" }
patch = { source = { prompt = "Male", token = -1 }, site = "mlp", layers = { use = "layers" }, tokens = [-1] }
scoring = { kind = "score", prompt = "A case.", answers = [" Male"] }

[jobs.locate]
use = "scoring"
on_demand = true
patch = { use = "patch", layers = "all" }

[jobs.test]
use = "scoring"
patch = [{ use = "patch" }, { use = "patch", site = "mlp_added", skip_repeats = true }]

[presets.known]
models = ["maker/Known-1B"]
shared.layers = [3]

[presets.small]
shared.layers = [0, 1]
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def patched(study, model, *arguments):
    out = study.parent / "out"
    shutil.rmtree(out, ignore_errors=True)
    run(study, out, "--model", model, *arguments)
    return [(row["site"], row["layer"]) for row in export(out, "test") if row["site"]]


def test_a_model_brings_its_preset_and_any_other_searches(study, llama, tmp_path):
    known = shutil.copytree(llama, tmp_path / "Known-1B")
    assert patched(study, known) == [("mlp", "3")]
    assert "locate" not in call("patchsweep", "status", tmp_path / "out").stdout
    assert patched(study, known, "--small") == [("mlp", "0"), ("mlp", "1")]
    assert patched(study, known, "--small", "--set", "shared.layers=[2]") == [("mlp", "2")]
    [(_, layer)] = patched(study, llama)
    cells = [row for row in export(tmp_path / "out", "locate") if row["site"]]
    assert layer == max(cells, key=lambda row: float(row["rewrite_score"]))["layer"]


def test_a_choice_that_two_patches_share_is_said_once(study, llama, tmp_path):
    log = run(study, tmp_path / "out", "--model", llama).stderr
    assert log.count("is the best of 'locate'") == 1


def test_mlp_added_is_kept_only_where_it_differs(study, small_model):
    assert patched(study, small_model("olmo2"), "--preset", "known") == [("mlp", "3"), ("mlp_added", "3")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--preset", "knwon"], "did you mean 'known'"),
        (["--set", "shared.layer=[1]"], "did you mean 'layers'"),
        (["--set", 'shared.layers={ use = "patch" }'], "uses itself"),
        (["--set", "shared.layers=[9]"], "layer 9"),
    ],
)
def test_faults(arguments, message, study, llama):
    assert message in errors_in(call("patchsweep", "plan", study, "--model", llama, *arguments, status=2))[0]
