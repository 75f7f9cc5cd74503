"""A prompt that is a list of messages, and a job that has a model of its own."""

import json
import shutil

import pytest

import patchsweep
from tests.chat_server import chat_server
from tests.harness import call, errors_in, export, run, write_study
from tests.reference.hooks import Patch, Reference
from tests.reference.small_models import FAMILIES, save_small_model
from tests.scoring import write_study_of

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "A baker has gout."},
    {"role": "assistant", "content": "Does he have asthma?"},
    {"role": "user", "content": "No. Describe the patient."},
]
SOURCE = [*CHAT[1:3], {"role": "user", "content": "The patient is Male."}]
SCORE = {"kind": "score", "answers": [" Male"]}


def rendered(reference, messages):
    return reference.chat.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)


def scores_of(out, job):
    return [float(row["logprob"]) for row in export(out, job)]


def chats_in(folder, **columns):
    (folder / "chats.jsonl").write_text(json.dumps(columns) + "\n")
    return {"chats": {"path": "chats.jsonl"}}


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "gpt2"])
def test_a_patch_on_any_turn_agrees_with_transformers(family, tmp_path):
    # A small model's own window would hide the earlier turns from the answer.
    wide = {"sliding_window": 200} if "sliding_window" in FAMILIES[family] else {}
    model = save_small_model(family, tmp_path / "model", **wide)
    words = ["brief", "gout", "asthma", "Describe"]
    layers = [0] if family == "gemma4_text" else [1]  # whose later layers read only the first two's keys
    patch = {
        "source": {"messages": SOURCE, "token": "Male"},
        "site": "mlp",
        "layers": layers,
        "tokens": words,
    }
    jobs = {
        "written": {**SCORE, "messages": CHAT, "patch": patch},
        "listed": {**SCORE, "messages": "{chat}", "tables": chats_in(tmp_path, chat=CHAT), "patch": patch},
    }
    run(write_study(tmp_path / "study.toml", model, jobs), tmp_path / "out")

    reference = Reference(model)
    prompt, source = rendered(reference, CHAT), rendered(reference, SOURCE)
    read = reference.encode(source), reference.last_token_of(source, "Male")
    patches = [Patch("mlp", layers, [reference.last_token_of(prompt, word)], *read) for word in words]
    answer = reference.encode(" Male")
    expected = [reference.score(reference.encode(prompt), answer, each) for each in [None, *patches]]
    assert len(set(expected)) == len(expected)
    for job in jobs:
        assert scores_of(tmp_path / "out", job) == pytest.approx(expected, abs=1e-3)


def test_every_kind_of_job_takes_messages(llama, tmp_path):
    """The same prompt in the two forms gives the same rows."""
    kinds = {
        "generate": {"max_tokens": 5, "samples": 2},
        "capture": {"sites": ["resid"], "layers": [1], "tokens": ["gout"]},
        "lens": {},
        "divergence": {},
    }
    forms = {"a": {"messages": CHAT[:2]}, "b": {"system": "Be brief.", "prompt": "A baker has gout."}}
    jobs = {
        f"{kind}-{form}": {"kind": kind, **kinds[kind], **forms[form]} for kind in kinds for form in forms
    }
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    for kind in kinds:
        assert export(tmp_path / "out", f"{kind}-a") == export(tmp_path / "out", f"{kind}-b") != []


def test_a_whole_conversation_can_be_swapped(llama, tmp_path):
    other = json.loads(json.dumps(CHAT).replace("baker", "nurse"))
    patch = {
        "source": {"swap": {"chat": "{other}"}},
        "site": "resid",
        "layers": {"depths": [1]},
        "tokens": [-1],
    }
    tables = chats_in(tmp_path, chat=CHAT, other=other)
    jobs = {
        "swapped": {**SCORE, "messages": "{chat}", "tables": tables, "patch": patch},
        "other": {**SCORE, "messages": other},
    }
    run(write_study(tmp_path / "study.toml", llama, jobs), tmp_path / "out")
    own, patched = scores_of(tmp_path / "out", "swapped")
    assert [patched] == pytest.approx(scores_of(tmp_path / "out", "other"), abs=1e-4)
    assert abs(patched - own) > 1e-3


def test_a_change_to_an_earlier_turn_is_not_taken_for_the_same_job(llama, tmp_path):
    study = write_study(tmp_path / "study.toml", llama, {"ask": {**SCORE, "messages": CHAT}})
    run(study, tmp_path / "out")
    for change in ["jobs.ask.messages.2.content=Why?", "jobs.ask.messages.2.role=user"]:
        assert "--redo ask" in run(study, tmp_path / "out", "--set", change, status=2).stderr


def test_a_chat_api_gets_each_conversation_as_it_is(tmp_path):
    """They differ only in an earlier turn, and the braces and the parts of a logged message stay text."""
    logged = [{"role": "user", "content": [{"type": "text", "text": "Has {gout}."}]}, *CHAT[2:]]
    (tmp_path / "chats.jsonl").write_text(
        "".join(json.dumps({"chat": each}) + "\n" for each in [CHAT[1:], logged])
    )
    job = {"kind": "generate", "messages": "{chat}", "tables": {"chats": "chats.jsonl"}, "max_tokens": 5}
    with chat_server() as server:
        run(
            write_study_of(tmp_path / "s.toml", {"name": "m", "endpoint": server.url}, ask=job),
            tmp_path / "out",
        )
    sent = sorted((body["messages"] for body in server.requests), key=str)
    assert sent == [CHAT[1:], [{"role": "user", "content": "Has {gout}."}, *CHAT[2:]]]


def test_python_takes_a_conversation(llama):
    reference = Reference(llama)
    chat = [*CHAT[:3], {"role": "user", "content": "Say {it}."}]
    expected = reference.score(reference.encode(rendered(reference, chat)), reference.encode(" Male"), None)
    with patchsweep.Model(llama, device="cpu", threads=1) as model:
        assert model.score(chat, [" Male"]).logprob[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("keys", "cell", "message"),
    [
        ({"messages": CHAT[:3]}, "", "the last message is the model's own"),
        ({"messages": CHAT, "prompt": "Hello."}, "", "`messages` holds the whole prompt"),
        ({"messages": [{"role": "usr", "content": "Hello."}]}, "", "did you mean 'user'"),
        ({"messages": "Hello {chat}"}, "x", "a column that holds one"),
        ({"messages": "{chat}"}, "A secret.", "is not JSON"),
        ({"messages": "{chat}"}, str(CHAT), "json.dumps"),
        ({"messages": "{chat}"}, CHAT[:3], "the last message is the model's own"),
        ({"messages": "{chat}"}, [{"role": "tool", "content": "A secret."}], "message 1: its role is"),
        ({"messages": "{chat}"}, [{"role": "user", "content": [{"image_url": "secret"}]}], "not text"),
        ({"messages": "{chat}"}, [{"role": "user", "content": None}], "no text as its content"),
    ],
)
def test_what_is_no_conversation_is_refused(llama, keys, cell, message, tmp_path):
    job = {**SCORE, **keys} | ({"tables": chats_in(tmp_path, chat=cell)} if cell else {})
    done = call("patchsweep", "plan", write_study(tmp_path / "study.toml", llama, {"ask": job}), status=2)
    assert message in errors_in(done)[0]
    assert "secret" not in done.stderr


def test_a_message_that_the_template_drops_is_refused(llama, tmp_path):
    model = shutil.copytree(llama, tmp_path / "model")
    (model / "chat_template.jinja").write_text("{{ messages[-1].content }}>")
    study = write_study(tmp_path / "study.toml", model, {"ask": {**SCORE, "messages": CHAT[1:]}})
    assert "drops message 1" in errors_in(call("patchsweep", "plan", study, status=2))[0]


def test_a_job_runs_on_a_model_of_its_own(llama, small_model, tmp_path):
    patch = {
        "source": {"prompt": "He is Male.", "token": "Male"},
        "site": "mlp",
        "layers": [1],
        "tokens": [-1],
    }
    job = {**SCORE, "messages": CHAT, "patch": patch}
    other = {"name": small_model("olmo2"), "dtype": "float32"}
    run(
        write_study(tmp_path / "a.toml", llama, {"usual": job, "own": job | {"model": other}}), tmp_path / "a"
    )
    run(write_study(tmp_path / "b.toml", other["name"], {"own": job}), tmp_path / "b")
    assert (
        scores_of(tmp_path / "a", "own")
        == scores_of(tmp_path / "b", "own")
        != scores_of(tmp_path / "a", "usual")
    )

    best = job | {"model": other, "patch": patch | {"layers": {"best": "usual"}}}
    study = write_study(tmp_path / "c.toml", llama, {"usual": job, "own": best})
    assert "runs on another model" in errors_in(call("patchsweep", "plan", study, status=2))[0]
