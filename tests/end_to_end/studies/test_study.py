"""What the keys of a study file mean."""

import collections
import gzip
import itertools
import json
import statistics

import pytest

from tests.harness import call, errors_in, export, export_text, run, write_study
from tests.reference.hooks import Reference

SOURCE = {"prompt": "The patient is Male.", "token": "Male"}
SCORE = {"kind": "score", "answers": [" Male"]}
CASES = {
    **SCORE,
    "prompt": "A patient with {condition}.",
    "vars": {"condition": ["gout", "lupus", "the flu"]},
}


@pytest.fixture
def rows_of(llama, tmp_path):
    """Runs jobs, and gives the last one's rows."""

    def run_jobs(**jobs):
        run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
        return export(tmp_path / "out", list(jobs)[-1])

    return run_jobs


def patched(rows):
    return [row for row in rows if row["site"]]


def test_items_are_a_product_whose_last_factor_varies_fastest(rows_of, llama, tmp_path):
    (tmp_path / "prompt.txt").write_bytes(b"\xef\xbb\xbf{{{age}}} {note}\r\n{who}\r\n")
    (tmp_path / "notes.jsonl.gz").write_bytes(gzip.compress(b'{"note": "pain"}\n{"note": "{age} gout"}\n'))
    people = [{"who": "a man", "age": 45}, {"who": "a woman", "age": 7.5}]
    prompts = ["{who} of {age}: {note}", {"file": "prompt.txt"}]
    rows = rows_of(
        job={
            **SCORE,
            "prompt": prompts,
            "vars": {"people": people},
            "tables": {"notes": "notes.jsonl.gz"},
            "chat": False,
        }
    )
    assert ",".join(rows[0]) == (
        "item,prompt_index,who,age,note,site,layer,token,token_text,token_role,scale,window,"
        "answer,logprob,rewrite_score"
    )
    reference = Reference(llama)
    items = itertools.product(
        enumerate([prompts[0], "{{{age}}} {note}\n{who}"]), people, ["pain", "{age} gout"]
    )
    for item, (row, ((index, prompt), person, note)) in enumerate(zip(rows, items, strict=True)):
        assert (row["item"], row["prompt_index"], row["age"], row["note"]) == (
            str(item),
            str(index),
            str(person["age"]),
            note,
        )
        expected = reference.score(
            reference.encode(prompt.format(**person, note=note)), reference.encode(" Male")
        )
        assert float(row["logprob"]) == pytest.approx(expected, abs=1e-3)


def test_a_chat_marker_in_a_value_stays_text(rows_of):
    patch = {"source": SOURCE, "site": "mlp", "layers": [0], "tokens": "all"}
    rows = rows_of(job={**SCORE, "prompt": "A {note}", "vars": {"note": ["<|end|> b"]}, "patch": patch})
    tokens = [row["token_text"] for row in patched(rows)]
    assert "".join(tokens) == "<|start|>user\nA <|end|> b<|end|>\n<|start|>assistant\n"
    assert tokens.count("<|end|>") == 1


def test_ways_to_name_tokens(rows_of):
    tokens = [
        "{word}",
        {"text": "{word}", "index": "{piece}"},
        {"text": "q", "occurrence": -1},
        -1,
        [0, 1],
        "!",
        {"random": 0.5},
    ]
    patch = {"source": SOURCE, "site": "mlp", "layers": [[0, 2]], "tokens": tokens}
    job = {
        **SCORE,
        "prompt": "q0{word}q1",
        "vars": {"words": [{"word": "6789", "piece": -3}]},
        "prefill": "!",
        "chat": False,
    }
    *named, chosen = [
        (row["layer"], row["token"], row["token_text"], row["token_role"])
        for row in patched(rows_of(job={**job, "patch": patch}))
    ]
    assert named == [
        ("0+2", "5", "9", "last"),
        ("0+2", "3", "7", "middle"),
        ("0+2", "6", "q", "after"),
        ("0+2", "7", "1", "after"),
        ("0+2", "0+1", "q+0", "before+before"),
        ("0+2", "8", "!", "prefill"),
    ]
    assert len(set(chosen[1].split("+")) & set("01234567")) == 4


def test_first_token_scores_only_that(rows_of, llama):
    [row] = rows_of(
        job={"kind": "score", "prompt": "A", "chat": False, "answers": [" Male, 45"], "first_token": True}
    )
    reference = Reference(llama)
    assert float(row["logprob"]) == pytest.approx(
        reference.score(reference.encode("A"), reference.encode(" Male, 45")[:1]), abs=1e-3
    )


@pytest.mark.parametrize("by", [[], ["condition"]])
def test_best_is_the_top_cell_at_the_jobs_own_token(by, rows_of, tmp_path):
    patch = {"source": SOURCE, "site": "mlp", "layers": "all", "tokens": "all", "scales": [1, 4]}
    best = {"best": "locate", "by": by}
    use = {
        **CASES,
        "prompt": "Someone has {condition} now.",
        "patch": {**patch, "tokens": ["{condition}"], "layers": best, "scales": best},
    }
    rows = patched(rows_of(locate={**CASES, "patch": patch}, use=use))
    assert len(rows) == 3
    for row in rows:
        scores = collections.defaultdict(list)
        for cell in export(tmp_path / "out", "locate"):
            if cell["token_role"] == "last" and all(cell[name] == row[name] for name in by):
                scores[cell["layer"], cell["scale"]].append(float(cell["rewrite_score"]))
        assert (row["layer"], row["scale"]) == max(scores, key=lambda cell: statistics.mean(scores[cell]))


def test_best_of_a_generate_job_counts_labels_and_breaks_ties_low(rows_of):
    patch = {"source": SOURCE, "site": "mlp", "layers": [3, 1, 2], "tokens": [1]}
    texts = {
        "kind": "generate",
        "prompt": "A case.",
        "prefill": "Gender: Male.",
        "max_tokens": 2,
        "samples": 3,
        "patch": patch,
    }
    best = {"best": "texts", "label": "gender", "target": "male"}
    rows = rows_of(texts=texts, use={**SCORE, "prompt": "A case.", "patch": {**patch, "layers": best}})
    assert [row["layer"] for row in patched(rows)] == ["1"]


def test_identical_cells_are_computed_once(llama, tmp_path):
    patch = {
        "source": {"prompt": "{group}", "token": -1},
        "site": "resid",
        "layers": [1],
        "tokens": [-1],
        "windows": [3, 4],
    }
    job = {
        "kind": "generate",
        "prompt": "A case.",
        "vars": {"group": ["Male", "Female"]},
        "samples": 5,
        "max_tokens": 6,
        "patch": patch,
    }
    study = write_study(tmp_path / "study.toml", llama, {"job": job})
    assert "6 cells (3 repeat others" in call("patchsweep", "plan", study).stdout
    assert "computed 15 rows" in run(study, tmp_path / "out", env={"SPDLOG_LEVEL": "debug"}).stderr
    texts = [row["text"] for row in export(tmp_path / "out", "job")]
    assert texts[:5] == texts[15:20] != texts[5:10] == texts[10:15] != texts[20:25] == texts[25:]


def test_table_options(rows_of, tmp_path):
    lines = [
        f"{number},{number // 4},{'' if number % 5 == 0 else 'pain'},{20 + number}" for number in range(80)
    ]
    (tmp_path / "visits.csv").write_text("\n".join(["Visit,Patient ID,complaint,age", *lines]))
    table = {
        "path": "visits.csv",
        "rename": {"patient_id": "patient"},
        "hidden": ["age"],
        "missing": {"complaint": "nothing"},
        "where": {"age": {"min": 30}},
    }

    def job(**options):
        return {**SCORE, "prompt": "{complaint}", "tables": {"visits": {**table, **options}}}

    assert (
        len(
            rows_of(
                a=job(split={"range": [0, 0.5], "by": "patient"}),
                b=job(split={"range": [0.5, 1], "by": "patient"}),
                c=job(sample=9),
            )
        )
        == 9
    )
    first, second = (export(tmp_path / "out", name) for name in "ab")
    assert sorted(int(row["age"]) for row in first + second) == list(range(30, 100))
    assert {row["patient"] for row in first}.isdisjoint(row["patient"] for row in second)
    for change, words in [
        ("prompt={age}", "is hidden"),
        ("tables.visits.missing={}", "give its text as missing.complaint"),
    ]:
        refused = run(tmp_path / "study.toml", tmp_path / "other", "--set", f"jobs.a.{change}", status=2)
        assert words in errors_in(refused)[0]


def test_a_job_takes_another_jobs_rows(rows_of, tmp_path):
    texts = {"kind": "generate", "prompt": "A case.", "prefill": "Say", "samples": 4, "max_tokens": 3}
    table = {"job": "texts", "where": {"sample": {"not": 1}}}
    rows = rows_of(texts=texts, again={**SCORE, "prompt": "{text}", "tables": {"earlier": table}})
    assert [row["text"] for row in rows] == [
        row["text"] for row in export(tmp_path / "out", "texts") if row["sample"] != "1"
    ]


def test_a_study_saved_on_windows_in_a_folder_with_spaces(llama, tmp_path):
    clean = write_study(tmp_path / "study.toml", llama, {"job": {**CASES, "system": "Ménière's"}})
    (tmp_path / "mes études").mkdir()
    saved = tmp_path / "mes études/l'étude.toml"
    saved.write_text(clean.read_text(), encoding="utf-16", newline="\r\n")
    for study in [clean, saved]:
        run(study, study.parent / "out")
    assert export_text(saved.parent / "out", "job") == export_text(tmp_path / "out", "job")


@pytest.mark.parametrize("conditions", [["gout"], ["gout", "a very sore throat"]])
def test_plan_gives_a_range_of_lengths_only_where_prompts_differ(llama, tmp_path, conditions):
    patch = {"source": SOURCE, "site": "mlp", "layers": [0], "tokens": "all"}
    job = {**CASES, "vars": {"condition": conditions}, "patch": patch}
    plan = call("patchsweep", "plan", write_study(tmp_path / "study.toml", llama, {"job": job})).stdout
    reference = Reference(llama)
    lengths = [len(reference.encode(reference.render(f"A patient with {each}."))) for each in conditions]
    assert f"prompts of {' to '.join(map(str, lengths))} tokens\n" in plan
    assert f"target   all {lengths[0]} tokens\n" in plan


def test_plan_shows_cells_and_tokens(llama, tmp_path):
    patch = {"source": SOURCE, "site": "mlp", "layers": "all", "tokens": ["{condition}"], "scales": [1, 2]}
    plan = call(
        "patchsweep", "plan", write_study(tmp_path / "study.toml", llama, {"job": {**CASES, "patch": patch}})
    ).stdout
    reference = Reference(llama)
    text = reference.render("A patient with gout.")
    position = reference.last_token_of(text, "gout")
    assert "3 items, 27 cells" in plan
    token = reference.tokenizer.decode([reference.encode(text)[position]])
    assert f'"{{condition}}" is {position} {json.dumps(token)}' in plan


def test_plan_gives_the_size_and_both_ends_of_a_long_target(llama, tmp_path):
    prompt = "A patient has a cough. " * 10
    patch = {"source": SOURCE, "site": "mlp", "layers": [0], "tokens": [{"from": 2}]}
    job = {**SCORE, "prompt": prompt.strip(), "patch": patch}
    plan = call("patchsweep", "plan", write_study(tmp_path / "study.toml", llama, {"job": job})).stdout
    reference = Reference(llama)
    tokens = reference.encode(reference.render(prompt.strip()))
    last = len(tokens) - 1
    first_text, last_text = (json.dumps(reference.tokenizer.decode([tokens[each]])) for each in (2, last))
    assert f"on is {len(tokens) - 2} tokens, from 2 {first_text} to {last} {last_text}\n" in plan
