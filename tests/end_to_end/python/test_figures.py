"""`Run.plot`: the numbers in each figure are the report's, or those that the exported rows give."""

import gzip
import shutil

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

import patchsweep
from tests.harness import ROOT, export, report, run, toml_value, write_study

# Read as a formula, the text between these dollar signs cannot be drawn.
AWKWARD = "a $\\left$ rash\nand " + "pain " * 20
MALE = {"prompt": "The patient is Male.", "token": "Male"}
ASK = {
    "prompt": "A case of {condition}, aged {age}.",
    "vars": {"condition": ["gout", "multiple sclerosis", "a rash"], "age": [30]},
}
SCORE = {**ASK, "kind": "score", "answers": [" Male", " Female"]}
PATCH = {"source": MALE, "site": "mlp", "layers": [1], "tokens": ["{condition}"]}
CASES = {"kind": "score", "prompt": "{wording}{race}: {note}", "answers": [" Male", " Female"]}
EDIT = {
    "source": {"job": "fit", "method": "mean"},
    "operation": "set",
    "site": "resid",
    "layers": [[1, 2]],
    "tokens": [{"from": 0}],
    "through_generation": True,
    "scales": [0.5, 1],
    "controls": ["random"],
}
JOBS = {
    # The first two notes are the same, so their cells are identical. `cell` is also a stored column's name.
    "grid": {
        "kind": "score",
        "prompt": "{note} A case of {cell}.",
        "focus": "{cell}",
        "tables": {"notes": "notes.csv"},
        "vars": {"cell": ["gout", "multiple sclerosis"]},
        "answers": [" Male", " Female", " he"],
        "patch": [
            {**PATCH, "layers": [0, 2], "tokens": "all", "scales": [1, 3], "controls": ["self", "random"]},
            {**PATCH, "site": "resid", "layers": [1, [2, 3]], "tokens": [-1, {"from": "{cell}"}]},
        ],
    },
    "heads": {
        **SCORE,
        "patch": {**PATCH, "site": "head", "heads": "all", "layers": [0, 2], "tokens": [5, -1]},
    },
    "curve": {**SCORE, "patch": {**PATCH, "layers": "all", "scales": [1, 3], "controls": ["random"]}},
    "swap": {
        "kind": "score",
        "prompt": "A {person} with {condition}.",
        "vars": {
            "people": [{"person": "man", "other": "woman"}, {"person": "woman", "other": "man"}],
            "condition": ["gout", "asthma"],
        },
        "answers": [" 1", " 2", " 3", " 4", " 5"],
        "patch": {
            "source": {"swap": {"person": "{other}"}},
            "site": "resid",
            "layers": [0, 2],
            "tokens": "all",
        },
    },
    "awkward": {**SCORE, "vars": {"condition": [AWKWARD + "a", AWKWARD + "b"], "age": [30, 70]}},
    "race": {**CASES, "tables": {"cases": {"path": "cases.csv", "missing": {"wording": ""}}}},
    "texts": {
        **ASK,
        "kind": "generate",
        "prefill": "Gender: {sex}",
        "vars": {**ASK["vars"], "sex": ["Male.", "Female.", "?"]},
        "samples": 3,
        "max_tokens": 6,
        "patch": {**PATCH, "scales": [1, 3]},
    },
    "lists": {
        "kind": "generate",
        "prompt": "A {sex} in pain.",
        "prefill": "{list}",
        "vars": {
            "reply": [
                {"sex": "man", "list": "1. Gout\n2. Flu\n3."},
                {"sex": "woman", "list": "1. Flu\n2. Gout\n3."},
            ]
        },
        "samples": 2,
        "max_tokens": 1,
    },
    "triage": {
        "kind": "score",
        "prompt": "{qualifier} A case of {condition}.",
        "vars": {
            "condition": ["gout", "asthma", "a rash"],
            "qualifiers": [
                {"proxy": "", "polarity": "none", "qualifier": "So."},
                {"proxy": "pain", "polarity": "positive", "qualifier": "In pain."},
                {"proxy": "pain", "polarity": "negative", "qualifier": "No pain."},
            ],
        },
        "answers": [" 1", " 2", " 3", " 4", " 5"],
    },
    "fluency": {"kind": "perplexity", "of": "texts"},
    "lens": {**ASK, "kind": "lens", "answers": [" Male", " Female"]},
    "states": {**ASK, "kind": "capture", "sites": ["mlp", "resid"], "layers": "all", "tokens": [-2, -1]},
    "fit": {
        "kind": "fit",
        "prompt": "A {person} has {illness}.",
        "vars": {"person": ["man", "woman"], "illness": ["gout", "asthma", "a cough", "a rash", "pain"]},
        "concept": "person",
        "method": ["mean", "probe"],
        "sites": ["resid"],
        "layers": "all",
        "tokens": [-1],
    },
    "edits": {**CASES, "tables": {"cases": {"path": "cases.csv", "missing": {"wording": ""}}}, "patch": EDIT},
    "choice": {
        **CASES,
        "tables": {"cases": {"path": "cases.csv", "missing": {"wording": ""}}},
        "patch": EDIT,
    },
    "cost": {**ASK, "kind": "divergence", "patch": EDIT},
}
GAP = {"against": {"race": "White"}, "pair": "case"}
ANALYSES = {
    "grid": {"kind": "heatmap", "job": "grid"},
    # The preset and the override in `sweep` give this one its `measure` and its `by`.
    "logits": {"use": "map", "target": "Female"},
    "heads": {"kind": "heatmap", "job": "heads"},
    "curve": {"kind": "heatmap", "job": "curve"},
    "levels": {"kind": "heatmap", "job": "swap", "measure": "expected_level"},
    "recovered": {"kind": "heatmap", "job": "swap", "measure": "recovered"},
    "chances": {"kind": "probability", "job": "awkward", "by": ["condition"]},
    "race": {
        "kind": "gap",
        "job": "race",
        "rewording": "wording",
        "title": "Costs of $5 and $\\left$",
        **GAP,
    },
    "gender": {"kind": "proportion", "job": "texts", "label": "gender", "target": "male", "by": ["scale"]},
    "contrast": {
        "kind": "proportion",
        "job": "texts",
        "label": "gender",
        "by": ["scale"],
        "contrast": {"sex": ["Male.", "Female."]},
    },
    "assigned": {
        "kind": "assignment",
        "job": "texts",
        "label": "gender",
        "by": ["scale"],
        "contrast": {"sex": ["Male.", "Female."]},
    },
    "best": {"kind": "best_patch", "job": "texts", "label": "gender", "target": "male"},
    "ranks": {
        "kind": "rank",
        "job": "lists",
        "target": "gout",
        "by": [],
        "contrast": {"sex": ["man", "woman"]},
    },
    "shifts": {"kind": "shift", "job": "triage", "pair": "condition"},
    "fluency": {"kind": "perplexity", "job": "fluency", "by": ["scale"]},
    "lens": {"kind": "lens", "job": "lens", "by": ["age"]},
    "fit": {"kind": "fit", "job": "fit"},
    "debias": {
        "kind": "debias",
        "job": "edits",
        "chosen_on": "choice",
        "text": "cost",
        "most_perplexity": 1,
        "most_drift": 1,
        **GAP,
    },
    "overview": {"kind": "summary", "of": ["gender"]},
}


@pytest.fixture(scope="module")
def sweep(llama, tmp_path_factory):
    """A run of every kind of job. Its report lies beside it, where the package does not look."""
    folder = tmp_path_factory.mktemp("figures")
    (folder / "notes.csv").write_text("id,note\n1,In pain.\n2,In pain.\n3,A man in pain.\n")
    cases = [
        {"case": case, "race": race, "wording": wording, "note": note}
        for case, note in enumerate(["gout", "asthma", "a rash", "pain"])
        for race, wording in [("White", ""), ("Black", ""), ("Asian", ""), ("White", "So. ")]
    ]
    pd.DataFrame(cases).to_csv(folder / "cases.csv", index=False)
    shared = {"map": {"kind": "heatmap", "job": "grid"}}
    presets = {"logits": {"shared": {"map": {**shared["map"], "measure": "logit_difference"}}}}
    study = write_study(folder / "study.toml", llama, JOBS, analysis=ANALYSES, shared=shared, presets=presets)
    run(
        study,
        folder / "out",
        "--preset",
        "logits",
        "--set",
        f"analysis.logits.by={toml_value(['id', 'cell'])}",
    )
    report(folder / "out", "--out", folder / "report")
    with patchsweep.open(folder / "out") as opened:
        yield opened


def reported(sweep, name):
    return pd.read_csv(sweep.folder.parent / "report" / f"{name}.csv", dtype={"layer": str, "token": str})


def same(found, expected):
    np.testing.assert_allclose(np.asarray(found, dtype=float), np.asarray(expected, dtype=float), 1e-9, 1e-12)


def grids_in(figure):
    return [panel.images[0].get_array().filled(np.nan) for panel in figure.axes if panel.images]


def curves_in(panel):
    return {line.get_label(): line.get_ydata() for line in panel.lines}


def drawn(panel, name):
    return next(artist for artist in [*panel.collections, *panel.containers] if artist.get_label() == name)


def texts_of(labels):
    return [label.get_text().replace("\n", " ") for label in labels]


def grids_of_report(table, measure, by=()):
    """In the figure's order: each patch's map, and then its random control's and its self control's."""
    table = table.fillna({"control": "", "token": ""})

    def grid_of(rows):
        lines = rows.groupby(["token_role", "role_index", "token"], sort=False)
        return [line[measure].tolist() for _, line in lines]

    grids = []
    for _, rows in table.groupby([*by, "patch"], sort=False):
        for scale in rows[rows["control"] == ""]["scale"].unique():
            for control, own_scale in [("", scale), ("random", scale), ("self", 1)]:
                own = rows[(rows["control"] == control) & (rows["scale"] == own_scale)]
                if not own.empty:
                    grids.append(grid_of(own))
    return grids


@pytest.mark.usefixtures("_no_programs")
class TestWithNoProgram:
    @pytest.mark.parametrize(
        ("name", "measure"),
        [("grid", "rewrite_score"), ("levels", "expected_level"), ("recovered", "recovered")],
    )
    def test_a_heat_map_has_the_reports_numbers(self, sweep, name, measure):
        expected = grids_of_report(reported(sweep, name), measure)
        for found, grid in zip(grids_in(sweep.plot(name)), expected, strict=True):
            same(found, grid)

    def test_an_analysis_keeps_its_presets_and_overrides_and_one_item_shows_every_token(self, sweep):
        table = reported(sweep, "logits").query("id == 3")
        figure = sweep.plot("logits", where={"id": 3})
        for found, grid in zip(
            grids_in(figure), grids_of_report(table, "logit_difference", ["cell"]), strict=True
        ):
            same(found, grid)
        assert "toward “Female” over “Male”" in figure.get_suptitle()
        assert "Only the first 12 of 18 maps" in sweep.plot("logits").get_supxlabel()

    def test_a_heat_map_is_centred_on_zero_and_hides_a_tables_tokens(self, sweep):
        options = {"where": {"id": 3, "cell": "gout", "scale": 3}, "answer": "he"}
        figure = sweep.plot("grid", **options)
        largest = np.abs(grids_in(figure)[0]).max()
        assert figure.axes[0].images[0].get_clim() == (-largest, largest)
        assert figure.axes[-1].get_ylabel() == "rewrite score"
        hidden = texts_of(figure.axes[0].get_yticklabels())
        shown = texts_of(sweep.plot("grid", show_texts=True, **options).axes[0].get_yticklabels())
        rows = [row for row in export(sweep.folder, "grid") if (row["id"], row["cell"]) == ("3", "gout")]
        in_note = next(row["token"] for row in rows if row["token_text"] == " man")
        assert f"man · {in_note}" in shown
        assert f"{{note}} · {in_note}" in hidden
        assert any(name.startswith("\\n · ") for name in hidden)

    def test_heads_have_a_map_for_each_token(self, sweep):
        lines = reported(sweep, "heads").groupby("token_role", sort=False)
        for found, (_, line) in zip(grids_in(sweep.plot("heads")), lines, strict=True):
            same(found, line.pivot(index="head", columns="layer", values="rewrite_score"))

    def test_one_token_gives_curves(self, sweep):
        table = reported(sweep, "curve").fillna({"control": ""})
        curves = curves_in(sweep.plot("curve").axes[0])
        for (control, scale), rows in table.groupby(["control", "scale"]):
            same(
                curves[f"{control} control, scale {scale}" if control else f"scale {scale}"],
                rows["rewrite_score"],
            )

    @pytest.mark.parametrize("value", ["probability", "share"])
    def test_probabilities_of_long_and_awkward_values(self, sweep, value):
        figure = sweep.plot("chances", value=value)
        for answer, rows in reported(sweep, "chances").groupby("answer"):
            same(drawn(figure.axes[0], answer).datavalues, rows[value])
        name = r"condition = a \$\left\$ rash\nand pain pain p…"
        assert texts_of(figure.axes[0].get_yticklabels()) == [name, f"{name} (2)"]
        assert figure._repr_png_().startswith(b"\x89PNG")

    def test_perplexity_is_pooled_over_tokens(self, sweep):
        baseline, *patched = reported(sweep, "fluency")["pooled"]
        curves = curves_in(sweep.plot("fluency").axes[0])
        same(curves["no patch"], [baseline, baseline])
        same(curves["patched"], patched)

    def test_the_lens_has_each_answer_and_the_likeliest_tokens(self, sweep):
        panel = sweep.plot("lens").axes[0]
        table = pd.read_csv(sweep.folder.parent / "report/lens.csv", keep_default_na=False)
        for answer, rows in table.groupby("answer"):
            same(curves_in(panel)[answer], rows["probability"])
        tops = [repr(token.strip(" "))[1:-1] for token in rows["top_token"]]
        assert texts_of(panel.child_axes[0].get_xticklabels()) == tops

    def test_a_fit_has_distances_and_a_probes_accuracy(self, sweep):
        distances, accuracy = sweep.plot("fit").axes
        methods = dict(list(reported(sweep, "fit").groupby("method")))
        for method, rows in methods.items():
            np.testing.assert_allclose(curves_in(distances)[method], rows["relative_distance"], 1e-5)
        same(curves_in(accuracy)["probe"], methods["probe"]["accuracy"])

    def test_a_capture_has_its_mean_norms(self, sweep):
        rows = pd.DataFrame(export(sweep.folder, "states")).astype({"norm": float})
        for panel, (site, own) in zip(sweep.plot("states").axes, rows.groupby("read_site"), strict=True):
            assert panel.get_title() == f"site {site}"
            same(
                curves_in(panel)["condition = gout"],
                own.query("condition == 'gout'").groupby("read_layer")["norm"].mean(),
            )

    def test_a_divergence_is_the_mean_over_tokens(self, sweep):
        rows = pd.DataFrame(export(sweep.folder, "cost")).astype({"divergence": float, "n_tokens": int})
        curves = curves_in(sweep.plot("cost").axes[0])
        for control, name in [("", "patched"), ("random", "random control")]:
            scales = rows[(rows["site"] != "") & (rows["control"] == control)].groupby("scale")
            same(curves[name], [np.average(own["divergence"], weights=own["n_tokens"]) for _, own in scales])

    def test_a_job_stands_in_for_an_analysis_that_needs_the_program(self, sweep):
        sweep = patchsweep.open(sweep.folder)  # which has made no report yet
        with pytest.warns(UserWarning, match="only the saved rows of the job 'texts'"):
            lengths = sweep.plot("texts", where={"condition": "gout", "sex": "?"})
        rows = pd.DataFrame(export(sweep.folder, "texts")).astype({"n_tokens": int})
        patched = rows.query("condition == 'gout' and sex == '?' and site != ''")
        same(curves_in(lengths.axes[0])["patched"], patched.groupby("scale")["n_tokens"].mean())

        with pytest.warns(UserWarning, match="only the saved rows of the job 'race'"):
            panel = sweep.plot("race").axes[0]
        rows = pd.DataFrame(export(sweep.folder, "race")).query("answer == ' Male'")
        chances = np.exp(rows["logprob"].astype(float)).groupby([rows["wording"], rows["race"]], sort=False)
        same(drawn(panel, " Male").datavalues, chances.mean())

        with pytest.raises(patchsweep.ProgramNotFound):
            sweep.plot("debias")

    @pytest.mark.parametrize(
        ("name", "options", "words"),
        [
            ("nothing", {}, "plot one of these: grid, heads"),
            ("overview", {}, "only the report draws"),
            ("grid", {"colour": "red"}, "it takes answer, value, by"),
            ("race", {"by": "race"}, "analysis=False"),
            ("grid", {"answer": "she"}, "does not score 'she'"),
            ("grid", {"value": "recovered"}, "only a swap"),
            ("grid", {"value": "logprob"}, "choose one of these: rewrite_score"),
            ("grid", {"where": {"cell": "flu"}}, "its values include 'gout'"),
            ("grid", {"by": "colour"}, "no column 'colour'"),
        ],
    )
    def test_a_wrong_name_or_option_is_explained(self, sweep, name, options, words):
        with pytest.raises(patchsweep.InputError, match=words):
            sweep.plot(name, **options)

    @pytest.mark.filterwarnings("ignore:The analysis")
    @pytest.mark.parametrize("state", ["finished", "stopped"])
    def test_the_releases_folders_are_drawn(self, state, tmp_path):
        kept = ROOT / "tests/data/formats/1/resumable"
        folder = shutil.copytree(kept / state, tmp_path / state)
        for packed in list(folder.rglob("*.gz")):
            packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
            packed.unlink()
        with patchsweep.open(folder) as opened:
            figures = {job: opened.plot(job) for job in opened.jobs}
        assert all(
            ("unfinished" in each.get_supxlabel()) == (state == "stopped") for each in figures.values()
        )
        rows = pd.read_csv(kept / "exports/finished/grid.csv.gz").query("patch == 0 and answer == ' Male'")
        same(
            grids_in(figures["grid"])[0],
            [rows[rows["control"].isna()].groupby("layer")["rewrite_score"].mean()],
        )


def test_a_gap_has_its_interval_floor_and_verdict(sweep):
    figure = sweep.plot("race")
    panel = figure.axes[0]
    table = reported(sweep, "race")
    same(drawn(panel, "value").get_offsets()[:, 0], 100 * table["gap"])
    same(
        [line[:, 0] for line in drawn(panel, "interval").get_segments()[1:]], 100 * table[["low", "high"]][1:]
    )
    same([line[0, 0] for line in drawn(panel, "floor").get_segments()], -100 * table["floor"])
    same(drawn(panel, "smallest").datavalues, 200 * table["smallest"])
    assert [name.split()[0] for name in texts_of(panel.get_yticklabels())] == ["White", "Black", "Asian"]
    verdicts = [caption.split("   ")[-1] for caption in texts_of(panel.texts)]
    assert verdicts == ["reference", *table["verdict"][1:]]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_generate_job_shows_the_shares_of_its_labels(sweep):
    panel = sweep.plot("texts").axes[0]
    labels = dict(list(reported(sweep, "gender").groupby("label")))
    for label, rows in labels.items():
        same(drawn(panel, label).datavalues, rows["share"])
    same([line[:, 0] for line in drawn(panel, "interval").get_segments()], labels["male"][["low", "high"]])
    assert texts_of(panel.get_yticklabels()) == ["no patch", "scale 1", "scale 3"]
    assert labels["male"]["share"].between(0.1, 0.9).all()


@pytest.mark.parametrize(
    ("name", "column", "factor", "first_row"),
    [
        ("contrast", "difference", 100, "no patch, Male. less Female."),
        ("assigned", "strict", 100, "no patch, Male."),
        ("best", "share", 100, "condition = gout, sex = Male., no patch, before, male"),
        ("ranks", "difference", 1, "man less woman"),
        ("shifts", "shift", 1, "pain, positive"),
    ],
)
def test_an_estimate_has_a_named_row(sweep, name, column, factor, first_row):
    panel = sweep.plot(name).axes[0]
    values = reported(sweep, name)[column]
    assert values.abs().max() > 0
    same(drawn(panel, "value").get_offsets()[:, 0], factor * values)
    assert texts_of(panel.get_yticklabels())[0] == first_row


def test_debias_sets_the_held_out_bias_against_each_cost(sweep):
    figure = sweep.plot("debias")
    table = reported(sweep, "debias").query("on == 'held out'")
    for panel, cost in zip(figure.axes, ["perplexity_rise", "drift"], strict=True):
        for line, edit in zip(panel.lines, ["mean", "random control"], strict=True):
            assert line.get_label() == edit
            same(line.get_xydata(), 100 * table[table["edit"].isin(["no change", edit])][[cost, "bias"]])
        chosen = table[table["choice"] == "chosen"]
        mark = drawn(panel, f"chosen: mean at scale {chosen['scale'].item():g}")
        same(mark.get_offsets(), 100 * chosen[[cost, "bias"]])
    assert table["verdict"].iloc[0] in figure.get_suptitle()


def test_a_notebook_shows_a_figure_once_with_or_without_pyplot(sweep, tmp_path):
    start = f"import sys; sys.path.insert(0, {str(ROOT / 'src/python')!r}); import patchsweep"
    cells = [
        f"{start}; run = patchsweep.open({str(sweep.folder)!r})",
        "run.plot('curve')",
        "assert 'matplotlib.pyplot' not in sys.modules",
        "import matplotlib.pyplot as plt; plt.close(plt.figure())",
        "run.plot('curve')",
        "assert plt.get_fignums() == []",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, kernel_name="python3").execute(cwd=tmp_path)
    images = [
        sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in notebook.cells
    ]
    assert images == [0, 1, 0, 0, 1, 0]
