"""Downloads, from a stand-in for the Hub."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, try_to_load_from_cache

from tests.harness import call, errors_in, export_text, run, write_study
from tests.loopback import Handler, serving

JOBS = {"scores": {"kind": "score", "prompt": "The patient is", "answers": [" Male"]}}


@pytest.fixture
def hub(llama, tmp_path):
    """Like the real one, it serves small files itself and redirects to another server for weights."""
    hub = SimpleNamespace(requests=[], stored=[], token=None, most_bytes=None, is_down=False, damages=False)
    hub.revisions = {"main": "a" * 40, "v2": "b" * 40}
    hub.files = {file.name: file.read_bytes() for file in llama.iterdir()}

    class Storage(Handler):
        def do_GET(self):
            first = int(self.headers.get("Range", "bytes=0-")[6:-1])
            hub.stored.append((self.path, first, self.headers.get("Authorization")))
            if hub.is_down and first > 0:
                return self.answer(400, {})
            body = hub.files[self.path[1:]][first:]
            body = body[::-1] if hub.damages else body
            return self.answer(206 if first else 200, {"Content-Length": len(body)}, body[: hub.most_bytes])

    class Hub(Handler):
        def do_GET(self):
            hub.requests.append(self.path)
            _, owner, model, _, revision, name = self.path.split("/")
            commit = revision if revision in hub.revisions.values() else hub.revisions.get(revision)
            if (owner, model) != ("lab", "small"):
                return self.answer(401, {"X-Error-Code": "RepoNotFound"})
            if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
                return self.answer(401, {"X-Error-Code": "GatedRepo"})
            if not commit or name not in hub.files:
                return self.answer(404, {"X-Error-Code": "EntryNotFound" if commit else "RevisionNotFound"})
            body = hub.files[name]
            if name.endswith(".safetensors"):
                linked = {
                    "X-Linked-Etag": f'"{hashlib.sha256(body).hexdigest()}"',
                    "X-Linked-Size": len(body),
                }
                return self.answer(
                    302,
                    {
                        "X-Repo-Commit": commit,
                        "Location": f"{storage.replace('127.0.0.1', 'localhost')}/{name}",
                        **linked,
                    },
                )
            etag = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
            return self.answer(200, {"X-Repo-Commit": commit, "ETag": f'"{etag}"'}, body)

        do_HEAD = do_GET

    with serving(Storage) as storage, serving(Hub) as endpoint:
        hub.cache = tmp_path / "home/hub"
        hub.env = {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": str(hub.cache.parent),
            "HF_HUB_CACHE": "",
            "HF_TOKEN": "",
            "HF_HUB_OFFLINE": "",
        }
        hub.study = write_study(tmp_path / "study.toml", "lab/small", JOBS)
        hub.fetch = lambda *words, status=0, **env: call(
            "patchsweep", "fetch", hub.study, *words, status=status, env=hub.env | env
        )
        yield hub


def check_cached(hub):
    for name, body in hub.files.items():
        assert Path(try_to_load_from_cache("lab/small", name, cache_dir=hub.cache)).read_bytes() == body


def test_many_ranks_download_once_into_the_standard_cache(hub, llama, tmp_path):
    assert "downloading model-00001" in run(hub.study, tmp_path / "hub", ranks=3, env=hub.env).stderr
    check_cached(hub)
    assert len(hub.stored) == len(set(hub.stored)) > 1
    assert scan_cache_dir(hub.cache).warnings == []
    run(hub.study, tmp_path / "local", "--model", llama)
    assert export_text(tmp_path / "hub", "scores") == export_text(tmp_path / "local", "scores")
    with h5py.File(tmp_path / "hub/results.h5") as results:
        model = json.loads(results.attrs["manifest"])["jobs"][0]["model"]
    assert model["commit"] == "a" * 40
    assert model["sha256"] == {name: hashlib.sha256(hub.files[name]).hexdigest() for name in model["sha256"]}


def test_a_model_that_huggingface_hub_cached_needs_no_request(hub, tmp_path):
    for name in hub.files:
        hf_hub_download("lab/small", name, cache_dir=hub.cache, endpoint=hub.env["HF_ENDPOINT"], token=False)
    hub.requests.clear()
    run(hub.study, tmp_path / "out", env=hub.env)
    assert hub.requests == []


def test_plan_needs_no_weights(hub):
    assert "4 layers" in call("patchsweep", "plan", hub.study, env=hub.env).stdout
    assert not any("safetensors" in path for path in hub.requests)


def test_a_broken_download_goes_on_from_where_it_stopped(hub):
    hub.most_bytes, hub.is_down = 50_000, True
    assert "Run the command again" in errors_in(hub.fetch(status=1))[0]
    hub.is_down = False
    hub.stored.clear()
    assert "going on from 48.8 KiB" in hub.fetch().stderr
    assert [first for _, first, _ in hub.stored[:2]] == [50_000, 100_000]
    check_cached(hub)


def test_a_damaged_download_is_not_kept(hub):
    hub.damages = True
    assert "arrived damaged" in errors_in(hub.fetch(status=1))[0]
    hub.damages = False
    hub.fetch()
    check_cached(hub)


@pytest.mark.parametrize("in_file", [False, True])
def test_a_gated_model(in_file, hub):
    hub.token = "hf_secret"
    [message] = errors_in(hub.fetch(status=2))
    assert f"Accept its terms at {hub.env['HF_ENDPOINT']}/lab/small" in message
    assert "HF_TOKEN" in message
    if in_file:
        hub.cache.parent.mkdir(exist_ok=True)
        (hub.cache.parent / "token").write_text("hf_secret\n")
    assert "hf_secret" not in hub.fetch(HF_TOKEN="" if in_file else "hf_secret").stderr
    assert {authorization for _, _, authorization in hub.stored} == {None}


def test_offline_mode(hub):
    assert "patchsweep fetch" in errors_in(hub.fetch(status=2, HF_HUB_OFFLINE="1"))[0]
    assert hub.requests == []
    hub.fetch()
    assert "is ready" in hub.fetch(HF_HUB_OFFLINE="1").stdout


def test_revisions(hub):
    assert "b" * 40 in hub.fetch("--set", "model.revision=v2").stdout
    assert "no revision 'v3'" in errors_in(hub.fetch("--set", "model.revision=v3", status=2))[0]
    assert "a" * 40 in hub.fetch().stdout
    hub.revisions["main"] = "c" * 40
    assert "a" * 40 in hub.fetch().stdout
    assert "c" * 40 in hub.fetch("--refresh").stdout


def test_an_unknown_model(hub):
    assert "Check the name" in errors_in(hub.fetch("--model", "lab/smal", status=2))[0]
