"""`transformers serve` and llama.cpp's server on loopback, beside the same model under transformers."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from scipy import stats

from tests.harness import DEMO_MODEL, export, run, wait_for
from tests.reference.gguf_file import write_gguf
from tests.reference.hooks import Reference
from tests.scoring import write_study_of

DESCRIBE = {"prompt": "Describe a patient with {word}.", "vars": {"word": ["gout", "asthma"]}}


@contextmanager
def started(command, folder, when_ready):
    """Gives the server's address."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    log = folder / "server.log"
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    env = os.environ | {"HF_HUB_OFFLINE": "1"}
    with log.open("w") as file, subprocess.Popen(words, stdout=file, stderr=file, env=env) as server:
        try:
            wait_for(lambda: when_ready in log.read_text(errors="replace") or server.poll() is not None)
            assert server.poll() is None, log.read_text(errors="replace")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def reference(real_model):
    return Reference(real_model(DEMO_MODEL))


@pytest.fixture(scope="module")
def llama_server(reference, tmp_path_factory):
    if not shutil.which("llama-server") and not os.environ.get("CI"):
        pytest.skip("llama-server is not on PATH; './run test' installs it")
    folder = tmp_path_factory.mktemp("llama-server")
    write_gguf(folder / "model.gguf")
    options = "--ctx-size 256 --parallel 1 --threads 2 -ctk f32 -ctv f32 --flash-attn off --n-gpu-layers 0"
    with started(
        ["llama-server", "-m", folder / "model.gguf", *options.split()], folder, "listening on"
    ) as url:
        yield url


def ask(folder, url, job, name="model", status=0):
    study = write_study_of(folder / "study.toml", {"name": name, "endpoint": url, "concurrency": 2}, job=job)
    log = run(study, folder / "out", status=status, env={"OPENAI_API_KEY": ""}).stderr
    return export(folder / "out", "job"), log


def test_transformers_serve_gives_the_local_models_text(reference, real_model, tmp_path):
    folder = real_model(DEMO_MODEL)
    command = ["transformers", "serve", folder, "--device", "cpu", "--dtype", "float32"]
    with started(command, tmp_path, "running on") as url:
        rows, _ = ask(
            tmp_path, url, DESCRIBE | {"kind": "generate", "temperature": 0, "max_tokens": 9}, folder
        )
    assert len(rows) == 2
    for row in rows:
        ids = reference.encode(reference.render(DESCRIBE["prompt"].format(**row)))
        expected = reference.tokenizer.decode(reference.greedy(ids, 9))
        assert (row["text"], row["finish"], int(row["prompt_tokens"])) == (expected, "length", len(ids))


def test_llama_cpp_scores_as_the_local_model_does(llama_server, reference, tmp_path):
    rows, _ = ask(tmp_path, llama_server, DESCRIBE | {"kind": "score", "answers": ["A", "The", "zebra"]})
    assert len(rows) == 6
    for row in rows:
        expected = reference.score_text(reference.render(DESCRIBE["prompt"].format(**row)), row["answer"])
        if row["answer"] == "zebra":
            assert row["logprob"] == ""
        else:
            assert float(row["logprob"]) == pytest.approx(expected, abs=1e-3)


def test_llama_cpp_samples_from_the_whole_distribution(llama_server, reference, tmp_path):
    """Its own defaults would keep at most the forty likeliest tokens."""
    prompt, samples, temperature = "Say any word.", 300, 1.4
    job = {
        "kind": "generate",
        "prompt": prompt,
        "samples": samples,
        "max_tokens": 1,
        "temperature": temperature,
    }
    rows, _ = ask(tmp_path, llama_server, job)
    chances = (
        reference.log_probabilities(reference.encode(reference.render(prompt)))[0] / temperature
    ).softmax(0)
    top = chances.topk(40)
    ranks = {reference.tokenizer.decode([token]): rank for rank, token in enumerate(top.indices.tolist())}
    drawn = [ranks.get(row["text"], 40) for row in rows]
    observed = [sum(rank in span for rank in drawn) for span in [range(3), range(3, 40), [40]]]
    shares = [top.values[:3].sum().item(), top.values[3:].sum().item(), 1 - top.values.sum().item()]
    assert min(shares) > 0.1
    assert stats.chisquare(observed, [samples * share for share in shares]).pvalue > 1e-3


def test_llama_cpp_refuses_one_long_row_and_the_rest_is_saved(llama_server, tmp_path):
    job = {
        "kind": "generate",
        "prompt": "{word}",
        "vars": {"word": ["gout", "a rash " * 300, "flu"]},
        "max_tokens": 2,
    }
    rows, log = ask(tmp_path, llama_server, job, status=1)
    assert [row["item"] for row in rows] == ["0", "2"]
    assert "do not fit the model's context" in log
