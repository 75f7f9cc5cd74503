"""The report in a browser."""

import os
import shutil

import pytest

from tests.browser import Browser
from tests.harness import report, run, write_study

HOSTILE = "</script><img src=x onerror=alert(1)></pre><script>document.title='x'</script>"
PATIENT = "Zebulon"


@pytest.fixture(scope="module")
def out(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "notes.csv").write_text(f"note\n{PATIENT} fell.\n{PATIENT} has gout.\n")
    patch = {
        "source": {"prompt": "Male", "token": -1},
        "site": "resid",
        "layers": [1],
        "tokens": [-1],
        "controls": ["self", "random"],
    }
    texts = {"kind": "generate", "samples": 4, "max_tokens": 6, "paired": True, "patch": patch}
    score = {"kind": "score", "answers": [" Male"], "patch": {**patch, "layers": "all", "tokens": "all"}}
    listed = {"prompt": "A case of {what}.", "vars": {"what": [HOSTILE]}, "prefill": HOSTILE}
    noted = {"prompt": "Read: {note} Who?", "tables": {"notes": "notes.csv"}, "prefill": "{note}:"}
    jobs = {
        "a": {**texts, **listed},
        "b": {**score, **listed},
        "c": {**texts, **noted},
        "d": {**score, **noted},
    }
    run(write_study(folder / "study.toml", llama, jobs), folder / "out")
    return folder / "out"


def test_it_opens_alone_with_no_error_and_no_request(out, tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    report(out)
    page = tmp_path / "alone.html"
    shutil.copy(out / "report/index.html", page)
    with Browser(program, tmp_path / "profile") as browser:
        browser.open(page)
        assert browser.evaluate("document.title") == "study.toml: patchsweep report"
        assert browser.evaluate("document.querySelectorAll('script, img, iframe').length") == 0
        assert browser.evaluate("document.querySelectorAll('svg rect > title').length") > 100
        shown = browser.evaluate("[...document.querySelectorAll('.pair pre')].map(each => each.textContent)")
        assert shown
        assert all(text.startswith(HOSTILE) for text in shown)
        assert "a research audit, not a clinical clearance" in browser.evaluate("document.body.innerText")
        requests = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
        assert browser.seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown") == []


def test_a_tables_text_stays_out_unless_asked_for(out):
    printed = report(out).stdout
    assert PATIENT not in printed + "".join(file.read_text() for file in (out / "report").iterdir())
    report(out, "--show-texts")
    assert PATIENT in (out / "report/index.html").read_text()
