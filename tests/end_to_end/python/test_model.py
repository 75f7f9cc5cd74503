"""`patchsweep.Model`, and the `serve` command behind it."""

import json
import os
import signal
import threading

import psutil
import pytest

import patchsweep
from tests.harness import call, errors_in
from tests.reference.hooks import Patch, Reference

PROMPT = "A patient with {gout} and a cough."  # with no variables, braces are plain text
SOURCE = "The patient is Male."
PATCH = {"source": {"prompt": SOURCE, "token": "Male"}, "site": "mlp", "layers": [1], "tokens": ["cough"]}


def servers():
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in children if child.cmdline()[1:2] == ["serve"]]


@pytest.fixture
def model(llama):
    with patchsweep.Model(llama, device="cpu", threads=1) as loaded:
        yield loaded
    assert servers() == []


def test_scores_replies_and_activations_are_those_of_transformers(model, llama):
    reference = Reference(llama)
    text, source = reference.render(PROMPT), reference.render(SOURCE)
    ids = reference.encode(text)
    target = [reference.last_token_of(text, "cough")]
    patch = Patch("mlp", [1], target, reference.encode(source), reference.last_token_of(source, "Male"))
    answer = reference.encode(text + " Male")[len(ids) :]
    [server] = servers()

    scores = model.score(PROMPT, [" Male"], patch=PATCH)
    expected = [reference.score(ids, answer), reference.score(ids, answer, patch)]
    assert list(scores.logprob) == pytest.approx(expected, abs=1e-3)
    assert abs(expected[0] - expected[1]) > 2e-3

    [reply] = model.generate(PROMPT, max_tokens=5, temperature=0).text
    assert reply == reference.tokenizer.decode(reference.greedy(ids, 5))
    states = model.capture(PROMPT)
    assert states.values == pytest.approx(reference.activations(ids, "resid")[:, -1].numpy(), abs=1e-3)
    lens = model.lens(PROMPT, answers=[" Male"], top=1)
    last = lens[lens.answer.notna()].logprob.iloc[-1]
    assert last == pytest.approx(reference.score(ids, answer[:1]), abs=1e-3)
    assert servers() == [server]


def test_a_call_gives_a_runs_rows_whatever_came_before(model, llama, tmp_path):
    keys = {"vars": {"illness": ["gout", "asthma"]}, "samples": 3, "max_tokens": 6}
    other = model.generate("A cough and {illness}.", **keys)
    table = model.generate("A cough and {illness}.", seed=5, **keys)
    job = {"kind": "generate", "prompt": "A cough and {illness}.", **keys}
    study = {"seed": 5, "model": {"name": llama}, "jobs": {"job": job}}
    assert table.equals(patchsweep.run(study, tmp_path, threads=1, device="cpu").table("job"))
    assert list(other.text) != list(table.text)


def test_a_bad_call_is_named_and_leaves_the_model_loaded(model):
    [server] = servers()
    with pytest.raises(patchsweep.InputError, match="^jobs.score.patch.site: 'mpl' is not a site"):
        model.score(PROMPT, [" Male"], patch={**PATCH, "site": "mpl"})
    assert len(model.score(PROMPT, [" Male"])) == 1
    assert servers() == [server]
    model.close()
    with pytest.raises(patchsweep.InputError, match="has been closed"):
        model.score(PROMPT, [" Male"])


def test_the_model_is_loaded_again_after_a_crash_or_an_interrupt(model):
    before = model.score(PROMPT, [" Male"])
    threading.Timer(0.3, servers()[0].kill).start()
    with pytest.raises(patchsweep.RunFailed, match="ended by signal 9"):
        model.generate(PROMPT, samples=1_000_000)
    assert model.score(PROMPT, [" Male"]).equals(before)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.generate(PROMPT, samples=1_000_000)
    signal.signal(signal.SIGINT, earlier)
    assert model.score(PROMPT, [" Male"]).equals(before)


def test_a_model_that_cannot_be_loaded_is_an_error_at_once(llama, tmp_path):
    with pytest.raises(patchsweep.InputError, match="config.json"):
        patchsweep.Model(tmp_path)
    with pytest.raises(patchsweep.InputError, match="--device"):
        patchsweep.Model(llama, device="tpu")
    assert servers() == []


def test_serve_answers_each_bad_request_and_overwrites_nothing(tmp_path):
    requests = ["not JSON", "{}", json.dumps({"study": "", "out": str(tmp_path)})]
    done = call("patchsweep", "serve", "--device", "cpu", stdin="\n".join(requests))
    assert done.stdout == '{"status":2}\n' * 3
    assert "exists; name a new folder" in errors_in(done)[-1]
