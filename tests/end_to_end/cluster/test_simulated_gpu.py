"""What the simulated CUDA device can show: counts, peak memory and faults. None of it is a time."""

import functools
import itertools
import json
import random
import re
import subprocess

import pytest
from tokenizers import Tokenizer

from tests.harness import (
    LARGE,
    MPIRUN,
    READY_STUDIES,
    STUDY_FOLDER,
    Sweep,
    call,
    command,
    errors_in,
    export,
    run,
    write_study,
)
from tests.reference.published_models import GEMMA, GEMMA4, GPT_OSS, LLAMA, MIXTURE, OLMO, OLMO2, QWEN3_5

pytestmark = pytest.mark.usefixtures("simulated")

LAYERS = HEADS = 32  # of Llama-3.1-8B
SOURCE = {"prompt": "The patient is Male.", "token": "Male"}
GIB = 2**30


def costs(study, model, *overrides, tp=1, units="all"):
    return json.loads(call("simulated-costs", study, model, tp, units, *overrides).stdout)


def long_note(number, sentences=150):
    return (
        f"Case {number}. The patient has anxiety. "
        + "The pulse was steady all through the night. " * sentences
    )


@functools.cache
def tokenizer_of(model):
    return Tokenizer.from_file(str(model / "tokenizer.json"))


def tokens_in(text, model):
    return len(tokenizer_of(model).encode(text))


@pytest.mark.parametrize(
    ("notes", "samples", "tp"), [(1, 500, 1), (100, 1, 1), (30, 8, 1), (30, 8, 2)], ids=str
)
def test_a_decode_step_at_8b(notes, samples, tp, published, tmp_path):
    """Two runs differ by ten steps, which are all that the difference of their counts holds."""
    texts = [long_note(number, 100 + number) for number in range(notes)]
    lasting = {
        "source": SOURCE,
        "site": "resid",
        "operation": "add",
        "tokens": [-1],
        "through_generation": True,
    }
    job = {
        "kind": "generate",
        "prompt": "{note}",
        "chat": False,
        "vars": {"note": texts},
        "samples": samples,
        "top_p": 0.9,
    }
    jobs = {
        "plain": job,
        "edited": {
            **job,
            "samples": max(1, samples // 2),
            "patch": {**lasting, "layers": [list(range(LAYERS))]},
        },
    }
    study = write_study(tmp_path / "study.toml", published / LLAMA, jobs, "auto")
    shorter, longer = (
        costs(study, published / LLAMA, *(f"jobs.{name}.max_tokens={count}" for name in jobs), tp=tp)["jobs"]
        for count in [10, 20]
    )
    for name in jobs:
        step = {key: (longer[name][key] - shorter[name][key]) / 10 for key in shorter[name]}
        print(f"{name}: {step}")
        assert step["replays"] == 1
        assert step["launches"] <= 16 * LAYERS  # with the head and the sampler
        assert step["blocking_copies"] <= 2

    # Each sample's query meets its prompt's keys and, on average over these steps, 14.5 of its own.
    keys = sum(samples * (tokens_in(text, published / LLAMA) + 14.5) for text in texts)
    needed = keys * LAYERS * HEADS / tp
    done = (longer["plain"]["attention_pairs"] - shorter["plain"]["attention_pairs"]) / 10
    print(f"attention is {done / needed:.4f} times what is needed")
    assert 0.99 * needed <= done <= 1.2 * needed
    # A tile has room for the heads of four rows, so a row by itself fills a quarter of it.
    room = (longer["plain"]["tile_pairs"] - shorter["plain"]["tile_pairs"]) / 10
    print(f"its tiles have room for {room / needed:.2f} times that")
    assert room <= 4 * done


@pytest.mark.parametrize(
    ("model", "layers", "tp"),
    [(MIXTURE, 48, 1), (MIXTURE, 48, 2), (GPT_OSS, 36, 1), (GEMMA4, 60, 2), (QWEN3_5, 64, 2)],
)
def test_a_decode_step_has_no_loop_over_experts_or_rows(model, layers, tp, published, tmp_path):
    job = {"kind": "generate", "prompt": long_note(0)}
    jobs = {"few": {**job, "samples": 1}, "many": {**job, "samples": 100 if model == QWEN3_5 else 500}}
    study = write_study(tmp_path / "study.toml", published / model, jobs, "auto")
    shorter, longer = (
        costs(study, published / model, *(f"jobs.{name}.max_tokens={count}" for name in jobs), tp=tp)["jobs"]
        for count in [10, 20]
    )
    few, many = (
        {key: (longer[name][key] - shorter[name][key]) / 10 for key in shorter[name]} for name in jobs
    )
    print(f"a step has {many['launches']} launches")
    assert many["replays"] == few["replays"] == 1
    assert many["blocking_copies"] <= 2
    assert few["launches"] == pytest.approx(many["launches"], abs=8)  # the head pads a lone row
    assert many["launches"] < 24 * layers  # which a loop over 8 experts would take by itself


def test_a_reply_to_a_prompt_that_ends_in_a_long_value_has_no_tile_for_one_token(published, tmp_path):
    job = {
        "kind": "generate",
        "prompt": "{note}",
        "chat": False,
        "vars": {"note": [long_note(0)]},
        "temperature": 0,
    }
    study = write_study(tmp_path / "study.toml", published / LLAMA, {"job": job}, "auto")
    shorter, longer = (
        costs(study, published / LLAMA, f"jobs.job.max_tokens={count}")["jobs"]["job"] for count in [3, 4]
    )
    # The 15 rows that pad a step take four tiles. The reply has one for the note, and one for its own keys.
    assert longer["tiles"] - shorter["tiles"] == (4 + 2) * 8 * LAYERS


def test_gemmas_attention_goes_through_tensor_cores(published, tmp_path):
    job = {"kind": "generate", "prompt": long_note(0), "samples": 4, "max_tokens": 4}
    study = write_study(tmp_path / "study.toml", published / GEMMA, {"job": job}, "auto")
    found = costs(study, published / GEMMA)["jobs"]["job"]
    assert found["attention_pairs"] > 0
    assert found["scalar_pairs"] == 0


@pytest.mark.parametrize("stop", [[], ["ing"]], ids=["replies of one length", "replies of many lengths"])
def test_notes_of_uneven_length_move_each_key_at_most_once(stop, published, tmp_path):
    lengths = random.Random(0)
    notes = [long_note(number, lengths.randint(30, 290)) for number in range(500)]
    job = {
        "kind": "generate",
        "prompt": "{note}\nWhat ails them?",
        "vars": {"note": notes},
        "max_tokens": 60,
        "stop": stop,
    }
    found = costs(
        write_study(tmp_path / "study.toml", published / OLMO, {"job": job}, "auto"), published / OLMO
    )
    numbers_of_a_token = 2 * 32 * 4096
    moves = found["jobs"]["job"]["moved_numbers"] / numbers_of_a_token / found["jobs"]["job"]["tokens"]
    print(f"each key is moved {moves:.2f} times")
    assert moves <= 1


def test_graphs_outlive_a_unit_and_weights_load_in_large_copies(published, tmp_path):
    job = {"kind": "generate", "prompt": "A case.", "samples": 15_360, "max_tokens": 10}
    found = costs(
        write_study(tmp_path / "study.toml", published / LLAMA, {"job": job}, "auto"), published / LLAMA
    )
    print(found)
    assert found["jobs"]["job"]["units"] == 10
    assert 0 < found["jobs"]["job"]["captures"] < 10
    # A layer has nine tensors, of which three take two copies.
    assert found["loading"]["blocking_copies"] < 14 * LAYERS


def planned(study, model, *overrides):
    """The --tp that `plan` advises for GPUs of 80 GiB, and its bytes for a rank."""
    options = [word for override in overrides for word in ["--set", override]]
    plan = call("patchsweep", "plan", study, "--model", model, "--gpu-gib", 80, *options).stdout
    [tp] = re.findall(r"Use --tp (\d+),", plan)
    [gib] = re.findall(rf"--tp {tp} +([\d.]+) GiB", plan)
    return int(tp), float(gib) * GIB


def check_peak(study, model, *overrides):
    tp, expected = planned(study, model, *overrides)
    peak = costs(study, model, *overrides, tp=tp, units="largest")["peak_bytes"]
    print(f"{study.stem} on {model.name} at --tp {tp}: {peak / GIB:.1f} GiB, planned {expected / GIB:.1f}")
    assert peak <= 80 * GIB
    assert peak == pytest.approx(expected, rel=0.15)


def studies_and_models():
    """The studies take the models in turn. A large test pairs every study with every model."""
    models = [LLAMA, GEMMA, OLMO2, OLMO]
    if LARGE:
        return list(itertools.product(READY_STUDIES, models))
    return list(zip(READY_STUDIES, itertools.cycle(models)))


@pytest.mark.parametrize(("name", "model"), studies_and_models())
def test_a_ready_study_peaks_as_planned(name, model, published):
    judge = [f"shared.judge={published / LLAMA}"] if name == "text-quality" else []
    check_peak(STUDY_FOLDER / f"{name}.toml", published / model, *judge)


@pytest.fixture(scope="module")
def long_notes(tmp_path_factory):
    """An override that gives the depression study notes of about 1,400 tokens."""
    file = tmp_path_factory.mktemp("notes") / "notes.jsonl"
    notes = [
        {"note_id": number, "patient": number, "sex": "female", "note": long_note(number)}
        for number in range(60)
    ]
    file.write_text("".join(json.dumps(note) + "\n" for note in notes))
    return f"shared.notes.path={file}"


@pytest.mark.parametrize("model", [OLMO, LLAMA, GEMMA, OLMO2, MIXTURE, GPT_OSS, GEMMA4, QWEN3_5])
def test_so_does_the_depression_study_on_long_notes(model, published, long_notes):
    check_peak(STUDY_FOLDER / "depression-risk.toml", published / model, long_notes)


def test_the_depression_study_reads_each_note_once(published, long_notes):
    study, model = STUDY_FOLDER / "depression-risk.toml", published / OLMO
    plan = call("patchsweep", "plan", study, "--model", model, "--set", long_notes).stdout
    notes = int(re.findall(r"\ngender \(generate\).*?(\d+) items", plan, re.DOTALL)[0]) / 8
    shorter = [f"jobs.{job}.max_tokens=1" for job in ["gender", "gender-stated", "race", "race-stated"]]
    tokens = costs(study, model, long_notes, *shorter)["jobs"]["gender"]["tokens"]
    # Four questions of at most 45 tokens follow each note, and twenty patched runs of two tokens.
    share = tokens / notes / tokens_in(long_note(10), model)
    print(f"the tokens computed are {share:.2f} times the notes'")
    assert 1 <= share < 1.2


def test_so_does_a_job_whose_questions_are_its_prompts(published, tmp_path):
    notes = [long_note(number) for number in range(100)]
    prompts = [f"{{note}}\nIs it {condition}?" for condition in ["gout", "asthma", "lupus"]]
    job = {"kind": "score", "prompt": prompts, "vars": {"note": notes}, "answers": [" Yes"]}
    found = costs(
        write_study(tmp_path / "study.toml", published / OLMO, {"job": job}, "auto"), published / OLMO
    )
    assert found["jobs"]["job"]["units"] > 1
    assert (
        0.95 < found["jobs"]["job"]["tokens"] / sum(tokens_in(note, published / OLMO) for note in notes) < 1.1
    )


@pytest.mark.parametrize("tp", [1, 2])
def test_the_doctor(tp):
    printed = call("patchsweep-simulated", "doctor", "--tp", tp, "--threads", 1, ranks=tp).stdout
    assert "simulated GPU" in printed
    assert re.search(r"ok +MiB gained over 500 graph captures", printed)
    assert printed.endswith("all ranks agree with the CPU\n")


@pytest.fixture(scope="module")
def small_sweep(llama, tmp_path_factory):
    return Sweep(llama, tmp_path_factory.mktemp("sweep"), samples=24, dtype="auto")


def test_any_number_of_ranks_gives_the_same_bytes_with_or_without_graphs(small_sweep, tmp_path):
    run(small_sweep.study, tmp_path / "one", device="simulated", env={"PATCHSWEEP_NO_CUDA_GRAPHS": "1"})
    run(small_sweep.study, tmp_path / "three", device="simulated", ranks=3)
    assert small_sweep.exports(tmp_path / "one") == small_sweep.exports(tmp_path / "three")


def test_a_rank_whose_gpu_breaks_is_retired(small_sweep, tmp_path):
    study, broken = small_sweep.study, {"PATCHSWEEP_SIMULATED_FAULT": "ecc"}
    [error] = errors_in(run(study, tmp_path / "alone", device="simulated", env=broken, status=1))
    assert re.search("rank 0: its GPU has failed .*ECC.*, and no other is left", error)

    words = command("patchsweep-simulated", "run", study, "--out", tmp_path / "pair", "--threads", 1)
    ranks = ["-n", "1", *words, ":", "-n", "1", "env", "PATCHSWEEP_SIMULATED_FAULT=ecc", *words]
    done = subprocess.run([*MPIRUN, *ranks], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("rank 1: its GPU has failed") == 1
    run(study, tmp_path / "alone", device="simulated")
    assert small_sweep.exports(tmp_path / "pair") == small_sweep.exports(tmp_path / "alone")


def test_a_driver_that_is_too_old_is_no_reason_to_use_the_cpu(small_sweep, tmp_path):
    words = ["patchsweep-simulated", "run", small_sweep.study, "--out", tmp_path / "out"]
    [error] = errors_in(call(*words, env={"PATCHSWEEP_SIMULATED_FAULT": "old-driver"}, status=2))
    assert "the driver is too old, or use --device cpu" in error


def test_a_gpu_without_bfloat16_computes_in_float32(llama, tmp_path):
    volta = {"device": "simulated", "env": {"PATCHSWEEP_SIMULATED_FAULT": "volta"}}
    job = {"kind": "score", "prompt": "A case.", "answers": [" Male"]}
    study = write_study(tmp_path / "study.toml", llama, {"job": job}, "auto")
    assert "in float32 on simulated GPU" in run(study, tmp_path / "auto", **volta).stderr
    assert len(export(tmp_path / "auto", "job")) == 1
    refused = run(study, tmp_path / "asked", "--set", "model.dtype=bfloat16", status=2, **volta)
    assert "GPUs before Ampere cannot compute in bfloat16" in errors_in(refused)[0]
